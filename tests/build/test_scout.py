"""Builds that compile one file at a time, with the real toolchain."""

import pytest

from orchestrator.build.launcher.inside.compiling import activity
from orchestrator.build.scout import has_idle_cores
from tests.build.shards.projects import PROJECTS, SOURCES
from tests.support.projects import Project

# To the host this looks like one long compile. It ends when all seven objects are in the compiler cache.
WAITS_FOR_THE_SCOUT = """\
import os, pathlib, sys, time
if "bdist_wheel" in sys.argv and "ROCWHEEL_SCOUT" not in os.environ and os.environ["ROCWHEEL_JOBS"] != "1":
    os.mkdir("../compiling")
    pathlib.Path("../compiling/1-a").touch()
    cache, end = pathlib.Path(os.environ["ROCWHEEL_CCACHE_DIR"]), time.time() + 120
    while sum(len(path.name) > 30 for path in cache.glob("?/?/*")) < 3 + 2 * 4 and time.time() < end:
        time.sleep(0.2)
"""


def serial_project(folder, **build):
    """Its setup.py first compiles and runs a program of its own, and then compiles four kernels."""
    files = SOURCES | PROJECTS["setuptools"] | {".gitignore": "wheelhouse\n"}
    files["setup.py"] = WAITS_FOR_THE_SCOUT + files["setup.py"]
    return Project(folder).write(files).matrix(smoke=False, build=build).commit()


@pytest.mark.slow
def test_a_scout_compiles_ahead_and_changes_no_byte(tmp_path, sealed, monkeypatch):
    project = serial_project(tmp_path / "project")
    monkeypatch.setenv("ROCWHEEL_JOBS", "1")
    assert "scout" not in project.build("--no-cache", engine=sealed).stderr
    plain = project.wheels[0].read_bytes()
    monkeypatch.setenv("ROCWHEEL_JOBS", "4")
    done = project.build("--no-cache", engine=sealed)
    assert "left cores idle, so a scout ran 7 of its compiles" in done.stderr
    assert done.stderr.count("✓ compile") == 1
    assert "compiler cache: 0 of 7 hit" in done.stdout
    assert project.wheels[0].read_bytes() == plain


@pytest.mark.slow
def test_no_scout_is_sent_where_it_could_leave_a_placeholder(tmp_path, sealed, monkeypatch):
    monkeypatch.setenv("ROCWHEEL_JOBS", "4")
    (tmp_path / "shared").mkdir()
    mount = {"source": str(tmp_path / "shared"), "target": "/shared", "writable": True}
    # To the host, this looks like one long compile.
    command = ["mkdir ../compiling; touch ../compiling/1-a; sleep 4", "false"]
    project = serial_project(tmp_path / "project", container={"mounts": [mount]}, command=command)
    project.build(engine=sealed, status=1)
    assert not list(project.wheelhouse.glob("logs/*scout*"))


class Clock:
    """Stands in for the event that a build has ended. It ends after so many seconds, and never waits."""

    def __init__(self, seconds):
        self.left = seconds

    def wait(self, seconds):
        self.left -= seconds
        return self.left < 0


@pytest.mark.parametrize(
    ("compilers", "seconds", "is_sent"),
    [
        (["7-a"], 60, True),
        (["7-a"], 2, False),
        ([], 60, False),
        (["7-a", "8-a"], 60, False),
        (["7-a", "7-b"], 60, False),
    ],
    ids=["serial", "short", "all cached", "parallel", "one source for two targets"],
)
def test_a_scout_is_sent_only_to_idle_cores(tmp_path, compilers, seconds, is_sent):
    (tmp_path / activity.FOLDER).mkdir()
    for name in compilers:
        (tmp_path / activity.FOLDER / name).touch()
    assert has_idle_cores(tmp_path, 2, Clock(seconds)) == is_sent
