"""Finds the libraries that a wheel would load on this machine, in the order of glibc's loader."""

import os
import re
import shutil
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerDefSection

from orchestrator.doctor.needs import Needs
from orchestrator.doctor.python import Python
from orchestrator.doctor.torch import uses_torch
from orchestrator.gpu.host import Host
from orchestrator.rocm import libraries
from orchestrator.support.host_commands import run_on_host
from orchestrator.wheel import loader, platforms
from orchestrator.wheel.formats.blob import MalformedError, open_blob
from orchestrator.wheel.formats.elf import Elf, Linkage, VersionNeed, read_elf

_DEFAULT_FOLDERS = ("/lib/*-linux-gnu", "/usr/lib/*-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib")
_CACHE = "/etc/ld.so.cache"
_CACHE_ENTRY = re.compile(r"(?m)^\s+(\S+) \(.*\) => (/.*)$")


@dataclass(frozen=True)
class Library:
    path: Path
    elf: Elf | None
    """None if the file cannot be read as a library."""

    @cached_property
    def versions(self) -> set[str]:
        """Return the symbol versions that it defines."""
        try:
            with self.path.open("rb") as stream:
                for section in ELFFile(stream).iter_sections():
                    if isinstance(section, GNUVerDefSection):
                        return {next(names).name for _, names in section.iter_versions()}
        except (OSError, ELFError):
            pass
        return set()


@dataclass(frozen=True)
class _File:
    """One that is being loaded."""

    name: str
    linkage: Linkage
    needed: Sequence[str]
    run_path: Sequence[Path]
    from_loaders: Sequence[Path]
    """The DT_RPATH of each file that led to its loading."""


