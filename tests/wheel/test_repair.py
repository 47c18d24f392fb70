import hashlib
import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from orchestrator.support.errors import InputError, MachineError, WorkError
from orchestrator.wheel.repair.steps import RepairOptions, repair_wheel
from orchestrator.wheel.tools import LocalTools
from tests.wheel.making import PLATFORM, audit, found, make_wheel, members, run, wheel_files, write_archive

LIBRARY = "pkg/_c.so"
BUILT = "py3-none-linux_x86_64"
SBOM = "pkg-1.0.dist-info/sboms/rocwheel.cdx.json"
CALLER = "int answer(void); int ask(void) { return answer(); }"
NEEDS_GLIBC_2_25 = (
    "long getrandom(void *, long, int); long answer(void *out) { return getrandom(out, 1, 0); }"
)


class Watching(LocalTools):
    def __init__(self, afterwards=lambda argv: None):
        self.calls, self.afterwards = [], afterwards

    def run(self, argv):
        self.calls.append(argv)
        result = super().run(argv)
        self.afterwards(argv)
        return result


@pytest.fixture
def repair(tmp_path):
    def repaired(files, tools=None, tag=BUILT, modes=None, **options):
        wheel = make_wheel(tmp_path / "dist", files, tag=tag, modes=modes)
        before = wheel.read_bytes()
        result = repair_wheel(wheel, tmp_path / "out", RepairOptions(**options), tools, tmp_path / "scratch")
        assert wheel.read_bytes() == before
        assert found(audit(result.wheel, provided=options.get("exclude", ()))) == []
        return result

    return repaired


def calling(lab, dependency, *flags):
    return lab.library(dependency, f"-Wl,-rpath,{dependency.parent}", *flags, source=CALLER)


def install(wheel, folder):
    run(
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        "-p",
        sys.executable,
        "--no-cache",
        "--target",
        folder,
        wheel,
    )
    return folder


def ask(library, **environment):
    code = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).ask())"
    return int(run(sys.executable, "-c", code, library, env=environment))


def test_rocm_is_left_out_the_rest_is_grafted_and_the_device_code_is_untouched(lab, repair, tmp_path):
    foo, tools = lab.stand_in("libfoo.so.1"), Watching()
    link = (foo, lab.stand_in("librocjpeg.so.0"), f"-Wl,-rpath,{foo.parent}:{lab.toolchain.rocm}/lib")
    library = lab.hip_library("gfx90a gfx942", "gfx90a gfx942", link=link)
    result = repair({LIBRARY: library}, tools, plat=PLATFORM)

    assert result.wheel.name == f"pkg-1.0-py3-none-{PLATFORM}.whl"
    assert result.left_out == ("libamdhip64.so.6", "librocjpeg.so.0")
    (graft,) = result.grafted
    assert (graft.source, audit(result.wheel).vendored) == (str(foo), (graft.path,))
    repaired = members(result.wheel)[LIBRARY]
    assert lab.section(repaired) == lab.section(library)
    assert lab.dynamic(repaired, "RUNPATH") == [
        "$ORIGIN/../pkg.libs:$ORIGIN/../_rocm_sdk_core/lib:/opt/rocm/lib:/opt/rocm/core/lib"
    ]
    for argv in tools.calls:
        assert all(each.is_relative_to(tmp_path / "scratch") for each in argv if isinstance(each, Path))
        assert not any(str(tmp_path) in each for each in argv if isinstance(each, str))
    assert list((tmp_path / "scratch").iterdir()) == []


def test_a_chain_of_grafts_loads_away_from_the_build_machine(lab, repair, tmp_path):
    inner = lab.stand_in("libinner.so.2", source="int deep(void) { return 7; }")
    source = "int deep(void); int answer(void) { return deep(); }"
    outer = lab.stand_in("libouter.so.1", inner, f"-Wl,-rpath,{inner.parent}", source=source)
    result = repair({"pkg/sub/_c.so": calling(lab, outer)})
    inner.unlink(), outer.unlink()
    assert ask(install(result.wheel, tmp_path / "site") / "pkg/sub/_c.so") == 7

    files = members(result.wheel)
    assert [
        (each["name"], each["version"], each["hashes"][0]["content"])
        for each in json.loads(files[SBOM])["components"]
    ] == [
        (name, version, hashlib.sha256(files[graft.path]).hexdigest())
        for name, version, graft in zip(("libinner", "libouter"), "21", result.grafted, strict=True)
    ]


