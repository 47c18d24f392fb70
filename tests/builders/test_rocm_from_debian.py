"""The portable ROCm 7.2 looks like AMD's to a project, and its real runtime loads under either engine."""

import re
import zipfile

import pytest

from orchestrator.builders.portable.releases import Release
from orchestrator.builders.portable.runtime import _needed_by, runtime_root
from orchestrator.builders.portable.system import system_folder
from orchestrator.builders.portable.toolchain import toolchain_root
from orchestrator.cache import Cache
from orchestrator.rocm import catalogue
from tests.build.test_reuse import borrow_toolchains
from tests.support.projects import BACKEND, KERNEL, TINY, Project
from tests.support.toolchain import Toolchain

pytestmark = pytest.mark.slow
RELEASE = Release("7.2")


@pytest.fixture(scope="module")
def cache():
    with Cache() as cache:
        yield cache


@pytest.fixture(scope="module")
def full(cache):
    """With every library of the catalogue."""
    return Toolchain(toolchain_root(cache, RELEASE, [library.key for library in catalogue.LIBRARIES]))


def test_it_reports_one_version_everywhere(full, tmp_path):
    source = tmp_path / "versions.c"
    source.write_text(
        "#include <hip/hip_version.h>\n#include <rocm-core/rocm_version.h>\n"
        "ROCM_VERSION_MAJOR ROCM_VERSION_MINOR ROCM_VERSION_PATCH\n"
        "HIP_VERSION_MAJOR HIP_VERSION_MINOR HIP_VERSION_PATCH\n"
    )
    numbers = full.run("cc", "-Werror", "-E", "-P", f"-I{full.rocm}/include", source).split()[-6:]
    rocm, hip = ".".join(numbers[:3]), ".".join(numbers[3:])
    assert rocm == RELEASE.version
    assert (full.rocm / ".info" / "version").read_text() == f"{rocm}\n"
    assert hip.startswith("7.2.")
    assert full.run("hipconfig", "--version") == hip
    assert (full.rocm / "lib" / f"libamdhip64.so.{hip}").is_file()


# For each CMake package: its target, a header, and a function or a constant from it.
USES = {
    "rocblas": ("roc::rocblas", "rocblas/rocblas.h", "rocblas_sgemm"),
    "hipblas": ("roc::hipblas", "hipblas/hipblas.h", "hipblasSgemm"),
    "hipblaslt": ("roc::hipblaslt", "hipblaslt/hipblaslt.h", "hipblasLtMatmul"),
    "rocrand": ("roc::rocrand", "rocrand/rocrand.h", "rocrand_generate"),
    "hiprand": ("hip::hiprand", "hiprand/hiprand.h", "hiprandGenerate"),
    "rocfft": ("roc::rocfft", "rocfft/rocfft.h", "rocfft_execute"),
    "hipfft": ("hip::hipfft", "hipfft/hipfft.h", "hipfftPlan1d"),
    "rocsparse": ("roc::rocsparse", "rocsparse/rocsparse.h", "rocsparse_scsrmv"),
    "hipsparse": ("roc::hipsparse", "hipsparse/hipsparse.h", "hipsparseSpMV"),
    "rocsolver": ("roc::rocsolver", "rocsolver/rocsolver.h", "rocsolver_sgetrf"),
    "hipsolver": ("roc::hipsolver", "hipsolver/hipsolver.h", "hipsolverSgetrf"),
    "miopen": ("MIOpen", "miopen/miopen.h", "miopenCreate"),
    "rccl": ("roc::rccl", "rccl/rccl.h", "ncclAllReduce"),
    "hiprtc": ("hiprtc::hiprtc", "hip/hiprtc.h", "hiprtcCompileProgram"),
    "rocm-core": ("rocm-core", "rocm-core/rocm_version.h", "getROCmVersion"),
}
HEADERS_ONLY = {"rocprim": "roc::rocprim", "hipcub": "hip::hipcub", "rocthrust": "roc::rocthrust"}
EVERY_PACKAGE = """\
cmake_minimum_required(VERSION 3.21)
project(every CXX)
find_package(OpenMP REQUIRED)
foreach(package {packages} rocwmma AMDDeviceLibs)
  find_package(${{package}} REQUIRED)
endforeach()
foreach(target {header_targets} roc::rocwmma)
  get_target_property(folders ${{target}} INTERFACE_INCLUDE_DIRECTORIES)
  if(NOT "$ENV{{ROCM_PATH}}/include" IN_LIST folders)
    message(FATAL_ERROR "${{target}} has its headers in ${{folders}}")
  endif()
endforeach()
get_target_property(bitcode ocml IMPORTED_LOCATION)
file(SIZE ${{bitcode}} fails_unless_it_is_there)
add_executable(every every.cpp)
target_link_libraries(every {targets})
"""


