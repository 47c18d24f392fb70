"""Runs jobs in the order of their needs, and gives the exit status."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from orchestrator.build.failed import KeptFailure, open_shell_in_failure
from orchestrator.build.job import build_wheels, open_build_shell
from orchestrator.build.report import BuildReport
from orchestrator.build.shard_job import build_shard
from orchestrator.build.shards import archive
from orchestrator.build.shards.exchange import Exchange
from orchestrator.build.tools import BuildTools
from orchestrator.builders.choice import engine_for, image_choice
from orchestrator.cache import Cache
from orchestrator.cache.cleaning import remove_leftovers, trim
from orchestrator.cache.store import cache_limit, cache_root
from orchestrator.environment.context import JobContext
from orchestrator.environment.failures import as_user_error
from orchestrator.inputs.origins import Origins
from orchestrator.matrix.document import MatrixError
from orchestrator.matrix.loading import located
from orchestrator.matrix.plan import BuildJob, Job, Plan, TestJob
from orchestrator.matrix.settings import Builder
from orchestrator.run import summary
from orchestrator.run.early_checks import check_jobs
from orchestrator.run.options import RunOptions
from orchestrator.run.outcome import Failure, Outcome, failures_of
from orchestrator.sandbox.choice import Engines
from orchestrator.sandbox.images.archives import drop_unused_archives
from orchestrator.sandbox.secrets import read_secrets
from orchestrator.sandbox.shell import Deadline
from orchestrator.support import cancellation, console
from orchestrator.support.capacity import Capacity, job_slots
from orchestrator.support.ci_services import current_service
from orchestrator.support.errors import RocwheelError, WorkError
from orchestrator.support.parallel import parallel_map
from orchestrator.testing.emulator.choice import choose_gpu
from orchestrator.testing.emulator.jobs import builders_with_emulator
from orchestrator.testing.emulator.search import emulator_for_job
from orchestrator.testing.gpus import allot_gpus
from orchestrator.testing.job import TestRun, open_test_shell, run_tests
from orchestrator.testing.report import TestReport
from orchestrator.wheelhouse.folder import MANIFEST, Wheelhouse
from orchestrator.wheelhouse.manifest import Manifest, Origin


def run_jobs(plan: Plan, jobs: Sequence[Job], options: RunOptions) -> int:
    """Run the builds side by side, then the tests in turn, since they share the GPU, then publishing."""
    check_jobs(plan, jobs)
    started, limit = time.monotonic(), cache_limit()
    if current_service().has_log_commands and jobs:
        console.info(f"Repeat this job with: {options.command_line(plan, 'run', jobs[-1].id)}")
    with ExitStack() as cleanup:
        run = _Run(plan, options, cleanup)
        jobs = _skip_builds_if_untestable(run, jobs)
        builds = [job for job in jobs if isinstance(job, BuildJob)]
        run.prepare(jobs)
        if options.shell:
            return run.shell(jobs)
        outcomes = run.side_by_side(builds)
        for job in jobs:
            if isinstance(job, BuildJob):
                continue
            if _is_blocked(job, outcomes):
                run.pass_over(job)
            else:
                outcomes += run.side_by_side([job])
    if any(not step.skipped for outcome in outcomes for step in outcome.steps):
        trim(cache_root(), limit)
    summary.show(outcomes, plan, options, time.monotonic() - started)
    statuses = [failure.error.status for failure in failures_of(outcomes)]
    if not statuses:
        drop_unused_archives()
    return min(statuses, default=0)


@contextmanager
def build_tools(plan: Plan, job: BuildJob, options: RunOptions) -> Iterator[BuildTools]:
    """Yield what the job would work with, for a caller that makes no wheel."""
    with ExitStack() as cleanup:
        run = _Run(plan, replace(options, shell=True), cleanup)
        run.prepare([job])
        with run.building(job, Outcome(job)) as tools:
            yield tools


def _skip_builds_if_untestable(run: "_Run", jobs: Sequence[Job]) -> Sequence[Job]:
    """Return the jobs without the builds if this machine cannot run the test that they are for."""
    if not any(isinstance(job, BuildJob) for job in jobs):
        return jobs
    *needed, last = jobs
    for job in needed:
        if isinstance(job, TestJob) and job.test.gpu == "emulated":
            run.check_emulator(job)
    if isinstance(last, TestJob) and not run.can_test(last):
        return [job for job in jobs if not isinstance(job, BuildJob)]
    return jobs


def _is_blocked(job: Job, outcomes: Sequence[Outcome]) -> bool:
    failed = {failure.subject for failure in failures_of(outcomes)}
    if blockers := sorted(failed & {*job.needs, *(cell.id for cell in job.cells)}):
        console.warn(f"{job.id} is not run, because {', '.join(blockers)} failed.")
    return bool(blockers)


class _Run:
    def __init__(self, plan: Plan, options: RunOptions, cleanup: ExitStack) -> None:
        self._plan, self._options, self._cleanup = plan, options, cleanup
        self._started = time.time()
        self._capacity = Capacity(job_slots())
        self._wheel_names: dict[str, tuple[str, str]] = {}
        self._wheelhouse = Wheelhouse(options.output.absolute(), plan.file)
        self._engines = Engines(options.engine)
        self._origins = Origins(plan, self._wheelhouse, options.from_folder)
        self._built_from: dict[str, Origin] = {}
        self._recorded = Manifest()
        self._refusals: dict[str, RocwheelError] = {}
        self._slots_folder = Path()
        cleanup.enter_context(cancellation.stopped_by(self._engines.cancel))

    def can_test(self, job: TestJob) -> bool:
        """Return whether the job can run here. A refusal is kept, and the job then fails with it."""
        try:
            allot_gpus(job, engine_for(image_choice(job), self._engines), job.cell.settings.gpu_targets)
            if job.test.gpu == "emulated":
                self.check_emulator(job)
        except RocwheelError as refusal:
            self._refusals[job.id] = refusal
        return job.id not in self._refusals

    def check_emulator(self, job: TestJob) -> None:
        settings = job.cell.settings
        with self._context(job, image_choice(job), job.test.timeout_minutes) as context:
            builders = builders_with_emulator(self._plan, job, context, self._recorded)
            emulator = emulator_for_job(builders, context, context.log(job.id))
            choose_gpu(emulator, job.test, settings.gpu_targets)

    def prepare(self, jobs: Sequence[Job]) -> None:
        """Read the sources and choose the engines, and only then touch the wheelhouse."""
        builds = [job for job in jobs if isinstance(job, BuildJob)]
        for job in builds:
            self._built_from |= {cell.id: self._origins.of(cell.id) for cell in job.cells}
            engine_for(job.shared.builder, self._engines)
        self._wheelhouse.check_are_ours(cell.id for job in jobs for cell in job.cells)
        if folder := self._options.from_folder:
            # A build job's folder may hold only shards, or nothing if all of those were lost.
            is_for_shards = any(job.shared.shards > 1 for job in builds) or archive.archives_under([folder])
            if not (builds and is_for_shards) or any(folder.rglob(MANIFEST)):
                self._recorded = self._wheelhouse.take_from(folder)
        tested = [job.cell for job in jobs if isinstance(job, TestJob) and job.id not in self._refusals]
        self._origins.check_before_testing([cell for cell in tested if cell.id not in self._built_from])
        remove_leftovers(cache_root())
        if builds:
            self._slots_folder = self._cleanup.enter_context(Cache().scratch())
            for number in range(self._capacity.slots):
                (self._slots_folder / str(number)).touch()
        if builds and not self._options.shell and not self._options.shard:
            self._wheelhouse.begin([cell.id for job in builds for cell in job.cells])

    def side_by_side(self, jobs: Sequence[Job]) -> list[Outcome]:
        return parallel_map(self._run, jobs, limit=self._capacity.slots)

    def pass_over(self, job: Job) -> None:
        if isinstance(job, TestJob):
            report = TestReport(job, self._wheelhouse)
            report.withdraw_last_run()
            report.write_down(WorkError("The build of its wheel failed."))

    def shell(self, jobs: Sequence[Job]) -> int:
        *needed, job = jobs
        if needed and (status := run_jobs(self._plan, needed, replace(self._options, shell=False))):
            return status
        try:
            if isinstance(job, BuildJob):
                with self.building(job, Outcome(job)) as tools:
                    if self._options.inspect:
                        return open_shell_in_failure(tools.workspaces[job.cells[0]], tools.context)
                    return open_build_shell(job, tools)
            assert isinstance(job, TestJob)
            with self._testing(job, TestReport(job, self._wheelhouse), Outcome(job)) as test_run:
                return open_test_shell(test_run)
        except MatrixError as failure:
            raise located(self._plan.file, failure) from None

    def _run(self, job: Job) -> Outcome:
        outcome = Outcome(job)
        try:
            if isinstance(job, BuildJob) and self._options.shard:
                with self._capacity.job(), self.building(job, outcome) as tools:
                    build_shard(job, self._options.shard, tools, outcome.compiles)
            elif isinstance(job, BuildJob):
                self._build(job, outcome)
            elif isinstance(job, TestJob):
                self._test(job, outcome)
            else:
                # Imported late, since only this job needs it.
                from orchestrator.publish.job import publish

                options = self._options
                publish(self._plan, self._wheelhouse, upload=options.upload, from_folder=options.from_folder)
        except (RocwheelError, OSError) as raised:
            outcome.failures.append(Failure(job.id, as_user_error(raised, self._plan), ("run", job.id)))
        return outcome

    def _build(self, job: BuildJob, outcome: Outcome) -> None:
        source = self._origins.source(job.shared.project)
        report = BuildReport(
            self._plan, source, self._built_from, self._wheelhouse, self._started, self._wheel_names
        )
        try:
            with self._capacity.job(), self.building(job, outcome) as tools:
                build_wheels(job, tools, report)
        except (RocwheelError, OSError) as raised:
            report.fail_the_rest(job.cells, as_user_error(raised, self._plan).cause)
            raise
        finally:
            outcome.wheels, outcome.compiles = report.wheels, report.compiles
            for cell_id, error in report.failures.items():
                kept = report.kept.get(cell_id, KeptFailure())
                outcome.failures.append(Failure(cell_id, error, ("build", "--only", cell_id), kept))

    def _test(self, job: TestJob, outcome: Outcome) -> None:
        report = TestReport(job, self._wheelhouse)
        report.withdraw_last_run()
        try:
            with self._testing(job, report, outcome) as test_run:
                run_tests(test_run)
        except (RocwheelError, OSError) as raised:
            outcome.tests = report.write_down(as_user_error(raised, self._plan))
            raise
        outcome.tests = report.write_down(None)

    @contextmanager
    def building(self, job: BuildJob, outcome: Outcome) -> Iterator[BuildTools]:
        shared = job.shared
        with self._context(job, shared.builder, shared.timeout_minutes) as context:
            context.cleanup.callback(context.log(job.id).show_in_ci, f"{job.id}: set-up")
            outcome.steps = context.steps.runs
            source = self._origins.source(shared.project)
            places = [self._wheelhouse.root / archive.FOLDER, *filter(None, [self._options.from_folder])]
            exchange = Exchange(context, job.id, source.epoch, self._options.shard, places)
            outcome.shards = exchange.reports
            yield BuildTools(self._plan, job, context, source, self._recorded, exchange)

    @contextmanager
    def _testing(self, job: TestJob, report: TestReport, outcome: Outcome) -> Iterator[TestRun]:
        if job.id in self._refusals:
            raise self._refusals[job.id]
        with self._context(job, image_choice(job), job.test.timeout_minutes) as context:
            context.cleanup.callback(context.log(job.id).show_in_ci, job.id)
            outcome.steps = context.steps.runs
            source = self._origins.source(job.cell.settings.project)
            yield TestRun(self._plan, job, context, source, report, self._recorded, self._options.from_folder)

    @contextmanager
    def _context(self, job: Job, builder: Builder, minutes: float) -> Iterator[JobContext]:
        shard = self._options.shard
        with Cache() as cache, ExitStack() as cleanup:
            yield JobContext(
                paths=self._plan,
                project=self._plan.path(job.cells[0].settings.project),
                engine=engine_for(builder, self._engines),
                cache=cache,
                wheelhouse=self._wheelhouse,
                deadline=Deadline(minutes, f"{job.stage}.timeout-minutes"),
                secrets=read_secrets(job.secrets, self._plan.path(".")),
                refresh=self._options.refresh,
                no_cache=self._options.no_cache,
                capacity=self._capacity,
                compiler_slots=self._slots_folder,
                cleanup=cleanup,
                log_suffix=f"-shard-{shard.number}" if shard else "",
            )
