import struct

import pytest

from tests.wheel.making import audit, found, make_wheel, overwritten, the_error

LIBRARY = "pkg/_c.so"
NEEDS_GLIBC_2_25 = "long getrandom(void *, long, int); long noise(void *out) { return getrandom(out, 1, 0); }"
PT_LOAD, PT_DYNAMIC, PT_GNU_STACK = 1, 2, 0x6474E551


@pytest.fixture
def check(tmp_path):
    return lambda library, others=None, **how: audit(
        make_wheel(tmp_path, {LIBRARY: library, **(others or {})}, **how)
    )


def segment_at(library, kind, skip=0):
    (table,), (count,) = struct.unpack_from("<Q", library, 32), struct.unpack_from("<H", library, 56)
    rows = range(table, table + 56 * count, 56)
    return [at for at in rows if struct.unpack_from("<I", library, at) == (kind,)][skip]


def with_field(library, kind, offset, value, skip=0):
    return overwritten(library, segment_at(library, kind, skip) + offset, struct.pack("<Q", value))


@pytest.mark.parametrize("name", ["librocblas.so.5", "libamdhip64-1a2b3c4d.so.6.3.4", "libMIOpen.so"])
def test_a_rocm_library_inside_is_found(lab, check, name):
    report = check(lab.library(), {f"pkg.libs/{name}": lab.library()})
    the_error(report, "vendored-rocm", f"pkg.libs/{name}")


def test_the_real_hip_runtime_is_found_under_any_name(lab, check):
    report = check((lab.toolchain.rocm / "lib/libamdhip64.so").read_bytes())
    assert ("vendored-rocm", "error", LIBRARY) in found(report)
    assert "unreadable-device-code" not in [finding.code for finding in report.findings]


@pytest.mark.parametrize(
    "name", ["librocksdb-1a2b3c4d.so.9", "libhiredis.so.1", "libamd.so.3", "libnuma.so.1"]
)
def test_look_alikes_raise_no_alarm(lab, check, name):
    report = check(lab.library(), {f"pkg.libs/{name}": lab.stand_in(name).read_bytes()})
    assert (found(report), report.vendored) == ([], (f"pkg.libs/{name}",))


def test_a_copy_of_the_drivers_library_beside_rocm_is_a_warning(lab, check):
    report = check(lab.hip_library("gfx90a"), {"pkg/libdrm.so.2": lab.library()})
    assert found(report) == [("vendored-rocm", "warning", "pkg/libdrm.so.2")]


@pytest.mark.parametrize(
    "soname", ["libfoo.so.1", "librocksdb.so.9", "libnuma.so.1", "libshm.so", "libamdhip64-1a2b3c4d.so.6"]
)
def test_a_library_that_nobody_provides(lab, check, soname):
    assert soname in the_error(check(lab.needing(soname)), "missing-library", LIBRARY)


def test_what_the_machine_provides_is_listed_and_not_a_finding(lab, tmp_path):
    expected = ("libavutil.so.59", "libc10.so", "libcudart.so.12", "librocjpeg.so.0", "libva.so.2")
    wheel = make_wheel(tmp_path, {LIBRARY: lab.needing("libz.so.1", *expected)})
    report = audit(wheel, provided=("libav*.so",))
    assert (found(report), report.requires) == ([], expected)


def test_repair_is_not_promised_where_no_run_path_can_lead(lab, tmp_path):
    files = {"pkg-1.0.data/data/lib/libx.so": lab.needing("libfoo.so.1"), "pkg/libfoo.so.1": lab.library()}
    assert "Install both inside" in the_error(audit(make_wheel(tmp_path, files)), "missing-library")


def test_a_program_that_needs_libpython_is_a_warning(lab, check):
    program = lab.library(lab.stand_in("libpython3.12.so.1.0"), source="int main(void) {}", shared=False)
    assert found(check(program)) == [("missing-library", "warning", LIBRARY)]


def test_libpython_and_paths_as_names_get_their_own_advice(lab, check):
    assert "Do not link libpython" in the_error(check(lab.needing("libpython3.12.so.1.0")), "missing-library")
    assert "soname" in the_error(check(lab.library(lab.file(lab.library(), ".so"))), "missing-library")


@pytest.mark.parametrize(("run_path", "is_found"), [("$ORIGIN/../pkg.libs", True), ("$ORIGIN", False)])
def test_a_library_in_the_wheel_counts_only_where_a_run_path_leads(lab, check, run_path, is_found):
    library = lab.needing("libfoo.so.1", flags=(f"-Wl,-rpath,{run_path}",))
    report = check(library, {"pkg-1.0.data/platlib/pkg.libs/libfoo.so.1": lab.library()})
    assert found(report) == ([] if is_found else [("missing-library", "error", LIBRARY)])


