"""The Python that would run a wheel, and whether the wheel's tags suit it."""

import json
import os
import shutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from orchestrator.doctor.check import Check
from orchestrator.doctor.needs import Needs
from orchestrator.support.errors import InputError
from orchestrator.support.host_commands import last_lines, run_on_host
from orchestrator.wheel import platforms
from orchestrator.wheel.tags import serves_python

_DESCRIBE_YOURSELF = """
import sys
# No file of the current folder may be taken for a module.
sys.path[:] = filter(None, sys.path)
import json, platform, sysconfig
print(json.dumps({
    "implementation": platform.python_implementation(),
    "version": "%d.%d.%d" % sys.version_info[:3],
    "is_free_threaded": bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    "architecture": platform.machine(),
    "glibc": platform.libc_ver()[1] if platform.libc_ver()[0] == "glibc" else None,
    "prefix": sys.prefix,
    "site_packages": sysconfig.get_path("platlib"),
    "search_path": sys.path,
}))
"""
_CHOOSE = "Name a Python 3 with --python, or activate its environment."


@dataclass(frozen=True)
class Python:
    program: str
    implementation: str
    version: str
    is_free_threaded: bool
    architecture: str
    glibc: str | None
    prefix: str
    site_packages: str
    search_path: list[str]

    @property
    def series(self) -> str:
        """Return the version as a matrix file writes it, such as 3.12 or 3.14t."""
        return self.version.rpartition(".")[0] + ("t" if self.is_free_threaded else "")

    def would_install(self, requirement: Requirement) -> bool:
        versions = {"python_version": self.series.rstrip("t"), "python_full_version": self.version}
        return not requirement.marker or requirement.marker.evaluate({**versions, "extra": ""})

    def has_package(self, name: str) -> bool:
        return any(True for _ in distributions(name=name, path=self.search_path))

    def file_names_of(self, packages: Iterable[str]) -> set[str]:
        names: set[str] = set()
        for package in packages:
            for distribution in distributions(name=package, path=self.search_path):
                names.update(file.name for file in distribution.files or ())
        return names

    def find(self, pattern: str) -> list[Path]:
        """Return the matching files of its packages, in the order in which it searches them."""
        found: list[Path] = []
        for folder in self.search_path:
            found += sorted(Path(folder).glob(pattern))
        return found


def find_python(named: str | None) -> Python:
    """Return the named Python, or else the active environment's, or else the one that runs rocwheel."""
    wanted = named or os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or sys.executable
    program = shutil.which(Path(wanted, "bin", "python")) or shutil.which(wanted)
    if not program:
        raise InputError(f"There is no Python at {wanted}.", _CHOOSE)
    command = [program, "-c", _DESCRIBE_YOURSELF]
    done = run_on_host(f"Asking {program}", command, env=os.environ, cwd=Path(), minutes=2)
    for line in done.stdout.splitlines():
        if line.startswith('{"implementation"'):
            return Python(str(program), **json.loads(line))
    raise InputError(f"{program} does not run as a Python.", _CHOOSE, output=last_lines(done.stdout))


def check_python(needs: Needs, python: Python) -> Check:
    name, ours = needs.name, f"{python.implementation} {python.series} at {python.program}"
    fix = f"Get the wheel for Python {python.series}, or check another Python with --python."
    is_tagged_for_it = serves_python(Path(name.file_name), python.series)
    if not is_tagged_for_it or (python.implementation != "CPython" and name.abi != "none"):
        return Check(
            "python", "problem", f"The wheel is for {name.python}-{name.abi}, and this is {ours}.", fix
        )
    required = needs.metadata.first("Requires-Python")
    try:
        if python.version not in SpecifierSet(required):
            return Check(
                "python", "problem", f"The wheel requires Python {required}, and this is {ours}.", fix
            )
    except InvalidSpecifier:
        return Check("python", "note", f"{ours}. The wheel's Requires-Python, {required}, cannot be read.")
    return Check("python", "ok", ours)


def check_platform(needs: Needs, python: Python) -> Check:
    """Hold the platform tags against the C library, as an installer does."""
    ours = f"glibc {python.glibc} on {python.architecture}"
    if not python.glibc:
        ours = f"{python.architecture} Linux without glibc"
    floors = []
    for tag in needs.name.platforms:
        platform = platforms.platform_of(tag)
        if tag in ("any", f"linux_{python.architecture}"):
            return Check("glibc", "ok", ours)
        if not platform or platform.architecture != python.architecture:
            continue
        if platform.libc == "musllinux" and not python.glibc:
            return Check("glibc", "ok", ours)
        if platform.libc == "manylinux" and python.glibc:
            floors.append(platform.libc_version)
    if not floors or not python.glibc:
        cause = f"The wheel is for {', '.join(needs.name.platforms)}, and this machine has {ours}."
        return Check("glibc", "problem", cause, "Get the wheel for this platform, or build it from source.")
    floor = ".".join(map(str, min(floors)))
    if Version(python.glibc) < Version(floor):
        cause = f"The wheel needs glibc {floor}, and this machine has {python.glibc}."
        return Check("glibc", "problem", cause, "Use a newer distribution, or a container of one.")
    return Check("glibc", "ok", f"{ours}; the wheel needs {floor}")
