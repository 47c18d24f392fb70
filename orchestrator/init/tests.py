"""Finds a project's pytest tests."""

import configparser
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from orchestrator.ci.text import shell_word
from orchestrator.init.metadata import Metadata, read_text, strings, value_at
from orchestrator.inputs.gpu_sources import is_vendored

_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py")
_TEST_FOLDER = re.compile(r"(\w+[-_])?(unit)?test(s|ing)?", re.IGNORECASE)
_NOT_THE_SUITE = re.compile(r"(^|/)(examples?|samples?|bench(marks?)?|docs?|tools|scripts|\.[^/]+)/")
_CONFIGURATIONS = {"pytest.ini": "pytest", "tox.ini": "pytest", "setup.cfg": "tool:pytest"}
_REQUIREMENT_FILES = ("requirements-test.txt", "test-requirements.txt")


@dataclass(frozen=True)
class Tests:
    paths: tuple[str, ...]
    """Folders or files, from the project's folder."""
    requires: tuple[str, ...]
    package: str
    """The name by which they are imported, if they lie inside the project's package."""

    @property
    def command(self) -> str:
        # By its path, pytest would import the package from the sources, and not from the wheel.
        if self.package:
            return f"pytest --pyargs {shell_word(self.package)}"
        return " ".join(["pytest", *(f"{{project}}/{shell_word(path)}" for path in self.paths)])


def find_tests(project: Path, files: Sequence[str], metadata: Metadata) -> Tests | None:
    test_files = [PurePosixPath(name) for name in files if _TEST_FILE.fullmatch(name.rpartition("/")[2])]
    paths = (
        _holding_tests(_configured_paths(project, metadata), test_files)
        or _holding_tests(["tests", "test"], test_files)[:1]
        or _largest_suite(test_files)
    )
    if not paths:
        return None
    requires = list(metadata.test_requires)
    for name in (*_REQUIREMENT_FILES, *(f"{path}/requirements.txt" for path in paths)):
        if name in files:
            requires.append(f"-r {name}")
    package = _package_at(PurePosixPath(paths[0]), files) if len(paths) == 1 else ""
    return Tests(tuple(paths), tuple(requires), package)


def _configured_paths(project: Path, metadata: Metadata) -> list[str]:
    table = value_at(metadata.pyproject, "tool", "pytest")
    if paths := strings(value_at(table, "ini_options", "testpaths") or value_at(table, "testpaths")):
        return paths
    for file, section in _CONFIGURATIONS.items():
        configuration = configparser.ConfigParser(interpolation=None, strict=False)
        with suppress(configparser.Error):
            configuration.read_string(read_text(project / file))
        if paths := configuration.get(section, "testpaths", fallback="").split():
            return paths
    return []


def _holding_tests(paths: Sequence[str], test_files: Sequence[PurePosixPath]) -> list[str]:
    found = []
    for path in map(PurePosixPath, paths):
        if any(file.is_relative_to(path) for file in test_files):
            found.append(str(path))
    return found


def _largest_suite(test_files: Sequence[PurePosixPath]) -> list[str]:
    counts: Counter[PurePosixPath] = Counter()
    for file in test_files:
        if not is_vendored(str(file)) and not _NOT_THE_SUITE.search(str(file)):
            named = [folder for folder in file.parents if _TEST_FOLDER.fullmatch(folder.name)]
            counts[named[-1] if named else file.parent] += 1
    if not counts:
        return []
    [(folder, _)] = counts.most_common(1)
    if folder.name:
        return [str(folder)]
    return [file.name for file in test_files if not file.parent.name]


def _package_at(folder: PurePosixPath, files: Sequence[str]) -> str:
    """The folder's dotted name, if it is the project's package or lies within it."""
    names: list[str] = []
    while folder.name and f"{folder}/__init__.py" in files:
        names.insert(0, folder.name)
        folder = folder.parent
    if not names or _TEST_FOLDER.fullmatch(names[0]):
        return ""
    return ".".join(names)
