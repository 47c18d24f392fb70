"""Writes down what came of a test job, however it ends."""

from orchestrator.matrix.plan import TestJob, file_name
from orchestrator.support import files
from orchestrator.support.errors import RocwheelError
from orchestrator.testing.kernels.coverage import NOT_LAUNCHED_FILE, Coverage
from orchestrator.testing.results.cases import CommandRun, job_tally
from orchestrator.testing.results.junit import write_junit
from orchestrator.testing.results.overview import TestResults
from orchestrator.wheelhouse.folder import Wheelhouse
from orchestrator.wheelhouse.manifest import TestRecord


class TestReport:
    """What a test job has found so far. It is written down however the job ends."""

    def __init__(self, job: TestJob, wheelhouse: Wheelhouse) -> None:
        self._job, self._wheelhouse = job, wheelhouse
        self._junit = wheelhouse.test_results / f"{file_name(job.id)}.xml"
        self._kept_files = wheelhouse.artifacts / file_name(job.id)
        self._earlier_passes: list[TestRecord] = []
        self.record = TestRecord(status="failed", sha256="")
        self.commands: list[CommandRun] = []
        self.coverage: Coverage | None = None

    def withdraw_last_run(self) -> None:
        """Remove the last run's results, so that none is taken for this run's if this run is killed.

        Its passes on GPUs stay as evidence, within a record that says `failed` until this run has ended.
        """
        job, placeholder = self._job, None
        built = self._wheelhouse.read().record_of(job.cell.id)
        if built and (last := built.tests.get(job.id)):
            for earlier in (*last.other_gpus, last):
                if earlier.status == "passed" and _gpus_of(earlier):
                    self._earlier_passes.append(earlier.model_copy(update={"other_gpus": []}))
            if self._earlier_passes:
                placeholder = TestRecord(status="failed", sha256=last.sha256, other_gpus=self._earlier_passes)
        self._wheelhouse.record_test(job.cell.id, job.id, placeholder)
        files.remove(self._junit)
        files.remove(self._kept_files)

    def write_down(self, failure: RocwheelError | None) -> TestResults:
        job, record = self._job, self.record
        record.status = "failed" if failure else "passed"
        record.ran_on = ", ".join(record.gpus)
        properties = {"gpus": " ".join(record.gpus) or "none", "wheel-sha256": record.sha256}
        if emulated := record.emulated:
            record.ran_on = f"emulated {emulated.target} ({emulated.emulator})"
            properties |= {"gpus": f"emulated {emulated.target}", "emulator": emulated.emulator}
        if self.coverage:
            record.kernels = self.coverage.record()
            properties["kernels"] = f"{record.kernels.launched} of {record.kernels.total}"
            if names := self.coverage.not_launched():
                files.write_text(self._kept_files / NOT_LAUNCHED_FILE, "\n".join(names) + "\n")
        for earlier in self._earlier_passes:
            if earlier.sha256 == record.sha256 and _gpus_of(earlier) != _gpus_of(record):
                record.other_gpus.append(earlier)
        write_junit(self._junit, job.id, self.commands, failure, properties)
        if record.sha256:
            self._wheelhouse.record_test(job.cell.id, job.id, record)
        return TestResults(job_tally(self.commands), record.ran_on, record.kernels)


def _gpus_of(record: TestRecord) -> set[str]:
    if record.emulated:
        return {f"emulated {record.emulated.target}"}
    return set(record.gpus)
