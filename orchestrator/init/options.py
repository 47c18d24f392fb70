"""What the command line asks of `init`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from orchestrator.matrix.addresses import is_web
from orchestrator.matrix.torch import FROM_BUILDER
from orchestrator.rocm.targets import is_cuda, parse_targets
from orchestrator.sandbox.choice import EngineName
from orchestrator.support.errors import InputError


@dataclass(frozen=True)
class InitOptions:
    pythons: tuple[str, ...] = ()
    rocms: tuple[str, ...] = ()
    targets: tuple[str, ...] | None = None
    """It is empty for `none`."""
    torch: str | None = None
    """A folder of wheels, an index, or `builder`."""
    probes: bool = True
    engine: EngineName = "auto"

    @classmethod
    def parse(cls, pythons: str | None, rocms: str | None, targets: str | None) -> Self:
        return cls(
            _versions("--python", pythons, r"3\.([89]|[1-9]\d)t?", "3.12,3.13"),
            _versions("--rocm", rocms, r"\d{1,4}\.\d{1,4}(\.\d{1,4})?", "6.3,7.2"),
            _targets(targets),
        )


def checked_torch_place(place: str | None) -> str | None:
    if place is None or place == FROM_BUILDER or is_web(place) or Path(place).is_dir():
        return place
    hint = f"Give --torch a folder of wheels, an index's address, or `{FROM_BUILDER}`."
    raise InputError(f"There is no folder {place} to take torch from.", hint)


def _versions(option: str, text: str | None, pattern: str, example: str) -> tuple[str, ...]:
    if text is None:
        return ()
    versions = [word.strip() for word in text.split(",")]
    for version in versions:
        if not re.fullmatch(pattern, version):
            raise InputError(f"`{version}` is no version for {option}.", f"Write it as {option} {example}.")
    return tuple(dict.fromkeys(versions))


def _targets(text: str | None) -> tuple[str, ...] | None:
    if text is None:
        return None
    if text.lower() == "none":
        return ()
    targets = parse_targets(text)
    if not targets or any(map(is_cuda, targets)):
        hint = "Write it as --gpu-targets gfx90a,gfx942, or as --gpu-targets none."
        raise InputError(f"`{text}` is no list of AMD's GPU targets.", hint)
    return targets
