"""`rocwheel test WHEEL`: one test job for a wheel that no matrix file describes."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from orchestrator.builders.choice import engine_for, image_choice
from orchestrator.builders.portable.releases import releases
from orchestrator.cache import Cache
from orchestrator.environment.context import JobContext
from orchestrator.environment.failures import as_user_error
from orchestrator.inputs.source import read_source
from orchestrator.matrix.document import MatrixError, Table
from orchestrator.matrix.loading import DEFAULT_FILE
from orchestrator.matrix.model import validated
from orchestrator.matrix.plan import Cell, Plan, TestJob
from orchestrator.matrix.settings import CellSettings
from orchestrator.matrix.testing import TestSettings
from orchestrator.rocm import libraries, targets
from orchestrator.run import summary
from orchestrator.run.dry_run import describe
from orchestrator.run.options import RunOptions
from orchestrator.run.outcome import Failure, Outcome
from orchestrator.sandbox.choice import Engines
from orchestrator.sandbox.shell import Deadline
from orchestrator.support import cancellation, console, files
from orchestrator.support.emulator_files import rocm_roots
from orchestrator.support.errors import InputError, RocwheelError
from orchestrator.testing.emulator.jobs import on_emulator
from orchestrator.testing.job import TestRun, run_tests
from orchestrator.testing.probe import USUAL_SONAMES
from orchestrator.testing.report import TestReport
from orchestrator.wheel.audit import AuditPolicy, audit_wheel
from orchestrator.wheel.formats.metadata import WheelName, read_wheel_metadata
from orchestrator.wheel.report import WheelReport
from orchestrator.wheel.tags import serves_python
from orchestrator.wheelhouse.folder import Wheelhouse
from orchestrator.wheelhouse.manifest import Manifest, Provenance, WheelRecord

_PYTHONS = ("3.14", "3.13", "3.12", "3.11", "3.10", "3.9", "3.8", "3.15", "3.14t", "3.13t")


def run_on_wheel(wheel: Path, keys: Mapping[str, object], options: RunOptions, *, dry_run: bool) -> int:
    """Run the job whose `test` section has these keys in the current folder, and return the exit status."""
    started = time.monotonic()
    if options.engine == "auto":
        # The command is typed for this machine, and the wheel may need a newer glibc than a sandbox has.
        options = replace(options, engine="none")
    audit = audit_wheel(wheel, AuditPolicy())
    cell = _cell_for(wheel, audit, options)
    job = TestJob(id=f"test-{cell.id}", cells=(cell,), test=_test_settings(keys, options), test_axes={})
    if options.emulate is not None:
        [job] = on_emulator([job], options.emulate)
    plan = Plan(Path(DEFAULT_FILE), wheel.stem, (cell,), (job,), ci=None, publish=None)
    if dry_run:
        describe(plan, [job])
        return 0

    # A folder of its own keeps this wheel, which no build has checked, from those that may be published.
    options = replace(options, output=options.output / "tested" / wheel.stem, typed=tuple(sys.argv[1:]))
    wheelhouse = Wheelhouse(options.output.absolute())
    record = WheelRecord(
        cell=cell.id,
        path=f"wheel/{wheel.name}",
        sha256=files.sha256_of(wheel),
        status="ok",
        built_with=Provenance(gpu_targets=list(audit.runs_on)),
    )
    wheelhouse.commit(record, {f"wheel/{wheel.name}": wheel})
    outcome = _run(plan, job, wheelhouse, options)
    summary.show([outcome], plan, options, time.monotonic() - started)
    console.info(f"The log and the results are in {options.output}")
    return outcome.failures[0].error.status if outcome.failures else 0


def _run(plan: Plan, job: TestJob, wheelhouse: Wheelhouse, options: RunOptions) -> Outcome:
    outcome, report, engines = Outcome(job), TestReport(job, wheelhouse), Engines(options.engine)
    report.withdraw_last_run()
    failure = None
    try:
        with cancellation.stopped_by(engines.cancel), Cache() as cache, ExitStack() as cleanup:
            context = JobContext(
                paths=plan,
                project=Path.cwd(),
                engine=engine_for(image_choice(job), engines),
                cache=cache,
                wheelhouse=wheelhouse,
                deadline=Deadline(job.test.timeout_minutes, "--timeout-minutes"),
                secrets={},
                refresh=options.refresh,
                cleanup=cleanup,
            )
            outcome.steps = context.steps.runs
            no_sources = read_source(context.scratch(), [])
            run_tests(TestRun(plan, job, context, no_sources, report, Manifest(), None, Path.cwd()))
    except (RocwheelError, OSError) as raised:
        failure = as_user_error(raised, plan)
        outcome.failures.append(Failure(job.id, failure, repeat=()))
    outcome.tests = report.write_down(failure)
    return outcome


def _test_settings(keys: Mapping[str, object], options: RunOptions) -> TestSettings:
    here = {"source": str(Path.cwd()), "target": str(Path.cwd()), "writable": True}
    table = Table()
    table.update(keys, container={"mounts": [here]})
    if options.emulate is None:
        table["pass-env"] = ["HSA_OVERRIDE_GFX_VERSION", "HSA_XNACK"]
    try:
        return validated(TestSettings, table)
    except MatrixError as failure:
        raise InputError(failure.cause, failure.hint) from None


def _cell_for(wheel: Path, audit: WheelReport, options: RunOptions) -> Cell:
    axes = {"python": _python_for(wheel)}
    if audit.runs_on and all(map(targets.is_cuda, audit.runs_on)):
        axes["cuda"], builder = "", "host"
    else:
        axes["rocm"], builder = _runtime_for(wheel, audit, options)
    # The wheel's own targets go into its record, from where a test job takes them.
    settings = CellSettings.model_validate({"gpu-targets": "none", "builder": builder})
    return Cell(axes, settings, line=1, targets_line=1)


def _python_for(wheel: Path) -> str:
    """Return this Python's version if the wheel installs there, or else the newest that it does."""
    required = read_wheel_metadata(wheel).first("Requires-Python")
    try:
        allowed = SpecifierSet(required)
    except InvalidSpecifier:
        # Installers ignore such a demand too.
        allowed = SpecifierSet()
    for version in (f"3.{sys.version_info.minor}", *_PYTHONS):
        if serves_python(wheel, version) and f"{version.removesuffix('t')}.99" in allowed:
            return version
    raise InputError(
        f"No CPython from 3.8 to 3.15 can install {wheel.name}.", "Choose another of its wheels."
    )


