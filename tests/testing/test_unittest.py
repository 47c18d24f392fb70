"""unittest's tests are counted as pytest's are."""

import subprocess
import sys

import pytest

from orchestrator.testing.results.cases import read_runs
from tests.support.tools import REPOSITORY

INSIDE = REPOSITORY / "orchestrator" / "testing" / "inside"
START = "import os, subprocess, sys, unittest\n"
CASE = "class T(unittest.TestCase):\n"
SKIPS = f"{CASE}    def test_a(self): self.skipTest('no GPU')\n"
EVERY_OUTCOME = f"""{CASE}
    def test_passes(self): os.environ.clear()
    def test_fails(self): self.assertEqual(1, 2)
    def test_raises(self): 1 / 0
    @unittest.skip("why")
    def test_skips(self): pass
    @unittest.expectedFailure
    def test_expected(self): 1 / 0
    @unittest.expectedFailure
    def test_unexpected(self): pass
    def subtests(self, *actions):
        for action in actions:
            with self.subTest(): action()
    def test_sub_fails(self): self.subtests(self.fail, int)
    def test_sub_passes(self): self.subtests(int, lambda: self.skipTest(""))
    def test_sub_skips(self): self.subtests(lambda: self.skipTest(""))
    def test_runs_another(self): T("test_fails").run(unittest.TestResult())
class Whole(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise unittest.SkipTest("no GPU")
    def test_a(self): pass
"""


def observed(folder, tests):
    (folder / "test_a.py").write_text(START + tests)
    script = (
        "import unittest, unittest_events as events; events.observe(unittest, '.'); unittest.main('test_a')"
    )
    subprocess.run(
        [sys.executable, "-Bc", script], cwd=folder, env={"PYTHONPATH": INSIDE}, capture_output=True
    )
    [run] = read_runs(folder)
    return run


def test_every_outcome(tmp_path):
    found = {}
    for case in observed(tmp_path, EVERY_OUTCOME).cases:
        found.setdefault(case.status, set()).add(case.id.removeprefix("test_a::T::test_"))
    assert found == {
        "passed": {"passes", "sub_passes", "runs_another"},
        "failed": {"fails", "raises", "unexpected", "sub_fails"},
        "skipped": {"skips", "expected", "sub_skips", "setUpClass (test_a.Whole)"},
    }


def test_a_test_that_ends_its_process_has_failed(tmp_path):
    run = observed(tmp_path, f"{CASE}    def test_a(self): os._exit(0)")
    assert (run.status, [case.status for case in run.cases]) == (None, ["failed"])


@pytest.mark.parametrize(
    ("tests", "command", "message"),
    [
        (SKIPS, "python -m unittest discover -s {project}/tests", "1 x no GPU"),
        (f"{SKIPS}unittest.main()", "python {project}/tests/test_tiny.py > /dev/null 2>&1", "1 skipped"),
        ("", "python -m unittest", "ran no tests"),
    ],
)
def test_a_job_in_which_no_test_ran_fails(built, tests, command, message):
    assert message in built.write({"tests/test_tiny.py": START + tests}).with_test(command).fails()


@pytest.mark.parametrize("command", ["python -m unittest discover -s", "pytest"])
def test_each_test_is_counted_once_whatever_runs_it(built, command):
    tests = f"import unittest\n{SKIPS}    def test_b(self): pass"
    done = built.with_pytest(tests, command + " {project}/tests", must_pass="T::test_b").test()
    assert "1 passed, 1 skipped" in done.stdout
    assert built.cases == {"test_a": "skipped", "test_b": "passed"}
