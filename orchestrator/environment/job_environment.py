"""The place where a job's commands run. Builds, smoke tests and test jobs each open one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from orchestrator.builders.base import BuilderEnvironment
from orchestrator.builders.packages import Package
from orchestrator.builders.prefixes import user_prefix
from orchestrator.builders.tools import Toolbox, toolbox
from orchestrator.environment.context import JobContext
from orchestrator.environment.survey import Survey
from orchestrator.gpu.access import GpuAccess
from orchestrator.matrix.settings import Container
from orchestrator.sandbox.base import Mount, SandboxSpec, Value
from orchestrator.sandbox.network import network_for, with_places_as_mounted
from orchestrator.sandbox.shell import Shell
from orchestrator.support import console
from orchestrator.support.errors import InputError
from orchestrator.support.logs import Log

_WORK = "/rocwheel/work"
_CONDA = "/rocwheel/conda"
_SURVEY_SECONDS = 300


@dataclass(frozen=True)
class EnvironmentSpec:
    """What a job wants beyond what its builder provides."""

    container: Container = field(default_factory=Container)
    conda: Sequence[Package] = ()
    mounts: tuple[Mount, ...] = ()
    gpu: GpuAccess = field(default_factory=GpuAccess)
    unprivileged: bool = False
    name: str = ""


@dataclass(frozen=True)
class JobEnvironment:
    context: JobContext
    provided: BuilderEnvironment
    tools: Toolbox
    folder: Path
    """Scratch space, which the sandbox may write."""
    uv_cache: Path
    conda: Path | None
    shell: Shell
    survey: Survey = field(default_factory=Survey)
    """Empty until `surveyed` has been called."""

    def surveyed(self, shell: Shell, accelerator: str, targets: Sequence[str] = ()) -> Self:
        """Look at the toolchain with `shell`'s variables, and return the environment with what was found."""
        command = [*self.tools.program("survey.py"), accelerator, *targets]
        output = shell.output_of(command, "Looking at the toolchain", shown="survey", seconds=_SURVEY_SECONDS)
        return replace(self, survey=Survey.model_validate_json(output.strip().splitlines()[-1]))

    def with_python_first(self, shell: Shell, version: str) -> Shell:
        """Put that Python first on PATH, for `setup`, which runs before there is a venv."""
        python = self.provided.pythons[version]
        folder = python.parent if isinstance(python, Path) else str(Path(python).parent)
        return shell.with_first({"PATH": folder})


def open_environment(
    context: JobContext, provided: BuilderEnvironment, spec: EnvironmentSpec, log: Log
) -> JobEnvironment:
    """Start a sandbox, which lasts until the job ends."""
    is_sealed = context.engine.is_sealed
    tools = toolbox(context.cache, in_container=is_sealed)
    conda = None
    if spec.conda:
        conda = user_prefix(spec.conda, context.cache, seen_at=_CONDA if is_sealed else None)
    folder = context.scratch() / "work"
    for name in ("home", "tmp"):
        (folder / name).mkdir(parents=True)
    for mount in spec.mounts:
        if Path(mount.target).is_relative_to(_WORK):
            # Docker would make it, and the folders on the way, as root.
            (folder / Path(mount.target).relative_to(_WORK)).mkdir(parents=True)
    uv_cache = context.cache.folder("projects", f"uv-{context.project_key}")
    network = network_for(context.network_settings, folder)

    mounts = [Mount(folder, _WORK, writable=True, is_scratch=True)]
    mounts += [*provided.mounts, *tools.mounts, *spec.mounts, *network.mounts]
    if conda:
        mounts.append(Mount(conda, _CONDA))
    mounts.append(Mount(uv_cache, "/rocwheel/uv", writable=True))
    mounts += _data_mounts(context, spec.container)
    container = spec.container
    if network.uses_loopback and not container.network:
        container = container.model_copy(update={"network": "host"})
    sandbox_spec = SandboxSpec(
        provided.image, tuple(mounts), container, spec.gpu, spec.unprivileged, spec.name
    )
    sandbox = context.cleanup.enter_context(context.engine.open(sandbox_spec))

    env = {**provided.variables, **with_places_as_mounted(network, sandbox.locate), **_basics(folder)}
    shell = Shell(sandbox, {**env, **spec.gpu.env}, folder, log, context.deadline)
    if not is_sealed:
        # The cache may lie inside a repository, whose version a copy without git must not take.
        shell = shell.with_env({"GIT_CEILING_DIRECTORIES": str(folder.resolve())})
    if conda:
        shell = shell.with_env({"CONDA_PREFIX": conda}).with_first({"PATH": conda / "bin"})
    return JobEnvironment(context, provided, tools, folder, uv_cache, conda, shell)


def plain_path(copy: Path, project: Path) -> Path:
    """Return a path to the project in a copy that no script has to quote. It may be a link."""
    if re.fullmatch(r"[\w./+-]*", str(project), re.ASCII):
        return copy / project
    link = copy.with_name(f"{copy.name}-project")
    if not link.is_symlink():
        link.symlink_to(copy.name / project)
    return link


def _basics(folder: Path) -> dict[str, Value]:
    return {"HOME": folder / "home", "TMPDIR": folder / "tmp", "USER": "rocwheel", "PYTHONUNBUFFERED": "1"}


def _data_mounts(context: JobContext, container: Container) -> list[Mount]:
    mounts = []
    for written in container.mounts:
        source = context.paths.path(written.source)
        if not source.exists():
            raise InputError(f"There is no {source} to mount.", "Create it, or fix `container.mounts`.")
        if context.engine.is_sealed:
            mounts.append(Mount(source, written.target, written.writable))
        elif str(source) != written.target:
            console.warn(f"The engine `none` mounts nothing: {source} is not at {written.target}.")
    return mounts
