"""Finds the modules that the wheel's own code imports from its own packages, and that it seems to lack.

Importing every module would run tests and scripts, and ask for optional packages. So the sources are read,
and only what they point to is tried.
"""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from orchestrator.wheel.checks.python import sources
from orchestrator.wheel.checks.python.site import ModuleFile, Site
from orchestrator.wheel.checks.python.sources import Import
from orchestrator.wheel.formats.archive import open_archive


def absent_modules(wheel: Path) -> dict[str, list[str]]:
    """Return each such module, with the members that import it outside any `if` or `try`."""
    importers: dict[str, list[str]] = {}
    with open_archive(wheel) as archive:
        site = Site(archive)
        names = _Names(site)
        for file in chain.from_iterable(site.modules.values()):
            tree = sources.parse(site.text(file) or b"")
            if not tree:
                continue
            for module in sorted(set(names.absent_among(sources.imports(tree, file.package), file))):
                importers.setdefault(module, []).append(file.member.path)
    return importers


class _Names:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._defined: dict[str, set[str] | None] = {}

    def absent_among(self, imports: Iterator[Import], importer: ModuleFile) -> Iterator[str]:
        for each in imports:
            module = self._first_absent_part(each.module)
            if not module or each.is_conditional:
                continue
            is_a_name = each.may_be_a_variable and module == each.module
            if not is_a_name or not self._may_be_a_variable(module, importer):
                yield module

    def _first_absent_part(self, module: str) -> str | None:
        """Return `a.b` for `a.b.c` if the wheel has the package `a`, and nothing that is called `b` in it."""
        parts = module.split(".")
        for length in range(1, len(parts) + 1):
            name = ".".join(parts[:length])
            if not self._site.has(name):
                return name if self._is_inside_a_package(name) else None
        return None

    def _is_inside_a_package(self, name: str) -> bool:
        """Return whether a package of the wheel's own holds the name. Other wheels share a namespace."""
        outer = name.rpartition(".")[0]
        while outer and outer not in self._site.modules:
            outer = outer.rpartition(".")[0]
        return any(file.is_package for file in self._site.modules.get(outer, ()))

    def _may_be_a_variable(self, name: str, importer: ModuleFile) -> bool:
        package, _, last = name.rpartition(".")
        if package == importer.name:
            # `from . import last` in the package's own __init__.py does not define what it asks for.
            return last == "*" or self._site.is_a_variable(name)
        if package not in self._defined:
            self._defined[package] = self._site.names_in(package)
        defined = self._defined[package]
        return defined is None or last in defined or last == "*" or last.startswith("__")
