"""What `init` reads in a project, and what it writes."""

import shutil
from pathlib import Path

import pytest

from orchestrator.matrix.loading import load_plan
from orchestrator.matrix.schema import SCHEMA_FILE
from orchestrator.support.errors import InputError
from tests.init.proposals import CUDA, HIP, TEST, planned, settings
from tests.support.projects import Project
from tests.support.tools import REPOSITORY

pytestmark = pytest.mark.slow

USUAL = ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201")


def requiring(specifier):
    return {"pyproject.toml": f'[project]\nrequires-python = "{specifier}"'}


@pytest.mark.parametrize(
    ("files", "pythons"),
    [
        ({}, "3.10 3.11 3.12 3.13 3.14"),
        (requiring(">=3.8"), "3.10 3.11 3.12 3.13 3.14"),
        (requiring(">=3.11.4,!=3.12.*,<3.14"), "3.11 3.13"),
        (requiring("~=3.12.0"), "3.12"),
        (requiring(">=3.11,<=3.12"), "3.11"),
        (requiring("<3.10"), "3.8 3.9"),
        ({"setup.cfg": "[options]\npython_requires = >=3.13"}, "3.13 3.14"),
        ({"setup.py": "raise SystemExit\nsetup(python_requires='>=3.14')"}, "3.14"),
    ],
)
def test_pythons_follow_the_project(project, files, pythons):
    assert [cell.python for cell in planned(project, files).cells] == pythons.split()


@pytest.mark.parametrize(
    ("files", "targets"),
    [
        ({}, USUAL),
        ({"k.hip": 'auto a = R"(\n__global__ void k() {})", b = "\\"__global__";'}, ()),
        ({"k.hip": "#include <hip/hip_runtime.h>\n// no __global__ here", "tests/k.hip": HIP}, ()),
        ({"k.hip": "", "build/CMakeCache.txt": "", "build/k.hip": HIP}, ()),
    ],
)
def test_targets_are_those_that_the_wheel_can_hold(project, files, targets):
    assert set(settings(project, files).gpu_targets) == set(targets)


def test_cuda_sources_are_translated_unless_there_are_hip_ones(project, capsys):
    assert not settings(project, {"k.cu": CUDA}).hipify
    (project.folder / "k.hip").unlink()
    assert settings(project, {"CMakeLists.txt": "project(p CUDA)"}).hipify
    assert "not the build scripts" in capsys.readouterr().err


def test_the_examples_get_the_hipify_and_tests_that_their_own_matrices_have(tmp_path):
    def of(name):
        return planned(Project(Path(shutil.copytree(REPOSITORY / "examples" / name, tmp_path / name))))

    for name, matrix in (
        ("hipjpeg", "matrices/quickstart.yaml"),
        ("histogram", "examples/histogram/rocwheel.yaml"),
    ):
        ours, theirs = of(name), load_plan(REPOSITORY / matrix)
        assert ours.cells[0].settings.hipify == theirs.cells[0].settings.hipify
        assert set(ours.jobs_of("test")[0].test.requires) == set(theirs.jobs_of("test")[0].test.requires)


def test_torch_translates_by_itself_and_may_precompile(project):
    (project.folder / "k.hip").unlink()
    found = settings(project, {"k.cu": CUDA, "setup.py": "import torch"})
    assert (bool(found.torch), found.hipify) == (True, None)
    assert "#   precompile: [torch/extension.h]" in (project.folder / "rocwheel.yaml").read_text()


@pytest.mark.parametrize(
    ("place", "index", "find_links"),
    [
        ("builder", "builder", None),
        ("https://a.invalid/whl", "https://a.invalid/whl", None),
        (".", None, ".."),
    ],
)
def test_the_place_of_torch(project, place, index, find_links):
    project.run("init", "--no-probe", "--builder=portable", "--torch", place, "-m", "ci/wheels.yaml")
    torch = load_plan(project.folder / "ci/wheels.yaml").cells[0].settings.torch
    assert (torch.index, torch.find_links) == (index, find_links)


def test_a_place_of_torch_that_does_not_exist(project):
    assert (
        "no folder nowhere" in project.run("init", "--builder=portable", "--torch=nowhere", status=2).stderr
    )


@pytest.mark.parametrize(
    ("files", "is_needed"),
    [
        ({"pyproject.toml": '[build-system]\nrequires = ["Torch>=2"]'}, True),
        ({"setup.py": "from torch.utils.cpp_extension import CUDAExtension"}, True),
        ({"pyproject.toml": '[build-system]\nrequires = ["torchx"]'}, False),
        ({"pyproject.toml": '[project]\ndependencies = ["torch"]'}, False),
        ({"CMakeLists.txt": "find_package(Torch REQUIRED)"}, True),
    ],
)
def test_torch(project, files, is_needed):
    assert bool(settings(project, files, "manylinux").torch) == is_needed


