"""ROCm's own files for a release that conda-forge has. Its packages lack headers and CMake packages."""

import shutil
from pathlib import Path

from orchestrator.builders.packages import folder_of
from orchestrator.builders.portable.links import link_all
from orchestrator.builders.portable.releases import Release
from orchestrator.builders.tools import patchelf
from orchestrator.cache import Cache
from orchestrator.support import files
from orchestrator.support.resources import code_digest

ROCM_LIBRARIES = ("libamdhip64.so*", "libhiprtc*.so*", "libhsa-runtime64.so*", "libamd_comgr.so*")
_CMAKE_PACKAGES = Path(__file__).with_name("overlay") / "cmake"
_HEADERS_IN_TRITON = "triton/backends/amd/include/hip"


def toolchain_inputs(release: Release) -> object:
    recipe = code_digest("builders/portable/from_conda.py", "builders/portable/overlay/cmake")
    return [release.conda_packages("headers"), recipe]


def lay_out_toolchain(root: Path, compiler: Path, release: Release, cache: Cache) -> None:
    [triton] = release.conda_packages("headers")
    shutil.copytree(folder_of(triton, _HEADERS_IN_TRITON, "the HIP headers", cache), root / "include" / "hip")
    shutil.copytree(compiler / "include" / "hsa", root / "include" / "hsa")
    shutil.copytree(_CMAKE_PACKAGES, root / "lib" / "cmake", copy_function=shutil.copyfile)
    _copy_libraries(compiler / "lib", root / "lib")
    # A program that a build links to HIP would otherwise load this machine's, which may be too old for HIP.
    link_all(root / "lib", compiler / "lib", ["libstdc++.so.6"])
    link_all(root, compiler / "lib", ["amdgcn"])

    runtime = next(compiler.glob("lib/libamdhip64.so.*.*.*"))
    major, minor, patch = runtime.name.split("-")[0].split(".")[2:]
    # Without this file clang takes HIP for version 3.5, and leaves its own HIP wrappers out.
    version = f"HIP_VERSION_MAJOR={major}\nHIP_VERSION_MINOR={minor}\nHIP_VERSION_PATCH={patch}\n"
    files.write_text(root / "share" / "hip" / "version", version)

    numbers = zip(("MAJOR", "MINOR", "PATCH"), release.version.split("."), strict=True)
    header = "".join(f"#define ROCM_VERSION_{part} {number}\n" for part, number in numbers)
    files.write_text(root / "include" / "rocm-core" / "rocm_version.h", header)


def _copy_libraries(source: Path, folder: Path) -> None:
    """Copy ROCm's libraries. A link would not load, since its run path would not lead to what it needs."""
    for glob in ROCM_LIBRARIES:
        for library in source.glob(glob):
            shutil.copy(library, folder, follow_symlinks=False)
            if not library.is_symlink():
                run_path = "$ORIGIN:$ORIGIN/../../compiler/lib"
                patchelf("--force-rpath", "--set-rpath", run_path, folder / library.name)
