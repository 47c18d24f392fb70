"""Calls a hook of the PEP 517 backend of the project that is the current folder.

Usage: backend_process.py BACKEND PATHS_AS_JSON CONFIG_AS_JSON requires FILE
       backend_process.py BACKEND PATHS_AS_JSON CONFIG_AS_JSON build FOLDER

This runs in the cell's own Python, which may be as old as 3.8.
"""

import json
import resource
import sys
import tempfile
import traceback
from importlib import import_module
from pathlib import Path
from typing import Any

# Linux lets a command's arguments fill a quarter of the stack's limit, up to 6 MiB.
_STACK_BYTES = 24 * 1024**2


def allow_long_commands() -> None:
    """Let a backend link tens of thousands of objects in one command, as setuptools does."""
    soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
    if 0 <= soft < _STACK_BYTES and not 0 <= hard < _STACK_BYTES:
        resource.setrlimit(resource.RLIMIT_STACK, (_STACK_BYTES, hard))


def repeat_temporary_names() -> None:
    """Choose the same names in each run, since a project can write its build folder into its wheel."""
    # tempfile has no public way to choose its names. It still passes over a name that is taken.
    tempfile._get_candidate_names().rng.seed(0)  # type: ignore[attr-defined]


def load_backend(name: str, backend_path: "list[str]") -> Any:
    if not getattr(sys.flags, "safe_path", False):
        # Python has put this file's folder there.
        del sys.path[0]
    sys.path[:0] = [str(Path(folder).resolve()) for folder in backend_path]
    module, _, attributes = name.partition(":")
    try:
        backend = import_module(module)
        for attribute in filter(None, attributes.split(".")):
            backend = getattr(backend, attribute)
    except (ImportError, AttributeError):
        sys.exit(f"{traceback.format_exc()}\nerror: the build backend cannot be imported: {name}")
    return backend


def main() -> None:
    name, backend_path, config, hook, result = sys.argv[1:]
    allow_long_commands()
    repeat_temporary_names()
    backend, settings = load_backend(name, json.loads(backend_path)), json.loads(config) or None
    if hook == "build":
        backend.build_wheel(result, settings)
        return
    requires = []
    if hasattr(backend, "get_requires_for_build_wheel"):
        requires = backend.get_requires_for_build_wheel(settings)
    Path(result).write_text(json.dumps(requires))


if __name__ == "__main__":
    main()
