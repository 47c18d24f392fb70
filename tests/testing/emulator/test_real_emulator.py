"""Kernels that really run, on AMD's emulator. These tests are left out unless ROCWHEEL_EMULATOR names it."""

import pytest

from tests.support.projects import BACKEND

pytestmark = pytest.mark.slow

# The fault is a common one in code that was ported from CUDA: it takes a wave to have 32 lanes.
KERNEL = """\
#include <hip/hip_runtime.h>
#include <cassert>

__global__ void count_threads(int* total) {
  const int in_this_wave = __popcll(__ballot(1));
  if (threadIdx.x % 32 == 0) atomicAdd(total, in_this_wave);
}

__global__ void check(int given) { assert(given == 1); }

// The code is right, and the emulator takes the second factor for the first.
__global__ void scale(float2* value, float2 by) { value[threadIdx.x] = value[threadIdx.x] * by; }

extern "C" int answer() {
  int *total, result = 0;
  if (hipMalloc(&total, sizeof(int))) return -1;
  if (hipMemcpy(total, &result, sizeof(int), hipMemcpyHostToDevice)) return -2;
  count_threads<<<1, 128>>>(total);
  if (hipMemcpy(&result, total, sizeof(int), hipMemcpyDeviceToHost)) return -3;
  return result;
}

extern "C" int fail_an_assert() {
  check<<<1, 1>>>(2);
  return hipDeviceSynchronize();
}

extern "C" int scaled() {
  float2 *value, result = {2, 2};
  if (hipMalloc(&value, sizeof result)) return -1;
  if (hipMemcpy(value, &result, sizeof result, hipMemcpyHostToDevice)) return -2;
  scale<<<1, 1>>>(value, {3, 5});
  if (hipMemcpy(&result, value, sizeof result, hipMemcpyDeviceToHost)) return -3;
  return result.y;
}
"""
TESTS = """\
import subprocess, sys, tiny

def test_count():
    first = tiny.answer()
    subprocess.check_call([sys.executable, "-c", "import tiny; assert tiny.answer() > 0"])
    assert tiny.answer() == first
    assert first == 128

def test_assert():
    tiny._library.fail_an_assert()

def test_scale():
    assert tiny._library.scaled() == 10
"""


@pytest.fixture
def kernels(tiny):
    backend = BACKEND.replace(" -nogpuinc", " -O2")
    return tiny.write({"backend.py": backend, "kernel.hip": KERNEL, "tests/test_tiny.py": TESTS})


def test_a_fault_of_one_wave_size_fails_that_targets_job_alone(kernels, with_real_emulator):
    test = {
        "requires": ["pytest", "pytest-xdist"],
        "command": "pytest -n 1 {project}/tests -k count",
        "matrix": {"card": ["gfx942", "gfx1201"]},
        "gpu-target": "{card}",
        "gpu": "emulated",
    }
    kernels.matrix(gpu_targets=["gfx942", "gfx1201"], test=test).build()
    done = kernels.run("test", "--engine", "none", env=with_real_emulator, status=1)
    results = kernels.records["cp312-rocm6.3"]["tests"]
    assert results["test-cp312-rocm6.3-gfx1201"]["status"] == "passed"
    assert results["test-cp312-rocm6.3-gfx942"]["status"] == "failed"
    assert "assert 256 == 128" in done.stderr
    assert "emulator may be at fault" not in done.stderr
    assert results["test-cp312-rocm6.3-gfx1201"]["kernels"] == {"launched": 1, "total": 3}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("pytest {project}/tests -k assert", "a kernel stopped at a failed assert"),
        ("pytest {project}/tests -k scale", "with a pair of scalars, in scale"),
        ("python -c 'import tiny'", "launched 0 of the wheel's 3 kernels"),
    ],
    ids=["an assert", "a fault of the emulator", "no launch"],
)
def test_a_failure_names_its_cause(kernels, with_real_emulator, command, message):
    kernels.matrix(test={"requires": ["pytest"], "command": command, "gpu": "emulated"})
    done = kernels.run("run", "test-cp312-rocm6.3", "--engine", "none", env=with_real_emulator, status=1)
    assert message in done.stderr
