from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from orchestrator.cli.options import engine_option, matrix_option

if TYPE_CHECKING:
    from orchestrator.sandbox.choice import EngineName


@click.command("init")
@matrix_option
@click.option(
    "--builder",
    type=click.Choice(["manylinux", "portable", "host"], case_sensitive=False),
    metavar="NAME",
    help="manylinux, portable or host. Default: manylinux if an engine and its registry answer, "
    "else portable.",
)
@click.option("--python", metavar="A,B", help="The Pythons. Default: those that the project supports.")
@click.option("--rocm", metavar="A,B", help="The versions of ROCm. Default: 7.2, or the host's own.")
@click.option("--gpu-targets", metavar="A,B", help="The GPUs, or none. Default: the project's, or the usual.")
@click.option(
    "--torch",
    metavar="PLACE",
    help="Where torch comes from: a folder of wheels, an index, or builder. Default: PyTorch's index.",
)
@click.option("--no-probe", is_flag=True, help="Only read the project's files, and run none of them.")
@engine_option
@click.option("--force", is_flag=True, help="Replace the files if they exist.")
@click.option(
    "--schema", "only_schema", is_flag=True, help="Only renew the editors' schema, as after an upgrade."
)
def command(
    matrix_file: Path,
    builder: str | None,
    python: str | None,
    rocm: str | None,
    gpu_targets: str | None,
    torch: str | None,
    no_probe: bool,
    engine: "EngineName",
    force: bool,
    only_schema: bool,
) -> None:
    """Write a matrix file for the project in this folder.

    It runs the project's build code in the builder, with no real compiles, to learn which settings it needs.

    \b
    Examples:
      rocwheel init
      rocwheel init --builder portable --python 3.12 --gpu-targets gfx942,gfx950
      rocwheel init -m ci/wheels.yaml --force
    """
    from orchestrator.init import initialise, write_schema
    from orchestrator.init.options import InitOptions, checked_torch_place

    if only_schema:
        write_schema(matrix_file, replace=True)
    else:
        options = InitOptions.parse(python, rocm, gpu_targets)
        options = replace(options, torch=checked_torch_place(torch), probes=not no_probe, engine=engine)
        initialise(Path.cwd(), matrix_file, builder, force=force, options=options)
