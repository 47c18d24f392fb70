"""What a project's ROCm build uses once its switches are set, without what lies behind other options."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from orchestrator.inputs.gpu_code.cmake import TARGET_LISTS, Command, Configuration, configure, is_cmake_file
from orchestrator.inputs.gpu_code.sources import Sources
from orchestrator.rocm import catalogue
from orchestrator.rocm.targets import parse_targets
from orchestrator.support.errors import InputError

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
_CONDA_FOR_CMAKE = {
    "BZip2": "bzip2",
    "Boost": "libboost-devel",
    "Eigen3": "eigen",
    "JPEG": "libjpeg-turbo",
    "MPI": "mpich",
    "NUMA": "libnuma",
    "PNG": "libpng",
    "TIFF": "libtiff",
    "ZLIB": "zlib",
    "fmt": "fmt",
}
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(include|if|ifdef|ifndef|elif|else|endif)\b[ \t]*(.*)", re.MULTILINE)
_ONE_MACRO = re.compile(r"(?:defined\b)?[ (]*(\w+)[ )]*(?:&&[^|]*)?")
_CONDITION = re.compile(r"^\s*(else ?|el)?if(n?eq)?\b.*", re.MULTILINE | re.IGNORECASE)
_OVERRIDDEN_IN_PYPROJECT = re.compile(rf"^\s*({'|'.join(TARGET_LISTS)})\s*=.*", re.MULTILINE)
_TARGET = re.compile(r"\bgfx[\d-]+[a-f]?(?:generic|strict)?(?::\w+[+-])*(?![\w*])")


@dataclass(frozen=True)
class Needs:
    rocm_libraries: frozenset[str]
    conda: tuple[str, ...]
    torch: bool
    openmp: bool
    targets: tuple[str, ...]
    """Those that the build scripts name. A build that fixes its own list can hold no others."""

    @property
    def mpi(self) -> bool:
        return _CONDA_FOR_CMAKE["MPI"] in self.conda


def find_needs(sources: Sources, definitions: Mapping[str, str]) -> Needs:
    """`definitions` are all the -D options that CMake will get."""
    cmake = configure(sources.scripts, definitions)
    statements = [str(command) for command in cmake.reached if not _is_only_a_default(command)]
    for name, text in sources.own_scripts.items():
        if name.endswith("pyproject.toml"):
            statements.append(_OVERRIDDEN_IN_PYPROJECT.sub("", text))
        elif not is_cmake_file(name):
            statements.append(_CONDITION.sub("", text))
    scripts = "\n".join(statements)

    required = []
    for command in cmake.reached:
        if command.name == "find_package" and "REQUIRED" in command.words:
            required.append(command.values[0])
    return Needs(
        rocm_libraries=_rocm_libraries(sources, cmake),
        conda=tuple(sorted({_CONDA_FOR_CMAKE[name] for name in required if name in _CONDA_FOR_CMAKE})),
        torch="Torch" in required,
        openmp="openmp" in scripts.lower(),
        targets=_targets_in(scripts),
    )


def _is_only_a_default(command: Command) -> bool:
    """The targets that rocwheel gives to CMake win over those of a cache entry."""
    is_cache_entry = command.name == "set" and "CACHE" in command.words and "FORCE" not in command.words
    return is_cache_entry and command.words[0] in TARGET_LISTS


def _targets_in(scripts: str) -> tuple[str, ...]:
    found: tuple[str, ...] = ()
    for word in _TARGET.findall(scripts):
        with suppress(InputError):
            found = parse_targets([*found, word])
    return found


def _rocm_libraries(sources: Sources, cmake: Configuration) -> frozenset[str]:
    unused_files = _file_names(cmake.skipped) - _file_names(cmake.running)
    unset_macros = _macros(cmake.skipped) - _macros(cmake.running)
    included = set()
    for name, text in sources.own_code.items():
        is_stale = sources.needs_hipify and name in sources.hip_files
        if is_stale or cmake.skips(name) or PurePosixPath(name).name in unused_files:
            continue
        for header in _headers_in(text, unset_macros):
            included.add(_library_of(header, sources.needs_hipify))
    found = (included - _libraries_in(cmake.skipped)) | _libraries_in(cmake.running)
    return frozenset(found - {""})


def _libraries_in(commands: Iterable[Command]) -> set[str]:
    """Projects also wrap find_package in macros of their own, under longer names."""
    names = set()
    for command in commands:
        if "find_package" in command.name and command.words:
            names.add(command.values[0].lower())
        if command.name == "target_link_libraries":
            names.update(re.sub(r"^(roc|hip)::|^-l", "", value).lower() for value in command.values[1:])
    return {name for name in names if catalogue.is_known(name)}


def _file_names(commands: Iterable[Command]) -> set[str]:
    return {value.rpartition("/")[2] for command in commands for value in command.values}


def _macros(commands: Iterable[Command]) -> set[str]:
    """Those that the commands define for the compiler."""
    macros: set[str] = set()
    for command in commands:
        if command.name.endswith("_definitions"):
            macros.update(value.removeprefix("-D").partition("=")[0] for value in command.values)
    return macros


def _headers_in(code: str, unset_macros: Collection[str]) -> Iterator[str]:
    """Those that the code includes, except under `#if 0` or under a macro that is known to be unset."""
    is_off: list[bool] = []
    for directive, rest in _DIRECTIVE.findall(code):
        if directive in ("elif", "else", "endif") and is_off:
            is_off.pop()
        if directive in ("if", "ifdef", "elif"):
            macro = _ONE_MACRO.fullmatch(rest.strip())
            is_off.append(macro is not None and (macro[1] == "0" or macro[1] in unset_macros))
        elif directive in ("ifndef", "else"):
            is_off.append(False)
        elif directive == "include" and not any(is_off):
            yield rest.strip().strip('<>"')


def _library_of(header: str, is_translated: bool) -> str:
    """Returns an empty text for a header that is none of ROCm's."""
    word = re.split(r"[/.]", header)[0]
    if word in _OUTSIDE_THE_CATALOGUE:
        return word
    for library in catalogue.LIBRARIES:
        if word in library.folders:
            return library.key
    if is_translated:
        for start, key in _FOR_CUDAS_HEADER.items():
            if header.startswith(start):
                return key
    return ""
