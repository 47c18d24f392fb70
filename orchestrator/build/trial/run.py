"""Runs trial builds in a cell's workspace, each in a copy of its sources."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from orchestrator.build.backend import build_with_backend, install_for_backend
from orchestrator.build.launcher.compiler_cache import without_own_caches
from orchestrator.build.launcher.inside.compiling import sharing, trial
from orchestrator.build.settings import CompileSettings
from orchestrator.build.trial.options import Option, cmake_options, meson_options, variables_read
from orchestrator.build.trial.outcome import Outcome, noted_compiles, planned_compiles
from orchestrator.build.trial.switches import Switch, with_switches
from orchestrator.build.workspace import Workspace
from orchestrator.environment.variables import with_job_count
from orchestrator.python.requirements import Requirements
from orchestrator.python.torch.install import packages_of_torch
from orchestrator.sandbox.base import Word
from orchestrator.sandbox.shell import Shell
from orchestrator.support import files
from orchestrator.support.errors import TimeLimitError, WorkError

_VARIABLES = "variables.jsonl"
_NETWORK = "tried-the-network"


class Trials:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._venv = workspace.prepare().venv
        self._folder = workspace.folder / "trial"
        self._has_requirements = False
        workspace.run_before()

    def run(self, switches: Sequence[Switch] = (), *, lists_headers: bool = False) -> Outcome:
        folder, settings = self._folder, self._workspace.settings
        with self._in_a_copy():
            if lists_headers:
                (folder / trial.HEADERS).touch()
            shell = self._shell()
            env, config_settings = with_switches(switches, shell.env, settings.config_settings)
            shell = shell.with_env(env)
            failure = self._build(shell, replace(settings, config_settings=config_settings))
            compiles = noted_compiles(folder / trial.CALLS)
            # The build has run a program of its own, which was only a placeholder, and could not go on.
            if (folder / sharing.NEEDED).read_text():
                failure = ""
                for database in self._files_named("compile_commands.json"):
                    compiles += planned_compiles(database)
            headers = (folder / trial.HEADERS).read_text(errors="replace") if lists_headers else ""
            return Outcome(
                options=tuple(dict.fromkeys(self._options(shell))),
                compiles=tuple(compiles),
                headers=frozenset(headers.split()),
                tried_the_network=(folder / _NETWORK).exists(),
                failure=failure,
            )

    def packages_needed_by(self, requirements: Sequence[str]) -> list[str]:
        """Return what the requirements would bring, apart from torch and all that only torch needs."""
        return self._venv.packages_needed_by(requirements, without=packages_of_torch(requirements))

    @contextmanager
    def _in_a_copy(self) -> Iterator[None]:
        """Put a copy of the tree at the tree's own path, because earlier steps may have written that down."""
        self._folder.mkdir()
        for name in (sharing.SHARES, sharing.NEEDED, trial.CALLS, _VARIABLES):
            (self._folder / name).touch()
        trees = [self._workspace.folder / name for name in ("src", "build", "out", "tmp")]
        for tree in trees:
            tree.rename(tree.with_suffix(".original"))
        try:
            for tree in trees:
                shutil.copytree(tree.with_suffix(".original"), tree, symlinks=True)
            yield
        finally:
            files.remove(self._folder)
            for tree in trees:
                files.remove(tree)
                tree.with_suffix(".original").rename(tree)

    def _shell(self) -> Shell:
        folder, environment = self._folder, self._venv.environment
        (folder / "python").mkdir()
        shutil.copyfile(environment.tools.file("trial_observer.py"), folder / "python" / "sitecustomize.py")
        shell = self._venv.shell.with_first({"PYTHONPATH": folder / "python"}).with_env(
            {
                "ROCWHEEL_TRIAL": folder,
                "ROCWHEEL_TRIAL_SOURCES": self._workspace.folder / "src",
                # Shares are counted from 1, so each source gets a placeholder in place of its object.
                "ROCWHEEL_SHARD": "0/1",
                "ROCWHEEL_SHARD_FOLDER": folder,
                "ROCWHEEL_COMPILES": "",
                "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
                **without_own_caches(),
            }
        )
        return with_job_count(shell, environment.context.capacity.slots)

    def _build(self, shell: Shell, settings: CompileSettings) -> str:
        """Return the words of the error that stops the build, or an empty text."""
        environment = self._venv.environment
        offline: list[Word] = [*environment.tools.program("connections.py"), "--refuse"]
        offline.append(self._folder / _NETWORK)
        try:
            if settings.command:
                shell.run_scripts(settings.command, "build.command", through=offline)
                return ""
            if not self._has_requirements:
                installed = Requirements.of(environment.context, (), self._workspace.pins().versions)
                install_for_backend(self._venv, shell, settings, installed, offline)
                self._has_requirements = True
            build_with_backend(self._venv, shell, settings, self._workspace.folder / "out", offline)
        except TimeLimitError:
            raise
        except WorkError as failure:
            return shell.log.cause() or failure.cause
        return ""

    def _options(self, shell: Shell) -> Iterator[Option]:
        yield from variables_read(self._folder / _VARIABLES)
        for cache_file in self._files_named("CMakeCache.txt"):
            yield from cmake_options(cache_file)
        introspections = self._files_named("intro-buildoptions.json")
        for file in introspections:
            yield from meson_options(file.read_text())
        # After a failure Meson leaves no introspection, but it can still tell its options from the sources.
        if not introspections and self._files_named("meson-log.txt"):
            answer = self._folder / "meson-options.json"
            script = 'meson introspect --buildoptions meson.build > "$0"'
            if shell.status_of(["bash", "-c", script, answer]) == 0:
                yield from meson_options(answer.read_text())

    def _files_named(self, name: str) -> list[Path]:
        places = [self._workspace.folder / place for place in ("src", "build", "tmp", "trial")]
        return sorted(path for place in places for path in place.rglob(name) if path.is_file())
