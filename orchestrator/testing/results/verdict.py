"""Whether commands that all ended with status 0 have really shown anything."""

import re
from collections import Counter
from collections.abc import Sequence

from orchestrator.matrix.testing import Demand, TestSettings
from orchestrator.support.errors import WorkError
from orchestrator.testing.results.cases import Case, CommandRun, counted, tally
from orchestrator.testing.results.skipped_modules import SkippedModule

NO_TESTS_STATUS = 5
# pytest's first line, and the last one, which is all that `-q` leaves.
PYTEST_OUTPUT = re.compile(
    r"=+ test session starts =+"
    r"|^(\d+ (passed|failed|skipped|deselected|xfailed|xpassed)\b.*|no tests ran) in [\d.]+s\b",
    re.MULTILINE,
)
_LISTED = 8
_FIND_OUT = "Run the job with --shell to see why."


def check_command(command: CommandRun, *, may_skip_all: bool) -> None:
    if failed := [case for case in command.tests if case.status == "failed"]:
        raise WorkError(
            f"The tests failed, although the command's status was 0: {tally(command.tests)}.",
            "Fix them, and whatever hides their status.",
            output=_listing(failed),
        )
    runs = [run for run in command.runs if not run.only_lists]
    for run in runs:
        if run.status not in (0, NO_TESTS_STATUS) or any(case.status == "not run" for case in run.cases):
            raise WorkError(f"The run stopped before its end: {tally(run.cases)}.", _FIND_OUT)
    if runs and not may_skip_all and not _passed(command.tests):
        raise nothing_passed(command.tests)


def nothing_passed(cases: Sequence[Case]) -> WorkError:
    if not cases:
        hint = "Test commands start in an empty folder, so name the tests, as in `pytest {project}/tests`."
        return WorkError("The command ran no tests.", hint)
    hint = "A job that tested nothing fails. Fix what makes the tests skip, or what deselects them."
    return WorkError(f"No test passed: {tally(cases)}.", hint, output=_reasons(cases))


def uncounted_pytest() -> WorkError:
    return WorkError(
        "A pytest ran without rocwheel's plugin, so its tests could not be counted.",
        "Run pytest with the job's own `python`, and do not turn off the plugins in PYTEST_PLUGINS.",
    )


def check_job(commands: Sequence[CommandRun], settings: TestSettings) -> None:
    cases = counted(commands)
    passed = _passed(cases)
    if not passed:
        raise nothing_passed(cases)
    if passed < settings.min_passed:
        hint = _FIND_OUT
        if not any(command.runs for command in commands):
            hint = "A command that runs neither pytest nor unittest counts as one test."
        raise WorkError(
            f"`test.min-passed` demands {settings.min_passed} passed tests, and there were {tally(cases)}.",
            hint,
            output=_reasons(cases),
        )
    for demand in settings.must_pass:
        _check_demand(demand, cases)


def _check_demand(demand: Demand, cases: Sequence[Case]) -> None:
    chosen = [case for case in cases if not case.module and _is_meant(demand, case)]
    hiding = _skipped_modules_for(demand, cases)
    if hiding and not (demand.min_passed and chosen):
        raise WorkError(
            f"`test.must-pass`: a module that was skipped on import may hold tests {demand}.",
            "Give it what it needs. If it may skip, leave it out with pytest's `--ignore`, "
            "or give the demand a `min-passed`.",
            output=_listing(hiding),
        )
    if not chosen:
        raise WorkError(f"`test.must-pass`: there is no test {demand}.", "Check the spelling.")
    # One command may deselect what another runs.
    passed = {case.id for case in chosen if case.status == "passed"}
    others = list({case.id: case for case in chosen if case.id not in passed}.values())
    wanted = demand.min_passed or len(passed) + len(others)
    if len(passed) < wanted:
        cause = f"`test.must-pass`: of the tests {demand}, {len(passed)} passed and {wanted} must."
        raise WorkError(cause, _FIND_OUT, output=_listing([*others, *hiding]))


def _skipped_modules_for(demand: Demand, cases: Sequence[Case]) -> list[Case]:
    """Return the skipped modules that may hold tests of the demand, and that no other command imported."""
    modules = {}
    for case in cases:
        if not case.module or not _may_hold(case.module, demand):
            continue
        inside = (f"{case.id}::", f"{case.id}/")
        if not any(other.id.startswith(inside) for other in cases):
            modules[case.id] = case
    return list(modules.values())


def _may_hold(module: SkippedModule, demand: Demand) -> bool:
    if demand.marker and not module.may_have_marker(demand.marker):
        return False
    if not demand.name:
        return True
    glob = demand.name.partition("[")[0]
    file, is_in_a_file, _ = glob.partition(".py")
    if is_in_a_file and module.id.endswith(".py") and not _matches(f"{file}.py", module.id):
        return False
    ids = module.possible_ids()
    return ids is None or any(_matches(glob, each) for each in ids)


def _is_meant(demand: Demand, case: Case) -> bool:
    if demand.marker and demand.marker not in case.markers:
        return False
    return _matches(demand.name or "*", case.id)


def _matches(glob: str, test_id: str) -> bool:
    # Brackets are pytest's parameters here, and not a glob's set of characters.
    name = re.escape(glob).replace(r"\*", ".*").replace(r"\?", ".")
    return bool(re.fullmatch(rf"([^\[]*(/|::))?{name}((/|::|\[).*)?", test_id, re.DOTALL))


def _passed(cases: Sequence[Case]) -> int:
    return sum(case.status == "passed" for case in cases)


def _reasons(cases: Sequence[Case]) -> str:
    reasons = Counter(case.message for case in cases if case.status == "skipped")
    return "\n".join(f"{count} x {reason}" for reason, count in reasons.most_common(_LISTED))


def _listing(cases: Sequence[Case]) -> str:
    lines = [f"{case.status}: {case.id} {case.message}".splitlines()[0].strip() for case in cases[:_LISTED]]
    if len(cases) > _LISTED:
        lines.append(f"and {len(cases) - _LISTED} more")
    return "\n".join(lines)
