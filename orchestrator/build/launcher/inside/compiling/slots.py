"""Keeps the number of running compilers within the run's limit, whatever `-j` a project passes.

A slot is a lock on a file, so the kernel frees it however its holder ends.
"""

import _thread
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .paths import cell_folders

# A wrapper holds a slot while it runs. This names a file that stands for that slot in the calls it makes.
LENT_SLOT = "ROCWHEEL_LENT_SLOT"
_SECONDS_BETWEEN_TRIES = 0.02


class Slot:
    """Entering waits until a compiler may run."""

    def __enter__(self) -> None:
        self._descriptor = None
        _held[_thread.get_ident()] = self
        files = _slot_files()
        while files:
            for path in list(files):
                try:
                    self._descriptor = _lock(path)
                    return
                except BlockingIOError:
                    continue
                except OSError:
                    # The file is gone, or its file system has no locks. The build must not hang on that.
                    files.remove(path)
            time.sleep(_SECONDS_BETWEEN_TRIES)

    def __exit__(self, *_failure: object) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


_held: dict[int, Slot] = {}


@contextmanager
def without_a_slot() -> Iterator[None]:
    """Let another compiler have this thread's slot while the thread waits."""
    slot = _held[_thread.get_ident()]
    slot.__exit__()
    try:
        yield
    finally:
        slot.__enter__()


class Turn:
    """Entering waits while another call makes the object or the plan with this key, which is then cached.

    A call that waits for an object holds no slot. An empty key never waits.
    """

    def __init__(self, key: str) -> None:
        self._key = key
        self._descriptor: int | None = None

    def __enter__(self) -> None:
        folder = os.environ.get("ROCWHEEL_NOTES")
        if not self._key or not folder:
            return
        try:
            os.makedirs(folder, exist_ok=True)
            self._descriptor = os.open(f"{folder}/turn-{self._key}", os.O_RDWR | os.O_CREAT, 0o666)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        except OSError:
            # Without a lock, the object may be compiled twice.
            return

    def __exit__(self, *_failure: object) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)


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
