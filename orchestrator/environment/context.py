"""What a job works with. Nothing in here is a setting that could change a wheel."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.cache import Cache
from orchestrator.cache.steps import Steps
from orchestrator.matrix.plan import Paths, file_name
from orchestrator.sandbox.base import Engine
from orchestrator.sandbox.network import caller_settings
from orchestrator.sandbox.shell import Deadline
from orchestrator.support import files
from orchestrator.support.capacity import Capacity
from orchestrator.support.logs import Log
from orchestrator.wheelhouse.folder import Wheelhouse


@dataclass
class JobContext:
    paths: Paths
    project: Path
    engine: Engine
    cache: Cache
    wheelhouse: Wheelhouse
    deadline: Deadline
    secrets: Mapping[str, str]
    refresh: bool = False
    """Resolve requirements again, and reuse no step."""
    no_cache: bool = False
    capacity: Capacity = field(default_factory=lambda: Capacity(1))
    compiler_slots: Path = Path()
    """A folder with one file for each compiler that may run at once, which all jobs of a run share."""
    cleanup: ExitStack = field(default_factory=ExitStack)
    """Closes what the job has opened, when it ends."""
    network_settings: Mapping[str, str] = field(default_factory=caller_settings)
    """The caller's proxy and index settings, read once when the job starts."""
    log_suffix: str = ""
    """Keeps apart the logs of shards that run at once with one output folder."""

    def __post_init__(self) -> None:
        self._logs: dict[str, Log] = {}
        self.steps = self._open_steps()
        # Resolved versions stay until `--refresh`, also where no other step is reused.
        self.resolutions = Steps(self.cache, self.capacity, refresh=self.refresh)

    @property
    def project_key(self) -> str:
        """Return the name of the writable caches, which belong to one project."""
        return f"{file_name(self.project.name)}-{files.digest_of(self.project)}"

    def scratch(self) -> Path:
        """Return an empty folder that lasts until the job ends."""
        return self.cleanup.enter_context(self.cache.scratch())

    def log(self, name: str) -> Log:
        return self._logs.setdefault(
            name, Log(self.wheelhouse.logs / f"{file_name(name)}{self.log_suffix}.log")
        )

    def _open_steps(self) -> Steps:
        if self.engine.is_sealed and not self.no_cache:
            history = self.cache.folder("projects", f"inputs-{self.project_key}")
            return Steps(self.cache, self.capacity, refresh=self.refresh, history=history)
        reason = "of --no-cache" if self.no_cache else "it is not sealed, and could read any file"
        for_this_job_only = self.cleanup.enter_context(Cache(self.scratch()))
        return Steps(for_this_job_only, self.capacity, reason_to_run=reason)
