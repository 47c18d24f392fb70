"""Compiles a HIP source once for each GPU target, side by side, and then once for the host."""

import os
import threading

from .caching import Step
from .command import Command
from .inputs import Inputs
from .jobs import Job
from .journal import Journal, Outcome
from .plan import Plan
from .processes import Output, read, run, show
from .slots import Slot

_ERROR_IN_THE_SOURCE = 1


class _DevicePart(threading.Thread):
    def __init__(
        self, command: Command, target: str, jobs: list[Job], journal: Journal, earlier: list["_DevicePart"]
    ) -> None:
        super().__init__(daemon=True)
        self.output = Output()
        self.status: int | None = None
        self.has_slot = threading.Event()
        self._command = command.without("-o").plus("-o", jobs[-1].output)
        self._gpu_target, self._jobs, self._journal, self._earlier = target, jobs, journal, earlier

    def run(self) -> None:
        try:
            with Slot():
                self.has_slot.set()
                # Clang stops at the first target that fails.
                if not any(part.status for part in self._earlier):
                    self.status = self._journal.run(self._gpu_target, self._compile)
        finally:
            self.has_slot.set()

    def _compile(self) -> Outcome:
        inputs = Inputs(self._jobs[0], self._command.source, is_linked=True)
        return Step(self._command, self._jobs, [inputs]).run_jobs(self.output)


def compile_in_parts(
    command: Command, plan: Plan, warnings: list[str], host_inputs: Inputs, journal: Journal
) -> int | None:
    """Print what clang would print, and return its status.

    Return None and print nothing if more than the source is at fault. The whole compile then tells why.
    """
    parts: list[_DevicePart] = []
    for target, jobs in plan.parts.items():
        part = _DevicePart(command, target, jobs, journal, list(parts))
        part.start()
        part.has_slot.wait()
        parts.append(part)
    for part in parts:
        part.join()
    outputs, status = [], None
    for part in parts:
        outputs.append(part.output)
        status = part.status
        if status != 0:
            break
    else:
        outputs.append(Output())
        status = _compile_for_the_host(command, plan, host_inputs, journal, outputs[-1])
    if status not in (0, _ERROR_IN_THE_SOURCE):
        return None
    show(b"", os.fsencode("".join(warnings)))
    for output in outputs:
        show(read(output.stdout), read(output.stderr))
    return status


def _compile_for_the_host(
    command: Command, plan: Plan, inputs: Inputs, journal: Journal, output: Output
) -> int | None:
    with Slot():
        if run(plan.bundler.words, output=output) != 0:
            return None
        step = Step(command, [plan.host], [inputs], bundle=plan.bundler.output)
        return journal.run("host", lambda: step.run_jobs(output))
