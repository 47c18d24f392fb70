"""C++ names as their authors wrote them."""

import subprocess
import sys
from collections.abc import Sequence

from orchestrator.wheel.formats.blob import printable

_LONGEST_SHOWN = 200
_NAMES_SHOWN = 3
_SECONDS = 20
# A short mangled name can stand for gigabytes of text, so the demangler gets a process with little memory.
_PROGRAM = f"""
import resource, sys
import pycxxfilt
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_AS, (512 << 20, 512 << 20))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for line in sys.stdin:
    try:
        name = pycxxfilt.demangle(line.strip()) or ""
    except ValueError:
        name = ""
    print(name[:{_LONGEST_SHOWN + 1}], flush=True)
"""


def listed_kernels(groups: Sequence[Sequence[bytes]]) -> list[str]:
    """Return for each group its first few names and how many more it has. The demangler starts only once."""
    shown: list[bytes] = []
    for names in groups:
        shown += names[:_NAMES_SHOWN]
    readable = demangled(shown)
    texts = []
    for names in groups:
        text = ", ".join(f"`{readable[name]}`" for name in names[:_NAMES_SHOWN])
        if len(names) > _NAMES_SHOWN:
            text += f" and {len(names) - _NAMES_SHOWN} more"
        texts.append(text)
    return texts


def demangled(names: Sequence[bytes]) -> dict[bytes, str]:
    """Return each name demangled and shortened for a message. One that cannot be demangled stays as it is."""
    shown = {name: printable(name) for name in names}
    mangled = [name for name in shown if name.startswith(b"_Z")]
    if mangled:
        lines = _run_demangler("\n".join(shown[name] for name in mangled))
        for name, line in zip(mangled, lines, strict=False):
            shown[name] = printable(line) or shown[name]
    return {name: _shortened(text) for name, text in shown.items()}


def _run_demangler(text: str) -> list[bytes]:
    command = [sys.executable, "-P", "-c", _PROGRAM]
    try:
        done = subprocess.run(command, input=text.encode(), capture_output=True, timeout=_SECONDS)
    except (subprocess.TimeoutExpired, OSError):
        return []
    return done.stdout.splitlines()


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "..."
