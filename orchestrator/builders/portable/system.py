"""Debian's glibc and other system libraries, and Pythons that run on them.

Debian's ROCm needs a newer glibc than manylinux_2_28 and many machines have. A process takes its glibc
from the loader that its program names, so these Pythons name Debian's. No variable is set, and so the
machine's own programs, which these libraries would break, never see them.
"""

import shutil
from pathlib import Path

from orchestrator.builders.debian.packages import shared_libraries_only
from orchestrator.builders.debian.pins import DebianPins
from orchestrator.builders.portable.links import hard_link_tree
from orchestrator.builders.prefixes import toolchain_entry
from orchestrator.builders.pythons import python_prefix
from orchestrator.builders.tools import patchelf
from orchestrator.cache import Cache
from orchestrator.support.resources import code_digest

MOUNT_POINTS = ("/lib64", "/usr/lib/x86_64-linux-gnu")
"""In a container they replace its glibc. Programs name the first folder; the loader searches the second."""

_LOADER = "ld-linux-x86-64.so.2"
# Unless these are loaded first, an extension with a run path of its own finds the machine's older copies.
_LOADED_AT_START = (
    "libstdc++.so.6",
    "libgcc_s.so.1",
    "libm.so.6",
    "libmvec.so.1",
    "libpthread.so.0",
    "libdl.so.2",
    "librt.so.1",
    "libutil.so.1",
    "libresolv.so.2",
)
_RUN_PROGRAM = f"""\
#!/usr/bin/env bash
# Runs a program on the libraries in this folder.
here=$(cd "${{0%/*}}" && pwd)
exec "$here/{_LOADER}" --library-path "$here${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}" "$@"
"""


def system_folder(cache: Cache, pins: DebianPins) -> Path:
    def fill(folder: Path) -> None:
        title = f"the system libraries of ROCm {pins.rocm}"
        pins.install(pins.named(pins.system), folder / "lib", shared_libraries_only, cache, title)
        (folder / "lib" / "run").write_text(_RUN_PROGRAM)
        (folder / "lib" / "run").chmod(0o755)

    recipe = code_digest("builders/portable/system.py", "builders/debian/packages.py")
    return toolchain_entry(cache, "portable-system", [pins.named(pins.system), recipe], fill) / "lib"


def python_on_system(version: str, cache: Cache, *, system: str) -> Path:
    """Return the prefix of a Python that runs on the libraries in `system`, a path as that Python sees it."""
    original = python_prefix(version, cache)

    def fill(folder: Path) -> None:
        prefix = folder / "prefix"
        hard_link_tree(original, prefix)
        (prefix / "system").symlink_to(system)
        program = (prefix / "bin" / "python").resolve()
        program.unlink()
        shutil.copy(original / "bin" / "python", program)
        patchelf("--set-interpreter", f"{system}/{_LOADER}", program)
        patchelf("--force-rpath", "--set-rpath", "$ORIGIN/../system:$ORIGIN/../lib", program)
        options = []
        for soname in _LOADED_AT_START:
            options += ["--add-needed", soname]
        patchelf(*options, program)

    inputs = [original.parent.name, system, code_digest("builders/portable/system.py")]
    return toolchain_entry(cache, f"python{version}-on-debian", inputs, fill) / "prefix"
