"""Stand-ins for AMD's ROCm: the real clang 22, with the habits that set AMD's packages apart."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.builders.portable.releases import Release
from orchestrator.support import files

WITH_CLANG_22 = Release("7.2")


@dataclass(frozen=True)
class Habits:
    includes_configuration: bool
    """`clang++.cfg` is the one word `@rocm.cfg`, with no newline."""
    has_new_driver: bool
    """The new offload driver is the default. AMD compiles that in, and here a configuration file has it."""
    has_starters: bool
    """`clang` and `clang++` are small compiled programs that start the real one, as in the pip SDK."""


HABITS = {
    "7.2": Habits(includes_configuration=True, has_new_driver=False, has_starters=False),
    "7.14": Habits(includes_configuration=False, has_new_driver=True, has_starters=True),
    "10.1": Habits(includes_configuration=True, has_new_driver=True, has_starters=True),
}

_NAMES = ("clang", "clang++")
# Clang looks for its configuration, and the linker wrapper for clang, beside the real file.
_COPIED = ("clang-22", "clang-linker-wrapper", "x86_64-conda-linux-gnu.cfg")
_ROCM_CONFIGURATION = "$-Wl,--enable-new-dtags\n--rocm-path='<CFGDIR>/../../..'\n-frtlib-add-rpath"
_STARTER = r"""
#include <limits.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **words) {
    static char path[PATH_MAX + 16];
    if (readlink("/proc/self/exe", path, PATH_MAX) < 0) return 1;
    strcpy(strrchr(path, '/'), "/clang-22");
    execv(path, words);
    return 1;
}
"""


def make_stand_in(folder: Path, version: str, portable: Path, seen_in: Path | None = None) -> Path:
    """Makes a ROCm in `folder`, and returns the folder of its clang.

    Most of it is links to `portable`, the portable builder's ROCm 7.2, and to the compiler beside that. In a
    container, those two are `rocm` and `compiler` in the folder `seen_in`.
    """
    habits, compiler = HABITS[version], portable.parent / "compiler"
    programs = folder / "lib" / "llvm" / "bin"

    def link_all(source: Path, target: Path, but: Sequence[str]) -> None:
        target.mkdir(parents=True, exist_ok=True)
        for path in source.iterdir():
            if path.name not in but:
                (target / path.name).symlink_to(
                    (seen_in or portable.parent) / path.relative_to(portable.parent)
                )

    link_all(portable, folder, but=(".info", "bin", "lib", "libexec", "llvm", "tools"))
    link_all(portable / "bin", folder / "bin", but=[f"amd{name}" for name in _NAMES])
    link_all(portable / "lib", folder / "lib", but=["llvm"])
    link_all(compiler, programs.parent, but=["bin"])
    link_all(compiler / "bin", programs, but=(*_NAMES, *_COPIED))
    (folder / "llvm").symlink_to("lib/llvm")
    files.write_text(folder / ".info" / "version", f"{version}.0\n")
    for name in _COPIED:
        shutil.copy(compiler / "bin" / name, programs)
    for name in _NAMES:
        (folder / "bin" / f"amd{name}").symlink_to(f"../lib/llvm/bin/{name}")
        if habits.has_starters:
            build: list[str | Path] = [compiler / "bin" / "clang", "-x", "c", "-", "-o", programs / name]
            subprocess.run(build, input=_STARTER, text=True, check=True, env={"PATH": os.defpath})
        else:
            (programs / name).symlink_to("clang-22")
        if habits.includes_configuration:
            files.write_text(programs / f"{name}.cfg", "@rocm.cfg")
            files.write_text(programs / "rocm.cfg", _ROCM_CONFIGURATION)
    if habits.has_new_driver:
        with (programs / _COPIED[-1]).open("a") as stream:
            stream.write("--offload-new-driver\n")
    return programs
