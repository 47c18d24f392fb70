"""How the wheel layer runs auditwheel, patchelf and cuobjdump. A build runs them through its engine."""

import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from orchestrator.support import console
from orchestrator.support.errors import TimeLimitError

NOT_FOUND = 127
_OWN_PROGRAMS = Path(__file__).parent / "repair" / "inside"
_TIME_LIMIT_SECONDS = 30 * 60


class Tools(Protocol):
    def run(self, argv: Sequence[str | Path]) -> tuple[int, str]:
        """Run a tool, and return its status (127 if it is absent) and its merged output.

        `argv[0]` is the bare name of a tool, or of a program in repair/inside/. Every file argument is a
        `Path` of its own. Several threads may call at once.
        """


class LocalTools:
    """The tools installed beside this Python, whether or not its bin/ is on PATH."""

    def run(self, argv: Sequence[str | Path]) -> tuple[int, str]:
        name, *arguments = map(str, argv)
        search_path = os.pathsep.join([*_script_folders(), os.environ.get("PATH", os.defpath)])
        if name == "auditwheel":
            # With -P, a file in the current folder cannot stand in for a module that auditwheel imports.
            program = [sys.executable, "-P", "-m", name]
        elif name.endswith(".py"):
            program = [sys.executable, "-I", str(_OWN_PROGRAMS / name)]
        elif found := shutil.which(name, path=search_path):
            program = [found]
        else:
            return NOT_FOUND, f"{name}: command not found"
        console.detail(" ".join([name, *arguments]))
        try:
            done = subprocess.run(
                [*program, *arguments],
                env=_environment(search_path),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=_TIME_LIMIT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise TimeLimitError(
                f"{name} did not end within {_TIME_LIMIT_SECONDS // 60} minutes.",
                "Check that this machine has memory to spare, then run the command again.",
            ) from None
        return done.returncode, done.stdout.decode(errors="replace")


def _script_folders() -> list[str]:
    folders = [sysconfig.get_path("scripts")]
    is_in_a_venv = sys.prefix != sys.base_prefix
    if not is_in_a_venv:
        folders.append(sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user")))
    return folders


def _environment(search_path: str) -> dict[str, str]:
    """Return the environment without the AUDITWHEEL_ variables that would overrule our arguments."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("AUDITWHEEL_") or name == "AUDITWHEEL_LD_LIBRARY_PATH"
    }
    return kept | {"PATH": search_path}
