"""Which shared libraries belong to ROCm, CUDA or PyTorch, and so to the user's machine and not to a wheel."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase, translate
from functools import cache
from itertools import pairwise
from typing import Literal

from orchestrator.rocm import runtimes
from orchestrator.rocm.data import facts

# `driver` is what ROCm itself needs of the system: wherever ROCm runs, those libraries are there.
# `rdma` is rdma-core. The machine's network drivers register with its own libibverbs, and with no copy.
Family = Literal["rocm", "driver", "rdma", "cuda", "torch"]
Vendor = Literal["ROCm", "CUDA"]
FAMILIES: tuple[Family, ...] = ("rocm", "driver", "rdma", "cuda", "torch")

TORCH_LIBRARY_FOLDER = "torch/lib"
"""Where in site-packages torch keeps its libraries, and any copy of ROCm that it brings."""
SELF_CONTAINED_PACKAGES = ("torch/", "_rocm_sdk_")
"""How the paths in site-packages start whose libraries have run paths of their own."""
INCLUDED_BY_TORCH = ("hipblaslt", "hipsolver", "hipsparse", "rocthrust")
"""The ROCm libraries whose headers torch's own headers include."""

_SHARED_NAME = re.compile(r"(?P<stem>.+?)\.so(?P<version>(\.[0-9][0-9A-Za-z_-]*)*)")
# auditwheel puts eight digits of a hash before the first dot, once for each time that it grafts the file.
_GRAFT_HASH = re.compile(r"(-[0-9a-f]{8})+(?=\.)")


def without_hash(soname_or_file_name: str) -> str:
    """Return the name without folder and hash: `libjpeg.so.8` for `pkg.libs/libjpeg-1a2b3c4d.so.8`."""
    return _GRAFT_HASH.sub("", soname_or_file_name.rpartition("/")[2], count=1)


def stem(soname_or_file_name: str) -> str | None:
    """Return `libjpeg` for any name of that library, or None for a name that is not a shared library's."""
    found = _SHARED_NAME.fullmatch(without_hash(soname_or_file_name))
    return found["stem"] if found else None


def major_version(soname_or_file_name: str) -> int | None:
    found = re.search(r"\.so\.([0-9]{1,9})(\.|$)", soname_or_file_name)
    return int(found[1]) if found else None


def family(soname_or_file_name: str) -> Family | None:
    name = stem(soname_or_file_name)
    for each in FAMILIES:
        if name and _stem_pattern(each).match(name):
            return each
    return None


def families_expected(sonames: Iterable[str]) -> set[Family]:
    """Return whose libraries the user's machine must have, if a wheel needs these sonames from it."""
    found: set[Family] = set()
    for soname in sonames:
        owner = family(soname)
        # libshm is too plain a name to be taken for PyTorch's on its own.
        if owner and owner != "driver" and stem(soname) != "libshm":
            found.add(owner)
    if "rocm" in found:
        found.add("driver")
    return found


def is_name_on_users_machine(soname: str) -> bool:
    """Return False for a name that auditwheel made for a vendored copy, unless that copy is torch's own."""
    return soname == without_hash(soname) or is_torch_library(soname)


def is_rocm_library(soname_or_file_name: str) -> bool:
    return family(soname_or_file_name) == "rocm"


def is_torch_library(soname_or_file_name: str) -> bool:
    return family(soname_or_file_name) == "torch"


def is_driver_loader(soname_or_file_name: str) -> bool:
    return stem(soname_or_file_name) in facts("libraries")["driver-loaders"]


def is_openmp_runtime(soname_or_file_name: str) -> bool:
    return stem(soname_or_file_name) in facts("libraries")["openmp"]


def is_package_for_nvidia(name: str) -> bool:
    """Return whether the Python package of this name is for NVIDIA's GPUs."""
    return bool(re.fullmatch(r"pycuda|cupy|cuda-\w+|nvidia-.+|.+-cu(da)?1\d+x?", name))


