"""What every benchmark needs: time a command, take turns with its peer, and print ratios."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

# Runs a module as `python -m` does, then reports its own peak apart from its children's.
_WITH_PEAKS = """
import atexit, json, re, resource, runpy, sys
report, module = sys.argv.pop(1), sys.argv.pop(1)
def write():
    own = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    with open(report, "w") as stream:
        json.dump([own * 1024, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024], stream)
atexit.register(write)
runpy.run_module(module, run_name="__main__", alter_sys=True)
"""


@dataclass(frozen=True)
class Measurement:
    """CPU time includes the children's. `peak_bytes` is the largest process's, or for a module its own."""

    seconds: float
    cpu_seconds: float
    peak_bytes: int
    child_peak_bytes: int = 0
    printed: str = ""


def measure(
    command: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    status: int = 0,
) -> Measurement:
    """Run it with this environment's scripts first on PATH. Any other status ends the benchmark."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        started = time.perf_counter()
        with subprocess.Popen(
            command, cwd=cwd, env={**os.environ, "PATH": path, **(env or {})}, stdout=output, stderr=output
        ) as process:
            _, wait_status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(wait_status)
        seconds = time.perf_counter() - started
        output.seek(0)
        printed = output.read()
    if process.returncode != status:
        raise SystemExit(f"{printed[-4000:]}\n{command} ended with status {process.returncode}.")
    return Measurement(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, printed=printed)


def measure_module(module: str, *arguments: str | Path, status: int = 0) -> Measurement:
    with tempfile.NamedTemporaryFile() as report:
        whole = measure([sys.executable, "-c", _WITH_PEAKS, report.name, module, *arguments], status=status)
        own, children = json.load(report)
    return replace(whole, peak_bytes=own, child_peak_bytes=children)


def in_turns(*contenders: Callable[[], Measurement], rounds: int = 3) -> list[Measurement]:
    """Each one's median times and highest peaks. Taking turns spreads the machine's noise over all."""
    results = [[contender() for contender in contenders] for _ in range(rounds)]
    return [
        Measurement(
            statistics.median(run.seconds for run in runs),
            statistics.median(run.cpu_seconds for run in runs),
            max(run.peak_bytes for run in runs),
            max(run.child_peak_bytes for run in runs),
        )
        for runs in zip(*results, strict=True)
    ]


def seconds_text(measurement: Measurement) -> str:
    return f"{measurement.seconds:.2f} s ({measurement.cpu_seconds:.1f} s of CPU)"


def speed_up_text(ours: Measurement, peer: Measurement) -> str:
    return f"{peer.seconds / ours.seconds:.2f}x"
