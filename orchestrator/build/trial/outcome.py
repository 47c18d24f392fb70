"""What a trial build has done, and would have compiled."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.build.launcher.inside.compiling.command import Command, parse
from orchestrator.build.launcher.inside.compiling.journal import is_native
from orchestrator.build.trial.options import Option

_USES_ROCM = re.compile(r"-D__HIP_PLATFORM_(AMD|HCC)__|-lamdhip64")


@dataclass(frozen=True)
class Compile:
    source: str
    is_for_gpu: bool
    uses_rocm: bool
    targets: frozenset[str]
    is_native: bool


@dataclass(frozen=True)
class Outcome:
    options: tuple[Option, ...]
    compiles: tuple[Compile, ...]
    headers: frozenset[str]
    """Those that the sources include. It is empty unless the trial was asked to list them."""
    tried_the_network: bool
    failure: str
    """The words of the error that stopped the build, if any did."""

    @property
    def gpu_compiles(self) -> list[Compile]:
        return [each for each in self.compiles if each.is_for_gpu]

    @property
    def uses_rocm(self) -> bool:
        has_hip_language = any(option.name == "CMAKE_HIP_COMPILER" for option in self.options)
        return has_hip_language or any(each.uses_rocm for each in self.compiles)

    @property
    def is_native(self) -> bool:
        return any(each.is_native for each in self.compiles)


def noted_compiles(notes: Path) -> list[Compile]:
    return [each for line in notes.read_text().splitlines() for each in _compiles_of(json.loads(line))]


def planned_compiles(database: Path) -> list[Compile]:
    """Read a compile_commands.json, which CMake and Meson write when they configure."""
    entries = json.loads(database.read_text(errors="replace"))
    return [each for entry in entries for each in _compiles_of(entry)]


def _compiles_of(entry: Mapping[str, Any]) -> list[Compile]:
    compiler, *words = entry.get("arguments") or shlex.split(entry["command"])
    command = Command(compiler, parse(words))
    named = ",".join(command.values("--offload-arch=")).split(",")
    targets = frozenset(target for target in named if target.startswith(("gfx", "native")))
    compiles = []
    for source in command.sources:
        is_for_gpu = source.language == "hip" or bool(targets) or Path(compiler).name == "hipcc"
        uses_rocm = is_for_gpu or any(map(_USES_ROCM.match, words))
        path = os.path.normpath(Path(entry["directory"], source.text))
        compiles.append(Compile(path, is_for_gpu, uses_rocm, targets, is_native(command)))
    return compiles
