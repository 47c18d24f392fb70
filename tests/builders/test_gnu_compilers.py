"""GCC and gfortran are installed when a build calls them, and what they make runs without them."""

import re

import pytest

from orchestrator.builders.packages import pinned
from orchestrator.builders.portable.releases import releases
from orchestrator.support import files
from tests.build.test_reuse import borrow_toolchains
from tests.support.projects import BACKEND, MODULE

MIXED = {
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.21)
project(tiny C CXX Fortran)
find_package(OpenMP REQUIRED)
find_path(FOLDER_OF_DLFCN dlfcn.h REQUIRED)
add_library(tiny SHARED nested.c answer.cpp half.f90)
target_include_directories(tiny SYSTEM PRIVATE ${FOLDER_OF_DLFCN})
target_link_libraries(tiny OpenMP::OpenMP_C atomic)
set_target_properties(tiny PROPERTIES CXX_STANDARD 17 INTERPROCEDURAL_OPTIMIZATION ON)
add_executable(program program.c)
target_link_libraries(program tiny)
""",
    "nested.c": """\
#include <omp.h>
int twice(int n) { int nested(void) { return 2 * n; } return omp_get_max_threads() ? nested() : 0; }
""",
    "answer.cpp": """\
#include <cstdlib>
#include <filesystem>
#include <memory_resource>
extern "C" int twice(int), half();
std::pmr::string letter = std::filesystem::path("/a").stem().c_str();
extern "C" int answer() { return twice(half()) * letter.size(); }
""",
    "half.f90": """\
integer(4) function half() bind(c)
  character(2) :: text = "21"
  read(text, *) half
end function
""",
    "program.c": "int answer(void);\nint main(void) { return answer() != 42; }\n",
    "backend.py": re.sub(r"subprocess\.check_call.*", "", BACKEND),
    "tiny/__init__.py": MODULE + "assert answer() == 42\n",
}


@pytest.mark.parametrize(("engine", "rocm"), [("none", "6.3"), ("docker", "7.2")], indirect=["engine"])
def test_c_cpp_and_fortran_with_openmp_make_one_library(tiny, engine, rocm):
    (tiny.folder / "kernel.hip").unlink()
    before = "cmake -B b && cmake --build b && b/program && cp b/*.so tiny/"
    build = {"env": {"CC": "gcc", "CXX": "g++"}, "before": before}
    if engine != "none":
        build["container"] = {"network": "none"}

    done = tiny.write(MIXED).matrix(rocm=rocm, gpu_targets="none", build=build).build(engine=engine)

    assert "libgomp-" in done.stdout
    assert "libgfortran-" in done.stdout
    assert "not loaded" not in done.stdout
    assert "without a licence" not in done.stderr
    assert tiny.wheels[0].name.endswith("manylinux_2_28_x86_64.whl")


def test_a_build_that_does_without_a_compiler_it_could_not_get_fails(tiny, tmp_path, toolchain):
    """Its wheel would differ from that of a machine on which the download works."""
    cache = tmp_path / "cache"
    (cache / "toolchains").mkdir(parents=True)
    borrow_toolchains(cache)
    tiny.build(env={"ROCWHEEL_CACHE_DIR": cache})
    for path in [cache / "packages", *cache.glob("toolchains/portable-gfortran-*")]:
        files.remove(path)
    env = {"ROCWHEEL_CACHE_DIR": cache, "ROCWHEEL_CONDA_CHANNEL": (tmp_path / "no-channel").as_uri()}

    said = tiny.matrix(build={"before": "gfortran --version || true"}).build(env=env, status=3).stderr

    assert "✗ install gfortran" in said
    assert "✗ before" in said


@pytest.mark.parametrize("release", releases(), ids=lambda release: release.name)
def test_gcc_has_the_version_of_the_headers_that_it_shares_with_clang(release):
    packages = [*pinned("gcc"), *pinned("gfortran"), *release.conda_packages("compiler")]
    names = ("gcc_impl", "gxx_impl", "gfortran_impl", "libstdcxx-devel", "libgcc-devel")
    assert len({package.version for package in packages if package.name.startswith(names)}) == 1
