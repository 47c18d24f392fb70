"""What came of a job."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from orchestrator.build.failed import KeptFailure
from orchestrator.build.launcher.compile_log import CompileStep
from orchestrator.build.report import CheckedWheel
from orchestrator.build.shards.archive import ShardReport
from orchestrator.cache.steps import StepRun
from orchestrator.matrix.plan import Job
from orchestrator.support.errors import RocwheelError
from orchestrator.testing.results.overview import TestResults


@dataclass(frozen=True)
class Failure:
    subject: str
    """A cell's or a job's id."""
    error: RocwheelError
    repeat: tuple[str, ...]
    """The arguments that repeat it."""
    kept: KeptFailure = field(default_factory=KeptFailure)


@dataclass
class Outcome:
    job: Job
    wheels: list[CheckedWheel] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    steps: list[StepRun] = field(default_factory=list)
    tests: TestResults | None = None
    compiles: list[CompileStep] = field(default_factory=list)
    shards: list[ShardReport] = field(default_factory=list)
    """The shards that a build has taken up."""


def failures_of(outcomes: Sequence[Outcome]) -> list[Failure]:
    failures = []
    for outcome in outcomes:
        failures += outcome.failures
    return failures
