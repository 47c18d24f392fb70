"""The hints that depend on a cell's settings, or on what is missing."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from orchestrator.rocm.catalogue import library_missing_in
from orchestrator.rocm.libraries import is_package_for_nvidia

_HOW_TO_GET_MPI = (
    "Add mpich to `build.conda` and `test.conda`. "
    "A cluster has its own MPI, so also add `libmpi*` to `repair.exclude`."
)
_MAY_BE_NVIDIAS = re.compile("cu|nv|nccl|npp", re.IGNORECASE)


@dataclass(frozen=True)
class CellFacts:
    """What a hint must know of a build's cell, so that it advises nothing that is set already."""

    is_rocm: bool = True
    hipifies: bool = False
    has_torch: bool = False
    installs_declared_requirements: bool = True
    rocm_libraries: tuple[str, ...] = ()


Advice = Callable[[str, CellFacts | None], str]
"""Takes the name that the error is about, and the cell's facts if the failed command is part of a build."""


def for_cuda_header(name: str, cell: CellFacts | None) -> str:
    if cell and not cell.is_rocm:
        return f"{name} is missing. Add CUDA's include folder to the build, or use a builder that has it."
    if cell and cell.hipifies:
        return (
            f"{name} is CUDA's, and hipify left it. If hipify lists it, port that code by hand. "
            "If not, check that `hipify.root`, `include` and `exclude` reach the file that includes it."
        )
    return f"{name} is CUDA's. Set `hipify: true` to translate the sources for ROCm."


def for_cuda_name(name: str, cell: CellFacts | None) -> str:
    if cell and not cell.is_rocm:
        return f"{name} is not declared. Include its header, or use a CUDA that has it."
    return for_cuda_header(name, cell).replace("includes it", "uses it")


def for_cuda_compiler(_: str, cell: CellFacts | None) -> str:
    if cell and not cell.is_rocm:
        return "The build finds no CUDA compiler. Use a builder that has one, or set CUDA_HOME."
    if cell and cell.hipifies:
        return (
            "The build asks for CUDA's compiler, and hipify leaves build scripts alone. "
            "Give yours a HIP branch, in the project or with `patches`; docs/how-to/hipify.md shows one."
        )
    return (
        "The build asks for CUDA's compiler. Turn on the project's own switch for ROCm under `build.env`. "
        "If it has none, give the build a HIP branch and set `hipify: true`."
    )


def for_missing_module(name: str, cell: CellFacts | None) -> str:
    if name == "pkg_resources":
        return "New releases of setuptools have no pkg_resources. Add `setuptools<81` to `requires`."
    if cell is None:
        return f"{name} is not installed. Add it to the project's dependencies, or to `requires`."
    if name == "torch" and not cell.has_torch:
        return "The build imports torch. Set `torch: true` to take the one for this cell."
    if not cell.installs_declared_requirements:
        return f"{name} is not installed. With `isolation: false`, list its package in `build.requires`."
    return f"{name} is not installed. Add its package to `build-system.requires`, or to `build.requires`."


def for_unbuilt_requirement(name: str) -> str:
    if is_package_for_nvidia(name):
        return (
            f"{name} is for NVIDIA's GPUs, and building it needs CUDA. "
            "Drop it from a ROCm wheel's dependencies, in the project or with `patches`."
        )
    return (
        f"{name} has no wheel for this Python, and its sources did not build. Choose a version that has one."
    )


def for_missing_backend(name: str, cell: CellFacts | None) -> str:
    if cell is None or not cell.installs_declared_requirements:
        return f"{name} is not installed. With `isolation: false`, list it in `build.requires`."
    return f"{name} cannot be imported. Check `requires` and `backend-path` in pyproject.toml."


def for_missing_header(name: str, cell: CellFacts | None) -> str:
    if library := library_missing_in(f"'{name}' file not found"):
        return f"This builder lacks {name}. {_how_to_get(library, cell)}"
    if name.startswith("hip/"):
        return f"{name} is not found. Use hipcc, link the target to hip::host, or add -I$ROCM_PATH/include."
    if re.match(r"(roc|hip)\w+/", name):
        return f"This builder lacks {name}. Use one whose ROCm has that library, such as `manylinux`."
    if name == "mpi.h":
        return f"mpi.h is missing. {_HOW_TO_GET_MPI}"
    # Any other may be a library's, one of CUDA's, or the project's own, and each has another remedy.
    return ""


def for_missing_library(name: str, cell: CellFacts | None) -> str:
    cause = f"The linker finds no lib{name}."
    if library := library_missing_in(f"cannot find -l{name}"):
        return f"{cause} {_how_to_get(library, cell)}"
    if name in ("amdhip64", "hiprtc"):
        return f"{cause} Link with hipcc, link the target to hip::host, or add -L$ROCM_PATH/lib."
    is_cudas = re.match(r"cu(da|blas|fft|rand|sparse|solver|dnn)", name)
    if is_cudas and (cell is None or cell.is_rocm):
        return f"{cause} It is CUDA's, and hipify leaves build scripts alone. Link to its HIP counterpart."
    if _MAY_BE_NVIDIAS.match(name):
        return ""
    return (
        f"{cause} Provide it with `build.conda` or `build.setup`; if it is yours, make it in `build.before`."
    )


def for_missing_cmake_package(name: str, cell: CellFacts | None) -> str:
    if library := library_missing_in(f"Could NOT find {name}"):
        return f"CMake finds no {name}. {_how_to_get(library, cell)}"
    if name in ("CUDA", "CUDAToolkit"):
        return for_cuda_compiler(name, cell)
    if name == "MPI":
        return f"CMake finds no MPI. {_HOW_TO_GET_MPI}"
    if _MAY_BE_NVIDIAS.match(name):
        return ""
    return f"CMake finds no {name}. Provide it with `build.conda`, `build.requires` or `build.setup`."


def _how_to_get(library: str, cell: CellFacts | None) -> str:
    if cell and not cell.is_rocm:
        return "This is a CUDA cell, so the build must not ask for a ROCm library."
    if cell and library in cell.rocm_libraries:
        return (
            f"`rocm-libraries` has {library} already. Check that the build looks under ROCM_PATH, and that "
            "the library is installed there if the builder is `host` or an image of your own."
        )
    return f"Add {library} to `rocm-libraries`."
