"""What a project says of itself in pyproject.toml, setup.cfg and setup.py, none of which is run."""

import configparser
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dependency_groups
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from orchestrator.inputs.pyproject import read_build_system, read_pyproject
from orchestrator.support.errors import InputError

_TEST_GROUPS = ("test", "tests", "testing")


@dataclass(frozen=True)
class Metadata:
    pyproject: dict[str, Any]
    backend: str
    requires_python: SpecifierSet
    builds_against_torch: bool
    imports_torch: bool
    """The package or its tests need torch when they run."""
    dependencies: tuple[str, ...]
    """Their names."""
    test_requires: tuple[str, ...]


def read_metadata(project: Path) -> Metadata:
    system = read_build_system(project)
    if system is None:
        raise _no_project(project)
    document = read_pyproject(project)
    script = read_text(project / "setup.py")
    script_imports_torch = re.search(r"^\s*(from|import) torch\b", script, re.MULTILINE)
    dependencies = strings(value_at(document, "project", "dependencies"))
    if in_script := re.search(r"install_requires\s*=\s*\[([^\]]*)", script):
        dependencies += re.findall(r"""["']([\w.-]+)""", in_script[1])
    for_tests = _declared_for_tests(document)
    return Metadata(
        pyproject=document,
        backend=re.split(r"[.:]", system.backend)[0].replace("_", "-").replace("mesonpy", "meson-python"),
        requires_python=_requires_python(project, document),
        builds_against_torch="torch" in map(name_of, system.requires) or bool(script_imports_torch),
        imports_torch="torch" in map(name_of, [*dependencies, *for_tests]),
        dependencies=tuple(map(name_of, dependencies)),
        test_requires=_test_requires(for_tests, name_of(str(value_at(document, "project", "name")))),
    )


def _no_project(project: Path) -> InputError:
    markers = ("pyproject.toml", "setup.py")
    below = sorted({found.parent.name for name in markers for found in project.glob(f"*/{name}")})
    hint = "Run it in your project's folder."
    if below:
        hint = f"Run `rocwheel init` in {' or '.join(below[:3])}."
    return InputError(f"{project} has no pyproject.toml or setup.py.", hint)


def _requires_python(project: Path, document: dict[str, Any]) -> SpecifierSet:
    configuration = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):
        configuration.read_string(read_text(project / "setup.cfg"))
    in_script = re.search(r"""python_requires\s*=\s*["']([^"']+)["']""", read_text(project / "setup.py"))
    stated = (
        value_at(document, "project", "requires-python")
        or configuration.get("options", "python_requires", fallback="")
        or (in_script[1] if in_script else "")
    )
    try:
        return SpecifierSet(str(stated))
    except InvalidSpecifier:
        cause = f"The project's `requires-python` is `{stated}`, which is no version specifier."
        raise InputError(cause, 'Write it as ">=3.10".') from None


def _test_requires(declared: list[str], own_name: str) -> tuple[str, ...]:
    """torch is left out, because the `torch` key provides the one for ROCm."""
    listed = [text for text in declared if name_of(text) not in (own_name, "torch", "")]
    if "pytest" not in map(name_of, listed):
        listed.insert(0, "pytest")
    return tuple(dict.fromkeys(listed))


def _declared_for_tests(document: dict[str, Any]) -> list[str]:
    found = []
    for name in _TEST_GROUPS:
        found += strings(value_at(document, "project", "optional-dependencies", name))
        found += _group(value_at(document, "dependency-groups"), name)
    return found


def _group(groups: object, name: str) -> tuple[str, ...]:
    """A group that is absent or malformed gives nothing, and one that includes itself is read once."""
    if not isinstance(groups, dict):
        return ()
    try:
        itself = {"include-group": name}
        acyclic = {key: [item for item in items if item != itself] for key, items in groups.items()}
        return dependency_groups.resolve(acyclic, name)
    except (LookupError, TypeError, ValueError):
        return ()


def name_of(requirement: str) -> str:
    try:
        return canonicalize_name(Requirement(requirement).name)
    except InvalidRequirement:
        return ""


def value_at(table: object, *names: str) -> object:
    for name in names:
        if not isinstance(table, dict):
            return None
        table = table.get(name)
    return table


def strings(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str)]


def read_text(path: Path) -> str:
    """A file that is not there counts as empty."""
    if not path.is_file():
        return ""
    return path.read_text(encoding="utf-8-sig", errors="replace")
