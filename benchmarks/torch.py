"""torch-spline-conv with an empty compiler cache, by rocwheel and by `pip wheel --no-build-isolation`.

pip runs in rocwheel's sandbox, so both have the same compiler, torch and cores. A round takes about 10
minutes on 2 cores.
"""

import argparse
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import yaml

from benchmarks.measure import Measurement, in_turns, measure, speed_up_text
from gallery.projects import projects
from orchestrator.cache import Cache
from orchestrator.support import console

# With this variable, each call goes straight through rocwheel's launcher to the compiler.
_PIP = "ROCWHEEL_LAUNCHED=1 pip wheel --no-build-isolation --no-deps --no-index -w {out} ."
CASES: dict[str, dict[str, object]] = {
    "pip wheel": {"command": _PIP},
    "rocwheel": {},
    "rocwheel, with build.precompile": {"precompile": ["torch/extension.h"]},
}


@contextmanager
def watching_memory(samples: list[int]) -> Iterator[None]:
    """Add up the memory of all of the machine's processes, since the compilers run side by side."""
    has_ended = threading.Event()

    def watch() -> None:
        while not has_ended.wait(0.1):
            [kilobytes] = re.findall(r"AnonPages: *(\d+)", Path("/proc/meminfo").read_text())
            samples.append(int(kilobytes) * 1024)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()


def compile_step(project: Path, build: dict[str, object], output: Path) -> Measurement:
    """Return the seconds of the compile step, and the most memory that the whole command has added."""
    matrix = yaml.safe_load((project / "rocwheel.yaml").read_text()) | {"build": build, "smoke": False}
    (project / "rocwheel.yaml").write_text(yaml.safe_dump(matrix))
    samples: list[int] = []
    with watching_memory(samples):
        whole = measure(["rocwheel", "build", "--no-cache", "-o", output], cwd=project)
    [seconds] = re.findall(r"✓ compile .*\(([\d.]+) s\)", whole.printed)
    console.info(f"{output.name}: {seconds} s")
    return replace(whole, seconds=float(seconds), peak_bytes=max(samples) - samples[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="of how many rounds each figure is the median")
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as temporary, Cache() as cache:
        folder, extension = Path(temporary), projects()["torch-spline-conv"]
        project = folder / "project"
        extension.lay_out(project, cache)
        extension.add_own_files(project)
        # A shard that gets no source installs the toolchain and torch.
        measure(["rocwheel", "build", "--shard", "1/1000000", "-o", folder / "unused"], cwd=project)
        turns = [partial(compile_step, project, build, folder / case) for case, build in CASES.items()]
        medians = in_turns(*turns, rounds=rounds)
    rows = []
    for case, own in zip(CASES, medians, strict=True):
        peak = console.size_text(own.peak_bytes)
        rows.append((case, f"{own.seconds:.1f} s", speed_up_text(own, medians[0]), peak))
    console.table(("torch-spline-conv, two targets", "compile step", "speed-up", "peak memory"), rows)


if __name__ == "__main__":
    main()
