"""Keeps the number of running compilers within the run's limit, whatever `-j` a project passes.

A slot is a lock on a file, so the kernel frees it however its holder ends.
"""

import _thread
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from .paths import cell_folders

# A wrapper holds a slot while it runs. This names a file that stands for that slot in the calls it makes.
LENT_SLOT = "ROCWHEEL_LENT_SLOT"
_SECONDS_BETWEEN_TRIES = 0.015
# A cell's calls wait in these lines. Each line moves only while those before it are empty.
# What has begun goes on first, since a source's parts wait for each other. Short steps fill the last gaps.
BEGUN, NEW, SHORT = range(3)


class Slot:
    """Entering waits until a compiler may run. Only the first in each line keeps trying."""

    def __init__(self, line: int = BEGUN) -> None:
        self.line = line
        self._descriptor: int | None = None

    def __enter__(self) -> None:
        _held[_thread.get_ident()] = self
        files = _slot_files()
        *earlier, own = map(_file_of_line, range(self.line + 1))
        with _alone_with(own):
            while any(map(_is_locked, earlier)) or not self._take_one_of(files):
                time.sleep(_SECONDS_BETWEEN_TRIES)

    def _take_one_of(self, files: list[str]) -> bool:
        """Return False if others hold them all."""
        for path in list(files):
            try:
                self._descriptor = _lock(path)
                return True
            except BlockingIOError:
                continue
            except OSError:
                # The file is gone, or its file system has no locks. The build must not hang on that.
                files.remove(path)
        return not files

    def __exit__(self, *_failure: object) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


_held: dict[int, Slot] = {}


@contextmanager
def without_a_slot(line: int) -> Iterator[None]:
    """Let another compiler have this thread's slot while the thread waits. It then joins this line."""
    slot = _held[_thread.get_ident()]
    slot.__exit__()
    try:
        yield
    finally:
        slot.line = line
        slot.__enter__()


def turn(key: str) -> AbstractContextManager[None]:
    """Entering waits while another call makes the object or the plan with this key, which is then cached.

    A call that waits for an object holds no slot. An empty key never waits.
    """
    folder = os.environ.get("ROCWHEEL_NOTES")
    return _alone_with(f"{folder}/turn-{key}" if key and folder else "")


def _file_of_line(line: int) -> str:
    # The first in the line may wait for the very slot that a wrapper holds until this call has ended.
    if LENT_SLOT in os.environ or not cell_folders():
        return ""
    return f"{cell_folders()[0]}/line-{line}-for-slots"


@contextmanager
def _alone_with(path: str) -> Iterator[None]:
    """Wait for the lock on this file, if there is one. Going without it only costs time."""
    with ExitStack() as stack:
        if path:
            with suppress(OSError):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                fcntl.flock(stack.enter_context(open(path, "ab", buffering=0)), fcntl.LOCK_EX)
        yield


def _is_locked(path: str) -> bool:
    try:
        os.close(_lock(path))
    except OSError as failure:
        return isinstance(failure, BlockingIOError)
    return False


def _lock(path: str) -> int:
    try:
        # NFS gives this lock only to a writer.
        descriptor = os.open(path, os.O_RDWR)
    except PermissionError:
        descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _slot_files() -> list[str]:
    folder = os.environ.get("ROCWHEEL_SLOTS", "")
    if os.path.isdir(folder):
        files = [f"{folder}/{name}" for name in os.listdir(folder)]
    else:
        files = _slot_files_of_the_cell()
    if files and LENT_SLOT in os.environ:
        files.insert(0, os.environ[LENT_SLOT])
    return files


def _slot_files_of_the_cell() -> list[str]:
    jobs = os.environ.get("ROCWHEEL_JOBS", "")
    if not jobs.isdecimal() or not cell_folders():
        return []
    folder = f"{cell_folders()[0]}/slots"
    os.makedirs(folder, exist_ok=True)
    files = [f"{folder}/{number}" for number in range(int(jobs))]
    for path in files:
        os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o666))
    return files
