"""A shard: runs the project's ordinary build, compiles only its own share, and leaves the objects in a file.

The launcher gives the build a placeholder for each other object. If the build runs a program that it has
made from placeholders, it starts again with real host code for that program.
"""

import os
import time
from pathlib import Path

from orchestrator.build.launcher.compile_log import CompileStep, read_compiles
from orchestrator.build.launcher.compiler_cache import without_own_caches
from orchestrator.build.launcher.inside.compiling import sharing
from orchestrator.build.settings import can_share_a_wheel
from orchestrator.build.shards.archive import ShardReport, archive_path, launcher_digest, pack
from orchestrator.build.shards.exchange import Shard
from orchestrator.build.shards.times import balance, times_of
from orchestrator.build.tools import BuildTools
from orchestrator.build.workspace import Workspace
from orchestrator.matrix.plan import BuildJob, Cell
from orchestrator.support import console, files
from orchestrator.support.errors import InputError, TimeLimitError, WorkError
from orchestrator.wheel.tags import serves_python


def build_shard(job: BuildJob, shard: Shard, tools: BuildTools, compiles: list[CompileStep]) -> None:
    """Add the steps to `compiles`. What is done is handed over also after a failure or at the time limit."""
    started, is_complete = time.monotonic(), False
    folder = tools.exchange.folder()
    shares = balance(tools.exchange.last_times(), shard.count)
    (folder / sharing.SHARES).write_text("".join(f"{name} {number}\n" for name, number in shares.items()))
    (folder / sharing.NEEDED).touch()
    try:
        wheels: dict[Cell, Path] = {}
        for cell in sorted(job.cells, key=job.all_cells.index):
            if not _is_served_by_an_older_python(cell, wheels):
                wheels[cell] = _build_share(cell, shard, tools, compiles)
        is_complete = True
    finally:
        tools.close_sandboxes()
        report = ShardReport(
            number=shard.number,
            count=shard.count,
            seconds=time.monotonic() - started,
            is_complete=is_complete,
            compiles=len({step.name for step in compiles if step.name and step.cache}),
            times=times_of(compiles),
            launcher=launcher_digest(),
        )
        path = archive_path(tools.context.wheelhouse.root, job.id, shard.number, shard.count)
        pack(path, report, tools.exchange.contents(folder))
        console.result(f"Shard {shard} of {job.id} is in {os.path.relpath(path)}")


def _is_served_by_an_older_python(cell: Cell, wheels: dict[Cell, Path]) -> bool:
    for older, wheel in wheels.items():
        is_for_this_python = cell.settings.repair.python_tag or serves_python(wheel, cell.python)
        if can_share_a_wheel(older, cell) and is_for_this_python:
            return True
    return False


def _build_share(cell: Cell, shard: Shard, tools: BuildTools, compiles: list[CompileStep]) -> Path:
    """Return the name of the wheel that the build has made of placeholders. The file itself is removed."""
    needed = tools.exchange.folder() / sharing.NEEDED
    while True:
        workspace, needed_before = tools.new_workspace(cell), set(needed.read_text().split())
        workspace.build_variables = {"ROCWHEEL_SHARD": str(shard), **without_own_caches()}
        _check_that_objects_can_be_kept(workspace)
        try:
            wheel = workspace.build()
            if set(needed.read_text().split()) == needed_before:
                return Path(wheel.name)
        except TimeLimitError:
            raise
        except WorkError:
            if sharing.EVERYTHING in needed_before:
                raise
        finally:
            compiles += read_compiles(workspace.folder)
            files.remove(workspace.folder)
        if set(needed.read_text().split()) == needed_before:
            needed.write_text(sharing.EVERYTHING)
            console.info(f"{cell.id} did not build with placeholders. It starts again with all host code.")
        else:
            console.info(f"{cell.id} runs code of its own. It starts again with that code in full.")


def _check_that_objects_can_be_kept(workspace: Workspace) -> None:
    """Prepare the workspace, so that no failure of that is taken for one of the placeholders."""
    if "ROCWHEEL_CCACHE" not in workspace.prepare().venv.shell.env:
        raise InputError(
            "A shard hands its objects over through the compiler cache, which is off.",
            "Remove CCACHE_DISABLE from `build.env`, or let rocwheel download ccache.",
        )
