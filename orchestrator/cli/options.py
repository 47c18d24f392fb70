"""Options that several commands share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orchestrator.support.errors import InputError, RocwheelError

if TYPE_CHECKING:
    from orchestrator.build.shards.exchange import Shard
    from orchestrator.matrix.plan import Job, Plan


def completing(choices: Callable[["Plan"], Iterable[str]]) -> Callable[..., list[str]]:
    """Return a shell completer that offers choices from the matrix file on the command line."""

    def complete(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
        try:
            plan = plan_from(context.params.get("matrix_file") or Path("rocwheel.yaml"))
        except RocwheelError:
            return []
        return [choice for choice in dict.fromkeys(choices(plan)) if choice.startswith(typed)]

    return complete


matrix_option = click.option(
    "-m",
    "--matrix",
    "matrix_file",
    type=click.Path(path_type=Path),
    default=Path("rocwheel.yaml"),
    metavar="FILE",
    help="The matrix file.  [default: rocwheel.yaml]",
)
only_option = click.option(
    "--only",
    multiple=True,
    metavar="FILTER",
    shell_complete=completing(lambda plan: (cell.id for cell in plan.cells)),
    help="A glob on the cell's id, or AXIS=VALUE. May repeat.",
)
output_option = click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, file_okay=False),
    default=Path("wheelhouse"),
    metavar="DIR",
    help="Where wheels and the manifest are kept.  [default: wheelhouse]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would be done, and do nothing.")
engine_option = click.option(
    "--engine",
    type=click.Choice(["auto", "docker", "bubblewrap", "none"]),
    default="auto",
    envvar="ROCWHEEL_ENGINE",
    metavar="NAME",
    help="Where commands run: docker, bubblewrap, none, or auto, which takes the first of these that works.  "
    "[default: auto]",
)
refresh_option = click.option("--refresh", is_flag=True, help="Resolve requirements again.")
no_cache_option = click.option(
    "--no-cache", is_flag=True, envvar="ROCWHEEL_NO_CACHE", help="Reuse no compiled object and no step."
)
from_option = click.option(
    "--from",
    "from_folder",
    type=click.Path(path_type=Path, exists=True, file_okay=False),
    metavar="DIR",
    help="A CI run's downloaded artifacts: use its wheels, shards, image and requirements.",
)


def _shard(_context: click.Context, _option: click.Parameter, text: str | None) -> "Shard | None":
    if text is None:
        return None
    from orchestrator.build.shards.exchange import Shard

    number, _, count = (part.strip() for part in text.partition("/"))
    if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count)):
        raise InputError(f"--shard is `{text}`.", "Write I/N with I from 1 to N, such as 2/4.")
    return Shard(int(number), int(count))


shard_option = click.option(
    "--shard",
    metavar="I/N",
    callback=_shard,
    help="Compile only the I-th of N shares, and leave the objects for a later build. It makes no wheel.",
)


def plan_from(matrix_file: Path, only: Sequence[str] = ()) -> "Plan":
    from orchestrator.builders.portable.limits import check_targets
    from orchestrator.matrix.document import MatrixError
    from orchestrator.matrix.loading import load_plan, located

    plan = load_plan(matrix_file)
    try:
        for cell in plan.cells:
            check_targets(cell)
    except MatrixError as failure:
        raise located(matrix_file, failure) from None
    return plan.only(only)


def run_or_describe(plan: "Plan", jobs: Sequence["Job"], dry_run: bool, settings: Mapping[str, Any]) -> int:
    """Run the jobs, or describe them in a dry run. `settings` holds the fields of `RunOptions`."""
    from orchestrator.run.dry_run import describe
    from orchestrator.run.early_checks import check_jobs
    from orchestrator.run.jobs import run_jobs
    from orchestrator.run.options import RunOptions

    if not dry_run:
        return run_jobs(plan, jobs, RunOptions(**settings))
    check_jobs(plan, jobs)
    describe(plan, jobs)
    return 0