@pytest.mark.parametrize(("tags", "is_found"), [("disable", True), ("enable", False)])
def test_only_an_rpath_serves_a_dependencys_needs(lab, check, tags, is_found):
    library = lab.needing("libfoo.so.1", flags=(f"-Wl,--{tags}-new-dtags,-rpath,$ORIGIN/lib",))
    others = {"pkg/lib/libfoo.so.1": lab.needing("libbar.so.1"), "pkg/lib/libbar.so.1": lab.library()}
    assert found(check(library, others)) == (
        [] if is_found else [("missing-library", "error", "pkg/lib/libfoo.so.1")]
    )


def test_libraries_that_need_only_each_other_are_still_checked(lab, tmp_path):
    flags = ("-Wl,-rpath,$ORIGIN",)
    files = {
        "pkg/liba.so": lab.needing("libb.so", flags=flags),
        "pkg/libb.so": lab.needing("liba.so", "libx.so", flags=flags),
    }
    assert "libx.so" in the_error(audit(make_wheel(tmp_path, files)), "missing-library")


@pytest.mark.parametrize(
    ("name", "fits"),
    [
        ("pkg-1.0+rocm6.3", True),
        ("pkg-1.0+g1a2b3c.rocm641", True),
        ("pkg-1.0", True),
        ("procm7-1.0", True),
        ("pkg-1.0+rocm7.2", False),
        ("pkg-1.0+rocm10.0", False),
        ("pkg-1.0+rocm5.7", False),
        ("pkg_rocm_7_0-1.0", False),
        ("pkg_rocm72-1.0", False),
    ],
)
def test_the_hip_soname_is_held_against_the_label(lab, check, name, fits):
    report = check(lab.hip_library("gfx90a"), name=name)
    assert found(report) == ([] if fits else [("rocm-mismatch", "error", LIBRARY)])


def test_the_soname_is_not_derived_from_the_release(lab, check, tmp_path):
    assert found(check(lab.needing("libamdhip64.so.7"), name="pkg-1.0+rocm10.0")) == []
    wheel = make_wheel(tmp_path, {LIBRARY: lab.needing("librocjpeg.so.0")})
    assert "ROCm 7.2" in the_error(audit(wheel, rocm_version="7.2"), "rocm-mismatch")


@pytest.mark.parametrize(
    "entry",
    ["/home/me/build", "lib", "$ORIGIN:", "/opt/rocm/../me", "/opt/rocm-build", "$ORIGIN/../../../../../b"],
)
def test_build_paths(lab, check, entry):
    the_error(check(lab.library(f"-Wl,-rpath,{entry}")), "build-path", LIBRARY)


def test_a_build_path_among_run_paths_that_work_is_a_warning(lab, check):
    library = lab.library("-Wl,-rpath,$ORIGIN/../_rocm_sdk_core/lib:/home/me/build:bazel-out/lib")
    assert found(check(library)) == [("build-path", "warning", LIBRARY)]


def test_rocms_usual_places_are_fine(lab, check):
    usual = (
        "/opt/rocm/lib:/opt/rocm-7.2.1/lib:/opt/rocm/core-7.14/lib:${ORIGIN}/../_rocm_sdk_core/lib:/usr/lib64"
    )
    assert found(check(lab.library(f"-Wl,-rpath,{usual}"))) == []


@pytest.mark.parametrize(
    ("platforms", "fits"),
    [
        ("manylinux_2_26_x86_64", True),
        ("manylinux_2_25_x86_64", True),
        ("manylinux_2_24_x86_64", False),
        ("manylinux_2_28_x86_64.manylinux2014_x86_64", False),
    ],
)
def test_symbol_versions_are_held_against_the_oldest_tag(lab, check, platforms, fits):
    report = check(lab.library(source=NEEDS_GLIBC_2_25), tag=f"py3-none-{platforms}")
    if fits:
        assert found(report) == []
    else:
        assert "getrandom@GLIBC_2.25" in the_error(report, "platform-tag", LIBRARY)


@pytest.mark.parametrize("platform", ["any", "manylinux_2_28_aarch64", "musllinux_1_2_x86_64", "win_amd64"])
def test_native_code_under_another_platforms_tag(lab, check, platform):
    assert ("platform-tag", "error", LIBRARY) in found(check(lab.library(), tag=f"py3-none-{platform}"))


