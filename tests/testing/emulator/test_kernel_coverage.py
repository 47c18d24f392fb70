"""Kernel coverage in whole jobs. The kernels are real, and the emulator's stand-in logs the launches."""

import pytest

from tests.support.projects import KERNEL, Project
from tests.testing.conftest import BUILD, FILES
from tests.testing.emulator.installing import FILL, launching

pytestmark = pytest.mark.slow

MORE_KERNELS = """
namespace ops {
template <class T> __attribute__((global)) void scale(T* out) { *out *= 3; }
template __attribute__((global)) void scale<float>(float*);
template __attribute__((global)) void scale<int>(int*);
}
extern "C" __attribute__((global)) void plain(int* out) { *out = __builtin_amdgcn_workitem_id_y(); }
"""
SCALE_FLOAT = "void ops::scale<float>(float*)"
TARGETS = {"gpu_targets": ["gfx942", "gfx1201"]}


@pytest.fixture(scope="module")
def _built_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coverage")
    project = Project(folder / "tiny project").write({**FILES, "kernel.hip": KERNEL + MORE_KERNELS})
    project.matrix(build=BUILD, **TARGETS).build()
    return project.folder.rename(folder / "pristine")


def with_test(built, command, **settings):
    return built.with_test(command, TARGETS, gpu="emulated", **settings)


def test_launches_count_by_function_in_either_spelling_and_from_any_child(built, with_standin):
    without_variables = "env -u AMD_LOG_LEVEL -u AMD_LOG_MASK -u AMD_LOG_LEVEL_FILE"
    commands = [launching(FILL, FILL, "another_librarys"), f"{without_variables} {launching(SCALE_FLOAT)}"]
    done = with_test(built, commands, min_kernels="66%").test(env=with_standin)
    assert "2 of 3 launched" in done.stdout
    assert built.record["kernels"] == {"launched": 2, "total": 3}
    assert built.kept("kernels-not-launched.txt").read_text() == "plain\n"


def test_a_job_fails_if_it_launches_only_kernels_of_others(built, with_standin):
    with_test(built, launching("void ops::scale<double>(double*)", "__amd_rocclr_copyBuffer"))
    done = built.test(env=with_standin, status=1)
    assert "launched 0 of the wheel's 3 kernels, and `test.min-kernels` demands 1" in done.stderr
    assert "compiled only" in done.stdout
    assert built.record["kernels"] == {"launched": 0, "total": 3}
    assert list(built.cases.values()) == ["passed", "failure"]


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        ({"STANDIN_HAS_NO_LOG": "1"}, "did not log a trial launch"),
        ({"AMD_LOG_LEVEL": "1"}, "sets AMD_LOG_LEVEL"),
    ],
    ids=["no log", "the user's own log"],
)
def test_no_demand_fails_where_launches_cannot_be_observed(built, with_standin, env, reason):
    done = with_test(built, "true", min_kernels=2, env=env).test(env=with_standin)
    assert reason in " ".join(done.stderr.split())
    assert "kernels not observed" in done.stdout
    assert "ran emulated" not in done.stdout
    assert built.record["kernels"] is None


def test_an_error_that_the_runtime_would_have_printed_is_still_shown(built, with_standin):
    crash = (
        "python -c \"import ctypes; ctypes.CDLL(None).standin_log(0, b'', b'Queue ' + b'aborting'); exit(1)\""
    )
    assert "Queue aborting" in with_test(built, crash).fails(env=with_standin)


def test_only_a_launched_kernel_can_put_the_blame_on_the_emulator(built, with_standin):
    said = with_test(built, [launching("plain"), "false"]).fails("--emulate", "gfx1201", env=with_standin)
    assert "The emulator may be at fault" in said
    assert "threadIdx.y or threadIdx.z, in plain" in said
    said = with_test(built, [launching(FILL), "false"]).fails("--emulate", "gfx1201", env=with_standin)
    assert "may be at fault" not in said


def test_evidence_adds_up_over_targets_until_a_target_fails(built, with_standin):
    with_test(built, launching(FILL)).test("--emulate", "gfx942", env=with_standin)
    done = built.test("--emulate", "gfx1201", env=with_standin)
    assert "gfx942, gfx1201  ran emulated" in done.stdout

    # This run ends before it has a GPU, and so says nothing about either.
    done = built.test("--emulate", "gfx90a", env=with_standin, status=3)
    assert "gfx942, gfx1201  ran emulated" in done.stdout
    assert built.record["status"] == "failed"

    done = with_test(built, "false").test("--emulate", "gfx942", env=with_standin, status=1)
    assert "gfx942       compiled only" in done.stdout
    assert "gfx1201      ran emulated" in done.stdout
