"""conda-forge's clang and build tools, set up to build for manylinux_2_28.

They lie beside ROCm and not in it. Repair takes any library under /opt/rocm for AMD's and leaves it out,
but a wheel must bring this compiler's OpenMP runtime.
"""

import shutil
import tempfile
from pathlib import Path

from orchestrator.builders.packages import pinned
from orchestrator.builders.portable.cxx_library import write_cxx_library
from orchestrator.builders.portable.links import link
from orchestrator.builders.portable.llvm import SYSROOT, run_tool
from orchestrator.builders.portable.releases import Release
from orchestrator.builders.prefixes import install, remove_unread_files, toolchain_entry
from orchestrator.cache import Cache
from orchestrator.support import files
from orchestrator.support.resources import code_digest

MOUNT_POINT = "/opt/compiler"
RUNTIMES = "runtimes"
"""The folder of the libraries that compiled code may need, such as OpenMP's."""
_OVERLAY = Path(__file__).with_name("overlay") / "compiler"
_RECIPE = ("compiler.py", "cxx_library.py", "llvm.py", "overlay/compiler")
_RUNTIMES_OF_GCC = ("libgomp.so.1", "libgfortran.so.5", "libquadmath.so.0", "libatomic.so.1")
# Clang reads this file by itself, whatever name it was called by.
_CLANG_CONFIG = f"""\
--sysroot=<CFGDIR>/../{SYSROOT}
-fuse-ld=lld
--ld-path=<CFGDIR>/../wrappers/ld.lld
"""


def compiler_inputs(release: Release) -> object:
    recipe = code_digest(*(f"builders/portable/{name}" for name in _RECIPE))
    return [release.conda_packages("compiler"), pinned("libgfortran"), pinned("libstdcxx"), recipe]


def compiler_prefix(cache: Cache, release: Release) -> Path:
    def fill(folder: Path) -> None:
        prefix = folder / "compiler"
        title = f"the HIP toolchain (ROCm {release.version}, {release.compiler_name})"
        packages = [*release.conda_packages("compiler"), *pinned("libgfortran")]
        install(packages, prefix, cache, title, seen_at=MOUNT_POINT)
        remove_unread_files(prefix)
        _configure_clang(prefix)
        _set_runtimes_apart(prefix)
        _keep_within_manylinux(prefix)
        _strip_what_wheels_take_in(prefix)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            install(pinned("libstdcxx"), Path(scratch), cache, "manylinux's C++ library", seen_at="/")
            write_cxx_library(prefix, gcc_folder(prefix), Path(scratch, "lib/libstdc++.so.6"), Path(scratch))

    name = f"portable-compiler-{release.name}"
    return toolchain_entry(cache, name, compiler_inputs(release), fill) / "compiler"


def gcc_folder(prefix: Path) -> Path:
    """Return the folder of GCC's libraries and start-up files, in which the linker looks first."""
    [folder] = prefix.glob("lib/gcc/*/*")
    return folder


def _configure_clang(prefix: Path) -> None:
    # conda's own settings would put its prefix on every search path, and in every run path.
    for settings in prefix.glob("bin/*.cfg"):
        settings.unlink()
    files.write_text(prefix / "bin" / "x86_64-conda-linux-gnu.cfg", _CLANG_CONFIG)
    shutil.copytree(_OVERLAY, prefix, dirs_exist_ok=True, copy_function=shutil.copyfile)
    (prefix / "wrappers" / "ld.lld").chmod(0o755)


def _set_runtimes_apart(prefix: Path) -> None:
    """Give the runtimes a folder of their own, so that repair finds none of the tools' libraries."""
    for header in prefix.glob("lib/clang/*/include/omp*.h"):
        header.resolve().replace(header)
    link(prefix / RUNTIMES / "libomp.so", prefix / "lib" / "libomp.so")
    for soname in _RUNTIMES_OF_GCC:
        link(prefix / RUNTIMES / soname, prefix / "lib" / soname)
        link(gcc_folder(prefix) / soname.rpartition(".")[0], prefix / "lib" / soname)


def _keep_within_manylinux(prefix: Path) -> None:
    """Leave the linker nothing newer than manylinux_2_28 to link against.

    GCC's newer arithmetic helpers come from libgcc.a; only the unwinder is shared.
    """
    gcc = gcc_folder(prefix)
    for library in [*gcc.glob("libstdc++.so*"), *gcc.glob("libgcc_s.so*")]:
        library.unlink()
    (gcc / "libgcc_s.so").write_text("GROUP(-lgcc libgcc_s.so.1)\n")
    link(gcc / "libgcc_s.so.1", prefix / "lib" / "libgcc_s.so.1")
    for unused in (prefix / "lib" / "pkgconfig", prefix / "lib" / "cmake"):
        files.remove(unused)
    for headers in prefix.glob("include/*"):
        # These belong to ROCm, where conda-forge has it.
        if headers.name != "hsa":
            files.remove(headers)


def _strip_what_wheels_take_in(prefix: Path) -> None:
    """Strip the files that end up in wheels, because their debug data would add megabytes to each."""
    globs = ("lib/gcc/*/*/*.[ao]", f"{SYSROOT}/usr/lib64/*crt*.o", f"{SYSROOT}/usr/lib64/*_nonshared.a")
    paths = {library.resolve() for library in (prefix / RUNTIMES).iterdir()}
    for glob in globs:
        paths.update(path.resolve() for path in prefix.glob(glob))
    run_tool(prefix, "llvm-strip", "--strip-debug", *sorted(paths))
