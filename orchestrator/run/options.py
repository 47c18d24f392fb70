"""What the user asked of a run, and the command line that asks for it again."""

import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from orchestrator.build.shards.exchange import Shard
from orchestrator.matrix.loading import DEFAULT_FILE
from orchestrator.matrix.plan import Plan
from orchestrator.sandbox.choice import EngineName
from orchestrator.support.ci_services import current_service


@dataclass(frozen=True)
class RunOptions:
    output: Path = Path("wheelhouse")
    engine: EngineName = "auto"
    refresh: bool = False
    no_cache: bool = False
    from_folder: Path | None = None
    """An earlier run's artifacts."""
    shell: bool = False
    inspect: bool = False
    """The shell opens in the tree that a failed build has left."""
    upload: bool = False
    emulate: str | None = None
    """The target of `--emulate`. The jobs have already been changed to match."""
    gpu_targets: tuple[str, ...] = ()
    """The jobs have been narrowed to these already."""
    typed: tuple[str, ...] = ()
    """The arguments, where no matrix file has the job and so only they can repeat it."""
    shard: Shard | None = None

    def command_line(self, plan: Plan, *words: str) -> str:
        if self.typed:
            return shlex.join([*_program(), *self.typed])
        flags: list[object] = []
        if plan.file != Path(DEFAULT_FILE):
            flags += ["-m", plan.file]
        if self.engine != "auto":
            flags += ["--engine", self.engine]
        if self.gpu_targets and words[0] == "build":
            flags += ["--gpu-targets", ",".join(self.gpu_targets)]
        if self.shard:
            flags += ["--shard", self.shard]
        if self.emulate and any(job.id in words for job in plan.jobs_of("test")):
            flags += ["--emulate", self.emulate]
        # A CI job's own folders mean nothing on the machine where its command is repeated.
        if not current_service().has_log_commands:
            if self.output != RunOptions.output:
                flags += ["-o", self.output]
            if self.from_folder:
                flags += ["--from", self.from_folder]
        return shlex.join([*_program(), *words, *map(str, flags)])


def _program() -> list[str]:
    """Return the command that starts rocwheel, also under nox or from a venv that is not active."""
    if current_service().has_log_commands or shutil.which("rocwheel"):
        return ["rocwheel"]
    script = Path(sys.executable).with_name("rocwheel")
    if not script.exists():
        return [sys.executable, "-m", "orchestrator"]
    return [os.path.relpath(script) if script.is_relative_to(Path.cwd()) else str(script)]
