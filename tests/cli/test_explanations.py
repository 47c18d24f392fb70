"""Each explanation, against what the real compiler, linker, loader or build tool prints."""

import shlex
import subprocess
import sys

import pytest

from orchestrator.builders.portable.releases import Release
from orchestrator.builders.portable.toolchain import toolchain_root
from orchestrator.cache import Cache
from orchestrator.hints.advice import CellFacts
from orchestrator.hints.explanations import explain
from orchestrator.support.logs import Log
from tests.support.toolchain import Toolchain

PYTHON = shlex.quote(sys.executable)
HIP = "hipcc -nogpuinc --offload-arch=gfx942"
LOAD = f"""{PYTHON} -c 'import ctypes; ctypes.CDLL("./a.so")'"""
LAUNCH = """
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
"""
CALLS_F = LAUNCH + "__attribute__((global)) void k() { f(); }"


def cmake(body, languages="NONE"):
    script = shlex.quote(f"cmake_minimum_required(VERSION 3.21)\nproject(p {languages})\n{body}")
    return f"echo {script} > CMakeLists.txt; cmake -B build"


# The explanation's telling words: a source file, and the commands that fail on it.
FAULTS = {
    "disk is full": ("", "echo text > /dev/full"),
    "killed, most likely for memory": ("", "printf 'all:\\n\\tsh -c \"exit 137\"' | make -f -"),
    "Lower ROCWHEEL_JOBS": ("", "printf 'rule r\\n command = exit 137\\nbuild a: r\\n' > build.ninja; ninja"),
    "hipsparse to `rocm-libraries`": (
        "#include <hipsparse/hipsparse.h>",
        cmake("add_library(a a.cpp)", "CXX") + " -GNinja && cmake --build build",
    ),
    "target gfx950": ("", "hipcc -nogpuinc --offload-arch=gfx950 -c a.cpp"),
    "asks this machine's GPU": ("", "hipcc -nogpuinc --offload-arch=native -c a.cpp"),
    "finds no ROCm": ("", "clang++ --rocm-path=. -x hip --offload-arch=gfx942 -c a.cpp"),
    "looks for ROCm in /opt/rocm": ("", "/opt/rocm/bin/absent-hipcc a.cpp"),
    "Have it read ROCM_PATH": (
        "",
        cmake("set(CMAKE_CXX_COMPILER /opt/rocm/absent/clang++)\nenable_language(CXX)"),
    ),
    "asks for CUDA's compiler": ("", "printf 'all:\\n\\t./nvcc a.cu' | make -f -"),
    "wants clang": ("", cmake("set(CMAKE_HIP_COMPILER $ENV{ROCM_PATH}/bin/hipcc)\nenable_language(HIP)")),
    "cuda_runtime.h is CUDA's": ("#include <cuda_runtime.h>", "c++ -c a.cpp"),
    "cudaMalloc is CUDA's": ("int f() { return cudaMalloc(0, 1); }", "c++ -c a.cpp"),
    "with -DCUBLAS_API_H_": (
        "#ifdef CUBLAS_API_H_\nint _cudaGetErrorEnum(int);\n#endif\nint f() { return _cudaGetErrorEnum(1); }",
        "c++ -c a.cpp",
    ),
    "lacks rocblas/rocblas.h": ("#include <rocblas/rocblas.h>", "c++ -c a.cpp"),
    "mpi.h is missing. Add mpich": ("#include <mpi.h>", "c++ -nostdinc -c a.cpp"),
    "Define __HIP_PLATFORM_AMD__": ("#include <hip/hip_runtime_api.h>", "c++ -I$ROCM_PATH/include -c a.cpp"),
    "compiled without HIP": ("__global__ void k() {}", "c++ -c a.cpp"),
    "only the host has": ("void f() {}" + CALLS_F, f"{HIP} -c a.cpp"),
    "another file only with -fgpu-rdc": ("__attribute__((device)) void f();" + CALLS_F, f"{HIP} -c a.cpp"),
    "linked with -fgpu-rdc --hip-link": (
        "__attribute__((device)) void f() {}" + CALLS_F,
        f"{HIP} -fgpu-rdc -fPIC -c a.cpp && c++ -shared -Wl,-z,defs a.o",
    ),
    "add -L$ROCM_PATH/lib": ("int main() {}", "c++ a.cpp -lamdhip64"),
    "no libabsent": ("#include <optional.h>", "c++ -c a.cpp; c++ -labsent"),
    "no libjpeg": ("int main() {}", "c++ a.cpp -ljpeg"),
    "-fPIC": ("int n; int* f() { return &n; }", "c++ -fno-pic -c a.cpp && c++ -shared a.o"),
    "hipFree is HIP's": ('extern "C" int hipFree(void*); int main() { return hipFree(0); }', "c++ a.cpp"),
    "uses OpenMP": (
        "void f() {\n#pragma omp parallel\n{}\n}",
        f"c++ -fopenmp -fPIC -c a.cpp && c++ -shared a.o -o a.so && {LOAD}",
    ),
    "another torch": (
        "namespace c10 { void f(); } void g() { c10::f(); }",
        f"c++ -shared -fPIC a.cpp -o a.so && {LOAD}",
    ),
    "defines helper": ('extern "C" void helper(); int main() { helper(); }', "c++ a.cpp"),
    "CMake finds no rocblas": ("", cmake("find_package(optional)\nfind_package(rocblas REQUIRED)")),
    "CMake finds no SWIG": ("", cmake("find_package(SWIG 99 REQUIRED)")),
    "CMake finds no MPI. Add mpich": ("", cmake("find_package(MPI REQUIRED COMPONENTS C)")),
    "needs GLIBC_9.9": (
        "void f() {}",
        "echo 'GLIBC_9.9 {global: *;};' > new; echo 'GLIBC_1 {global: *;};' > old;"
        "echo 'void f(); void g() { f(); }' > b.cpp; library='c++ -shared -fPIC a.cpp -o libf.so';"
        "$library -Wl,--version-script=new && c++ -shared -fPIC b.cpp -L. -lf -o a.so &&"
        f"$library -Wl,--version-script=old && LD_LIBRARY_PATH=. {LOAD}",
    ),
    "libgone.so is neither": (
        "",
        f"c++ -shared a.cpp -o libgone.so && c++ -shared -L. -lgone -o a.so && {LOAD}",
    ),
    "absent_module is not installed": ("", f"{PYTHON} -c 'import absent_module'"),
    "absent-tool is not on PATH": ("", "absent-tool"),
    "absent-in-make is not on PATH": ("", "printf 'all:\\n\\tabsent-in-make' | make -f -"),
    "absent-in-sh is not on PATH": ("", "sh -c absent-in-sh"),
    "Add hipfft to `rocm-libraries`": ("#include <hipfft/hipfft.h>", "c++ -c a.cpp"),
    "Add rccl to `rocm-libraries`": ("", cmake("find_package(rccl REQUIRED)")),
    "Add hipblas to `rocm-libraries`": ("int main() {}", "c++ a.cpp -lhipblas"),
    "lacks rocjpeg/rocjpeg.h. Use one": ("#include <rocjpeg/rocjpeg.h>", "c++ -c a.cpp"),
    "its HIP counterpart": ("int main() {}", "c++ a.cpp -lcublas"),
    "(PTX) has no translation": (
        '__attribute__((device)) void f(float x) { asm("rcp.f32 %0, %0;" : "+f"(x)); }',
        f"{HIP} --cuda-device-only -c a.cpp",
    ),
    "older than this CMake": (
        "",
        "echo 'cmake_minimum_required(VERSION 2.8)' > CMakeLists.txt; cmake -B build",
    ),
    "no tag is in reach": ("", "git init -q; git describe"),
    "json.absent is missing from a package": ("", f"{PYTHON} -c 'import json.absent'"),
    "ABSENT is not set": ("", "set -u; echo $ABSENT"),
}


