"""Runs one step of a compile through ccache. The launcher makes the key, and ccache keeps the results."""

import os
from functools import cached_property

from . import ccache
from .command import FORCED_INCLUDES, MACRO_OPTIONS, PREFIX_MAPS, SEARCH_OPTIONS, Command
from .digests import digest_of, file_digest
from .inputs import Inputs
from .jobs import FOR_THE_DEPENDENCY_FILE, LABELS, Job
from .journal import PRECOMPILED_WAS_USED, Outcome
from .paths import as_mapped, machine_folders, within_cell, without_own_paths
from .processes import Output, quoted, script_of
from .tools import tool_files

# With these a compile reads files that the preprocessor does not show, writes files that ccache does not
# keep, or records its own command line.
_NEVER_CACHED = (
    *("@", "-include-pch", "-fmodule", "-fprebuilt-module", "-ivfsoverlay"),
    *("-fplugin=", "-fpass-plugin=", "-load"),
    *("-save-temps", "--save-temps", "-MJ", "-ftime-", "-fsave-optimization-record", "-foptimization-record"),
    *("-frecord-", "-grecord-"),
)
_SEEN_BY_THE_PREPROCESSOR = (*SEARCH_OPTIONS, *FORCED_INCLUDES, *MACRO_OPTIONS, "-source-date-epoch")
_VARIABLES_OF_THE_BUNDLER = ("OFFLOAD_BUNDLER_", "COMPRESSED_BUNDLE_")


def why_never_cached(command: Command, jobs: list[Job]) -> str:
    """Return "" if the command may be cached. A configuration file's options show only in the jobs."""
    options = command.starting_with(*_NEVER_CACHED)
    for job in jobs:
        options += job.without(*MACRO_OPTIONS).starting_with(*_NEVER_CACHED)
    # Without `-o`, these choose a name for the output, and ccache would choose another.
    if not command.values("-o"):
        options += command.starting_with("-emit-llvm", "--cuda-device-only", "--offload-device-only")
    if options:
        return f"the option {options[0].partition('=')[0]} is given"
    if command.sources[0].language == "assembler":
        return "the source is assembly"
    return ""


class Step:
    """Jobs that give one file: a whole compile, or its part for one GPU target or for the host."""

    def __init__(
        self, command: Command, jobs: list[Job], inputs: list[Inputs], bundle: str = "", warnings: str = ""
    ) -> None:
        """`inputs` are those of each job that reads the source. `bundle` is device code to embed."""
        self._command, self._jobs, self._inputs = command, jobs, inputs
        self._bundle, self._warnings = bundle, warnings

    def run_command(self) -> Outcome:
        return self._run(script_of([self._command.words]), None)

    def run_jobs(self, output: Output) -> Outcome:
        return self._run(script_of([job.words for job in self._jobs]), output)

    def _run(self, script: str, output: Output | None) -> Outcome:
        for inputs in self._inputs:
            if inputs.why_unknown:
                return ccache.run_uncached(script, inputs.why_unknown, output)
        if any(inputs.to_precompile() for inputs in self._inputs):
            outcome = self._run_with_precompiled_headers(script, output)
        else:
            outcome = ccache.run_cached(script, self._command, self.key, output)
            if "ROCWHEEL_PRECOMPILE" in os.environ:
                outcome.precompiled = "the source includes none of the headers"
        if outcome.cache == "hit" or outcome.precompiled == PRECOMPILED_WAS_USED:
            for inputs in self._inputs:
                inputs.write_dependency_file()
        return outcome

    def _run_with_precompiled_headers(self, plain_script: str, output: Output | None) -> Outcome:
        from . import precompiling

        command = self._command
        key = digest_of(self.key, [list(inputs.to_precompile()) for inputs in self._inputs])
        # Only a step that is not in the cache is worth the headers' compile.
        outcome = ccache.run_cached("exit 1", command, key, output)
        if outcome.cache == "hit":
            return outcome
        try:
            # The jobs run without the compiler itself, which would have given these warnings.
            script = f"printf %s {quoted(self._warnings)} >&2\n"
            script += precompiling.script_for(self._jobs, self._inputs)
            attempt = Output()
            outcome = ccache.run_cached(script, command, key, attempt)
            if outcome.status != 0:
                raise precompiling.FailedError("the compile fails with the precompiled header")
            attempt.pass_on_to(output)
            outcome.precompiled = PRECOMPILED_WAS_USED
        except precompiling.UnusableError as reason:
            if isinstance(reason, precompiling.FailedError):
                # The cache must not hand this accident to builds in which the header can be used.
                key = self.key
            outcome = ccache.run_cached(plain_script, command, key, output)
            outcome.precompiled = str(reason)
        return outcome

    @cached_property
    def key(self) -> str:
        headers = [path for inputs in self._inputs for path in inputs.headers]
        jobs = self._jobs_without_random_names()
        options = []
        for job in jobs:
            kept = job.without(*_SEEN_BY_THE_PREPROCESSOR)
            kept = kept.without_words(*kept.starting_with("-I", *PREFIX_MAPS))
            options.append(as_mapped(os.fsencode("\0".join(kept.words))))
        return digest_of(
            [inputs.digest for inputs in self._inputs],
            options,
            [file_digest(path) for path in tool_files(jobs, headers)],
            sorted(pair for pair in os.environ.items() if pair[0].startswith(_VARIABLES_OF_THE_BUNDLER)),
            [_effect_of_prefix_maps(job, headers) for job in jobs],
            # The name of a folder outside the cell is not mapped away.
            within_cell(os.getcwd()) is not None or os.getcwd(),
            # Without a container, a path outside the mapped folders may be another file.
            bool(machine_folders()),
            self._bundle and file_digest(self._bundle),
            as_mapped(os.fsencode(self._warnings)),
        )

    def _jobs_without_random_names(self) -> list[Job]:
        """Return the jobs without what differs between cells and has no effect on the result."""
        files = [self._bundle, *(job.output for job in self._jobs)]
        numbers = {path: f"<{number}>" for number, path in enumerate(files) if os.path.isabs(path)}
        jobs = []
        for job in self._jobs:
            job = without_own_paths(job.without("-o", *FOR_THE_DEPENDENCY_FILE, *LABELS[1:]))
            jobs.append(job.replacing(numbers))
        return jobs


def _effect_of_prefix_maps(job: Job, headers: list[str]) -> list[tuple[str, str]]:
    """Return the paths as the project's own prefix maps name them. The maps themselves name the cell."""
    effects = []
    for option in job.starting_with(*PREFIX_MAPS):
        kind, _, pair = option.partition("=")
        old, _, new = pair.partition("=")
        for path in (os.getcwd(), os.environ["PWD"], *headers):
            if path.startswith(old):
                effects.append((kind, new + path[len(old) :]))
    return effects
