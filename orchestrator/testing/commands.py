"""The tests step: runs the commands, notes what became of each test, and keeps the files."""

import time

from orchestrator.matrix.plan import TestJob, file_name, scripts_for
from orchestrator.matrix.testing import TestSettings
from orchestrator.python.torch.checks import ExpectedTorch, check_torch
from orchestrator.sandbox.shell import BASH, Shell
from orchestrator.support import console, files
from orchestrator.support.errors import RocwheelError, WorkError
from orchestrator.support.output_watch import OutputWatch
from orchestrator.testing.emulator.check import check_emulated_gpu
from orchestrator.testing.emulator.faults import name_known_faults
from orchestrator.testing.install import Installed
from orchestrator.testing.installed_wheel import PYTEST_PLUGIN, check_is_installed, events_folder
from orchestrator.testing.kernels import launch_log
from orchestrator.testing.kernels.coverage import Coverage
from orchestrator.testing.observing import start_coverage
from orchestrator.testing.probe import ask_hip
from orchestrator.testing.report import TestReport
from orchestrator.testing.results import verdict
from orchestrator.testing.results.cases import Case, CommandRun, job_tally, read_runs, tally
from orchestrator.testing.shadowing import check_witnesses, read_witnesses
from orchestrator.wheel.importable import modules_to_import
from orchestrator.wheelhouse.artifacts import keep_artifacts, uploadable


def run_commands(installed: Installed, job: TestJob, report: TestReport, shown: console.Step) -> None:
    """Run the commands, and fill in the report on the way, so that it is complete whatever is raised."""
    settings, commands, coverage = job.test, report.commands, report.coverage
    for script in scripts_for(settings.command, job.axes):
        commands.append(CommandRun(Case(script.strip(), "not run")))
    if not commands:
        raise WorkError("No item of `test.command` applies to this job.", "Fix their `when`, or `test.when`.")
    try:
        for command in commands:
            _run_command(installed, settings, command, coverage)
        verdict.check_job(commands, settings)
        if coverage:
            coverage.check(settings.min_kernels)
        after = scripts_for(settings.after, job.axes)
        installed.venv.shell.run_scripts(after, "test.after", as_root=settings.as_root)
    finally:
        shown.note = job_tally(commands)
        unmatched = _keep_files(installed, job)
    if unmatched:
        hint = "Globs start where the commands do, or with {project}/, {build}/ or {out}/."
        raise WorkError(f"`test.artifacts`: nothing matches {unmatched[0]}.", hint)


def _run_command(
    installed: Installed, settings: TestSettings, command: CommandRun, coverage: Coverage | None
) -> None:
    own, preflight = command.own, installed.preflight
    try:
        _observe(installed, settings, command, coverage)
        lacks_its_gpu = settings.gpu == "optional" and not preflight.allocation.gpus
        verdict.check_command(command, may_skip_all=lacks_its_gpu)
    except RocwheelError as failure:
        if preflight.emulated and command.has_failed:
            name_known_faults(failure, preflight.emulated, preflight.wheel, coverage)
        own.status, own.message, own.text = "failed", failure.cause, failure.output
        raise
    own.status = "passed"


def _observe(
    installed: Installed, settings: TestSettings, command: CommandRun, coverage: Coverage | None
) -> None:
    """Run the command, and fill in its time, its tests and its launches."""
    events = events_folder(installed.venv)
    shell = _with_plugin(installed.venv.shell).with_env({"ROCWHEEL_EVENTS": events})
    script = shell.filled(command.own.id)
    pytest_output = OutputWatch(verdict.PYTEST_OUTPUT)
    events.mkdir()
    if coverage:
        shell = launch_log.logging_to(events, shell)
    started = time.monotonic()
    try:
        command.status = shell.status_of(
            [*BASH, script], shown=script, also_to=pytest_output.feed, as_root=settings.as_root
        )
    finally:
        command.own.seconds = time.monotonic() - started
        command.runs = read_runs(events)
        if coverage:
            coverage.add(launch_log.read_launches(events, shell))
    witnesses = read_witnesses(events)
    files.remove(events)

    check_witnesses(witnesses)
    if command.status:
        raise _failure(shell, command, command.status)
    # The pytest of another Python has no witness, and shows only by what it prints.
    only_printed = pytest_output.found and not command.runs
    if only_printed or any(seen.get("uncounted_pytest") for seen in witnesses):
        raise verdict.uncounted_pytest()


def _keep_files(installed: Installed, job: TestJob) -> list[str]:
    """Return the globs that matched nothing."""
    places = {name: installed.places[name].resolve() for name in ("project", "build", "out")}
    start = installed.venv.environment.folder / "start"
    target = installed.venv.environment.context.wheelhouse.artifacts / file_name(job.id)
    keep_artifacts(["{out}"], places, start, target, rename=uploadable)
    return keep_artifacts(job.test.artifacts, places, start, target, rename=uploadable)


def check_environment(installed: Installed, job: TestJob) -> Coverage | None:
    """Check the wheel, the GPU and torch. Call it after the last install, which may replace packages.

    Return the coverage to fill in, or None if launches cannot be observed.
    """
    preflight, wheel = installed.preflight, installed.places["wheel"]
    check_is_installed(installed.venv, wheel)
    coverage = None
    if preflight.gpus and job.cell.accelerator == "rocm":
        hip = ask_hip(installed.venv, preflight.needed)
        if preflight.emulated:
            check_emulated_gpu(hip, preflight.emulated, job.test.gpu_target, installed.venv.shell.log)
        coverage = start_coverage(installed, hip)
    modules = job.cell.settings.smoke.imports
    if modules is None:
        modules = modules_to_import(wheel)
    expected = ExpectedTorch(preflight.built.built_with, job.cell.accelerator, preflight.gpus)
    check_torch(installed.venv, expected, modules)
    return coverage


def _with_plugin(shell: Shell) -> Shell:
    """Name the plugin in PYTEST_PLUGINS, so that the pytest of any Python but the job's own fails."""
    own = shell.sandbox.text(shell.env.get("PYTEST_PLUGINS", ""))
    return shell.with_env({"PYTEST_PLUGINS": f"{own},{PYTEST_PLUGIN}".lstrip(",")})


def _failure(shell: Shell, command: CommandRun, status: int) -> RocwheelError:
    if status == verdict.NO_TESTS_STATUS and command.runs and command.runs[-1].status == status:
        return verdict.nothing_passed(command.runs[-1].cases)
    failure = shell.failure("`test.command`", status)
    if f"No module named '{PYTEST_PLUGIN}'" in shell.log.recent():
        return WorkError(
            "That pytest belongs to another Python, which lacks the wheel.", "Add pytest to `test.requires`."
        )
    if any(case.status == "failed" for case in command.tests):
        failure.cause = f"The tests failed: {tally(command.tests)}."
    return failure
