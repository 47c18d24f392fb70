"""The process that runs a backend."""

import resource
import subprocess
import sys

import pytest

from orchestrator.inputs.pyproject import read_build_system
from orchestrator.support import files
from orchestrator.support.errors import InputError
from orchestrator.support.resources import PACKAGE
from tests.support import projects

PROGRAM = PACKAGE / "build" / "inside" / "backend_process.py"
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
    done = run(PROGRAM, "backend", '["."]', "{}", "build", ".")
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


OBJECT_AS_BACKEND = """\
class Hooks:
    def build_wheel(self, wheel_directory, config_settings=None, metadata_directory=None):
        print(wheel_directory, config_settings)

class holder:
    hooks = Hooks()
"""


def call(folder, backend, *arguments):
    files.write_text(folder / "tools" / "own" / "building.py", OBJECT_AS_BACKEND)
    command = [sys.executable, PROGRAM, backend, '["tools"]', '{"speed": "high"}', *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_backend_may_be_an_object_and_lack_the_hook_for_requirements(tmp_path):
    backend = "own.building:holder.hooks"
    assert call(tmp_path, backend, "build", "out").stdout == "out {'speed': 'high'}\n"
    call(tmp_path, backend, "requires", "answer")
    assert (tmp_path / "answer").read_text() == "[]"


@pytest.mark.parametrize("backend", ["absent", "own.building:absent", "connections", "beside"])
def test_a_backend_that_is_not_on_its_path_is_named(tmp_path, backend):
    """`connections` lies beside rocwheel's program, and `beside` in the project's own folder."""
    (tmp_path / "beside.py").write_text(BACKEND)
    done = call(tmp_path, backend, "build", "out")
    assert done.returncode == 1
    assert done.stderr.endswith(f"the build backend cannot be imported: {backend}\n")


@pytest.mark.parametrize("path", ["/opt/tools", "tools/../../other"])
def test_a_backend_path_outside_the_project_is_refused(tmp_path, path):
    (tmp_path / "pyproject.toml").write_text(f'[build-system]\nbackend-path = ["{path}"]\n')
    with pytest.raises(InputError, match=path):
        read_build_system(tmp_path)