def _runtime_for(wheel: Path, audit: WheelReport, options: RunOptions) -> tuple[str, str]:
    """Return the ROCm release, which may be empty, and the builder whose runtime the job gets."""
    sonames = [soname for soname in audit.requires if soname.startswith("libamdhip64.so.")]
    release = WheelName.parse(wheel.name).rocm_label or ""
    if sonames and not release:
        release = libraries.release_by_soname(sonames[0]) or str(libraries.major_version(sonames[0]))
    if options.engine == "none" and _machine_loads_one_of(sonames or USUAL_SONAMES):
        return release, "host"
    for portable in reversed(releases()):
        if not release or release.split(".")[0] == portable.name.split(".")[0]:
            console.info(f"The HIP runtime is that of the `portable` builder's ROCm {portable.name}.")
            return portable.name, "portable"
    # The wheel may bring its ROCm as a requirement.
    return release, "host"


def _machine_loads_one_of(sonames: Sequence[str]) -> bool:
    folders = [os.environ.get("LD_LIBRARY_PATH"), *(f"{root}/lib" for root in rocm_roots())]
    env = {**os.environ, "LD_LIBRARY_PATH": ":".join(filter(None, folders))}
    for soname in sonames:
        load = [sys.executable, "-Ic", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", soname]
        if subprocess.run(load, env=env, capture_output=True).returncode == 0:
            return True
    return False
