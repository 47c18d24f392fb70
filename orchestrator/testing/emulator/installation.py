"""An installed rocjitsu, and the GPUs that its profiles describe."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from orchestrator.gpu.kfd import target_of
from orchestrator.rocm.targets import sort_key
from orchestrator.support import emulator_files
from orchestrator.support.errors import MachineError

WHERE_TO_GET_IT = (
    "AMD ships rocjitsu from ROCm 7.14 on: in the `manylinux` builder, the `rocm[devel]` wheel and the "
    "package amdrocm-emulation. If it is not in this machine's ROCm, name its librocjitsu.so in "
    "ROCWHEEL_EMULATOR."
)
# The loader only warns of a library that it cannot preload, so the process has to look for itself.
SHOW_THAT_IT_LOADS = ("bash", "-c", "[[ $(< /proc/$$/maps) = *librocjitsu* ]]")


@dataclass(frozen=True)
class Emulator:
    library: Path
    profiles: Mapping[str, Path]
    """By target, from the oldest GPU to the newest."""
    version: str
    """With the name, such as `rocjitsu 0.2.0`."""
    origin: str
    """Where it was found, for messages."""

    @property
    def root(self) -> Path:
        return self.library.parent.parent

    @classmethod
    def read(cls, root: Path, origin: str) -> Self:
        library = emulator_files.library_in(root)
        assert library
        candidates = []
        for path in (root / emulator_files.PROFILES).rglob("*.json"):
            if profile := _Profile.read(path):
                candidates.append(profile)
        if not candidates:
            raise MachineError(
                f"The emulator {origin} has no profile of a GPU.",
                f"Its profiles belong in {emulator_files.PROFILES}/, beside its lib/. {WHERE_TO_GET_IT}",
            )
        profiles: dict[str, Path] = {}
        for profile in sorted(candidates, key=_Profile.rank):
            profiles.setdefault(profile.target, profile.path)
        return cls(library, profiles, emulator_files.version_of(root), origin)


@dataclass(frozen=True)
class _Profile:
    """The names of these files differ by release, so only their content says what they emulate."""

    path: Path
    target: str
    has_several_gpus: bool
    has_render_node: bool
    """Where a target has two profiles, the one with a node is the one for running programs."""

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """Read a profile. Return None for other files, and for one that translates code for a real GPU."""
        try:
            document = json.loads(path.read_bytes())
            gpu = document["vm"]["gpu"]
            target = target_of(gpu["device"]["gfx_target_version"])
            translates = document.get("dbt_guest", {}).get("enabled")
            has_several_gpus = gpu.get("num_gpus", 1) > 1 or "system" in document
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return None
        if translates or not target:
            return None
        return cls(path, target, has_several_gpus, "drm_render_minor" in gpu["device"])

    def rank(self) -> tuple[object, ...]:
        """Return a sort key. In a name, `_kmd` means a render node, and more length means a variant."""
        name = self.path.name
        by_content = (sort_key(self.target), self.has_several_gpus, not self.has_render_node)
        return (*by_content, "_kmd" not in name, len(name), name)
