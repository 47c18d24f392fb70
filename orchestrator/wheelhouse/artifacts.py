"""Copies out the files that a job is asked to keep."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from orchestrator.support.errors import InputError
from orchestrator.wheelhouse.secrets import keep_without_secrets, masked_name

_REFUSED_BY_CI = re.compile(r'["<>:|*?\\\r\n]')


def uploadable(name: str) -> str:
    """Escape characters such as `:` as in a URL, because GitHub refuses a whole artifact for one."""
    return _REFUSED_BY_CI.sub(lambda found: f"%{ord(found[0]):02X}", name)


def keep_artifacts(
    globs: Sequence[str],
    places: Mapping[str, Path],
    start: Path,
    target: Path,
    *,
    rename: Callable[[str], str] = str,
) -> list[str]:
    """Copy the matching files to `target`, and return the globs that matched nothing.

    Each file keeps its path below where its glob starts: `start`, or a placeholder such as `{build}/`.
    """
    unmatched = []
    for glob in globs:
        base, pattern = _split(glob, places, start)
        try:
            matched = _files_matching(base, pattern, [start, *places.values()])
        except ValueError:
            hint = "`**` must stand alone between slashes, as in `**/*.so`."
            raise InputError(f"`artifacts`: {glob} is not a glob.", hint) from None
        for file in matched:
            keep_without_secrets(file, target / rename(masked_name(file.relative_to(base))))
        if not matched:
            unmatched.append(glob)
    return unmatched


def _split(glob: str, places: Mapping[str, Path], start: Path) -> tuple[Path, str]:
    base, pattern = start, glob
    first, _, rest = glob.partition("/")
    for name, place in places.items():
        if first == f"{{{name}}}":
            base, pattern = place, rest or "*"
    if pattern.startswith("/") or ".." in Path(pattern).parts or not Path(pattern).parts:
        raise InputError(
            f"`artifacts` cannot keep {glob}.", "Name files below the job's folders, without `..`."
        )
    return base, pattern


def _files_matching(base: Path, pattern: str, own_folders: Sequence[Path]) -> list[Path]:
    found = []
    for path in base.glob(pattern):
        candidates = path.rglob("*") if path.is_dir() else [path]
        for file in candidates:
            # Follow links only within the job's folders. Other paths mean other files in a container.
            if file.is_file() and any(map(file.resolve().is_relative_to, own_folders)):
                found.append(file)
    return found
