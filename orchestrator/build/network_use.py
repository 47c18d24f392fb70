"""Notices when a sealed build uses the network. No key covers what it got there, so it is not reused."""

from pathlib import Path

from orchestrator.cache.steps import Work
from orchestrator.environment.job_environment import JobEnvironment
from orchestrator.sandbox.base import Word
from orchestrator.support import console

_NOTE = "used-the-network"


def network_watcher(environment: JobEnvironment, folder: Path) -> list[Word]:
    """Return the words to put before a command, so that it leaves a note in `folder` if it connects."""
    sandbox = environment.shell.sandbox
    if not sandbox.is_sealed or sandbox.spec.container.network == "none":
        return []
    return [*environment.tools.program("connections.py"), folder / _NOTE]


def has_used_the_network(folder: Path) -> bool:
    note = folder / _NOTE
    return note.exists() and note.stat().st_size > 0


def forbid_reuse_if_network_was_used(work: Work, *folders: Path) -> None:
    for folder in folders:
        if (folder / _NOTE).exists():
            work.forbid_reuse()
            console.info(f"{work.name} {work.subject} runs every time, because {_reason(folder / _NOTE)}")
            return


def _reason(note: Path) -> str:
    if program := note.read_text(errors="replace"):
        return f"{program} used the network. To avoid that, fetch with `downloads` or in `build.before`."
    return "this kernel cannot tell whether it used the network. Set `build.container.network: none`."
