"""Finds what still looks like CUDA after translation. It goes by NVIDIA's naming, and maps nothing."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from orchestrator.build.hipify.intrinsics import intrinsics_in

_LIBRARIES = (
    "cuda|cublas|cudnn|cufft|curand|cusparse|cusolver|cutensor|cupti|nvjpeg|nvrtc|nvml|nvcomp|npp[is]?"
)
_NAME = re.compile(
    rf"""\b(?:
        (?:{_LIBRARIES})[A-Z]\w*
      | cu[A-Z]\w*(?=\s*\()
      | CU[a-z]{{4}}\w*
      | (?:CU|CUBLAS|CUDNN|CUFFT|CURAND|CUSPARSE|CUSOLVER|NVJPEG|NVRTC)_[A-Z]\w*
      | __CUDA_ARCH__ | __CUDACC_VER\w* | __nv_\w+ | nvcuda\b
    )""",
    re.VERBOSE,
)
_HEADER = re.compile(rf"\s*#\s*include\s*<((?:{_LIBRARIES}|mma\.h)[^>]*)>")
_ASSEMBLY = re.compile(r"\b(?:asm|__asm__)\b")
_ASSEMBLY_REASON = "It is written for NVIDIA's GPUs. Write it in C++ for HIP."
COMMENT_OR_TEXT = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\bR"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.DOTALL
)
_DEFINITION = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)(?:\\\n|.)*", re.MULTILINE)
# A type never starts with a digit, so `2 * name(` is a product and declares no pointer.
_DECLARATION = re.compile(
    r"\b(?!\d|(?:return|else|case|do|throw|new)\b)\w+[ \t]*[ *&][ \t]*(?=(\w+)\s*[(=;,)\[{])"
)
# Nor does a type follow an operator, so `= scale * name(` is a product too.
_FIRST_FACTORS = re.compile(r"(?:[-=+/?]|\breturn\b)[ \t]*(?:[\w.]+[ \t]*[*&][ \t]*)+")


class Leftover(NamedTuple):
    file: str
    line: int
    name: str
    reason: str = ""
    """Why it cannot be translated, if there is more to say than that the translator does not know it."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.name}"


def find_leftovers(texts: Mapping[str, str]) -> list[Leftover]:
    """Return what still looks like CUDA, apart from the names that the project declares itself."""
    sources = {name: COMMENT_OR_TEXT.sub(_blank, text) for name, text in texts.items()}
    own = {file.rpartition("/")[2] for file in texts}
    for code in sources.values():
        statements = _FIRST_FACTORS.sub("= ", _DEFINITION.sub("", code))
        own.update(_DEFINITION.findall(code), _DECLARATION.findall(statements))
    found = set()
    for file, code in sources.items():
        for suspect in _suspects(file, code):
            if suspect.reason or suspect.name not in own:
                found.add(suspect)
    return sorted(found)


def _blank(match: re.Match[str]) -> str:
    return " " + "\n" * match[0].count("\n")


def _suspects(file: str, code: str) -> Iterator[Leftover]:
    has_device_code = file.endswith((".cu", ".cuh")) or "__device__" in code
    for number, line in enumerate(code.split("\n"), 1):
        if header := _HEADER.match(line):
            yield Leftover(file, number, header[1])
            continue
        reasons = dict.fromkeys(_NAME.findall(line), "") | dict(intrinsics_in(line))
        for name, reason in reasons.items():
            yield Leftover(file, number, name, reason)
        if has_device_code and _ASSEMBLY.search(line):
            yield Leftover(file, number, "inline assembly", _ASSEMBLY_REASON)
