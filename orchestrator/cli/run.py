from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from orchestrator.cli import options
from orchestrator.cli.test import emulate_option
from orchestrator.support.errors import InputError


@click.command("run")
@click.argument(
    "job_name", metavar="JOB", shell_complete=options.completing(lambda plan: (job.id for job in plan.jobs))
)
@options.matrix_option
@options.only_option
@options.output_option
@options.engine_option
@options.shard_option
@options.from_option
@emulate_option
@options.refresh_option
@options.no_cache_option
@options.dry_run_option
@click.option("--shell", is_flag=True, help="Open a shell in the job's environment instead.")
@click.option("--upload", is_flag=True, envvar="ROCWHEEL_UPLOAD", help="Let the publish job really publish.")
def command(job_name: str, matrix_file: Path, only: tuple[str, ...], dry_run: bool, **settings: Any) -> int:
    """Do what one CI job does, after the jobs that it needs.

    JOB is an id from `rocwheel list`, or the name that the CI page shows.

    \b
    Examples:
      rocwheel run build-rocm7.2
      rocwheel run test-cp312-rocm7.2 --shell
      rocwheel run test-cp312-rocm7.2 --from ~/Downloads/run-1234
    """
    from orchestrator.ci.names import job_for
    from orchestrator.matrix.plan import TestJob
    from orchestrator.testing.emulator.jobs import on_emulator

    whole = options.plan_from(matrix_file)
    plan, job = whole.only(only), job_for(whole, job_name)
    job = replace(job, cells=tuple(cell for cell in job.cells if cell in plan.cells))
    if not job.cells:
        raise InputError(f"--only leaves none of the cells of {job.id}.", "`rocwheel list` shows the cells.")
    if settings["shell"] and job.stage == "publish":
        raise InputError("The publish job runs on this machine, so it has no shell.", "Leave out --shell.")
    if settings["shard"] and job.stage != "build":
        raise InputError(f"--shard is for build jobs, and {job.id} is not one.", "Leave it out.")
    if settings["emulate"] is not None:
        if not isinstance(job, TestJob):
            raise InputError(f"--emulate is for test jobs, and {job.id} is not one.", "Leave it out.")
        [job] = on_emulator([job], settings["emulate"])
    jobs = [job] if settings["from_folder"] else plan.with_needs(job)
    if job.stage == "publish":
        # --only chooses wheels. Each of those must still have passed all of its tests.
        plan = replace(whole, cells=plan.cells)
    return options.run_or_describe(plan, jobs, dry_run, settings)