class Loader:
    def __init__(self, needs: Needs, python: Python, host: Host) -> None:
        self.host = host
        self.found: dict[str, Library] = {}
        self.missing: dict[str, str] = {}
        """Each soname, with the first file that needs it."""
        self.too_old: dict[str, list[VersionNeed]] = {}
        """Each soname, with the symbol versions that are needed of it and that it lacks."""
        self._python = python
        self._system = platforms.plain_linux(python.architecture)
        self._caches: dict[Path, list[tuple[str, str]]] = {}
        self._of_torch = self._libraries_of_torch() if uses_torch(needs, python) else []
        self._load(self._files_of(needs))

    def _find(self, soname: str, folders: Sequence[Path]) -> Library | None:
        """Search the folders, and then the system's."""
        # ROCWHEEL_HOST_ROOT has the GPU's libraries. The basic ones are those that Python runs with.
        host = Host(Path("/"), self.host.env) if self._system.provides(soname) else self.host
        candidates = [folder / soname for folder in folders]
        candidates += [host.path(path) for name, path in self._cache_of(host) if name == soname]
        for pattern in _DEFAULT_FOLDERS:
            candidates += [host.path(folder) / soname for folder in host.glob(pattern)]
        for path in candidates:
            if os.access(path, os.R_OK):
                library = Library(path, _read(path))
                if not library.elf or library.elf.architecture == self._python.architecture:
                    return library
        return None

    def _files_of(self, needs: Needs) -> list[_File]:
        program = Path(self._python.program).resolve()
        # conda's Python has a DT_RPATH, through which all that it loads finds the environment's libraries.
        python = _read(program)
        of_python = self._run_path(program, python.linkage) if python and python.linkage.inherited else []
        run_paths = {path: self._run_path_of_member(path, elf.linkage) for path, elf in needs.files.items()}
        linkages = {path: elf.linkage for path, elf in needs.files.items()}
        from_loaders: dict[str, list[Path]] = {path: [] for path in linkages}
        roots = [path for path, linkage in linkages.items() if linkage.inherited]
        for tree in loader.load_trees(linkages, roots):
            for path, parent in tree.items():
                while parent:
                    if linkages[parent].inherited:
                        from_loaders[path] += run_paths[parent]
                    parent = tree[parent]
        files, links = [], needs.code.links
        for path, linkage in linkages.items():
            # Where no run path leads to a library that the wheel holds, its own code may load that first.
            needed = sorted(links.outside.get(path, set()) - links.by_name.keys())
            inherited = list(dict.fromkeys(from_loaders[path] + of_python))
            files.append(_File(path, linkage, needed, run_paths[path], inherited))
        return files

    def _load(self, files: Sequence[_File]) -> None:
        waiting, seen = deque(files), []
        while waiting:
            file = waiting.popleft()
            seen.append(file)
            passed_on = [*file.run_path, *file.from_loaders] if file.linkage.inherited else file.from_loaders
            folders = [*passed_on, *self.host.folders_in("LD_LIBRARY_PATH")]
            if file.run_path and not file.linkage.inherited:
                folders = [*self.host.folders_in("LD_LIBRARY_PATH"), *file.run_path]
            for soname in file.needed:
                if soname in self.found:
                    continue
                if of_torch := self._loaded_by_torch(soname):
                    self.found[soname] = of_torch
                elif library := self._find(soname, folders):
                    self.found[soname] = library
                    if library.elf:
                        linkage = library.elf.linkage
                        run_path = self._run_path(library.path, linkage)
                        waiting.append(_File(soname, linkage, linkage.needed, run_path, passed_on))
        for file in seen:
            self._note_faults(file)

    def _note_faults(self, file: _File) -> None:
        for soname in file.needed:
            if soname not in self.found:
                self.missing.setdefault(soname, file.name)
        for need in file.linkage.versions:
            library = self.found.get(need.library) if need.library in file.needed else None
            # The loader only warns of a library that has no versions at all.
            if library and library.versions and need.version not in library.versions:
                self.too_old.setdefault(need.library, []).append(need)

    def _libraries_of_torch(self) -> list[Path]:
        paths = self._python.find(f"{libraries.TORCH_LIBRARY_FOLDER}/*.so*")
        return paths + self._python.find("_rocm_sdk_*/lib/*.so*") if paths else []

    def _loaded_by_torch(self, soname: str) -> Library | None:
        """Return torch's copy, which importing torch has loaded. Its file name may lack the version."""
        for path in self._of_torch:
            if libraries.stem(path.name) == libraries.stem(soname):
                elf = _read(path)
                if path.name == soname or (elf and elf.linkage.soname == soname):
                    return Library(path, elf)
        return None

    def _run_path_of_member(self, member: str, linkage: Linkage) -> list[Path]:
        folders = []
        for entry in linkage.run_path:
            if installed := loader.expand(entry, member):
                installed = installed.replace(loader.SITE, self._python.site_packages)
                installed = installed.replace(loader.PREFIX, self._python.prefix)
                # The loader's model marks the folders above the environment with a NUL.
                if "\0" not in installed:
                    folders.append(Path(installed))
            elif entry.startswith("/"):
                folders.append(self.host.path(entry))
        return folders

    def _run_path(self, file: Path, linkage: Linkage) -> list[Path]:
        folders = []
        for entry in linkage.run_path:
            if entry.startswith("/"):
                folders.append(self.host.path(entry))
            elif entry.startswith(("$ORIGIN", "${ORIGIN}")):
                folders.append(file.parent / entry.partition("/")[2])
        return folders

    def _cache_of(self, host: Host) -> list[tuple[str, str]]:
        if host.root not in self._caches:
            listing = ""
            ldconfig = shutil.which("ldconfig", path=f"/sbin:/usr/sbin:{host.env.get('PATH', '')}")
            if ldconfig and host.exists(_CACHE):
                command = [ldconfig, "-p", "-C", str(host.path(_CACHE))]
                listing = run_on_host(
                    "ldconfig", command, env={"LC_ALL": "C"}, cwd=Path("/"), minutes=2
                ).stdout
            self._caches[host.root] = _CACHE_ENTRY.findall(listing)
        return self._caches[host.root]


def _read(path: Path) -> Elf | None:
    try:
        with open_blob(path) as blob:
            return read_elf(blob)
    except (OSError, MalformedError):
        return None
