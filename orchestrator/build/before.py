"""Runs `build.before`. It may use the network, so it runs every time, and what it leaves is an input."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from orchestrator.build.launcher import compile_log
from orchestrator.environment.job_environment import JobEnvironment
from orchestrator.sandbox.base import Word
from orchestrator.sandbox.shell import Shell

# The clock that stamps files moves on at least this often.
_CLOCK_TICK_SECONDS = 0.011


def time_mark(folder: Path) -> int:
    """Return a time that is later than that of each earlier change of a file, and not of any later one."""
    time.sleep(_CLOCK_TICK_SECONDS)
    with tempfile.NamedTemporaryFile(dir=folder) as file:
        return Path(file.name).stat().st_ctime_ns


def run_before(
    scripts: Sequence[str], shell: Shell, environment: JobEnvironment, cell_folder: Path, ready_since: int
) -> str:
    """Run the scripts, and return a digest of all that they have left in the sandbox."""
    started = time_mark(cell_folder)
    shell.run_scripts(scripts, "build.before")
    if not shell.sandbox.is_sealed:
        return "not looked at, because an unsealed build is not reused"

    command = environment.tools.program("changes.py")
    for path in sorted(cell_folder.iterdir()):
        if path.name != compile_log.FILE_NAME:
            command += [str(started), path]
    # Another cell's `before` may have left something in the places that all cells share.
    for place in _shared_places(environment):
        command += [str(ready_since), place]
    output = shell.output_of(command, "Reading what `build.before` left", shown="read what it left")
    return output.split()[-1]


def _shared_places(environment: JobEnvironment) -> list[Word]:
    places: list[Word] = ["/"]
    for path in sorted(environment.folder.iterdir()):
        is_a_cells = path.name.startswith("cp3")
        if not is_a_cells:
            places.append(path)
    for mount in environment.shell.sandbox.spec.container.mounts:
        if mount.writable:
            places.append(mount.target)
    return places
