"""Calls a project's PEP 517 backend, and finds the wheel that a build has made."""

import json
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from orchestrator.build.settings import CompileSettings
from orchestrator.inputs.pyproject import BuildSystem, read_build_system
from orchestrator.python.requirements import Requirements
from orchestrator.python.torch.choice import with_torch
from orchestrator.python.venv import Venv
from orchestrator.sandbox.base import Word
from orchestrator.sandbox.shell import Shell
from orchestrator.support.errors import WorkError


def install_for_backend(
    venv: Venv, shell: Shell, settings: CompileSettings, installed: Requirements, through: Sequence[Word]
) -> None:
    """Install what more the backend needs. `through` are the words that come before each call of it."""
    if not settings.gets_declared_requirements:
        return
    system = _build_system(venv, shell)
    declared = with_torch(system.requires, settings.torch)
    _install_too(venv, installed, [each for each in declared if each not in installed.listed])
    answer = venv.folder.with_name("requires.json")
    command = [*through, *_caller(system, venv, shell, settings), "requires", answer]
    shell.run(command, system.backend, shown=f"{system.backend}: get_requires_for_build_wheel")
    _install_too(venv, installed, json.loads(answer.read_text()))


def build_with_backend(
    venv: Venv, shell: Shell, settings: CompileSettings, out: Path, through: Sequence[Word]
) -> None:
    """Have the backend build a wheel of the shell's folder into `out`."""
    system = _build_system(venv, shell)
    command = [*through, *_caller(system, venv, shell, settings), "build", out]
    shell.run(command, "The build", shown=f"{system.backend}: build_wheel")


def _build_system(venv: Venv, shell: Shell) -> BuildSystem:
    # It is read from the cell's copy, because `before` may have written it.
    return read_build_system(Path(shell.cwd), venv.environment.context.project) or BuildSystem()


def _install_too(venv: Venv, installed: Requirements, further: list[str]) -> None:
    if further:
        context = venv.environment.context
        listed, pins = [*installed.listed, *further], installed.cached_pins(context)
        venv.install(Requirements.of(context, listed, pins, recorded=installed.recorded))


def _caller(system: BuildSystem, venv: Venv, shell: Shell, settings: CompileSettings) -> list[Word]:
    config: dict[str, str | list[str]] = {}
    for name, value in settings.config_settings.items():
        if isinstance(value, str):
            config[name] = shell.filled(value)
        else:
            config[name] = [shell.filled(item) for item in value]
    program = venv.environment.tools.file("backend_process.py")
    return [venv.python, program, system.backend, json.dumps(system.backend_path), json.dumps(config)]


def only_wheel(folder: Path, maker: str) -> Path:
    """Return the one wheel in the folder. `maker` says, for a message, what should have left it there."""
    wheels = sorted(folder.glob("*.whl"))
    if not wheels:
        raise WorkError(f"{maker} left no wheel.", "It must leave exactly one in {out}.")
    if len(wheels) > 1:
        cause = f"{maker} left {len(wheels)} wheels ({', '.join(wheel.name for wheel in wheels)})."
        raise WorkError(cause, "It must leave exactly one in {out}.")
    [wheel] = wheels
    try:
        parse_wheel_filename(wheel.name)
    except InvalidWheelFilename as failure:
        cause = f"{maker} left a misnamed wheel: {failure}."
        raise WorkError(cause, "Let a build backend name it.") from None
    if wheel.is_symlink():
        raise WorkError(f"{maker} left a link in place of {wheel.name}.", "Copy the wheel instead.")
    return wheel
