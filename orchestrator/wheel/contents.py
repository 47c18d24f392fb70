"""One pass over a wheel: every member is inflated once, hashed, and read as a binary if it is one."""

import base64
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

from orchestrator.wheel import parallel, platforms
from orchestrator.wheel.formats import bundles, code_objects, device_code, elf, segments
from orchestrator.wheel.formats.archive import Archive, Member
from orchestrator.wheel.formats.blob import Blob, MalformedError, spooled
from orchestrator.wheel.formats.device_code import DeviceCode
from orchestrator.wheel.formats.elf import Elf
from orchestrator.wheel.formats.limits import Allowance

_WATCHED_IMPORTS = {device_code.REGISTER_FUNCTION, "dlopen", "dlmopen"}
_WINDOWS_MAGIC = b"MZ"
# An unreadable file counts as this many records, because it is not known how many were read before the
# failure. No real wheel has the hundreds of such files that would reach the limit.
_COST_OF_DAMAGE = 5_000


@dataclass(frozen=True)
class Binary:
    """`elf` is None for device code in a file of its own, and for a host file too damaged to read."""

    path: str
    size: int
    elf: Elf | None
    damage: str | None
    device: DeviceCode
    is_for_windows: bool = False


@dataclass(frozen=True)
class Contents:
    """`heads` has the first bytes of each member."""

    digests: dict[str, str]
    binaries: list[Binary]
    heads: dict[str, bytes]


def record_digest(algorithm: str, digest: bytes) -> str:
    """Return a hash as RECORD spells it."""
    return f"{algorithm}={base64.urlsafe_b64encode(digest).rstrip(b'=').decode()}"


def stream_member(archive: Archive, member: Member, consume: Callable[[bytes, Iterator[bytes]], None]) -> str:
    """Call `consume` with the member's first bytes and all its chunks, and return the member's hash."""
    digest = hashlib.sha256()

    def hashed() -> Iterator[bytes]:
        for chunk in archive.chunks(member):
            digest.update(chunk)
            yield chunk

    chunks, head = hashed(), b""
    for chunk in chunks:
        head += chunk
        if len(head) >= code_objects.HEADER_BYTES:
            break
    consume(head, chain([head], chunks))
    for _ in chunks:
        pass
    return record_digest("sha256", digest.digest())


def is_host_elf(head: bytes) -> bool:
    return head.startswith(elf.MAGIC) and not code_objects.is_code_object(head)


def read_host_elf(blob: Blob, allowance: Allowance) -> tuple[Elf | None, str | None]:
    """Return the parsed file (None if it is unreadable) and a description of its damage, if any."""
    try:
        found = elf.read_elf(blob, platforms.forbidden_symbols() | _WATCHED_IMPORTS)
    except MalformedError as failure:
        allowance.read_records(_COST_OF_DAMAGE)
        return None, str(failure)
    allowance.read_records(found.records)
    return found, segments.damage(found)


def read_contents(archive: Archive) -> Contents:
    allowance = Allowance(archive.path, archive.size)
    binaries: list[Binary] = []
    heads: dict[str, bytes] = {}

    def read(member: Member) -> str:
        def consume(head: bytes, chunks: Iterator[bytes]) -> None:
            heads[member.path] = head[: code_objects.HEADER_BYTES]
            if _is_binary(head):
                with spooled(chunks, member.size) as blob:
                    binaries.append(read_binary(member.path, blob, allowance))

        return stream_member(archive, member, consume)

    digests = parallel.largest_first(read, archive.members, lambda member: member.size)
    digest_of = {member.path: digest for member, digest in zip(archive.members, digests, strict=True)}
    with_code = [binary for binary in binaries if binary.elf or binary.damage or binary.device.has_amd]
    return Contents(digest_of, sorted(with_code, key=lambda binary: binary.path), heads)


def read_binary(path: str, blob: Blob, allowance: Allowance) -> Binary:
    if blob.peek(0, len(_WINDOWS_MAGIC)) == _WINDOWS_MAGIC:
        device = device_code.in_windows_file(blob, allowance)
        return Binary(path, blob.size, None, None, device, is_for_windows=True)
    if not is_host_elf(blob.peek(0, code_objects.HEADER_BYTES)):
        return Binary(path, blob.size, None, None, device_code.in_file_of_its_own(blob, allowance))
    found, damage = read_host_elf(blob, allowance)
    device = device_code.in_host_file(blob, found, allowance) if found else DeviceCode()
    return Binary(path, blob.size, found, damage, device)


def _is_binary(head: bytes) -> bool:
    is_text = b"\0" not in head[: code_objects.HEADER_BYTES]
    is_bundle = head.startswith((bundles.MAGIC, bundles.COMPRESSED_MAGIC)) and not is_text
    return is_bundle or head.startswith((elf.MAGIC, _WINDOWS_MAGIC))