def test_rocms_libraries(project, capsys):
    jpeg, blas = ({"a.cpp": f"#include <{name}/{name}.h>"} for name in ("rocjpeg", "rocblas"))
    assert settings(project, jpeg, "manylinux").rocm_libraries == ()
    assert settings(project, blas, "manylinux").rocm_libraries == ("rocblas",)
    project.run("build", "--dry-run")
    assert "but not" not in capsys.readouterr().err
    planned(project, jpeg)
    assert "warning: The portable builder has HIP, but not rocjpeg." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("script", "warning"),
    [
        ("run(['hipcc', '--offload-arch=native'])", "needs a GPU"),
        ("run(['/opt/rocm/bin/hipcc'])", "must read ROCM_PATH"),
        ("run([os.getenv('ROCM_PATH') or '/opt/rocm/bin/hipcc'])", None),
        ("run([os.getenv('GPU_TARGETS') or '--offload-arch=native'])", None),
    ],
)
def test_what_no_setting_can_fix_is_told(project, capsys, script, warning):
    planned(project, {"setup.py": script})
    said = capsys.readouterr().err
    assert warning in said if warning else said.count("warning") == 1


def test_openmp_is_left_out_only_where_it_is_amds(project):
    files = {"Makefile": "F = -fopenmp"}
    assert settings(project, files).repair.exclude == ()
    assert settings(project, files, "manylinux").repair.exclude == ("libomp",)


def test_tests_and_what_they_need(project):
    assert not planned(project).jobs_of("test")
    pyproject = """
        project = {name = "own", optional-dependencies = {test = ["own[x]", "numpy>=2,<3; os_name != 'nt'"]}}
        dependency-groups.test = [{include-group = "base"}]
        dependency-groups.base = ["pytest>=8", {include-group = "test"}]
        tool.pytest.ini_options.testpaths = ["my checks"]
    """
    files = {"pyproject.toml": pyproject, "my checks/test_a.py": TEST, "my checks/requirements.txt": ""}
    test = planned(project, files).jobs_of("test")[0].test
    assert test.requires == ("numpy>=2,<3; os_name != 'nt'", "pytest>=8", "-r my checks/requirements.txt")
    assert test.command[0].run == "pytest {project}/'my checks'"


def test_sources_beside_the_project(project):
    files = {"python/pyproject.toml": "", "python/CMakeLists.txt": "add_subdirectory(../ hip)", "k.cu": CUDA}
    (project.folder / "k.hip").unlink()
    found = settings(Project(project.write(files).commit().folder / "python"))
    assert (found.gpu_targets, found.hipify.root) == (USUAL, "..")


def test_the_host_builder_takes_the_machines_rocm(project, toolchain):
    done = project.run("init", "--no-probe", "--builder", "host", env={"ROCM_PATH": project.folder}, status=3)
    assert "--builder portable" in done.stderr
    project.run("init", "--no-probe", "--builder", "host", env={"ROCM_PATH": toolchain.rocm})
    assert load_plan(project.folder / "rocwheel.yaml").cells[0].id == "cp310-rocm6.3"


def test_a_matrix_file_elsewhere_finds_the_project(project):
    done = project.run("init", "--no-probe", "--builder", "portable", "-m", "ci/wheels.yaml")
    assert "rocwheel build -m ci/wheels.yaml" in done.stderr
    plan = load_plan(project.folder / "ci/wheels.yaml")
    assert plan.path(plan.cells[0].settings.project) == project.folder
    assert (project.folder / "ci" / SCHEMA_FILE.name).is_file()


def test_nothing_is_replaced_unless_asked(project):
    matrix, schema = project.folder / "rocwheel.yaml", project.folder / SCHEMA_FILE.name
    project.write({matrix.name: "mine", schema.name: "mine"})
    init = ("init", "--no-probe", "--builder", "portable")
    assert "--force" in project.run(*init, status=2).stderr
    project.run(*init, "-m", "other.yaml")
    assert matrix.read_text() == schema.read_text() == "mine"
    project.run("init", "--schema")
    assert (matrix.read_text(), schema.read_text()) == ("mine", SCHEMA_FILE.read_text())
    project.run(*init, "--force")
    assert load_plan(matrix).cells


@pytest.mark.parametrize(
    ("pyproject", "cause"),
    [
        ("[project", "not valid TOML"),
        ('project.requires-python = "3.10"', "no version specifier"),
        ('project.requires-python = "<3"', "No Python"),
    ],
)
def test_a_faulty_project_gets_a_cause_and_no_file(project, pyproject, cause):
    with pytest.raises(InputError, match=cause):
        planned(project, {"pyproject.toml": pyproject})
    assert not list(project.folder.glob("rocwheel*"))


def test_the_wrong_folder_points_to_the_right_one(project):
    done = Project(project.folder.parent).run("init", "--no-probe", "--builder", "portable", status=2)
    assert "Run `rocwheel init` in a project." in done.stderr