@pytest.mark.parametrize("member", ["_c.so", "pkg/a/b/_c.so", "pkg-1.0.data/platlib/pkg/_c.so"])
@pytest.mark.parametrize(
    ("soname", "folder"),
    [
        ("librocjpeg.so.1", "_rocm_sdk_core/lib"),
        ("librocblas.so.5", "_rocm_sdk_libraries_gfx94X_dcgpu/lib"),
        ("libc10.so", "torch/lib"),
    ],
)
def test_the_loader_finds_each_layout_from_each_depth(lab, repair, tmp_path, member, soname, folder):
    stand_in, tools = lab.stand_in(soname), Watching()
    site = install(repair({member: calling(lab, stand_in)}, tools).wheel, tmp_path / "site")
    library = site / member.removeprefix("pkg-1.0.data/platlib/")
    shutil.copytree(stand_in.parent, site / folder)
    assert ask(library) == 42
    assert [argv[0] for argv in tools.calls] == ["patchelf"]


def test_ld_library_path_can_choose_another_rocm(lab, repair, tmp_path):
    usual = lab.stand_in("librocjpeg.so.1")
    other = lab.stand_in("librocjpeg.so.1", source="int answer(void) { return 1; }")
    site = install(repair({LIBRARY: calling(lab, usual, "-Wl,--disable-new-dtags")}).wheel, tmp_path / "site")
    shutil.copytree(usual.parent, site / "_rocm_sdk_core/lib")
    assert ask(site / LIBRARY, LD_LIBRARY_PATH=str(other.parent)) == 1


def test_torchs_copy_of_hip_comes_first_and_the_label_names_a_release(lab, repair):
    result = repair(
        {LIBRARY: lab.needing("libtorch.so", "libshm.so", "libamdhip64.so.7")}, local_version="rocm7.14"
    )
    assert result.left_out == ("libamdhip64.so.7", "libshm.so", "libtorch.so")
    run_path = audit(result.wheel).libraries[0].run_path
    assert run_path[0] == "$ORIGIN/../torch/lib"
    assert "/opt/rocm/core-7.14/lib" in run_path


def test_build_paths_go_without_a_trace_and_lasting_ones_stay(lab, repair):
    sdk = "/venv/lib/python3.12/site-packages/_rocm_sdk_libraries_gfx900/lib"
    files = {
        "pkg/a.so": lab.library("-Wl,-rpath,/home/secret/build"),
        "pkg/b.so": lab.library(f"-Wl,-rpath,/opt/rocm-7.2.0/lib:/home/secret/build::$ORIGIN/../other:{sdk}"),
    }
    wheel = repair(files).wheel
    assert [library.run_path for library in audit(wheel).libraries] == [
        (),
        ("$ORIGIN/../other", "$ORIGIN/../_rocm_sdk_libraries_gfx900/lib", "/opt/rocm-7.2.0/lib"),
    ]
    assert not any(b"/home/secret" in content for content in members(wheel).values())


def test_the_wheels_own_library_is_found_instead_of_grafted_again(lab, repair, tmp_path):
    foo = lab.stand_in("libfoo.so.1")
    result = repair({LIBRARY: calling(lab, foo), "pkg/lib/libfoo.so.1": foo.read_bytes()})
    assert result.grafted == ()
    assert ask(install(result.wheel, tmp_path / "site") / LIBRARY) == 42


def test_a_graft_that_only_the_loaders_rpath_leads_to(lab, repair, tmp_path):
    deep = lab.stand_in("libdeep.so.1", source="int deep(void) { return 7; }")
    own = lab.stand_in("libown.so", deep, source="int deep(void); int answer(void) { return deep(); }")
    library = calling(lab, own, f"-Wl,--disable-new-dtags,-rpath,{deep.parent}")
    wheel = repair({LIBRARY: library, "pkg/libown.so": own.read_bytes()}).wheel
    assert ask(install(wheel, tmp_path / "site") / LIBRARY) == 7
    assert not any(bytes(deep.parent) in content for content in members(wheel).values())


