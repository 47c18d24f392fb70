"""Watches each Python of a test job. It leads pytest to rocwheel's plugin, and has unittest observed.

At the end it notes where the wheel's modules came from, which HIP was loaded, and whether a pytest ran
without the plugin.

A .pth file starts it. Runs on Python 3.8 or later, and imports nothing that Python has not loaded anyway.
"""

# ruff: noqa: PTH110, PTH112, PTH118, PTH120, PTH123, PTH208
from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SITE = os.path.dirname(os.path.realpath(__file__))
PYTEST_PLUGIN = "rocwheel_pytest_events"
# pytest loads this when it starts, and `import pytest` alone does not.
SIGN_OF_A_PYTEST_RUN = "_pytest.setuponly"


def watch(modules: list[str], folder: str) -> None:
    """Start watching if `folder` exists, which it does only while an item of `test.command` runs."""
    if not os.path.isdir(folder):
        return
    keep_hip_logging(folder)
    if "ROCWHEEL_EVENTS" not in os.environ and has_a_pytest_above(folder):
        # A test has started this Python with variables of its own choice.
        return
    os.environ["ROCWHEEL_EVENTS"] = folder
    plugins = [name for name in os.environ.get("PYTEST_PLUGINS", "").split(",") if name]
    if PYTEST_PLUGIN not in plugins:
        os.environ["PYTEST_PLUGINS"] = ",".join([*plugins, PYTEST_PLUGIN])
    is_inside_a_test = "PYTEST_CURRENT_TEST" in os.environ
    atexit.register(write_findings, modules, folder, is_inside_a_test)
    sys.meta_path.insert(0, UnittestFinder(folder))


class UnittestFinder:
    """Has unittest observed once it is imported. Importing it now would slow down every Python."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "unittest":
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path, target)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_observe(module: Any) -> None:
                execute(module)
                __import__("rocwheel_unittest_events").observe(module, self.folder)

            spec.loader.exec_module = execute_and_observe
        return spec


def keep_hip_logging(folder: str) -> None:
    """Give HIP back the variables for its log, if this Python was started without them, as by `env -i`."""
    path = os.path.join(folder, "hip-variables")
    if "AMD_LOG_LEVEL" in os.environ or not os.path.exists(path):
        return
    with open(path, encoding="utf-8") as stream:
        for line in stream.read().splitlines():
            name, _, value = line.partition("=")
            # This leaves os.environ as the test chose it.
            os.putenv(name, value)


def has_a_pytest_above(folder: str) -> bool:
    """Return whether an ancestor process is a pytest. The plugin names its files TIME-PID.pytest."""
    names = os.listdir(folder)
    pid = os.getppid()
    while pid > 1:
        if any(name.endswith(f"-{pid}.pytest") for name in names):
            return True
        try:
            with open(f"/proc/{pid}/stat", "rb") as stream:
                pid = int(stream.read().rpartition(b")")[2].split()[1])
        except OSError:
            break
    return False


def foreign_modules(names: list[str]) -> dict[str, str]:
    found = {}
    for name in names:
        about = getattr(sys.modules.get(name), "__dict__", {})
        origin = about.get("__file__")
        if not origin and about.get("__path__"):
            origin = next(iter(about["__path__"]), None)
        if origin and not os.path.realpath(origin).startswith(SITE + os.sep):
            found[name] = origin
    return found


def hip_runtimes() -> list[str]:
    with open("/proc/self/maps", encoding="utf-8", errors="replace") as maps:
        paths = {line.rstrip("\n").split(None, 5)[-1] for line in maps if "/libamdhip64" in line}
    return sorted(paths)


def write_findings(modules: list[str], folder: str, is_inside_a_test: bool) -> None:
    foreign, runtimes = foreign_modules(modules), hip_runtimes()
    ran_pytest = SIGN_OF_A_PYTEST_RUN in sys.modules and not is_inside_a_test
    uncounted_pytest = ran_pytest and PYTEST_PLUGIN not in sys.modules
    if (foreign or len(runtimes) > 1 or uncounted_pytest) and os.path.isdir(folder):
        import json

        seen = {"foreign": foreign, "runtimes": runtimes, "uncounted_pytest": uncounted_pytest}
        with open(os.path.join(folder, f"{os.getpid()}.witness"), "w", encoding="utf-8") as stream:
            json.dump(seen, stream)