def test_amds_cmake_package_of_every_library_links_a_program(full, tmp_path):
    targets, headers, functions = zip(*USES.values(), strict=True)
    source = "".join(f"#include <{header}>\n" for header in headers)
    source += "".join(f"auto *use_{function} = &{function};\n" for function in functions) + "int main() {}\n"
    lists = EVERY_PACKAGE.format(
        packages=" ".join([*USES, *HEADERS_ONLY]),
        header_targets=" ".join(HEADERS_ONLY.values()),
        targets=" ".join(targets),
    )
    Project(tmp_path).write({"CMakeLists.txt": lists, "every.cpp": source})
    full.run(
        "cmake",
        "-GNinja",
        "-Bbuild",
        f"-DCMAKE_PREFIX_PATH={full.rocm}",
        "-DGPU_TARGETS=gfx950",
        cwd=tmp_path,
    )
    full.run("ninja", "-Cbuild", cwd=tmp_path)
    sonames = set(RELEASE.debian.shared_libraries) - {"libhipfftw.so.0", "libhipsolver_fortran.so.1"}
    assert sonames <= set(_needed_by(tmp_path / "build" / "every"))


FIND_HIP = """\
cmake_minimum_required(VERSION 3.21)
project(old CXX)
list(APPEND CMAKE_MODULE_PATH $ENV{ROCM_PATH}/lib/cmake/hip)
find_package(HIP 7.2 MODULE REQUIRED)
set_source_files_properties(kernel.hip PROPERTIES HIP_SOURCE_PROPERTY_FORMAT 1)
hip_add_library(old SHARED kernel.hip HIPCC_OPTIONS -nogpuinc -DANSWER=1 --offload-arch=gfx950)
"""


def test_amds_findhip_module_builds_a_library(full, tmp_path):
    Project(tmp_path).write({"CMakeLists.txt": FIND_HIP, "kernel.hip": KERNEL})
    full.run("cmake", "-GNinja", "-Bbuild", "-DCMAKE_CXX_COMPILER=amdclang++", cwd=tmp_path)
    full.run("ninja", "-Cbuild", cwd=tmp_path)
    assert b"amdhsa--gfx950" in (tmp_path / "build" / "libold.so").read_bytes()


def test_the_runtime_takes_nothing_from_the_machine(cache):
    folders = [runtime_root(cache, RELEASE, ["libhipfft.so.0"]) / "lib", system_folder(cache, RELEASE.debian)]
    present = {path.name: path for folder in folders for path in folder.glob("*.so*") if path.exists()}
    needed = {soname for path in present.values() for soname in _needed_by(path)}
    assert needed - set(present) == set()


def test_a_math_library_is_unpacked_once_for_every_combination(cache):
    roots = [runtime_root(cache, RELEASE, [soname]) for soname in ("libhipfft.so.0", "librocfft.so.0")]
    assert roots[0] != roots[1]
    assert (roots[0] / "lib/librocfft.so.0").samefile(roots[1] / "lib/librocfft.so.0")


