"""Reads a project, and gathers all that `init` finds in it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.init.cibuildwheel import Carried, carry_over, selected_pythons
from orchestrator.init.metadata import Metadata, read_metadata, value_at
from orchestrator.init.needs import libraries_named_in
from orchestrator.init.tests import Tests, find_tests
from orchestrator.inputs.gpu_sources import Sources, project_files, read_sources
from orchestrator.inputs.source import read_source
from orchestrator.matrix.axes import version_numbers
from orchestrator.support.errors import InputError

_PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
_OLD_PYTHONS = ("3.8", "3.9")
_NEW_PYTHONS = ("3.15",)
_FREE_THREADED = ("3.14t", "3.15t")
_SETTINGS_FILE = re.compile(r"""["']((?:site\w*|local_?conf\w*|\w+setup)\.(?:py|cfg|ini))["']""")
_LIKELY_SWITCH = re.compile(r"(?<![\w-])(?!HAVE_|HAS_|IS_)[A-Z][A-Z0-9_]*_(?:HIP|ROCM|FORCE_BUILD)\b")


@dataclass(frozen=True)
class Findings:
    metadata: Metadata
    pythons: tuple[str, ...]
    sources: Sources
    named_libraries: frozenset[str]
    """The ROCm libraries whose headers the sources name. The build may not use them all."""
    tests: Tests | None
    carried: Carried
    absent_settings_file: str | None
    """A file that setup.py reads if the user has written one, such as site.cfg."""

    @property
    def builds_against_torch(self) -> bool:
        return self.metadata.builds_against_torch or self.sources.scripts_match(
            r"(?m)^find_package\s*\(\s*Torch\b[^)]*REQUIRED"
        )

    @property
    def likely_switches(self) -> list[str]:
        """Return the words in the build scripts that look like a switch."""
        return list(dict.fromkeys(_LIKELY_SWITCH.findall("\n".join(self.sources.own_scripts.values()))))

    def __str__(self) -> str:
        found = [f"a {self.metadata.backend} project"]
        if value_at(self.metadata.pyproject, "build-system", "backend-path"):
            found = ["a project with its own backend"]
        if bounds := sorted(map(str, self.metadata.requires_python), reverse=True):
            found.append(f"Python {','.join(bounds)}")
        if not self.sources.has_kernels:
            found.append("no kernels")
        elif self.sources.needs_hipify:
            found.append("CUDA kernels")
        else:
            found.append("HIP kernels")
        if self.builds_against_torch:
            found.append("torch")
        if self.carried.build or self.carried.test:
            found.append("settings for cibuildwheel")
        if self.tests:
            found.append(f"tests in {' and '.join(self.tests.paths)}")
        elif "command" not in self.carried.test:
            found.append("no tests")
        return ", ".join(found)


def examine(project: Path, asked_pythons: tuple[str, ...]) -> Findings:
    metadata = read_metadata(project)
    source = read_source(project, ())
    table = value_at(metadata.pyproject, "tool", "cibuildwheel")
    cibuildwheel = table if isinstance(table, dict) else {}
    pythons = asked_pythons or _pythons(metadata, cibuildwheel)
    carried = carry_over(cibuildwheel, pythons, os.path.relpath(source.root, project))

    sources = read_sources(source)
    tests = find_tests(project, project_files(source), metadata)
    settings_file = _absent_settings_file(project, sources)
    return Findings(metadata, pythons, sources, libraries_named_in(sources), tests, carried, settings_file)


def _absent_settings_file(project: Path, sources: Sources) -> str | None:
    for match in _SETTINGS_FILE.finditer(sources.scripts.get("setup.py", "")):
        if not (project / match[1]).exists():
            return match[1]
    return None


def _pythons(metadata: Metadata, cibuildwheel: dict[str, Any]) -> tuple[str, ...]:
    def fitting(versions: tuple[str, ...]) -> list[str]:
        # `>=3.10.4` takes today's 3.10, and `<=3.12` only 3.12.0, which no builder has.
        return [each for each in versions if metadata.requires_python.contains(f"{each.rstrip('t')}.99")]

    usual = fitting(_PYTHONS) or fitting(_OLD_PYTHONS) or fitting(_NEW_PYTHONS)
    if not usual:
        cause = (
            f"No Python from 3.8 to 3.15 meets the project's `requires-python`, `{metadata.requires_python}`."
        )
        raise InputError(cause, 'Widen it to whole minor versions, as ">=3.12,<3.13" does.')
    selected = selected_pythons(cibuildwheel, usual, fitting(_OLD_PYTHONS + _NEW_PYTHONS + _FREE_THREADED))
    if not selected:
        cause = "`build` and `skip` in [tool.cibuildwheel] select no CPython for manylinux on x86-64."
        raise InputError(cause, "Name the Pythons, as in --python 3.12,3.13.")
    return tuple(sorted(dict.fromkeys(selected), key=version_numbers))
