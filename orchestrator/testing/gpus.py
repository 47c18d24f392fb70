"""Which GPUs a test job gets, and whether they are the right ones and will open."""

from collections.abc import Sequence

from orchestrator.environment.variables import passed_variables
from orchestrator.gpu import amd, masks
from orchestrator.gpu.access import GpuAccess
from orchestrator.gpu.allocation import allocate
from orchestrator.gpu.model import Allocation, Gpu, Problem
from orchestrator.matrix.plan import TestJob
from orchestrator.matrix.testing import TestSettings
from orchestrator.rocm import targets
from orchestrator.sandbox.base import Engine, SandboxSpec
from orchestrator.sandbox.shell import Deadline, Shell
from orchestrator.support.errors import MachineError
from orchestrator.support.logs import Log

_PROBE_SECONDS = 30
_NO_GPU = GpuAccess(env={masks.ROCR: "", masks.HIP: "-1", masks.CUDA: "-1"})
_OPEN_EACH = (
    'for node; do [[ -e $node ]] && : <>"$node" || { echo "$node does not open for $UID"; exit 1; }; done'
)


def allot_gpus(job: TestJob, engine: Engine, wheel_targets: Sequence[str]) -> Allocation:
    """Return those of this machine's GPUs that the job asked for and the wheel has code for."""
    settings = job.test
    if settings.gpu in ("none", "emulated"):
        return Allocation(access=_NO_GPU)
    faults: list[Problem] = []

    def suits(gpu: Gpu) -> bool:
        fault = _not_asked_for(gpu, settings) or _not_built_for(gpu, settings, wheel_targets)
        if fault:
            faults.append(fault)
        return not fault

    traits = engine.traits
    allocation = allocate("amd" if job.cell.accelerator == "rocm" else "nvidia", traits, suits=suits)
    # Even where a GPU is optional: a runner with the wrong one would otherwise stay green for ever.
    if faults and not allocation.gpus:
        raise MachineError(faults[0].cause, faults[0].fix)
    if settings.gpu == "required":
        allocation.require()
    problems = (*allocation.problems, *(Problem(fault.cause, "It is left out.") for fault in faults))
    access = allocation.access if allocation.gpus else _NO_GPU
    return Allocation(allocation.gpus, access, problems)


def _not_asked_for(gpu: Gpu, settings: TestSettings) -> Problem | None:
    # A job that asks for sm_80 does not mean sm_86, although that runs its code.
    same = [each for each in settings.gpu_target if gpu.vendor == "amd" or each.rstrip("af") == gpu.target]
    if not settings.gpu_target or has_code_for(same, gpu.target, settings):
        return None
    return Problem(
        f"The job asks for {' or '.join(settings.gpu_target)}, and this machine has {gpu}.",
        _xnack_hint(same, gpu.target) or "Check the runner's labels, or change `test.gpu-target`.",
    )


def _not_built_for(gpu: Gpu, settings: TestSettings, wheel_targets: Sequence[str]) -> Problem | None:
    target = amd.reported_target(gpu, _variables(settings))
    if not wheel_targets or has_code_for(wheel_targets, target, settings):
        return None
    without = " To test without it, set `test.gpu: none`." if settings.gpu == "optional" else ""
    return Problem(
        f"The wheel has code for {', '.join(wheel_targets)}, and this machine has {gpu}.",
        _xnack_hint(wheel_targets, target) or f"Add {target} to `gpu-targets` and build again.{without}",
    )


def has_code_for(named: Sequence[str], processor: str, settings: TestSettings) -> bool:
    """Return whether one of the named targets runs on the processor."""
    if targets.is_cuda(processor):
        return any(targets.covers(each, processor) for each in named)
    return amd.runs_any(named, processor, _variables(settings))


def _xnack_hint(named: Sequence[str], processor: str) -> str:
    if not any(targets.processor(each) == processor for each in named):
        return ""
    return 'Choose the xnack mode under `test.env`: HSA_XNACK is "1" for xnack+, and "0" for xnack-.'


def _variables(settings: TestSettings) -> dict[str, str]:
    return passed_variables(settings) | settings.env


def open_nodes(engine: Engine, spec: SandboxSpec, gpus: Sequence[Gpu], log: Log, deadline: Deadline) -> None:
    """Try the GPU's nodes as the tests' user, in a bare container. On the host, `allocate` tried them."""
    if not engine.is_sealed or not gpus:
        return
    nodes = ["/dev/nvidiactl"]
    if gpus[0].vendor == "amd":
        nodes = amd.device_nodes(gpus)
    with engine.open(spec) as sandbox:
        command = ["bash", "-c", _OPEN_EACH, "preflight", *nodes]
        shell = Shell(sandbox, {}, "/", log, deadline)
        if shell.status_of(command, shown=f"open {' '.join(nodes)}", seconds=_PROBE_SECONDS):
            hint = "`rocwheel doctor` checks the nodes, their groups and the engine."
            raise MachineError("The GPU cannot be opened inside the container.", hint, output=log.tail())