def matches_library(glob: str, soname: str) -> bool:
    """Return whether the glob names the library.

    `libfoo`, `libfoo.so`, `libfoo.so.5` and `libfoo.so.*` match `libfoo.so.5.1`, and `libfoo.so.4` does not.
    """
    parts = soname.split(".")
    shortest = max(parts.index("so"), 1) if "so" in parts else len(parts)
    spellings = [".".join(parts[:length]) for length in range(shortest, len(parts) + 1)]
    if soname.endswith(".so"):
        spellings.append(soname + ".*")
    return any(fnmatchcase(spelling, glob) for spelling in spellings)


def matches_any(globs: Iterable[str], soname: str) -> bool:
    return any(matches_library(glob, soname) for glob in globs)


def family_globs(name: Family) -> tuple[str, ...]:
    """Return the family as globs on whole sonames, for tools that match those."""
    return tuple(f"{each}.so*" for each in facts("libraries")[name])


def contradicts(soname: str, release: str | int) -> bool:
    """Return whether that ROCm is known to lack this soname. A bare major stands for any of its releases.

    libraries.json gives each library's soname from the release that brought it, or null while there was no
    such library. Outside the known releases, all that is sure is that these sonames never go back.
    """
    history: dict[str, int | None] = facts("libraries")["sonames"].get(stem(soname), {})
    needed, label = major_version(soname), str(release)
    if needed is None or not history:
        return False
    oldest = label if "." in label else f"{label}.0"
    by_then = [since for since in history if runtimes.is_at_least(label, since)]
    if not by_then:
        return needed > min(major for major in history.values() if major is not None)
    possible = {history[by_then[-1]]}
    for since, replaced_in in pairwise(by_then):
        if not runtimes.is_at_least(oldest, replaced_in):
            possible.add(history[since])
    if not runtimes.is_at_least(facts("libraries")["sonames-known-through"], oldest):
        return needed < max(major or 0 for major in possible)
    return needed not in possible


def processors_with_kernels(sonames: Iterable[str], release: str) -> dict[str, set[str]]:
    """Return the GPUs that AMD builds each math library behind these sonames for, where that is known.

    kernels.json follows each library's default list of targets. Where it is unsure, it names a GPU early.
    """
    known, stems = facts("kernels"), set(map(stem, sonames))
    if not runtimes.is_at_least(release, "6.0") or runtimes.is_at_least(release, known["unknown-from"]):
        return {}
    found: dict[str, set[str]] = {}
    for name, about in known["libraries"].items():
        if not stems.isdisjoint(about["used-through"]):
            found[name] = set()
            for since, processors in about["since"].items():
                if runtimes.is_at_least(release, since):
                    found[name].update(processors)
    return found


def release_by_soname(soname: str) -> str | None:
    """Return the ROCm major that a HIP runtime's soname implies, if a later major has another soname."""
    history: dict[str, int] = facts("libraries")["sonames"]["libamdhip64"]
    if stem(soname) == "libamdhip64":
        for since in list(history)[:-1]:
            if history[since] == major_version(soname):
                return since
    return None


def release_of_symbol_version(library: str, version: str) -> str | None:
    """Return `7.1` for HIP's `hip_7.1`. HIP names each set of functions after the release that adds it."""
    found = re.fullmatch(r"hip_([0-9]{1,4}\.[0-9]{1,4})", version)
    return found[1] if found and is_rocm_library(library) else None


def vendor(soname: str) -> Vendor | None:
    """Return whose GPU runtime a library belongs to, or is PyTorch's bridge to."""
    name, owner = stem(soname) or "", family(soname)
    if owner == "rocm" or (owner == "torch" and "_hip" in name):
        return "ROCm"
    if owner == "cuda" or (owner == "torch" and "_cuda" in name):
        return "CUDA"
    return None


@cache
def _stem_pattern(name: Family) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, facts("libraries")[name])))
