"""Other people's projects, from `init` to wheels and workflows, by a rocwheel installed as theirs is."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from uv import find_uv_bin

from orchestrator.matrix.schema import SCHEMA_FILE
from tests.ci.support import workflow_tools
from tests.support.projects import Project
from tests.support.tools import REPOSITORY, environment

pytestmark = pytest.mark.slow

USUAL = {"gfx90a", "gfx942", "gfx1100", "gfx1201"}
# Each project's engine, the targets that `init` should find, and the tags of its wheels.
PROJECTS = {
    "cmake_hip_language": ("none", USUAL, ["cp312-cp312", "cp313-cp313"]),
    "cmake_find_hip": ("docker", USUAL, ["cp312-cp312", "cp313-cp313"]),
    "setuptools_hipcc": ("docker", USUAL, ["cp312-cp312", "cp313-cp313"]),
    "meson_python": ("none", USUAL, ["cp312-cp312", "cp313-cp313"]),
    "ctypes_library": ("none", USUAL, ["py3-none"]),
}


def run(*command, cwd, env=None):
    variables = {name: value for name, value in environment(env).items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done


@dataclass(frozen=True)
class Installation:
    folder: Path

    @classmethod
    def of(cls, source, folder):
        run(find_uv_bin(), "venv", "--python", sys.executable, folder, cwd=folder.parent)
        run(find_uv_bin(), "pip", "install", "--python", folder, source, cwd=folder.parent)
        return cls(folder)

    def run(self, program, *arguments, project, env=None):
        return run(self.folder / "bin" / program, *arguments, cwd=project.folder, env=env)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A repository of what rocwheel's wheel is made from, uncommitted edits included."""
    folder = tmp_path_factory.mktemp("rocwheel")
    for name in ("orchestrator", "templates", "dockerfiles"):
        shutil.copytree(REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, folder)
    return Project(folder).commit()


@pytest.fixture(scope="module")
def from_wheel(sources, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run(find_uv_bin(), "build", "--python", sys.executable, "--out-dir", folder, cwd=sources.folder)
    [wheel] = folder.glob("*.whl")
    return Installation.of(wheel, folder / "env")


def copy_of(name, tmp_path):
    return Project(Path(shutil.copytree(REPOSITORY / "tests" / "projects" / name, tmp_path / name))).commit()


def check_workflows(project):
    github, azure = ".github/workflows/rocwheel.yml", ".azure-pipelines/rocwheel.yml"
    tools, labels = workflow_tools(), REPOSITORY / ".github/actionlint.yaml"
    run(
        tools / "actionlint",
        "-config-file",
        labels,
        "-shellcheck",
        tools / "shellcheck",
        github,
        cwd=project.folder,
    )
    quirks = ("--data-transform", "azure-pipelines", "--regex-variant", "nonunicode")
    schema = ("--builtin-schema", "vendor.azure-pipelines")
    run(sys.executable, "-m", "check_jsonschema", *schema, *quirks, azure, cwd=project.folder)


@pytest.mark.parametrize("name", PROJECTS)
def test_from_init_to_wheels_and_workflows(name, from_wheel, no_engine, tmp_path, request):
    engine, targets, tags = PROJECTS[name]
    if engine == "docker":
        request.getfixturevalue("docker_client")
    project = copy_of(name, tmp_path)
    from_wheel.run("rocwheel", "init", "--rocm", "6.3", project=project, env=no_engine)
    assert (project.folder / SCHEMA_FILE.name).read_text() == SCHEMA_FILE.read_text()

    from_wheel.run("rocwheel", "build", "--engine", engine, project=project)
    names = [f"saxpy-1.0.0+rocm6.3-{tag}-manylinux_2_28_x86_64.whl" for tag in tags]
    assert [wheel.name for wheel in project.wheels] == names
    assert [record["status"] for record in project.records.values()] == ["ok", "ok"]
    report = json.loads(
        from_wheel.run("rocwheel", "audit", "--json", *project.wheels, project=project).stdout
    )
    assert [set(wheel["runs_on"]) for wheel in report["wheels"]] == [targets] * len(tags)

    logs = "".join(path.read_text() for path in sorted(project.wheelhouse.glob("logs/cp*-rocm6.3.log")))
    kernel = re.findall(r"^compiler cache: (\w+) .*csrc/saxpy\.(?:hip|cpp)$", logs, re.MULTILINE)
    assert kernel == ["miss", "hit"][: len(tags)]
    assert logs.count(": build_wheel\n") == len(tags)

    from_wheel.run("rocwheel", "generate", project=project)
    check_workflows(project)


def test_from_a_git_url_and_through_another_projects_noxfile(sources, no_engine, tmp_path):
    address = f"git+{sources.folder.as_uri()}"
    installed = Installation.of(address, tmp_path / "env")
    project = copy_of("ctypes_library", tmp_path)
    project.write({"noxfile.py": "from orchestrator.sessions import build_rocm, generate, test_rocm\n"})
    installed.run("rocwheel", "init", "--no-probe", "--rocm", "6.3", project=project, env=no_engine)

    built = installed.run(
        "nox", "-s", "build_rocm", "--", "--only", "python=3.12", project=project, env=no_engine
    )
    assert "runs under bubblewrap" in built.stdout
    assert list(project.records) == ["cp312-rocm6.3"]
    assert "gfx90a, gfx942, gfx1100, gfx1201" in built.stdout

    installed.run("nox", "-s", "generate", project=project)
    workflow = (project.folder / ".github/workflows/rocwheel.yml").read_text()
    assert f"{address}@{sources.git('rev-parse', 'HEAD')}" in workflow
    check_workflows(project)
