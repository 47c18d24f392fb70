"""A wheel while it is repaired: its host files lie on disk, and all else stays in the input archive."""

import re
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.rocm import libraries
from orchestrator.support.errors import InputError, WorkError
from orchestrator.wheel import loader, parallel
from orchestrator.wheel.checks.libraries import lacks_executable_bit
from orchestrator.wheel.contents import is_host_elf, read_host_elf, stream_member
from orchestrator.wheel.formats import bundles, code_objects, segments
from orchestrator.wheel.formats.archive import Archive, Member, first_clash
from orchestrator.wheel.formats.blob import open_blob, write_sparsely
from orchestrator.wheel.formats.elf import Elf, Linkage
from orchestrator.wheel.formats.limits import Allowance
from orchestrator.wheel.formats.zip_writer import Packed
from orchestrator.wheel.repair import packing

OUR_FAULT = (
    "Nothing was written. Please report this, and repair without --strip, --compress and --gpu-targets."
)
_PATCHELFS_FAULT = (
    "Nothing was written. Reinstall rocwheel to get the patchelf that it pins; if that is the one "
    "that ran, link the file with its final run path so that it needs no patching."
)


@dataclass(frozen=True)
class Item:
    """One member. `packed` is None once the content has changed; then `file` holds it.

    `elf` describes the file as it is on disk. `planned` is how it will be linked once it is patched, and
    `renamed` has the new name of each needed library that was vendored. A file is patched only once.
    """

    mode: int
    size: int
    packed: Packed | None
    file: Path | None = None
    elf: Elf | None = None
    checksums: dict[tuple[str, int], int] | None = None
    planned: Linkage | None = None
    renamed: Mapping[str, str] = field(default_factory=dict)

    @property
    def linkage(self) -> Linkage | None:
        """Return how the file is linked, with the changes that are planned so far."""
        if self.elf:
            return self.planned or self.elf.linkage
        return None

    @property
    def content(self) -> Packed:
        assert self.packed, "a changed item is packed before it is written"
        return self.packed


def text_item(content: bytes, mode: int = 0o644) -> Item:
    return Item(mode, len(content), packing.pack_bytes(content))


def unpack(archive: Archive, folder: Path, *, with_device_files: bool) -> dict[str, Item]:
    """Return the wheel's items, with host files on disk. `with_device_files` puts device files there too."""
    allowance = Allowance(archive.path, archive.size)
    items = parallel.largest_first(
        lambda member: _unpack_member(archive, member, folder, allowance, with_device_files),
        archive.members,
        lambda member: member.size,
    )
    return {member.path: item for member, item in zip(archive.members, items, strict=True)}


def changed(path: str, before: Item, file: Path, tool: str) -> Item:
    """Return the item after `tool` has patched it. Raise if it is damaged, or its code or data differ."""
    with open_blob(file) as blob:
        elf, damage = read_host_elf(blob, Allowance(file, blob.size))
        checksums = segments.content_checksums(blob, elf) if elf and not damage else {}
    for (name, address), old in (before.checksums or {}).items():
        if not damage and checksums.get((name, address)) != old:
            damage = f"the section {name} has changed"
    if damage:
        hint = OUR_FAULT if tool == "rocwheel" else _PATCHELFS_FAULT
        raise WorkError(f"{tool} damaged {path}: {damage}.", hint)
    return replace(before, size=blob.size, packed=None, file=file, elf=elf, checksums=checksums)


def with_one_root(items: dict[str, Item]) -> dict[str, Item]:
    """Move purelib's files to the root if any is native code. That belongs in platlib, which may differ."""
    purelib = re.compile(r"^[^/]+\.data/purelib/")
    if not any(item.elf for path, item in items.items() if purelib.match(path)):
        return items
    if first_clash([loader.installed_path(path) for path in items]):
        raise InputError(
            "The wheel has native code under purelib, and a file of the same name outside it.",
            "Install the package into one place, as platlib.",
        )
    return {purelib.sub("", path): item for path, item in items.items()}


def new_file(folder: Path) -> Path:
    """Return a random path in the folder, so that no name from a wheel is ever used on disk."""
    return folder / uuid.uuid4().hex


def _unpack_member(
    archive: Archive, member: Member, folder: Path, allowance: Allowance, with_device_files: bool
) -> Item:
    files: list[Path] = []

    def keep_binary(head: bytes, chunks: Iterator[bytes]) -> None:
        if is_host_elf(head) or (with_device_files and _is_device_file(head)):
            files.append(new_file(folder))
            with files[0].open("wb") as stream:
                write_sparsely(stream, chunks)

    digest = stream_member(archive, member, keep_binary)
    item = Item(member.mode, member.size, packing.unchanged(member, digest))
    if not files:
        return item
    with open_blob(files[0]) as blob:
        if _is_device_file(blob.peek(0, code_objects.HEADER_BYTES)):
            return replace(item, file=files[0])
        elf, damage = read_host_elf(blob, allowance)
        if damage and (elf or libraries.stem(member.path)):
            raise InputError(
                f"{member.path} is damaged: {damage}.",
                "Repair the wheel as it was built, before any patching.",
            )
        if not elf or elf.kind == "object":
            return item
        if lacks_executable_bit(member.path, member.mode, elf):
            item = replace(item, mode=0o755)
        return replace(item, file=files[0], elf=elf, checksums=segments.content_checksums(blob, elf))


def _is_device_file(head: bytes) -> bool:
    return bundles.looks_like_bundle(head) or code_objects.is_code_object(head)
