"""The id by which a HIP object's host code finds its device code.

Two objects in one library must not have the same id. Clang's own hashes every path and option, so it
differs between checkouts, between Pythons and between lists of targets. This one does not.
"""

import os
import stat

from .command import Command
from .digests import digest_of, file_digest
from .paths import cell_folders, within_cell

_PYTHON_VERSIONS = [f"3{dot}{minor}" for minor in range(8, 30) for dot in (".", "_", "")]
_TEMPORARY_NAMES = (".mesonpy-", "cmTC_", "TryCompile-")


def with_unit_id(command: Command, unit: str) -> Command:
    """Add the id to a HIP compile, unless the project has chosen its own."""
    if not command.is_one_hip_source or chooses_unit_id(command):
        return command
    return command.with_defaults(f"-cuid={unit}")


def chooses_unit_id(command: Command) -> bool:
    return bool(command.starting_with("-cuid=", "-fuse-cuid="))


def unit_id(command: Command, product: str, code_digest: str) -> str:
    """Return an id from `product`, the file that the build asked for, and from the host code's digest.

    Each tells objects apart where the other cannot: equal code may go into two objects, and different code
    into files of one name, which the build then moves. If the code was not preprocessed, `code_digest` is
    empty, and the source and its macros stand in for it.
    """
    options = command.starting_with("-m", "-O")
    if not code_digest:
        code_digest = file_digest(command.source)
        options += command.starting_with("-D", "-include")
    without_paths = [option for option in options if "/" not in option]
    return digest_of(stable_name(command.source), stable_name(product), code_digest, without_paths)[:16]


def stable_name(path: str) -> str:
    """Return the path without the parts that name a Python or that were chosen at random."""
    inside = within_cell(path)
    if inside is None:
        return "" if _is_temporary(path) else _without_python(os.path.basename(path))
    top, *rest = inside.split("/")
    parts = [top]
    walked = f"{cell_folders()[0]}/{top}"
    for depth, part in enumerate(rest):
        walked += f"/{part}"
        is_random = (top == "tmp" and depth == 0) or _is_temporary(walked)
        parts.append("" if is_random else _without_python(part))
    return "/".join(parts)


def _is_temporary(path: str) -> bool:
    """Return whether the name is random. What `mktemp` and its kin make is private to its owner."""
    if os.path.basename(path).startswith(_TEMPORARY_NAMES):
        return True
    return _is_private(path) and not _is_private(os.path.dirname(os.path.abspath(path)))


def _is_private(path: str) -> bool:
    try:
        return not os.stat(path).st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    except OSError:
        return False


def _without_python(name: str) -> str:
    """Turn both `temp.linux-x86_64-cpython-39` and `…-314t` into `…-*`."""
    for version in _PYTHON_VERSIONS:
        name = name.replace(version, "*")
    return name.replace("*t", "*")
