"""The one way to cancel a run. Only the main thread gets a signal, so it tells the others through here."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from orchestrator.support.errors import RocwheelError

_cancelled = threading.Event()
_stoppers: list[Callable[[], object]] = []


class CancelledError(RocwheelError):
    """The run was interrupted. Whoever interrupted it reports that."""

    def __init__(self, cause: str = "Interrupted.") -> None:
        super().__init__(cause)


def cancel() -> None:
    """Stop all running work, and let no more start."""
    _cancelled.set()
    for stop in list(_stoppers):
        stop()


def reset() -> None:
    """Allow work again, once everything that was cancelled has ended."""
    _cancelled.clear()


def raise_if_cancelled() -> None:
    if _cancelled.is_set():
        raise CancelledError


def sleep(seconds: float) -> None:
    """Wait, in any thread, but no longer than the run lasts."""
    _cancelled.wait(seconds)
    raise_if_cancelled()


@contextmanager
def stopped_by(stop: Callable[[], object]) -> Iterator[None]:
    """Have another thread call `stop` if the run is cancelled during the block. `stop` must end it."""
    _stoppers.append(stop)
    try:
        raise_if_cancelled()
        yield
    finally:
        _stoppers.remove(stop)
