"""The HIP runtime's own log, in which it names each kernel that it launches."""

from collections.abc import Iterator
from pathlib import Path

from orchestrator.sandbox.shell import Shell

LONGEST_NAME = 4000
"""The runtime cuts a message at 4,096 bytes, so names are compared only this far."""
RUNTIMES_OWN = b"__amd_rocclr_"

_FILE = "hip-log"
_BEFORE_A_NAME = b"ShaderName : "
_ALWAYS_PRINTED = b":0:"
_LOG_KERN, _LOG_KERN2 = 0x80, 0x200000


def logging_to(folder: Path, shell: Shell) -> Shell:
    """Return a shell under which each process logs its launches to a file of its own in `folder`."""
    variables = {
        "AMD_LOG_LEVEL": "3",
        # Launches moved from the first of these kinds to the second.
        "AMD_LOG_MASK": str(_LOG_KERN | _LOG_KERN2),
        "AMD_LOG_LEVEL_FILE": shell.sandbox.locate(folder / _FILE),
        # Otherwise a process that ends with _exit, as those of multiprocessing do, loses its last lines.
        "AMD_LOG_ASYNC": "0",
    }
    # For inside/import_witness.py.
    (folder / "hip-variables").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    return shell.with_env(variables)


def users_own_setting(shell: Shell) -> str | None:
    """Return the name of a variable by which the user has taken over the log."""
    for name in shell.env:
        if name.startswith("AMD_LOG_"):
            return name
    return None


def read_launches(folder: Path, shell: Shell) -> set[bytes]:
    """Return the launched kernels as the runtime spells them, and copy its errors to the job's log."""
    names = set()
    for line in _lines_in(folder):
        if _BEFORE_A_NAME in line:
            names.add(line.partition(_BEFORE_A_NAME)[2].strip()[:LONGEST_NAME])
        elif line.startswith(_ALWAYS_PRINTED):
            # Without the log's file, the runtime would have printed this among the command's output.
            shell.log.write(line)
    return names


def _lines_in(folder: Path) -> Iterator[bytes]:
    for path in sorted(folder.glob(f"{_FILE}*")):
        with path.open("rb") as stream:
            yield from stream
