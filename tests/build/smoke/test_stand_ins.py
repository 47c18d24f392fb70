"""A project of several libraries, linked as llama.cpp's are, is loaded although hipBLAS is not installed."""

import pytest

from tests.support.projects import Project

pytestmark = pytest.mark.slow

CELL = "cp312-rocm7.2"
BACKEND = """\
import glob, os, subprocess, zipfile

LINK = "-shared -fPIC -Wl,--no-as-needed,-rpath,$ORIGIN -Lllm -L" + os.environ["ROCM_PATH"] + "/lib"
LIBRARIES = {
    "base": "base.c",
    "gpu": "gpu.c -lbase -lhipblas -lamdhip64",
    "top": "top.c -lgpu -lbase -lrocblas",
}


def build_wheel(folder, *_, **__):
    for name, rest in LIBRARIES.items():
        subprocess.run(f"cc {LINK} {rest} -Wl,-soname,lib{name}.so -o llm/lib{name}.so".split(), check=True)
    with zipfile.ZipFile(f"{folder}/llm-1-py3-none-linux_x86_64.whl", "w") as wheel:
        for path in glob.glob("llm/*.*"):
            wheel.write(path)
        wheel.writestr("llm-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: llm\\nVersion: 1\\n")
        wheel.writestr("llm-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nTag: py3-none-linux_x86_64\\n")
    return "llm-1-py3-none-linux_x86_64.whl"
"""
# It takes a symbol from rocBLAS, which only hipBLAS loads for it.
GPU = "int hipblasCreate(void *), rocblas_initialize(void);\n"
GPU += "int multiply(void) { return rocblas_initialize() + hipblasCreate(0); }\n"
FILES = {
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": BACKEND,
    "base.c": "int base;",
    "gpu.c": GPU,
    "top.c": "int multiply(void); int run(void) { return multiply(); }",
    "llm/__init__.py": "import ctypes\nlibrary = ctypes.CDLL(__path__[0] + '/libtop.so')",
}
ON_LOADING = "__attribute__((constructor)) static void start(void) { %s }"


@pytest.fixture
def project(tmp_path):
    return (
        Project(tmp_path / "llm")
        .write(FILES)
        .matrix(rocm="7.2", gpu_targets="none", rocm_libraries=["hipBLAS"])
    )


def test_every_library_is_loaded(project, engine):
    project.build(engine=engine)
    smoke = project.records[CELL]["smoke"]
    assert smoke["loaded"] == ["llm/libbase.so", "llm/libgpu.so", "llm/libtop.so", "import llm"]
    assert "calls into libhipblas.so.3, librocblas.so.5, librocsolver.so.0" in smoke["not_tried"]


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        (
            "void hipblasMisspelt(void); void f(void) { hipblasMisspelt(); }",
            "undefined symbol: hipblasMisspelt",
        ),
        (ON_LOADING % "__builtin_abort();", "crashed with SIGABRT"),
    ],
)
def test_a_fault_beside_a_math_library_fails_the_build(project, code, complaint):
    assert complaint in project.write({"gpu.c": GPU + code}).build(status=1).stderr


def test_a_call_into_a_stand_in_is_no_fault_even_with_stderr_closed(project):
    project.write(
        {"top.c": "int close(int), multiply(void);\n" + ON_LOADING % "close(2); multiply();"}
    ).build()
    smoke = project.records[CELL]["smoke"]
    assert smoke["loaded"] == ["llm/libbase.so", "llm/libgpu.so"]
    reason = "calls librocblas.so.5 as it loads, and only a stand-in is here"
    assert smoke["not_loaded"] == {"llm/libtop.so": reason, "import llm": reason}
