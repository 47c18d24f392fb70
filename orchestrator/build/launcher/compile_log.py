"""Reads what the compiler launcher noted about each step of each compile."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, ValidationError

from orchestrator.support import files

FILE_NAME = "compiles.jsonl"


class CompileStep(BaseModel):
    call: str
    """The steps of one call of the compiler have the same text here."""
    source: str
    target: str
    """A GPU target, or `host`. It is empty if the source was compiled whole."""
    seconds: float
    cache: str
    """`hit` or `miss`. It is empty if the step failed or cannot be cached."""
    reason: str
    """Why the step cannot be cached."""
    native: bool
    for_gpu: bool
    """The command is for HIP or CUDA, or names an AMD GPU."""
    name: str
    """Tells this compile from others in each build. It is empty if no shard would take the compile."""
    precompiled: str = ""
    """With `build.precompile`, it says that the headers were used, or why not."""


def read_compiles(cell_folder: Path) -> list[CompileStep]:
    path = cell_folder / FILE_NAME
    if not path.exists():
        return []
    steps = []
    for line in path.read_bytes().splitlines():
        try:
            steps.append(CompileStep.model_validate_json(line))
        except ValidationError:
            # A launcher that was killed may have left half a line.
            continue
    return steps


def write_compiles(cell_folder: Path, steps: Iterable[CompileStep]) -> None:
    files.write_text(cell_folder / FILE_NAME, "".join(f"{step.model_dump_json()}\n" for step in steps))


def outcomes_of_calls(steps: Iterable[CompileStep]) -> list[tuple[str, bool]]:
    """Return the source of each call that can be cached, and whether all of its steps were hits."""
    calls: dict[str, tuple[str, bool]] = {}
    for step in steps:
        if step.cache:
            _, were_hits = calls.get(step.call, (step.source, True))
            calls[step.call] = (step.source, were_hits and step.cache == "hit")
    return list(calls.values())
