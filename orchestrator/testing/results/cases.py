"""Test cases, read from what inside/pytest_events.py and inside/unittest_events.py wrote."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from orchestrator.testing.results.skipped_modules import SkippedModule

Status = Literal["passed", "failed", "skipped", "deselected", "not run"]
STATUSES: tuple[Status, ...] = ("passed", "failed", "skipped", "deselected", "not run")
_UNFINISHED = "It began and never ended: it hung, or ended its process."


@dataclass
class Case:
    id: str
    status: Status
    markers: tuple[str, ...] = ()
    seconds: float = 0
    message: str = ""
    text: str = ""
    module: SkippedModule | None = None
    """Set if this is no test, but a module that was skipped as a whole."""


@dataclass
class SuiteRun:
    """One run of pytest or of unittest."""

    cases: list[Case]
    status: int | None
    """Its own, which a script may have hidden. None if it never came to its end."""
    only_lists: bool = False
    """With `--collect-only`."""


@dataclass
class CommandRun:
    """One item of `test.command`."""

    own: Case
    """The command as a whole, judged by its status."""
    runs: list[SuiteRun] = field(default_factory=list)
    status: int | None = None
    """None unless the command came to its own end."""

    @property
    def has_failed(self) -> bool:
        return bool(self.status) or any(case.status == "failed" for case in self.tests)

    @property
    def tests(self) -> list[Case]:
        cases = []
        for run in self.runs:
            if not run.only_lists:
                cases += run.cases
        return cases


def counted(commands: Sequence[CommandRun]) -> list[Case]:
    """Return the tests. Commands count only in a job that has none, so an `echo` cannot pass as one."""
    if not any(command.runs for command in commands):
        return [command.own for command in commands]
    cases = []
    for command in commands:
        cases += command.tests
    return cases


def tally(cases: Iterable[Case]) -> str:
    """Return counts such as `40 passed, 2 skipped`."""
    counts = Counter(case.status for case in cases)
    return ", ".join(f"{counts[status]} {status}" for status in STATUSES if counts[status]) or "no tests"


def job_tally(commands: Sequence[CommandRun]) -> str:
    """Return the counts for a report. A command that succeeds may have skipped every test of its own."""
    if any(command.runs for command in commands) or not commands:
        return tally(counted(commands))
    succeeded = sum(command.own.status == "passed" for command in commands)
    return f"not counted ({succeeded} of {len(commands)} commands succeeded)"


def read_runs(folder: Path) -> list[SuiteRun]:
    # File names sort by time, so xdist's workers follow their controller.
    sessions: list[tuple[list[Path], Path]] = []
    for path in sorted(folder.iterdir()):
        if path.suffix in (".pytest", ".unittest"):
            sessions.append(([], path))
        elif path.suffix == ".worker" and sessions:
            sessions[-1][0].append(path)
    return [_read_run(workers, controller) for workers, controller in sessions]


def _read_run(workers: list[Path], controller: Path) -> SuiteRun:
    cases: dict[str, Case] = {}
    status, only_lists = None, False
    collected = []
    for path in workers:
        collected += [event for event in _events(path) if "markers" in event]
    for event in (*collected, *_events(controller)):
        if event["event"] == "began":
            only_lists = event["only_lists"]
        elif event["event"] == "ended":
            status = event["status"]
        elif "id" in event:
            _apply(event, cases.setdefault(event["id"], Case(event["id"], "not run")))
    return SuiteRun(list(cases.values()), status, only_lists)


def _apply(event: dict[str, Any], case: Case) -> None:
    if "markers" in event:
        case.markers = tuple(event["markers"])
        case.status = "deselected" if event["event"] == "deselected" else "not run"
    elif event["event"] == "skipped module":
        case.module = SkippedModule(case.id, event["text"], event["helpers"])
    elif event["event"] == "started":
        if case.status != "failed":
            case.status, case.message = "failed", _UNFINISHED
    else:
        case.seconds += event["seconds"]
        is_settled = case.status == "failed" and case.message != _UNFINISHED
        outcome = event["outcome"]
        decides = outcome in ("failed", "skipped") or (outcome, event["phase"]) == ("passed", "call")
        if decides and not is_settled:
            case.status, case.message, case.text = outcome, event["message"], event["text"]


def _events(path: Path) -> Iterator[dict[str, Any]]:
    with path.open(encoding="utf-8") as stream:
        # A process that was killed may have left half a line.
        yield from (json.loads(line) for line in stream if line.endswith("\n"))