def test_a_stray_copy_does_not_replace_the_systems_library(lab, repair):
    wheel = repair({LIBRARY: lab.needing("libz.so.1"), "pkg/testdata/libz.so.1": lab.library()}).wheel
    assert members(wheel)[LIBRARY] == lab.needing("libz.so.1")


@pytest.mark.parametrize("glob", ["libfoo", "libfoo.so", "libfoo.so.1", "libf*"])
def test_excludes_match_with_or_without_the_version_even_below_a_graft(lab, repair, glob):
    middle = lab.stand_in("libmiddle.so.1", lab.stand_in("libfoo.so.1"), lab.stand_in("librocblas.so.5"))
    result = repair({LIBRARY: calling(lab, middle)}, exclude=(glob,))
    assert result.left_out == ("libfoo.so.1", "librocblas.so.5")
    assert (
        "/opt/rocm/lib"
        in next(each for each in audit(result.wheel, "").libraries if "middle" in each.path).run_path
    )


def test_an_unlisted_library_from_a_rocm_is_left_out(lab, tmp_path):
    omp = Path(
        shutil.copytree(lab.stand_in("libomp.so").parent, tmp_path / "_rocm_sdk_core/lib/llvm/lib"),
        "libomp.so",
    )
    wheel = make_wheel(tmp_path, {LIBRARY: calling(lab, omp)}, tag=BUILT)
    result = repair_wheel(wheel, tmp_path / "out", RepairOptions())
    assert (result.left_out, result.grafted) == (("libomp.so",), ())
    assert str(omp) in result.warnings[0]
    assert "$ORIGIN/../_rocm_sdk_core/lib/llvm/lib" in audit(result.wheel).libraries[0].run_path


def test_a_rocm_library_below_a_graft_is_named_only_if_the_wheel_needs_it(lab, tmp_path):
    rocm = tmp_path / "_rocm_sdk_core/lib"
    in_rocm = f"-Wl,-rpath,{rocm}"
    blas = lab.stand_in("librocblas.so.5", lab.stand_in("libhelper.so.1"), in_rocm)
    for library in (blas, lab.stand_in("libhelper.so.1"), lab.stand_in("libomp.so")):
        shutil.copytree(library.parent, rocm, dirs_exist_ok=True)
    middle = lab.stand_in("libmiddle.so.1", blas, lab.stand_in("libomp.so"), in_rocm)
    wheel = make_wheel(tmp_path, {LIBRARY: calling(lab, middle)}, tag=BUILT)
    result = repair_wheel(wheel, tmp_path / "out", RepairOptions())
    assert result.warnings[0] == f"{rocm}/libomp.so is part of ROCm, so it was left out."
    assert [graft.source for graft in result.grafted] == [str(middle)]


def test_an_excluded_library_that_is_broken_does_not_stop_the_repair(lab, repair, tmp_path):
    (tmp_path / "libdriver.so.1").touch()
    middle = lab.stand_in("libmiddle.so.1", lab.stand_in("libdriver.so.1"), f"-Wl,-rpath,{tmp_path}")
    result = repair({LIBRARY: calling(lab, middle)}, exclude=("libdriver",))
    assert (result.left_out, len(result.grafted)) == (("libdriver.so.1",), 1)


def test_rocms_openmp_gets_its_run_path_when_excluded_by_name(lab, tmp_path):
    library = lab.needing("libomp.so", "libamdhip64.so.6")
    wheel = make_wheel(tmp_path, {LIBRARY: library}, tag=BUILT)
    result = repair_wheel(wheel, tmp_path / "out", RepairOptions(exclude=("libomp",)))
    assert "/opt/rocm/lib/llvm/lib" in audit(result.wheel).libraries[0].run_path


def test_the_link_to_libpython_is_removed(lab, repair):
    result = repair({LIBRARY: lab.needing("libpython3.12.so.1.0")})
    assert (result.left_out, audit(result.wheel).libraries[0].needed) == ((), ("libc.so.6",))


