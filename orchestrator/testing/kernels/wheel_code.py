"""The kernels that a wheel has for a job's GPUs."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from orchestrator.rocm import targets
from orchestrator.wheel.formats import bundles, code_objects, elf
from orchestrator.wheel.formats.archive import open_archive
from orchestrator.wheel.formats.blob import Blob, MalformedError, spooled, write_sparsely
from orchestrator.wheel.formats.limits import Allowance

_LINUX_FILES = (elf.MAGIC, bundles.MAGIC, bundles.COMPRESSED_MAGIC)
_SYMBOL, _SYMBOL_BYTES = "<I2xHQQ", 24
_DESCRIPTOR = b".kd"


@dataclass(frozen=True)
class Kernel:
    """Its blobs can be read only until the next kernel is asked for."""

    name: bytes
    descriptor: Blob
    code: Blob
    shared_code: Sequence[Blob]
    """The functions beside it that are no kernels, any of which it may call."""


def kernels_of(wheel: Path, gpus: Sequence[str]) -> Iterator[Kernel]:
    """Yield the kernels whose code runs on one of the processors. Raise MalformedError for damaged code."""
    with open_archive(wheel) as archive:
        allowance = Allowance(wheel, archive.size)
        for member in archive.members:
            chunks = archive.chunks(member)
            head = next(chunks, b"")
            if head.startswith(_LINUX_FILES):
                with spooled(chain([head], chunks), member.size) as content:
                    yield from _kernels_within(content, gpus, allowance)


def _kernels_within(content: Blob, gpus: Sequence[str], allowance: Allowance) -> Iterator[Kernel]:
    """Find the code objects by their own headers, which is the same inside a plain bundle and outside one."""
    for offset in content.occurrences(code_objects.HSA_MAGIC, bundles.COMPRESSED_MAGIC):
        rest = content.part(offset)
        head = rest.peek(0, code_objects.HEADER_BYTES)
        if bundles.looks_like_bundle(head):
            with tempfile.TemporaryFile() as unpacked:
                write_sparsely(unpacked, bundles.unpacked_chunks(rest))
                yield from _kernels_within(Blob.of_descriptor(unpacked.fileno()), gpus, allowance)
        elif _may_hold_kernels(head):
            code = code_objects.read_code_object(rest, allowance)
            if any(targets.covers(targets.processor(code.target), gpu) for gpu in gpus):
                yield from _kernels_in(rest.part(0, code.size))


def _may_hold_kernels(head: bytes) -> bool:
    if len(head) < code_objects.HEADER_BYTES or not code_objects.is_code_object(head):
        return False
    return elf.read_header(Blob.of_bytes(head)).section_count > 0 and not code_objects.names_no_gpu(head)


def _kernels_in(code_object: Blob) -> Iterator[Kernel]:
    parsed = elf.read_elf(code_object)
    symbols, text = _symbols_of(code_object, parsed), parsed.section(".text")
    bodies = {name: body for name, body in symbols.items() if name + _DESCRIPTOR in symbols}
    if text is None:
        return
    shared_code, start = [], text.offset
    for body in sorted(bodies.values(), key=lambda body: body.start):
        offset = body.start - code_object.start
        shared_code.append(code_object.part(start, max(offset - start, 0)))
        start = offset + body.size
    shared_code.append(code_object.part(start, text.offset + text.size - start))
    for name, body in bodies.items():
        yield Kernel(name, symbols[name + _DESCRIPTOR], body, shared_code)


def _symbols_of(code_object: Blob, parsed: elf.Elf) -> dict[bytes, Blob]:
    """Return the bytes that each exported symbol stands for."""
    table, strings = parsed.section(".dynsym"), parsed.section(".dynstr")
    if table is None or strings is None:
        return {}
    names = code_object.read(strings.offset, strings.size)
    symbols = {}
    count = table.size // _SYMBOL_BYTES
    for name_at, index, address, size in code_object.records(_SYMBOL, table.offset, count, "its symbols"):
        if not 0 < index < len(parsed.sections) or parsed.sections[index].type != elf.SHT_PROGBITS:
            continue
        section, name_end = parsed.sections[index], names.find(b"\0", name_at)
        if name_end < 0:
            raise MalformedError("a symbol's name lies outside its string table")
        symbols[names[name_at:name_end]] = code_object.part(section.offset + address - section.address, size)
    return symbols
