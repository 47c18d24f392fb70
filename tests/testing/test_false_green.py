"""Each way in which a job could end with status 0 and have shown nothing."""

import json
import sys

import pytest

PYTEST = "pytest {project}/tests"
PASSES = "def test_cpu(): pass\n"
SKIPS = "@pytest.mark.gpu\ndef test_gpu(): pytest.skip('no device')\n"
CASES = {
    "nothing collected": ("", PYTEST, {}, "ran no tests"),
    "only listed": (PASSES, f"{PYTEST} --collect-only", {}, "ran no tests"),
    "all skipped": (SKIPS, [PYTEST, "echo done"], {}, "1 x Skipped: no device"),
    "the module skipped": ("pytest.importorskip('absent')", PYTEST, {}, "No test passed: 1 skipped"),
    "all deselected": (PASSES, f"{PYTEST} -k gpu || true", {}, "No test passed: 1 deselected"),
    "all expected to fail": ("@pytest.mark.xfail\ndef test_a(): 1 / 0", PYTEST, {}, "No test passed"),
    "one suite skipped": (PASSES + SKIPS, [PYTEST, f"{PYTEST} -m gpu"], {}, "No test passed: 1 skipped"),
    "its status hidden": (PASSES + "def test_b(): 1 / 0", f"{PYTEST} || true", {}, "ZeroDivisionError"),
    "the process ended": (PASSES + "def test_b(): os._exit(0)", PYTEST, {}, "test_b It began and never"),
    "pytest left early": (
        "def test_a(request): request.session.shouldstop = 'enough'\n" + PASSES,
        f"{PYTEST} || true",
        {},
        "stopped before its end: 1 passed, 1 not run",
    ),
    "too few": (
        PASSES + SKIPS,
        f"env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m {PYTEST} --junitxml=own.xml",
        {"min_passed": 2},
        "demands 2 passed tests, and there were 1 passed, 1 skipped",
    ),
    "the marked skipped": (
        PASSES + SKIPS,
        PYTEST,
        {"must_pass": {"marker": "gpu"}},
        "marked `gpu`, 0 passed and 1 must",
    ),
    "the named deselected": (
        PASSES + SKIPS,
        f"{PYTEST} -k cpu",
        {"must_pass": "test_g*"},
        "deselected: tests/test_tiny.py::test_gpu",
    ),
    "all skipped, under own plugins": (
        SKIPS,
        f"PYTEST_PLUGINS=pytester {PYTEST}",
        {},
        "No test passed: 1 sk",
    ),
    "all skipped, without variables": (
        SKIPS,
        f'env -i PATH="$PATH" LD_LIBRARY_PATH="$LD_LIBRARY_PATH" {PYTEST}',
        {},
        "No test passed: 1 skipped",
    ),
    "the plugin turned off": (
        SKIPS,
        f"{PYTEST} -p no:rocwheel_pytest_events > /dev/null",
        {},
        "could not be counted",
    ),
    "no command applies": ("", [{"run": "true", "when": {"python": "!3.12"}}], {}, "No item of"),
}


@pytest.mark.parametrize(("tests", "command", "settings", "message"), CASES.values(), ids=CASES)
def test_it_fails(built, tests, command, settings, message):
    assert message in built.with_pytest(tests, command, **settings).fails()


def test_a_missing_wheel_fails_and_withdraws_the_last_result(built):
    built.with_test("true").test()
    assert built.record["status"] == "passed"
    built.wheels[0].unlink()
    assert "is in the manifest, and is gone" in built.fails()
    assert built.record == {}


def test_a_wheel_that_is_not_the_builds_fails(built):
    built.wheels[0].write_bytes(built.wheels[0].read_bytes() + b"\0")
    assert "has changed since it was built" in built.with_test("true").fails()


def test_a_wheel_that_the_manifest_does_not_list_fails(built):
    (built.wheelhouse / "manifest.json").write_text(json.dumps({"wheels": []}))
    assert "lists no wheel for cp312-rocm6.3" in built.with_test("true").fails()


def test_a_failed_build_leaves_no_green_results(built):
    built.with_test("true").test()
    built.matrix(build={"before": "false"}, test={"command": "true", "gpu": "none"})
    built.run("run", "test-cp312-rocm6.3", "--engine", "none", status=1)
    assert list(built.cases.values()) == ["failure"]
    assert built.record == {}


def test_a_matrix_without_tests_is_refused(built):
    assert "has no test job" in built.test(status=2).stderr


def test_a_pytest_of_another_python_is_refused(built):
    built.with_test('"$OTHER" -m pytest {project}/tests', env={"OTHER": sys.executable})
    assert "belongs to another Python" in built.fails()


def test_a_pytest_of_another_python_is_refused_without_the_plugin_too(built):
    built.write({"other/test_other.py": "import pytest\ndef test_gpu(): pytest.skip()"})
    built.with_test('env -i "$OTHER" -m pytest -q {project}/other', env={"OTHER": sys.executable})
    assert "could not be counted" in built.fails()


def test_a_module_that_skips_on_import_counts_against_must_pass(built):
    skipping = "import pytest\npytest.importorskip('absent')\n"
    built.write({"tests/test_kernels.py": f"{skipping}pytestmark = pytest.mark.gpu\ndef test_a(): pass"})
    built.write({"tests/test_plots.py": f"{skipping}def test_a(): pass"})
    said = built.with_pytest("@pytest.mark.gpu\n" + PASSES, must_pass={"marker": "gpu"}).fails()
    assert "a module that was skipped on import may hold tests marked `gpu`" in said
    assert "test_kernels.py" in said
    assert "test_plots.py" not in said


def test_a_result_is_never_reused(built, tmp_path):
    built.with_test(f"mkdir '{tmp_path}/once'").test()
    assert "`test.command` failed with status 1" in built.fails()
