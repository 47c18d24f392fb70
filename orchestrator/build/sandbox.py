"""The builder's sandbox: starts it, runs `setup` in it, and puts the launcher in front of its compilers."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.build.before import time_mark
from orchestrator.build.launcher import compiler_cache
from orchestrator.build.missing_paths import explaining_missing_paths
from orchestrator.build.network_use import network_watcher
from orchestrator.build.shards.exchange import Exchange
from orchestrator.build.toolchain import Toolchain
from orchestrator.builders.base import check_version
from orchestrator.builders.tools import ccache_prefix
from orchestrator.environment.context import JobContext
from orchestrator.environment.job_environment import (
    EnvironmentSpec,
    JobEnvironment,
    open_environment,
    plain_path,
)
from orchestrator.environment.sources import Sources
from orchestrator.environment.survey import Survey
from orchestrator.environment.variables import UserVariables, with_conda_libraries, with_toolchain
from orchestrator.matrix.document import MatrixError
from orchestrator.matrix.plan import BuildJob, Cell
from orchestrator.matrix.settings import Container
from orchestrator.python.torch.choice import torch_mounts
from orchestrator.rocm.targets import hint_if_unknown
from orchestrator.sandbox.base import Mount
from orchestrator.sandbox.network import is_offline
from orchestrator.support import console, files
from orchestrator.support.logs import Log
from orchestrator.support.once import Once

# Unsealed, two `setup` commands would change one machine at once.
_one_setup_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Setup:
    scripts: tuple[str, ...]
    variables: UserVariables
    python: str


@dataclass(frozen=True)
class SandboxSettings:
    """Cells for which these are equal share one sandbox."""

    name: str
    accelerator: str
    container: Container
    mounts: Mapping[str, str]
    """A stamp of each file and folder of this machine that it sees."""
    setup: Setup | None
    toolchain_variables: Mapping[str, str]
    """Those of the user's variables that can point to another ROCm or CUDA."""


def sandbox_settings(
    name: str, job: BuildJob, variables: UserVariables, mounts: Mapping[str, str]
) -> SandboxSettings:
    shared = job.shared
    setup = None
    if shared.setup:
        setup = Setup(shared.setup, variables, python=job.all_cells[0].python)
    toolchain_variables = {}
    for variable, value in variables.env.items():
        if variable.startswith(("ROCM_", "CUDA_", "HIP")):
            toolchain_variables[variable] = value
    return SandboxSettings(name, shared.accelerator, shared.container, mounts, setup, toolchain_variables)


