from pathlib import Path
from typing import Any

import click

from orchestrator.cli import options
from orchestrator.support.errors import InputError


@click.command("build")
@options.matrix_option
@options.only_option
@click.option(
    "--gpu-targets",
    metavar="A,B",
    multiple=True,
    help="Build for these of the matrix's targets only. Such a wheel cannot be published.",
)
@click.option(
    "--inspect", is_flag=True, help="Open a shell in the tree that one cell's failed build has left."
)
@options.output_option
@options.engine_option
@options.shard_option
@options.from_option
@options.refresh_option
@options.no_cache_option
@options.dry_run_option
def command(
    matrix_file: Path, only: tuple[str, ...], gpu_targets: tuple[str, ...], dry_run: bool, **settings: Any
) -> int:
    """Compile, repair, audit and smoke-test the matrix's wheels.

    \b
    Examples:
      rocwheel build
      rocwheel build --only python=3.12 --engine none
      rocwheel build --only python=3.12 --gpu-targets gfx942
      rocwheel build --shard 2/4
      rocwheel build -m matrices/release.yaml --only 'cp31?-rocm7.2*' --dry-run
    """
    plan = options.plan_from(matrix_file, only)
    if settings["inspect"]:
        if len(plan.cells) != 1:
            raise InputError("--inspect opens the tree of one cell.", "Choose the cell with --only.")
        settings["shell"] = True
    if not gpu_targets:
        return options.run_or_describe(plan, plan.jobs_of("build"), dry_run, settings)
    from orchestrator.matrix.fewer_targets import builds_for_targets
    from orchestrator.rocm.targets import parse_targets

    wanted = parse_targets(gpu_targets)
    jobs = builds_for_targets(plan, wanted)
    return options.run_or_describe(plan, jobs, dry_run, {**settings, "gpu_targets": wanted})