@pytest.mark.parametrize("folder", ["", "pkg-1.0.data/purelib/"])
def test_native_code_in_a_pure_wheel_comes_out_in_platlib(lab, repair, tmp_path, folder):
    library = calling(lab, lab.stand_in("libfoo.so.1"))
    wheel = repair({folder + LIBRARY: library, folder + "pkg/__init__.py": ""}, tag="py3-none-any").wheel
    files = members(wheel)
    assert {LIBRARY, "pkg/__init__.py"} <= files.keys()
    assert b"Root-Is-Purelib: false" in files["pkg-1.0.dist-info/WHEEL"]
    assert ask(install(wheel, tmp_path / "site") / LIBRARY) == 42


def test_a_program_among_the_scripts_reaches_its_graft(lab, repair, tmp_path):
    foo, script = lab.stand_in("libfoo.so.1"), "pkg-1.0.data/scripts/tool"
    source = "int answer(void); int main(void) { return answer() != 42; }"
    program = lab.library(foo, f"-Wl,-rpath,{foo.parent}", source=source, shared=False)
    wheel = repair({script: program}, modes={script: 0o100755}).wheel
    assert members(wheel)[script].startswith(b"#!python")
    run(install(wheel, tmp_path / "site") / "pkg.scripts/tool")


def test_the_bytes_depend_on_nothing_but_the_content(lab, tmp_path, monkeypatch):
    foo = lab.stand_in("libfoo.so.1")
    files = wheel_files({LIBRARY: lab.library(foo, lab.stand_in("librccl.so.1")), "pkg/a.py": "a"}, tag=BUILT)
    outputs = []
    for name, order, year, mode in (("one", 1, 2001, 0o755), ("the other", -1, 2025, 0o444)):
        place = shutil.copytree(foo.parent, tmp_path / name)
        (place / foo.name).chmod(mode)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(place))
        ordered = dict(list(files.items())[::order])
        wheel = write_archive(place / f"pkg-1.0-{BUILT}.whl", ordered, date=(year, 1, 1, 0, 0, 0))
        options = RepairOptions(local_version="rocm7.2", name_suffix="rocm7", requires_dist=("torch==2.9.*",))
        outputs.append(repair_wheel(wheel, place / "out", options, scratch=place / "scratch").wheel)
    tools = Watching()
    outputs.append(repair_wheel(outputs[0], tmp_path / "again", options, tools).wheel)
    assert len({(each.name, each.read_bytes()) for each in outputs}) == 1
    assert tools.calls == []


def test_unchanged_members_are_copied_as_they_are_with_their_modes(lab, tmp_path):
    files = {LIBRARY: lab.needing("librccl.so.1"), "pkg/run.sh": os.urandom(50).hex() * 99, "pkg/key": ""}
    modes = {LIBRARY: 0o100555, "pkg/run.sh": 0o100750, "pkg/key": 0o100600}
    wheel = make_wheel(tmp_path, files, tag=BUILT, modes=modes, level=0)
    result = repair_wheel(wheel, tmp_path / "out", RepairOptions(source_date_epoch=1_700_000_000))
    with zipfile.ZipFile(wheel) as before, zipfile.ZipFile(result.wheel) as after:
        assert after.getinfo("pkg/run.sh").compress_size == before.getinfo("pkg/run.sh").compress_size > 9900
        assert {path: after.getinfo(path).external_attr >> 16 for path in modes} == modes
        assert {entry.date_time for entry in after.infolist()} == {(2023, 11, 14, 22, 13, 20)}
        assert after.namelist()[-1].endswith("/RECORD")


def refusal(repair, tmp_path, kind, files, **options):
    with pytest.raises(kind) as failure:
        repair(files, **options)
    assert list((tmp_path / "out").glob("*")) == list((tmp_path / "scratch").glob("*")) == []
    assert failure.value.hint
    return failure.value.cause


def test_a_wheel_that_needs_more_than_its_tag_is_refused_by_file_and_symbol(lab, repair, tmp_path):
    own = {LIBRARY: lab.library(source=NEEDS_GLIBC_2_25)}
    cause = refusal(repair, tmp_path, WorkError, own, plat="manylinux2014_x86_64")
    assert f"{LIBRARY} needs getrandom@GLIBC_2.25" in cause
    grafting = {LIBRARY: calling(lab, lab.stand_in("libnew.so.1", source=NEEDS_GLIBC_2_25))}
    cause = refusal(repair, tmp_path, WorkError, grafting, plat="manylinux2014_x86_64")
    assert "pkg.libs/libnew-" in cause
    assert "getrandom@GLIBC_2.25" in cause


