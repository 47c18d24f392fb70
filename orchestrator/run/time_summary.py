"""The part of the closing report that says where the time went."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from orchestrator.build.launcher.compile_log import CompileStep, outcomes_of_calls
from orchestrator.build.launcher.inside.compiling.ccache import IS_OFF
from orchestrator.build.launcher.inside.compiling.journal import PRECOMPILED_WAS_USED
from orchestrator.cache.steps import StepRun
from orchestrator.run.blocks import Block
from orchestrator.run.outcome import Outcome

_SLOWEST_SHOWN = 5
_SECONDS_WORTH_SHOWING = 1


def blocks_of_times(outcomes: Sequence[Outcome], seconds: float) -> Iterator[Block]:
    runs = [run for outcome in outcomes for run in outcome.steps]
    compiles = [step for outcome in outcomes for step in outcome.compiles]
    for outcome in outcomes:
        if outcome.shards:
            yield _shards(outcome)
    if any(step.target for step in compiles):
        yield _by_target(compiles)
    if slowest := _slowest(compiles):
        yield Block(("slowest compiles", "target", "time"), slowest)
    if uncached := _uncached(compiles):
        yield Block(("not cached, because", "compiles"), uncached)
    if precompiled := _precompiled(compiles):
        yield Block(("precompiled headers", "compiles"), precompiled)
    if runs:
        rows = [_step_row(name, runs) for name in dict.fromkeys(run.name for run in runs)]
        yield Block(("step", "time", ""), [*rows, ("elapsed", f"{seconds:.1f} s", _hit_rate(compiles))])


def warnings_of_times(outcomes: Sequence[Outcome]) -> list[str]:
    """Warn if each build will spend most of the compile time again, unless the user has asked for that."""
    compiles = [step for outcome in outcomes for step in outcome.compiles]
    by_reason: dict[str, float] = defaultdict(float)
    for step in compiles:
        if step.reason and step.reason != IS_OFF:
            by_reason[step.reason] += step.seconds
    uncached, total = sum(by_reason.values()), sum(step.seconds for step in compiles)
    if uncached < _SECONDS_WORTH_SHOWING or uncached <= total / 2:
        return []
    reason = max(by_reason, key=by_reason.__getitem__)
    return [
        f"{uncached / total:.0%} of the compile time cannot be cached, mostly because {reason}. "
        "Each build compiles those sources again."
    ]


def _uncached(compiles: Sequence[CompileStep]) -> list[tuple[str, str]]:
    """Count the compiles that have a step which cannot be cached, with the commonest reason first."""
    reasons = {(step.call, step.source): step.reason for step in compiles if step.reason}
    return [(reason, str(count)) for reason, count in Counter(reasons.values()).most_common()]


def _precompiled(compiles: Sequence[CompileStep]) -> list[tuple[str, str]]:
    """Count the compiles that used `build.precompile`, and the others by their reason."""
    outcomes = {step.call: step.precompiled for step in compiles if step.precompiled and step.cache != "hit"}
    rows = []
    for outcome, count in Counter(outcomes.values()).most_common():
        if outcome != PRECOMPILED_WAS_USED:
            outcome = f"not used, because {outcome}"
        rows.append((outcome, str(count)))
    return rows


def _shards(outcome: Outcome) -> Block:
    """Show each shard's work, and what was left for the build that took them up."""
    rows = []
    for count in sorted({report.count for report in outcome.shards}):
        reports = {report.number: report for report in outcome.shards if report.count == count}
        for number in range(1, count + 1):
            if report := reports.get(number):
                remark = "" if report.is_complete else "ended early"
                rows.append((f"{number}/{count}", f"{report.seconds:.1f} s", str(report.compiles), remark))
            else:
                rows.append((f"{number}/{count}", "", "", "missing"))
    left = [step for step in outcome.compiles if step.cache != "hit"]
    seconds, sources = sum(step.seconds for step in left), {(step.call, step.source) for step in left}
    rows.append(("this build", f"{seconds:.1f} s", str(len(sources)), ""))
    return Block((f"shards of {outcome.job.id}", "time", "compiles", ""), rows)


def _step_row(name: str, runs: Sequence[StepRun]) -> tuple[str, str, str]:
    own = [run for run in runs if run.name == name]
    skipped = sum(run.skipped for run in own)
    counts = []
    if len(own) > skipped:
        counts.append(f"{len(own) - skipped} ran")
    if skipped:
        counts.append(f"{skipped} skipped")
    return name, f"{sum(run.seconds for run in own):.1f} s", ", ".join(counts)


def _hit_rate(compiles: Sequence[CompileStep]) -> str:
    calls = outcomes_of_calls(compiles)
    if not calls:
        return ""
    hits = sum(is_hit for _, is_hit in calls)
    return f"compiler cache: {hits} of {len(calls)} hit ({hits / len(calls):.0%})"


def _by_target(compiles: Sequence[CompileStep]) -> Block:
    by_target = defaultdict(list)
    for step in compiles:
        by_target[step.target or "not split"].append(step)
    rows = []
    for target, own in sorted(by_target.items()):
        hits = sum(step.cache == "hit" for step in own)
        rows.append((target, f"{sum(step.seconds for step in own):.1f} s", f"{hits}/{len(own)}"))
    return Block(("compiled for", "time", "cache hits"), rows)


def _slowest(compiles: Sequence[CompileStep]) -> list[tuple[str, str, str]]:
    seconds: dict[tuple[str, str], float] = defaultdict(float)
    for step in compiles:
        if step.cache != "hit":
            seconds[step.source, step.target] += step.seconds
    rows = []
    for source, target in sorted(seconds, key=seconds.__getitem__, reverse=True)[:_SLOWEST_SHOWN]:
        if seconds[source, target] >= _SECONDS_WORTH_SHOWING:
            rows.append((source, target, f"{seconds[source, target]:.1f} s"))
    return rows
