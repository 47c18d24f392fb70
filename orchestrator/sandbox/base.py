"""The interface of every engine.

Callers speak in host paths. A `Path` in a command, a variable or a working folder must lie in a mount,
and is translated to where the sandbox sees it; text is passed as it is.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from orchestrator.gpu.access import GpuAccess
from orchestrator.gpu.model import EngineTraits
from orchestrator.matrix.settings import Container
from orchestrator.sandbox.engine_images import Images
from orchestrator.support.cancellation import CancelledError
from orchestrator.support.errors import MachineError, RocwheelError, TimeLimitError

Word = str | Path
Value = Word | tuple[Word, ...]
"""A tuple is a search path: its items are joined by colons, less the empty ones."""
Variables = Mapping[str, Value]
Output = Callable[[bytes], object]

UNPRIVILEGED_ID = 1000
"""The user and group of an `unprivileged` sandbox whose caller is root."""


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    """Absolute. Only in a sealed sandbox may it lie inside another mount's."""
    writable: bool = False
    is_scratch: bool = False
    """A writable folder of rocwheel's that ends with the job, and whose files may change owner."""


@dataclass(frozen=True)
class SandboxSpec:
    image: str | None
    """The root file system, as the engine names it. None where the engine is not sealed."""
    mounts: tuple[Mount, ...]
    container: Container = field(default_factory=Container)
    """The user's settings, which mean nothing unless it is sealed. Its `mounts` belong in `mounts` above."""
    gpu: GpuAccess = field(default_factory=GpuAccess)
    unprivileged: bool = False
    """Run as a user who is not root even if the caller is."""
    name: str = ""
    """Sandboxes of one name see the same paths from run to run, unless they overlap in time."""


def device_group(device: str) -> int:
    """Return the group that owns one of `container.devices`."""
    try:
        return Path(device).stat().st_gid
    except OSError:
        raise MachineError(f"This machine has no device {device}.", "Check `container.devices`.") from None


class Sandbox(ABC):
    """A place that runs commands until it is closed. Closing it, or this process dying, ends them all."""

    is_sealed = True
    """Its commands see nothing of this machine but the mounts."""
    root = ""
    """What stands in front of each mount's target."""
    has_own_user = False
    """The caller is root and the commands are not, so only `as_root` reaches all of the caller's files."""

    def __init__(self, spec: SandboxSpec) -> None:
        self.spec = spec
        self._ended_by: type[RocwheelError] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def locate(self, path: Path) -> str:
        # This runs for each path of each command, and `is_relative_to` is slow.
        parts = path.parts
        holding = [each for each in self.spec.mounts if parts[: len(each.source.parts)] == each.source.parts]
        mount = max(holding, key=lambda each: len(each.source.parts))
        return str(Path(self.root + mount.target) / path.relative_to(mount.source))

    def text(self, value: Value) -> str:
        if isinstance(value, tuple):
            return ":".join(dict.fromkeys(filter(None, map(self.text, value))))
        return self.locate(value) if isinstance(value, Path) else value

    def run(
        self,
        command: Sequence[Word],
        *,
        cwd: Word,
        env: Variables,
        output: Output,
        timeout: float,
        as_root: bool = False,
    ) -> int:
        """Run a command with exactly `env` and no input, and return its status: 128 + N for signal N.

        At `timeout` seconds the whole sandbox is ended, since the command may have started others.
        """
        with self._ending_after(timeout):
            variables = {name: self.text(value) for name, value in env.items()}
            return self._run(list(map(self.text, command)), self.text(cwd), variables, output, as_root)

    def end(self, reason: type[RocwheelError]) -> None:
        """Close it from another thread; the commands that run in it raise `reason`."""
        self._ended_by = self._ended_by or reason
        self.close()

    @abstractmethod
    def interact(self, command: Sequence[Word], *, cwd: Word, env: Variables, as_root: bool = False) -> int:
        """Run a command on the caller's own terminal."""

    @abstractmethod
    def close(self) -> None:
        """End the sandbox. This may be called twice, and from any thread."""

    @abstractmethod
    def _run(
        self, command: list[str], cwd: str, env: dict[str, str], output: Output, as_root: bool
    ) -> int: ...

    @contextmanager
    def _ending_after(self, seconds: float) -> Iterator[None]:
        self._raise_if_ended()
        timer = threading.Timer(min(max(seconds, 0), threading.TIMEOUT_MAX), self.end, [TimeLimitError])
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            self._raise_if_ended()

    def _raise_if_ended(self) -> None:
        if self._ended_by:
            raise self._ended_by("The command was ended.")


class Engine(ABC):
    name: str
    is_sealed = True
    """Its sandboxes see nothing of this machine but their mounts."""

    def __init__(self) -> None:
        self._sandboxes: list[Sandbox] = []
        self._is_cancelled = False

    @property
    def is_cancelled(self) -> bool:
        return self._is_cancelled

    @property
    @abstractmethod
    def traits(self) -> EngineTraits:
        """Return how a GPU gets into a sandbox of this engine."""

    @property
    def images(self) -> Images | None:
        """Return the engine's images, or None if it runs no containers."""
        return None

    def open(self, spec: SandboxSpec) -> Sandbox:
        if not self._is_cancelled:
            self._sandboxes.append(sandbox := self._open(spec))
        if self._is_cancelled:
            self.cancel()
            raise CancelledError
        return sandbox

    def cancel(self) -> None:
        """End every command, and refuse new ones."""
        self._is_cancelled = True
        for sandbox in list(self._sandboxes):
            sandbox.end(CancelledError)

    @abstractmethod
    def _open(self, spec: SandboxSpec) -> Sandbox: ...
