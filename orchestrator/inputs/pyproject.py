"""Reads a project's pyproject.toml."""

import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeGuard

from packaging.requirements import Requirement

from orchestrator.support.errors import InputError


@dataclass(frozen=True)
class BuildSystem:
    """The defaults are PEP 517's, for a project that has only a setup.py."""

    requires: tuple[str, ...] = ("setuptools>=40.8.0",)
    backend: str = "setuptools.build_meta:__legacy__"
    backend_path: tuple[str, ...] = ()


def read_pyproject(project: Path, original: Path | None = None) -> dict[str, Any]:
    """Return the file's tables, or none if there is no file. Messages name the `original` of a copy."""
    path = project / "pyproject.toml"
    if not path.is_file():
        return {}
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as failure:
        shown = (original or project) / path.name
        raise InputError(f"{shown} is not valid TOML: {failure}.", "Fix it there.") from None


def read_build_system(project: Path, original: Path | None = None) -> BuildSystem | None:
    """Return the `[build-system]` table, or None if there is neither a pyproject.toml nor a setup.py."""
    if not (project / "pyproject.toml").is_file() and not (project / "setup.py").is_file():
        return None
    table = read_pyproject(project, original).get("build-system", {})
    default = BuildSystem()
    requires, paths = None, None
    if isinstance(table, dict):
        requires = table.get("requires", list(default.requires))
        paths = table.get("backend-path", [])
    if not _is_strings(requires) or not _is_strings(paths):
        cause = f"{original or project}/pyproject.toml has a malformed [build-system]."
        raise InputError(cause, "`requires` and `backend-path` must be lists of strings.")
    for path in paths:
        if Path(path).is_absolute() or Path(os.path.normpath(path)).parts[:1] == ("..",):
            cause = f"{original or project}/pyproject.toml has the `backend-path` {path}."
            raise InputError(cause, "Name a folder within the project, by a relative path.")
    return BuildSystem(tuple(requires), str(table.get("build-backend", default.backend)), tuple(paths))


def static_dependencies(project: Path) -> list[str]:
    """Return those of `project.dependencies` that come from an index. The backend reports a fault in them."""
    try:
        table = read_pyproject(project)["project"]
        if "dependencies" in table.get("dynamic", ()) or not _is_strings(table["dependencies"]):
            return []
        requirements = [Requirement(text) for text in table["dependencies"]]
    except (ValueError, LookupError, TypeError, AttributeError):
        return []
    # A backend may fill in placeholders in an address.
    return [str(each) for each in requirements if not each.url and "extra" not in str(each.marker)]


def may_take_version_from_git(project: Path) -> bool:
    """Return False only if the project's version is certain not to come from git."""
    try:
        document = read_pyproject(project)
        if "version" in document.get("project", {}):
            return False
    except (InputError, OSError, TypeError):
        return True
    if not document or (project / "setup.py").exists():
        return True
    return bool(re.search("scm|vcs|git|version", str(document)))


def _is_strings(value: object) -> TypeGuard[list[str]]:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)
