"""The after step: the user's `after` commands, which see the repaired wheel and all that the build left."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from orchestrator.build.backend import only_wheel
from orchestrator.build.compile import ARTIFACTS, CompileInputs, wheel_in
from orchestrator.cache.steps import Result, Work
from orchestrator.wheelhouse.secrets import refuse_secrets_in


@dataclass(frozen=True)
class AfterInputs:
    step: ClassVar[str] = "after"

    build: CompileInputs
    repaired: Result[list[str]]
    scripts: tuple[str, ...]
    artifacts: tuple[str, ...]


def run_after(inputs: AfterInputs, work: Work) -> None:
    workspace = inputs.build.workspace
    unrepaired = workspace.build()
    out = unrepaired.parent
    venv = workspace.prepare().venv
    with work.running():
        unrepaired.unlink()
        wheel = Path(shutil.copy(wheel_in(inputs.repaired), out))
        shell = replace(venv.shell, placeholders={**venv.shell.placeholders, "wheel": wheel})
        shell.run_scripts(inputs.scripts, "build.after", through=workspace.watcher)
        wheel = only_wheel(out, "`build.after`")
        refuse_secrets_in(wheel)
        shutil.move(wheel, work.folder)
        workspace.keep_artifacts(inputs.artifacts, work.folder / ARTIFACTS)
    workspace.forbid_reuse_if_not_contained(work)
