"""The libraries that a build needs: those that its sources name, and those that a trial has missed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from orchestrator.build.trial.outcome import Outcome
from orchestrator.inputs.gpu_sources import Sources
from orchestrator.rocm import catalogue

_OUTSIDE_THE_CATALOGUE = ("rocjpeg", "rocdecode")
# The library whose header hipify puts in place of one of CUDA's, by how that one's name starts.
_FOR_CUDAS_HEADER = {
    "cublasLt": "hipblaslt",
    "cublas": "hipblas",
    "cufft": "hipfft",
    "curand": "hiprand",
    "cusolver": "hipsolver",
    "cusparse": "hipsparse",
    "cub/": "hipcub",
    "nccl.h": "rccl",
}
_CONDA_FOR_PACKAGE = {
    "boost": "libboost-devel",
    "bzip2": "bzip2",
    "eigen3": "eigen",
    "fmt": "fmt",
    "jpeg": "libjpeg-turbo",
    "mpi": "mpich",
    "numa": "libnuma",
    "png": "libpng",
    "tiff": "libtiff",
    "zlib": "zlib",
}
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"]+)', re.MULTILINE)
# How Meson and Python say that something is missing. The catalogue knows CMake's and the linker's words.
_MISSING = re.compile(r"""(?:Dependency|No module named) ["'](\w+)["']""")


@dataclass(frozen=True)
class Needs:
    rocm_libraries: frozenset[str] = frozenset()
    conda: frozenset[str] = frozenset()
    torch: bool = False

    @property
    def mpi(self) -> bool:
        return _CONDA_FOR_PACKAGE["mpi"] in self.conda

    def with_what_was_missed(self, outcome: Outcome) -> "Needs":
        missed = {
            *catalogue.names_missing_in(outcome.failure),
            *map(str.lower, _MISSING.findall(outcome.failure)),
        }
        conda = {_CONDA_FOR_PACKAGE[name] for name in missed if name in _CONDA_FOR_PACKAGE}
        torch = "torch" in missed
        # CMake goes on without a package that is not required, and the build fails only later.
        for option in outcome.options:
            if option.value.endswith("_DIR-NOTFOUND") and outcome.uses_rocm:
                missed.add(option.name.removesuffix("_DIR").lower())
        libraries = {name for name in missed if catalogue.is_known(name)}
        return Needs(self.rocm_libraries | libraries, self.conda | conda, self.torch or torch)


def libraries_named_in(sources: Sources) -> frozenset[str]:
    """Return the ROCm libraries that any source includes, whatever condition the line stands under."""
    headers = set()
    for name, text in sources.own_code.items():
        is_stale = sources.needs_hipify and name in sources.hip_files
        if not is_stale:
            headers.update(_INCLUDE.findall(text))
    found = set(libraries_of(headers))
    if sources.needs_hipify:
        for header in headers:
            keys = [key for start, key in _FOR_CUDAS_HEADER.items() if header.startswith(start)]
            found.update(keys[:1])
    return frozenset(found)


def libraries_of(headers: Iterable[str]) -> frozenset[str]:
    """Return the ROCm libraries that these headers belong to. Each is a path, or as `#include` has it."""
    words = {re.split(r"[/.]", header.rpartition("/include/")[2])[0] for header in headers}
    found = {library.key for library in catalogue.LIBRARIES if words.intersection(library.folders)}
    return frozenset(found | words.intersection(_OUTSIDE_THE_CATALOGUE))
