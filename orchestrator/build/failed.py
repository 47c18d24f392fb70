"""Keeps a failed cell's tree and wheel for the user to look at, and opens a shell in that tree.

They lie in the cache and not in the wheelhouse, so that neither `publish` nor CI's upload finds them.
"""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.build.workspace import Workspace
from orchestrator.cache import marks
from orchestrator.environment.context import JobContext
from orchestrator.matrix.plan import file_name
from orchestrator.support import console
from orchestrator.support.errors import InputError

_TREE = "tree"


@dataclass(frozen=True)
class KeptFailure:
    tree: Path | None = None
    """The cell's folder. There is none if its wheel came from the cache."""
    wheel: Path | None = None


def keep_failure(workspace: Workspace, context: JobContext) -> KeptFailure:
    """Move what the cell has made into the cache, in place of what its last failure left."""
    forget_failure(workspace.cell_id, context)
    has_tree, wheel = bool(workspace.prepare.peek()), workspace.latest_wheel
    # A build can write a secret into any of its files.
    if context.secrets or not (has_tree or wheel):
        return KeptFailure()

    def fill(folder: Path) -> None:
        if wheel:
            shutil.copyfile(wheel, folder / wheel.name)
        if has_tree:
            shutil.move(workspace.folder, folder / _TREE)

    key = _key(workspace.cell_id, context)
    # The build's own error matters more than one that comes from keeping its files.
    with suppress(OSError):
        entry = context.cache.entry("projects", key, fill, by_content=False, fresh=True)
        return KeptFailure(entry / _TREE if has_tree else None, entry / wheel.name if wheel else None)
    return KeptFailure()


def forget_failure(cell_id: str, context: JobContext) -> None:
    marks.remove_entry(context.cache.path("projects", _key(cell_id, context)))


def open_shell_in_failure(workspace: Workspace, context: JobContext) -> int:
    """Put the kept tree back where it was built, so that the paths in its files hold, and open a shell."""
    tree = context.cache.folder("projects", _key(workspace.cell_id, context)) / _TREE
    if tree.is_symlink() or not tree.is_dir():
        cause = f"No failed build of {workspace.cell_id} is kept, or another shell has it open."
        raise InputError(cause, "`rocwheel run JOB --shell` opens a shell in a fresh copy of the sources.")
    shutil.move(tree, workspace.folder)
    # The user's editor still finds it under the path that was printed.
    tree.symlink_to(workspace.folder)
    try:
        console.info(
            f"This is the tree of {workspace.cell_id}'s failed build. Edits do not reach your project."
        )
        return workspace.shell_in_earlier_tree().interact()
    finally:
        # Otherwise a newer failure has taken its place.
        if tree.is_symlink():
            tree.unlink()
            shutil.move(workspace.folder, tree)


def _key(cell_id: str, context: JobContext) -> str:
    return f"failed-{context.project_key}-{file_name(cell_id)}"
