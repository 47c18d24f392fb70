"""Which torch a cell wants, and from where."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from packaging.version import Version

from orchestrator.environment.context import JobContext
from orchestrator.environment.variables import UserVariables
from orchestrator.inputs.stamps import stamp_of
from orchestrator.matrix.plan import Cell
from orchestrator.matrix.torch import Torch
from orchestrator.sandbox.base import Mount
from orchestrator.support.errors import InputError
from orchestrator.wheelhouse.manifest import Provenance

PYTORCH_INDEXES = "https://download.pytorch.org/whl"
# All of PyTorch's other indexes are named rocmX.Y, and serve each patch release of that ROCm.
_INDEXES_WITH_A_PATCH_NUMBER = ("5.4.2", "6.2.4")


def torch_source(cell: Cell) -> str:
    settings = cell.settings.torch or Torch()
    if chosen := settings.index or settings.find_links:
        return chosen
    major, minor, *_ = [*cell.accelerator_version.split("."), "0"]
    if cell.accelerator != "rocm":
        variant = f"cu{major}{minor}"
    elif cell.accelerator_version in _INDEXES_WITH_A_PATCH_NUMBER:
        variant = f"rocm{cell.accelerator_version}"
    else:
        variant = f"rocm{major}.{minor}"
    if settings.channel == "stable":
        return f"{PYTORCH_INDEXES}/{variant}"
    return f"{PYTORCH_INDEXES}/{settings.channel}/{variant}"


@dataclass(frozen=True)
class CellTorch:
    """Which torch a cell wants in one of its jobs."""

    settings: Torch | None
    source: str
    accelerator: str
    accelerator_version: str
    has_own_index: bool
    """The job's variables name an index, so the user answers for the torch that comes from there."""

    @classmethod
    def of(cls, cell: Cell, variables: UserVariables) -> Self:
        has_own_index = any(re.search("(PIP|UV)_.*(INDEX|FIND_LINKS)", name) for name in variables.values)
        settings = cell.settings.torch
        if settings:
            # Only repair reads the pin, so a change of it must not cause a compile.
            settings = settings.model_copy(update={"pin": "none"})
        return cls(settings, torch_source(cell), cell.accelerator, cell.accelerator_version, has_own_index)


def with_torch(declared: Sequence[str], torch: CellTorch) -> tuple[str, ...]:
    """Add torch to `build-system.requires`. A version or channel in the matrix overrules the project's."""
    settings = torch.settings
    if not settings:
        return tuple(declared)
    if settings.version or settings.channel != "stable":
        declared = [each for each in declared if not re.match(r"(?i)torch(?![\w.-])", each)]
    return (f"torch{settings.version or ''}", *declared)


def tools_for_torch(cell: Cell) -> tuple[str, ...]:
    """Return what else to install. PyPA's image lacks Ninja, so torch would compile one file at a time."""
    if cell.settings.torch and cell.settings.builder.name == "manylinux":
        return ("ninja",)
    return ()


def torch_mounts(context: JobContext, cells: Iterable[Cell]) -> list[Mount]:
    """Return a mount for each folder of wheels that these cells take torch from."""
    mounts: dict[Path, Mount] = {}
    for cell in cells:
        if cell.settings.torch and cell.settings.torch.folder:
            folder = context.paths.path(cell.settings.torch.folder)
            if not folder.is_dir():
                cause = f"There is no folder {folder} to take torch from."
                raise InputError(cause, "Create it, or fix `torch`.")
            if folder not in mounts:
                # uv takes a wheel from its cache if it has seen that name at that place, whatever is in it.
                mounts[folder] = Mount(folder, f"/rocwheel/torch/{stamp_of(folder)}")
    return list(mounts.values())


def requires_dist(settings: Torch | None, built_with: Provenance) -> tuple[str, ...]:
    """Return what the wheel must require, since torch keeps its C++ interface for one minor version.

    Repair widens that for a wheel which uses only the stable ABI.
    """
    record = built_with.torch
    if not settings or not record or settings.pin == "none":
        return ()
    version = Version(record.version)
    if settings.pin == "exact":
        return (f"torch=={version.public}",)
    return (f"torch=={version.major}.{version.minor}.*",)
