"""One entry under `jobs`: a job of the plan, or a matrix of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

from orchestrator import __version__
from orchestrator.ci import events, scripts
from orchestrator.ci.additions import Additions
from orchestrator.ci.basis import Basis
from orchestrator.ci.groups import Group, Shape
from orchestrator.ci.names import Names
from orchestrator.ci.service import Service
from orchestrator.ci.text import shell_word
from orchestrator.support.files import digest_of

CHANGES_JOB = "changes"


@dataclass(frozen=True)
class SavedCache:
    folder: str
    key: str
    grows: bool
    """Whether each run saves it under a new key. Neither service can update a saved cache."""


class Entry(ABC):
    leg_name: str
    """The service's expression for the name of the matrix's current job."""
    shard_number: str
    """The same for the number of the current shard."""

    def __init__(self, basis: Basis, service: Service, group: Group, added: Additions) -> None:
        # The project's last steps expect wheels, and a shard makes none.
        self.group, self.added = group, replace(added, after=[]) if group.shard_count else added
        self._basis, self._ci = basis, basis.ci
        self._service, self._dialect = service, service.dialect

    @abstractmethod
    def _own_env(self) -> Iterator[tuple[str, str]]:
        """Yield the run step's variables, in the service's syntax."""

    def _script_start(self) -> list[str]:
        return []

    @property
    def shape(self) -> Shape:
        return self.group.shape

    @property
    def key(self) -> str:
        return self._service.key(self.group.names)

    @property
    def needs(self) -> list[str]:
        """Return the keys of the entries whose artifacts this one downloads."""
        return [self._service.key(names) for names in self.group.needs]

    @property
    def waits_for(self) -> list[str]:
        if self.group.shards:
            return [*self._must_succeed, self._service.key(self.group.shards)]
        return self._must_succeed

    @property
    def _must_succeed(self) -> list[str]:
        if self._ci.paths and self.shape.stage != "publish":
            return [CHANGES_JOB, *self.needs]
        return self.needs

    @property
    def legs(self) -> list[Names]:
        return self.group.jobs if len(self.group.jobs) > 1 else []

    @property
    def name(self) -> str:
        """Return the job's name, or the service's expression for it."""
        return self.leg_name if self.legs else self.group.jobs[0].shown

    @property
    def artifact(self) -> str:
        # The publish job downloads every `<workflow>--*`, so its own artifact must not match that.
        separator = "-" if self.shape.stage == "publish" else "--"
        return self._basis.name + separator + self.name

    @property
    def shard_numbers(self) -> range:
        """Return the numbers of the matrix's shards. There are none unless this is the entry for those."""
        return range(1, self.group.shard_count + 1)

    @property
    def shard_artifacts(self) -> str:
        """Return how the names of this build's shards' artifacts begin. No other job downloads them."""
        return f"{self._basis.name}-shard-{self.name}--"

    @property
    def upload(self) -> str:
        return self.shard_artifacts + self.shard_number if self.shard_numbers else self.artifact

    @property
    def title(self) -> str:
        if self.shard_numbers:
            return f"{self.name} shard {self.shard_number} of {self.group.shard_count}"
        return self.name

    @property
    def download(self) -> str | None:
        """Return the name of the one artifact that a test job downloads."""
        if self.shape.stage != "test":
            return None
        return f"{self._basis.name}--{self.group.needs[0].shown}"

    @property
    def conditions(self) -> dict[str, str]:
        """Return what must hold for the job to run, by the names of the summary job's variables."""
        if self.shape.stage == "publish" and self._basis.publish:
            return {"PUBLISHING": events.publishing_condition(self._basis.publish, self._dialect)}
        conditions = {}
        if self.shape.skips_pull_requests:
            conditions["NOT_A_PULL_REQUEST"] = self._dialect.not_a_pull_request
        if self.shape.skips_forks:
            conditions["NOT_A_FORK"] = self._dialect.not_a_fork
        if self._ci.paths:
            conditions["RELEVANT_CHANGES"] = self._dialect.has_relevant_changes
        return conditions

    @property
    def condition(self) -> str:
        return self._dialect.all_of([*self._despite_failed_shards(), *self.conditions.values()])

    def _despite_failed_shards(self) -> list[str]:
        """Return the terms that replace the service's own, by which any earlier failure skips a job."""
        if not self.group.follows_shards:
            return []
        return [self._dialect.not_cancelled, *map(self._dialect.has_succeeded.format, self._must_succeed)]

    @property
    def fetch_depth(self) -> int:
        return self._ci.fetch_depth if self.shape.stage == "build" else 1

    @property
    def lfs(self) -> bool:
        return self._basis.lfs and self.shape.stage != "publish"

    @property
    def caches(self) -> list[SavedCache]:
        is_wanted = self.shape.machine.hosted if self._ci.cache is None else self._ci.cache
        if self.shape.stage != "build" or not is_wanted:
            return []
        caches = []
        if self.shape.packages:
            caches.append(SavedCache("packages", self._packages_key, grows=False))
        return [*caches, SavedCache("ccache", self.artifact, grows=True)]

    @property
    def _packages_key(self) -> str:
        toolchains = self.group.toolchains
        digest = digest_of(__version__, self._basis.source, self.shape.packages, toolchains)[:12]
        if len(toolchains) > 1:
            return f"rocwheel-{digest}-{self.name}"
        return f"rocwheel-{digest}"

    @property
    def caches_image(self) -> bool:
        """Return whether the built image is cached as a file. It is not if there is a registry for it."""
        return bool(self.caches) and self.shape.builds_image and not self.shape.registry

    @property
    def secrets(self) -> list[str]:
        return list(self.shape.secrets)

    @property
    def env(self) -> dict[str, str]:
        return dict(self._own_env()) | dict(self.added.env)

    @property
    def is_asked_whether_to_publish(self) -> bool:
        return self.shape.stage == "publish" and self._basis.is_manual

    @property
    def script(self) -> str:
        dialect, publish = self._dialect, self._basis.publish
        choices = []
        if self.shape.narrows_pull_requests:
            choices.append(scripts.narrowing(events.pull_request_filters(self._ci), dialect))
        if publish and self.shape.stage == "publish":
            choices += scripts.upload_when_due(publish, dialect)
        elif publish:
            choices.append(scripts.no_cache_when_publishing(dialect))
        job = '"$JOB"' if self.legs else self.name
        command = f"rocwheel run {job} -m {shell_word(self._basis.matrix_path)}"
        if self.needs:
            command += f' --from "{dialect.temporary}/artifacts"'
        lines = [*self._script_start(), *choices]
        if self.shard_numbers:
            command += f' --shard "$SHARD/{self.group.shard_count}"'
        if self.group.shards:
            # Nothing is downloaded if all shards were lost.
            lines.append(f'mkdir -p "{dialect.temporary}/shards"')
            command += f' --from "{dialect.temporary}/shards"'
        if choices:
            command += ' "$@"'
        return scripts.script([*lines, command], dialect)
