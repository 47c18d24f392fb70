"""The install step: makes a test job's fresh environment, with the built wheel and no other copy of it."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.builders.packages import Package
from orchestrator.builders.prefixes import resolved
from orchestrator.environment.context import JobContext
from orchestrator.environment.job_environment import (
    EnvironmentSpec,
    JobEnvironment,
    open_environment,
    plain_path,
)
from orchestrator.environment.variables import UserVariables, with_toolchain
from orchestrator.gpu import masks
from orchestrator.matrix.plan import TestJob, scripts_for
from orchestrator.matrix.settings import Container
from orchestrator.python.requirements import Requirements
from orchestrator.python.torch.choice import CellTorch, torch_mounts
from orchestrator.python.torch.install import install_torch
from orchestrator.python.torch.runtimes import own_hip_runtimes
from orchestrator.python.venv import Venv
from orchestrator.sandbox.shell import Shell
from orchestrator.support.errors import MachineError
from orchestrator.testing.emulator.choice import EmulatedGpu
from orchestrator.testing.emulator.search import mountable
from orchestrator.testing.emulator.shell import mount_of, under_emulator, without_gpu_nodes
from orchestrator.testing.extras_and_groups import requirements_of_extras, requirements_of_groups
from orchestrator.testing.installed_wheel import add_observers
from orchestrator.testing.preflight import PreflightResult
from orchestrator.testing.shadowing import remove_shadows
from orchestrator.wheel.importable import dependencies_of, top_level_modules
from orchestrator.wheelhouse.manifest import TestRecord


@dataclass(frozen=True)
class ProjectFiles:
    copy: Path
    """A copy of the sources, which the job may keep."""
    project: Path
    """The project's path within the copy."""
    start: Path | None
    """A folder that has the same path in the sandbox. It takes the place of the project and of `start`."""


@dataclass(frozen=True)
class Installed:
    preflight: PreflightResult
    venv: Venv
    """Its shell starts in an empty folder."""
    places: dict[str, Path]
    """The path that each placeholder, such as `project`, stands for."""


def install(
    job: TestJob,
    context: JobContext,
    preflight: PreflightResult,
    sources: ProjectFiles,
    earlier: TestRecord | None,
    record: TestRecord,
) -> Installed:
    """Make the environment, and note in `record` what went into it.

    `earlier` is the job's record from the run that `--from` repeats.
    """
    settings, python = job.test, job.cell.python
    variables = _user_variables(job, context)
    emulated = preflight.emulated
    if emulated and context.engine.is_sealed:
        emulated = replace(emulated, emulator=mountable(emulated.emulator, context.cache))
    specs = earlier.conda if earlier and earlier.conda else settings.conda
    conda = resolved(specs, context.cache, refresh=context.refresh) if specs else []
    record.conda = [package.spec for package in conda]
    environment = _open(job, context, preflight, conda, emulated)
    places = _lay_out(environment, preflight, sources.copy, sources.project)

    shell = replace(environment.shell, cwd=environment.folder / "start", placeholders=places)
    if sources.start:
        here = str(sources.start)
        shell = replace(shell, cwd=here, placeholders={**places, "project": here})
    _check_mounts(shell, settings.container)
    for_setup = variables.added_to(environment.with_python_first(shell, python), python, context.secrets)
    for_setup.run_scripts(scripts_for(settings.setup, job.axes), "test.setup", as_root=True)
    # This comes after `setup`, which may have installed ROCm.
    environment = environment.surveyed(
        variables.added_to(shell, python, context.secrets), job.cell.accelerator
    )
    shell = variables.added_to(_with_libraries(shell, job, environment), python, context.secrets)

    # Installs start in the project, where `-r FILE` is.
    for_installs = replace(shell, cwd=shell.placeholders["project"])
    venv = Venv(environment, for_installs, python, environment.folder / "env")
    installed = Installed(preflight, venv, places)
    recorded = earlier.requirements if earlier else []
    _install_packages(installed, job, variables, recorded)
    venv.shell = replace(venv.shell, cwd=shell.cwd)
    # What `before` installs is not recorded: `--from` holds only rocwheel's own installs to these.
    record.requirements = venv.versions()

    _prefer_own_rocm(venv, variables)
    if emulated:
        venv.shell = under_emulator(venv.shell, emulated, environment.folder / "emulator", settings.env)
    venv.shell.run_scripts(scripts_for(settings.before, job.axes), "test.before", as_root=settings.as_root)
    _prefer_own_rocm(venv, variables)
    return installed


def _user_variables(job: TestJob, context: JobContext) -> UserVariables:
    """Return the job's variables without the caller's GPU masks, which number the host's GPUs."""
    variables = UserVariables.of(job.test, job.axes, context.secrets)
    passed = dict(variables.passed)
    for name in (masks.ROCR, masks.HIP, masks.CUDA):
        passed.pop(name, None)
    return replace(variables, passed=passed)


