"""Keeps the project's sources from being imported in place of the wheel, and proves that they were not."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from orchestrator.python.torch.runtimes import two_runtimes
from orchestrator.support.errors import WorkError


def remove_shadows(copy: Path, modules: Sequence[str]) -> list[Path]:
    """Delete each file that makes one of the wheel's modules importable from a folder of the copy.

    A package loses only its `__init__`: a folder without one gives way to the installed package wherever
    that is on sys.path, and the tests and data inside it stay where they were.
    """
    endings = [tuple(name.split(".")) for name in modules]
    shadows = []
    for parent, _, names in os.walk(copy):
        for name in names:
            path = Path(parent, name)
            if name.endswith((".py", ".pyc", ".so")) and _is_shadow(path, endings):
                shadows.append(path)
    for path in shadows:
        path.unlink()
    return shadows


def _is_shadow(path: Path, endings: Sequence[tuple[str, ...]]) -> bool:
    stem = path.name.partition(".")[0]
    module = path.parent if stem == "__init__" else path.with_name(stem)
    for ending in endings:
        if module.parts[-len(ending) :] == ending:
            root = module.parents[len(ending) - 1]
            # Inside another package the module has another name.
            if not (root / "__init__.py").exists():
                return True
    return False


def read_witnesses(folder: Path) -> list[dict[str, Any]]:
    """Return what inside/import_witness.py saw in each Python that a command started."""
    return [json.loads(path.read_text() or "{}") for path in sorted(folder.glob("*.witness"))]


def check_witnesses(witnesses: Sequence[dict[str, Any]]) -> None:
    for seen in witnesses:
        for name, origin in seen.get("foreign", {}).items():
            raise WorkError(
                f"The tests imported `{name}` from {origin}, and not from the wheel.",
                "Do not build or copy the package in a test job, nor start Python beside its sources. "
                f"For tests that lie inside it, use `pytest --pyargs {name}`.",
            )
        runtimes = seen.get("runtimes", ())
        if len(runtimes) > 1:
            raise two_runtimes("A test's process loaded", runtimes)
