"""Finds kernels that every target of a bundle has, but not in the same form."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from orchestrator.wheel.formats import limits
from orchestrator.wheel.formats.blob import Blob, MalformedError
from orchestrator.wheel.formats.elf import Elf, read_elf

# The offset and the size of each argument that the source declares.
Layout = tuple[tuple[int, int], ...]

_SYMBOL, _SYMBOL_BYTES = "<IB3xQQ", 24
_STT_FUNC = 2
_LARGEST_IDLE_BODY = 384
_MOST_DIFFERENCES = 10_000
# A body whose first real instruction ends the kernel. gfx11 gave these instructions new numbers.
_IDLE_BODY = re.compile(
    rb"""
    (?: .{240} (?:\0\0\x80\xbf){4} )?+ # what a GPU that preloads arguments skips, filled up with s_nop
    (?: ..\x80\xb9.... )?              # s_setreg_imm32_b32, with which gfx1250 starts each kernel
    (?: \0\0[\x81\xb0]\xbf             # s_endpgm
      | \x02\0[\x92\x90]\xbf )         # s_trap 2
    """,
    re.VERBOSE | re.DOTALL,
)
# The metadata is MessagePack, with each map's keys in order. To decode all of it would take longer than
# the rest of the audit, so the parts that matter are cut out by their keys.
_AFTER_ARGUMENTS = b"\xb9.group_segment_fixed_size"
_ARGUMENTS = b"\xa5.args"
_SYMBOL_KEY = re.compile(rb"\xa7\.symbol(?:[\xa0-\xbf]|\xd9.|\xda..|\xdb....)", re.DOTALL)
_NUMBER = rb"([\0-\x7f]|\xcc.|\xcd..|\xce....)"
_ARGUMENT = re.compile(
    rb"\xa7\.offset%b\xa5\.size%b\xab\.value_kind(?!.hidden_|..hidden_)" % (_NUMBER, _NUMBER), re.DOTALL
)


@dataclass(frozen=True)
class IdleKernel:
    """A kernel that is empty or only a trap for these targets, and does some work for others."""

    name: bytes
    targets: frozenset[str]


@dataclass(frozen=True)
class ArgumentClash:
    """`layouts` has the targets that expect each of the kernel's layouts."""

    name: bytes
    layouts: dict[Layout, list[str]]


@dataclass
class Differences:
    idle: dict[bytes, IdleKernel] = field(default_factory=dict)
    clashes: dict[bytes, ArgumentClash] = field(default_factory=dict)


class _Kernels(NamedTuple):
    """One code object's kernels. `arguments` has the undecoded part of the metadata for each, in order."""

    names: frozenset[bytes]
    arguments: tuple[bytes, ...]
    idle: frozenset[bytes]


class BundleComparison:
    """The targets of one bundle, grouped by what their kernels look like. Usually there is one group."""

    def __init__(self) -> None:
        self._targets: dict[_Kernels, list[str]] = {}
        self._metadata: dict[_Kernels, bytes] = {}

    def add(self, target: str, code_object: Blob, names: frozenset[bytes]) -> None:
        elf = read_elf(code_object)
        note = elf.section(".note")
        if not note:
            return
        if note.size + sum(map(len, self._metadata.values())) > limits.KERNEL_METADATA_BYTES:
            raise MalformedError("the metadata of its kernels is over the limit")
        metadata = code_object.read(note.offset, note.size, "its metadata")
        arguments = tuple(piece.rpartition(_ARGUMENTS)[2] for piece in metadata.split(_AFTER_ARGUMENTS)[:-1])
        idle = frozenset(name for name in _idle_functions(code_object, elf) if not _is_from_rocprim(name))
        kernels = _Kernels(names, arguments, idle & names)
        self._targets.setdefault(kernels, []).append(target)
        self._metadata.setdefault(kernels, metadata)

    def report_to(self, differences: Differences) -> None:
        if len(self._targets) < 2:
            return
        idle: dict[bytes, list[str]] = defaultdict(list)
        layouts: dict[bytes, dict[Layout, list[str]]] = defaultdict(dict)
        decoded = cache(_layout)
        for kernels, targets in self._targets.items():
            for name, arguments in zip(_names_in(self._metadata[kernels]), kernels.arguments, strict=True):
                # An idle kernel reads no argument, so its layout does not matter.
                if name in kernels.idle:
                    idle[name] += targets
                elif name:
                    layouts[name].setdefault(decoded(arguments), []).extend(targets)
        for name, found in layouts.items():
            if name in idle and len(differences.idle) < _MOST_DIFFERENCES:
                differences.idle.setdefault(name, IdleKernel(name, frozenset(idle[name])))
            if len(found) > 1 and len(differences.clashes) < _MOST_DIFFERENCES:
                differences.clashes.setdefault(name, ArgumentClash(name, found))


def _is_from_rocprim(name: bytes) -> bool:
    """Return whether the kernel lies in a namespace of rocPRIM, or of a library that is built on it.

    They compile each kernel once for every GPU that they have tuned it for, and fill only the one that fits.
    """
    rest = name.removeprefix(b"_ZN")
    while length := re.match(rb"[0-9]{1,4}", rest):
        end = length.end() + int(length[0])
        if rest[length.end() : end] in (b"rocprim", b"thrust", b"hipcub"):
            return True
        rest = rest[end:]
    return False


def _names_in(metadata: bytes) -> Iterator[bytes]:
    """Yield each kernel's name, or an empty one where the metadata has none."""
    for piece in metadata.split(_AFTER_ARGUMENTS)[1:]:
        symbol = _SYMBOL_KEY.search(piece)
        yield piece[symbol.end() : piece.find(b".kd", symbol.end())] if symbol else b""


def _layout(arguments: bytes) -> Layout:
    return tuple((_number(offset), _number(size)) for offset, size in _ARGUMENT.findall(arguments))


def _number(packed: bytes) -> int:
    return int.from_bytes(packed[1:] or packed, "big")


def _idle_functions(code_object: Blob, elf: Elf) -> Iterator[bytes]:
    table, strings = elf.section(".dynsym"), elf.section(".dynstr")
    if not table or not strings:
        return
    names = code_object.read(strings.offset, strings.size, "its string table")
    symbols = code_object.records(_SYMBOL, table.offset, table.size // _SYMBOL_BYTES, "its symbols")
    for name_at, kind, address, size in symbols:
        if size <= _LARGEST_IDLE_BODY and kind & 0xF == _STT_FUNC:
            offset = elf.offset_of(address)
            if offset is not None and _IDLE_BODY.match(code_object.peek(offset, size)):
                end = names.find(b"\0", name_at, name_at + limits.NAME_BYTES)
                yield names[name_at : max(end, name_at)]