class BuildSandbox:
    """It starts when a step first needs it, so a run in which nothing has changed starts nothing."""

    def __init__(
        self,
        context: JobContext,
        toolchain: Toolchain,
        sources: Sources,
        settings: SandboxSettings,
        cells: Sequence[Cell],
        log: Log,
        exchange: Exchange,
    ) -> None:
        """`cells` are those that it serves. It holds the Python and the torch folder of each."""
        self.context = context
        self.toolchain = toolchain
        self.sources = sources
        self.settings = settings
        self.cells = cells
        self.exchange = exchange
        self.start = Once(self._start)
        self.ready_since = 0
        """A time mark from when it had started and `setup` had ended."""
        self._log = log
        self._borrowed: list[Mount] = []

    def identity(self) -> object:
        return {"sources": self.sources, "toolchain": self.toolchain, "sandbox": self.settings}

    def twin(self, context: JobContext, log: Log, lent: Sequence[Path]) -> "BuildSandbox":
        """Return another sandbox like this one, which sees the `lent` folders read-only at the same paths.

        Beyond these, the two share only what the launcher keeps.
        """
        twin = BuildSandbox(
            context, self.toolchain, self.sources, self.settings, self.cells, log, self.exchange
        )
        twin._borrowed = [Mount(folder, self.start().shell.sandbox.locate(folder)) for folder in lent]
        return twin

    def _start(self) -> JobEnvironment:
        context, settings, builder = self.context, self.settings, self.toolchain.builder
        pythons = [cell.python for cell in self.cells]
        if settings.setup:
            pythons.append(settings.setup.python)
        provided = builder.build_environment(list(dict.fromkeys(pythons)))
        may_fetch = not (builder.traits.is_this_machine and is_offline(context.network_settings))
        ccache = ccache_prefix(context.cache, may_fetch=may_fetch)
        objects, notes = self.exchange.objects(), self.exchange.notes()
        mounts = self._own_mounts(ccache, objects, notes)
        spec = EnvironmentSpec(settings.container, self.toolchain.conda, mounts, name=settings.name)
        with console.step(f"start {builder.name} ({context.engine.name} engine)"):
            environment = open_environment(context, provided, spec, self._log)
            if settings.setup:
                _run_setup(settings.setup, environment, self.sources)
            # This comes after `setup`, which may have installed another toolchain.
            targets = sorted({target for cell in self.cells for target in cell.settings.gpu_targets})
            shell = environment.shell.with_env(settings.toolchain_variables)
            environment = environment.surveyed(shell, settings.accelerator, targets)
            _check_survey(self.cells, environment.survey)
        environment = self._with_compilers(environment, ccache, objects, notes)
        self.ready_since = time_mark(environment.folder)
        return environment

    def _own_mounts(self, ccache: Path | None, objects: Path, notes: Path) -> tuple[Mount, ...]:
        mounts = [*self._borrowed, *torch_mounts(self.context, self.cells)]
        for number, folder in enumerate(self.sources.source.git_object_folders()):
            mounts.append(Mount(folder, f"/rocwheel/git/{number}"))
        mounts.append(Mount(objects, "/rocwheel/objects", writable=True))
        mounts.append(Mount(notes, "/rocwheel/notes", writable=True))
        mounts.append(Mount(self.context.compiler_slots, "/rocwheel/slots", writable=True))
        if self.exchange.is_used:
            mounts.append(Mount(self.exchange.folder(), "/rocwheel/shards", writable=True))
        if any(cell.settings.build.precompile for cell in self.cells):
            mounts.append(Mount(self.exchange.precompiled(), "/rocwheel/precompiled", writable=True))
        if ccache:
            mounts.append(Mount(ccache, "/rocwheel/ccache"))
        return tuple(mounts)

    def _with_compilers(
        self, environment: JobEnvironment, ccache: Path | None, objects: Path, notes: Path
    ) -> JobEnvironment:
        shell = with_toolchain(environment.shell, environment.survey, self.settings.accelerator)
        if environment.conda:
            shell = with_conda_libraries(shell, environment.conda)
        shell = compiler_cache.with_launchers(shell, environment)
        shell = compiler_cache.with_relative_run_paths(shell)
        shell = shell.with_env({"ROCWHEEL_SLOTS": self.context.compiler_slots, "ROCWHEEL_NOTES": notes})
        if self.exchange.is_used:
            shell = shell.with_env({"ROCWHEEL_SHARD_FOLDER": self.exchange.folder()})
        if split := os.environ.get("ROCWHEEL_SPLIT_TARGETS"):
            shell = shell.with_env({"ROCWHEEL_SPLIT_TARGETS": split})
        if ccache:
            program, compilers = ccache / "bin" / "ccache", self._digest_of_compilers(environment.survey)
            use_remote = not self.context.no_cache
            shell = compiler_cache.with_ccache(
                shell, program, objects / "ccache", compilers, use_remote=use_remote
            )
        return replace(environment, shell=shell)

    def _digest_of_compilers(self, survey: Survey) -> str:
        """Return a digest of the libraries and tools behind the compilers, which the launcher omits."""
        identity = [self.toolchain.builder.compiler_identity(), survey.compiler_name, self.toolchain.conda]
        if setup := self.settings.setup:
            identity += [setup.scripts, self.sources.fetched.identity()]
        return files.digest_of(identity)


def _run_setup(setup: Setup, environment: JobEnvironment, sources: Sources) -> None:
    copy, project = environment.folder / "setup", sources.source.project
    sources.copy_to(copy, environment.shell.sandbox.locate)
    shell = replace(
        environment.shell, cwd=copy / project, placeholders={"project": plain_path(copy, project)}
    )
    shell = environment.with_python_first(shell, setup.python)
    shell = setup.variables.added_to(shell, setup.python, environment.context.secrets)
    written = [*setup.scripts, *setup.variables.values.values()]
    watcher = network_watcher(environment, environment.folder)
    with _one_setup_at_a_time, explaining_missing_paths(shell, sources.source, written):
        shell.run_scripts(setup.scripts, "build.setup", as_root=True, through=watcher)


def _check_survey(cells: Sequence[Cell], survey: Survey) -> None:
    for cell in cells:
        check_version(cell, survey.version)
        for target in cell.settings.gpu_targets:
            if target in survey.refused:
                cause = f"The builder's compiler, {survey.compiler_name}, has no target {target}."
                hint = "Drop it for this cell with an override, or use a newer builder."
                raise MatrixError(cell.targets_line, cause, hint_if_unknown(target) + hint)
