"""Picks from a cell's settings those that each step can be affected by."""

from collections.abc import Mapping
from dataclasses import dataclass

from orchestrator.environment.variables import UserVariables
from orchestrator.matrix.hipify import Hipify
from orchestrator.matrix.plan import Cell, scripts_for
from orchestrator.python.torch.choice import CellTorch
from orchestrator.wheel.findings import Waiver
from orchestrator.wheel.policy import AuditPolicy
from orchestrator.wheel.repair.options import RepairOptions


@dataclass(frozen=True)
class CompileSettings:
    """A cell's own settings that can change what is compiled, apart from its Python."""

    accelerator: str
    gpu_targets: tuple[str, ...]
    rocm_libraries: tuple[str, ...]
    variables: UserVariables
    requires: tuple[str, ...]
    isolation: bool | None
    torch: CellTorch
    hipify: Hipify | None
    before: tuple[str, ...]
    command: tuple[str, ...]
    config_settings: Mapping[str, str | tuple[str, ...]]
    precompile: tuple[str, ...]
    has_after: bool
    artifacts: tuple[str, ...]
    """It is empty if there are `after` commands, because that step then keeps the files."""

    @property
    def has_own_commands(self) -> bool:
        """Return whether the user's commands take part in the build, which may then do anything."""
        return bool(self.before or self.command)

    @property
    def gets_declared_requirements(self) -> bool:
        return self.isolation is not False

    @property
    def is_isolated(self) -> bool:
        if self.isolation is None:
            return self.torch.settings is None
        return self.isolation


def compile_settings(cell: Cell, secrets: Mapping[str, str]) -> CompileSettings:
    settings, build = cell.settings, cell.settings.build
    has_after = bool(after_scripts(cell))
    variables = UserVariables.of(build, cell.axes, secrets)
    return CompileSettings(
        accelerator=cell.accelerator,
        gpu_targets=settings.gpu_targets,
        rocm_libraries=cell.shared.rocm_libraries,
        variables=variables,
        requires=build.requires,
        isolation=build.isolation,
        torch=CellTorch.of(cell, variables),
        hipify=settings.hipify if cell.accelerator == "rocm" else None,
        before=tuple(scripts_for(build.before, cell.axes)),
        command=tuple(scripts_for(build.command, cell.axes)),
        config_settings=build.config_settings,
        precompile=build.precompile,
        has_after=has_after,
        artifacts=() if has_after else build.artifacts,
    )


def after_scripts(cell: Cell) -> tuple[str, ...]:
    return tuple(scripts_for(cell.settings.build.after, cell.axes))


def repair_options(cell: Cell) -> RepairOptions:
    repair = cell.settings.repair
    return RepairOptions(
        plat=cell.settings.platform,
        exclude=repair.exclude,
        local_version=cell.local_version,
        name_suffix=repair.name_suffix,
        python_tag=repair.python_tag,
        strip=repair.strip,
        compress=repair.compress and cell.accelerator == "rocm",
    )


def audit_policy(cell: Cell) -> AuditPolicy:
    settings = cell.settings
    return AuditPolicy(
        gpu_targets=settings.gpu_targets,
        rocm_version=cell.axes.get("rocm"),
        provided=settings.repair.exclude,
        max_bytes=settings.audit.max_size,
        waivers=tuple(Waiver(each.code, each.path, each.reason) for each in settings.audit.waive),
    )


def can_share_a_wheel(one: Cell, other: Cell) -> bool:
    """Return whether nothing but the Python tells the two cells' wheels apart."""
    return _wheel_settings(one) == _wheel_settings(other)


def _wheel_settings(cell: Cell) -> list[object]:
    settings = cell.settings
    compiled = compile_settings(cell, secrets={})
    return [compiled, repair_options(cell), settings.torch, after_scripts(cell), settings.build.artifacts]
