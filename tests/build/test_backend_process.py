"""What rocwheel changes in the process that runs a backend."""

import json
import resource
import subprocess
import sys

from orchestrator.support.resources import PACKAGE
from tests.support import projects

BACKEND = """\
import subprocess

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    subprocess.run(["true", *(f"build/temp/csrc/instances/part_{n}.o" for n in range(83_000))], check=True)
    return "none.whl"
"""


def with_the_usual_stack():
    resource.setrlimit(resource.RLIMIT_STACK, (8 * 1024**2, resource.getrlimit(resource.RLIMIT_STACK)[1]))


def test_a_backend_can_name_83000_objects_in_one_command(tmp_path):
    """flash-attention links that many."""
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


def test_a_wheel_that_names_the_backends_temporary_folder_is_reproducible(tiny, sealed):
    notes_the_folder = "import tempfile; Path('tiny/tiny.pc').write_text(tempfile.mkdtemp())\n"
    tiny.write({"backend.py": projects.BACKEND + notes_the_folder})
    wheels = []
    for _ in range(2):
        tiny.build("--no-cache", engine=sealed)
        wheels.append(tiny.wheels[0].read_bytes())
    assert "/tmp" in tiny.member("tiny/tiny.pc")
    assert wheels[0] == wheels[1]
