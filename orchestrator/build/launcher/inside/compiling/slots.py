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


class Slot:
    """Entering waits until a compiler may run. A cell's calls form a line, whose first keeps trying."""

    _descriptor: int | None = None

    def __enter__(self) -> None:
        _held[_thread.get_ident()] = self
        files = _slot_files()
        if not self._take_one_of(files):
            with _alone_with(_line("first")):
                while not self._take_one_of(files):
                    time.sleep(_SECONDS_BETWEEN_TRIES)

    def enter_after_all_others(self) -> None:
        """Wait in a second line, which moves only while the first one is empty."""
        _held[_thread.get_ident()] = self
        files = _slot_files()
        with _alone_with(_line("second")):
            while _is_locked(_line("first")) or not self._take_one_of(files):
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
def without_a_slot(*, then_give_way: bool) -> Iterator[None]:
    """Let another compiler have this thread's slot while the thread waits."""
    slot = _held[_thread.get_ident()]
    slot.__exit__()
    try:
        yield
    finally:
        if then_give_way:
            slot.enter_after_all_others()
        else:
            slot.__enter__()


def turn(key: str) -> AbstractContextManager[None]:
    """Entering waits while another call makes the object or the plan with this key, which is then cached.

    A call that waits for an object holds no slot. An empty key never waits.
    """
    folder = os.environ.get("ROCWHEEL_NOTES")
    return _alone_with(f"{folder}/turn-{key}" if key and folder else "")


def _line(name: str) -> str:
    # The first in the line may wait for the very slot that a wrapper holds until this call has ended.
    if LENT_SLOT in os.environ or not cell_folders():
        return ""
    return f"{cell_folders()[0]}/{name}-line-for-slots"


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
