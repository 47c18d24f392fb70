"""What the cells of a build job work with: its sources, its toolchain, and their sandboxes and workspaces."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from orchestrator.build.hipify.step import Hipifier
from orchestrator.build.sandbox import BuildSandbox, sandbox_settings
from orchestrator.build.scout import can_be_contained, scouting
from orchestrator.build.settings import CompileSettings, compile_settings
from orchestrator.build.shards.exchange import Exchange
from orchestrator.build.smoke.install import InstallSettings
from orchestrator.build.smoke.sandbox import SmokeSandbox
from orchestrator.build.toolchain import Toolchain, stamps_of_mounts
from orchestrator.build.workspace import Workspace
from orchestrator.builders.prefixes import resolved
from orchestrator.cache.steps import Work
from orchestrator.environment.builder import builder_of
from orchestrator.environment.context import JobContext
from orchestrator.environment.sources import Sources
from orchestrator.inputs.fetched import Fetched
from orchestrator.inputs.patches import Patch
from orchestrator.inputs.pyproject import BuildSystem, read_build_system, static_dependencies
from orchestrator.inputs.source import Source
from orchestrator.matrix.plan import BuildJob, Cell, Plan
from orchestrator.python.requirements import Requirements
from orchestrator.python.torch.choice import tools_for_torch, torch_mounts, with_torch
from orchestrator.sandbox.network import wheel_folders
from orchestrator.support.errors import InputError
from orchestrator.support.parallel import parallel_map
from orchestrator.wheelhouse.manifest import Manifest, Provenance


@dataclass(frozen=True)
class ProjectInputs:
    step: ClassVar[str] = "pyproject"

    sources: Sources


@dataclass(frozen=True)
class ProjectFacts:
    build_system: BuildSystem | None
    dependencies: tuple[str, ...]


def read_project(inputs: ProjectInputs, _: Work) -> ProjectFacts:
    """Read pyproject.toml from the copy, since a download or a patch may have changed it."""
    sources = inputs.sources
    project = sources.folder() / sources.source.project
    build_system = read_build_system(project, sources.original_project)
    return ProjectFacts(build_system, tuple(static_dependencies(project)))


class BuildTools:
    """Making these gets the builder's image, if there is one. It starts no sandbox."""

    def __init__(
        self,
        plan: Plan,
        job: BuildJob,
        context: JobContext,
        source: Source,
        recorded: Manifest,
        exchange: Exchange,
    ) -> None:
        """`recorded` is the earlier run that `--from` repeats."""
        shared = job.shared
        self.context = context
        self.exchange = exchange
        self._job = job
        self._recorded = recorded
        self._sandbox_name = f"{plan.name} {shared.variant}"

        patches = [Patch.read(name, plan.path(name)) for name in shared.patches]
        self._sources = Sources(context, source, Fetched(shared.checkouts, shared.downloads, plan), patches)
        self.project = context.steps.cached(read_project, ProjectInputs(self._sources)).value
        self._toolchain = self._read_toolchain(plan)

        of_indexes = stamps_of_mounts(context, wheel_folders(context.network_settings))
        of_user = stamps_of_mounts(context, [plan.path(mount.source) for mount in shared.container.mounts])
        self._mounts = of_indexes | of_user
        self.smoke_sandbox = SmokeSandbox(context, job, self._toolchain, of_indexes)
        self._sandboxes: list[BuildSandbox] = []
        self._hipifier = Hipifier(context.cache)
        self._is_parallel = threading.Event()
        # The cells that were not chosen have a workspace too, since one of them may make a shared wheel.
        self.workspaces = {cell: self.new_workspace(cell) for cell in job.all_cells}

    def smoke_settings(self, cell: Cell) -> InstallSettings:
        settings = self.workspaces[cell].settings
        return InstallSettings(
            python=cell.python,
            requires=cell.settings.smoke.requires,
            with_dependencies=cell.settings.smoke.dependencies,
            torch=settings.torch,
            mounts=self._own_mounts_of(cell),
            is_isolated=settings.is_isolated,
            index_settings=settings.variables.index_settings,
            recorded=tuple(self._built_earlier([cell]).requirements),
        )

    def close_sandboxes(self) -> None:
        """End the job's sandboxes side by side, since Docker takes a moment to remove each one."""
        environments = [sandbox.start.peek() for sandbox in self._sandboxes]
        environments.append(self.smoke_sandbox.start.peek())
        started = [environment for environment in environments if environment]
        parallel_map(lambda environment: environment.shell.sandbox.close(), started)

    def _read_toolchain(self, plan: Plan) -> Toolchain:
        context, shared = self.context, self._job.shared
        earlier = self._built_earlier(self._job.cells)
        log, network = context.log(self._job.id), shared.container.network
        builder = builder_of(
            context, plan, shared.builder, shared, log, network=network, recorded_image=earlier.image
        )
        conda = []
        if specs := earlier.conda or shared.conda:
            conda = resolved(specs, context.cache, refresh=context.refresh)
        return Toolchain(context.engine.name, builder, builder.identity(), conda)

    def new_workspace(self, cell: Cell) -> Workspace:
        settings = compile_settings(cell, self.context.secrets)
        requirements, mounts = self._requirements_of(cell, settings), self._own_mounts_of(cell)

        def workspace_in(sandbox: BuildSandbox) -> Workspace:
            return Workspace(cell.id, cell.python, settings, requirements, mounts, sandbox, self._hipifier)

        sandbox = self._sandbox_for(cell, settings)
        workspace = workspace_in(sandbox)
        if can_be_contained(sandbox):
            workspace.scouting = partial(scouting, workspace, sandbox, workspace_in, self._is_parallel)
        return workspace

    def _requirements_of(self, cell: Cell, settings: CompileSettings) -> Requirements:
        system = self.project.build_system
        if system is None and not settings.has_own_commands:
            hint = "Set `project` to the folder that has one, or build the wheel with `build.command`."
            raise InputError(f"{self.context.project} has no pyproject.toml or setup.py.", hint)
        declared: tuple[str, ...] = ()
        if system and settings.gets_declared_requirements:
            declared = system.requires
        listed = (*with_torch(declared, settings.torch), *tools_for_torch(cell), *settings.requires)
        builder = self._toolchain.builder_identity
        deciding = (cell.python, builder, settings.variables.index_deciders, settings.torch.source)
        return Requirements.of(
            self.context, listed, deciding, recorded=self._built_earlier([cell]).requirements
        )

    def _own_mounts_of(self, cell: Cell) -> dict[str, str]:
        return stamps_of_mounts(self.context, [mount.source for mount in torch_mounts(self.context, [cell])])

    def _sandbox_for(self, cell: Cell, settings: CompileSettings) -> BuildSandbox:
        """Return the cell's sandbox. Cells share one, unless it would need other variables."""
        job = self._job
        wanted = sandbox_settings(self._sandbox_name, job, settings.variables, self._mounts)
        for sandbox in self._sandboxes:
            if sandbox.settings == wanted and cell in sandbox.cells:
                return sandbox
        # A cell that was not chosen gets its own, so that its Python is installed only if it is needed.
        cells = job.cells if cell in job.cells else (cell,)
        log = self.context.log(job.id)
        sandbox = BuildSandbox(
            self.context, self._toolchain, self._sources, wanted, cells, log, self.exchange
        )
        self._sandboxes.append(sandbox)
        return sandbox

    def _built_earlier(self, cells: Sequence[Cell]) -> Provenance:
        for cell in cells:
            if record := self._recorded.record_of(cell.id):
                return record.built_with
        return Provenance()
