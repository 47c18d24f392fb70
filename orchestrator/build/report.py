"""Puts each cell's wheel or failure into the wheelhouse, and keeps what the closing report needs."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from orchestrator.build.failed import KeptFailure
from orchestrator.build.launcher.compile_log import CompileStep
from orchestrator.environment.failures import as_user_error
from orchestrator.inputs.source import Source
from orchestrator.matrix.plan import Cell, Plan, file_name
from orchestrator.support import console, files
from orchestrator.support.errors import RocwheelError, WorkError
from orchestrator.wheelhouse.artifacts import uploadable
from orchestrator.wheelhouse.folder import Wheelhouse
from orchestrator.wheelhouse.manifest import KeptFile, Origin, Provenance, SmokeRecord, WheelRecord


@dataclass(frozen=True)
class CheckedWheel:
    path: Path
    artifacts: Path
    """A folder of the files that `build.artifacts` names."""
    built_with: Provenance
    repair_warnings: list[str]
    report: Mapping[str, Any]
    """The audit's JSON for it."""
    smoke: SmokeRecord


@dataclass
class BuildReport:
    """What a build job has made so far."""

    plan: Plan
    source: Source
    origins: Mapping[str, Origin]
    """By the cell's id."""
    wheelhouse: Wheelhouse
    run_started: float
    wheel_names: dict[str, tuple[str, str]]
    """All build jobs of a run share this. It has the hash and the cell of each wheel, by its path."""
    wheels: list[CheckedWheel] = field(default_factory=list)
    failures: dict[str, RocwheelError] = field(default_factory=dict)
    """By the cell's id."""
    kept: dict[str, KeptFailure] = field(default_factory=dict)
    compiles: list[CompileStep] = field(default_factory=list)
    _recorded: set[str] = field(default_factory=set)

    def deliver(self, cell: Cell, wheel: CheckedWheel) -> None:
        path, sha256 = f"{cell.label}/{wheel.path.name}", files.sha256_of(wheel.path)
        self._claim_name(path, sha256, cell.id)
        record = WheelRecord(
            cell=cell.id,
            status="ok",
            path=path,
            sha256=sha256,
            built_with=wheel.built_with,
            smoke=wheel.smoke,
        )
        sources = {path: wheel.path}
        for file in sorted(filter(Path.is_file, wheel.artifacts.rglob("*"))):
            name = str(file.relative_to(wheel.artifacts))
            kept = KeptFile(
                path=f"{self.wheelhouse.artifacts.name}/{file_name(cell.id)}/{uploadable(name)}",
                sha256=files.sha256_of(file),
                executable=os.access(file, os.X_OK),
                original_name=None if uploadable(name) == name else name,
            )
            record.artifacts.append(kept)
            sources[kept.path] = file
        if self._commit(record, sources):
            self.wheels.append(replace(wheel, path=self.wheelhouse.root / path))

    def fail(self, cell: Cell, raised: RocwheelError | OSError, built_with: Provenance) -> None:
        failure = as_user_error(raised, self.plan)
        self.failures[cell.id] = failure
        record = WheelRecord(cell=cell.id, status="failed", built_with=built_with)
        self._commit(record.with_error(failure.cause), {})

    def fail_the_rest(self, cells: tuple[Cell, ...], cause: str) -> None:
        """Record a failure of the whole job for each of its cells that has no result yet."""
        for cell in cells:
            if cell.id not in self._recorded:
                self._commit(WheelRecord(cell=cell.id, status="failed").with_error(cause), {})

    def _claim_name(self, path: str, sha256: str, cell_id: str) -> None:
        """Refuse a second, different wheel of this name. Only the builds reveal the tags in it."""
        other_hash, other = self.wheel_names.setdefault(path, (sha256, cell_id))
        if other_hash != sha256:
            cause = f"{other} and {cell_id} made different wheels with one name, {Path(path).name}."
            hint = "Give them the same settings and job, or tell them apart with `local-version`."
            raise WorkError(cause, hint)

    def _commit(self, record: WheelRecord, sources: dict[str, Path]) -> bool:
        """Return False if a newer run's result stays in its place."""
        record.run_started = self.run_started
        record.origin = self.origins[record.cell]
        if checkout := self.source.checkout:
            state = {"commit": checkout.head or None, "dirty": bool(record.origin.uncommitted)}
            record.built_with = record.built_with.model_copy(update=state)
        is_committed = self.wheelhouse.commit_unless_overtaken(record, sources)
        self._recorded.add(record.cell)
        if not is_committed:
            console.warn(
                f"A run that began later has built {record.cell} meanwhile. "
                "The wheelhouse keeps that run's result, and not this one's."
            )
        return is_committed
