"""What counts for a wheel, what only suggests a fault, and what works badly beside other libraries."""

import pytest

from tests.wheel.making import KERNEL, audit, found, make_wheel, overwritten, the_error, the_warning

LIBRARY = "pkg/_c.so"


@pytest.fixture
def check(tmp_path):
    return lambda files, targets="", **how: audit(make_wheel(tmp_path, files, **how), targets)


def named(lab, soname, **how):
    return lab.stand_in(soname, **how).read_bytes()


@pytest.mark.parametrize("platform", ["manylinux_2_28_x86_64", "any"])
def test_a_windows_librarys_kernels_do_not_count_elsewhere(lab, check, platform):
    dll = b"MZ" + bytes(510) + lab.device_only("gfx942")
    report = check({"pkg/c.dll": dll}, "gfx942", tag=f"py3-none-{platform}")
    assert found(report) == [
        ("no-device-code", "error", report.file),
        ("platform-tag", "warning", "pkg/c.dll"),
    ]
    assert report.runs_on == ()


def test_a_windows_library_takes_no_target_from_the_linux_one(lab, check):
    files = {"pkg/c.dll": b"MZ" + bytes(510) + lab.device_only("gfx90a"), LIBRARY: lab.hip_library("gfx942")}
    report = check(files, "gfx942")
    assert (report.ok, report.runs_on) == (True, ("gfx942",))


def test_kernels_in_an_unlinked_object_or_for_another_cpu_do_not_count(lab, check):
    for_arm = overwritten(lab.hip_library("gfx942"), 18, (183).to_bytes(2, "little"))
    files = {
        LIBRARY: lab.library(),
        "pkg/unit.o": lab.hip_object("gfx942").read_bytes(),
        "pkg/arm.so": for_arm,
    }
    report = check(files, "gfx942")
    assert [finding.code for finding in report.errors] == ["no-device-code"]


def test_code_of_the_first_format_is_no_damage_and_no_evidence(lab, check):
    old = overwritten(overwritten(lab.code_object("gfx942"), 8, b"\0"), 48, bytes(4))
    old = old.replace(b"amdgcn-amd-amdhsa", bytes(17))
    report = check({LIBRARY: lab.holding(old, ".rodata"), "pkg/old.hsaco": old})
    assert (found(report), report.runs_on) == ([], ())


def test_a_host_that_must_choose_among_kernels_is_not_blamed(lab, check):
    source = ""
    for gpu in ("gfx90a", "gfx942"):
        kernel = KERNEL.replace("NAME", f"for_{gpu}")
        source += f"#if !defined(__HIP_DEVICE_COMPILE__) || defined(__{gpu}__)\n{kernel}\n#endif\n"
    report = check({LIBRARY: lab.linked_with_hip(lab.hip_object("gfx90a gfx942", source=source))}, "gfx942")
    assert found(report) == [("missing-kernel", "warning", LIBRARY)] * 2
    assert report.runs_on == ("gfx90a", "gfx942")


@pytest.mark.parametrize(
    ("requirement", "severity"),
    [("pkg-core==1.0", "warning"), ("Pkg_Core; os_name == 'posix'", "warning"), ("pkgconfig", "error")],
)
def test_a_run_path_into_a_dependency_may_lead_to_a_library(lab, check, requirement, severity):
    files = {
        LIBRARY: lab.needing("libcore.so", flags=("-Wl,-rpath,$ORIGIN/.libs",)),
        "pkg/_later.so": lab.needing("libcore.so", flags=("-Wl,-rpath,/build/lib",)),
    }
    report = check(files, metadata=f"Requires-Dist: {requirement}\n")
    missing = [("missing-library", severity, path) for path in files]
    assert found(report) == [*missing, ("build-path", severity, "pkg/_later.so")]


@pytest.mark.parametrize(
    ("code", "severity"),
    [
        ("ctypes.CDLL(HERE + '/lib/libcore.so.1')", "warning"),
        ("ctypes.CDLL(HERE + '/_c.so')", "error"),
        ("NAME = 'libcore.so.1'", "error"),
    ],
)
def test_the_wheels_own_code_may_load_a_library_first(lab, check, code, severity):
    files = {LIBRARY: lab.needing("libcore.so.1"), "pkg/lib/libcore.so.1": named(lab, "libcore.so.1")}
    assert found(check({**files, "pkg/__init__.py": code})) == [("missing-library", severity, LIBRARY)]


def test_a_wheel_of_plugins_relies_on_the_project_that_loads_them(lab, check):
    plugin = "Host.libs/plugins/libplugin.so"
    files = {plugin: lab.needing("libhost.so")}
    assert "Host, whose plugins" in the_warning(check(files), "missing-library", plugin)
    the_error(check({**files, "pkg/__init__.py": ""}), "missing-library")


def test_code_cannot_load_first_what_nothing_installs(lab, check):
    files = {LIBRARY: lab.needing("libcore.so.1"), "pkg/__init__.py": "ctypes.CDLL('libcore.so.1')"}
    the_error(check(files), "missing-library")


def test_a_library_that_was_vendored_although_the_wheel_has_it(lab, check):
    copy = "pkg.libs/libcore-1a2b3c4d.so.1.2"
    files = {"pkg/libcore.so.1": named(lab, "libcore.so.1"), copy: named(lab, "libcore-1a2b3c4d.so.1.2")}
    assert "pkg/libcore.so.1" in the_warning(check(files), "duplicate-library", copy)
    files["pkg/libcore.so.1"] = named(lab, "libcore.so.2")
    assert found(check(files)) == []


def test_two_openmp_runtimes_are_named_and_one_is_fine(lab, tmp_path):
    files = {"pkg.libs/libomp-1a2b3c4d.so": named(lab, "libomp-1a2b3c4d.so")}
    assert found(audit(make_wheel(tmp_path, files))) == []
    files[LIBRARY] = lab.needing("libgomp.so.1")
    message = the_warning(audit(make_wheel(tmp_path, files), provided=("libgomp",)), "second-openmp")
    assert "pkg.libs/libomp-1a2b3c4d.so, the machine's libgomp.so.1 for pkg/_c.so" in message


def test_a_vendored_library_that_loads_drivers_is_named(lab, check):
    loader = named(lab, "libfabric-1a2b3c4d.so.1")
    message = the_warning(check({"pkg.libs/libfabric-1a2b3c4d.so.1": loader}), "vendored-loader")
    assert "--exclude libfabric" in message
    assert found(check({LIBRARY: loader})) == []


def test_rdma_is_the_machines(lab, check):
    assert found(check({LIBRARY: lab.needing("libibverbs.so.1")})) == []
    the_warning(check({"pkg/libibverbs.so.1": lab.library()}), "vendored-loader")


@pytest.mark.parametrize(
    ("path", "mode", "can_start"),
    [("pkg/worker", 0o644, False), ("pkg/worker", 0o755, True), ("pkg-1.0.data/scripts/worker", 0o644, True)],
)
def test_a_program_needs_its_executable_bit(lab, check, path, mode, can_start):
    report = check({path: lab.library(source="int main(void) {}", shared=False)}, modes={path: mode})
    assert found(report) == ([] if can_start else [("not-executable", "warning", path)])
