"""Compares the files that a build sees with its commit's tree.

`git status` cannot say this. It trusts the index, passes over the files that it is told to, and
knows neither where a link leads nor what a filter hides.
"""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.inputs.git import git_bytes, git_text
from orchestrator.inputs.source import Source
from orchestrator.support import files

_PROGRAM, _LINK, _SUBMODULE = "100755", "120000", "160000"
# Git LFS turns a file into its own hash, so it can hide nothing.
_FILTERS_THAT_HIDE_NOTHING = ("unspecified", "unset", "lfs")


@dataclass(frozen=True)
class _Entry:
    mode: str
    object_id: str


def uncommitted_files(source: Source, also_read: Sequence[Path]) -> set[str]:
    """Return the files that were added, changed or deleted since the commit. Without git there are none.

    `also_read` are files that the build reads where they lie, such as the matrix file.
    """
    if not source.checkout:
        return set()
    seen = {source.root / name for name in source.files}
    seen.update(path for path in also_read if path.is_relative_to(source.root))
    as_committed: set[Path] = set()
    deleted: set[Path] = set()
    repositories = {repository.folder: repository for repository in source.repositories}

    waiting = [(source.root, source.checkout.head)]
    while waiting:
        folder, commit = waiting.pop()
        tracked = set(repositories[folder].tracked)
        regular_files = {}
        for name, entry in _tree(folder, commit).items():
            path = folder / name
            if entry.mode == _SUBMODULE:
                if path in repositories:
                    waiting.append((path, entry.object_id))
            elif path not in seen:
                # A tracked file that is there was left out by rocwheel, as part of its output.
                if name not in tracked or not os.path.lexists(path):
                    deleted.add(path)
            elif not path.is_symlink():
                regular_files[name] = entry
            elif _is_committed_link(path, entry, source):
                as_committed.add(path)
        as_committed.update(folder / name for name in _committed_files(folder, commit, regular_files))
    return {str(path.relative_to(source.root)) for path in (seen - as_committed) | deleted}


def _tree(folder: Path, commit: str) -> dict[str, _Entry]:
    """Return the commit's entries by name, or none if the repository has no such commit."""
    entries = {}
    for line in git_text(folder, "--no-replace-objects", "ls-tree", "-r", "-z", commit).split("\0")[:-1]:
        facts, _, name = line.partition("\t")
        mode, _, object_id = facts.split()
        entries[name] = _Entry(mode, object_id)
    return entries


def _is_committed_link(path: Path, entry: _Entry, source: Source) -> bool:
    # For a link to a file outside the sources, the build gets that file, which no commit holds.
    described = source.files.get(str(path.relative_to(source.root)))
    if entry.mode != _LINK or not described or described.kind != "link":
        return False
    target = os.readlink(os.fsencode(path))  # noqa: PTH115
    algorithm = "sha1" if len(entry.object_id) == hashlib.sha1().digest_size * 2 else "sha256"
    return hashlib.new(algorithm, b"blob %d\0%s" % (len(target), target)).hexdigest() == entry.object_id


def _committed_files(folder: Path, commit: str, entries: Mapping[str, _Entry]) -> set[str]:
    """Return the files that are as the commit has them, or as git converts them for this checkout."""
    if git_text(folder, "config", "--type=bool", "core.filemode").strip() != "false":
        entries = {name: entry for name, entry in entries.items() if _has_mode(folder / name, entry)}
    committed = _with_equal_hash(folder, entries, "--no-filters")
    others = {name: entry for name, entry in entries.items() if name not in committed}
    converted = _with_equal_hash(folder, others)
    for name, filter_name in _filters_of(folder, converted).items():
        if filter_name in _FILTERS_THAT_HIDE_NOTHING or _is_as_checked_out(folder, commit, name):
            committed.add(name)
    return committed


def _has_mode(path: Path, entry: _Entry) -> bool:
    return bool(path.stat().st_mode & 0o100) == (entry.mode == _PROGRAM)


def _with_equal_hash(folder: Path, entries: Mapping[str, _Entry], *options: str) -> set[str]:
    if not entries:
        return set()
    lines = os.fsencode("".join(f"{_quoted(name)}\n" for name in entries))
    hashes = git_text(folder, "hash-object", *options, "--stdin-paths", stdin=lines, check=True).split()
    return {name for name, found in zip(entries, hashes, strict=True) if found == entries[name].object_id}


def _quoted(name: str) -> str:
    escaped = name.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'


def _filters_of(folder: Path, names: set[str]) -> dict[str, str]:
    if not names:
        return {}
    asked = os.fsencode("".join(f"{name}\0" for name in names))
    answer = git_text(folder, "check-attr", "-z", "--stdin", "filter", stdin=asked, check=True)
    # Each answer is three words: the file, the attribute and its value.
    words = answer.split("\0")[:-1]
    return dict(zip(words[0::3], words[2::3], strict=True))


def _is_as_checked_out(folder: Path, commit: str, name: str) -> bool:
    content = git_bytes(folder, "cat-file", "--filters", f"{commit}:{name}")
    return hashlib.sha256(content).hexdigest() == files.sha256_of(folder / name)