def _open(
    job: TestJob,
    context: JobContext,
    preflight: PreflightResult,
    conda: list[Package],
    emulated: EmulatedGpu | None,
) -> JobEnvironment:
    container, mounts = job.test.container, torch_mounts(context, [job.cell])
    if emulated:
        container = without_gpu_nodes(container)
        mounts.append(mount_of(emulated))
    spec = EnvironmentSpec(
        container, conda, tuple(mounts), preflight.allocation.access, preflight.unprivileged
    )
    return open_environment(context, preflight.provided, spec, context.log(job.id))


def _lay_out(
    environment: JobEnvironment, preflight: PreflightResult, sources: Path, project: Path
) -> dict[str, Path]:
    folder = environment.folder
    for name in ("start", "build", "out", "wheel"):
        (folder / name).mkdir()
    for kept in preflight.built.artifacts:
        copy = folder / "build" / kept.name_in_build
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(environment.context.wheelhouse.checked_file(kept.path, kept.sha256), copy)
        mode = 0o755 if kept.executable else 0o644
        copy.chmod(mode)
    sources.rename(folder / "src")
    return {
        "project": plain_path(folder / "src", project),
        "build": folder / "build",
        "out": folder / "out",
        "wheel": Path(shutil.copy(preflight.wheel, folder / "wheel")),
    }


def _check_mounts(shell: Shell, container: Container) -> None:
    if not shell.sandbox.has_own_user:
        return
    for mount in container.mounts:
        if shell.status_of(["bash", "-c", "[[ -r $0 ]]", mount.target], shown=f"test -r {mount.target}"):
            hint = "Make it readable for all, or set `test.as-root: true`."
            raise MachineError(f"The tests do not run as root, and cannot read {mount.source}.", hint)


def _with_libraries(shell: Shell, job: TestJob, environment: JobEnvironment) -> Shell:
    """Put ROCm on LD_LIBRARY_PATH, in place of the entry in ld.so.conf that an installed ROCm has."""
    survey = environment.survey
    if job.test.image == "builder" and survey.root:
        shell = with_toolchain(shell, survey, job.cell.accelerator)
    folders: list[str | Path] = [shell.sandbox.text(shell.env.get("LD_LIBRARY_PATH", ""))]
    folders += survey.library_folders
    if environment.conda:
        folders.append(environment.conda / "lib")
    return shell.with_env({"LD_LIBRARY_PATH": tuple(folders)})


def _prefer_own_rocm(venv: Venv, variables: UserVariables) -> None:
    """Take the system's ROCm off LD_LIBRARY_PATH if pip installed one. It would outrank the run paths."""
    if not own_hip_runtimes(venv):
        return
    shell = venv.shell
    users_own = variables.values.get("LD_LIBRARY_PATH", "").split(":")
    folders = []
    for folder in shell.sandbox.text(shell.env["LD_LIBRARY_PATH"]).split(":"):
        if folder in users_own or folder.rstrip("/") not in venv.environment.survey.library_folders:
            folders.append(folder)
    venv.shell = shell.with_env({"LD_LIBRARY_PATH": tuple(folders)})


def _install_packages(
    installed: Installed, job: TestJob, variables: UserVariables, recorded: list[str]
) -> None:
    settings, preflight, venv = job.test, installed.preflight, installed.venv
    wheel = installed.places["wheel"]
    requires = [
        *requirements_of_extras(settings.extras, wheel),
        *requirements_of_groups(settings.groups, installed.places["project"]),
        *settings.requires,
    ]
    is_where_it_was_built = settings.image == "builder" or preflight.builder.traits.is_this_machine
    if is_where_it_was_built and job.cell.settings.build.isolation is False:
        venv.see_system_packages()
    later_scripts = scripts_for((*settings.command, *settings.after), job.axes)
    if scripts_for(settings.before, job.axes) or any("pip" in script for script in later_scripts):
        venv.add_pip()
    install_torch(venv, CellTorch.of(job.cell, variables), preflight.built.built_with, requires)
    # The wheel comes early, so that a requirement which depends on the project fetches no other copy.
    venv.install_wheel(wheel)

    deciding = ["test", job.cell.python, preflight.builder.identity(), variables.index_deciders]
    if any("{wheel}" in text for text in requires):
        deciding.append(preflight.built.sha256)
    listed = (*dependencies_of(wheel), *requires)
    venv.install(Requirements.of(venv.environment.context, listed, deciding, recorded=recorded))

    modules = top_level_modules(wheel)
    add_observers(venv, modules)
    for path in remove_shadows(venv.environment.folder / "src", modules):
        shown = venv.shell.sandbox.text(path)
        venv.shell.log.write(f"removed from the copy, as it could shadow the wheel: {shown}\n".encode())
