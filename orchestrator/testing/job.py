"""A test job, in order: preflight, install, tests. No result is ever reused."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.builders.base import Builder
from orchestrator.builders.choice import image_choice
from orchestrator.environment.builder import builder_of
from orchestrator.environment.context import JobContext
from orchestrator.environment.sources import Sources
from orchestrator.inputs.fetched import Fetched
from orchestrator.inputs.patches import Patch
from orchestrator.inputs.source import Source
from orchestrator.matrix.plan import Plan, TestJob, scripts_for
from orchestrator.support import console
from orchestrator.support.errors import RocwheelError, WorkError
from orchestrator.testing.commands import check_environment, run_commands
from orchestrator.testing.emulator.jobs import builders_with_emulator
from orchestrator.testing.install import Installed, ProjectFiles, install
from orchestrator.testing.preflight import preflight
from orchestrator.testing.report import TestReport
from orchestrator.wheelhouse.manifest import Manifest, TestRecord


@dataclass(frozen=True)
class TestRun:
    plan: Plan
    job: TestJob
    context: JobContext
    source: Source
    report: TestReport
    recorded: Manifest
    """The earlier run that `--from` repeats."""
    from_folder: Path | None
    start: Path | None = None
    """A folder of the user's in which the commands start, in place of an empty one. The job mounts it."""


def run_tests(run: TestRun) -> None:
    installed = _check_and_install(run)
    with run.context.steps.running("tests", run.job.id) as shown:
        run.report.coverage = check_environment(installed, run.job)
        run_commands(installed, run.job, run.report, shown)


def open_test_shell(run: TestRun) -> int:
    """Open a shell where the tests would run. A check only warns, since it may be what the shell is for."""
    job, installed = run.job, _check_and_install(run)
    try:
        check_environment(installed, job)
    except RocwheelError as failure:
        console.warn(f"The job would stop here: {failure.cause}")
    gpus = ", ".join(installed.preflight.gpus) or "no GPU"
    console.info(f"This is the environment of {job.id}, with {gpus}. It is removed on exit.")
    shell = installed.venv.shell
    for script in scripts_for(job.test.command, job.axes):
        console.info(f"The job runs: {shell.filled(script).strip()}")
    return shell.interact(as_root=job.test.as_root)


def _check_and_install(run: TestRun) -> Installed:
    job, context, record = run.job, run.context, run.report.record
    builder, sources = _builder_of(run), _sources_of(run)
    with_emulator = builders_with_emulator(run.plan, job, context, run.recorded)
    with context.steps.running("preflight", job.id) as shown:
        if run.from_folder and not run.recorded.record_of(job.cell.id):
            hint = f"Download the artifact of {', '.join(job.needs) or 'its build job'} into it."
            raise WorkError(f"{run.from_folder} holds no wheel for {job.cell.id}.", hint)
        checked = preflight(job, context, builder, with_emulator, record)
        shown.note = ", ".join(checked.gpus) or "no GPU"
    copy = sources.put_together()
    with context.steps.running("install", job.id):
        project = ProjectFiles(copy, run.source.project, run.start)
        return install(job, context, checked, project, _earlier_record(run), record)


def _earlier_record(run: TestRun) -> TestRecord | None:
    built = run.recorded.record_of(run.job.cell.id)
    return built.tests.get(run.job.id) if built else None


def _builder_of(run: TestRun) -> Builder:
    job, built, image = run.job, run.recorded.record_of(run.job.cell.id), None
    if built and job.test.image == "builder":
        image = built.built_with.image
    elif earlier := _earlier_record(run):
        image = earlier.image
    log, network = run.context.log(job.id), job.test.container.network
    choice, shared = image_choice(job), job.cell.shared
    return builder_of(run.context, run.plan, choice, shared, log, network=network, recorded_image=image)


def _sources_of(run: TestRun) -> Sources:
    """Return the job's sources.

    An input behind a token that only builds get is left out. So are the patches then, which may change it.
    """
    plan, shared = run.plan, run.job.cell.shared
    tokens = (None, *run.job.secrets)
    checkouts = tuple(each for each in shared.checkouts if each.token in tokens)
    downloads = tuple(each for each in shared.downloads if each.token in tokens)
    patches = []
    if (checkouts, downloads) == (shared.checkouts, shared.downloads):
        patches = [Patch.read(name, plan.path(name)) for name in shared.patches]
    return Sources(run.context, run.source, Fetched(checkouts, downloads, plan), patches)
