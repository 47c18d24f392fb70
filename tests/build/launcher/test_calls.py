"""The launcher as a program, in front of this machine's C compiler and of scripts."""

import fcntl
import os
import signal
import subprocess

import pytest

from orchestrator.build.launcher.inside.compiling import slots
from orchestrator.build.launcher.inside.compiling.ccache import IS_OFF
from orchestrator.build.launcher.inside.compiling.processes import on_this_core_alone
from tests.build.launcher.cells import CellFolder

ALONE = "#!/bin/sh\nmkdir running || exit 9\nsleep 0.05\nrmdir running\n"


def test_a_compile_is_written_down(cell):
    cell.write({'sub/"ü".c': "int v;"}).run("""cc -march=native -c $PWD/'sub/"ü".c' -o k.o""")
    [step] = cell.steps
    assert step.pop("seconds") > 0
    assert step.pop("call")
    assert step.pop("name")
    assert step == {
        "source": 'sub/"ü".c',
        "target": "",
        "cache": "",
        "reason": IS_OFF,
        "native": True,
        "for_gpu": False,
        "precompiled": "",
    }


def test_only_calls_that_compile_are_written_down(cell):
    cell.write({"k.c": "int v;"}).run("cc --version; cc -E k.c; cc -shared -fPIC k.c; cc -shared a.out -o b")
    assert len(cell.steps) == 1


def test_a_failure_keeps_its_message_and_status(cell):
    assert "k.c:1" in cell.write({"k.c": "int v = ;"}).run("cc -c k.c", status=1).stderr


def test_a_missing_compiler_is_named(cell):
    assert "cannot run nothing" in cell.run("$ROCWHEEL_LAUNCHER nothing -c k.c", status=127).stderr


def test_an_object_is_the_same_from_any_folder(tmp_path, system_compiler):
    objects = []
    for name in ("a/cp312", "another one/cp313"):
        cell = CellFolder(tmp_path / name, {"cc": system_compiler})
        cell.write({"k.c": "char v[] = __FILE__;"}).run('cd ../build; cc -g -c "${PWD%/*}/src/k.c"')
        objects.append(cell.read("../build/k.o"))
    assert objects[0] == objects[1]


@pytest.mark.parametrize("limit", ["ROCWHEEL_SLOTS", "ROCWHEEL_JOBS"])
def test_one_slot_lets_one_compiler_run(cell, limit):
    cell.write({"slots/0": "", "alone": ALONE})
    script = 'for n in 1 2 3; do $ROCWHEEL_LAUNCHER ./alone -c k.c & all="$all $!"; done'
    value = {"ROCWHEEL_SLOTS": str(cell.src / "slots"), "ROCWHEEL_JOBS": "1"}[limit]
    cell.run(f"{script}; for each in $all; do wait $each; done", **{limit: value})
    assert len(cell.steps) == 3


def test_a_free_slot_is_used_while_another_is_taken(cell):
    cell.write({"slots/0": "", "slots/1": "", "k.c": ""})
    with (cell.src / "slots" / "0").open() as taken:
        fcntl.flock(taken, fcntl.LOCK_EX)
        cell.run("cc -c k.c", ROCWHEEL_SLOTS=str(cell.src / "slots"))
    assert len(cell.steps) == 1


def test_a_wrapper_lends_its_slot_to_the_compiler_that_it_calls(cell):
    cell.write({"k.c": "int v = V;", "wrapper": 'exec cc -DV=1 "$@"\n'})
    cell.run("$ROCWHEEL_LAUNCHER sh wrapper -c k.c", ROCWHEEL_JOBS="1")
    assert len(cell.steps) == 1


def test_a_call_with_a_lent_slot_does_not_wait_behind_others(cell):
    cell.write({"slots/0": "", "lent": "", "k.c": "", "../line-1-for-slots": ""})
    variables = {"ROCWHEEL_SLOTS": str(cell.src / "slots"), "ROCWHEEL_LENT_SLOT": str(cell.src / "lent")}
    # Another call is first in the line, and the wrapper holds the only slot. The lent one is soon free.
    with (cell.folder / "line-1-for-slots").open() as line, (cell.src / "slots" / "0").open() as slot:
        fcntl.flock(line, fcntl.LOCK_EX)
        fcntl.flock(slot, fcntl.LOCK_EX)
        hold = "exec 8< lent; flock 8; sleep 1 & exec 8<&-"
        cell.run(f"{hold}; timeout 60 cc -c k.c", **variables)
    assert len(cell.steps) == 1


@pytest.mark.parametrize("line", [slots.BEGUN, slots.NEW])
def test_a_new_source_waits_for_those_that_have_begun_or_came_earlier(cell, line):
    cell.write({"slots/0": "", "k.c": "#error too early", f"../line-{line}-for-slots": ""})
    # Another call is first in that line for a second, and the slot is free all the while.
    other = f"exec 8< ../line-{line}-for-slots; flock 8; (sleep 1; : > k.c) & exec 8<&-"
    cell.run(f"{other}; cc -c k.c", ROCWHEEL_SLOTS=str(cell.src / "slots"))
    assert len(cell.steps) == 1


def test_a_stop_signal_reaches_the_compiler_and_leaves_no_file(cell):
    cell.write({"slow": "#!/bin/sh\necho started\nexec sleep 600\n"})
    words = [cell.env["ROCWHEEL_LAUNCHER"], "./slow", "-c", "k.c"]
    with subprocess.Popen(words, cwd=cell.src, env=cell.env, stdout=subprocess.PIPE) as launcher:
        launcher.stdout.readline()
        launcher.terminate()
        # The pipe closes only when the compiler has ended too.
        launcher.communicate(timeout=60)
    assert launcher.returncode == -signal.SIGTERM
    assert list((cell.folder / "tmp").iterdir()) == []


def test_a_program_can_be_held_to_one_core_and_the_next_gets_all_again():
    def cores():
        return int(
            subprocess.run(["nproc"], capture_output=True, env={"PATH": os.defpath}, check=True).stdout
        )

    before = cores()
    with on_this_core_alone():
        assert cores() == 1
    assert cores() == before
