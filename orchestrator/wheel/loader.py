"""Where a wheel's files land, and which of them the dynamic loader would find from which."""

import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from orchestrator.rocm import libraries
from orchestrator.support.errors import InputError
from orchestrator.wheel.formats import limits
from orchestrator.wheel.formats.elf import Linkage

# The wheel is taken to be installed here. With the NULs, a real run path reaches it only through $ORIGIN.
PREFIX = "/\0/\0/prefix"
SITE = f"{PREFIX}/lib/python/site-packages"
BIN = f"{PREFIX}/bin"

_ORIGIN = re.compile(r"\$ORIGIN(?=/|$)|\$\{ORIGIN\}(?=/|$)")
_SCHEMES = {"purelib": SITE, "platlib": SITE, "scripts": BIN, "headers": f"{PREFIX}/include"}
_EXTENSION_MODULE = re.compile(r"\.(cpython-[^/]*|abi3t?|pypy[^/]*)\.so$")
_GRAFTED = re.compile(r"([^/]+\.libs|.*/\.libs)/[^/]+")
_LIBPYTHON = re.compile(r"libpython[0-9]+(\.[0-9]+[a-z]*)?\.so(\.[0-9]+)*")


def installed_path(member: str) -> str:
    if found := re.fullmatch(r"[^/]+\.data/([^/]+)/(.+)", member):
        return f"{_SCHEMES.get(found[1], PREFIX)}/{found[2]}"
    return f"{SITE}/{member}"


def installed_folder(member: str) -> str:
    return posixpath.dirname(installed_path(member))


def is_in_environment(folder: str) -> bool:
    return (folder + "/").startswith(PREFIX + "/")


def is_site_folder(folder: str) -> bool:
    """Return whether an installed folder is site-packages, or lies in it."""
    return (folder + "/").startswith(SITE + "/")


def is_in_site_packages(member: str) -> bool:
    return is_site_folder(installed_folder(member))


def is_grafted(member: str) -> bool:
    """Return whether it lies where a repair puts the libraries that it vendors."""
    return bool(_GRAFTED.fullmatch(member))


def is_libpython(soname: str) -> bool:
    return bool(_LIBPYTHON.fullmatch(soname))


def is_extension_module(member: str) -> bool:
    """Return whether its name marks it as an extension module. A plain `name.so` may be one too."""
    return bool(_EXTENSION_MODULE.search(member))


def expand(entry: str, member: str) -> str | None:
    """Return the installed folder that a run path entry names, or None unless it starts from $ORIGIN."""
    found = _ORIGIN.match(entry)
    if not found:
        return None
    folder = posixpath.normpath(installed_folder(member) + entry[found.end() :])
    return re.sub(r"/lib(64)?/python3\.[0-9]+t?/site-packages", "/lib/python/site-packages", folder)


def entry_for(folder: str, member: str) -> str:
    """Return the run path entry that leads from `member` to an installed folder."""
    relative = posixpath.relpath(folder, installed_folder(member))
    return "$ORIGIN" if relative == "." else f"$ORIGIN/{relative}"


@dataclass(frozen=True)
class Links:
    """`outside` has, for each file, the sonames that it needs and cannot be sure to find in the wheel."""

    outside: Mapping[str, set[str]]
    by_name: Mapping[str, list[str]]

    @cached_property
    def sonames(self) -> frozenset[str]:
        return frozenset[str]().union(*self.outside.values())

    @cached_property
    def families(self) -> set[libraries.Family]:
        """Return the families of libraries that this wheel expects from the user's machine."""
        return libraries.families_expected(self.sonames)


def trace(files: Mapping[str, Linkage], also_first: Iterable[str] = ()) -> Links:
    """Simulate loading each file that nothing else in the wheel loads, and each of `also_first` alone."""
    loader = _Loader(files)
    by_name = defaultdict(list)
    wanted: set[str] = set()
    for path, linkage in files.items():
        by_name[posixpath.basename(path)].append(path)
        wanted.update(map(posixpath.basename, linkage.needed))
    for path in files:
        if posixpath.basename(path) not in wanted or is_extension_module(path):
            loader.load(path)
    for path in files:
        if path not in loader.reached:
            loader.load(path)
    for path in also_first:
        loader.load(path)
    return Links(dict(loader.outside), dict(by_name))


def load_trees(files: Mapping[str, Linkage], roots: Iterable[str]) -> Iterator[dict[str, str | None]]:
    """Yield for each root the files that it loads, each mapped to the file that asked for it first."""
    loader = _Loader(files)
    for root in roots:
        yield loader.load(root)


class _Loader:
    def __init__(self, files: Mapping[str, Linkage]) -> None:
        self.files = files
        self.installed = {installed_path(path): path for path in files}
        self.folders: dict[str, list[str]] = {}
        for path, linkage in files.items():
            expanded = [expand(entry, path) for entry in linkage.run_path]
            self.folders[path] = [folder for folder in expanded if folder]
        self.outside: dict[str, set[str]] = defaultdict(set)
        self.reached: set[str] = set()
        self.lookups = 0

    def load(self, root: str) -> dict[str, str | None]:
        """Load breadth first, as glibc does, and skip a name that is already loaded.

        A file searches its DT_RUNPATH if it has one. Otherwise it searches its own DT_RPATH, and then that of
        each file that led to its loading.
        """
        loaded: dict[str, str | None] = {root: None}
        names = {self.files[root].soname}
        waiting = deque([(root, list[str]())])
        while waiting:
            path, from_loaders = waiting.popleft()
            linkage, own = self.files[path], self.folders[path]
            passed_on = list(dict.fromkeys(own + from_loaders)) if linkage.inherited else from_loaders
            folders = own if linkage.run_path and not linkage.inherited else passed_on
            self._count((len(linkage.needed) + 1) * (len(folders) + 1))
            for soname in linkage.needed:
                if soname in names:
                    continue
                found = self._find(soname, path, folders)
                if not found:
                    self.outside[path].add(soname)
                    continue
                names.update((soname, self.files[found].soname))
                if found not in loaded:
                    loaded[found] = path
                    waiting.append((found, passed_on))
        self.reached.update(loaded)
        return loaded

    def _find(self, soname: str, path: str, folders: list[str]) -> str | None:
        if "/" in soname:
            return self.installed.get(expand(soname, path) or "")
        for folder in folders:
            if found := self.installed.get(f"{folder}/{soname}"):
                return found
        return None

    def _count(self, lookups: int) -> None:
        self.lookups += lookups
        if self.lookups > limits.LIBRARY_LOOKUPS:
            raise InputError(
                f"The wheel's libraries take over {limits.LIBRARY_LOOKUPS:,} look-ups to find each other.",
                "No real wheel comes near that. Do not install this one.",
            )
