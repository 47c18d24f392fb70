"""AMDGPU code objects: ELF files that each hold kernels for one target."""

import re
from typing import NamedTuple

from orchestrator.rocm import targets
from orchestrator.wheel.formats.blob import Blob, MalformedError
from orchestrator.wheel.formats.elf import EM_AMDGPU, MAGIC, Header, read_elf, read_header
from orchestrator.wheel.formats.limits import Allowance

# 64-bit, little-endian, version 1, for the HSA runtime.
HSA_MAGIC = MAGIC + b"\2\1\1\x40"
HEADER_BYTES = 64

_V4 = 2
_MODES = {2: "-", 3: "+"}
# The target id is a MessagePack string. Its triple starts with amdgcn, or with such as amdgpu12.50s.
_TARGET_KEY = b"\xadamdhsa.target"
_PROCESSOR = re.compile(rb"amdg[^-]+-amd-amdhsa-(?:unknown)?-(gfx[0-9a-z-]+)")


class Code(NamedTuple):
    """`size` is what it takes in the file, so a share of the whole for an entry of a compressed bundle.

    `version` is the code object version. It is 0 for bitcode and SPIR-V.
    """

    target: str
    size: int
    version: int


def is_code_object(head: bytes) -> bool:
    return head.startswith(MAGIC + b"\2\1") and head[18:20] == EM_AMDGPU.to_bytes(2, "little")


def machine_number(head: bytes) -> int:
    return read_header(Blob.of_bytes(head)).flags & 0xFF


def version_of(head: bytes) -> int:
    """Return the code object version, or 0 for other content. ABI version 0 is code object version 2."""
    return read_header(Blob.of_bytes(head)).abi_version + 2 if is_code_object(head) else 0


def names_no_gpu(head: bytes) -> bool:
    """Return whether the code object is of the first formats, whose header does not say which GPU it is for.

    AMD's runtime still embeds some, for GPUs that HIP no longer supports.
    """
    header = read_header(Blob.of_bytes(head))
    return not header.abi_version and not header.flags & 0xFF


def read_code_object(blob: Blob, allowance: Allowance) -> Code:
    """Read the code object that `blob` starts with."""
    elf = read_elf(blob)
    allowance.read_records(elf.records)
    header = elf.header
    ends = [header.sections_at + header.section_count * header.section_width, HEADER_BYTES]
    ends += [segment.offset + segment.file_size for segment in elf.segments]
    whole = blob.part(0, max(ends), "the code object")
    name = targets.processor_of_machine(header.flags & 0xFF) or _processor_in_metadata(whole)
    target = ":".join([name, *_features(header)])
    allowance.see_target(target)
    return Code(target, whole.size, version_of(whole.peek(0, HEADER_BYTES)))


def _processor_in_metadata(whole: Blob) -> str:
    """Read the GPU's name from the code object's text, for a GPU that processors.json does not list yet."""
    for at in whole.occurrences(_TARGET_KEY):
        if found := _PROCESSOR.search(whole.peek(at, 128)):
            return found[1].decode()
        break
    raise MalformedError("a code object does not say which GPU it is for")


def _features(header: Header) -> list[str]:
    if header.abi_version < _V4:
        bits = {"sramecc": 0x200, "xnack": 0x100}
        return [f"{name}+" for name, bit in bits.items() if header.flags & bit]
    modes = {"sramecc": header.flags >> 10 & 3, "xnack": header.flags >> 8 & 3}
    return [name + _MODES[mode] for name, mode in modes.items() if mode in _MODES]
