"""The portable toolchain offers what projects expect of a ROCm."""

import re

import pytest

from orchestrator.builders.packages import PINS, read_packages
from orchestrator.builders.portable.releases import Release, releases
from orchestrator.builders.portable.toolchain import supported_processors
from orchestrator.cache import Cache

RELEASES = [release.name for release in releases()]

ORDINARY_CPP = """\
#include <any>
#include <charconv>
#include <condition_variable>
#include <filesystem>
#include <future>
#include <memory_resource>
#include <random>
#include <regex>
#include <sstream>
#include <hip/hip_runtime.h>

__global__ void root(float* x) { x[threadIdx.x] = sqrtf(max(x[0], 1.f)); }

extern "C" int answer() {
  std::ostringstream text;
  char digits[20] = {};
  std::to_chars(digits, digits + 19, 1.5);
  volatile _Float16 half = 2;
  text << digits << std::filesystem::path("/a/b").filename() << float(half);
  std::condition_variable().notify_all();
  std::pmr::string kept(text.str());
  std::random_device()();
  try {
    std::async(std::launch::async, [] { return std::any_cast<int>(std::any(1.0)); }).get();
  } catch (const std::bad_any_cast&) {
    return std::regex_match(kept.c_str(), std::regex("1.5\\"b\\"2")) ? 42 : 1;
  }
  return 0;
}
"""


@pytest.mark.slow
@pytest.mark.parametrize("rocm", RELEASES)
def test_ordinary_cpp17_loads_and_stays_small_and_within_manylinux(tiny, engine, rocm):
    module = (tiny.folder / "tiny/__init__.py").read_text() + "assert answer() == 42\n"
    backend = (tiny.folder / "backend.py").read_text().replace("-nogpuinc", "-std=c++17 -pthread")
    tiny.write({"kernel.hip": ORDINARY_CPP, "tiny/__init__.py": module, "backend.py": backend})

    summary = tiny.matrix(rocm=rocm).build(engine=engine).stdout

    [wheel] = tiny.wheels
    assert "vendored              nothing" in summary
    assert "not loaded" not in summary
    assert wheel.name.endswith("manylinux_2_28_x86_64.whl")
    assert wheel.stat().st_size < 1_000_000


@pytest.mark.slow
@pytest.mark.parametrize("rocm", RELEASES)
def test_the_runtime_loads_in_the_builder_too(tiny, docker_client, rocm):
    """A container has none of the libraries that a machine might lend it."""
    command = """python -c 'import tiny, ctypes; ctypes.CDLL("libatomic.so.1")' """
    test = {"image": "builder", "gpu": "none", "command": command}
    tiny.matrix(rocm=rocm, test=test).run("run", f"test-cp312-rocm{rocm}", "--engine", "docker")


PROGRAM = """\
#include <hip/hip_runtime_api.h>
#include <omp.h>
#include <stdexcept>
int main() {
  int version = 0;
  if (hipRuntimeGetVersion(&version) || !omp_get_max_threads()) throw std::runtime_error("no");
}
"""


@pytest.mark.slow
def test_a_build_can_run_its_own_program_that_uses_cpp_hip_and_openmp(tiny):
    options = "-fopenmp -D__HIP_PLATFORM_AMD__ -I$ROCM_PATH/include -L$ROCM_PATH/lib"
    build = {"before": f"c++ {options} program.cpp -lamdhip64 -latomic -o program && ./program"}
    tiny.write({"program.cpp": PROGRAM}).matrix(build=build).build()


OPENMP = """\
cmake_minimum_required(VERSION 3.21)
project(tiny C HIP)
find_package(OpenMP REQUIRED C)
add_library(tiny SHARED threads.c)
find_library(REAL_TIME rt REQUIRED)
find_library(MATH m REQUIRED)
target_link_libraries(tiny OpenMP::OpenMP_C hip-lang::host ${REAL_TIME} ${MATH})
"""


@pytest.mark.slow
@pytest.mark.parametrize("rocm", RELEASES)
def test_a_library_from_cmakes_build_tree_brings_the_compilers_openmp(tiny, docker_client, rocm):
    """Its run path still names the compiler's folder. Only a container could mistake that for ROCm's.

    A container also has no other glibc for find_library to come upon.
    """
    backend = re.sub(r"subprocess\.check_call.*", "", (tiny.folder / "backend.py").read_text())
    source = "#include <omp.h>\nint answer(void) { return omp_get_max_threads(); }\n"
    tiny.write({"CMakeLists.txt": OPENMP, "threads.c": source, "backend.py": backend})
    (tiny.folder / "kernel.hip").unlink()
    build = {"before": "cmake -B b -DCMAKE_HIP_ARCHITECTURES=gfx942 && cmake --build b && cp b/*.so tiny/"}

    summary = tiny.matrix(rocm=rocm, gpu_targets="none", build=build).build(engine="docker").stdout

    assert re.search(r"vendored +libomp-\w+\.so\n", summary)


@pytest.mark.slow
@pytest.mark.parametrize("rocm", RELEASES)
def test_the_list_of_targets_is_the_compilers_own(rocm):
    with Cache() as cache:
        assert supported_processors(cache, Release(rocm)) == Release(rocm).processors


def test_every_package_is_pinned_by_hash_and_size():
    packages = []
    for path in [*PINS.glob("*.txt"), *PINS.glob("rocm-*/*.txt")]:
        if path.name != "processors.txt":
            packages += read_packages(path.read_text())
    debian = Release("7.2").debian
    packages += debian.named(debian.packages)
    assert len(packages) > 100
    assert all(re.fullmatch(r"[0-9a-f]{64}", each.sha256) and each.size for each in packages)
