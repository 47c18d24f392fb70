"""Runs the wheel layer's tools (auditwheel, patchelf, cuobjdump) where the builder's libraries are."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.environment.job_environment import JobEnvironment
from orchestrator.sandbox.base import Word
from orchestrator.sandbox.shell import Shell


@dataclass(frozen=True)
class SandboxTools:
    environment: JobEnvironment
    shell: Shell
    scratch: Path

    def run(self, argv: Sequence[Word]) -> tuple[int, str]:
        toolbox = self.environment.tools
        shell = self.shell.with_env({"TMPDIR": self.scratch}).with_first({"PATH": toolbox.programs})
        command, name = list(argv), str(argv[0])
        if name == "auditwheel":
            command[:1] = toolbox.auditwheel()
        elif name.endswith(".py"):
            command[:1] = toolbox.program(name)
        shown = shlex.join(map(shell.sandbox.text, argv))
        output = bytearray()
        # Through `env`, an absent tool gives status 127 under every engine.
        status = shell.status_of(["env", *command], shown=shown, also_to=output.extend)
        return status, output.decode(errors="replace")
