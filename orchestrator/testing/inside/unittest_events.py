"""Tells rocwheel what became of each test that unittest runs. Runs on Python 3.8 or later.

The events are those of pytest_events.py. They are taken from the calls that a result object gets, which
every runner shares, including absl's and xmlrunner's.
"""

from __future__ import annotations

import json
import os
import time
import traceback
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any, TextIO

LONGEST_TEXT = 20_000
NO_TESTS_STATUS = 5
INSIDE_A_RUN = "ROCWHEEL_INSIDE_UNITTEST"


def observe(unittest: Any, folder: str) -> None:
    for kind in (unittest.TestSuite, unittest.TestCase):
        kind.run = reporting(kind.run, Path(folder))


def reporting(run: Callable[..., Any], folder: Path) -> Callable[..., Any]:
    @wraps(run)
    def run_and_report(tests: Any, result: Any = None, *more: Any, **keywords: Any) -> Any:
        # pytest reports for itself, and the tests that a test runs are that test's own business.
        is_inside = Reporter.is_listening or INSIDE_A_RUN in os.environ or "PYTEST_CURRENT_TEST" in os.environ
        # The folder is gone if a process has outlived its command.
        if result is None or is_inside or not folder.is_dir():
            return run(tests, result, *more, **keywords)
        with (folder / f"{time.time_ns()}-{os.getpid()}.unittest").open("w", encoding="utf-8") as stream:
            reporter = Reporter(stream, result)
            try:
                returned = run(tests, result, *more, **keywords)
            finally:
                reporter.stop_listening()
            reporter.tell(event="ended", status=0 if reporter.started else NO_TESTS_STATUS)
        return returned

    return run_and_report


class Reporter:
    is_listening = False
    """The variable says the same to child processes, but a test may clear it."""

    def __init__(self, stream: TextIO, result: Any) -> None:
        self.stream, self.result = stream, result
        self.started = 0.0
        self.passed: set[str] = set()
        listeners: dict[str, Callable[..., None]] = {
            "startTest": self.start,
            "addSuccess": partial(self.report, outcome="passed"),
            "addSkip": self.skip,
            "addFailure": self.fail,
            "addError": self.fail,
            "addExpectedFailure": lambda test, *_: self.skip(test, "expected to fail"),
            "addUnexpectedSuccess": partial(self.report, outcome="failed", message="unexpected success"),
            "addSubTest": self.end_subtest,
        }
        self.methods = [name for name in listeners if hasattr(result, name)]
        for name in self.methods:
            setattr(result, name, partial(call_both, listeners[name], getattr(result, name)))
        os.environ[INSIDE_A_RUN] = "1"
        Reporter.is_listening = True

    def stop_listening(self) -> None:
        os.environ.pop(INSIDE_A_RUN, None)
        Reporter.is_listening = False
        for name in self.methods:
            delattr(self.result, name)

    def tell(self, **event: Any) -> None:
        self.stream.write(json.dumps(event) + "\n")
        self.stream.flush()

    def start(self, test: Any) -> None:
        self.started = time.monotonic()
        self.tell(event="started", id=id_of(test))

    def report(self, test: Any, outcome: str, message: str = "", text: str = "") -> None:
        now = time.monotonic()
        seconds, self.started = now - (self.started or now), now
        if outcome == "passed":
            self.passed.add(id_of(test))
        about = {"message": message[:LONGEST_TEXT], "text": text[-LONGEST_TEXT:]}
        self.tell(event="report", id=id_of(test), phase="call", outcome=outcome, seconds=seconds, **about)

    def skip(self, test: Any, reason: str = "") -> None:
        # A test has passed if one of its subtests has, although others skip.
        if id_of(test) not in self.passed:
            self.report(test, "skipped", str(reason))

    def fail(self, test: Any, error: Any = None) -> None:
        lines = traceback.format_exception(*error) if error else [""]
        self.report(test, "failed", lines[-1].strip(), "".join(lines))

    def end_subtest(self, test: Any, _subtest: Any, error: Any) -> None:
        if error:
            self.fail(test, error)
        else:
            self.report(test, "passed")


def call_both(listener: Callable[..., None], method: Callable[..., Any], *arguments: Any, **more: Any) -> Any:
    # testtools adds keywords of its own.
    listener(*arguments)
    return method(*arguments, **more)


def id_of(test: Any) -> str:
    """Return the id in pytest's form, such as `test_a::Case::test_b`. A subtest has that of its test."""
    name = str((test.test_case if type(test).__name__ == "_SubTest" else test).id())
    # A class or a module that skips or fails as a whole has a description instead.
    if name.endswith(")") and " (" in name:
        return name
    return "::".join(name.rsplit(".", 2))
