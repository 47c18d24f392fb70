"""A cell's own folder in the builder's sandbox, and what happens in it: prepare, `before`, and the build.

Each of these runs at most once, and only if a step that is not cached asks for it.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator import __version__
from orchestrator.build.backend import build_with_backend, install_for_backend, only_wheel
from orchestrator.build.before import run_before
from orchestrator.build.hipify.step import Hipifier
from orchestrator.build.launcher import compiler_cache
from orchestrator.build.missing_paths import explaining_missing_paths
from orchestrator.build.network_use import forbid_reuse_if_network_was_used, network_watcher
from orchestrator.build.sandbox import BuildSandbox
from orchestrator.build.settings import CompileSettings
from orchestrator.build.shards.exchange import refuse_placeholders
from orchestrator.build.wheel_tools import SandboxTools
from orchestrator.cache.steps import Work
from orchestrator.environment.job_environment import plain_path
from orchestrator.environment.variables import with_job_count, with_targets
from orchestrator.hints.advice import CellFacts
from orchestrator.python.requirements import Pins, Requirements
from orchestrator.python.torch.install import reserve_torch
from orchestrator.python.torch.installed import check_after_build, checked_torch
from orchestrator.python.venv import Venv, activated
from orchestrator.rocm import catalogue
from orchestrator.sandbox.base import Variables, Word
from orchestrator.sandbox.shell import Shell
from orchestrator.support import console, files
from orchestrator.support.errors import WorkError
from orchestrator.support.once import Once
from orchestrator.wheelhouse.artifacts import keep_artifacts
from orchestrator.wheelhouse.manifest import PatchRecord, Provenance, TorchRecord

_BACKGROUND_NICENESS = 15


@dataclass(frozen=True)
class Prepared:
    venv: Venv
    """Its shell starts in the cell's copy of the project."""
    pins: Pins
    torch: TorchRecord | None


