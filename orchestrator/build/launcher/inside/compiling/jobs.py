"""Asks a compiler which programs it would run for a command.

`-###` lists these jobs with all of their options. They show the whole effect of configuration files, of
variables and of a small program that starts the real compiler, so the launcher interprets none of those.
"""

import os

from .command import Command, split_words
from .processes import Output, read, run, scratch_file

# Each of these takes a value in a job, also where the compiler's own option of that name takes none.
FOR_THE_DEPENDENCY_FILE = ("-dependency-file", "-MT", "-MQ", "-MF", "-MD", "-MMD")
# The values of these only label a job's output.
LABELS = ("-main-file-name", "-dumpbase", "-dumpbase-ext", "-dumpdir", "-auxbase", "-auxbase-strip")


class Job:
    """A program and its arguments. Its methods return new jobs."""

    def __init__(self, words: list[str]) -> None:
        self.words = words

    @property
    def output(self) -> str:
        return "".join(self.values_after("-o")[-1:] or self.endings_of("-output=")[-1:])

    @property
    def is_clang(self) -> bool:
        return self.words[1:2] == ["-cc1"]

    def reads(self, source: str) -> bool:
        return source in self.without(*LABELS).words

    def values_after(self, option: str) -> list[str]:
        return [
            word for previous, word in zip(self.words, self.words[1:], strict=False) if previous == option
        ]

    def endings_of(self, *prefixes: str) -> list[str]:
        """Return what follows one of the prefixes in each word that starts with one."""
        return [word[len(prefix) :] for word in self.words for prefix in prefixes if word.startswith(prefix)]

    def starting_with(self, *prefixes: str) -> list[str]:
        return [word for word in self.words if word.startswith(prefixes)]

    def without(self, *options: str) -> "Job":
        """Leave out these options, each with the value that follows it."""
        kept = []
        words = iter(self.words)
        for word in words:
            if word in options:
                next(words, None)
            else:
                kept.append(word)
        return Job(kept)

    def without_words(self, *unwanted: str) -> "Job":
        return Job([word for word in self.words if word not in unwanted])

    def plus(self, *words: str) -> "Job":
        return Job([*self.words, *words])

    def replacing(self, names: dict[str, str]) -> "Job":
        """Replace these texts wherever they stand, so they must be as unique as a random name is."""
        text = "\0".join(self.words)
        for old, new in names.items():
            text = text.replace(old, new)
        return Job(text.split("\0"))


class Jobs:
    """What a compiler would do for one command."""

    def __init__(self, jobs: list[Job], warnings: list[str]) -> None:
        self.all = jobs
        self.warnings = warnings
        """What the compiler says about the command line itself."""
        self._temporary_files = [job.output for job in jobs[:-1] if os.path.isabs(job.output)]

    def front_ends(self, source: str) -> list[Job]:
        """Return the jobs that read the source, without the options that name what earlier jobs make.

        There is one for the host, and one for each GPU target.
        """
        found = []
        for job in self.all:
            if job.reads(source):
                pairs = zip(job.words, job.words[1:], strict=False)
                options = [option for option, value in pairs if value in self._temporary_files]
                found.append(job.without("-o", *options))
        return found

    def with_own_files(self) -> "Jobs":
        """Return the jobs with new empty files to pass between them, which the launcher removes."""
        names = {path: scratch_file(os.path.splitext(path)[1]) for path in self._temporary_files}
        return self.replacing(names)

    def replacing(self, names: dict[str, str]) -> "Jobs":
        return Jobs([job.replacing(names) for job in self.all], self.warnings)


def jobs_of(command: Command, environment: dict[str, str] | None = None) -> Jobs | None:
    """Return None if the compiler refuses the command, or names no job."""
    output = Output()
    if run(command.plus("-###").words, environment or os.environ, output) != 0:
        return None
    return jobs_in(read(output.stderr))


def jobs_in(report: bytes) -> Jobs | None:
    jobs, warnings = [], []
    for line in os.fsdecode(report).splitlines(keepends=True):
        if line.startswith(" ") and line != " (in-process)\n":
            # With -pipe, GCC ends a job's line as a shell would.
            jobs.append(Job(split_words(line.removesuffix(" |\n"), keep_empty=True)))
        elif "error: " in line:
            return None
        elif "warning: " in line:
            warnings.append(line)
    if not jobs:
        return None
    return Jobs(jobs, warnings)
