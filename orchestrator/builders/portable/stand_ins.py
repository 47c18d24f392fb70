"""The ROCm of a smoke test: the real runtime, with link libraries standing in for the math libraries."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from orchestrator.builders.portable.releases import Release
from orchestrator.builders.portable.runtime import runtime_root
from orchestrator.builders.portable.toolchain import toolchain_inputs, toolchain_root
from orchestrator.builders.prefixes import toolchain_entry
from orchestrator.builders.tools import patchelf
from orchestrator.cache import Cache
from orchestrator.rocm import catalogue
from orchestrator.support.resources import code_digest


def stand_ins_for(release: Release, libraries: Sequence[str]) -> list[str]:
    """Return the sonames of the named libraries and of those that they need."""
    sonames: list[str] = []
    for library in catalogue.with_dependencies(libraries):
        sonames += _own_sonames(release, library)
    return sonames


def runtime_with_stand_ins(cache: Cache, release: Release, libraries: Sequence[str]) -> Path:
    runtime = runtime_root(cache, release)
    if not stand_ins_for(release, libraries):
        return runtime

    def fill(folder: Path) -> None:
        root, toolchain = folder / "rocm", toolchain_root(cache, release, libraries)
        shutil.copytree(runtime, root, symlinks=True, copy_function=os.link)
        hip = min(root.glob("lib/libamdhip64.so.*")).name
        for library in catalogue.with_dependencies(libraries):
            # A wheel may take symbols from what the real library loads, without linking to that itself.
            options = ["--force-rpath", "--set-rpath", "$ORIGIN"]
            for needed in (hip, *stand_ins_for(release, library.needs)):
                options += ["--add-needed", needed]
            for soname in _own_sonames(release, library):
                shutil.copyfile(toolchain / "lib" / soname, root / "lib" / soname)
                patchelf(*options, root / "lib" / soname)

    recipe = code_digest("builders/portable/stand_ins.py")
    inputs = [runtime.parent.name, toolchain_inputs(release, libraries), recipe]
    return toolchain_entry(cache, f"portable-smoke-{release.name}", inputs, fill) / "rocm"


def _own_sonames(release: Release, library: catalogue.Library) -> list[str]:
    return release.debian.libraries[library.key].sonames if release.debian else []
