"""Finds out, before the tests, whether a job's launches can be observed, and which names to look for."""

from collections.abc import Sequence

from orchestrator.python.venv import Venv
from orchestrator.rocm import targets
from orchestrator.sandbox.base import Word
from orchestrator.support import console
from orchestrator.testing.install import Installed
from orchestrator.testing.kernels import launch_log
from orchestrator.testing.kernels.coverage import Coverage
from orchestrator.testing.kernels.wheel_code import kernels_of
from orchestrator.testing.probe import HipAnswer
from orchestrator.wheel.formats.blob import MalformedError


class _NotObservableError(Exception):
    """The text says why, as a clause."""


def start_coverage(installed: Installed, hip: HipAnswer) -> Coverage | None:
    """Return a coverage in which nothing is launched yet, or warn and return None."""
    try:
        _check_runtime(installed.venv, hip)
        assert hip.runtime
        names = _kernel_names(installed, hip)
        # Up to ROCm 6 the runtime logs a name as it is, and later ones demangle it.
        spellings = [*names, *_demangled(names, installed.venv, hip.runtime)]
    except _NotObservableError as reason:
        console.warn(f"Kernel launches are not observed, so `test.min-kernels` is not checked: {reason}.")
        return None
    shortened = [spelling[: launch_log.LONGEST_NAME] for spelling in spellings]
    return Coverage(dict(zip(shortened, [*names, *names], strict=True)))


def _check_runtime(venv: Venv, hip: HipAnswer) -> None:
    if variable := launch_log.users_own_setting(venv.shell):
        raise _NotObservableError(f"the job sets {variable}")
    if not hip.targets:
        raise _NotObservableError("no HIP runtime in the job showed a GPU")
    if not hip.logs_launches:
        raise _NotObservableError("the job's HIP runtime did not log a trial launch")


def _kernel_names(installed: Installed, hip: HipAnswer) -> list[bytes]:
    preflight = installed.preflight
    gpus = [targets.processor(target) for target in hip.targets]
    try:
        names = {kernel.name for kernel in kernels_of(preflight.wheel, gpus)}
    except MalformedError as failure:
        raise _NotObservableError(f"the wheel's device code cannot be read, as {failure}") from None
    if targets.SPIRV in preflight.built.built_with.gpu_targets and not names:
        raise _NotObservableError("the wheel's code for this GPU is SPIR-V, whose kernels cannot be listed")
    return sorted(name for name in names if not name.startswith(launch_log.RUNTIMES_OWN))


def _demangled(names: Sequence[bytes], venv: Venv, runtime: str) -> list[bytes]:
    mangled, result = venv.environment.folder / "mangled.txt", venv.environment.folder / "demangled.txt"
    mangled.write_bytes(b"\n".join(names))
    program = venv.environment.tools.file("demangle.py")
    command: list[Word] = [venv.python, "-IB", program, runtime, mangled, result]
    if venv.shell.status_of(command, shown="demangle the kernels' names"):
        raise _NotObservableError(
            f"the kernels' names could not be demangled, as {venv.shell.log.path} shows"
        )
    return result.read_bytes().splitlines()
