"""Watches how many cores a cell's build keeps busy, to tell when a scout is worth its cost."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from orchestrator.build.launcher.inside.compiling import activity

# A scout needs a few seconds to start, so it could not help a shorter build.
_IDLE_SECONDS = 3
# Nor could it help one that finds its objects in the cache.
_COMPILING_SECONDS = 1
# A build that runs compiles side by side seldom has any left to show, so it must hardly notice the cost.
_COMPILING_SECONDS_IF_PARALLEL = 60
_SECONDS_BETWEEN_LOOKS = 0.1


@dataclass(frozen=True)
class CoreWatch:
    cell: Path
    cores: int
    has_ended: threading.Event
    is_parallel: threading.Event
    """All of a job's cells share it, since a later one may have only one source left to compile."""

    def sees_idle_cores(self) -> bool:
        """Return False if the build ends first, or shows that it can keep all of its cores busy."""
        idle_seconds = compiling_seconds = 0.0
        for compilers in self._looks_until_busy():
            if compilers < self.cores:
                idle_seconds += _SECONDS_BETWEEN_LOOKS
            if 0 < compilers < self.cores:
                compiling_seconds += _SECONDS_BETWEEN_LOOKS
            needed = _COMPILING_SECONDS_IF_PARALLEL if self.is_parallel.is_set() else _COMPILING_SECONDS
            if idle_seconds >= _IDLE_SECONDS and compiling_seconds >= needed:
                return True
        return False

    def wait_until_busy_or_ended(self) -> None:
        for _ in self._looks_until_busy():
            continue

    def _looks_until_busy(self) -> Iterator[int]:
        """Yield the number of running compilers, until the build ends or makes one call for each core."""
        while not self.has_ended.wait(_SECONDS_BETWEEN_LOOKS):
            calls = activity.count(str(self.cell), activity.CALL)
            if calls > 1:
                self.is_parallel.set()
            if calls >= self.cores:
                return
            yield activity.count(str(self.cell), activity.COMPILER)
