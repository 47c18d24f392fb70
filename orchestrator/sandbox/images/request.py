"""What a builder is made from."""

import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.cache import Cache
from orchestrator.matrix import settings
from orchestrator.matrix.plan import Plan, SharedSettings
from orchestrator.sandbox.base import Engine
from orchestrator.support.logs import Log


class RuntimeImage(settings.Builder):
    """The counterpart of `manylinux` for tests. No matrix file can name it."""

    def __str__(self) -> str:
        return "runtime"


@dataclass(frozen=True)
class BuilderRequest:
    choice: settings.Builder
    shared: SharedSettings
    plan: Plan
    engine: Engine
    cache: Cache
    log: Log
    recorded_image: str | None = None
    """The image that an earlier run used, with `--from`."""
    secrets: Mapping[str, str] = field(default_factory=dict)
    refresh: bool = False
    """Ask the registries again what each tag stands for."""
    outputs: tuple[Path, ...] = ()
    """Folders that rocwheel writes, and that are therefore in no context."""
    network: str | None = None
    network_settings: Mapping[str, str] = field(default_factory=dict)
    """The caller's proxy and index variables, with their credentials."""
    ca_bundle: Path | None = None
    seconds_left: Callable[[], float] = lambda: math.inf
    cleanup: ExitStack = field(default_factory=ExitStack)
    """Closes what the builder has opened, when the job ends."""
