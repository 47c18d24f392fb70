import struct

import pytest

from tests.wheel.making import audit, compressed, found, make_wheel, overwritten, the_error

LIBRARY = "pkg/_c.so"
AMD = "hipv4-amdgcn-amd-amdhsa--"
FORMATS = [(version, method) for version in (1, 2, 3) for method in ("zstd", "zlib")]


@pytest.fixture
def check(tmp_path):
    return lambda library, targets="": audit(make_wheel(tmp_path, {LIBRARY: library}), targets)


@pytest.fixture
def bundle(lab):
    return lab.device_only("gfx90a gfx942")


@pytest.mark.parametrize("flags", [(), ("--offload-compress",)])
def test_the_compilers_bundles_are_all_found(lab, check, flags):
    report = check(lab.hip_library("gfx90a gfx942", "gfx90a gfx942", flags=flags), "gfx90a gfx942")
    (library,) = report.libraries
    assert found(report) == []
    assert report.runs_on == library.gpu_targets == ("gfx90a", "gfx942")
    assert (library.bundles, library.code_objects, library.kind) == (2, 0, "shared")
    assert report.requires == ("libamdhip64.so.6",)


@pytest.mark.parametrize("flags", [(), ("--offload-compress",)])
def test_every_bundle_must_cover_every_target(lab, check, flags):
    report = check(lab.hip_library("gfx90a gfx942", "gfx90a", flags=flags), "gfx90a gfx942")
    assert "no code for gfx942 in 1 of its 2 bundles" in the_error(report, "missing-target", LIBRARY)
    assert report.libraries[0].gpu_targets == ("gfx90a", "gfx942")
    assert report.runs_on == ("gfx90a",)


def test_hundreds_of_bundles_in_every_format_with_any_padding(lab, check, bundle):
    spellings = [bundle] + [compressed(bundle, *each) for each in FORMATS]
    section = b"".join(spellings[n % 7] + bytes(n % 5 * n) for n in range(349))
    report = check(lab.holding(section + compressed(lab.device_only("gfx90a"), 1)), "gfx942")
    assert "in 1 of its 350 bundles" in the_error(report, "missing-target")


def test_bytes_by_target_are_the_code_objects_sizes(lab, check):
    code = {target: lab.code_object(target) for target in ("gfx90a", "gfx1100")}
    report = check(lab.holding(lab.bundle({AMD + target: each for target, each in code.items()}) * 2))
    assert report.target_bytes == {target: 2 * len(each) for target, each in code.items()}


def test_a_compressed_bundle_larger_than_one_read(lab, check):
    padded = {AMD + target: lab.code_object(target) + bytes(3_000_000) for target in ("gfx90a", "gfx1100")}
    section = b"".join(compressed(lab.bundle(padded), 1, method) for method in ("zstd", "zlib"))
    report = check(lab.holding(section), "gfx90a gfx1100")
    assert (found(report), report.libraries[0].bundles) == ([], 2)


@pytest.mark.parametrize(
    ("built", "asked", "is_covered"),
    [
        ("gfx90a", "gfx90a:xnack+", True),
        ("gfx90a:xnack+", "gfx90a:xnack-", False),
        ("gfx90a:xnack+", "gfx90a", False),
        ("gfx90a:xnack+ gfx90a:xnack-", "gfx90a", True),
        ("gfx90a:sramecc+:xnack-", "gfx90a:sramecc+:xnack-", True),
        ("gfx90a:sramecc+:xnack-", "gfx90a:sramecc-:xnack-", False),
        ("gfx11-generic", "gfx1100 gfx1151 gfx11-generic", True),
        ("gfx11-generic", "gfx1201", False),
    ],
)
def test_modes_and_generic_targets(lab, check, built, asked, is_covered):
    report = check(lab.hip_library(built, flags=("-mcode-object-version=6",)), asked)
    assert found(report) == ([] if is_covered else [("missing-target", "error", LIBRARY)])
    assert set(report.runs_on) == set(built.split())


