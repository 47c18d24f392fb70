"""What there is to try in a wheel, read from its audit."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from orchestrator.rocm import libraries
from orchestrator.wheel import loader


@dataclass(frozen=True)
class Check:
    kind: Literal["library", "program", "import"]
    name: str
    """A member's path, or a module."""

    def __str__(self) -> str:
        if self.kind == "import":
            return f"import {self.name}"
        return self.name


class Contents:
    def __init__(
        self, report: Mapping[str, Any], modules: Sequence[str], absent: Mapping[str, Sequence[str]]
    ) -> None:
        """`report` is the audit's JSON, and `modules` are the ones to import.

        `absent` has the modules that the wheel seems to lack, each with the members that import it.
        """
        self.absent = absent
        self._files = {each["path"]: each for each in report["libraries"]}
        self._by_name = defaultdict(list)
        self.checks: list[Check] = []
        for path, file in self._files.items():
            self._by_name[posixpath.basename(path)].append(path)
            if file["kind"] == "shared":
                self.checks.append(Check("library", path))
            elif file["kind"] == "executable" and file["needed"]:
                self.checks.append(Check("program", path))
        self.checks += [Check("import", name) for name in modules]

    def needs(self, check: Check, family: libraries.Family) -> bool:
        """Return whether a library, program or extension module needs that family, even indirectly."""
        for path in self._loaded_by(check):
            if family in map(libraries.family, self._files[path]["needed"]):
                return True
        return False

    def any_file_needs(self, family: libraries.Family) -> bool:
        return any(family in map(libraries.family, file["needed"]) for file in self._files.values())

    def file_without_a_way_to_rocm(self, check: Check, soname: str) -> str | None:
        """Return a file that the check loads, which needs that part of ROCm and has no run path to it."""
        for path in self._loaded_by(check):
            file = self._files[path]
            has_a_way = any("/opt/rocm" in entry or "_rocm_sdk_" in entry for entry in file["run_path"])
            if libraries.is_rocm_library(soname) and soname in file["needed"] and not has_a_way:
                return path
        return None

    def _loaded_by(self, check: Check) -> set[str]:
        waiting = [check.name]
        if check.kind == "import":
            waiting = self._extension_files(check.name)
        loaded = set()
        while waiting:
            path = waiting.pop()
            if path not in loaded:
                loaded.add(path)
                for soname in self._files[path]["needed"]:
                    waiting += self._by_name.get(soname, [])
        return loaded

    def _extension_files(self, module: str) -> list[str]:
        """Return the module's native files. A module that is written in Python has none."""
        start = f"{loader.SITE}/{module.replace('.', '/')}"
        starts = (f"{start}.", f"{start}/__init__.")
        return [path for path in self._files if loader.installed_path(path).startswith(starts)]
