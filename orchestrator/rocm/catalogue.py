"""The ROCm libraries that `rocm-libraries` can name."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from orchestrator.rocm.data import facts
from orchestrator.support.errors import did_you_mean

# How clang, GCC, CMake, lld and GNU ld say that something is missing. The group is a header or a name.
_MISSING = (
    r"'([\w./-]+\.h(?:pp)?)' file not found",
    r"error: ([\w./-]+\.h(?:pp)?): No such file",
    r'Could not find a package configuration file provided by\s+"([\w-]+)"',
    r"Could NOT find ([\w-]+)",
    r"(?:unable to find library|cannot find) -l(\w+)",
)
# For CUDA's other libraries, replacing `cu` by `hip` gives AMD's name.
_AMD_NAME_FOR_CUDAS = {"cub": "hipcub", "thrust": "rocthrust", "cudnn": "miopen", "nccl": "rccl"}


@dataclass(frozen=True)
class Library:
    name: str
    """As AMD spells it."""
    folders: tuple[str, ...]
    """Where its headers lie in include/."""
    needs: tuple[str, ...]
    is_headers_only: bool
    rpm: str
    """AMD's package of the library. The package of its headers has this name with -devel added."""

    @property
    def key(self) -> str:
        return self.name.lower()


LIBRARIES = tuple(
    Library(
        name=name,
        folders=tuple(entry["folders"]),
        needs=tuple(entry.get("needs", ())),
        is_headers_only=entry.get("headers-only", False),
        rpm=entry.get("rpm", name.lower()),
    )
    for name, entry in facts("catalogue").items()
)
_BY_KEY = {library.key: library for library in LIBRARIES}


def is_known(name: str) -> bool:
    return name.lower() in _BY_KEY


def suggestion_for(name: str) -> str:
    """Return a hint for an unknown name. People also write CUDA's names, and those of packages."""
    bare = re.sub(r"^lib|-dev(el)?$", "", name.lower())
    meant = _AMD_NAME_FOR_CUDAS.get(bare) or re.sub(r"^cu", "hip", bare)
    return did_you_mean(meant, _BY_KEY, listed=len(_BY_KEY))


def with_dependencies(names: Iterable[str]) -> list[Library]:
    """Return the named libraries and all that they need, in the catalogue's order."""
    found, waiting = set(), list(names)
    while waiting:
        library = _BY_KEY[waiting.pop().lower()]
        found.add(library)
        waiting += library.needs
    return [library for library in LIBRARIES if library in found]


def names_missing_in(log: str) -> list[str]:
    """Return, in lower case, each header's folder, header, CMake package or library that a build missed."""
    missing = [name for pattern in _MISSING for name in re.findall(pattern, log)]
    return [re.split(r"[/.]", name.lower())[0] for name in missing]


def library_missing_in(log: str) -> str | None:
    """Return the `rocm-libraries` name of a library whose header, CMake package or file a build missed."""
    for word in names_missing_in(log):
        for library in LIBRARIES:
            if word == library.key or word in library.folders:
                return library.key
    return None