@pytest.mark.parametrize("triple", ["spirv64-amd-amdhsa-", "spirv64-amd-amdhsa-unknown"])
def test_spirv_runs_on_any_amd_gpu(lab, check, bundle, triple):
    # The toolchain has no SPIR-V translator, so the entry is a stand-in that starts as SPIR-V does.
    name = f"hip-{triple}-amdgcnspirv".encode()
    spirv = bundle[:24] + struct.pack("<QQQQ", 1, 56 + len(name), 8, len(name)) + name + b"\3\2\x23\7\0\0\1\0"
    assert found(check(lab.holding(spirv), "gfx942 gfx1201")) == []
    assert check(lab.holding(spirv + bundle)).runs_on == ("gfx90a", "gfx942")


def test_a_wheel_without_kernels_is_fine_unless_targets_are_asked(lab, check):
    assert found(check(lab.library())) == []
    assert "gfx942" in the_error(check(lab.library(), "gfx942"), "no-device-code")


def test_the_mere_magic_is_not_device_code(lab, check):
    reader = lab.holding(b"__CLANG_OFFLOAD_BUNDLE__\0CCOB\0\x7fELF\2\1\1\x40" + bytes(99), ".rodata")
    assert found(check(reader)) == []
    the_error(check(reader, "gfx942"), "no-device-code")


@pytest.mark.parametrize("section", [".hip_fatbin", ".rodata", "__CLANG_OFFLOAD_BUNDLE__sycl_spir64"])
def test_another_vendors_bundles_do_not_count(lab, check, bundle, section):
    name = b"sycl-spir64-unknown-unknown"
    sycl = bundle[:24] + struct.pack("<QQQQ", 1, 56 + len(name), 4, len(name)) + name + b"\3\2\x23\7"
    the_error(check(lab.holding(sycl, section), "gfx942"), "no-device-code")


@pytest.mark.parametrize("version", [4, 5, 6])
def test_bare_code_objects_in_files_count_together(lab, tmp_path, version):
    flag = f"-mcode-object-version={version}"
    files = {f"pkg/{t[:6]}.hsaco": lab.code_object(t, flag) for t in ("gfx90a:sramecc+:xnack-", "gfx942")}
    wheel = make_wheel(tmp_path, files, tag="py3-none-any")
    report = audit(wheel, "gfx942")
    assert (found(report), report.runs_on) == ([], ("gfx90a:sramecc+:xnack-", "gfx942"))
    assert {library.kind for library in report.libraries} == {"code-object"}
    the_error(audit(wheel, "gfx1100"), "missing-target")


def test_a_bundle_for_each_gpu_in_files_counts_together(lab, tmp_path):
    files = {"pkg/a.co": lab.device_only("gfx90a"), "pkg/b.co": compressed(lab.device_only("gfx942"))}
    assert found(audit(make_wheel(tmp_path, files), "gfx90a gfx942")) == []


@pytest.mark.parametrize("section", [".rodata", ".data", ".text"])
def test_code_embedded_in_a_library_counts(lab, check, section):
    content = b"odd" + lab.code_object("gfx90a") + b"x" + compressed(lab.device_only("gfx942"))
    library = lab.holding(content, section if section == ".rodata" else section + ".kernels")
    report = check(library, "gfx90a gfx942")
    assert (found(report), report.libraries[0].bundles, report.libraries[0].code_objects) == ([], 1, 1)
    assert "embedded" in the_error(check(library, "gfx1100"), "missing-target")


def test_a_code_object_for_a_gpu_newer_than_our_table_is_named_by_its_metadata(lab, check):
    assert check(overwritten(lab.code_object("gfx942"), 48, b"\xfe")).runs_on == ("gfx942",)


@pytest.mark.parametrize("triple", ["amdgcn", "amdgpu13.99s"])
def test_a_target_that_our_table_lacks_is_read_from_a_bundle_and_from_a_bare_code_object(lab, check, triple):
    """No compiler here has such a target, so a real code object is renamed."""
    old, new = b"amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-", f"{triple}-amd-amdhsa--gfx1399-lite".encode()
    code = overwritten(lab.code_object("gfx942:sramecc+:xnack-"), 48, b"\xfe\0")
    code = code.replace(old, new.ljust(len(old), b"\0"))
    name = b"hipv4-" + new
    bundle = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<QQQQ", 1, 56 + len(name), len(code), len(name))
    for content in (code, lab.holding(bundle + name + code)):
        report = check(content, "gfx1399-lite")
        assert (found(report), report.runs_on) == ([], ("gfx1399-lite",))


