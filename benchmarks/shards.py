"""A build of 40 kernel sources in four shards, beside a plain build, and the merging of many objects.

The shards run in turn, each with all of this machine's cores and no compiler cache, as on runners of their
own. It takes about 8 minutes on 2 cores.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import yaml

from benchmarks.kernels import PROJECT, set_size
from benchmarks.measure import Measurement, measure, measure_module
from orchestrator.build.shards.archive import ShardReport, launcher_digest, pack, unpack
from orchestrator.support import console, files

SHARDS = 4
SOURCES = 40
KERNELS_IN_EACH_SOURCE = 12
OBJECT_COUNTS = (10_000, 100_000)


def project_with_many_sources(folder: Path) -> Path:
    project = Path(shutil.copytree(PROJECT, folder))
    names = [f"native/instance_{number:02}.hip" for number in range(SOURCES - 2)]
    for number, name in enumerate(names):
        renames = f"#define product product_{number}\n#define product_kernel product_kernel_{number}\n"
        (project / name).write_text(f'{renames}#define variant variant_{number}\n#include "products.hip"\n')
    with (project / "CMakeLists.txt").open("a") as stream:
        stream.write(f"target_sources(kernels PRIVATE {' '.join(names)})\n")
    matrix = yaml.safe_load((project / "rocwheel.yaml").read_text())
    matrix["matrix"]["python"], matrix["gpu-targets"] = ["3.12"], ["gfx942", "gfx1100"]
    (project / "rocwheel.yaml").write_text(yaml.safe_dump(matrix))
    set_size(project, KERNELS_IN_EACH_SOURCE)
    return project


def compare_builds(folder: Path) -> None:
    project = project_with_many_sources(folder / "project")

    def build(output: str, *options: str) -> Measurement:
        with console.step(" ".join([output, *options])):
            return measure(["rocwheel", "build", "--no-cache", "-o", folder / output, *options], cwd=project)

    # A shard that gets no source installs the toolchain and the requirements.
    build("unused", "--shard", "1/1000000")
    plain = build("plain")
    shards = [build("sharded", "--shard", f"{number}/{SHARDS}") for number in range(1, SHARDS + 1)]
    final = build("sharded")
    digests = {files.sha256_of(wheel) for wheel in folder.glob("*/*/*.whl")}
    if len(digests) != 1:
        sys.exit("The shards have changed the wheel.")
    longest = max(shard.seconds for shard in shards)
    speed_up = plain.seconds / (longest + final.seconds)
    times = [f"{seconds:.1f} s" for seconds in (plain.seconds, longest, final.seconds)]
    header = ("project", "plain build", f"longest of {SHARDS} shards", "final build", "speed-up")
    console.table(header, [(f"{SOURCES} kernel sources", *times, f"{speed_up:.1f}x")])


def compare_merges(folder: Path) -> None:
    rows = []
    for count in OBJECT_COUNTS:
        for number in range(count):
            path = folder / "stand-ins" / f"{number % 256:02x}" / f"{number:031x}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.urandom(1000))
        report = ShardReport(
            number=1,
            count=1,
            seconds=0,
            is_complete=True,
            compiles=count,
            times={},
            launcher=launcher_digest(),
        )
        pack(folder / "shard.tar", report, {"objects": folder / "stand-ins"})
        merge = measure_module(__spec__.name, folder / "shard.tar", folder / f"merged-{count}")
        rows.append((f"{count:,}", f"{merge.seconds:.1f} s", console.size_text(merge.peak_bytes)))
    console.table(("stand-in objects", "merge", "peak memory"), rows)


def main() -> None:
    if len(sys.argv) == 3:
        # This is the process whose merge is measured.
        unpack(Path(sys.argv[1]), {"objects": Path(sys.argv[2])})
        return
    for compare in (compare_merges, compare_builds):
        with tempfile.TemporaryDirectory() as folder:
            compare(Path(folder))


if __name__ == "__main__":
    main()
