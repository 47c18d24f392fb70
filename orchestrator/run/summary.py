"""The closing report, for a terminal and for a CI service's summary page."""

import html
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.build.report import CheckedWheel
from orchestrator.matrix.plan import Plan, file_name
from orchestrator.run.blocks import Block
from orchestrator.run.options import RunOptions
from orchestrator.run.outcome import Failure, Outcome, failures_of
from orchestrator.run.test_summary import blocks_of_tests
from orchestrator.run.time_summary import blocks_of_times, warnings_of_times
from orchestrator.support import console, redact
from orchestrator.support.ci_services import current_service
from orchestrator.support.errors import RocwheelError
from orchestrator.wheelhouse.manifest import SmokeRecord


def show(outcomes: Sequence[Outcome], plan: Plan, options: RunOptions, seconds: float) -> None:
    wheels = [wheel for outcome in outcomes for wheel in outcome.wheels]
    blocks = [
        *_wheel_blocks(wheels),
        *blocks_of_tests(outcomes, options.output),
        *blocks_of_times(outcomes, seconds),
    ]
    notes = warnings_of_times(outcomes)
    for wheel in wheels:
        notes += [*wheel.repair_warnings, *wheel.report["notes"], *wheel.smoke.warnings]
    for note in dict.fromkeys(notes):
        console.warn(note.removeprefix("warning "))
    for block in blocks:
        console.result("")
        console.table(block.header, block.rows)
    errors = [_one_error_for(group, plan, options) for group in _grouped_by_reason(failures_of(outcomes))]
    for error in errors:
        console.info("")
        console.error(error)
    if current_service().has_log_commands and outcomes:
        _write_job_summary(outcomes[-1], blocks, errors, plan, options)


def _wheel_blocks(wheels: Sequence[CheckedWheel]) -> Iterator[Block]:
    """Yield the wheels' tables. Wheels that differ only in name and size share one list of facts."""
    groups: dict[tuple[Path, tuple[tuple[str, str], ...]], dict[Path, int]] = {}
    for wheel in sorted(wheels, key=lambda each: each.path):
        sizes = groups.setdefault((wheel.path.parent, tuple(_facts(wheel))), {})
        sizes[wheel.path] = wheel.report["size"]
    for (folder, facts), sizes in groups.items():
        rows = [(path.name, console.size_text(size)) for path, size in sizes.items()]
        yield Block((f"wheels in {_shown(folder)}", "size"), rows)
        yield Block(("", ""), facts)


def _facts(wheel: CheckedWheel) -> Iterator[tuple[str, str]]:
    report = wheel.report
    yield "GPU targets", ", ".join(report["runs_on"]) or "none"
    yield "vendored", ", ".join(Path(path).name for path in report["vendored"]) or "nothing"
    yield "machine must provide", ", ".join(report["requires"]) or "nothing beyond manylinux"
    yield from _smoke_facts(wheel.smoke)


def _smoke_facts(smoke: SmokeRecord) -> Iterator[tuple[str, str]]:
    if not smoke.ran:
        yield "not tried", "no smoke test ran, because of `smoke: false`"
    elif not smoke.loaded and not smoke.not_loaded:
        yield "not tried", "the smoke test had nothing to load or import"
    for name, reason in smoke.not_loaded.items():
        # Without its suffix, a module has the same row for every Python.
        yield "not loaded", f"{name.split('.cpython-')[0]}: {reason}"
    for name, reason in smoke.not_tried.items():
        yield "not tried", f"{name}: {reason}"


def _grouped_by_reason(failures: Sequence[Failure]) -> list[list[Failure]]:
    """Group the cells that failed for one reason, as all Pythons do on a syntax error."""
    groups: dict[tuple[str, str], list[Failure]] = {}
    for failure in sorted(failures, key=lambda each: each.subject):
        reason = (failure.error.cause, _first_error_in(failure.error.output))
        groups.setdefault(reason, []).append(failure)
    return list(groups.values())


def _first_error_in(output: str) -> str:
    for line in output.splitlines():
        if re.search("(?i)error(:| at )", line):
            return line
    return output


def _one_error_for(group: Sequence[Failure], plan: Plan, options: RunOptions) -> RocwheelError:
    first, *others = group
    also = ""
    if others:
        also = f"The same happened to {', '.join(other.subject for other in others)}."
    repeat = f"Repeat it with: {options.command_line(plan, *first.repeat)}"
    lines = [first.error.hint, also]
    if first.kept.wheel:
        lines.append(f"The wheel that failed is {first.kept.wheel}")
    if first.kept.tree:
        lines.append(f"The build's tree is {first.kept.tree}")
        lines.append(f"Open a shell in it with: {options.command_line(plan, *first.repeat, '--inspect')}")
    hint = "\n".join(filter(None, [*lines, repeat])).replace(f"{Path.cwd()}/", "")
    return RocwheelError(f"{first.subject}: {first.error.cause}", hint, output=first.error.output)


def _shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _write_job_summary(
    last: Outcome, blocks: Sequence[Block], errors: Sequence[RocwheelError], plan: Plan, options: RunOptions
) -> None:
    """Write the summary page. It is HTML, so that no user's text can become Markdown."""

    def text(value: str) -> str:
        return html.escape(redact.redact(value)).replace("\n", "&#10;")

    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{text(cell)}</{tag}>" for cell in cells) + "</tr>"

    parts = [f"<h3>{text(last.job.id)}: {'failed' if errors else 'passed'}</h3>"]
    for block in blocks:
        rows = [row(cells, "td") for cells in block.rows]
        if any(block.header):
            rows.insert(0, row(block.header, "th"))
        parts.append(f"<table>{''.join(rows)}</table>")
    for error in errors:
        message = "\n".join(filter(None, [error.cause, error.output, error.hint]))
        parts.append(f"<pre>{text(message)}</pre>")
    command = options.command_line(plan, "run", last.job.id)
    parts.append(
        f"<p>Repeat this job with <code>{text(command)}</code>. "
        "Add <code>--from DIR</code> to use this run's downloaded artifacts.</p>"
    )
    page = "\n\n".join(parts) + "\n"
    console.add_summary(page, options.output.absolute() / "logs" / f"{file_name(last.job.id)}.md")
