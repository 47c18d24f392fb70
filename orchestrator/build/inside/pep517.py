"""Calls a build backend in the project that is the current folder.

Usage: pep517.py PYTHON BACKEND_AS_JSON CONFIG_AS_JSON requires FILE
       pep517.py PYTHON BACKEND_AS_JSON CONFIG_AS_JSON build FOLDER
"""

import json
import resource
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from pyproject_hooks import BackendUnavailable, BuildBackendHookCaller, default_subprocess_runner

# Linux lets a command's arguments fill a quarter of the stack's limit, up to 6 MiB.
_STACK_BYTES = 24 * 1024**2


def allow_long_commands() -> None:
    """Let a backend link tens of thousands of objects in one command, as setuptools does."""
    soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
    if 0 <= soft < _STACK_BYTES and not 0 <= hard < _STACK_BYTES:
        resource.setrlimit(resource.RLIMIT_STACK, (_STACK_BYTES, hard))


def run_backend(
    cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
) -> None:
    python, *script_and_arguments = cmd
    starter = str(Path(__file__).with_name("backend_process.py"))
    default_subprocess_runner([python, starter, *script_and_arguments], cwd, extra_environ)


def main() -> None:
    allow_long_commands()
    python, backend, config, hook, result = sys.argv[1:]
    caller = BuildBackendHookCaller(".", runner=run_backend, python_executable=python, **json.loads(backend))
    settings = json.loads(config) or None
    try:
        if hook == "requires":
            Path(result).write_text(json.dumps(caller.get_requires_for_build_wheel(settings)))
        else:
            caller.build_wheel(result, settings)
    except subprocess.CalledProcessError as failure:
        sys.exit(failure.returncode if failure.returncode > 0 else 128 - failure.returncode)
    except BackendUnavailable as failure:
        sys.exit(f"{failure.traceback}\nerror: the build backend cannot be imported: {failure.backend_name}")


if __name__ == "__main__":
    main()
