"""A ROCm wheel must hold something of ROCm if its project has HIP sources."""

import pytest

from orchestrator.build.unused_hip import find_unused_hip, with_finding
from orchestrator.inputs.source import read_source
from orchestrator.wheel.audit import AuditPolicy, audit_wheel
from orchestrator.wheel.findings import Waiver
from tests.support.projects import BACKEND, Project
from tests.wheel.making import make_wheel

CMAKE = 'option(USE_HIP "Kernels" OFF)\nif(USE_HIP)\n  enable_language(HIP)\nendif()\n'
HIP_PROJECT = {"CMakeLists.txt": CMAKE, "k.hip": ""}
CUDA_PROJECT = {"setup.py": 'os.getenv("WITH_ROCM")', "k.cu": ""}


@pytest.fixture
def findings(tmp_path):
    def of(project, members=None, label="rocm7.2", is_hipified=False, **policy):
        source = read_source(Project(tmp_path / "project").write(project).folder, [])
        wheel = make_wheel(tmp_path, members or {"pkg/a.py": b""}, f"pkg-1.0+{label}", "py3-none-any")
        report = audit_wheel(wheel, AuditPolicy(**policy))
        if unused := find_unused_hip(wheel, source, is_hipified=is_hipified):
            report = with_finding(report, unused, AuditPolicy(**policy))
        assert not report.unused_waivers
        return report.findings

    return of


@pytest.mark.parametrize("gpu_targets", [(), ("gfx942",)])
def test_the_one_error_names_the_switch(findings, gpu_targets):
    [finding] = findings(HIP_PROJECT, gpu_targets=gpu_targets)
    assert finding.severity == "error"
    assert "-DUSE_HIP=ON" in finding.fix


def test_cuda_sources_count_where_they_are_translated(findings):
    assert not findings(CUDA_PROJECT)
    [finding] = findings(CUDA_PROJECT, is_hipified=True)
    assert "WITH_ROCM=1" in finding.fix


def test_a_wheel_that_opens_rocm_at_run_time_passes(findings):
    assert not findings(HIP_PROJECT, {"pkg/a.py": b'ctypes.CDLL("librocblas.so")'})


def test_a_wheel_that_is_not_labelled_for_rocm_passes(findings):
    assert not findings(HIP_PROJECT, label="cpu")


def test_a_wheel_that_ships_the_sources_gets_a_warning(findings):
    assert [each.severity for each in findings(HIP_PROJECT, {"pkg/k.hip": b""})] == ["warning"]


def test_it_can_be_waived(findings):
    assert [each.severity for each in findings(HIP_PROJECT, waivers=(Waiver("no-device-code"),))] == [
        "waived"
    ]


def test_a_build_with_the_switch_off_fails(tiny):
    guarded = BACKEND.replace("subprocess.check_call(", 'os.getenv("USE_ROCM") and subprocess.check_call(')
    tiny.write({"backend.py": "from building import *\n", "building.py": guarded}).matrix(gpu_targets="none")
    assert "set USE_ROCM=1 under `build.env`" in " ".join(tiny.build(status=1).stderr.split())
