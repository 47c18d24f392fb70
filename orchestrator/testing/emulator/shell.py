"""Starts a job's commands under the emulator.

The emulator is a library, which is preloaded into the command and so into each of its child processes. There
is no daemon: each process emulates a GPU of its own, and the emulator ends when that process does.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from orchestrator.gpu import masks
from orchestrator.matrix.settings import Container
from orchestrator.sandbox.base import Mount, Output, Value, Word
from orchestrator.sandbox.shell import Shell
from orchestrator.support.errors import MachineError, WorkError
from orchestrator.support.output_watch import OutputWatch
from orchestrator.testing.emulator.choice import EmulatedGpu
from orchestrator.testing.emulator.glue_library import glue_library
from orchestrator.testing.emulator.installation import SHOW_THAT_IT_LOADS
from orchestrator.testing.emulator.profile import with_one_die

_MOUNT_POINT = "/rocwheel/emulator"
_LOADING_SECONDS = 120
_UNIMPLEMENTED = re.compile(r"Unimplemented instruction: (?!s_trap\b)(\w+)")
# A failed assert, abort() and __builtin_trap() all end in this instruction, which also stops a real GPU.
_TRAP = re.compile(r"Unimplemented instruction: s_trap\b")
_GPU_NODES = ("/dev/kfd", "/dev/dri", "/dev/nvidia")


@dataclass(frozen=True)
class EmulatedShell(Shell):
    target: str = ""

    def status_of(
        self,
        command: Sequence[Word],
        *,
        shown: str = "",
        also_to: Output | None = None,
        as_root: bool = False,
        seconds: float | None = None,
    ) -> int:
        """Run the command. Raise if the emulator lacks an instruction, even if the status hides that."""
        missing, trap = OutputWatch(_UNIMPLEMENTED), OutputWatch(_TRAP)

        def output(chunk: bytes) -> None:
            missing.feed(chunk)
            trap.feed(chunk)
            if also_to:
                also_to(chunk)

        status = super().status_of(command, shown=shown, also_to=output, as_root=as_root, seconds=seconds)
        if missing.found:
            raise self._lacks(missing.found[1])
        if trap.found and status:
            raise WorkError(
                f"The command failed, and a kernel stopped at a failed assert or a trap on {self.target}.",
                "Fix the kernel or its input. The emulator reports such a stop as the unimplemented "
                f"instruction s_trap.\nThe whole log is {self.log.path}",
                output=self.log.tail(),
            )
        return status

    def _lacks(self, instruction: str) -> WorkError:
        return WorkError(
            f"The emulator lacks the instruction {instruction} of {self.target}. "
            "This is a limit of the emulator, and the job has not shown that the wheel works.",
            "Skip that test where ROCWHEEL_EMULATED is set and run it on hardware, or try a newer emulator.\n"
            f"The whole log is {self.log.path}",
            output=self.log.tail(),
        )


def mount_of(gpu: EmulatedGpu) -> Mount:
    return Mount(gpu.emulator.root, _MOUNT_POINT)


def without_gpu_nodes(container: Container) -> Container:
    """Remove the GPU nodes, which a job for real GPUs may name under `container.devices`."""
    devices = tuple(device for device in container.devices if not device.startswith(_GPU_NODES))
    return container.model_copy(update={"devices": devices})


def under_emulator(shell: Shell, gpu: EmulatedGpu, folder: Path, users_own: Collection[str]) -> EmulatedShell:
    """Return a shell that starts its commands under the emulator.

    `folder` becomes the job's own runtime folder. The variables named in `users_own` keep their values.
    """
    folder.mkdir()
    glue = folder / "librocwheel_glue.so"
    glue.write_bytes(glue_library())
    profile = folder / "profile.json"
    profile.write_text(with_one_die(gpu.emulator.profiles[gpu.target]), encoding="utf-8")
    # The library learns of its profile from this file, which is all that AMD's launchers set up for it.
    (folder / "config_path").write_text(f"{shell.sandbox.locate(profile)}\n")
    shell = shell.with_first({"LD_PRELOAD": (gpu.emulator.library, glue)})
    if shell.status_of(SHOW_THAT_IT_LOADS, shown="load the emulator", seconds=_LOADING_SECONDS):
        raise MachineError(
            f"The emulator {gpu.emulator.origin} does not start in the job's environment.",
            "It may be made for a newer system. Name another in ROCWHEEL_EMULATOR, or change `test.image`.",
            output=shell.log.tail(),
        )

    settings: dict[str, Value] = {
        # The emulator's GPU is the only one that the runtime sees, and the masks hid all until now.
        masks.ROCR: "0",
        masks.HIP: "0",
        # Otherwise the copy kernels of HIP 6.3 start with a trap, which the emulator lacks.
        "DEBUG_CLR_BLIT_KERNARG_OPT": "0",
    }
    env = {name: value for name, value in settings.items() if name not in users_own}
    env |= {"ROCWHEEL_EMULATED": gpu.target, "ROCJITSU_RUNTIME_DIR": folder}
    # Otherwise pytest captures the emulator's errors in a file, which is lost when the process aborts.
    env["PYTEST_ADDOPTS"] = f"--capture=sys {shell.env.get('PYTEST_ADDOPTS', '')}".strip()

    plain = {field.name: getattr(shell, field.name) for field in fields(Shell)}
    return EmulatedShell(**plain, target=gpu.target).with_env(env)