class Workspace:
    def __init__(
        self,
        cell_id: str,
        python: str,
        settings: CompileSettings,
        requirements: Requirements,
        mounts: Mapping[str, str],
        sandbox: BuildSandbox,
        hipifier: Hipifier,
    ) -> None:
        """`mounts` has a stamp of each mounted folder that only this cell reads."""
        self.cell_id = cell_id
        self.settings = settings
        self.sources = sandbox.sources
        self.cells_at_once = 1
        """How many of the job's cells share its cores while this one compiles."""
        self.is_in_background = False
        """Its backend gets only the time that the job's first cell leaves idle."""
        self.latest_wheel: Path | None = None
        """The cell's wheel as the last step that changes it has left it."""
        self.build_variables: Variables = {}
        """For the project's own commands and its backend, and not for installing their requirements."""
        self.borrowed: Prepared | None = None
        """Another workspace's complete venv, which this one's sandbox sees read-only in place of its own."""
        self.scouting: Callable[[int], AbstractContextManager[None]] | None = None
        """Surrounds the backend's run, and uses those of its cores that it leaves idle."""
        self.has_begun = threading.Event()
        self.open = Once(self._open)
        self.prepare = Once(self._prepare)
        self.run_before = Once(self._run_before)
        self.install_for_backend = Once(self._install_for_backend)
        self.build = Once(self._build)
        self._python = python
        self._requirements = requirements
        self._mounts = mounts
        self._sandbox = sandbox
        self._hipifier = hipifier
        self._context = sandbox.context

    def identity(self) -> object:
        return {
            "builder": self._sandbox,
            "mounts": self._mounts,
            "python": self._python,
            "settings": self.settings,
        }

    @property
    def folder(self) -> Path:
        # All cells' folders lie at one depth, so that relative paths, and thus ccache's keys, are equal.
        return self._sandbox.start().folder / f"cp{self._python.replace('.', '')}"

    @property
    def project(self) -> Path:
        return self.folder / "src" / self.sources.source.project

    @property
    def precompiled(self) -> Path:
        """Return the folder of the cell's precompiled headers, which its scout shares."""
        return self._sandbox.exchange.precompiled() / self.folder.name

    def pins(self) -> Pins:
        """Return the versions of the build's requirements. Create the venv only if no pins are cached."""
        return self._requirements.cached_pins(self._context) or self.prepare().pins

    @property
    def watcher(self) -> list[Word]:
        """Return the words to put before each command whose result is cached."""
        return network_watcher(self._sandbox.start(), self.folder)

    def forbid_reuse_if_not_contained(self, work: Work) -> None:
        """Keep a step from being reused if something has reached it that its key does not cover."""
        self.prepare().venv.forbid_reuse_if_packages_can_change(work)
        forbid_reuse_if_network_was_used(work, self._sandbox.start().folder, self.folder)

    def shell_in_earlier_tree(self) -> Shell:
        """Return the build's shell, for a folder that an earlier run has prepared."""
        shell, venv = replace(self.open(), cwd=self.project), self.folder / "env"
        return with_job_count(activated(shell, venv), self._context.capacity.slots)

    def empty(self) -> None:
        """Remove what the build has left. A borrowed venv stays, since removing it would end its mount."""
        for path in self.folder.iterdir():
            if not (self.borrowed and path.name == self.borrowed.venv.folder.name):
                files.remove(path)

    def wheel_tools(self) -> SandboxTools:
        return SandboxTools(self._sandbox.start(), self.open(), self.folder / "repair")

    def keep_artifacts(self, globs: tuple[str, ...], target: Path) -> None:
        places = {"project": self.project, "build": self.folder / "build", "out": self.folder / "out"}
        if unmatched := keep_artifacts(globs, places, self.project, target):
            hint = "Globs start in {project}, or with {build}/ or {out}/."
            raise WorkError(f"`build.artifacts`: nothing matches {unmatched[0]}.", hint)

    def provenance(self) -> Provenance:
        """Return as much as is known so far, so that a build which failed half way can be repeated too."""
        toolchain = self._sandbox.toolchain
        found = Provenance(rocwheel=__version__, gpu_targets=list(self.settings.gpu_targets))
        found.builder = toolchain.builder.name
        found.conda = [package.spec for package in toolchain.conda]
        if environment := self._sandbox.start.peek():
            found.image = environment.provided.image_reference
            found.compiler = environment.survey.compiler_name
        if prepared := self.prepare.peek():
            found.requirements = prepared.venv.versions()
            found.torch = prepared.torch
            found.patches = [PatchRecord(name=each.name, sha256=each.sha256) for each in self.sources.patches]
            if (self.folder / "stubs.txt").exists():
                found.stubs = sorted(set((self.folder / "stubs.txt").read_text().split()))
        return found

    def _open(self) -> Shell:
        """Make the folder, and return a shell that has the cell's variables."""
        folder, settings = self.folder, self.settings
        self.has_begun.set()
        for name in ("build", "out", "tmp", "repair"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        project = plain_path(folder / "src", self.sources.source.project)
        shell = replace(
            self._sandbox.start().shell,
            cwd=folder,
            log=self._context.log(self.cell_id),
            placeholders={"project": project, "build": folder / "build", "out": folder / "out"},
            cell=_facts_for_hints(settings),
        )
        shell = shell.with_env(
            {"TMPDIR": folder / "tmp", "PYTHONHASHSEED": "0", "ROCWHEEL_STUBS_FILE": folder / "stubs.txt"}
        )
        shell = shell.with_env({"SOURCE_DATE_EPOCH": str(self.sources.source.epoch)})
        shell = compiler_cache.with_cell_paths(shell, folder)
        if settings.precompile:
            shell = compiler_cache.with_precompiled_headers(shell, settings.precompile, self.precompiled)
        shell = with_targets(shell, settings.accelerator, settings.gpu_targets, folder)
        shell = settings.variables.added_to(shell, self._python, self._context.secrets)
        shell = compiler_cache.with_launcher_as_hip_compiler(shell, self._sandbox.start())
        return compiler_cache.with_store_settings(shell)

    def _prepare(self) -> Prepared:
        """Copy the sources, make a venv with the build's requirements, and run hipify."""
        # The sources come first, so that an edit during a long download cannot fail the build.
        self.sources.folder()
        shell = self.open()
        self.sources.copy_to(self.folder / "src", shell.sandbox.locate)
        shell = replace(shell, cwd=self.project)
        if self.borrowed:
            prepared = replace(self.borrowed, venv=self.borrowed.venv.seen_from(self._sandbox.start(), shell))
        else:
            prepared = self._make_venv(shell)
        if hipify := self.settings.hipify:
            self._hipifier.translate(hipify, self.sources.source, self.folder / "src", prepared.venv)
        return prepared

    def _make_venv(self, shell: Shell) -> Prepared:
        settings = self.settings
        with console.step(f"prepare {self.cell_id}"), self._explaining_failures():
            venv = Venv(self._sandbox.start(), shell, self._python, self.folder / "env")
            if not settings.is_isolated:
                venv.see_system_packages()
            if settings.has_own_commands or settings.has_after:
                venv.add_pip()
            reserve_torch(venv, settings.torch, self._requirements.listed)
            pins = venv.install(self._requirements)
        return Prepared(venv, pins, checked_torch(venv, settings.torch, self.cell_id))

    def _run_before(self) -> str:
        """Run `build.before`, and return a digest of what it has left."""
        if not self.settings.before:
            return ""
        cores = self._context.capacity.share(among=self.cells_at_once)
        shell = with_job_count(self.prepare().venv.shell.with_env(self.build_variables), cores)
        sandbox = self._sandbox
        running = self._context.steps.running("before", self.cell_id, cores=cores)
        with running, self._explaining_failures():
            return run_before(self.settings.before, shell, sandbox.start(), self.folder, sandbox.ready_since)

    def _install_for_backend(self) -> None:
        if not self.borrowed:
            shell, through = self._backend_shell()
            install_for_backend(self.prepare().venv, shell, self.settings, self._requirements, through)

    def _backend_shell(self) -> tuple[Shell, list[Word]]:
        """Return the shell for the backend or `build.command`, and the words to put before each call."""
        shell = self.prepare().venv.shell.with_env(self.build_variables)
        cores = self._context.capacity.share(among=self.cells_at_once)
        if not self.is_in_background:
            return with_job_count(shell, cores), self.watcher
        # It gets one more job, because one usually just waits for an object that the first cell compiles.
        return with_job_count(shell, cores + 1), [*self.watcher, "nice", f"-n{_BACKGROUND_NICENESS}"]

    def run_backend(self) -> None:
        """Run the project's PEP 517 backend, or `build.command` in its place."""
        shell, through = self._backend_shell()
        if self.settings.command:
            shell.run_scripts(self.settings.command, "build.command", through=through)
        else:
            self.install_for_backend()
            build_with_backend(self.prepare().venv, shell, self.settings, self.folder / "out", through)

    def _build(self) -> Path:
        """Return the cell's wheel."""
        prepared, settings, out = self.prepare(), self.settings, self.folder / "out"
        self.run_before()
        if settings.command and settings.config_settings:
            console.warn(
                f"{self.cell_id}: `build.config-settings` is not used, since `build.command` is set."
            )
        cores = 0 if self.is_in_background else self._context.capacity.share(among=self.cells_at_once)
        running = self._context.steps.running("compile", self.cell_id, cores=cores)
        scouting = self.scouting(cores) if self.scouting and cores > 1 else nullcontext()
        with running, scouting, self._explaining_failures():
            self.run_backend()
            check_after_build(prepared.venv, settings.torch, prepared.torch, self.cell_id)
            wheel = only_wheel(out, f"The build of {self.cell_id}")
            if self._sandbox.exchange.takes_up_shards:
                refuse_placeholders(wheel)
            return wheel

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        settings = self.settings
        written = [*settings.variables.values.values(), *settings.before, *settings.command]
        written += [*self._requirements.lines, *map(str, settings.config_settings.values())]
        try:
            with explaining_missing_paths(self.open(), self.sources.source, written):
                yield
        finally:
            # A build that went on without one of the builder's tools would make another wheel than it should.
            if failures := self._sandbox.start().provided.failures:
                raise failures[0]


def _facts_for_hints(settings: CompileSettings) -> CellFacts:
    libraries = catalogue.with_dependencies(settings.rocm_libraries)
    return CellFacts(
        is_rocm=settings.accelerator == "rocm",
        hipifies=settings.hipify is not None,
        has_torch=settings.torch.settings is not None,
        installs_declared_requirements=settings.gets_declared_requirements,
        rocm_libraries=tuple(library.key for library in libraries),
    )
