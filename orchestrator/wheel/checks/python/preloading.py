"""Finds the libraries that a wheel lacks a way to, but that may be there all the same when it runs.

The audit sees neither the wheel's dependencies nor the order in which its Python code loads libraries.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence, Set

from orchestrator.rocm import libraries
from orchestrator.wheel import loader
from orchestrator.wheel.checks.libraries import Host
from orchestrator.wheel.checks.python.site import Site

_LOADS_LIBRARIES = re.compile(rb"CDLL|LoadLibrary|load_library|ExtensionFileLoader")


def possible_providers(
    sonames: Set[str], site: Site, host: Host, requirements: Sequence[str]
) -> dict[str, str]:
    """Return how each of the sonames may be provided, as a clause. One with no sign of that is left out."""
    if not sonames:
        return {}
    loaders = [text for text in site.texts() if _LOADS_LIBRARIES.search(text)]
    providers = {}
    for soname in sonames:
        users = [path for path, elf in host.files.items() if soname in elf.linkage.needed]
        is_found_by_some = any(soname not in host.links.outside.get(path, ()) for path in users)
        could_be_installed = bool(requirements) or soname in host.links.by_name
        if project := next(_dependencies_on_run_paths(users, host, requirements), None):
            providers[soname] = f"the dependency {project} has it"
        elif (loaders and is_found_by_some) or (could_be_installed and _is_named(soname, loaders)):
            providers[soname] = "the wheel's own code loads it first"
        elif project := _project_that_it_plugs_into(site, host):
            providers[soname] = f"{project}, whose plugins the wheel holds, loads it first"
    return providers


def _project_that_it_plugs_into(site: Site, host: Host) -> str:
    """Return NAME if the wheel has nothing to import, and only adds libraries to a folder NAME.libs."""
    top_folders = {path.partition("/")[0] for path in host.files}
    if site.modules or len(top_folders) != 1:
        return ""
    project, is_libs_folder, _ = top_folders.pop().rpartition(".libs")
    return project if is_libs_folder else ""


def _dependencies_on_run_paths(
    users: Sequence[str], host: Host, requirements: Sequence[str]
) -> Iterator[str]:
    """Yield the required projects that are named like a package into which the users' run paths lead."""
    own_folders = set(map(loader.installed_folder, host.files))
    for path in users:
        for entry in host.files[path].linkage.run_path:
            folder = loader.expand(entry, path) or ""
            if not loader.is_site_folder(folder) or folder in own_folders:
                continue
            package = posixpath.relpath(folder, loader.SITE).partition("/")[0].removesuffix(".libs")
            for requirement in requirements:
                project = re.split(r"[^\w.-]", requirement)[0]
                if _words(project).startswith(_words(package)):
                    yield project


def _words(name: str) -> str:
    return re.sub(r"[-_.]+", " ", name.lower()).strip() + " "


def _is_named(soname: str, texts: Sequence[bytes]) -> bool:
    """Return whether the library's name is in quotes, perhaps with a folder or an ending."""
    stem = libraries.stem(soname) or soname
    quoted = re.compile(rb"""["'/]%b[.*"']""" % re.escape(stem.encode()))
    return any(map(quoted.search, texts))
