"""Lays a compiler and ROCm's files out as the /opt/rocm that projects expect."""

import re
import shutil
from collections.abc import Collection
from pathlib import Path

from orchestrator.builders.portable import from_conda, from_debian
from orchestrator.builders.portable.compiler import compiler_inputs, compiler_prefix
from orchestrator.builders.portable.links import link, link_all
from orchestrator.builders.portable.llvm import run_tool
from orchestrator.builders.portable.releases import QUICKSTART, Release
from orchestrator.builders.prefixes import toolchain_entry
from orchestrator.cache import Cache
from orchestrator.rocm import catalogue
from orchestrator.support import files
from orchestrator.support.resources import code_digest

MOUNT_POINT = "/opt/rocm"

_OVERLAY = Path(__file__).with_name("overlay") / "rocm"
_RECIPE = ("builders/portable/toolchain.py", "builders/portable/overlay/rocm")
_LLVM_TOOLS = ("clang-offload-*", "clang-linker-wrapper", "clang-scan-deps", "ld.lld", "lld", "llvm-*")
_BINUTILS = ("ar", "ranlib", "nm", "objcopy", "objdump", "readelf", "size", "strings", "strip", "addr2line")
_BUILD_TOOLS = ("cmake", "ctest", "cpack", "ninja", "make", "pkg-config", "git")
_COMPILERS = {"cc": "clang", "clang": "clang", "c++": "clang++", "clang++": "clang++"}


def toolchain_inputs(
    release: Release, libraries: Collection[str] = (), to_load: Collection[str] = ()
) -> object:
    """Return all that decides what `toolchain_root` holds."""
    if release.debian:
        rocm = from_debian.toolchain_inputs(release, catalogue.with_dependencies(libraries), to_load)
    else:
        rocm = from_conda.toolchain_inputs(release)
    return [compiler_inputs(release), rocm, code_digest(*_RECIPE)]


def toolchain_root(
    cache: Cache,
    release: Release = QUICKSTART,
    libraries: Collection[str] = (),
    to_load: Collection[str] = (),
) -> Path:
    """Return the folder that ROCM_PATH names. It works from any path, with the compiler's prefix beside it.

    The `libraries` of the catalogue can be linked against. Only the sonames in `to_load` can also be called.
    """
    prefix = compiler_prefix(cache, release)

    def fill(folder: Path) -> None:
        root, compiler = folder / "rocm", folder / "compiler"
        link(compiler, prefix)
        if release.debian:
            wanted = catalogue.with_dependencies(libraries)
            from_debian.lay_out_toolchain(root, compiler, release, wanted, to_load, cache)
        else:
            from_conda.lay_out_toolchain(root, compiler, release, cache)
        files.write_text(root / ".info" / "version", f"{release.version}\n")
        _lay_out_programs(root, compiler)

    inputs = toolchain_inputs(release, libraries, to_load)
    return toolchain_entry(cache, f"portable-rocm-{release.name}", inputs, fill) / "rocm"


def supported_processors(cache: Cache, release: Release) -> list[str]:
    """Return the processors that the compiler knows and that have a file among the device libraries."""
    bitcode = toolchain_root(cache, release) / "amdgcn" / "bitcode"
    options = ("--target=amdgcn-amd-amdhsa", "-nogpulib", "-print-supported-cpus")
    listing = run_tool(compiler_prefix(cache, release), "clang", *options)
    names = sorted(set(re.findall(r"gfx[\w-]+", listing)))
    return [name for name in names if (bitcode / f"oclc_isa_version_{name.removeprefix('gfx')}.bc").exists()]


def _lay_out_programs(root: Path, compiler: Path) -> None:
    programs, tools = compiler / "bin", root / "tools"
    shutil.copytree(_OVERLAY, root, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for script in [*root.glob("bin/*"), *root.glob("libexec/*")]:
        script.chmod(0o755)

    link_all(root / "llvm" / "bin", programs, _LLVM_TOOLS)
    link(root / "llvm" / "bin" / "amdgpu-arch", root / "libexec" / "amdgpu-arch")
    link(root / "llvm" / "lib" / "libomp.so", compiler / "lib" / "libomp.so")
    link(root / "lib" / "llvm", root / "llvm")
    for name in ("clang", "clang++"):
        for path in (f"bin/amd{name}", f"llvm/bin/amd{name}", f"llvm/bin/{name}"):
            link(root / path, root / "libexec" / "clang")
    # AMD's FindHIP.cmake looks for clang++ beside the file that a compiler's link leads to.
    link(root / "libexec" / "clang++", root / "libexec" / "clang")

    link_all(tools, programs, _BUILD_TOOLS)
    link(tools / "ld", compiler / "wrappers" / "ld.lld")
    for name in _BINUTILS:
        link(tools / name, programs / f"llvm-{name}")
    for name, program in _COMPILERS.items():
        link(tools / name, programs / program)
