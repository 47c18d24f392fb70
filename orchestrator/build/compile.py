"""The compile step: builds a cell's wheel, and keeps it with its artifacts and what is known about it."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from orchestrator.build.launcher.compile_log import read_compiles
from orchestrator.build.prebuilt import prebuilt_members
from orchestrator.build.unused_hip import find_unused_hip, likely_switches
from orchestrator.build.workspace import Workspace
from orchestrator.cache.steps import Result, Work
from orchestrator.python.requirements import Pins
from orchestrator.support.errors import InputError
from orchestrator.wheel.policy import UnusedHip
from orchestrator.wheelhouse.manifest import Provenance
from orchestrator.wheelhouse.secrets import refuse_secrets_in

ARTIFACTS = "artifacts"


@dataclass(frozen=True)
class CompileInputs:
    step: ClassVar[str] = "compile"

    workspace: Workspace
    pins: Pins
    left_by_before: str


@dataclass(frozen=True)
class BuildFacts:
    built_with: Provenance
    native_sources: tuple[str, ...]
    """The sources that were compiled for this machine's own CPU."""
    dependency_libraries: tuple[str, ...]
    """The libraries of the packages that the wheel requires, from site-packages."""
    unused_hip: UnusedHip | None
    prebuilt: tuple[str, ...]
    """The members that hold native code which the build has not compiled."""


def compile_wheel(inputs: CompileInputs, work: Work) -> BuildFacts:
    workspace = inputs.workspace
    wheel = workspace.build()
    refuse_secrets_in(wheel)
    shutil.copyfile(wheel, work.folder / wheel.name)
    workspace.keep_artifacts(workspace.settings.artifacts, work.folder / ARTIFACTS)
    workspace.forbid_reuse_if_not_contained(work)
    steps = read_compiles(workspace.folder)
    native_sources = {step.source for step in steps if step.native}
    settings, unused_hip = workspace.settings, None
    if settings.accelerator == "rocm":
        unused_hip = find_unused_hip(wheel, workspace.sources.source, is_hipified=bool(settings.hipify))
    if unused_hip:
        unused_hip = replace(unused_hip, switches=likely_switches(workspace))
    return BuildFacts(
        built_with=workspace.provenance(),
        native_sources=tuple(sorted(native_sources)),
        dependency_libraries=_dependency_libraries(wheel, workspace.prepare().venv.site_packages),
        unused_hip=unused_hip,
        prebuilt=prebuilt_members(wheel, steps, workspace),
    )


def wheel_in(result: Result[Any]) -> Path:
    """Return the wheel that the compile, repair or after step has kept."""
    [wheel] = result.folder.glob("*.whl")
    return wheel


def _dependency_libraries(wheel: Path, site_packages: Path) -> tuple[str, ...]:
    # The steps import the wheel layer only when they run, so that a run with nothing to do ends sooner.
    from orchestrator.wheel.repair.dependencies import dependency_libraries

    try:
        return dependency_libraries(wheel, ["*"], [site_packages])
    except InputError:
        # Repair will say what is wrong with the wheel.
        return ()
