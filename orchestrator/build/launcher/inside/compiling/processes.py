"""Runs programs, and ends them and removes their files when the launcher is told to stop."""

import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# This command runs the script that `run` is given. Its words hold no space, whatever the folders are called.
_SCRIPT_DESCRIPTOR = 9
SCRIPT = ["/bin/sh", f"/proc/self/fd/{_SCRIPT_DESCRIPTOR}"]
# proc_pid_stat(5) calls it `processor`.
_FIELD_OF_THE_CORE = 36
_running: set[int] = set()
_scratch_files: list[str] = []


def scratch_file(ending: str) -> str:
    """Return the path of a new empty file, which `clean_up` removes."""
    folder = os.environ.get("TMPDIR", "")
    if not os.path.isdir(folder):
        folder = "/tmp"
    path = os.path.abspath(f"{folder}/rocwheel-{os.urandom(8).hex()}{ending}")
    _scratch_files.append(path)
    os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    return path


def read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as stream:
        return stream.read()


def write(path: str, text: str) -> None:
    with open(path, "wb") as stream:
        stream.write(os.fsencode(text))


class Output:
    """Holds what programs print, until it is their turn to be shown."""

    def __init__(self) -> None:
        self.stdout = scratch_file(".stdout")
        self.stderr = scratch_file(".stderr")

    def pass_on_to(self, other: "Output | None") -> None:
        """Add what this holds to the other, or show it if there is none."""
        if other is None:
            show(read(self.stdout), read(self.stderr))
            return
        for own, theirs in ((self.stdout, other.stdout), (self.stderr, other.stderr)):
            with open(theirs, "ab") as stream:
                stream.write(read(own))


def show(printed: bytes, messages: bytes) -> None:
    for stream, data in ((sys.stdout, printed), (sys.stderr, messages)):
        stream.buffer.write(data)
        stream.flush()


def quoted(word: str) -> str:
    return "'" + word.replace("'", "'\\''") + "'"


def script_of(commands: list[list[str]]) -> str:
    """Return a shell script that runs the commands in turn.

    If the first one fails, the script has its status. If a later one fails, the status is 2.
    """
    lines = []
    for words in commands:
        lines.append(" ".join(map(quoted, words)))
    first, *others = lines
    if not others:
        return f"exec {first}\n"
    return f"{first} || exit\n{' && '.join(others)} || exit 2\n"


def run(
    words: list[str],
    environment: Mapping[str, str] = os.environ,
    output: Output | None = None,
    script: str = "",
) -> int:
    """Run a program, and return its status as a shell gives it."""
    redirections = []
    if script:
        path = scratch_file(".sh")
        write(path, script)
        redirections.append((os.POSIX_SPAWN_OPEN, _SCRIPT_DESCRIPTOR, path, os.O_RDONLY, 0))
    if output:
        for descriptor, path in ((1, output.stdout), (2, output.stderr)):
            redirections.append((os.POSIX_SPAWN_OPEN, descriptor, path, os.O_WRONLY | os.O_APPEND, 0))
    # A signal must wait until the new process is on the list.
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        process = os.posix_spawnp(
            words[0],
            words,
            environment,
            file_actions=redirections,
            setsigmask=blocked,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )
        _running.add(process)
    except OSError as failure:
        print(f"rocwheel: cannot run {words[0]}: {failure.strerror}.", file=sys.stderr)
        return 127
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    status = os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
    _running.discard(process)
    if status < 0:
        print(f"rocwheel: {words[0]} was ended by a signal: {signal.strsignal(-status)}.", file=sys.stderr)
        return 128 - status
    return status


@contextmanager
def on_this_core_alone() -> Iterator[None]:
    """Keep this thread, and the programs that it starts, on the core where it is now."""
    allowed = os.sched_getaffinity(0)
    with suppress(OSError):
        fields_after_the_name = read("/proc/thread-self/stat").rpartition(b")")[2].split()
        os.sched_setaffinity(0, [int(fields_after_the_name[_FIELD_OF_THE_CORE])])
    try:
        yield
    finally:
        with suppress(OSError):
            os.sched_setaffinity(0, allowed)


def pass_on_stop_signals() -> None:
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)


def _stop(number: int, _frame: object) -> None:
    for process in list(_running):
        try:
            os.kill(process, number)
        except ProcessLookupError:
            continue
    clean_up()
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)


def clean_up() -> None:
    for path in _scratch_files:
        try:
            os.remove(path)
        except FileNotFoundError:
            continue
