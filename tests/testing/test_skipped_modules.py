"""Which demands of `must-pass` a module that skips on import counts against."""

import re

import pytest

from orchestrator.matrix import testing
from orchestrator.support.errors import WorkError
from orchestrator.support.output_watch import OutputWatch
from orchestrator.testing.results.cases import Case, CommandRun, SuiteRun
from orchestrator.testing.results.skipped_modules import SkippedModule
from orchestrator.testing.results.verdict import check_job

GPU = {"marker": "gpu"}
PLAIN = "def test_plot(): pass"


def judge(demand, text, helpers="", others=()):
    module = SkippedModule("tests/test_b.py", text, helpers)
    cases = [
        Case("tests/test_a.py::TestBatch::test_decode[rgb]", "passed", ("gpu",)),
        Case(module.id, "skipped", module=module),
        *others,
    ]
    command = CommandRun(Case("pytest", "passed"), [SuiteRun(cases, 0)])
    check_job([command], testing.TestSettings.model_validate({"command": "pytest", "must-pass": demand}))


@pytest.mark.parametrize(
    ("demand", "text", "helpers"),
    [
        (GPU, "pytestmark = pytest.mark.gpu", ""),
        (GPU, "from mine.testing import requires_gpu", ""),
        (GPU, "from test_a import on_device", ""),
        (GPU, PLAIN, "@pytest.fixture(params=[pytest.param(1, marks=pytest.mark.gpu)])"),
        (GPU, PLAIN, "item.add_marker(name)"),
        (GPU, None, ""),
        ("test_decode[rgb]", "def test_decode(kind): pass", ""),
        ("TestBatch::test_*", "class TestBatch:\n    def test_gray(self): pass", ""),
        ("test_decode", "from shared import *", ""),
        ("tests", PLAIN, ""),
    ],
    ids=str,
)
def test_a_module_that_may_hold_a_demanded_test_fails_the_job(demand, text, helpers):
    with pytest.raises(WorkError, match="skipped on import"):
        judge(demand, text, helpers)


@pytest.mark.parametrize(
    ("demand", "text", "helpers"),
    [
        (GPU, PLAIN, 'config.addinivalue_line("markers", "gpu: needs a GPU")'),
        (GPU | {"min-passed": 1}, "pytestmark = pytest.mark.gpu", ""),
        (GPU | {"name": "test_a.py"}, "pytestmark = pytest.mark.gpu", ""),
        ("test_decode", PLAIN, ""),
        ("test_a.py::TestBatch", "from shared import *", ""),
    ],
    ids=str,
)
def test_any_other_module_may_skip(demand, text, helpers):
    judge(demand, text, helpers)


def test_a_module_that_another_command_ran_may_skip():
    judge(GPU, "pytestmark = pytest.mark.gpu", others=[Case("tests/test_b.py::test_b", "passed", ("gpu",))])


def test_a_line_is_found_wherever_the_output_was_cut():
    output = b"noise\n2 skipped in 0.01s\nmore\n"
    for cut in range(len(output)):
        watch = OutputWatch(re.compile(r"^\d+ skipped in \S+", re.MULTILINE))
        watch.feed(output[:cut])
        watch.feed(output[cut:])
        assert watch.found[0] == "2 skipped in 0.01s"
