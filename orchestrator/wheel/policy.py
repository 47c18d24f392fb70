"""What an audit requires of a wheel, beyond what the wheel's own name promises."""

from dataclasses import dataclass

from orchestrator.wheel.findings import Waiver
from orchestrator.wheel.tools import Tools


@dataclass(frozen=True)
class UnusedHip:
    """The project's HIP sources, which have left no trace in the wheel as it was built."""

    sources: tuple[str, ...]
    is_shipped: bool
    """The wheel holds those sources, which it may compile on the user's machine."""
    switches: tuple[str, ...] = ()
    """Each as the setting of the matrix file that turns it on."""


@dataclass(frozen=True)
class AuditPolicy:
    """`provided` are globs of the sonames that were left out on purpose.

    `native_sources` were compiled for the build machine's own CPU, and the members in `prebuilt` were not
    compiled at all. Only the build can know those, and `unused_hip`.
    """

    gpu_targets: tuple[str, ...] = ()
    rocm_version: str | None = None
    provided: tuple[str, ...] = ()
    max_bytes: int | None = None
    waivers: tuple[Waiver, ...] = ()
    cuobjdump: Tools | None = None
    native_sources: tuple[str, ...] = ()
    prebuilt: tuple[str, ...] = ()
    unused_hip: UnusedHip | None = None
