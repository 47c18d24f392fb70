"""Recognises what earlier builds left among the sources, by the marks of the tools that made it."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from orchestrator.wheelhouse.folder import is_manifest

# Of CMake, Meson, scikit-build, conda, and any tool that follows the Cache Directory Tagging Specification.
_MARKS = ("CMakeCache.txt", "meson-private", "cmake-install", "conda-meta", "CACHEDIR.TAG")
_SETUPTOOLS_FOLDERS = ("lib.linux-", "temp.linux-", "bdist.linux-")
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip")
_IN_A_WHEELHOUSE = re.compile(r"manifest\.json|(logs|artifacts|shards|test-results)/.*|[^/]+/[^/]+\.whl")
_INDEX_MARK = "rocwheel-index.json"
_IN_AN_INDEX = re.compile(r"index(\.spare)?\.html|rocwheel-.*\.(json|html)|.*\.whl(\.metadata)?")


def is_generated(folder: Path) -> bool:
    """Return whether the folder is one that no build needs, even if git does not ignore it."""
    if folder.name == "__pycache__" or os.path.lexists(folder / "pyvenv.cfg"):
        return True
    if folder.name == "wheelhouse":
        return not _is_package(folder) and not _is_package(folder.parent)
    # setuptools packs whatever an earlier build left here, the modules that were deleted since included.
    if folder.name.startswith(_SETUPTOOLS_FOLDERS):
        return True
    return folder.match("build/lib") and _is_setuptools_copy(folder)


def is_build_folder(folder: Path) -> bool:
    """Return whether a tool has marked the folder as its own, and it is no source folder as well."""
    if _is_package(folder) or os.path.lexists(folder / "CMakeLists.txt"):
        return False
    return any(os.path.lexists(folder / mark) for mark in _MARKS)


def without_build_products(paths: Sequence[Path]) -> list[Path]:
    """Drop what a build left between the sources. make would reuse it, whatever flags it was made with."""
    sources = {_first_word(path) for path in paths if path.suffix in _COMPILED}
    kept = []
    for path in paths:
        is_compiled_here = path.suffix == ".o" and _first_word(path) in sources
        if not is_compiled_here and path.name != "CMakeCache.txt":
            kept.append(path)
    return kept


def is_part_of_wheelhouse(path: Path, wheelhouse: Path) -> bool:
    if not path.is_relative_to(wheelhouse):
        return False
    return bool(_IN_A_WHEELHOUSE.fullmatch(str(path.relative_to(wheelhouse))))


def without_wheelhouses(paths: Sequence[Path]) -> list[Path]:
    """Drop what other runs have written into their output folders, whatever those are called."""
    kept = list(paths)
    for manifest in filter(is_manifest, paths):
        kept = [path for path in kept if not is_part_of_wheelhouse(path, manifest.parent)]
    return kept


def files_of_indexes(names: Collection[str]) -> set[str]:
    """Return those of the files that `publish` writes. An index may share its folder with other files."""
    written: set[str] = set()
    for mark in (name for name in names if Path(name).name == _INDEX_MARK):
        index = Path(mark).parent
        inside = [Path(name) for name in names if Path(name).is_relative_to(index)]
        projects = {path.parent for path in inside if path.suffix == ".whl" and index in path.parents[2:3]}
        folders = {index, *projects, *(project.parent for project in projects)}
        written.update(str(p) for p in inside if p.parent in folders and _IN_AN_INDEX.fullmatch(p.name))
    return written


def _is_setuptools_copy(lib: Path) -> bool:
    """Return whether setuptools made this `build/lib`. A project may have its own folder of that name."""
    build, project = lib.parent, lib.parent.parent
    if any(build.glob("bdist.linux-*")):
        return True
    is_in_project = (project / "setup.py").exists() or (project / "pyproject.toml").exists()
    if not is_in_project or _is_package(lib):
        return False
    originals = {path.name for path in (*project.glob("*"), *project.glob("*/*"))}
    modules = [path for path in lib.glob("*") if path.is_dir() or path.suffix == ".py"]
    return any(module.name in originals for module in modules)


def _is_package(folder: Path) -> bool:
    return os.path.lexists(folder / "__init__.py")


def _first_word(path: Path) -> str:
    return path.name.partition(".")[0]
