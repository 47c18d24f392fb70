"""How real projects choose their GPU, their libraries and their tests, and what `init` makes of it."""

import pytest

from orchestrator.init.options import InitOptions
from orchestrator.inputs.gpu_code.cmake import commands_in
from orchestrator.inputs.gpu_code.cmake_conditions import decide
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


@pytest.mark.parametrize(
    ("condition", "answer"),
    [
        ("YES_", True),
        ("NOT YES_", False),
        ("${NO_}", False),
        ("UNKNOWN", None),
        ("UNKNOWN AND NO_", False),
        ("UNKNOWN OR YES_", True),
        ("UNKNOWN OR NO_", None),
        ("YES_ OR NO_ AND NO_", False),
        ("YES_ OR (NO_ AND NO_)", True),
        ('NOT KIND STREQUAL "hip"', False),
        ('"${KIND}" STREQUAL cuda', False),
        ("UNKNOWN STREQUAL cuda", None),
        ("KIND VERSION_LESS 3", None),
    ],
)
def test_a_condition_is_decided_only_where_it_is_known(condition, answer):
    [command] = commands_in(f"if({condition})")
    assert decide(command.words, {"YES_": "ON", "NO_": "OFF", "KIND": "hip"}) is answer


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        (cmake('set(B cpu CACHE STRING "")', "set_property(CACHE B PROPERTY STRINGS cpu HIP)"), "-DB=HIP"),
        (cmake('set(B cpu CACHE STRING "")', 'if(${B} STREQUAL "rocm")', "endif()"), "-DB=rocm"),
        (cmake('set(B hip CACHE STRING "")', 'if(B STREQUAL "hip")', "endif()"), None),
        (
            cmake('set(A_USE_HIP OFF CACHE BOOL "")', 'option(A_USE_CUDA "" ON)'),
            "-DA_USE_HIP=ON -DA_USE_CUDA=OFF",
        ),
        ({**cmake("add_subdirectory(${A})"), "a/CMakeLists.txt": 'option(A_HIP "")'}, "-DA_HIP=ON"),
        (cmake("if(WITH_ROCM)", "endif()"), "-DWITH_ROCM=ON"),
        (cmake('option(A_TEST_HIP "" OFF)', 'option(A_HIP_GRAPHS "" OFF)'), None),
        (cmake('option(A_NATIVE "" ON)', "add_compile_options(-march=native)"), "-DA_NATIVE=OFF"),
        (
            {**cmake("add_subdirectory(vendor/a)"), "vendor/a/CMakeLists.txt": 'option(A_HIP "")'},
            "-DA_HIP=ON",
        ),
        ({**cmake("project(p)"), "vendor/a/CMakeLists.txt": 'option(A_HIP "")'}, None),
        (
            cmake('set(B AUTO CACHE STRING "")', "set_property(CACHE B PROPERTY STRINGS NVIDIA AMD)"),
            "-DB=AMD",
        ),
        (cmake('set(B AUTO CACHE STRING "")', "set_property(CACHE B PROPERTY STRINGS Intel AMD)"), None),
        (
            {
                **cmake('option(USE_HIP "")', "add_subdirectory(ext/a)"),
                "ext/a/CMakeLists.txt": 'set(MODE AUTO CACHE STRING "")\nif(MODE STREQUAL HIP)\nendif()',
            },
            "-DUSE_HIP=ON",
        ),
        (cmake('option(A_USE_GPU "")', "if(A_USE_GPU)", "enable_language(HIP)", "endif()"), "-DA_USE_GPU=ON"),
        (
            cmake(
                'option(USE_GPU "")\noption(USE_ROCM "")',
                "if(USE_GPU)\nfind_package(OpenCL)\nendif()",
                "if(USE_ROCM)\nfind_package(HIP)\nendif()",
            ),
            "-DUSE_ROCM=ON",
        ),
    ],
)
def test_cmakes_switches(project, files, arguments):
    assert settings(project, files).build.env.get("CMAKE_ARGS") == arguments


@pytest.mark.parametrize(
    "script",
    [
        'if os.getenv("DEVICE", "cuda").lower() == "rocm": pass',
        'device = os.environ.get("DEVICE", "cuda")\nif device in ("cpu", "rocm"): pass',
    ],
)
def test_a_backend_that_a_variable_names(project, script):
    assert settings(project, {"setup.py": script}).build.env == {"DEVICE": "rocm"}


def test_a_variable_in_front_of_the_rocm_switch_is_set_too(project):
    files = {
        "setup.py": 'os.getenv("USE_GPU"), os.getenv("USE_HIP")',
        **cmake("set(USE_HIP ${USE_HIP})", "if(USE_GPU AND USE_HIP)", "find_package(hip)", "endif()"),
    }
    assert settings(project, files).build.env == {"USE_GPU": "1", "USE_HIP": "1"}


