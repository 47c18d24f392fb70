"""What `init` learns from trial builds with the real CMake, Meson, setuptools and Make."""

import json

import pytest

from orchestrator.matrix.loading import load_plan
from tests.init.proposals import HIP
from tests.python.indexes import write_wheel
from tests.support.projects import BACKEND, Project
from tests.support.web_server import serving

pytestmark = pytest.mark.slow

# A trial compiles nothing, so it never meets this error.
KERNEL = HIP + "#error compiled\n"


def pyproject(requires, backend):
    system = f'build-system = {{requires = {json.dumps(requires)}, build-backend = "{backend}"}}\n'
    return {"pyproject.toml": system + 'project = {name = "pk", version = "1.0"}\n'}


def cmake(*lines):
    text = "\n".join(["cmake_minimum_required(VERSION 3.21)", "project(k C)", *lines, ""])
    return {**pyproject(["scikit-build-core"], "scikit_build_core.build"), "CMakeLists.txt": text}


def setup_py(*lines):
    start = ["import os, subprocess", "from setuptools import setup"]
    start.append("def hip(*more): subprocess.check_call(['hipcc', '-shared', 'k.hip', '-o', 'k.so', *more])")
    text = "\n".join([*start, *lines, "setup(packages=[])", ""])
    return {**pyproject(["setuptools"], "setuptools.build_meta"), "setup.py": text}


@pytest.fixture
def probed(tmp_path):
    """Returns the settings that `init` writes, and its warnings. Each of those must be in the file too."""

    def run(files, *options, rocm="6.3", engine="none"):
        project = Project(tmp_path / "a project").write({"k.hip": KERNEL, "k.c": "int k;\n", **files})
        before = sorted(project.folder.rglob("*"))
        fixed = ("--builder=portable", f"--rocm={rocm}", "--python=3.12", f"--engine={engine}")
        said = project.run("init", *fixed, *options).stderr
        assert ("runs the project's code" in said) == ("--no-probe" not in options)
        written = [project.folder / name for name in ("rocwheel.yaml", "rocwheel.schema.json")]
        assert sorted(project.folder.rglob("*")) == sorted([*before, *written])
        comments = " ".join(written[0].read_text().replace("# ", "").split())
        warnings = [
            line.removeprefix("warning: ") for line in said.splitlines() if line.startswith("warning")
        ]
        assert all(" ".join(warning.split()) in comments for warning in warnings)
        return load_plan(written[0]).cells[0].settings, " ".join(warnings)

    return run


def test_cmakes_options_are_kept_only_if_hip_is_then_compiled(probed):
    settings, warnings = probed(
        cmake(
            'option(A_DOCS_HIP "It has no effect" OFF)',
            'option(A_USE_GPU "" OFF)',
            'option(A_NATIVE "" ON)',
            'set(A_VENDOR NVIDIA CACHE STRING "")',
            "set_property(CACHE A_VENDOR PROPERTY STRINGS NVIDIA AMD)",
            "add_library(k SHARED k.c)",
            "if(A_NATIVE)\ntarget_compile_options(k PUBLIC -march=native)",
            "endif()",
            "if(A_USE_GPU AND A_VENDOR STREQUAL AMD)\nenable_language(HIP)\ntarget_sources(k PRIVATE k.hip)",
            'elseif(A_USE_GPU)\nmessage(FATAL_ERROR "no CUDA")\nendif()',
        )
    )
    assert settings.build.env == {"CMAKE_ARGS": "-DA_NATIVE=OFF -DA_VENDOR=AMD -DA_USE_GPU=ON"}
    assert not warnings


def test_a_cmake_that_fails_at_first_and_then_runs_its_own_program(probed):
    files = cmake(
        'option(USE_CUDA "" ON)\nset(DEVICE cpu CACHE STRING "cpu or hip")',
        "if(USE_CUDA)\nenable_language(CUDA)\nendif()",
        "add_executable(generate generate.c)\nadd_custom_command(OUTPUT made.c COMMAND generate)",
        "add_library(k SHARED made.c)",
        "if(DEVICE STREQUAL hip)\nenable_language(HIP)\ntarget_sources(k PRIVATE k.hip)\nendif()",
    )
    settings, warnings = probed({**files, "generate.c": "int main(void) { return 0; }" + " " * 3000})
    assert set(settings.build.env["CMAKE_ARGS"].split()) == {"-DUSE_CUDA=OFF", "-DDEVICE=hip"}
    assert not warnings


def test_libraries_are_those_that_the_chosen_build_asks_for(probed):
    files = cmake(
        'option(USE_HIP "" OFF)\noption(USE_OPENCL "" OFF)',
        "if(USE_OPENCL)\nfind_package(Boost REQUIRED)\nendif()",
        "if(USE_HIP)\nfind_package(ZLIB REQUIRED)\nfind_package(rocprim REQUIRED)",
        "enable_language(HIP)\nadd_library(k SHARED k.hip)\nendif()",
    )
    files["k.hip"] = f"#include <hipcub/hipcub.hpp>\n#ifdef MANY\n#include <rccl/rccl.h>\n#endif\n{HIP}"
    settings, warnings = probed(files, rocm="7.2")
    assert (settings.build.conda, settings.rocm_libraries) == (("zlib",), ("hipcub",))
    assert not warnings


