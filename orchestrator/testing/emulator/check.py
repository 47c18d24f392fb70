"""Proves, before the tests, that the job's HIP runtime sees the emulated GPU that was asked for."""

from collections.abc import Sequence

from orchestrator.rocm import targets
from orchestrator.support.errors import MachineError
from orchestrator.support.logs import Log
from orchestrator.testing.emulator.choice import EmulatedGpu
from orchestrator.testing.probe import HipAnswer


def check_emulated_gpu(hip: HipAnswer, gpu: EmulatedGpu, asked: Sequence[str], log: Log) -> None:
    """Raise unless HIP sees the GPU. `asked` is `test.gpu-target`."""
    if hip.status:
        raise MachineError(
            f"Starting HIP on the emulator failed with status {hip.status}.",
            f"This emulator may not work with this ROCm. The whole log is {log.path}",
            output=log.tail(),
        )
    if hip.runtime is None:
        raise MachineError(
            "The job has no HIP runtime, and the emulator runs beneath one.",
            "Choose a `test.image` that has ROCm.",
            output=log.tail(),
        )
    if not hip.targets:
        raise MachineError(
            f"The job's HIP runtime sees no GPU, although the emulator was to give it a {gpu.target}.",
            f"That runtime may be too old for {gpu.target}, or `test.env` may hide the GPU.",
            output=log.tail(),
        )
    for target in hip.targets:
        if targets.processor(target) != gpu.target:
            cause = f"The job is to emulate {gpu.target}, and its HIP runtime sees {target}."
            profile = gpu.emulator.profiles[gpu.target]
            raise MachineError(cause, f"Remove HSA_OVERRIDE_GFX_VERSION, or check the profile {profile}.")
        if asked and not any(targets.covers(each, target) for each in asked):
            cause = f"The job asks for {' or '.join(asked)}, and the emulator gives {target}."
            hint = "Leave the features out of `test.gpu-target`, or run this job on hardware."
            raise MachineError(cause, hint)
