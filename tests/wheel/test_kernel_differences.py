"""Kernels that every target has, but not in the same form, and math libraries that lack a target."""

import pytest

from tests.wheel.making import audit, found, make_wheel, the_error, the_warning

pytestmark = pytest.mark.slow

LIBRARY = "pkg/_c.so"
OTHERS = "gfx90a gfx1030 gfx1100 gfx1201"
LANES = """
#if defined(__GFX9__) || !defined(__HIP_DEVICE_COMPILE__)
constexpr int lanes = 64;
#else
constexpr int lanes = 32;
#endif
"""
WEIGH = LANES + "struct Weights { float of[lanes]; }; KERNEL weigh(float *o, Weights w) { *o = w.of[1]; }"


def only_for_gfx942(otherwise, declaration="KERNEL scale(float *x, int n)"):
    return f"{declaration} {{\n#ifdef __gfx942__\n*x *= 3;\n#else\n{otherwise}\n#endif\n}}\n"


@pytest.fixture
def check(lab, tmp_path):
    def audited(source, targets, *flags):
        library = lab.linked_with_hip(lab.hip_object(targets, "-O3", *flags, source=source))
        return audit(make_wheel(tmp_path, {LIBRARY: library}), targets)

    return audited


@pytest.mark.parametrize(("body", "flags"), [("", ()), ("__builtin_trap();", ("--offload-compress",))])
def test_a_kernel_without_a_body_for_some_targets(check, body, flags):
    message = the_warning(check(only_for_gfx942(body), f"gfx942 {OTHERS}", *flags), "empty-kernel", LIBRARY)
    assert (
        "for gfx90a, gfx1030, gfx1100, gfx1201, and not for its other targets: `scale(float*, int)`"
        in message
    )


def test_it_is_found_behind_preloaded_arguments(check):
    flags = ("-mllvm", "-amdgpu-kernarg-preload-count=4")
    the_warning(check(only_for_gfx942(""), "gfx90a gfx942", *flags), "empty-kernel")
    assert found(check(only_for_gfx942("*x = 1;"), "gfx942 gfx1100", *flags)) == []


def test_kernels_that_are_meant_to_be_empty_raise_no_alarm(check):
    theirs = only_for_gfx942("")
    source = (
        f"KERNEL nothing() {{}}\nnamespace rocprim::detail {{ {theirs} }} namespace at::thrust {{ {theirs} }}"
    )
    assert found(check(source, "gfx90a gfx942")) == []


def test_a_kernel_that_only_takes_one_of_thrusts_types_is_not_excused(check):
    kernel = only_for_gfx942("", "KERNEL scale(float *x, thrust::complex)")
    source = f"namespace thrust {{ struct complex {{}}; }} namespace ours {{ {kernel} }}"
    the_warning(check(source, "gfx90a gfx942"), "empty-kernel")


def test_arguments_that_differ_between_targets(check):
    message = the_error(check(WEIGH, "gfx90a gfx942 gfx1100"), "kernel-arguments", LIBRARY)
    assert "`weigh(float*, Weights)`. Argument 2 is 128 bytes at offset 8 for gfx1100" in message
    assert "and 256 bytes at offset 8 for gfx90a, gfx942" in message


def test_offsets_that_differ_within_the_same_total(check):
    source = LANES + "struct A { char a[lanes]; }; struct B { char b[96 - lanes]; };"
    source += "KERNEL split(char *o, A a, B b) { *o = a.a[1] + b.b[1]; }"
    the_error(check(source, "gfx942 gfx1100", "-g"), "kernel-arguments")


def test_a_program_that_loads_the_bundle_itself_may_pack_for_each_gpu(lab, tmp_path):
    bundle = lab.hip_object("gfx942 gfx1100", "--cuda-device-only", source=WEIGH).read_bytes()
    the_warning(audit(make_wheel(tmp_path, {"pkg/k.hipfb": bundle})), "kernel-arguments")


def test_hidden_arguments_may_differ(check):
    source = only_for_gfx942("*x = __builtin_amdgcn_workgroup_size_x();")
    assert found(check(source, "gfx942 gfx1100")) == []


@pytest.mark.parametrize(
    ("soname", "release", "target", "lacking"),
    [
        ("libhipblas.so.2", "6.3", "gfx1103", "rocBLAS, which has no kernels for gfx1103 in ROCm 6.3"),
        ("libhipblaslt.so.1", "7.2", "gfx1030", "hipBLASLt, which has no kernels for gfx1030 in ROCm 7.2"),
        ("libhipblas.so.3", "7.2", "gfx1103", None),
        ("libhipblas.so.3", "7.14", "gfx1031", None),
        ("libhipblas.so.3", "7", "gfx1031", None),
    ],
)
def test_a_math_library_without_kernels_for_a_target(lab, tmp_path, soname, release, target, lacking):
    files = {LIBRARY: lab.needing(soname), "pkg/k.hsaco": lab.code_object(target)}
    report = audit(make_wheel(tmp_path, files, f"pkg-1.0+rocm{release}"))
    if lacking:
        assert lacking in the_warning(report, "library-lacks-target", LIBRARY)
    else:
        assert found(report) == []
