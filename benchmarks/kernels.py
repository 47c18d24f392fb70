"""A project whose time is in its kernels, by rocwheel and by tuned cibuildwheel. Needs Docker.

A round takes about 4 minutes for each compiler on 2 cores.
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import yaml

from benchmarks.contest import Contest
from benchmarks.measure import Measurement, in_turns, speed_up_text
from orchestrator.builders.portable.toolchain import toolchain_root
from orchestrator.cache import Cache
from orchestrator.support import console
from tests.support.amd_clang import WITH_CLANG_22, make_stand_in

PROJECT = Path(__file__).resolve().with_name("kernel_project")
PORTABLE, LIKE_AMDS = "clang 19, old driver", "clang 22, with AMD's habits"
FOUR_TARGETS = ["gfx90a", "gfx942", "gfx1100", "gfx1201"]
COLD = "cold"
CASES = {
    COLD: FOUR_TARGETS,
    "one target added": [*FOUR_TARGETS, "gfx1151"],
    "one target removed": FOUR_TARGETS[1:],
}


def set_targets(matrix_file: Path, targets: list[str]) -> None:
    matrix = yaml.safe_load(matrix_file.read_text())
    matrix["gpu-targets"] = targets
    matrix_file.write_text(yaml.safe_dump(matrix))


def set_size(project: Path, variants: int) -> None:
    (project / "native" / "size.h").write_text(f"#define VARIANTS {variants}\n")


def use_amds_habits(matrix_file: Path, cache: Cache, folder: Path) -> None:
    """Give both tools clang 22 with the new driver, behind a starter and an including configuration file."""
    make_stand_in(folder, "10.1", toolchain_root(cache, WITH_CLANG_22), seen_in=Path("/opt"))
    matrix = yaml.safe_load(matrix_file.read_text())
    matrix["matrix"]["rocm"] = [WITH_CLANG_22.name]
    matrix["build"] = {
        "container": {"mounts": [{"source": str(folder), "target": "/opt/like-amds"}]},
        "env": {"HIPCXX": "/opt/like-amds/llvm/bin/clang++"},
    }
    matrix_file.write_text(yaml.safe_dump(matrix))


def rows_for(toolchain: str, variants: int, rounds: int, cache: Cache, folder: Path) -> list[tuple[str, ...]]:
    project = Path(shutil.copytree(PROJECT, folder / "project"))
    matrix_file = project / "rocwheel.yaml"
    if toolchain == LIKE_AMDS:
        use_amds_habits(matrix_file, cache, folder / "like-amds")
    contest = Contest(matrix_file, "quantized._native", cache, folder)
    with console.step("install the toolchain"):
        set_targets(matrix_file, FOUR_TARGETS[:1])
        contest.rocwheel()
    set_size(project, variants)

    def ours(case: str) -> Callable[[], Measurement]:
        def run() -> Measurement:
            if case == COLD:
                contest.empty_caches()
            set_targets(matrix_file, CASES[case])
            return contest.rocwheel()

        return run

    turns = [turn for case in CASES for turn in (ours(case), contest.cibuildwheel)]
    with console.step(toolchain):
        medians = in_turns(*turns, rounds=rounds)
    rows: list[tuple[str, ...]] = []
    for case, own, peer in zip(CASES, medians[::2], medians[1::2], strict=True):
        rows.append(
            (toolchain, case, f"{own.seconds:.1f} s", f"{peer.seconds:.1f} s", speed_up_text(own, peer))
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", type=int, default=30, help="how many kernels the large source has")
    parser.add_argument("--only", type=int, choices=(19, 22), help="measure only with this version of clang")
    parser.add_argument("--rounds", type=int, default=3, help="of how many rounds each figure is the median")
    options = parser.parse_args()
    for version, toolchain in ((19, PORTABLE), (22, LIKE_AMDS)):
        if options.only in (None, version):
            with tempfile.TemporaryDirectory() as temporary, Cache() as cache:
                rows = rows_for(toolchain, options.variants, options.rounds, cache, Path(temporary))
            console.table(("compiler", "case", "rocwheel", "cibuildwheel, tuned", "speed-up"), rows)


if __name__ == "__main__":
    main()
