"""Everything that a template says, worked out, so that templates hold layout and no logic.

Projects keep copies of the templates, so a name that the latest release's templates use must stay.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar, get_args

from orchestrator.ci import events, paths, refs, scripts
from orchestrator.ci.basis import Basis
from orchestrator.ci.entry import CHANGES_JOB, Entry
from orchestrator.ci.groups import groups_of
from orchestrator.ci.names import Names
from orchestrator.ci.service import Service
from orchestrator.matrix.settings import JobKind

E = TypeVar("E", bound=Entry, covariant=True)


@dataclass(frozen=True)
class Summary:
    needs: list[str]
    variables: Mapping[str, str]
    script: str


class Workflow(ABC, Generic[E]):
    service: Service
    entry_type: type[E]

    def __init__(self, basis: Basis) -> None:
        service = self.service
        self.basis, self.dialect = basis, service.dialect
        self.ci, self.pins, self.name = basis.ci, basis.pins, basis.name
        self.matrix_path = basis.matrix_path
        self.publish, self.is_manual = basis.publish, basis.is_manual
        self.publishing = events.publishing_condition(self.publish, self.dialect) if self.publish else ""
        self.summary_machine = service.summary_machine(self.ci)
        added = {stage: service.additions(stage, self.ci, self.pins) for stage in get_args(JobKind)}
        self.jobs = [
            self.entry_type(basis, service, group, added[group.shape.stage])
            for group in groups_of(basis.plan, self.ci, service, added)
        ]

    @abstractmethod
    def cautions(self) -> Iterator[str]:
        """Yield a warning for each thing that is unlikely to work on this particular service."""

    @property
    def path(self) -> str:
        return f"{self.dialect.folder}/{self.basis.plan.name}.yml"

    def key(self, names: Names) -> str:
        return self.service.key(names)

    @property
    def environment(self) -> str | None:
        return self.publish.environment if self.publish else None

    @property
    def default_branch(self) -> str:
        """Return the branch on which schedules run. Azure must be told it, whereas GitHub knows it."""
        return refs.first_plain_name(self.ci.branches) or self.basis.default_branch

    @property
    def pushes(self) -> dict[str, object]:
        publishing_branches = self.publish.branches if self.publish else ()
        publishing_tags = self.publish.tags if self.publish else ()
        filters = {
            "branches": self.service.ref_filters(self.ci.branches, publishing_branches),
            "tags": self.service.ref_filters(self.ci.tags, publishing_tags),
        }
        return {kind: patterns for kind, patterns in filters.items() if patterns}

    @property
    def install_script(self) -> str:
        return self._script(scripts.install(self.basis.source, self.dialect))

    @property
    def cache_folder_script(self) -> str:
        return self._script(scripts.choose_cache_folder(self.dialect))

    @property
    def saved_images_script(self) -> str:
        return self._script(scripts.name_saved_images(self.dialect))

    @property
    def changes_script(self) -> str:
        return self._script(paths.deciding_script(self.ci.paths, [self.matrix_path, self.path], self.dialect))

    def summary(self, jobs: Sequence[Entry]) -> Summary:
        needs, expressions, checks = [], {}, {}
        if self.ci.paths:
            needs.append(CHANGES_JOB)
            expressions["RESULT_CHANGES"] = self.dialect.result_of.format(CHANGES_JOB)
            checks[CHANGES_JOB] = ["RESULT_CHANGES"]
        # A shard that fails costs only time.
        for job in [job for job in jobs if not job.shard_numbers]:
            result = f"RESULT_{job.group.names.variable}"
            needs.append(job.key)
            expressions |= job.conditions
            expressions[result] = self.dialect.result_of.format(job.key)
            checks[job.group.names.shown] = [result, *job.conditions]
        variables = {name: self.dialect.value_of.format(test) for name, test in expressions.items()}
        return Summary(needs, variables, self._script(scripts.summary(checks, self.dialect)))

    def _script(self, lines: Sequence[str]) -> str:
        return scripts.script(lines, self.dialect)
