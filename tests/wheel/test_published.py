"""Real wheels from PyPI, with LLVM's bundler and NVIDIA's cuobjdump as the judges."""

import hashlib
import re
import struct
import zipfile

import pytest

from benchmarks.published import BITSANDBYTES, CUPY, published_wheel
from orchestrator.wheel.repair.steps import RepairOptions, repair_wheel
from orchestrator.wheel.tools import NOT_FOUND, LocalTools
from tests.support.toolchain import conda_tools
from tests.wheel.making import audit, found, make_wheel, the_error

pytestmark = pytest.mark.slow

CUDA_LIBRARY = "bitsandbytes/libbitsandbytes_cuda130.so"


def member(wheel, path):
    with zipfile.ZipFile(wheel) as archive:
        return archive.read(path)


def listed_by_llvm(lab, bundle):
    path = lab.file(bundle)
    names = lab.toolchain.run("clang-offload-bundler", "--list", "--type=o", f"--input={path}").split()
    path.unlink()
    return {name.partition("--")[2] for name in names if not name.startswith("host-")}


def as_version_2(bundle):
    """LLVM 19 reads no version 3, which differs only in the width of two sizes."""
    if bundle[4] == 2:
        return bundle[: struct.unpack_from("<I", bundle, 8)[0]]
    total, raw = struct.unpack_from("<QQ", bundle, 8)
    return b"CCOB\2\0" + bundle[6:8] + struct.pack("<II", total - 8, raw) + bundle[24:total]


def test_cupy(lab):
    wheel = published_wheel(CUPY)
    report = audit(wheel, "gfx942")
    with_kernels = [library for library in report.libraries if library.gpu_targets]
    assert (len(report.libraries), len(with_kernels), len(report.runs_on)) == (61, 3, 9)
    for library in with_kernels:
        assert set(library.gpu_targets) == listed_by_llvm(lab, lab.section(member(wheel, library.path)))

    assert {finding.code for finding in report.findings} == {"platform-tag", "bad-metadata", "build-path"}
    for finding in report.findings:
        if finding.code == "platform-tag":
            assert re.search("GLIBCXX_3.4.21, which manylinux2014", finding.message)
        elif finding.code == "bad-metadata":
            assert "WHEEL says cp312-cp312-linux_x86_64" in finding.message


def test_cupy_repaired(lab, tmp_path):
    wheel = published_wheel(CUPY)
    repaired = repair_wheel(wheel, tmp_path, RepairOptions()).wheel
    report = audit(repaired, "gfx942")
    assert repaired.name == CUPY.replace("manylinux2014", "manylinux_2_24")
    assert found(report) == []
    assert repaired.stat().st_size <= wheel.stat().st_size * 1.02
    for path in (library.path for library in report.libraries if library.gpu_targets):
        assert (
            len({hashlib.sha256(lab.section(member(each, path))).digest() for each in (wheel, repaired)}) == 1
        )


def test_bitsandbytes(lab):
    wheel = published_wheel(BITSANDBYTES)
    report = audit(wheel, "gfx942 gfx950")
    with_kernels = [library for library in report.libraries if library.gpu_targets]
    assert [(library.bundles, "_rocm" in library.path) for library in with_kernels] == [(2, True)] * 6
    versions = set()
    for library in with_kernels:
        section = lab.section(member(wheel, library.path))
        starts = [at for at in range(0, len(section), 4096) if section.startswith(b"CCOB", at)]
        versions |= {section[at + 4] for at in starts}
        assert [listed_by_llvm(lab, as_version_2(section[at:])) for at in starts] == [
            set(library.gpu_targets)
        ] * 2
    assert versions == {2, 3}

    about_targets = [each for each in found(report) if re.search("target|device-code", each[0])]
    assert about_targets == [("missing-target", "error", "bitsandbytes/libbitsandbytes_rocm64.so")]
    assert "gfx942" in report.runs_on
    assert "gfx950" not in report.runs_on


@pytest.mark.parametrize("release", ["6.4", "7.0", "7.1", "7.2", "7.14"])
def test_a_real_build_fits_the_label_of_the_rocm_that_built_it(tmp_path, release):
    path = f"bitsandbytes/libbitsandbytes_rocm{release.replace('.', '')}.so"
    wheel = make_wheel(
        tmp_path, {path: member(published_wheel(BITSANDBYTES), path)}, f"pkg-1.0+rocm{release}"
    )
    findings = [finding for finding in audit(wheel).findings if finding.code != "build-path"]
    assert {finding.code for finding in findings} <= {"library-lacks-target"}
    # bitsandbytes links hipBLASLt and claims RDNA 2, which AMD does not build that for.
    lacks_rdna_2 = any(re.search("hipBLASLt.*gfx1030", finding.message) for finding in findings)
    assert lacks_rdna_2 == (release != "7.14")


@pytest.fixture
def cuda_wheel(tmp_path):
    return make_wheel(tmp_path, {"pkg/_c.so": member(published_wheel(BITSANDBYTES), CUDA_LIBRARY)})


def test_cuda_targets_are_read_by_cuobjdump(cuda_wheel, monkeypatch):
    monkeypatch.setenv("PATH", str(conda_tools("cuda-cuobjdump=13") / "bin"), prepend=":")
    report = audit(cuda_wheel, "sm_80 sm_90")
    assert found(report) == []
    assert {"sm_80", "sm_90"} <= set(report.runs_on)
    assert "libcudart.so.13" in report.requires
    assert "sm_70" in the_error(audit(cuda_wheel, "sm_70"), "missing-target", "pkg/_c.so")


def test_cuda_code_that_cuobjdump_cannot_read_never_passes(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(conda_tools("cuda-cuobjdump=13") / "bin"), prepend=":")
    wheel = make_wheel(tmp_path, {"pkg/_c.so": lab.holding(b"rubbish" * 20, ".nv_fatbin")})
    the_error(audit(wheel, "sm_90"), "unreadable-device-code", "pkg/_c.so")


def test_without_cuobjdump_the_report_says_what_was_not_checked(cuda_wheel, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert LocalTools().run(["cuobjdump"])[0] == NOT_FOUND
    report = audit(cuda_wheel, "sm_90")
    assert found(report) == [("unchecked-target", "warning", cuda_wheel.name)]
    assert report.runs_on == ()


def test_one_vendors_kernels_are_not_the_others(lab, cuda_wheel, tmp_path):
    the_error(audit(cuda_wheel, "gfx942"), "no-device-code")
    the_error(
        audit(make_wheel(tmp_path, {"pkg/_c.so": lab.hip_library("gfx90a")}), "sm_90"), "no-device-code"
    )
