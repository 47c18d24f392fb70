"""The real tools that tests run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
# Taken out of the environment, since rocwheel does not trust a CI service that it does not know.
IS_CI = bool(os.environ.pop("CI", "") or os.environ.get("ROCWHEEL_TESTS_IN_CI"))
if IS_CI:
    os.environ["ROCWHEEL_TESTS_IN_CI"] = "1"


def lacking(what):
    """Leave this test out and say why. In CI nothing is left out, so there it fails."""
    if IS_CI:
        pytest.fail(f"CI must provide {what}", pytrace=False)
    pytest.skip(f"needs {what}")


def downloads_folder(name):
    """A folder for what tests fetch, which outlives the run."""
    from platformdirs import user_cache_path

    folder = user_cache_path("rocwheel-tests") / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def command_line(*arguments):
    return [sys.executable, "-m", "orchestrator", *map(str, arguments)]


def environment(extra=None):
    """The tests' own environment without the marks of a CI service, which change what rocwheel prints."""
    service = ("GITHUB_", "TF_BUILD", "RUNNER_")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(service)}
    # Hundreds of projects share the tests' cache. Measuring it after each build would take minutes in all.
    inherited.setdefault("ROCWHEEL_CACHE_LIMIT", "1000 TB")
    return inherited | {name: str(value) for name, value in (extra or {}).items()}


def rocwheel(*arguments, cwd=None, env=None, status=0, timeout=900):
    """Run the command as a user does, and hold it to an exit status and to showing no traceback."""
    done = subprocess.run(
        command_line(*arguments),
        cwd=cwd,
        env=environment(env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert "\nTraceback (most recent call last)" not in "\n" + done.stderr, done.stderr
    assert done.returncode == status, f"status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done
