"""Repair results, for people."""

from collections.abc import Iterator, Sequence

from orchestrator.support import console
from orchestrator.support.console import size_text
from orchestrator.wheel.repair.savings import Saving
from orchestrator.wheel.repair.steps import RepairResult
from orchestrator.wheel.show import rows_by_source, show_table


def show_repair(result: RepairResult) -> None:
    for warning in result.warnings:
        console.warn(warning)
    for finding in result.findings:
        console.warn(finding.message)
    console.result(f"{result.wheel} ({size_text(result.wheel.stat().st_size)})")
    show_table(["left out", ""], rows_by_source(result.left_out))
    show_table(["vendored", "from"], [[graft.path, graft.source] for graft in result.grafted])
    show_table(["made smaller", "files", "before", "after"], _saving_rows(result.savings))


def _saving_rows(savings: Sequence[Saving]) -> Iterator[list[str]]:
    for kind in dict.fromkeys(saving.kind for saving in savings):
        alike = [saving for saving in savings if saving.kind == kind]
        before, after = sum(each.before for each in alike), sum(each.after for each in alike)
        yield [kind, str(len(alike)), size_text(before), size_text(after)]
