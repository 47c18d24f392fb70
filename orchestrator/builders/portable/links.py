"""Relative links, with which a toolchain works from any path, and hard links, with which it takes no room."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path


def link(path: Path, target: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


def link_all(folder: Path, source: Path, globs: Iterable[str]) -> None:
    targets: set[Path] = set()
    for glob in globs:
        targets.update(source.glob(glob))
    for target in targets:
        link(folder / target.name, target)


def hard_link_tree(source: Path, folder: Path) -> None:
    """Add the files of `source` to `folder`. They must not be changed there."""
    shutil.copytree(source, folder, symlinks=True, copy_function=_link_or_copy, dirs_exist_ok=True)


def _link_or_copy(source: str, destination: str) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)
