"""The portable `hipcc` takes what AMD's takes."""

import pytest

from tests.support.projects import KERNEL, Project

SOURCES = {
    "kernel.cpp": KERNEL,
    "plain.c": "int class;\n",
    "plain.s": ".globl from_assembly\nfrom_assembly: ret\n",
    "empty.h": "",
    "options.txt": "-DFROM_A_FILE",
}


@pytest.fixture
def hipcc(toolchain, tmp_path):
    Project(tmp_path).write(SOURCES)

    def run(words):
        common = ["-nogpuinc", "-Werror", "-DANSWER=1", "-fPIC"]
        return toolchain.run(
            "hipcc", *common, *words.split(), cwd=tmp_path, env={"HCC_AMDGPU_TARGET": "gfx942"}
        )

    return run


@pytest.mark.parametrize(
    "words",
    [
        "--std c++17 kernel.cpp",
        "kernel.cpp --std c++17 --include-directory . --include empty.h --define-macro A=b.c",
        "kernel.cpp plain.s plain.c @options.txt",
        "-x hip kernel.cpp -MD -MT kernel.o -MF kernel.c",
        "kernel.cpp -use-staticlib -use-sharedlib --hipcc-no-func-supp --hipcc-verbose=0",
        "kernel.cpp --amdhsa-code-object-version=5 --amdgpu-target=gfx000 --amdgpu-target=gfx90a,gfx942",
    ],
)
def test_it_builds_a_library_with_device_code(hipcc, tmp_path, words):
    hipcc(f"-shared -o library.so {words}")
    assert b"amdhsa--gfx942" in (tmp_path / "library.so").read_bytes()


@pytest.mark.parametrize("words", ["kernel.cpp plain.o", "-x hip kernel.cpp plain.o"])
def test_an_object_after_a_source_is_linked(hipcc, toolchain, tmp_path, words):
    hipcc("-c plain.c")
    hipcc(f"-shared -o library.so {words}")
    assert "class" in toolchain.run("nm", "-Dj", tmp_path / "library.so").split()


def test_it_lists_a_sources_headers_once(hipcc):
    assert hipcc("-M kernel.cpp").count("kernel.cpp") == 1


def test_its_flags_serve_clang(hipcc, toolchain, tmp_path):
    (tmp_path / "main.cpp").write_text(
        "#include <hip/hip_runtime_api.h>\nint main() { return hipFree(0); }\n"
    )
    flags = f"{hipcc('--cxxflags')} {hipcc('--ldflags')}".split()
    toolchain.run("clang++", "main.cpp", *flags, cwd=tmp_path)


def test_hipconfig_answers_each_option(toolchain):
    assert toolchain.run("hipconfig", "--platform", "--compiler", "--newline") == "amdclang\n"
