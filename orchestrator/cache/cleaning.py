"""Frees the cache. Deletes only what carries rocwheel's mark and no live run holds, and follows no link."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from orchestrator.cache import marks
from orchestrator.cache.seal import sealed_size, walk
from orchestrator.cache.store import Kind

KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass
class Cleaned:
    entries: int = 0
    size: int = 0
    in_use: int = 0


def entries(root: Path, kinds: Iterable[Kind] = KINDS) -> Iterator[Path]:
    for folder in (root / kind for kind in kinds):
        if folder.is_dir() and not folder.is_symlink():
            yield from (mark.with_suffix("") for mark in sorted(folder.glob(f"?*{marks.SUFFIX}")))


def clean(root: Path, kinds: Iterable[Kind] = KINDS) -> Cleaned:
    cleaned = Cleaned()
    for entry in entries(root, kinds):
        size = size_of(entry)
        if marks.remove_entry(entry):
            cleaned.entries += 1
            cleaned.size += size
        elif _is_ours(entry):
            cleaned.in_use += 1
    return cleaned


def remove_leftovers(root: Path) -> None:
    """Delete the scratch folders and half-filled entries of runs that were killed."""
    for kind in KINDS:
        for entry in entries(root, [kind]):
            if kind == "work" or not entry.exists() or marks.companion(entry, "partial").exists():
                marks.remove_entry(entry)


def trim(root: Path, limit: int) -> None:
    """Delete the entries that were used longest ago until the rest fit in `limit` bytes."""
    # Measuring can take seconds, and is needless if the whole disk holds less.
    if not root.exists() or shutil.disk_usage(root).used <= limit:
        return
    sizes = {entry: size_of(entry) for entry in entries(root)}
    total = sum(sizes.values())
    for entry in sorted(sizes, key=_last_used):
        if total <= limit:
            return
        if marks.remove_entry(entry):
            total -= sizes[entry]


def size_of(entry: Path) -> int:
    if (sealed := sealed_size(marks.companion(entry, "seal"))) is not None:
        return sealed
    total = 0
    with suppress(OSError):
        for child in () if entry.is_symlink() else walk(entry):
            total += child.stat(follow_symlinks=False).st_size
    return total


def _last_used(entry: Path) -> float:
    try:
        return marks.mark_of(entry).lstat().st_mtime
    except FileNotFoundError:
        return 0


def _is_ours(entry: Path) -> bool:
    mark = marks.mark_of(entry)
    return mark.is_file() and not mark.is_symlink() and mark.read_bytes() == marks.MAGIC
