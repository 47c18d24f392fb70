"""The test jobs' part of the closing report."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.matrix.plan import BuildJob
from orchestrator.run.blocks import Block
from orchestrator.run.outcome import Outcome
from orchestrator.support.errors import InputError
from orchestrator.wheelhouse import evidence
from orchestrator.wheelhouse.folder import Wheelhouse


def blocks_of_tests(outcomes: Sequence[Outcome], output: Path) -> Iterator[Block]:
    rows = []
    for outcome in outcomes:
        if tests := outcome.tests:
            result = "FAILED" if outcome.failures else "passed"
            kernels = "not observed"
            if tests.kernels:
                kernels = f"{tests.kernels.launched} of {tests.kernels.total} launched"
            rows.append((outcome.job.id, result, tests.counts, tests.ran_on or "no GPU was used", kernels))
    if rows:
        yield Block(("test job", "result", "tests", "GPU", "kernels"), rows)
    yield from _evidence(outcomes, Wheelhouse(output))


def _evidence(outcomes: Sequence[Outcome], wheelhouse: Wheelhouse) -> Iterator[Block]:
    cell_ids = []
    for outcome in outcomes:
        if not isinstance(outcome.job, BuildJob):
            cell_ids += [cell.id for cell in outcome.job.cells]
    if not cell_ids:
        return
    try:
        manifest = wheelhouse.read()
    except InputError:
        # The jobs have failed for the same reason, and say so.
        return
    if rows := evidence.evidence_rows(manifest, cell_ids):
        yield Block(evidence.HEADER, rows)