def test_the_switch_of_a_backend_in_the_project(project):
    files = {"backend/read.py": 'if os.environ.get("VARIANT", "cpu") == "rocm": pass'}
    assert settings(project, files).build.env == {"VARIANT": "rocm"}


def test_a_settings_file_that_the_user_must_write_is_named(project):
    script = 'for name in ["siteconfig.py"]: exec(open(name).read())\ncompiler = "nvcc" or "hipcc"'
    planned(project, {"setup.py": script})
    assert "settings in siteconfig.py" in (project.folder / "rocwheel.yaml").read_text()
    planned(project, {"siteconfig.py": ""})
    assert "siteconfig.py" not in (project.folder / "rocwheel.yaml").read_text()


def test_mpi_is_built_and_tested_with_but_not_shipped(project):
    plan = planned(project, {**cmake("find_package(MPI REQUIRED)"), "tests/test_a.py": TEST})
    assert plan.cells[0].settings.build.conda == ("mpich",)
    assert plan.cells[0].settings.repair.exclude == ("libmpi*",)
    assert plan.jobs_of("test")[0].test.conda == ("mpich",)


@pytest.mark.parametrize(("default", "conda"), [("No", ()), ("Yes", ("mpich",))])
def test_a_value_for_an_undefined_variable_is_its_default(project, default, conda):
    files = cmake(
        f"if(NOT DEFINED USE_MPI)\nset(USE_MPI {default})\nendif()",
        "if(USE_MPI)\nfind_package(MPI REQUIRED)\nendif()",
    )
    assert settings(project, files).build.conda == conda


def test_targets_that_rocwheels_own_override_do_not_count(project):
    files = {"pyproject.toml": '[tool.scikit-build.cmake.define]\nCMAKE_HIP_ARCHITECTURES = "gfx906"'}
    assert "gfx950" in settings(project, files).gpu_targets


def test_mesons_switch(project):
    files = {"meson.options": "option('use_hip', type: 'feature', value: 'disabled')"}
    assert settings(project, files).build.config_settings == {"setup-args": ("-Duse_hip=enabled",)}


def test_a_native_library_counts_only_in_a_branch_that_runs(project):
    files = cmake(
        'option(USE_HIP "" OFF)\noption(USE_OPENCL "" OFF)',
        "if(USE_OPENCL)\nfind_package(Boost REQUIRED)\nadd_subdirectory(cl)",
        "elseif(USE_HIP)\nfind_package(PNG REQUIRED)",
        "else()\nfind_package(TIFF REQUIRED)\nendif()",
        "if(WIN32)\nfind_package(ZLIB REQUIRED)\nendif()",
    )
    files["cl/CMakeLists.txt"] = "find_package(JPEG REQUIRED)"
    assert settings(project, files).build.conda == ("libpng",)


@pytest.mark.parametrize(
    ("files", "libraries"),
    [
        (
            {"a.cpp": BLAS + "#include <rocblas/rocblas.h>\n#include <thrust/sort.h>"},
            ("hipblas", "rocthrust"),
        ),
        (cmake("find_package(hipfft)", "target_link_libraries(k roc::rccl)"), ("hipfft", "rccl")),
        ({"a.cpp": "#include <cublas_v2.h>"}, ()),
        ({"a.cpp": f"#if 0\n{BLAS}#else\n#include <rccl/rccl.h>\n#endif"}, ("rccl",)),
        ({"third_party/a.cpp": BLAS}, ()),
        ({"a.cpp": BLAS, **cmake('option(X "" OFF)\nif(X)\nfind_package(hipblas)\nendif()')}, ()),
        ({"a.cpp": BLAS, **cmake('option(X "" OFF)\nif(X)\ntarget_sources(k PUBLIC a.cpp)\nendif()')}, ()),
        ({"x/a.cpp": BLAS, **cmake('option(X "" OFF)\nif(X)\nadd_subdirectory(x)\nendif()')}, ()),
        (
            {
                "a.cpp": f"#ifdef Y\n{BLAS}#endif",
                **cmake('option(X "")\nif(X)\nadd_definitions(-DY)\nendif()'),
            },
            (),
        ),
        (
            {
                "pyproject.toml": "tool.scikit-build.cmake.define.X = true",
                **cmake('option(X "" OFF)\nif(X)\nfind_package(hipblas)\nendif()'),
            },
            ("hipblas",),
        ),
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
    project.run("init", "--builder=portable", "--python=3.12,3.14t", "--rocm=6.3,7.2", "--gpu-targets=gfx942")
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
