"""Finds all of one file's device code: what it registers with HIP, and what it embeds anywhere else."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from orchestrator.wheel.formats import bundles, code_objects
from orchestrator.wheel.formats.blob import Blob, MalformedError
from orchestrator.wheel.formats.bundles import Bundle
from orchestrator.wheel.formats.code_objects import Code
from orchestrator.wheel.formats.elf import (
    PT_LOAD,
    SHF_ALLOC,
    SHT_NOBITS,
    SHT_PROGBITS,
    Elf,
    Section,
    read_header,
)
from orchestrator.wheel.formats.kernel_differences import Differences
from orchestrator.wheel.formats.kernels import AbsentKernel, Census
from orchestrator.wheel.formats.limits import Allowance

REGISTER_FUNCTION = "__hipRegisterFatBinary"
HIP_SECTION = ".hip_fatbin"

_KPACK_SECTION = ".rocm_kpack_ref"
_CUDA_SECTIONS = (".nv_fatbin", "__nv_relfatbin")
_MARKS = (bundles.MAGIC, bundles.COMPRESSED_MAGIC, code_objects.HSA_MAGIC)


@dataclass
class DeviceCode:
    """HIP loads every `registered` bundle itself. The program chooses among the `embedded` and the `bare`.

    `absent_kernels` are registered by the host and missing from a target's code. `uneven_kernels` are in only
    some targets of a bundle, where only the program knows whether it asks for them.
    """

    registered: list[Bundle] = field(default_factory=list)
    embedded: list[Bundle] = field(default_factory=list)
    bare: list[Code] = field(default_factory=list)
    unreadable: str | None = None
    external: tuple[str, ...] | None = None
    has_cuda: bool = False
    absent_kernels: list[AbsentKernel] = field(default_factory=list)
    uneven_kernels: list[AbsentKernel] = field(default_factory=list)
    registered_differences: Differences = field(default_factory=Differences)
    embedded_differences: Differences = field(default_factory=Differences)

    @property
    def code(self) -> list[Code]:
        code: list[Code] = []
        for bundle in self.registered + self.embedded:
            code += bundle.code
        return code + self.bare

    @property
    def has_amd(self) -> bool:
        return bool(self.code or self.unreadable or self.external is not None)


def in_file_of_its_own(blob: Blob, allowance: Allowance) -> DeviceCode:
    """Return the device code of a .hsaco or .co file, which holds a code object or bundles."""
    found = DeviceCode()
    try:
        head = blob.peek(0, code_objects.HEADER_BYTES)
        if not code_objects.is_code_object(head):
            census = Census()
            found.embedded.extend(_walk(blob, allowance, "the file", census))
            found.uneven_kernels = census.uneven()
            found.embedded_differences = census.differences
        elif not code_objects.names_no_gpu(head):
            found.bare.append(code_objects.read_code_object(blob, allowance))
    except MalformedError as failure:
        found.unreadable = str(failure)
    return found


def in_windows_file(blob: Blob, allowance: Allowance) -> DeviceCode:
    """Return the device code of a DLL, which is bundled as on Linux. Nothing else in the file is read."""
    found = DeviceCode()
    try:
        _search(blob, allowance, found, None)
    except MalformedError as failure:
        found.unreadable = str(failure)
    found.registered, found.embedded = found.embedded, []
    return found


def in_host_file(blob: Blob, elf: Elf, allowance: Allowance) -> DeviceCode:
    found = DeviceCode(has_cuda=any(s.name in _CUDA_SECTIONS and s.type != SHT_NOBITS for s in elf.sections))
    try:
        if kpack := elf.section(_KPACK_SECTION):
            found.external = _kpack_files(blob.part(kpack.offset, kpack.size, _KPACK_SECTION))
        elif hip := [section for section in elf.sections if section.name == HIP_SECTION and section.size]:
            _read_hip_sections(blob, elf, hip, allowance, found)
        census = Census()
        for region in _other_regions(blob, elf):
            _search(region, allowance, found, census)
        found.uneven_kernels += census.uneven()
        found.embedded_differences = census.differences
    except MalformedError as failure:
        found.unreadable = str(failure)
    if REGISTER_FUNCTION in elf.linkage.imports and not elf.sections:
        found.registered, found.embedded = found.embedded, []
        if not found.registered and not found.unreadable:
            found.unreadable = "it registers kernels with HIP, but no bundle can be found in it"
    return found


def _read_hip_sections(
    blob: Blob, elf: Elf, sections: list[Section], allowance: Allowance, found: DeviceCode
) -> None:
    if any(section.type == SHT_NOBITS for section in sections):
        found.external = None if elf.kind == "object" else ()
        return
    if sum(section.size for section in sections) > blob.size:
        raise MalformedError(f"{HIP_SECTION} is larger than the file")
    census = Census()
    for section in sections:
        content = blob.part(section.offset, section.size, HIP_SECTION)
        if content.skip_zeros(0) == content.size:
            raise MalformedError(f"{HIP_SECTION} holds only zeros")
        found.registered.extend(_walk(content, allowance, HIP_SECTION, census))
    found.registered_differences = census.differences
    string_tables = _sections_named(blob, elf, ".dynstr", ".strtab")
    found.absent_kernels = census.registered_but_absent(string_tables, _sections_named(blob, elf, ".rodata"))
    uneven = [kernel for kernel in found.absent_kernels if kernel.having]
    if _no_target_has_all(uneven):
        # The file would work on no GPU if the host launched them all, so it must choose among them.
        found.uneven_kernels = uneven
        found.absent_kernels = [kernel for kernel in found.absent_kernels if not kernel.having]


def _no_target_has_all(kernels: list[AbsentKernel]) -> bool:
    lacking = frozenset[str]().union(*(kernel.lacking for kernel in kernels))
    return all(kernel.having <= lacking for kernel in kernels)


def _sections_named(blob: Blob, elf: Elf, *names: str) -> list[Blob]:
    sections = filter(None, map(elf.section, names))
    return [blob.part(each.offset, each.size, each.name) for each in sections if each.type != SHT_NOBITS]


def _walk(blob: Blob, allowance: Allowance, where: str, census: Census) -> Iterator[Bundle]:
    """Yield the bundles in `blob`. Only padding, of any length, may lie between them."""
    at, number = blob.skip_zeros(0), 1
    while at < blob.size:
        try:
            bundle = bundles.read_bundle(blob.part(at), allowance, census)
        except MalformedError as failure:
            raise MalformedError(f"bundle {number}, at byte {at} of {where}: {failure}") from None
        if not bundle.is_foreign:
            yield bundle
        at = blob.skip_zeros(at + bundle.size)
        number += 1


def _other_regions(blob: Blob, elf: Elf) -> Iterator[Blob]:
    """Yield each loaded byte once. That leaves out debug information, which is often most of a file."""
    spans = [(each.offset, each.file_size) for each in elf.segments if each.type == PT_LOAD]
    if elf.sections:
        loaded = (each for each in elf.sections if each.flags & SHF_ALLOC and each.type == SHT_PROGBITS)
        skipped = (HIP_SECTION, *_CUDA_SECTIONS, f"{bundles.MAGIC.decode()}sycl")
        spans = [(each.offset, each.size) for each in loaded if not each.name.startswith(skipped)]
    covered = 0
    for offset, size in sorted(spans):
        start, end = max(offset, covered), min(offset + size, blob.size)
        if start < end:
            yield blob.part(start, end - start)
            covered = end


def _search(region: Blob, allowance: Allowance, found: DeviceCode, census: Census | None) -> None:
    covered = 0
    for at in region.occurrences(*_MARKS):
        allowance.read_records(1)
        if at < covered:
            continue
        try:
            covered = at + _read_embedded(region.part(at), allowance, found, census)
        except MalformedError as failure:
            raise MalformedError(f"the code embedded at byte {region.start + at}: {failure}") from None


def _read_embedded(blob: Blob, allowance: Allowance, found: DeviceCode, census: Census | None) -> int:
    """Add the code that `blob` starts with to `found` and return its size, or 0 if there is none."""
    head = blob.peek(0, code_objects.HEADER_BYTES)
    if bundles.looks_like_bundle(head):
        bundle = bundles.read_bundle(blob, allowance, census)
        if bundle.code:
            found.embedded.append(bundle)
        return bundle.size
    if len(head) == code_objects.HEADER_BYTES and code_objects.is_code_object(head):
        header = read_header(blob)
        if (header.segment_count or header.section_count) and not code_objects.names_no_gpu(head):
            found.bare.append(code_objects.read_code_object(blob, allowance))
            return found.bare[-1].size
    return 0


def _kpack_files(reference: Blob) -> tuple[str, ...]:
    """Return the archive names in the MessagePack note, for the message only."""
    names = re.findall(rb"[\w@.+/${}-]{1,200}\.kp(?:ack|m)\b", reference.peek(0, 4096))
    return tuple(name.decode() for name in names)
