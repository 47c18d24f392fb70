"""Asks clang a question once, for all of a job's Pythons and for later runs.

strace lists each path that the compiler looked at for its answer, also those where it found nothing. The
answer holds for the same job, as long as each of those paths leads to the same.
"""

import os
import re
import stat
import time
from functools import cache

from . import notes
from .digests import digest_of, file_digest
from .jobs import Job
from .paths import for_any_cell, for_any_machine, on_this_machine, within_cell, without_own_paths
from .processes import Output, on_this_core_alone, read, run, scratch_file

# One whole line for each call that takes a path, in any process, with the path in hexadecimal.
_STRACE_OPTIONS = (
    "-f",
    "--seccomp-bpf",
    "--trace=%file",
    "--status=successful,failed",
    "--signal=none",
    "-qqqxx",
)
_CALL = re.compile(r'\d+ +(\w+)\((AT_FDCWD, |\d+, )?"([\\x0-9a-f]*)"(.*)')
_LIBRARY = re.compile(r"/lib[^/]*\.so[.\d]*$")
_ABOUT_THE_PROCESS = ("/proc/self/exe", "/proc/self/fd/")
# A file's times come from a clock that can be this far behind.
_CLOCK_TICK_SECONDS = 0.01
_STARTED = time.time() - _CLOCK_TICK_SECONDS


class Question:
    def __init__(self, job: Job) -> None:
        self._words = job.words
        self._trace = ""
        # Clang's variables have had their effect on the job's options. Only the loader still reads some.
        self._environment = {name: value for name, value in os.environ.items() if name.startswith("LD_")}
        variables = [(name, for_any_cell(value)) for name, value in sorted(self._environment.items())]
        job = without_own_paths(job)
        self._name = digest_of(
            "question",
            [for_any_machine(word) for word in job.words],
            # A path in a macro reaches the output as it is.
            job.values_after("-D"),
            variables,
            os.environ.get("ROCWHEEL_TOOLCHAIN"),
            bool(within_cell(os.getcwd())) or os.getcwd(),
        )

    def earlier_answer(self) -> object:
        """Return None if there is none, or if anything that the compiler looked at has changed."""
        note = notes.load(self._name)
        if isinstance(note, tuple):
            answer, looks, found = note
            if _what_is_found(looks) == found:
                return answer
        return None

    def ask(self) -> Output | None:
        """Return None if the compiler fails."""
        strace = os.environ.get("ROCWHEEL_STRACE", "")
        if os.path.isfile(strace):
            trace, output = scratch_file(".trace"), Output()
            # strace and clang take turns at each path. Waking another core each time takes thrice as long.
            with on_this_core_alone():
                status = run([strace, *_STRACE_OPTIONS, "-o", trace, *self._words], self._environment, output)
            if status == 0:
                self._trace = read(trace).decode()
                return output
        # Some sandboxes forbid tracing, so a failure may have been strace's own.
        output = Output()
        if run(self._words, self._environment, output) != 0:
            return None
        return output

    def remember(self, answer: object) -> None:
        if looks := _looks_in(self._trace):
            _look_at.cache_clear()
            notes.save(self._name, (answer, looks, _what_is_found(looks)))


def _looks_in(trace: str) -> list[tuple[str, bool]]:
    """Return each path, and whether it was listed. Return none if they cannot stand for the answer."""
    looks = []
    working_folders = (f"{os.getcwd()}/", f"{os.environ['PWD']}/")
    for line in trace.splitlines():
        call = _CALL.match(line)
        if not call:
            return []
        function, start, spelled, rest = call.groups("")
        path = os.fsdecode(bytes.fromhex(spelled.replace("\\x", "")))
        if not path or path.startswith(_ABOUT_THE_PROCESS):
            continue
        is_listed = "O_DIRECTORY" in rest
        # The folders on the way here are there for any call, under names that are often random.
        if not is_listed and any(folder.startswith(f"{path}/") for folder in working_folders):
            continue
        starts_elsewhere = function == "chdir" or (start[:1].isdigit() and not path.startswith("/"))
        if starts_elsewhere or not _is_still_as_seen(path, was_missing="= -1 ENO" in rest):
            return []
        # The answer would name this cell and its working folder.
        if os.path.isabs(path) and within_cell(path) and os.path.isfile(path):
            return []
        looks.append((for_any_cell(path), is_listed))
    return list(dict.fromkeys(looks))


def _is_still_as_seen(path: str, was_missing: bool) -> bool:
    """Tell whether no other step of the build has changed the path since the launcher started."""
    try:
        status = os.stat(path)
    except OSError:
        return was_missing
    return not was_missing and not (stat.S_ISREG(status.st_mode) and status.st_ctime >= _STARTED)


def _what_is_found(looks: list[tuple[str, bool]]) -> str:
    """Return a digest of what these paths lead to now."""
    found = []
    # Whether two paths lead to one file matters to `#pragma once`.
    numbers: dict[object, int] = {}
    for path, is_listed in looks:
        identity, description = _look_at(path, is_listed)
        found.append((numbers.setdefault(identity, len(numbers)), description))
    return digest_of(found)


@cache
def _look_at(path: str, is_listed: bool) -> tuple[object, list[object]]:
    """Return what tells the file from others, and its description. The parts of a call share each answer."""
    path = on_this_machine(path)
    description: list[object] = []
    try:
        if os.path.islink(path):
            description.append(for_any_cell(os.readlink(path)))
        status = os.stat(path)
        description.append(stat.S_IFMT(status.st_mode))
        if is_listed:
            description.append(sorted(os.listdir(path)))
    except OSError as failure:
        return None, [*description, failure.errno]
    if stat.S_ISREG(status.st_mode) and not within_cell(path) and _LIBRARY.search(path):
        # The loader reads these for clang. They have hundreds of megabytes, and objects' keys cover clang.
        description.append(status.st_size)
    elif stat.S_ISREG(status.st_mode):
        description.append(file_digest(path))
    return (status.st_dev, status.st_ino), description
