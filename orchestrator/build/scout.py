"""Puts idle cores to work for a build that compiles one file at a time.

A scout is a second copy of the build, in a sandbox of its own. It gets a placeholder for each object, so it
soon ends and has shown all of the compiles. These then run side by side, and the real build finds their
objects in the compiler cache. Nothing else passes between the two, so the wheel's bytes stay the same.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from orchestrator.build.launcher import compile_log
from orchestrator.build.launcher.compile_log import CompileStep, read_compiles
from orchestrator.build.launcher.compiler_cache import without_own_caches
from orchestrator.build.launcher.inside.compiling import activity, main, sharing
from orchestrator.build.sandbox import BuildSandbox
from orchestrator.build.shards.exchange import refuse_placeholders
from orchestrator.build.workspace import Workspace
from orchestrator.support import console, files
from orchestrator.support.cancellation import CancelledError
from orchestrator.support.capacity import Capacity
from orchestrator.support.errors import RocwheelError, WorkError

# A scout needs a few seconds to start, so it could not help a shorter build.
_IDLE_SECONDS = 3
# Nor could it help one that finds its objects in the cache.
_COMPILING_SECONDS = 1
# A build that runs compiles side by side seldom has any left to show, so it must hardly notice the cost.
_COMPILING_SECONDS_IF_PARALLEL = 60
_SECONDS_BETWEEN_LOOKS = 0.1


def can_be_contained(sandbox: BuildSandbox) -> bool:
    """Return whether a scout would have no folder in which to leave a placeholder for the real build."""
    has_shared_folder = any(mount.writable for mount in sandbox.settings.container.mounts)
    return sandbox.context.engine.is_sealed and not has_shared_folder


@contextmanager
def scouting(
    real: Workspace,
    sandbox: BuildSandbox,
    new_workspace: Callable[[BuildSandbox], Workspace],
    is_parallel: threading.Event,
    cores: int,
) -> Iterator[None]:
    """Send a scout if the real build leaves cores idle during this block.

    All of a job's cells share `is_parallel`, since a later one may have only one source left to compile.
    """
    scout = _Scout(real, sandbox, new_workspace, cores)
    thread = threading.Thread(target=scout.run_if_cores_are_idle, args=(is_parallel,), daemon=True)
    thread.start()
    # The real build goes on at once, and does not wait for the scout's sandbox to be removed.
    sandbox.context.cleanup.callback(thread.join)
    try:
        yield
    finally:
        compiled = scout.compiled()
        scout.real_build_has_ended.set()
    if compiled:
        _credit(compiled, real)
    if scout.folder:
        for wheel in (real.folder / "out").glob("*.whl"):
            refuse_placeholders(wheel)


def has_idle_cores(cell: Path, cores: int, has_ended: threading.Event, is_parallel: threading.Event) -> bool:
    """Watch a build. Return False if it ends first, or shows that it can keep all of its cores busy."""
    idle_seconds = compiling_seconds = 0.0
    for compilers in _looks_until_busy(cell, cores, has_ended, is_parallel):
        if compilers < cores:
            idle_seconds += _SECONDS_BETWEEN_LOOKS
        if 0 < compilers < cores:
            compiling_seconds += _SECONDS_BETWEEN_LOOKS
        needed = _COMPILING_SECONDS_IF_PARALLEL if is_parallel.is_set() else _COMPILING_SECONDS
        if idle_seconds >= _IDLE_SECONDS and compiling_seconds >= needed:
            return True
    return False


def _looks_until_busy(
    cell: Path, cores: int, has_ended: threading.Event, is_parallel: threading.Event
) -> Iterator[int]:
    """Yield the number of running compilers, until the build ends or makes one call for each core."""
    while not has_ended.wait(_SECONDS_BETWEEN_LOOKS):
        calls = activity.count(str(cell), activity.CALL)
        if calls > 1:
            is_parallel.set()
        if calls >= cores:
            return
        yield activity.count(str(cell), activity.COMPILER)


class _Scout:
    def __init__(
        self,
        real: Workspace,
        sandbox: BuildSandbox,
        new_workspace: Callable[[BuildSandbox], Workspace],
        cores: int,
    ) -> None:
        self.real_build_has_ended = threading.Event()
        self.folder: Path | None = None
        self._real, self._real_sandbox = real, sandbox
        self._new_workspace, self._cores = new_workspace, cores

    @property
    def _calls_at_once(self) -> int:
        """A call holds no core while it waits for an equal one, or for a precompiled header, as most do."""
        return self._cores * (4 if self._real.settings.precompile else 2)

    def compiled(self) -> list[CompileStep]:
        if self.folder is None:
            return []
        return [step for step in read_compiles(self.folder) if step.cache == "miss"]

    def run_if_cores_are_idle(self, is_parallel: threading.Event) -> None:
        if "ROCWHEEL_CCACHE" not in self._real.open().env:
            # Only the compiler cache could hand the scout's objects on.
            return
        watched = (self._real.folder, self._cores, self.real_build_has_ended, is_parallel)
        if not has_idle_cores(*watched):
            return
        real = self._real_sandbox.context
        # A scout that fails has only saved no time.
        with console.muted(), suppress(RocwheelError, OSError), ExitStack() as cleanup:
            context = replace(
                real,
                cleanup=cleanup,
                capacity=Capacity(self._cores),
                refresh=False,
                log_suffix=f"{real.log_suffix}-scout",
            )
            sandbox = self._real_sandbox.twin(context, context.log(self._real.cell_id))
            self.folder = sandbox.start().folder / "scout"
            work = threading.Thread(target=self._work, args=(sandbox, self.folder), daemon=True)
            work.start()
            for _ in _looks_until_busy(*watched):
                continue
            sandbox.start().shell.sandbox.end(CancelledError)
            work.join()
            # The copy can hold gigabytes, which the job would otherwise have to remove at its end.
            files.remove(self.folder.with_name(self._real.folder.name))
            # The real build reads the scout's list of compiles when it ends.
            self.real_build_has_ended.wait()

    def _work(self, sandbox: BuildSandbox, folder: Path) -> None:
        """Build and compile ahead. Start again while the build asks to run code of which it has none."""
        needed = folder / sharing.NEEDED
        with console.muted(), suppress(RocwheelError, OSError):
            (folder / sharing.CALLS).mkdir(parents=True)
            needed.touch()
            while True:
                workspace, needed_before = self._new_workspace(sandbox), set(needed.read_text().split())
                workspace.asked_for_by_backend = self._real.asked_for_by_backend
                workspace.build_variables = {
                    **self._real.build_variables,
                    **without_own_caches(),
                    "ROCWHEEL_SCOUT": folder,
                    "ROCWHEEL_COMPILES": folder / compile_log.FILE_NAME,
                }
                self._build_and_compile_ahead(workspace, folder)
                files.remove(workspace.folder)
                if set(needed.read_text().split()) == needed_before:
                    return

    def _build_and_compile_ahead(self, workspace: Workspace, folder: Path) -> None:
        with suppress(WorkError):
            workspace.build()
        shell = workspace.open()
        command = [shell.env["ROCWHEEL_LAUNCHER"], main.COMPILE_AHEAD, folder, str(self._calls_at_once)]
        shell.status_of(list(map(shell.sandbox.text, command)))


def _credit(compiled: list[CompileStep], real: Workspace) -> None:
    """Put the scout's compiles in place of the hits that they became, so that the summary stays true."""
    by_name = {(step.name, step.target): step for step in compiled}
    steps, sources = [], set()
    for step in read_compiles(real.folder):
        if step.cache == "hit" and (earlier := by_name.pop((step.name, step.target), None)):
            step = earlier.model_copy(update={"call": step.call})
            sources.add(step.call)
        steps.append(step)
    compile_log.write_compiles(real.folder, steps)
    if sources:
        console.info(f"{real.cell_id} left cores idle, so a scout ran {len(sources)} of its compiles ahead.")
