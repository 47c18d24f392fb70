from dataclasses import replace
from pathlib import Path

import click

from orchestrator.cli.options import matrix_option, only_option, output_option, plan_from
from orchestrator.support import console


@click.command("publish")
@matrix_option
@only_option
@output_option
@click.option(
    "--index",
    "folder",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="Write a static index here, instead of to the matrix's destinations.",
)
@click.option("--allow-stubs", is_flag=True, help="Accept wheels that were linked against a stub.")
@click.option("--allow-dirty", is_flag=True, help="Accept wheels that were built with uncommitted changes.")
@click.option(
    "--upload",
    is_flag=True,
    envvar="ROCWHEEL_UPLOAD",
    help="Really publish, as ROCWHEEL_UPLOAD=1 does. Without it, publishing is a dry run.",
)
def command(
    matrix_file: Path,
    only: tuple[str, ...],
    output: Path,
    folder: Path | None,
    allow_stubs: bool,
    allow_dirty: bool,
    upload: bool,
) -> None:
    """Check the built wheels as a set, then publish them.

    \b
    Examples:
      rocwheel publish                          a dry run
      rocwheel publish --upload                 to the matrix's destinations
      rocwheel publish --index site --upload    to a static index in site/
    """
    from orchestrator.matrix.publishing import Publish
    from orchestrator.publish.job import publish
    from orchestrator.wheelhouse import evidence
    from orchestrator.wheelhouse.folder import Wheelhouse

    plan = plan_from(matrix_file)
    settings = plan.publish
    if settings:
        allow_stubs |= settings.allow_stubs
        allow_dirty |= settings.allow_dirty
    if folder:
        check_tag = settings is None or settings.check_tag
        settings = Publish.model_validate({"index": str(folder.absolute()), "check-tag": check_tag})
    if settings:
        settings = settings.model_copy(update={"allow_stubs": allow_stubs, "allow_dirty": allow_dirty})
    # --only chooses wheels. Each of those must still have passed all of its tests.
    cells, wheelhouse = plan.only(only).cells, Wheelhouse(output, plan.file)
    sent = [cell.id for cell in cells if settings and settings.takes(cell.axes)]
    if rows := evidence.evidence_rows(wheelhouse.read(), sent):
        console.table(evidence.HEADER, rows)
        console.result("")
    publish(replace(plan, cells=cells, publish=settings), wheelhouse, upload=upload)
