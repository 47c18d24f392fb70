"""Asks the job's HIP runtime, before the tests, which GPUs it sees and whether it logs its launches."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.python.torch.runtimes import own_hip_runtimes, private_hip_runtimes
from orchestrator.python.venv import Venv
from orchestrator.sandbox.base import Word
from orchestrator.testing.kernels import launch_log

_PROBE_SECONDS = 600
USUAL_SONAMES = ("libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5")


@dataclass(frozen=True)
class HipAnswer:
    status: int
    runtime: str | None = None
    """The library, as the job's commands name it. None if none loads."""
    targets: Sequence[str] = ()
    logs_launches: bool = False


def ask_hip(venv: Venv, needed: Sequence[str]) -> HipAnswer:
    """Start HIP once. `needed` has the sonames that the wheel loads."""
    folder = venv.environment.folder / "probe"
    folder.mkdir()
    result = folder / "answer.json"
    libraries: list[Word] = [*own_hip_runtimes(venv)]
    libraries += [soname for soname in needed if soname.startswith("libamdhip64")]
    libraries += [*USUAL_SONAMES, *private_hip_runtimes(venv)]
    probe: list[Word] = [venv.python, "-IB", venv.environment.tools.file("gpu_probe.py"), result, *libraries]
    shell = launch_log.logging_to(folder, venv.shell)
    status = shell.status_of(probe, shown="ask HIP for its GPU", seconds=_PROBE_SECONDS)
    launched = launch_log.read_launches(folder, shell)
    if status or not result.exists():
        return HipAnswer(status)
    answer = json.loads(result.read_text())
    shell.log.write(f"HIP sees: {', '.join(answer['targets']) or 'no GPU'}\n".encode())
    logs_launches = any(name.startswith(launch_log.RUNTIMES_OWN) for name in launched)
    return HipAnswer(status, answer["runtime"], answer["targets"], logs_launches)