@pytest.fixture
def failure_of(toolchain, tmp_path):
    def run(source, script, toolchain=toolchain):
        (tmp_path / "a.cpp").write_text(source + "\n")
        env = toolchain.env | {"LC_ALL": "C"}
        command = ["bash", "-c", f"exec 2>&1; {script}"]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True)
        assert done.returncode
        log = Log(tmp_path / "log")
        log.write(done.stdout)
        return log.cause()

    return run


@pytest.mark.parametrize("words", FAULTS)
def test_a_known_error_is_explained(failure_of, words):
    output = failure_of(*FAULTS[words])
    assert words in explain(output), output


@pytest.mark.parametrize(
    ("rocm", "call", "words"),
    [
        ("7.2", "tex2D<float>(image, 0, 0)", "tex2D reads a texture"),
        ("7.2", "__shfl_down_sync(0xffffffff, *x, 16)", "has a 32-bit mask"),
        ("6.3", "__shfl_down_sync(0xffffffff, *x, 16)", "does not declare the warp function"),
    ],
)
def test_what_hips_headers_refuse_is_explained(failure_of, rocm, call, words):
    kernel = f"__global__ void k(float* x, hipTextureObject_t image) {{ *x = {call}; }}"
    source = f"#include <hip/hip_runtime.h>\n{kernel}"
    script = "hipcc --offload-arch=gfx942 --cuda-device-only -fsyntax-only a.cpp"
    with Cache() as cache:
        output = failure_of(source, script, Toolchain(toolchain_root(cache, Release(rocm))))
    assert words in explain(output), output


