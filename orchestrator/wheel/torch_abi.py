"""Tells from a wheel's native files whether they use only torch's stable ABI, and from which version on.

The symbols that a file imports say whether it keeps to that ABI. They do not say which version it targets,
and torch leaves no trace of that. So a build adds `header_addition` to one of torch's headers, and the
compiler then writes the target of each source into a note.
"""

import re
import struct
from collections.abc import Iterable
from pathlib import Path

from orchestrator.wheel.formats.blob import Blob, open_blob
from orchestrator.wheel.formats.elf import Elf, read_elf

Minor = tuple[int, int]

_ONE_MINOR_VERSION = re.compile(r"torch==(\d+)\.(\d+)\.\*")
_STABLE_PREFIX = "aoti_torch_"
# A mangled name has each namespace after its length. THP starts the C names of torch's Python bindings.
_UNSTABLE_SYMBOL = re.compile(r"THP[A-Z_]|_Z.*?(2at|3c10|6caffe2|5torch(?!6stable|10headeronly))\d")
_SECTION = ".note.torch.target"
# The sizes of the owner's name and of the value, the note's type, that name, and the major and minor version.
_NOTE = struct.Struct("<24xHH")
_NOTE_SOURCE = (
    f'.pushsection {_SECTION},\\"a\\",%note; .balign 4; .long 9, 4, 1; .asciz \\"rocwheel\\"; .balign 4; '
    ".short {}, {}; .popsection"
)


class _TorchSymbols:
    def __contains__(self, name: object) -> bool:
        return str(name).startswith(_STABLE_PREFIX) or bool(_UNSTABLE_SYMBOL.match(str(name)))


def header_addition(newest: Minor) -> str:
    """Return the lines for the end of torch/csrc/stable/version.h. `newest` is the version of that torch."""
    major, newest_minor = newest
    lines = ["", "#if defined(__HIP_DEVICE_COMPILE__) || defined(__CUDA_ARCH__)"]
    for minor in range(newest_minor, -1, -1):
        lines.append(f"#elif TORCH_FEATURE_VERSION >= {major << 56 | minor << 48:#x}")
        lines.append(f'__asm__("{_NOTE_SOURCE.format(major, minor)}");')
    return "\n".join([*lines, "#endif", ""])


def widened(requirement: str, native_files: Iterable[Path]) -> str:
    """Turn `torch==2.11.*` into `torch>=2.10` if the files allow it. Other requirements stay."""
    pin = _ONE_MINOR_VERSION.fullmatch(requirement)
    if not pin:
        return requirement
    built_with = (int(pin[1]), int(pin[2]))
    targets = []
    for path in native_files:
        with open_blob(path) as blob:
            elf = read_elf(blob, _TorchSymbols())
            if any(_UNSTABLE_SYMBOL.match(symbol) for symbol in elf.linkage.imports):
                return requirement
            if any(symbol.startswith(_STABLE_PREFIX) for symbol in elf.linkage.imports):
                targets += _targets_of(blob, elf) or [built_with]
    if not targets:
        return requirement
    major, minor = max(targets)
    return f"torch>={major}.{minor}"


def _targets_of(blob: Blob, elf: Elf) -> list[Minor]:
    section = elf.section(_SECTION)
    if not section or section.size % _NOTE.size:
        return []
    return list(_NOTE.iter_unpack(blob.peek(section.offset, section.size)))
