"""What a project's native sources and build scripts show of its GPU code."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from orchestrator.inputs.source import Source

_CODE = (".hip", ".cu", ".cuh", ".cpp", ".cc", ".cxx", ".c", ".h", ".hpp", ".hh", ".inl", ".pyx")
_SCRIPT = re.compile(
    r"CMakeLists\.txt|.*\.(cmake|mk)|(GNU)?[Mm]akefile|meson(\.build|\.options|_options\.txt)"
    r"|pyproject\.toml|(setup|\w*build\w*)\.py|build\w*\.sh"
)
_IN_OWN_BACKEND = re.compile(r"_?(build_|custom_)?backend/\w+\.py|_(custom_)?build/\w+\.py")
_NOT_SHIPPED = re.compile(r"tests?|examples?|samples?|bench(marks?)?|docs?|\..+", re.IGNORECASE)
_VENDORED = re.compile(
    r"(^|/)((third|3rd)[-_]?party|vendor(ed)?|ext|extern(al\w*)?|_?deps|submodules)/", re.I
)
_READ_CHARACTERS = 1_000_000
_CODE_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")
_SCRIPT_COMMENT = re.compile(r"(?m)(^|\s)#.*")
_KERNEL = re.compile(r"\b__global__\b|\b__attribute__\s*\(\(global|<<<.*>>>|\b(thrust|hipcub|rocprim|cub)::")
_STRING = re.compile(r'R"(\w*)\((?s:.*?)\)\1"|"(?:\\.|[^"\\\n])*"')
_HIP = re.compile(r"include\s*[<\"](hip|rocjpeg)/")
_CUDA = re.compile(r"include\s*[<\"](cuda\w*\.h|(ATen|c10)/cuda/)")
_ROCM_WORD = r"(?i)(?<![a-z])(hip|hipcc|rocm)(?![a-z])"
_CUDA_WORD = r"(?i)cuda|nvcc"
# Where the CUDA files are this many times more, the HIP ones cannot be a port of them.
_TOO_FEW_FOR_A_PORT = 4


@dataclass(frozen=True)
class Sources:
    code: Mapping[str, str]
    """Each native source that may go into the wheel, without its comments, by its path."""
    scripts: Mapping[str, str]
    """The build scripts, likewise."""
    root: str
    """Where those paths start, from the project's folder."""

    @cached_property
    def own_code(self) -> Mapping[str, str]:
        """Without vendored libraries, many of which can use any GPU, unless all the GPU code is theirs."""
        own = {name: text for name, text in self.code.items() if not is_vendored(name)}
        if _hip_files(own) or _cuda_files(own):
            return own
        return self.code

    @cached_property
    def own_scripts(self) -> Mapping[str, str]:
        return {name: text for name, text in self.scripts.items() if not is_vendored(name)}

    @cached_property
    def hip_files(self) -> list[str]:
        return _hip_files(self.own_code)

    @cached_property
    def cuda_files(self) -> list[str]:
        return _cuda_files(self.own_code)

    @cached_property
    def has_kernels(self) -> bool:
        """One in a string is compiled at run time, and leaves no code in the wheel."""
        suspects = (text for text in self.own_code.values() if _KERNEL.search(text))
        return any(_KERNEL.search(_STRING.sub("", text)) for text in suspects)

    @property
    def has_gpu_code(self) -> bool:
        return bool(self.hip_files or self.cuda_files or self.has_kernels)

    @cached_property
    def needs_hipify(self) -> bool:
        """The project is written for CUDA, and its HIP files, if it has any, are left over."""
        if not self.cuda_files:
            return False
        if not self.hip_files:
            return True
        if any(self._is_in_use(name) for name in self.hip_files):
            return False
        if len(self.hip_files) * _TOO_FEW_FOR_A_PORT <= len(self.cuda_files):
            return True
        if self.builds_for_rocm:
            return False
        return self.builds_for_cuda or len(self.cuda_files) > len(self.hip_files)

    @cached_property
    def builds_for_rocm(self) -> bool:
        return self.scripts_match(_ROCM_WORD)

    @cached_property
    def builds_for_cuda(self) -> bool:
        return self.scripts_match(_CUDA_WORD)

    @property
    def asks_for_the_local_gpu(self) -> bool:
        is_steerable = self.scripts_match(r"(?:environ|getenv|ENV\{).*(TARGETS?|ARCH\w*)\b")
        return self.mentions("--offload-arch=native") and not is_steerable

    @property
    def fixes_rocms_place(self) -> bool:
        is_steerable = self.scripts_match(r"ROCM_(PATH|HOME)|HIP_PATH")
        return self.scripts_match(r"/opt/rocm/\S*bin/") and not is_steerable

    def mentions(self, text: str) -> bool:
        return any(text in script for script in self.scripts.values())

    def scripts_match(self, pattern: str) -> bool:
        scripts = self.scripts if self.own_code is self.code else self.own_scripts
        return any(re.search(pattern, script) for script in scripts.values())

    def _is_in_use(self, hip_file: str) -> bool:
        """It serves both kinds of GPU, or a script names it, or a file that is not HIP includes it."""
        path = PurePosixPath(hip_file)
        if hip_file in self.cuda_files or self.mentions(path.name):
            return True
        if path.suffix == ".hip" and self.mentions("*.hip"):
            return True
        include = re.compile(rf'include\s*[<"](\S*/)?{re.escape(path.name)}[>"]')
        others = (text for name, text in self.own_code.items() if name not in self.hip_files)
        return any(include.search(text) for text in others if path.name in text)


def is_vendored(name: str) -> bool:
    return bool(_VENDORED.search(name))


def read_sources(source: Source) -> Sources:
    """Of what a build sees: the project's own files or, if they have no GPU code, its repository's."""
    project = source.root / source.project
    own = _read(project, project_files(source), ".")
    reaches_outside = any(re.search(r"\.\./|\.parent", text) for text in own.scripts.values())
    if own.has_gpu_code or not reaches_outside:
        return own
    return _read(source.root, list(source.files), os.path.relpath(source.root, project))


def project_files(source: Source) -> list[str]:
    """By their paths from the project's folder."""
    inside = [Path(name) for name in source.files if Path(name).is_relative_to(source.project)]
    return [str(path.relative_to(source.project)) for path in inside]


def _read(folder: Path, names: list[str], shown_root: str) -> Sources:
    code, scripts = {}, {}
    for name in names:
        path = folder / name
        if any(map(_NOT_SHIPPED.fullmatch, name.split("/")[:-1])) or not path.is_file():
            continue
        if path.suffix in _CODE:
            code[name] = _CODE_COMMENT.sub("", _start_of(path))
        elif _SCRIPT.fullmatch(path.name) or _IN_OWN_BACKEND.fullmatch(name):
            scripts[name] = _SCRIPT_COMMENT.sub("", _start_of(path))
    return Sources(code, scripts, shown_root)


def _start_of(path: Path) -> str:
    with path.open(encoding="utf-8", errors="replace") as stream:
        return stream.read(_READ_CHARACTERS)


def _hip_files(code: Mapping[str, str]) -> list[str]:
    return [name for name, text in code.items() if name.endswith(".hip") or _HIP.search(text)]


def _cuda_files(code: Mapping[str, str]) -> list[str]:
    return [name for name, text in code.items() if name.endswith(".cu") or _CUDA.search(text)]