@pytest.mark.parametrize(
    ("source", "script"),
    [
        ('int main() { return !"invalid device function" }', "c++ a.cpp"),
        ("#include <driver_types.h>", "c++ -c a.cpp"),
        ("int main() {}", "c++ a.cpp -lnvrtc"),
        ("", "printf 'all:\\n\\t/opt/absent/bin/gcc' | make -f -"),
        ("#include <mpi.h>", "c++ -nostdinc -c a.cpp; absent-tool; echo The table is empty.; false"),
    ],
)
def test_an_error_whose_remedy_is_not_certain_gets_no_guess(failure_of, source, script):
    assert explain(failure_of(source, script)) == ""


def test_an_optional_package_is_not_blamed(failure_of, tmp_path):
    output = failure_of("", cmake('find_package(SWIG 99)\nfind_package(extra)\nmessage(FATAL_ERROR "No.")'))
    assert "Could NOT find SWIG" in (tmp_path / "log").read_text()
    assert explain(output) == ""


@pytest.mark.parametrize(
    ("source", "script", "cell", "words", "wrong_words"),
    [
        ("#include <nvjpeg.h>", "c++ -c a.cpp", CellFacts(hipifies=True), "by hand", "hipify: true"),
        ("cudaNew_t a;", "c++ -c a.cpp", CellFacts(hipifies=True), "by hand", "hipify: true"),
        ("#include <cuda.h>", "c++ -c a.cpp", CellFacts(is_rocm=False), "include folder", "hipify"),
        ("", "nvcc a.cpp", CellFacts(hipifies=True), "`patches`", "hipify: true"),
        ("#include <rccl/rccl.h>", "c++ -c a.cpp", CellFacts(rocm_libraries=("rccl",)), "ROCM_PATH", "Add"),
        ("", f"{PYTHON} -S -c 'import torch'", CellFacts(), "torch: true", "dependencies"),
        ("", f"{PYTHON} -c 'import absent'", CellFacts(), "build-system.requires", "dependencies"),
    ],
)
def test_a_hint_fits_the_cell(failure_of, source, script, cell, words, wrong_words):
    hint = explain(failure_of(source, script), cell=cell)
    assert words in hint
    assert wrong_words not in hint
