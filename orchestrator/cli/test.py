import shlex
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from orchestrator.cli import options
from orchestrator.support.errors import InputError

emulate_option = click.option(
    "--emulate", metavar="TARGET", help="Test on this AMD GPU of the emulator rocjitsu, such as gfx942."
)


_ONLY_WITH_A_WHEEL = ("requires", "min_kernels", "timeout_minutes")
_ONLY_WITH_A_MATRIX = ("matrix_file", "only", "from_folder")
_EXAMPLE = "rocwheel test dist/NAME.whl -- python check.py"


@click.command("test")
@click.argument("wheel", required=False, type=click.Path(path_type=Path))
@click.argument("words", metavar="[-- COMMAND]", nargs=-1)
@options.matrix_option
@options.only_option
@options.output_option
@options.engine_option
@options.from_option
@emulate_option
@options.refresh_option
@options.dry_run_option
@click.option(
    "--requires", multiple=True, metavar="PACKAGE", help="With WHEEL: install this too. May repeat."
)
@click.option("--min-kernels", metavar="N", help="With WHEEL: the kernels to launch, such as 12 or 80%.")
@click.option("--timeout-minutes", metavar="N", help="With WHEEL: the time limit.  [default: 60]")
def command(wheel: Path | None, words: tuple[str, ...], dry_run: bool, **settings: Any) -> int:
    """Test the built wheels on a real or an emulated GPU.

    Each wheel that the manifest vouches for is installed into a fresh environment. Nothing is built.

    With WHEEL, COMMAND tests that wheel in the current folder, and no matrix file is read.

    \b
    Examples:
      rocwheel test
      ROCR_VISIBLE_DEVICES=1 rocwheel test --only python=3.12
      rocwheel test --emulate gfx942
      rocwheel test --from ~/Downloads/run-1234
      rocwheel test dist/NAME.whl --requires pytest -- pytest tests
    """
    keys = {name.replace("_", "-"): settings.pop(name) for name in _ONLY_WITH_A_WHEEL}
    matrix_file, only = settings.pop("matrix_file"), settings.pop("only")
    if wheel is None:
        _refuse(
            _ONLY_WITH_A_WHEEL, "is for a wheel that you name", "Set that key under `test` in the matrix."
        )
        return _test_matrix(matrix_file, only, dry_run, settings)
    _refuse(_ONLY_WITH_A_MATRIX, "is for a matrix file's jobs", "Leave it out, or do not name a wheel.")
    return _test_wheel(wheel, words, keys, dry_run, settings)


def _refuse(names: tuple[str, ...], cause: str, hint: str) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        if option.name in names and context.get_parameter_source(option.name) == ParameterSource.COMMANDLINE:
            raise InputError(f"{option.opts[-1]} {cause}.", hint)


def _test_wheel(
    wheel: Path, words: tuple[str, ...], keys: dict[str, Any], dry_run: bool, settings: dict[str, Any]
) -> int:
    from orchestrator.run.options import RunOptions
    from orchestrator.run.single_wheel import run_on_wheel

    if wheel.suffix != ".whl":
        hint = f"Write it as `{_EXAMPLE}`. To run one job of the matrix, use `rocwheel run JOB`."
        raise InputError(f"{wheel} is not a wheel.", hint)
    if not "".join(words).strip():
        raise InputError(f"There is no command to test {wheel.name} with.", f"Write it as `{_EXAMPLE}`.")
    if words[0].endswith(".whl"):
        raise InputError(f"{words[0]} is a second wheel.", "Name one, and add any other with --requires.")
    given = {name: value for name, value in keys.items() if value is not None}
    # One word is a script, as in a matrix file. Several have been through the caller's shell already.
    given["command"] = words[0] if len(words) == 1 else shlex.join(words)
    return run_on_wheel(wheel, given, RunOptions(**settings), dry_run=dry_run)


def _test_matrix(matrix_file: Path, only: tuple[str, ...], dry_run: bool, settings: dict[str, Any]) -> int:
    plan = options.plan_from(matrix_file, only)
    jobs = plan.jobs_of("test")
    if not jobs:
        for_filters = f" for {' and '.join(only)}" if only else ""
        cause = f"{matrix_file} has no test job{for_filters}."
        example = 'test: {command: "pytest {project}/tests", requires: [pytest]}'
        raise InputError(cause, f"`rocwheel list` shows the jobs. To add tests, write `{example}`.")
    if settings["emulate"] is not None:
        from orchestrator.testing.emulator.jobs import on_emulator

        jobs = on_emulator(jobs, settings["emulate"])
    return options.run_or_describe(plan, jobs, dry_run, settings)
