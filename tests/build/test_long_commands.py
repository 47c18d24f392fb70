"""A backend must be able to link as many objects in one command as flash-attention has."""

import json
import resource
import subprocess
import sys

from orchestrator.support.resources import PACKAGE

BACKEND = """\
import subprocess

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    subprocess.run(["true", *(f"build/temp/csrc/instances/part_{n}.o" for n in range(83_000))], check=True)
    return "none.whl"
"""


def with_the_usual_stack():
    resource.setrlimit(resource.RLIMIT_STACK, (8 * 1024**2, resource.getrlimit(resource.RLIMIT_STACK)[1]))


def test_a_backend_can_name_83000_objects_in_one_command(tmp_path):
    (tmp_path / "backend.py").write_text(BACKEND)

    def run(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(
            command, cwd=tmp_path, preexec_fn=with_the_usual_stack, capture_output=True, text=True
        )

    assert "Argument list too long" in run("-c", "import backend; backend.build_wheel('.')").stderr
    backend = json.dumps({"build_backend": "backend", "backend_path": ["."]})
    done = run(PACKAGE / "build" / "inside" / "pep517.py", sys.executable, backend, "{}", "build", ".")
    assert done.returncode == 0, done.stderr