def test_bundles_are_found_without_a_section_table(lab, check):
    stripped = lab.objcopy(lab.hip_library("gfx90a gfx942", "gfx90a"), "--strip-sections")
    assert "1 of its 2" in the_error(check(stripped, "gfx942"), "missing-target")
    the_error(check(stripped.replace(b"__CLANG_OFFLOAD", b"__CLANG_OFFROAD")), "unreadable-device-code")


def test_a_windows_library_has_its_bundles_read(tmp_path, bundle):
    wheel = make_wheel(tmp_path, {"pkg/c.dll": b"MZ" + bytes(510) + bundle}, tag="py3-none-win_amd64")
    assert found(audit(wheel, "gfx942")) == []


def test_kpack_keeps_the_kernels_elsewhere(lab, check):
    reference = lab.file(b"\x81\xb2kpack_search_paths\x91\xba../.kpack/k_@GFXARCH@.kpack")
    library = lab.objcopy(lab.holding(bytes(64)), f"--add-section=.rocm_kpack_ref={reference}")
    assert "../.kpack/k_@GFXARCH@.kpack" in the_error(check(library, "gfx942"), "external-device-code")
    assert found(check(library)) == [("external-device-code", "warning", LIBRARY)]


DAMAGE = {
    "zeros": lambda b: bytes(len(b)),
    "cut": lambda b: b[: len(b) // 2],
    "magic": lambda b: b"X" + b[1:],
    "rubbish after": lambda b: b + b"\0\0rubbish",
    "countless": lambda b: overwritten(b, 24, struct.pack("<Q", 2**60)),
    "no entries": lambda b: overwritten(b, 24, bytes(8)),
    "endless name": lambda b: overwritten(b, 48, struct.pack("<Q", 2**63)),
    "entry loops back": lambda b: overwritten(b, b.index(AMD.encode()) - 24, bytes(8)),
    "empty entry": lambda b: overwritten(b, b.index(AMD.encode()) - 16, bytes(8)),
    "entry is no code": lambda b: b.replace(b"\x7fELF", b"\0\0\0\0", 1),
    "entry is mislabelled": lambda b: b.replace(b"--gfx90a", b"--gfx908", 1),
    "future version": lambda b: overwritten(compressed(b), 4, b"\x09"),
    "future method": lambda b: overwritten(compressed(b), 6, b"\x09"),
    "no total": lambda b: overwritten(compressed(b), 8, bytes(4)),
    "wrong hash": lambda b: overwritten(compressed(b), 16, b"12345678"),
    "holds more": lambda b: compressed(b, raw_size=len(b) - 1),
    "holds less": lambda b: compressed(b, raw_size=len(b) + 1),
    "bomb": lambda b: compressed(b, 3, raw_size=2**40),
    "nested": lambda b: compressed(compressed(b)),
    "cut zstd": lambda b: compressed(b, 1)[:-9],
    "cut zlib": lambda b: compressed(b, 1, "zlib")[:-9],
    "damaged zstd": lambda b: overwritten(compressed(b), 200, b"rubbish"),
    "damaged zlib": lambda b: overwritten(compressed(b, 2, "zlib"), 200, b"rubbish"),
    "zstd without end": lambda b: compressed(b, 1)[:20] + b"\x28\xb5\x2f\xfd\0\0" + bytes(100_000),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_what_cannot_be_read_never_passes(lab, check, bundle, damage):
    report = check(lab.holding(DAMAGE[damage](bundle)))
    the_error(report, "unreadable-device-code", LIBRARY)
    assert report.runs_on == ()


def test_a_cut_code_object_never_passes(lab, check):
    cut = lab.code_object("gfx942")[:-100]
    the_error(check(cut), "unreadable-device-code")
    the_error(check(lab.holding(cut, ".kernels")), "unreadable-device-code")