def test_other_architectures_are_read_too(lab, check):
    for triple, platform in (("aarch64", "aarch64"), ("i386", "i686"), ("powerpc64", "ppc64")):
        flags = (
            "--no-default-config",
            f"--target={triple}-linux-gnu",
            "-nostdlib",
            "-fuse-ld=lld",
            "-Wl,-rpath,/b",
        )
        the_error(check(lab.library(*flags), tag=f"py3-none-manylinux2014_{platform}"), "build-path")


def test_plain_linux_is_a_warning(lab, check):
    assert [severity for _, severity, _ in found(check(lab.library(), tag="py3-none-linux_x86_64"))] == [
        "warning"
    ]


def test_a_symbol_that_the_policy_forbids(lab, check):
    library = lab.library(lab.stand_in("libz.so.1"), source="void zcalloc(void); void f(void) { zcalloc(); }")
    assert "zcalloc from libz.so.1" in the_error(check(library), "platform-tag")


@pytest.mark.parametrize(("levels", "fits"), [(0b1, True), (0b111, False)])
def test_a_processor_level_above_the_baseline(lab, check, levels, fits):
    # lld does not write this note; GNU ld does, for -z x86-64-v3.
    note = lab.file(struct.pack("<III4sIII4x", 4, 16, 5, b"GNU", 0xC0008002, 4, levels))
    report = check(lab.objcopy(lab.library(), f"--add-section=.note.gnu.property={note}"))
    assert ["x86-64-v3" in finding.message for finding in report.findings] == ([] if fits else [True])


def test_an_executable_stack_asked_for_or_implied(lab, check):
    assert "glibc 2.41" in the_error(check(lab.library("-Wl,-z,execstack")), "executable-stack", LIBRARY)
    the_error(check(lab.library("-Wl,-z,nognustack")), "executable-stack", LIBRARY)


def test_kinds_tell_what_can_be_loaded(lab, check):
    program = "int main(void) { return 0; }"
    others = {
        "pkg/fixed": lab.library("-no-pie", source=program, shared=False),
        "pkg/pie": lab.library("-fPIE", "-pie", source=program, shared=False),
        "pkg/_c.debug": lab.objcopy(lab.hip_library("gfx90a"), "--only-keep-debug"),
        "pkg/unit.o": lab.hip_object("gfx90a").read_bytes(),
    }
    report = check(lab.library(), others, modes={"pkg/fixed": 0o755, "pkg/pie": 0o755})
    assert found(report) == []
    assert [library.kind for library in report.libraries] == [
        "object",
        "shared",
        "executable",
        "executable",
        "object",
    ]


DAMAGE = {
    "only the magic": lambda lib: lib[:4],
    "cut in the header": lambda lib: lib[:40],
    "cut in the middle": lambda lib: lib[: len(lib) // 2],
    "segment table elsewhere": lambda lib: overwritten(lib, 32, struct.pack("<Q", 2**62)),
    "countless segments": lambda lib: overwritten(lib, 56, b"\xff\xff"),
    "misaligned": lambda lib: with_field(lib, PT_LOAD, 8, 1, skip=1),
    "past the end": lambda lib: with_field(with_field(lib, PT_LOAD, 32, 2**30, -1), PT_LOAD, 40, 2**30, -1),
    "overlapping": lambda lib: with_field(lib, PT_LOAD, 40, 2**30),
    "sections left unmapped": lambda lib: with_field(lib, PT_LOAD, 32, 8, skip=1),
    "dynamic unmapped": lambda lib: with_field(lib, PT_DYNAMIC, 16, 2**40),
    "dynamic without end": lambda lib: with_field(lib, PT_DYNAMIC, 32, 32),
    "no dynamic": lambda lib: overwritten(lib, segment_at(lib, PT_DYNAMIC), bytes(4)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_files(lab, check, damage):
    the_error(check(DAMAGE[damage](lab.library())), "damaged-elf", LIBRARY)


def test_a_version_table_that_never_ends(lab, check):
    library = lab.library()
    table = lab.section(library, ".gnu.version_r")
    the_error(check(overwritten(library, library.index(table) + 12, b"\xf0\xff\xff\xff")), "damaged-elf")


def test_names_from_a_binary_cannot_steer_the_terminal(lab, check):
    assert "\x1b" not in the_error(check(lab.library("-Wl,-rpath,/b/\x1b[2J")), "build-path")