def test_other_refusals(lab, repair, tmp_path):
    def cause(kind, files, **options):
        return refusal(repair, tmp_path, kind, files, **options)

    assert f"{LIBRARY} needs libgone.so.1" in cause(WorkError, {LIBRARY: lab.needing("libgone.so.1")})
    assert "outside site-packages" in cause(
        WorkError, {"pkg-1.0.data/data/lib/a.so": lab.needing("libgone.so.1")}
    )
    assert "damaged" in cause(InputError, {LIBRARY: lab.library()[:999]})
    assert "x86_64" in cause(InputError, {LIBRARY: lab.library()}, plat="manylinux_2_28_aarch64")
    assert "not a Linux platform" in cause(InputError, {}, plat="manylinux_2_28")
    assert "not for Linux" in cause(InputError, {}, tag="py3-none-win_amd64", plat=PLATFORM)
    sectionless = lab.objcopy(lab.hip_library("gfx90a"), "--strip-sections")
    assert "could not set the run path" in cause(WorkError, {LIBRARY: sectionless})


@pytest.mark.parametrize(
    "damage", [lambda data: data.replace(b"--gfx90a", b"--gfx908"), lambda data: data[: len(data) // 2]]
)
def test_a_patchelf_that_damages_the_file_is_caught(lab, repair, tmp_path, damage):
    tools = Watching(lambda argv: argv[-1].write_bytes(damage(argv[-1].read_bytes())))
    cause = refusal(repair, tmp_path, WorkError, {LIBRARY: lab.hip_library("gfx90a")}, tools=tools)
    assert f"patchelf damaged {LIBRARY}" in cause


def test_absent_tools_are_the_machines_fault(lab, repair, tmp_path):
    class Absent(LocalTools):
        def run(self, argv):
            return super().run([f"no-{argv[0]}"])

    for soname in ("librccl.so.1", "libfoo.so.1"):
        assert "not installed" in refusal(
            repair, tmp_path, MachineError, {LIBRARY: lab.needing(soname)}, tools=Absent()
        )


def test_the_input_is_never_replaced(lab, tmp_path):
    wheel = make_wheel(tmp_path, {LIBRARY: lab.hip_library("gfx90a")})
    before = wheel.read_bytes()
    with pytest.raises(InputError, match="would replace its input"):
        repair_wheel(wheel, tmp_path, RepairOptions(plat=PLATFORM))
    assert (list(tmp_path.iterdir()), wheel.read_bytes()) == ([wheel], before)


@pytest.mark.parametrize(
    "library",
    [
        lambda lab: lab.library(),
        lambda lab: lab.hip_library("gfx90a"),
        lambda lab: lab.library(source=NEEDS_GLIBC_2_25),
        lambda lab: lab.library(source="void *memcpy(void *, void *, long); void *copy = memcpy;"),
        lambda lab: lab.library("-lstdc++", source="void _ZdlPvm(void); void *sized_delete = _ZdlPvm;"),
        lambda lab: lab.needing(
            "libexpat.so.1", flags=(f"-Wl,-rpath,{lab.stand_in('libexpat.so.1').parent}",)
        ),
        lambda lab: calling(lab, lab.stand_in("libnew.so.1", source=NEEDS_GLIBC_2_25)),
    ],
)
@pytest.mark.parametrize("tag", [BUILT, f"cp312-abi3-{PLATFORM}"])
def test_the_tags_are_the_ones_that_auditwheel_gives(lab, repair, tmp_path, library, tag):
    ours = repair({LIBRARY: library(lab)}, tag=tag).wheel
    (wheel,) = (tmp_path / "dist").iterdir()
    status, output = LocalTools().run(
        ["auditwheel", "repair", "--exclude=libamdhip64*", "-w", tmp_path / "peer", wheel]
    )
    assert status == 0, output
    assert [each.name for each in (tmp_path / "peer").iterdir()] == [ours.name]
