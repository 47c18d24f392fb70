"""Which kernels a wheel has, how they are grouped, and what `min-kernels` demands."""

import struct
import zipfile

import pytest

from orchestrator.matrix.loading import load_plan
from orchestrator.support.errors import InputError, WorkError
from orchestrator.testing.emulator.faults import faults_in
from orchestrator.testing.kernels.coverage import Coverage, function_of
from orchestrator.testing.kernels.wheel_code import kernels_of

PRELUDE = """\
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
#define KERNEL extern "C" __attribute__((global)) void
"""


@pytest.mark.parametrize(
    ("symbol", "function"),
    [
        ("plain_c", "plain_c"),
        ("_Z4fill5Shape", "fill"),
        ("_ZL6hiddenPf", "hidden"),
        ("_Z5scaleIfEvPT_", "scale"),
        ("_ZN3ops6detail5scaleILi32EfEEvPT0_", "ops::detail::scale"),
        ("_ZN3ops12_GLOBAL__N_15scaleE5Shape", "ops::scale"),
        ("_ZN3opsL6conv2dEPf.intern.1a2b", "ops::conv2d"),
    ],
)
def test_a_kernel_belongs_to_its_function(symbol, function):
    assert function_of(symbol) == function


@pytest.mark.parametrize(
    ("minimum", "launched", "total", "is_met"),
    [
        (None, 0, 0, True),
        (None, 0, 3, False),
        ("0", 0, 3, True),
        ("1", 0, 0, False),
        ("67%", 2, 3, False),
        ("7%", 7, 100, True),
    ],
)
def test_the_demand(minimum, launched, total, is_met):
    names = [b"kernel%d" % number for number in range(total)]
    coverage = Coverage({name: name for name in names})
    coverage.add(names[:launched])
    if is_met:
        assert coverage.check(minimum) is None
    else:
        with pytest.raises(WorkError, match=f"launched {launched} of the wheel's {total} kernels"):
            coverage.check(minimum)


@pytest.mark.parametrize("written", ["-1", "1.5", "101%", "all"])
def test_a_demand_is_a_count_or_a_percentage(tiny, written):
    tiny.matrix(test={"command": "true", "min-kernels": written})
    with pytest.raises(InputError, match="neither a count nor a percentage"):
        load_plan(tiny.folder / "rocwheel.yaml")


def wheel_with(toolchain, folder, source, *flags, member="pk/libk.so", before=b""):
    (folder / "k.hip").write_text(PRELUDE + source)
    targets = ["--offload-arch=gfx942", "--offload-arch=gfx1201"]
    toolchain.run(
        "hipcc", "-nogpuinc", "-O2", "-fPIC", *targets, *flags, folder / "k.hip", "-o", folder / "k"
    )
    wheel = folder / "pk-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(member, before + (folder / "k").read_bytes())
    return wheel


UNEVEN = (
    "KERNEL both(int* out) { *out = 1; }\n#ifndef __gfx1201__\nKERNEL one(int* out) { *out = 2; }\n#endif\n"
)


@pytest.mark.parametrize("flags", [["-shared"], ["-shared", "--offload-compress"], ["--genco"]], ids=" ".join)
def test_a_wheels_kernels_are_those_for_the_jobs_gpu(toolchain, tmp_path, flags):
    wheel = wheel_with(toolchain, tmp_path, UNEVEN, *flags)
    assert {kernel.name for kernel in kernels_of(wheel, ["gfx942"])} == {b"both", b"one"}
    assert {kernel.name for kernel in kernels_of(wheel, ["gfx1201"])} == {b"both"}


def test_a_code_object_of_the_first_format_hides_no_other(toolchain, tmp_path):
    """AMD's runtime embeds some, and wheels may vendor it."""
    header = struct.pack("<16sHHI24xIHHHHHH", b"\x7fELF\2\1\1\x40", 3, 224, 1, 0, 64, 56, 0, 64, 1, 0)
    wheel = wheel_with(toolchain, tmp_path, UNEVEN, "--genco", before=header)
    assert {kernel.name for kernel in kernels_of(wheel, ["gfx1201"])} == {b"both"}


def test_kernels_in_a_file_for_windows_do_not_count(toolchain, tmp_path):
    wheel = wheel_with(toolchain, tmp_path, UNEVEN, "--genco", member="pk/k.dll", before=b"MZ")
    assert not list(kernels_of(wheel, ["gfx942"]))


FAULTY = """
typedef float pair __attribute__((ext_vector_type(2)));
KERNEL scalar_pair(pair* out, pair by) { out[__builtin_amdgcn_workitem_id_x()] *= by; }
KERNEL one_scalar(pair* out, float by) { out[__builtin_amdgcn_workitem_id_x()] *= by; }
KERNEL second_dimension(int* out) { *out = __builtin_amdgcn_workitem_id_y(); }
KERNEL double_sum(double* out) { out[__builtin_amdgcn_workitem_id_x()] += 3.0; }
KERNEL float_literal(float* out, float a) { float& x = out[__builtin_amdgcn_workitem_id_x()]; x = 3 * a + x; }
KERNEL double_literal(double* out) {
  double& x = out[__builtin_amdgcn_workitem_id_x()];
  x = __builtin_fabs(x) > 3.0 ? x : 0;
}
"""


@pytest.mark.parametrize(
    ("gpu", "expected"),
    [("gfx942", {b"scalar_pair"}), ("gfx1201", {b"second_dimension", b"double_sum", b"double_literal"})],
)
def test_what_the_emulator_gets_wrong_is_found_in_the_code(toolchain, tmp_path, gpu, expected):
    wheel = wheel_with(toolchain, tmp_path, FAULTY, "--genco")
    assert {kernel.name for kernel in kernels_of(wheel, [gpu]) if faults_in(kernel, gpu)} == expected
