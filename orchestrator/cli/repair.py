import os
import sys
from dataclasses import replace
from pathlib import Path

import click

from orchestrator.rocm.targets import parse_targets
from orchestrator.support.errors import InputError


def _source_date_epoch() -> int | None:
    text = os.environ.get("SOURCE_DATE_EPOCH", "").strip()
    if not text:
        return None
    try:
        return int(text)
    except ValueError:
        raise InputError(
            f"SOURCE_DATE_EPOCH is `{text}`.", "Set it to seconds since 1970, or unset it."
        ) from None


def _site_folders() -> list[Path]:
    """Return where the wheel's dependencies may be installed: the active environment, then rocwheel's."""
    folders: list[Path] = []
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if prefix := os.environ.get(variable):
            folders += sorted(Path(prefix).glob("lib/python3*/site-packages"))
    return [*folders, *map(Path, sys.path)]


@click.command("repair")
@click.argument(
    "wheels", metavar="WHEEL...", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False)
)
@click.option(
    "-w",
    "--wheel-dir",
    metavar="DIR",
    type=click.Path(path_type=Path),
    default="wheelhouse",
    show_default=True,
    help="Where the repaired wheel goes.",
)
@click.option("--plat", metavar="TAG", help="The one platform tag to give it. Default: the oldest that fits.")
@click.option(
    "--exclude", metavar="GLOB", multiple=True, help="A library to leave out, besides ROCm's and torch's."
)
@click.option("--local-version", metavar="LABEL", help="Add +LABEL to the version.")
@click.option(
    "--name-suffix", metavar="SUFFIX", help="Add -SUFFIX to the name, for PyPI, which refuses labels."
)
@click.option("--python-tag", metavar="py3", help="Tag a wheel that uses no Python API for every Python 3.")
@click.option("--strip", is_flag=True, help="Drop debug data and the symbols that loading does not need.")
@click.option("--compress", is_flag=True, help="Compress the device code. It then needs ROCm 6.2 or later.")
@click.option("--gpu-targets", metavar="A,B", multiple=True, help="Keep only the device code for these GPUs.")
def command(
    wheels: tuple[Path, ...],
    wheel_dir: Path,
    plat: str | None,
    exclude: tuple[str, ...],
    local_version: str | None,
    name_suffix: str | None,
    python_tag: str | None,
    strip: bool,
    compress: bool,
    gpu_targets: tuple[str, ...],
) -> None:
    """Vendor libraries, leave ROCm out, and set run paths and tags.

    Needs no GPU, ROCm or container engine, and never changes its input.

    \b
    Examples:
      rocwheel repair dist/*.whl -w wheelhouse
      rocwheel repair dist/*.whl --plat manylinux_2_28_x86_64
      rocwheel repair dist/*.whl --local-version rocm7.2
      rocwheel repair dist/*.whl --exclude 'libav*' --name-suffix rocm7
      rocwheel repair dist/*.whl --strip --compress --gpu-targets gfx942
    """
    from orchestrator.wheel.repair.dependencies import dependency_libraries
    from orchestrator.wheel.repair.options import RepairOptions
    from orchestrator.wheel.repair.show import show_repair
    from orchestrator.wheel.repair.steps import repair_wheel

    kept_targets = parse_targets(gpu_targets)
    if gpu_targets and not kept_targets:
        raise InputError("--gpu-targets is empty.", "Name the targets to keep, or drop it to keep them all.")
    if plat == "auto":
        plat = None
    options = RepairOptions(
        plat=plat,
        exclude=exclude,
        local_version=local_version,
        name_suffix=name_suffix,
        python_tag=python_tag,
        strip=strip,
        compress=compress,
        gpu_targets=kept_targets,
        source_date_epoch=_source_date_epoch(),
    )
    taken = {wheel: wheel for wheel in wheels}
    for wheel in wheels:
        provided = dependency_libraries(wheel, exclude, _site_folders())
        result = repair_wheel(wheel, wheel_dir, replace(options, dependency_libraries=provided), taken=taken)
        taken[result.wheel] = wheel
        show_repair(result)