def test_mesons_options_also_after_a_failure(probed):
    files = {
        **pyproject(["meson-python"], "mesonpy"),
        "meson_options.txt": "option('gpu', type: 'combo', choices: ['cuda', 'rocm'], value: 'cuda')\n",
        "meson.build": "project('pk', 'c')\n"
        "compiler = find_program(get_option('gpu') == 'rocm' ? 'hipcc' : 'nvcc')\n"
        "custom_target(input: 'k.hip', output: 'k.o', build_by_default: true,\n"
        "  command: [compiler, '-c', '@INPUT@', '-o', '@OUTPUT@'])\n",
    }
    settings, warnings = probed(files)
    assert settings.build.config_settings == {"setup-args": ("-Dgpu=rocm",)}
    assert not warnings


@pytest.mark.parametrize(
    ("condition", "env"),
    [
        ('os.getenv("PK_" + "HIP") == "yes"', {"PK_HIP": "yes"}),
        ('os.environ.get("KIND", "cuda").lower() in ("cpu", "rocm") and os.getenv("KIND")', {"KIND": "rocm"}),
    ],
)
def test_the_variables_that_setup_py_reads(probed, condition, env):
    settings, warnings = probed(setup_py('os.getenv("IDLE_ROCM")', f"if {condition}: hip()"))
    assert settings.build.env == env
    assert not warnings


def test_a_variable_of_make_and_the_targets_that_it_fixes(probed):
    makefile = "all:\nifdef WITH_ROCM\n\thipcc --offload-arch=gfx908,gfx90a -c k.hip\nendif\n"
    settings, _ = probed({**setup_py("subprocess.check_call('make')"), "Makefile": makefile})
    assert settings.build.env == {"WITH_ROCM": "1"}
    assert settings.gpu_targets == ("gfx908", "gfx90a")


def test_a_real_build_is_forced_and_nothing_is_downloaded(probed, tmp_path):
    with serving(tmp_path) as server:
        files = setup_py(
            'os.getenv("PK_FORCE_CXX11_ABI", "FALSE") == "TRUE"',
            'if os.getenv("PK_FORCE_BUILD", "FALSE") != "TRUE":',
            f'    subprocess.call(["git", "ls-remote", "{server.url}"])',
            "hip()",
        )
        settings, warnings = probed(files)
    assert not server.seen
    assert settings.build.env == {"PK_FORCE_BUILD": "TRUE"}
    assert not warnings


def test_kernels_behind_a_search_for_nvcc_are_told(probed, sealed):
    files = setup_py('import shutil\nif os.getenv("USE_ROCM") and shutil.which("nvcc"): hip()')
    settings, warnings = probed(files, engine=sealed)
    assert not settings.build.env
    assert settings.gpu_targets
    assert "No trial build compiled any HIP" in warnings
    assert "only if it finds NVIDIA's tools (nvcc)" in warnings


def test_a_failed_configure_is_quoted(probed):
    _, warnings = probed(cmake('message(FATAL_ERROR "The frobnicator is missing")'))
    assert "The frobnicator is missing" in warnings


def test_without_its_torch_the_file_says_what_is_not_known(probed, tmp_path):
    (tmp_path / "wheels").mkdir()
    files = setup_py("import torch", 'os.getenv("PK_FORCE_BUILD")')
    settings, warnings = probed(files, "--torch=../wheels")
    assert settings.torch.find_links == "../wheels"
    assert "No trial build could run" in warnings
    assert "PK_FORCE_BUILD" in warnings


def test_no_probe_runs_nothing(probed, tmp_path):
    backend = f"open({str(tmp_path / 'ran')!r}, 'w')\nUSE_HIP = 1\n{BACKEND}"
    system = 'build-system = {requires = [], build-backend = "building", backend-path = ["."]}'
    settings, warnings = probed({"pyproject.toml": system, "building.py": backend}, "--no-probe")
    assert not (tmp_path / "ran").exists()
    assert not settings.build.env
    assert "These may be switches: USE_HIP." in warnings


def test_a_switch_that_the_build_script_does_not_hand_on_is_named(probed):
    files = cmake('option(USE_HIP "" OFF)') | setup_py("subprocess.check_call(['cmake', '-B', 'b'])")
    settings, warnings = probed(files)
    assert not settings.build.env
    assert "CMake did not take -DUSE_HIP=ON from CMAKE_ARGS" in warnings


@pytest.mark.parametrize(("dependency", "is_installed"), [("server", False), ("models", True)])
def test_the_smoke_test_does_not_install_a_dependency_that_is_a_cuda_build(
    probed, tmp_path, monkeypatch, dependency, is_installed
):
    """PyPI's torch needs CUDA too, but no job takes that one."""
    for name, requires in (("server", ["nvidia-cuda-runtime"]), ("models", ["torch"])):
        write_wheel(tmp_path / "wheels", name, "99999", {}, requires, ())
    write_wheel(tmp_path / "wheels", "nvidia-cuda-runtime", "99999", {}, (), ())
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    files = setup_py("hip()")
    files["pyproject.toml"] = files["pyproject.toml"].replace(
        '"1.0"', f'"1.0", dependencies = ["{dependency}"]'
    )
    settings, warnings = probed(files)
    assert settings.smoke.dependencies == is_installed
    assert ("brings nvidia-cuda-runtime" in warnings) != is_installed
