"""A ROCm wheel must hold something of ROCm if its project has HIP sources."""

import pytest

from orchestrator.build.unused_hip import find_unused_hip
from orchestrator.inputs.source import read_source
from orchestrator.wheel.audit import AuditPolicy, audit_wheel
from orchestrator.wheel.findings import Waiver
from tests.support.projects import BACKEND, Project
from tests.wheel.making import make_wheel

HIP_PROJECT = {"k.hip": ""}
CUDA_PROJECT = {"k.cu": ""}
CMAKE_PROJECT = {
    "pyproject.toml": """
        build-system = {requires = ["scikit-build-core"], build-backend = "scikit_build_core.build"}
        project = {name = "tiny", version = "1.0"}
    """,
    "CMakeLists.txt": 'cmake_minimum_required(VERSION 3.21)\nproject(k NONE)\noption(USE_HIP "" OFF)\n',
}


@pytest.fixture
def findings(tmp_path):
    def of(project, members=None, label="rocm7.2", is_hipified=False, **policy):
        source = read_source(Project(tmp_path / "project").write(project).folder, [])
        wheel = make_wheel(tmp_path, members or {"pkg/a.py": b""}, f"pkg-1.0+{label}", "py3-none-any")
        unused = find_unused_hip(wheel, source, is_hipified=is_hipified)
        report = audit_wheel(wheel, AuditPolicy(unused_hip=unused, **policy))
        assert not report.unused_waivers
        return report.findings

    return of


@pytest.mark.parametrize("gpu_targets", [(), ("gfx942",)])
def test_the_one_error_names_the_sources(findings, gpu_targets):
    [finding] = findings(HIP_PROJECT, gpu_targets=gpu_targets)
    assert finding.severity == "error"
    assert "k.hip" in finding.cause


def test_cuda_sources_count_where_they_are_translated(findings):
    assert not findings(CUDA_PROJECT)
    [finding] = findings(CUDA_PROJECT, is_hipified=True)
    assert "k.cu" in finding.cause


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


def test_the_switch_is_found_in_cmakes_cache(tiny):
    done = tiny.write(CMAKE_PROJECT).build(status=1)
    assert "set -DUSE_HIP=ON in `build.env.CMAKE_ARGS`" in " ".join(done.stderr.split())
