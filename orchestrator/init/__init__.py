"""`rocwheel init`: from a project's own files to a matrix file that builds it."""

import os
import shlex
from dataclasses import replace
from pathlib import Path

from orchestrator.init.builder import choose_builder
from orchestrator.init.findings import examine
from orchestrator.init.options import InitOptions
from orchestrator.init.probe import probe
from orchestrator.init.proposal import Proposal
from orchestrator.init.rendering import render
from orchestrator.init.warnings import warnings_about
from orchestrator.matrix.loading import DEFAULT_FILE
from orchestrator.matrix.schema import SCHEMA_FILE
from orchestrator.support import console, files
from orchestrator.support.errors import InputError


def initialise(
    project: Path,
    matrix_file: Path,
    builder_name: str | None,
    *,
    force: bool,
    options: InitOptions | None = None,
) -> None:
    if matrix_file.is_dir():
        raise InputError(f"{matrix_file} is a folder.", f"Name a file: -m {matrix_file / DEFAULT_FILE}")
    if os.path.lexists(matrix_file) and not force:
        raise InputError(
            f"{matrix_file} exists already.", "Add --force to replace it, or name another with -m."
        )
    options = options or InitOptions()
    found = examine(project, options.pythons)
    folder = matrix_file.absolute().parent.resolve()
    proposal = Proposal(found, choose_builder(builder_name, rocms=options.rocms), options, folder)
    console.info(f"Found {found}.")
    if proposal.builder.reason:
        console.info(proposal.builder.reason)
    if options.probes:
        console.info(
            "To learn what the build needs, this now runs the project's code in the builder, on a copy. "
            "With --no-probe, it only reads files."
        )
        proposal = replace(proposal, probed=probe(proposal, project))
    warnings = warnings_about(proposal)
    text = render(proposal, warnings, os.path.relpath(project, folder))
    files.write_text(matrix_file, text)
    console.result(f"wrote {matrix_file}")
    write_schema(matrix_file, replace=force)
    for warning in warnings:
        if warning.is_printed:
            console.warn(warning.text)
    if proposal.probed.logs and any(warning.is_printed for warning in warnings):
        console.info(f"The logs of the trial builds are in {proposal.probed.logs}")
    if warnings:
        console.info(f'Read the comments in {matrix_file} that start with "Check".')
    option = "" if matrix_file == Path(DEFAULT_FILE) else f" -m {shlex.quote(str(matrix_file))}"
    console.info(
        f"Next: `rocwheel build{option}` makes the wheels, `rocwheel generate{option}` the workflows."
    )


def write_schema(matrix_file: Path, *, replace: bool) -> None:
    """Beside the matrix file, so that its first line holds in every clone and needs no network."""
    path = matrix_file.parent / SCHEMA_FILE.name
    if replace or not os.path.lexists(path):
        files.write_text(path, SCHEMA_FILE.read_text(encoding="utf-8"))
        console.result(f"wrote {path}")
    else:
        console.result(f"kept {path}")
