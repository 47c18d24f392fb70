"""Settings and odd surroundings that real projects bring to a build."""

import re
import subprocess
import sys

import pytest

from tests.build.test_survival import small_disk
from tests.support.projects import BACKEND, TINY, Project
from tests.support.tools import environment

pytestmark = pytest.mark.slow

# ru_maxrss will not do: a child starts with the peak of the pytest that forked it.
REPORT_OWN_PEAK = """\
import atexit, shutil
from orchestrator.cli import main
atexit.register(shutil.copyfile, "/proc/self/status", "status")
main()
"""


def test_the_backend_gets_its_config_settings(tiny):
    backend = BACKEND.replace(
        "    flags =", "    Path('tiny/config.txt').write_text(repr(config_settings))\n    flags ="
    )
    config = {"plain": "a b", "listed": ["-DA={rocm}", "-DB"], "empty": None}
    tiny.write({"backend.py": backend}).matrix(build={"config-settings": config}).build()
    assert tiny.member("tiny/config.txt") == repr({"plain": "a b", "listed": ["-DA=6.3", "-DB"], "empty": ""})


def test_the_mpi_compilers_of_conda_work(tiny):
    program = "#include <mpi.h>\nint main() { return MPI_Finalize(); }\n"
    before = ["mpicc mpi.c -o from_c", "mpic++ mpi.cpp -o from_cpp", "ls from_* > tiny/linked.txt"]
    tiny.write({"mpi.c": program, "mpi.cpp": program}).matrix(build={"conda": ["mpich"], "before": before})
    tiny.build()
    assert tiny.member("tiny/linked.txt").split() == ["from_c", "from_cpp"]


def test_a_build_for_one_target_leaves_objects_for_the_full_build(tiny, own_cache):
    tiny.matrix(name="fewer", gpu_targets=["gfx90a", "gfx942"], publish={"index": "site"})
    tiny.build("--gpu-targets", "gfx942")
    assert tiny.records["cp312-rocm6.3"]["built_with"]["gpu_targets"] == ["gfx942"]
    assert "gfx90a" in tiny.run("publish", status=1).stderr
    hits = dict(re.findall(r"^(gfx\w+) +[\d.]+ s +(\d/\d)$", tiny.build().stdout, re.MULTILINE))
    assert hits == {"gfx90a": "0/1", "gfx942": "1/1"}


def test_a_project_folder_with_a_space_needs_no_quotes(tmp_path):
    outer = Project(tmp_path).write({f"my ext/{name}": text for name, text in TINY.items()})
    build = {"before": ["test -e {project}/kernel.hip", 'test -e "{project}/kernel.hip"']}
    test = {"gpu": "none", "command": "python {project}/tests/test_tiny.py"}
    outer.matrix(project="my ext", build=build, test=test).commit()
    assert "1 of 1 commands succeeded" in outer.run("run", "test-cp312-rocm6.3", "--engine", "none").stdout


def test_an_ascii_locale_can_run_any_text(tiny):
    tiny.matrix(build={"before": "echo é > tiny/é.txt"})
    tiny.build(env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
    assert tiny.member("tiny/é.txt") == "é\n"


def test_a_long_log_reaches_the_ci_service_in_little_memory(tiny, tmp_path):
    tiny.matrix(build={"before": "head -c 100000000 < <(yes %s)" % ("a long line of a compiler " * 20)})
    env = environment({"GITHUB_ACTIONS": "true"})
    command = [sys.executable, "-c", REPORT_OWN_PEAK, "build", "--engine", "none"]
    with (tmp_path / "log").open("w") as log:
        subprocess.run(command, cwd=tiny.folder, env=env, stdout=log, stderr=log, check=True)
    assert (tmp_path / "log").stat().st_size > 100_000_000
    [peak_in_kb] = re.findall(r"VmHWM:\s*(\d+)", (tiny.folder / "status").read_text())
    assert int(peak_in_kb) < 200_000


def test_a_full_output_disk_is_not_blamed_on_the_cache(tiny):
    tiny.matrix(build={"before": "head -c 3000000 /dev/urandom > tiny/noise"})
    with small_disk(tiny.wheelhouse, "1m"):
        said = tiny.build(status=3).stderr
    assert f"The disk is full ({tiny.wheelhouse}" in said
    assert "rocwheel clean" not in said


def test_a_kept_file_whose_name_ci_refuses_is_renamed_and_comes_back_whole(tiny):
    build = {"before": "touch {build}/k-gfx90a:xnack-.co", "artifacts": ["{build}/*.co"]}
    test = {"gpu": "none", "command": "cp {build}/k-gfx90a:xnack-.co {out}"}
    tiny.matrix(build=build, test=test).run("run", "test-cp312-rocm6.3", "--engine", "none")
    assert [path.name for path in tiny.wheelhouse.rglob("*.co")] == ["k-gfx90a%3Axnack-.co"] * 2
