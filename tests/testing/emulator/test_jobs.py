"""Emulated test jobs, on a stand-in for the emulator."""

import json
import shutil

import pytest

from orchestrator.builders.portable.runtime import runtime_root
from orchestrator.cache import Cache
from tests.support.processes import is_running, sleeper
from tests.support.projects import under_every_engine
from tests.testing.conftest import CELL, JOB
from tests.testing.emulator.installing import FILL, VERSION, install, launching

pytestmark = pytest.mark.slow

SEES_THE_GPU = """
import subprocess, sys

COUNT = "import ctypes as c; n = c.c_int(); c.CDLL(None).hipGetDeviceCount(c.byref(n)); print(n.value)"

def test_a_child_of_a_worker_sees_it():
    assert subprocess.check_output([sys.executable, "-c", COUNT]).strip() == b"1"

def test_the_target_is_named():
    assert os.environ["ROCWHEEL_EMULATED"] == "gfx942"
"""


@under_every_engine
def test_an_emulated_job_is_never_taken_for_hardware(built, with_standin, engine, gpus):
    commands = [
        "pytest -n 1 {project}/tests",
        "echo $UID $ROCJITSU_RUNTIME_DIR > {out}/facts",
        launching(FILL),
    ]
    built.with_pytest(SEES_THE_GPU, commands, gpu="emulated", requires=["pytest", "pytest-xdist"])
    page = built.folder / "summary.md"
    env = gpus.env(**with_standin, GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=page)
    done = built.test(engine=engine, env=env)

    assert f"2 passed  emulated gfx942 ({VERSION})" in done.stdout
    assert f"<td>gfx942</td><td>ran emulated ({VERSION}), 1 of 1 kernels</td>" in page.read_text()
    properties = {each.get("name"): each.get("value") for each in built.junit.iter("property")}
    assert properties["gpus"] == "emulated gfx942"
    assert properties["emulator"] == VERSION
    assert built.record["gpus"] == []
    assert built.record["kernels"] == {"launched": 1, "total": 1}
    assert built.record["emulated"] == {"target": "gfx942", "emulator": VERSION}
    user, runtime_folder = built.kept("facts").read_text().split()
    assert runtime_folder.endswith("/rocwheel/work/emulator")
    if engine != "none":
        assert user != "0"


def test_emulate_runs_a_job_for_hardware_and_publish_refuses_the_result(built, with_standin):
    built.with_test(launching(FILL), {"publish": {"index": "site"}}, gpu="required", gpu_target="gfx90a")
    built.test("--emulate", "gfx942", env=with_standin)
    done = built.run("publish", status=1)
    assert "needs a real GPU, and ran on an emulated gfx942" in done.stderr
    assert f"ran emulated ({VERSION})" in done.stdout


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"HIP_VISIBLE_DEVICES": "-1"}, "sees no GPU, although the emulator was to give it a gfx942"),
        ({}, "asks for gfx942:xnack+, and the emulator gives gfx942:xnack-"),
        ({"HSA_OVERRIDE_GFX_VERSION": "11.0.0"}, "is to emulate gfx942, and its HIP runtime sees gfx1100"),
    ],
    ids=["no GPU", "another mode", "another target"],
)
def test_no_test_runs_unless_hip_sees_the_asked_target(built, with_standin, env, message):
    built.with_test("touch {out}/ran", gpu="emulated", gpu_target="gfx942:xnack+", env=env)
    assert message in built.fails(env=with_standin, status=3)
    assert not built.kept("ran").exists()


def test_an_instruction_that_the_emulator_lacks_is_explained_and_fails(built, with_standin):
    test = "import ctypes\ndef test_a(): ctypes.CDLL(None).standin_meet_instruction(b'v_exotic')"
    built.with_pytest(test, "pytest {project}/tests || true")
    said = built.fails("--emulate", "gfx942", env=with_standin)
    assert "lacks the instruction v_exotic of gfx942. This is a limit of the emulator" in said
    assert f"run {JOB} --engine none --emulate gfx942" in said
    assert built.cases == {"test_a": "failure"}


def test_a_trap_is_the_tests_own_failure_unless_a_test_expects_it(built, with_standin):
    trap = "python -c \"import ctypes; ctypes.CDLL(None).standin_meet_instruction(b's_trap')\""
    built.with_test([f"! {trap}", "touch {out}/went-on", trap], gpu="emulated")
    said = built.fails(env=with_standin)
    assert "a kernel stopped at a failed assert or a trap on gfx942" in said
    assert "limit of the emulator" not in said
    assert built.kept("went-on").exists()


def test_an_emulator_that_cannot_be_loaded_is_refused(built, tmp_path):
    built.with_test("true", gpu="emulated")
    said = built.fails(env={"ROCWHEEL_EMULATOR": install(tmp_path / "damaged")}, status=3)
    assert "does not start in the job's environment" in said


def test_the_time_limit_ends_what_runs_on_the_emulator(built, with_standin):
    hang = sleeper()
    built.with_test(f"setsid {hang} & {hang}", gpu="emulated", timeout_minutes=0.4)
    assert "The time limit" in built.fails(env=with_standin)
    assert not is_running(hang)


@pytest.mark.usefixtures("no_emulator")
@pytest.mark.parametrize("job", [JOB, "publish"])
def test_without_an_emulator_nothing_is_built(tiny, job):
    tiny.matrix(test={"command": "true", "gpu": "emulated"}, publish={"index": "site"})
    done = tiny.run("run", job, "--engine", "none", status=3)
    assert "`rocm[devel]`" in done.stderr
    assert tiny.wheels == []


def test_without_a_profile_for_the_target_nothing_is_built(tiny, with_standin):
    tiny.matrix(gpu_targets=["gfx90a"], test={"command": "true", "gpu": "emulated"})
    done = tiny.run("run", JOB, "--engine", "none", env=with_standin, status=3)
    assert "has no profile for gfx90a" in done.stderr
    assert tiny.wheels == []


@pytest.fixture
def builder_with_standin(standin, shell_image, docker_client, tmp_path):
    """It takes the place of `manylinux` from ROCm 7.14 on."""
    context = shutil.copytree(standin, tmp_path / "builder" / "rocm").parent
    (context / "rocm" / "own").write_text(str(tmp_path))
    (context / "Dockerfile").write_text(f"FROM {shell_image}\nCOPY rocm /opt/rocm\n")
    image, _ = docker_client.images.build(path=str(context), rm=True)
    yield image.id
    docker_client.images.remove(image.id, noprune=True)


def test_the_builders_emulator_is_carried_into_the_test_image_alone(built, builder_with_standin, shell_image):
    record = built.records[CELL] | {"cell": "cp312-rocm7.14", "artifacts": []}
    (built.wheelhouse / "manifest.json").write_text(json.dumps({"wheels": [record]}))
    command = "cd /rocwheel/emulator && echo * lib/* > {out}/carried"
    others = {"rocm": "7.14", "builder": builder_with_standin}
    with Cache() as cache:
        container = {"mounts": [f"{runtime_root(cache)}:/opt/rocm"]}
        built.with_test(
            command, others, gpu="emulated", image=shell_image, container=container, min_kernels=0
        )
        assert "emulated gfx942" in built.test(engine="docker").stdout
    carried = built.wheelhouse / "artifacts" / "test-cp312-rocm7.14" / "carried"
    assert carried.read_text().split() == ["lib", "rocjitsu-version.txt", "share", "lib/librocjitsu.so"]
