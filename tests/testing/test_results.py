"""What is counted, demanded and written down."""

import pytest

from orchestrator.matrix import testing
from orchestrator.support.errors import WorkError
from orchestrator.testing.results.cases import Case, CommandRun, SuiteRun
from orchestrator.testing.results.verdict import check_job

MIXED = """
import subprocess, sys

@pytest.mark.gpu
@pytest.mark.parametrize("size", ["a::b", "c"])
def test_gpu(size): assert tiny.answer() == 42

@pytest.mark.skip(reason="later")
def test_skipped(): pass

def test_starts_a_pytest_that_fails(tmp_path):
    (tmp_path / "test_inner.py").write_text("def test_inner(): 1 / 0")
    assert subprocess.call([sys.executable, "-m", "pytest", tmp_path]) == 1
    assert subprocess.call([sys.executable, "-m", "pytest", tmp_path], env={}) == 1

def test_mocks_the_file_system(monkeypatch):
    monkeypatch.setattr("io.open", None)
"""
BROKEN = """
@pytest.fixture
def broken():
    yield
    raise OSError("in teardown")

def test_teardown(broken): pass
def test_text(): raise ValueError("<b>\\x1b\\x00 " + os.environ["TOKEN"])
def test_crash(): os.abort()
def test_fine(): pass
def test_parts(subtests):
    with subtests.test("part"): 1 / 0
"""


def test_a_job_that_passes(built, no_gpu):
    demands = [{"marker": "gpu", "min-passed": 2}, "test_gpu[c]"]
    commands = [
        "pytest --collect-only {project}/tests",
        "pytest -W error -W ignore::UserWarning {project}/tests",
    ]
    built.with_pytest(MIXED, commands, gpu="optional", min_passed=4, must_pass=demands)
    summary = built.folder / "summary.md"
    done = built.test(env=no_gpu.env(GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=summary))
    assert "test-cp312-rocm6.3  passed  4 passed, 1 skipped  no GPU was used" in done.stdout
    assert "<td>no GPU was used</td>" in summary.read_text()
    assert "::group::test-cp312-rocm6.3" in done.stderr
    assert built.cases == {
        "test_gpu[a::b]": "passed",
        "test_gpu[c]": "passed",
        "test_skipped": "skipped",
        "test_starts_a_pytest_that_fails": "passed",
        "test_mocks_the_file_system": "passed",
    }
    assert [built.junit.get(name) for name in ("tests", "failures", "skipped")] == ["5", "0", "1"]
    record = built.record
    assert (record["status"], record["gpus"]) == ("passed", [])
    assert record["sha256"] == built.records["cp312-rocm6.3"]["sha256"]
    assert any(pin.startswith("pytest==") for pin in record["requirements"])


def test_failures_under_xdist_reach_the_xml_without_secrets(built):
    requires, others = ["pytest>=9", "pytest-xdist"], {"secrets": ["TOKEN"]}
    built.with_pytest(BROKEN, ["pytest -n 1 {project}/tests", "true"], requires=requires, others=others)
    said = built.fails(env={"TOKEN": "hunter2-hunter2"})
    assert "The tests failed: 1 passed, 4 failed" in said
    assert built.cases == {
        **dict.fromkeys(["test_teardown", "test_text", "test_crash", "test_parts"], "failure"),
        "test_fine": "passed",
        "true": "skipped",
    }
    assert built.junit.find("*[@name='test_text']/failure").get("message") == "ValueError: <b>?? ***"
    written = [path.read_text() for path in built.wheelhouse.rglob("*") if path.suffix in (".xml", ".log")]
    assert "hunter2" not in "".join([said, *written])


def test_without_a_gpu_an_optional_job_may_skip_its_gpu_suite(built, no_gpu):
    tests = "def test_cpu(): pass\ndef test_gpu(): pytest.skip()"
    built.with_pytest(
        tests, [f"pytest {{project}}/tests -k {kind}" for kind in ("cpu", "gpu")], gpu="optional"
    )
    assert "no GPU was used" in built.test(env=no_gpu.env()).stdout


def test_another_command_is_judged_by_its_status(built):
    built.with_test(["{build}/bin/check", "{build}/bin/check with three words"])
    assert "failed with status 3" in built.fails()
    assert list(built.cases.values()) == ["passed", "failure"]


def judge(demand):
    cases = [
        Case("tests/gpu/test_decode.py::TestBatch::test_rgb[4:2:0-a/b]", "passed", ("gpu",)),
        Case("tests/gpu/test_decode.py::test_gray", "deselected", ("gpu",)),
        Case("tests/gpu/test_decode.py::test_gray", "passed", ("gpu",)),
        Case("tests/test_big.py::test_big", "skipped", ("gpu", "slow")),
    ]
    command = CommandRun(Case("pytest", "passed"), [SuiteRun(cases, 0)])
    check_job([command], testing.TestSettings.model_validate({"command": "pytest", "must-pass": demand}))


@pytest.mark.parametrize(
    "demand",
    [
        *("test_rgb", "test_rgb[4:2:0-*]", "TestBatch", "test_decode.py", "tests/gpu", "*_gr?y"),
        {"marker": "gpu", "min-passed": 2},
        {"marker": "gpu", "name": "test_decode.py"},
    ],
    ids=str,
)
def test_a_demand_that_is_met(demand):
    judge(demand)


@pytest.mark.parametrize(
    ("demand", "message"),
    [
        ("test_r", "there is no test named `test_r`"),
        ("rgb", "there is no test"),
        ({"marker": "cuda"}, "there is no test marked `cuda`"),
        ("test_*", "2 passed and 3 must"),
        ({"marker": "gpu", "min-passed": 3}, "2 passed and 3 must"),
        ({"marker": "slow"}, "0 passed and 1 must"),
    ],
    ids=str,
)
def test_a_demand_that_is_not(demand, message):
    with pytest.raises(WorkError, match=message):
        judge(demand)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"must_pass": {"min-passed": 2}}, "neither `name` nor `marker`"),
        ({"must_pass": {"marker": "gpu and not slow"}}, "is not one marker's name"),
        ({"gpu_target": "gfx942"}, "`gpu-target` asks for a GPU"),
    ],
)
def test_settings_that_cannot_hold_are_refused(built, keys, message):
    assert message in built.with_test("true", **keys).test(status=2).stderr
