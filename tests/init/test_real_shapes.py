"""How real projects lay out their sources, their libraries and their tests, and what `init` makes of it."""

import pytest

from orchestrator.build.trial.outcome import Outcome
from orchestrator.init.builder import choose_builder
from orchestrator.init.findings import examine
from orchestrator.init.needs import Needs
from orchestrator.init.options import InitOptions
from orchestrator.init.proposal import Probed, Proposal
from orchestrator.support.errors import InputError
from tests.init.proposals import CUDA, HIP, TEST, planned, settings

pytestmark = pytest.mark.slow

BLAS = "#include <hipblas/hipblas.h>\n"


def cmake(*lines):
    return {"CMakeLists.txt": "\n".join(lines)}


@pytest.fixture
def cuda_project(project):
    (project.folder / "k.hip").unlink()
    return project.write({"k.cu": CUDA})


def test_a_settings_file_that_the_user_must_write_is_named(project):
    script = 'for name in ["siteconfig.py"]: exec(open(name).read())\ncompiler = "nvcc" or "hipcc"'
    planned(project, {"setup.py": script})
    assert "settings in siteconfig.py" in (project.folder / "rocwheel.yaml").read_text()
    planned(project, {"siteconfig.py": ""})
    assert "siteconfig.py" not in (project.folder / "rocwheel.yaml").read_text()


def test_mpi_is_built_and_tested_with_but_not_shipped(project):
    found = examine(project.write({"tests/test_a.py": TEST}).folder, ())
    missed = Outcome(
        (), (), frozenset(), False, "CMake Error at a:1\n  Could NOT find MPI (missing: MPI_CXX_FOUND)"
    )
    probed = Probed(needs=Needs().with_what_was_missed(missed))
    proposal = Proposal(found, choose_builder("portable"), InitOptions(), project.folder, probed)
    assert proposal.build["conda"] == proposal.test["conda"] == ["mpich"]
    assert list(proposal.excluded) == ["libmpi*"]


@pytest.mark.parametrize(
    ("files", "libraries"),
    [
        (
            {"a.cpp": BLAS + "#include <rocblas/rocblas.h>\n#include <thrust/sort.h>"},
            ("hipblas", "rocthrust"),
        ),
        ({"a.cpp": "#include <cublas_v2.h>"}, ()),
        ({"third_party/a.cpp": BLAS}, ()),
    ],
)
def test_rocm_libraries(project, files, libraries):
    assert settings(project, files).rocm_libraries == libraries


def test_a_cuda_project_gets_the_libraries_that_hipify_needs(cuda_project):
    files = {"a.cuh": "#include <cublasLt.h>\n#include <curand_kernel.h>\n#include <cub/cub.cuh>"}
    assert settings(cuda_project, files).rocm_libraries == ("hipblaslt", "hipcub", "hiprand")


@pytest.mark.parametrize(
    ("files", "is_translated"),
    [
        ({"old/k.hip": HIP, **cmake("project(p CUDA)")}, True),
        ({"old/k.hip": HIP, "b.cu": CUDA}, True),
        ({"third_party/eigen/gpu.h": HIP}, True),
        ({"rocm/k.hip": HIP, "b.cu": CUDA, **cmake("add_library(k rocm/k.hip)")}, False),
        ({"b.cu": '#include "vendors/amd.h"', "vendors/amd.h": HIP}, False),
        ({"b.cu": CUDA, "either.h": HIP + CUDA}, False),
    ],
)
def test_stale_hip_files_do_not_make_a_hip_project(cuda_project, files, is_translated):
    assert bool(settings(cuda_project, files).hipify) == is_translated


def test_stale_hip_files_are_not_translated(cuda_project):
    assert settings(cuda_project, {"old/k.hip": HIP, "b.cu": CUDA}).hipify.exclude == ("/old/k.hip",)


@pytest.mark.parametrize(
    ("names", "command"),
    [
        (
            ["python/tests/unit/test_a.py", "examples/test_a.py", "examples/test_b.py"],
            "{project}/python/tests",
        ),
        (["checks/a_test.py"], "{project}/checks"),
        (["test_a.py", "test_b.py"], "{project}/test_a.py {project}/test_b.py"),
        (["src/pk/__init__.py", "src/pk/tests/__init__.py", "src/pk/tests/test_a.py"], "--pyargs pk.tests"),
        (["tests/__init__.py", "tests/test_a.py"], "{project}/tests"),
    ],
)
def test_tests_in_other_folders(project, names, command):
    [job, *_] = planned(project, dict.fromkeys(names, TEST)).jobs_of("test")
    assert job.test.command[0].run == f"pytest {command}"


def test_the_default_is_the_newest_rocm_with_small_wheels(project):
    cell = planned(project).cells[0]
    assert cell.accelerator_version == "7.2"
    assert cell.settings.repair.strip
    assert cell.settings.repair.compress


def test_the_options_take_lists(project):
    project.run(
        "init",
        "--no-probe",
        "--builder=portable",
        "--python=3.12,3.14t",
        "--rocm=6.3,7.2",
        "--gpu-targets=gfx942",
    )
    listed = project.run("list").stdout
    assert "cp314t-rocm6.3" in listed
    assert "gfx90a" not in (project.folder / "rocwheel.yaml").read_text()


def test_an_old_rocm_gets_only_what_it_can_do(project):
    found = settings(project, builder="manylinux", options=InitOptions(rocms=("6.1", "7.2")))
    assert found.gpu_targets == ("gfx90a", "gfx942", "gfx1100")
    assert not found.repair.compress


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("3", None, None), "no version for --python"),
        ((None, "7.2,", None), "no version for --rocm"),
        ((None, "7.1", None), "has ROCm 6.3 and 7.2"),
        ((None, None, "sm_90"), "no list of AMD's"),
        ((None, "6.3", "gfx950"), "cannot compile for gfx950"),
    ],
)
def test_a_wish_that_cannot_be_met_writes_no_file(project, options, cause):
    with pytest.raises(InputError, match=cause):
        planned(project, options=InitOptions.parse(*options))
    assert not list(project.folder.glob("rocwheel*"))


def test_a_warning_stays_in_the_file(cuda_project):
    planned(cuda_project, cmake("project(p CUDA)"))
    assert "# Check: hipify translates the sources" in (cuda_project.folder / "rocwheel.yaml").read_text()
