"""What a repair is asked to do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RepairOptions:
    """Plain data only, because a build makes it part of a cache key.

    With `plat` the wheel gets exactly that tag. `requires_dist` yields to the wheel's own pins, and its
    minor version of torch becomes a lower limit if the wheel uses only torch's stable ABI.
    `dependency_libraries` are the paths, from site-packages, of excluded libraries that other wheels provide.
    With no `gpu_targets`, the device code for every target is kept.
    """

    plat: str | None = None
    exclude: tuple[str, ...] = ()
    local_version: str | None = None
    name_suffix: str | None = None
    requires_dist: tuple[str, ...] = ()
    source_date_epoch: int | None = None
    python_tag: str | None = None
    strip: bool = False
    compress: bool = False
    gpu_targets: tuple[str, ...] = ()
    dependency_libraries: tuple[str, ...] = ()
