"""ROCm's own files for a release that Debian has, moved from Debian's places to AMD's."""

import re
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from orchestrator.builders.debian.packages import LIBRARY_FOLDER, DebianPackage
from orchestrator.builders.debian.pins import DebianPins
from orchestrator.builders.portable.link_libraries import write_link_library
from orchestrator.builders.portable.links import hard_link_tree, link
from orchestrator.builders.portable.releases import Release
from orchestrator.builders.prefixes import toolchain_entry
from orchestrator.builders.tools import patchelf
from orchestrator.cache import Cache
from orchestrator.rocm.catalogue import Library
from orchestrator.support import files
from orchestrator.support.parallel import parallel_map
from orchestrator.support.resources import code_digest

RECIPE = ("builders/portable/from_debian.py", "builders/debian/packages.py")
# From a pattern for the start of Debian's path, to the folder in ROCm.
_PLACES = {
    LIBRARY_FOLDER: "lib/",
    "usr/(lib|share)/cmake/": "lib/cmake/",
    r"usr/lib/llvm-\d+/lib/cmake/": "lib/cmake/",
    r"usr/lib/llvm-\d+/lib/clang/\d+/amdgcn/": "amdgcn/",
    "usr/include/": "include/",
    "usr/share/hip/": "share/hip/",
}
# CMake packages find their prefix by a row of such lines, or by a path of `..`s.
_STEP_UP = re.compile(r'^get_filename_component\((\w+) "\$\{\1\}" PATH\)\n', re.MULTILINE)
_PATH_UP = re.compile(r'(get_filename_component\(\w+ "\$\{\w+\}/)\.\./(?=\.\./)')


def toolchain_inputs(release: Release, libraries: Sequence[Library], to_load: Collection[str]) -> object:
    exports = [files.sha256_of(_exports_file(release, soname)) for soname in _sonames(release, libraries)]
    recipe = code_digest(*RECIPE, "builders/portable/link_libraries.py")
    return [_toolchain_packages(release, libraries, to_load), exports, recipe]


def lay_out_toolchain(
    root: Path,
    compiler: Path,
    release: Release,
    libraries: Sequence[Library],
    to_load: Collection[str],
    cache: Cache,
) -> None:
    assert release.debian
    title = ", ".join([f"ROCm {release.version}", *(library.name for library in libraries)])
    install(_toolchain_packages(release, libraries, to_load), root, release, cache, title)
    _correct_cmake_packages(root / "lib" / "cmake")
    _correct_version_header(root / "include" / "rocm-core" / "rocm_version.h")
    for soname in _sonames(release, libraries):
        file = root / "lib" / release.debian.shared_libraries[soname].file
        if not file.exists():
            write_link_library(file, soname, _exports_file(release, soname).read_text().split(), compiler)
            link(file.with_name(soname), file)


def install(
    packages: Sequence[DebianPackage], root: Path, release: Release, cache: Cache, title: str
) -> None:
    """Put the packages' files into `root`. Each math library is unpacked once, for all roots."""
    pins = release.debian
    assert pins
    math = pins.named(pins.to_load(pins.shared_libraries))
    _unpack([package for package in packages if package not in math], root, pins, cache, title)
    wanted = [package for package in packages if package in math]
    for folder in parallel_map(partial(_unpacked_alone, pins=pins, cache=cache), wanted, limit=4):
        hard_link_tree(folder, root)


def _unpacked_alone(package: DebianPackage, pins: DebianPins, cache: Cache) -> Path:
    def fill(folder: Path) -> None:
        _unpack([package], folder, pins, cache, package.name)

    return toolchain_entry(cache, f"portable-{package.name}", [package, code_digest(*RECIPE)], fill)


def _unpack(
    packages: Sequence[DebianPackage], root: Path, pins: DebianPins, cache: Cache, title: str
) -> None:
    pins.install(packages, root, _place_in_rocm, cache, title)
    # AMD's libraries find each other through their run paths, and Debian's have none. This is a DT_RPATH,
    # because a DT_RUNPATH would hide the interpreter's, through which they find Debian's system libraries.
    for library in root.glob("lib/*.so.*"):
        if not library.is_symlink():
            patchelf("--force-rpath", "--set-rpath", "$ORIGIN", library)


def _toolchain_packages(
    release: Release, libraries: Sequence[Library], to_load: Collection[str]
) -> list[DebianPackage]:
    pins = release.debian
    assert pins
    names = [*pins.headers, *pins.runtime, *pins.to_load(to_load)]
    for library in libraries:
        names += pins.libraries[library.key].headers
    return pins.named(names)


def _sonames(release: Release, libraries: Sequence[Library]) -> list[str]:
    assert release.debian
    sonames = []
    for library in libraries:
        sonames += release.debian.libraries[library.key].sonames
    return sonames


def _exports_file(release: Release, soname: str) -> Path:
    return release.folder / "exports" / f"{soname}.txt"


def _place_in_rocm(path: str) -> str | None:
    for start, folder in _PLACES.items():
        if found := re.match(start, path):
            return folder + path[found.end() :]
    return None


def _correct_version_header(header: Path) -> None:
    """Remove Debian's warning that releases may be mixed. The pins mix none, and -Werror would stop at it."""
    header.write_text(re.sub(r"(?m)^#warning.*\n", "", header.read_text()))
    # Older projects include it without its folder.
    link(header.parent.with_name(header.name), header)


def _correct_cmake_packages(folder: Path) -> None:
    """Make the packages work from lib/cmake. Debian built most of them for a folder one level deeper."""
    for package in folder.iterdir():
        texts = {path: path.read_text() for path in package.glob("*.cmake")}
        was_deeper = package.name == "AMDDeviceLibs" or "x86_64-linux-gnu" in "".join(texts.values())
        for path, text in texts.items():
            # FindHIP.cmake still counts its levels for AMD's layout.
            if was_deeper and path.name != "FindHIP.cmake":
                text = _STEP_UP.sub("", text, count=1)
                text = _PATH_UP.sub(r"\1", text)
            path.write_text(text.replace("lib/x86_64-linux-gnu", "lib").replace("share/cmake", "lib/cmake"))