FFT = {
    "pyproject.toml": """\
build-system = {requires = ["scikit-build-core"], build-backend = "scikit_build_core.build"}
project = {name = "fft", version = "1.0"}
""",
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.21)
project(fft CXX HIP)
find_package(hipfft REQUIRED)
find_package(Python REQUIRED Interpreter)
add_library(fft SHARED fft.hip)
target_link_libraries(fft hip::hipfft)
install(TARGETS fft DESTINATION fft)
# Generators of type stubs load what was just built.
add_custom_command(TARGET fft POST_BUILD VERBATIM
  COMMAND ${Python_EXECUTABLE} -c "import ctypes; ctypes.CDLL('$<TARGET_FILE:fft>')")
""",
    "fft.hip": """\
#include <hip/hip_runtime.h>
#include <hipfft/hipfft.h>
__global__ void scale(float *x) { x[threadIdx.x] = sqrtf(x[threadIdx.x]); }
extern "C" int hip_version() { int version = 0; (void)hipRuntimeGetVersion(&version); return version; }
extern "C" int fft_version() { int version = 0; hipfftGetVersion(&version); return version; }
""",
    "fft/__init__.py": """\
import ctypes, pathlib
library = ctypes.CDLL(str(pathlib.Path(__file__).with_name("libfft.so")))
""",
    "check.py": """\
import fft
assert fft.library.hip_version() // 100000 == 702
assert fft.library.fft_version() > 0
""",
}


def test_a_project_with_a_math_library_builds_and_runs(tmp_path, engine):
    test = {"gpu": "none", "command": "python {project}/check.py"}
    project = Project(tmp_path / "fft project").write(FFT)
    project.matrix(rocm="7.2", gpu_targets=["gfx950"], rocm_libraries=["hipFFT"], test=test)

    summary = project.build(engine=engine).stdout

    [wheel] = project.wheels
    assert wheel.name == "fft-1.0+rocm7.2-cp312-cp312-manylinux_2_28_x86_64.whl"
    assert [name for name in zipfile.ZipFile(wheel).namelist() if ".so" in name] == ["fft/libfft.so"]
    assert re.search(r"not tried .*calls into libhipfft\.so\.0", summary)
    project.run("test", "--engine", engine)


PROGRAM = """\
#include <hip/hip_runtime_api.h>
int main() { int version = 0; hipRuntimeGetVersion(&version); return version / 100000 != 702; }
"""


def test_a_program_that_is_not_python_can_load_the_runtime(tiny, engine):
    build = {"before": "hipcc -std=c11 program.c -lamdhip64 -o program", "artifacts": ["program"]}
    test = {"gpu": "none", "command": '"$ROCWHEEL_RUN" {build}/program'}
    tiny.write({"program.c": PROGRAM}).matrix(rocm="7.2", build=build, test=test)

    summary = tiny.build(engine=engine).stdout

    assert "not loaded" not in summary
    tiny.run("test", "--engine", engine)


def test_two_builds_from_other_paths_give_the_same_bytes(tmp_path, cache):
    """With debug information, which names every path. Without a container the most paths differ."""
    toolchain_root(cache, RELEASE)
    kernel = "#include <hip/hip_runtime.h>\n__global__ void root(float *x) { *x = sqrtf(*x); }\n"
    files = {**TINY, "kernel.hip": kernel, "backend.py": BACKEND.replace("-nogpuinc", "-g")}
    built = []
    for name in ("a", "a longer name"):
        own_cache = tmp_path / name / "cache"
        (own_cache / "toolchains").mkdir(parents=True)
        borrow_toolchains(own_cache)
        project = Project(tmp_path / name / "project").write(files).matrix(rocm="7.2", smoke=False)
        project.build(env={"ROCWHEEL_CACHE_DIR": own_cache, "SOURCE_DATE_EPOCH": 1_700_000_000})
        built.append(project.wheels[0].read_bytes())
    assert built[0] == built[1]
