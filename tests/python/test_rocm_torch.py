"""A small extension, built against the stand-in for ROCm's torch, and used with each of its layouts."""

import json
import zipfile
from pathlib import Path

import pytest

from orchestrator.cache import Cache
from orchestrator.wheel.importable import dependencies_of
from orchestrator.wheel.torch_abi import widened
from tests.support.projects import Project
from tests.support.torch_stand_in import torch_stand_in
from tests.support.torch_stand_in.binaries import linkage_of
from tests.support.torch_stand_in.wheels import unpack_from_pypi

pytestmark = pytest.mark.slow

SETUP = """\
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

flags = {"cxx": ["-O0", "-g0"], "nvcc": ["-O0"]}
setup(
    name="scale", version="1.0", packages=["scale"], install_requires=["torch>=2.4"],
    ext_modules=[
        CUDAExtension("scale.libtwice", ["twice.cu"], extra_compile_args=flags),
        CppExtension("scale.libstable", ["stable.cpp"], extra_compile_args=flags),
    ],
    cmdclass={"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)},
)
"""
# The stream's type is part of the symbol that this takes from libc10_hip.so.
GPU_SOURCE = """\
#include <c10/core/TensorImpl.h>
#include <c10/cuda/CUDAStream.h>

__global__ void twice_kernel(float* values) { values[threadIdx.x] *= 2; }

extern "C" void twice(c10::TensorImpl* tensor, cudaStream_t stream) {
  float* values = tensor->mutable_data_ptr_impl<float>();
  if (tensor->is_cuda()) {
    twice_kernel<<<1, tensor->numel(), 0, c10::cuda::getStreamFromExternal(stream, 0)>>>(values);
  } else {
    for (int64_t at = 0; at < tensor->numel(); ++at) values[at] *= 2;
  }
}
"""
STABLE_SOURCE = """\
#define TORCH_TARGET_VERSION 0x020a000000000000
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/tensor.h>

int64_t count(torch::stable::Tensor values) { return values.numel(); }
STABLE_TORCH_LIBRARY(scale, library) { library.def("count(Tensor values) -> int"); }
STABLE_TORCH_LIBRARY_IMPL(scale, CPU, library) { library.impl("count", TORCH_BOX(&count)); }
"""
PACKAGE = """\
import ctypes
from pathlib import Path

import torch

torch.ops.load_library(Path(__file__).with_name("libstable.so"))
_library = ctypes.CDLL(Path(__file__).with_name("libtwice.so"))

def twice(values):
    _library.twice(ctypes.c_void_p(values._cdata), None)
    return values
"""
CHECK = """\
import torch, scale

assert scale.twice(torch.tensor([1.0, 2.5])).tolist() == [2, 5]
assert torch.ops.scale.count(torch.ones(2, 3)) == 6
[runtime] = {line.split()[-1] for line in open("/proc/self/maps") if "libamdhip64" in line}
assert runtime.endswith("RUNTIME"), runtime
"""
CELL = "cp312-rocm7.2"
# Someone built this against the real torch, on AMD's pip SDK.
REAL_EXTENSION = "torch-scatter-rocm==2.1.2.post7"
REAL_EXTENSION_SHA256 = "6d7d09c22eac2b6e5dd798cca3803595cbcfa967e41873271c923f24fbe7b718"


@pytest.fixture(scope="module")
def cache():
    with Cache() as opened:
        yield opened


@pytest.fixture(scope="module")
def scale(tmp_path_factory):
    sources = {"setup.py": SETUP, "twice.cu": GPU_SOURCE, "stable.cpp": STABLE_SOURCE}
    return Project(tmp_path_factory.mktemp("scale")).write(sources | {"scale/__init__.py": PACKAGE})


def extract(wheel, member, folder):
    with zipfile.ZipFile(wheel) as archive:
        return Path(archive.extract(member, folder))


def names_in(wheels):
    names = set()
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            names.update(archive.namelist())
    return names


def build(scale, folder, runtime):
    """The smoke test imports the check, and so computes in a clean environment."""
    scale.write({"scale/check.py": CHECK.replace("RUNTIME", runtime)})
    test = {"command": "python -m scale.check", "gpu": "none"}
    scale.matrix(rocm="7.2", torch={"find-links": str(folder)}, smoke={"imports": ["scale.check"]}, test=test)
    scale.build()
    [wheel] = scale.wheels
    libraries = json.loads(scale.run("audit", "--json", wheel).stdout)["wheels"][0]["libraries"]
    targets = {library["path"]: library["gpu_targets"] for library in libraries}
    assert targets == {"scale/libstable.so": [], "scale/libtwice.so": ["gfx942"]}
    assert "import scale.check" in scale.records[CELL]["smoke"]["loaded"]
    return wheel


def test_with_rocm_inside_torch(scale, cache, tmp_path):
    wheel = build(scale, torch_stand_in(cache), runtime="/torch/lib/libamdhip64.so")
    scale.run("test", "--engine", "none")

    assert scale.records[CELL]["built_with"]["torch"]["version"] == "2.11.0+rocm7.2"
    assert set(dependencies_of(wheel)) == {"torch>=2.4", "torch==2.11.*"}
    assert widened("torch==2.11.*", [extract(wheel, "scale/libstable.so", tmp_path)]) == "torch>=2.10"


def test_with_amds_pip_sdk(scale, cache, tmp_path):
    wheel = build(scale, torch_stand_in(cache, "sdk"), runtime="/_rocm_sdk_core/lib/libamdhip64.so.7")

    assert "rocm_sdk_core==7.2.0" in scale.records[CELL]["built_with"]["torch"]["packages"]
    linkage = linkage_of(extract(wheel, "scale/libtwice.so", tmp_path))
    assert {"libamdhip64.so.7", "libc10_hip.so"} <= set(linkage.needed)
    assert linkage.run_path[:2] == ("$ORIGIN/../torch/lib", "$ORIGIN/../_rocm_sdk_core/lib")


def test_the_stand_in_has_what_an_extension_of_the_real_torch_needs(cache, toolchain, tmp_path):
    unpack_from_pypi(REAL_EXTENSION, REAL_EXTENSION_SHA256, tmp_path)
    extension = tmp_path / "torch_scatter" / "_scatter_cuda.so"
    linkage = linkage_of(extension)
    installed = names_in(torch_stand_in(cache, "sdk").glob("*.whl"))
    folders = [folder.removeprefix("$ORIGIN/../") for folder in linkage.run_path]
    found = {name for name in linkage.needed if any(f"{folder}/{name}" in installed for folder in folders)}
    assert found == {"libc10.so", "libc10_hip.so", "libtorch.so", "libtorch_cpu.so", "libamdhip64.so.7"}

    [torch] = torch_stand_in(cache, "sdk").glob("torch-*.whl")
    bridge = extract(torch, "torch/lib/libc10_hip.so", tmp_path)
    exported = toolchain.run("llvm-nm", "-Dj", "--defined-only", bridge).split()
    imported = toolchain.run("llvm-nm", "-Dj", "--undefined-only", extension).split()
    for_the_gpu = {symbol for symbol in imported if "3c104cuda" in symbol or "3c103hip" in symbol}
    assert for_the_gpu
    assert for_the_gpu <= set(exported)
