import shlex
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click

from orchestrator.cli.options import json_option
from orchestrator.doctor.check import Check
from orchestrator.support import console
from orchestrator.support.errors import InputError


@click.command("doctor")
@click.argument("wheel", metavar="[WHEEL]", required=False, type=click.Path(path_type=Path, readable=False))
@click.option(
    "--python",
    metavar="PATH",
    help="The Python, or the environment, that would run WHEEL. Default: the active one, else rocwheel's.",
)
@json_option
def command(wheel: Path | None, python: str | None, as_json: bool) -> int:
    """Check this machine, or whether it can run a wheel.

    With WHEEL, holds the GPUs, ROCm, glibc, Python, torch and the device permissions against that wheel.
    The status is 1 if the machine cannot run it.

    Without, checks the engines, disk, memory and GPUs, and shows the `docker run` flags that give a
    container the same GPUs. The status is then 0 whatever it finds.

    \b
    Examples:
      rocwheel doctor
      rocwheel doctor ~/Downloads/myproject-*.whl --python .venv
      ROCR_VISIBLE_DEVICES=1 rocwheel doctor --json
    """
    if wheel:
        return _for_wheel(wheel, python, as_json)
    if python:
        raise InputError("--python goes with a wheel.", "Run `rocwheel doctor WHEEL --python PATH`.")
    _for_runner(as_json)
    return 0


def _for_wheel(wheel: Path, python: str | None, as_json: bool) -> int:
    from orchestrator.doctor.wheel import examine_for

    checks = examine_for(wheel, python)
    can_run = all(check.status != "problem" for check in checks)
    if as_json:
        console.result_json({"wheel": wheel.name, "ok": can_run, "checks": list(map(asdict, checks))})
    else:
        _show(checks)
        console.result(f"\nThis machine {'can' if can_run else 'cannot'} run {wheel.name}.")
    return 0 if can_run else 1


def _for_runner(as_json: bool) -> None:
    from orchestrator.doctor.runner import examine
    from orchestrator.gpu.allocation import docker_flags

    report = examine()
    flags = docker_flags(report.access)
    if as_json:
        devices = [node for _, node in report.access.devices]
        console.result_json(
            {
                "gpus": [asdict(gpu) for gpu in report.gpus],
                "container": {"devices": devices, "groups": report.access.groups, "flags": flags},
                "checks": [asdict(check) for check in report.checks],
            }
        )
        return
    _show(report.checks)
    if flags:
        console.result(f"\nThe same GPUs by hand:\n  docker run {shlex.join(flags)} IMAGE")


def _show(checks: Sequence[Check]) -> None:
    marks = {"ok": "✓", "note": "-", "problem": "✗"}
    rows = []
    for check in checks:
        fix = f"\n→ {check.fix}" if check.fix else ""
        rows.append((marks[check.status], check.name, check.detail + fix))
    console.table(("", "", ""), rows)
