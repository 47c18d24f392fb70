"""Remembers how long each compile took, and divides the compiles into shares of equal time."""

import heapq
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from orchestrator.build.launcher.compile_log import CompileStep
from orchestrator.support import files

Times = dict[str, dict[str, float]]
"""The seconds of each step, by the compile's name and then by the step's target."""

_AS_JSON: TypeAdapter[Times] = TypeAdapter(Times)


def read_times(path: Path) -> Times:
    try:
        return _AS_JSON.validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return {}


def write_times(path: Path, times: Times) -> None:
    files.write_text(path, _AS_JSON.dump_json(times).decode())


def times_of(steps: Iterable[CompileStep], earlier: Sequence[Times] = ()) -> Times:
    """Return the times of these steps. One that came from the cache keeps the last of its `earlier` times."""
    known: Times = {}
    for some in earlier:
        for name, targets in some.items():
            known[name] = known.get(name, {}) | targets
    measured: Times = {}
    remembered: Times = {}
    for step in steps:
        if step.name and step.cache != "hit":
            seconds = measured.setdefault(step.name, {})
            # Each Python may compile a source again, and they all do that in one shard.
            seconds[step.target] = round(seconds.get(step.target, 0) + step.seconds, 3)
        elif step.target in known.get(step.name, {}):
            remembered.setdefault(step.name, {})[step.target] = known[step.name][step.target]
    return {name: remembered.get(name, {}) | measured.get(name, {}) for name in remembered | measured}


def balance(times: Times, count: int) -> dict[str, int]:
    """Return each compile's shard. The longest compile that is left goes to the shard with the least work."""
    totals = {name: sum(targets.values()) for name, targets in times.items()}
    loads = [(0.0, number) for number in range(1, count + 1)]
    shards = {}
    for name in sorted(totals, key=lambda name: (-totals[name], name)):
        load, shards[name] = loads[0]
        heapq.heapreplace(loads, (load + totals[name], shards[name]))
    return shards
