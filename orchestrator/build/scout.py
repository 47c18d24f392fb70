"""Puts idle cores to work for a build that compiles one file at a time.

A scout is a second copy of the build, in a sandbox of its own. It gets a placeholder for each object, so it
soon ends and has shown all of the compiles. These then run side by side, and the real build finds their
objects in the compiler cache. Nothing else reaches the real build, so the wheel's bytes stay the same.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from orchestrator.build.idle_cores import CoreWatch
from orchestrator.build.launcher import compile_log
from orchestrator.build.launcher.compile_log import CompileStep, read_compiles
from orchestrator.build.launcher.compiler_cache import without_own_caches
from orchestrator.build.launcher.inside.compiling import main, sharing
from orchestrator.build.sandbox import BuildSandbox
from orchestrator.build.shards.exchange import refuse_placeholders
from orchestrator.build.workspace import Workspace
from orchestrator.support import console, files
from orchestrator.support.cancellation import CancelledError
from orchestrator.support.capacity import Capacity
from orchestrator.support.errors import RocwheelError, WorkError

# A call holds no core while it waits for an equal one, or for a precompiled header.
_CALLS_FOR_EACH_CORE = 4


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
    """Send a scout if the real build leaves cores idle during this block."""
    watch = CoreWatch(real.folder, cores, threading.Event(), is_parallel)
    scout = _Scout(real, sandbox, new_workspace, watch)
    thread = threading.Thread(target=scout.run_if_cores_are_idle, daemon=True)
    thread.start()
    # The real build goes on at once, and does not wait for the scout's sandbox to be removed.
    sandbox.context.cleanup.callback(thread.join)
    try:
        yield
    finally:
        compiled = scout.compiled()
        watch.has_ended.set()
    if compiled:
        _credit(compiled, real)
    # A shard's wheel is made of placeholders anyway, and is thrown away.
    if scout.folder and not sandbox.exchange.shard:
        for wheel in (real.folder / "out").glob("*.whl"):
            refuse_placeholders(wheel)


class _Scout:
    def __init__(
        self,
        real: Workspace,
        sandbox: BuildSandbox,
        new_workspace: Callable[[BuildSandbox], Workspace],
        watch: CoreWatch,
    ) -> None:
        self.folder: Path | None = None
        self._real, self._real_sandbox = real, sandbox
        self._new_workspace, self._watch = new_workspace, watch
        # A copy of ROCm's torch could fill a runner's disk. But the user's commands may write to their venv.
        self._borrows_venv = not real.settings.has_own_commands

    def compiled(self) -> list[CompileStep]:
        if self.folder is None:
            return []
        return [step for step in read_compiles(self.folder) if step.cache == "miss"]

    def run_if_cores_are_idle(self) -> None:
        if "ROCWHEEL_CCACHE" not in self._real.open().env:
            # Only the compiler cache could hand the scout's objects on.
            return
        if not self._watch.sees_idle_cores():
            return
        # A scout that fails has only saved no time.
        with console.muted(), suppress(RocwheelError, OSError), ExitStack() as cleanup:
            sandbox = self._new_sandbox(cleanup)
            self.folder = sandbox.start().folder / "scout"
            work = threading.Thread(target=self._work, args=(sandbox, self.folder), daemon=True)
            work.start()
            self._watch.wait_until_busy_or_ended()
            sandbox.start().shell.sandbox.end(CancelledError)
            work.join()
            # The copy can hold gigabytes, which the job would otherwise have to remove at its end.
            files.remove(self.folder.with_name(self._real.folder.name))
            # The real build reads the scout's list of compiles when it ends.
            self._watch.has_ended.wait()

    def _new_sandbox(self, cleanup: ExitStack) -> BuildSandbox:
        real = self._real_sandbox.context
        context = replace(
            real,
            cleanup=cleanup,
            capacity=Capacity(self._watch.cores),
            refresh=False,
            log_suffix=f"{real.log_suffix}-scout",
        )
        lent = []
        if self._borrows_venv:
            self._real.install_for_backend()
            lent.append(self._real.prepare().venv.folder)
        return self._real_sandbox.twin(context, context.log(self._real.cell_id), lent)

    def _work(self, sandbox: BuildSandbox, folder: Path) -> None:
        """Build and compile ahead. Start again while the build asks to run code of which it has none."""
        needed = folder / sharing.NEEDED
        with console.muted(), suppress(RocwheelError, OSError):
            (folder / sharing.CALLS).mkdir(parents=True)
            needed.touch()
            while True:
                workspace, needed_before = self._new_workspace(sandbox), set(needed.read_text().split())
                self._build_and_compile_ahead(workspace, folder)
                if set(needed.read_text().split()) == needed_before:
                    return
                workspace.empty()

    def _build_and_compile_ahead(self, workspace: Workspace, folder: Path) -> None:
        if self._borrows_venv:
            workspace.borrowed = self._real.prepare()
        workspace.build_variables = {
            **self._real.build_variables,
            **without_own_caches(),
            "ROCWHEEL_SCOUT": folder,
            "ROCWHEEL_COMPILES": folder / compile_log.FILE_NAME,
        }
        with suppress(WorkError):
            workspace.run_before()
            workspace.run_backend()
        shell, at_once = workspace.open(), self._watch.cores * _CALLS_FOR_EACH_CORE
        command = [shell.env["ROCWHEEL_LAUNCHER"], main.COMPILE_AHEAD, folder, str(at_once)]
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
