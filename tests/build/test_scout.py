"""Builds that compile one file at a time, with the real toolchain."""

import threading

import pytest

from orchestrator.build.idle_cores import CoreWatch
from orchestrator.build.launcher.inside.compiling import activity
from tests.build.shards.projects import PROJECTS, SOURCES
from tests.support.projects import Project

# To the host this looks like one long compile. It ends when all seven objects are in the compiler cache.
WAITS_FOR_THE_SCOUT = """\
import os, pathlib, sys, time
if "bdist_wheel" in sys.argv and "ROCWHEEL_SCOUT" not in os.environ and os.environ["ROCWHEEL_JOBS"] != "1":
    os.mkdir("../compiling")
    pathlib.Path("../compiling/compiler-a").touch()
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


WAITS_UNTIL_A_SCOUT_LIVES = """\
import os, pathlib, sys, time
sign = pathlib.Path(os.environ["ROCWHEEL_NOTES"], "the-scout-lives")
if "ROCWHEEL_SCOUT" in os.environ:
    sign.touch()
elif "bdist_wheel" in sys.argv:
    os.makedirs("../compiling", exist_ok=True)
    pathlib.Path("../compiling/compiler-a").touch()
    while not sign.exists():
        time.sleep(0.1)
    # Like a shard's libraries, this file of the wheel is a placeholder.
    os.system("echo 'int a;' > a.c; echo 'int b;' > b.c; cc -c a.c; cc -c b.c")
    pathlib.Path("idle.py").write_bytes(pathlib.Path("a.o").read_bytes() + pathlib.Path("b.o").read_bytes())
import setuptools
setuptools.setup(name="idle", version="1", py_modules=["idle"])
"""


@pytest.mark.slow
def test_a_shard_may_have_placeholders_although_it_had_a_scout(tmp_path, sealed, monkeypatch):
    monkeypatch.setenv("ROCWHEEL_JOBS", "2")
    project = Project(tmp_path / "project").write({"setup.py": WAITS_UNTIL_A_SCOUT_LIVES, "idle.py": ""})
    project.matrix(smoke=False, build={"timeout-minutes": 2}).commit()
    assert "starts again" not in project.build("--no-cache", "--shard", "1/2", engine=sealed).stderr


# The scout reports what it finds in its venv, and then tries to change that.
LOOKS_AT_THE_VENV = """\
import os, pathlib, setuptools, sys, time
mark, report = pathlib.Path(sys.prefix, "mark"), pathlib.Path(os.environ["ROCWHEEL_NOTES"], "report")
if "ROCWHEEL_SCOUT" in os.environ and "bdist_wheel" in sys.argv:
    found = mark.exists()
    try:
        mark.write_text("scout")
    finally:
        report.with_name("partial").write_text(f"found: {found}")
        report.with_name("partial").rename(report)
elif "bdist_wheel" in sys.argv:
    mark.write_text("real")
    os.mkdir("../compiling")
    pathlib.Path("../compiling/compiler-a").touch()
    while not report.exists():
        time.sleep(0.1)
    newest = max(mark.parent.iterdir(), key=lambda path: path.lstat().st_mtime_ns)
    raise SystemExit(f"{report.read_text()}, and the newest file is {newest.name}: {mark.read_text()}")
setuptools.setup(name="idle", version="1", py_modules=[])
"""


@pytest.mark.slow
@pytest.mark.parametrize(("before", "is_borrowed"), [([], True), (['touch "$VIRTUAL_ENV/own"'], False)])
def test_a_scout_borrows_the_venv_and_cannot_change_it(tmp_path, sealed, monkeypatch, before, is_borrowed):
    monkeypatch.setenv("ROCWHEEL_JOBS", "2")
    project = Project(tmp_path / "project")
    project.write({"setup.py": LOOKS_AT_THE_VENV, "kernel.cu": "#include <cuda_runtime.h>\n"})
    project.matrix(smoke=False, hipify=True, build={"before": before, "timeout-minutes": 2}).commit()
    done = project.build("--no-cache", engine=sealed, status=1)
    assert f"found: {is_borrowed}, and the newest file is mark: real" in done.stderr


@pytest.mark.slow
def test_no_scout_is_sent_where_it_could_leave_a_placeholder(tmp_path, sealed, monkeypatch):
    monkeypatch.setenv("ROCWHEEL_JOBS", "4")
    (tmp_path / "shared").mkdir()
    mount = {"source": str(tmp_path / "shared"), "target": "/shared", "writable": True}
    # To the host, this looks like one long compile.
    command = ["mkdir ../compiling; touch ../compiling/compiler-a; sleep 4", "false"]
    project = serial_project(tmp_path / "project", container={"mounts": [mount]}, command=command)
    project.build(engine=sealed, status=1)
    assert not list(project.wheelhouse.glob("logs/*scout*"))


# The scout notes in a shared folder that it lives. The real build then starts using all cores.
BECOMES_PARALLEL = """\
import os, pathlib, time
sign = pathlib.Path(os.environ["ROCWHEEL_NOTES"], "the-scout-lives")
while "ROCWHEEL_SCOUT" in os.environ:
    sign.touch()
    time.sleep(0.05)
os.mkdir("../compiling")
pathlib.Path("../compiling/compiler-a").touch()
while not sign.exists():
    time.sleep(0.1)
for number in range(2):
    pathlib.Path(f"../compiling/call-{number}").touch()
while sign.exists():
    sign.unlink()
    time.sleep(1)
raise SystemExit("The scout has gone.")
"""


@pytest.mark.slow
def test_a_scout_is_called_back_when_the_build_becomes_parallel(tmp_path, sealed, monkeypatch):
    monkeypatch.setenv("ROCWHEEL_JOBS", "2")
    project = serial_project(tmp_path / "project", command=["python steps.py"], **{"timeout-minutes": 2})
    project.write({"steps.py": BECOMES_PARALLEL}).commit()
    assert "The scout has gone." in project.build(engine=sealed, status=1).stderr


class Clock:
    """Stands in for the event that a build has ended. It ends after so many seconds, and never waits."""

    def __init__(self, seconds):
        self.left = seconds

    def wait(self, seconds):
        self.left -= seconds
        return self.left < 0


def is_scout_sent(cell, calls, compilers, seconds, is_parallel):
    (cell / activity.FOLDER).mkdir(parents=True)
    for kind, count in ((activity.CALL, calls), (activity.COMPILER, compilers)):
        for number in range(count):
            (cell / activity.FOLDER / f"{kind}-{number}").touch()
    return CoreWatch(cell, 4, Clock(seconds), is_parallel).sees_idle_cores()


BUILDS = {
    "serial": (1, 1, 10, True),
    "short": (1, 1, 2, False),
    "all cached": (1, 0, 600, False),
    "parallel": (4, 1, 600, False),
    "one source for four targets": (1, 4, 600, False),
    "parallel, with few sources": (2, 2, 50, False),
    "long, and held to two jobs": (2, 2, 70, True),
}


@pytest.mark.parametrize("kind", BUILDS)
def test_a_scout_is_sent_only_to_idle_cores(tmp_path, kind):
    calls, compilers, seconds, is_sent = BUILDS[kind]
    assert is_scout_sent(tmp_path, calls, compilers, seconds, threading.Event()) == is_sent


def test_a_later_python_with_one_source_left_is_known_to_be_parallel(tmp_path):
    is_parallel = threading.Event()
    assert not is_scout_sent(tmp_path / "cp311", 4, 4, 10, is_parallel)
    assert not is_scout_sent(tmp_path / "cp312", 1, 1, 10, is_parallel)
