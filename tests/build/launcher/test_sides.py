"""Edits that only one side of a HIP source can see, under both of clang's offload drivers."""

import random

import pytest

from tests.build.launcher.test_targets import CLANG, KERNEL

pytestmark = pytest.mark.slow

TARGETS = ("gfx90a", "gfx942", "gfx1100")
CONDITIONS = {
    "host": "!defined(__HIP_DEVICE_COMPILE__)",
    "device": "defined(__HIP_DEVICE_COMPILE__)",
    **{target: f"defined(__{target}__)" for target in TARGETS},
}
SOURCE = KERNEL + "".join(f'#if {test}\n#include "{side}.h"\n#endif\n' for side, test in CONDITIONS.items())


@pytest.fixture
def rocm(rocm_with_clang_22):
    return rocm_with_clang_22


@pytest.fixture(params=["old-driver", "like-amds"])
def programs(rocm, request):
    return request.getfixturevalue("amds_programs") if request.param == "like-amds" else rocm / "llvm" / "bin"


def header(side, value):
    attribute = "" if side == "host" else "__attribute__((device, used))"
    return f"{attribute} int of_{side} = {value};\n"


@pytest.mark.parametrize("split", ["1", "0"])
def test_the_object_is_the_plain_compilers_after_each_edit(new_cell, split):
    chance = random.Random(f"sides {split}")
    cell = new_cell().write({"k.hip": SOURCE} | {f"default/{side}.h": header(side, 0) for side in CONDITIONS})
    options = f"-O1 -cuid=given -Imine -Idefault --offload-arch={','.join(TARGETS)} -c k.hip"
    cell.run(f"{CLANG} {options}", ROCWHEEL_SPLIT_TARGETS=split)
    for number, side in enumerate(chance.sample(list(CONDITIONS), len(CONDITIONS)), start=1):
        before = cell.read("k.o")
        # The edit either changes the header, or hides it behind a new one.
        cell.write({f"{chance.choice(['mine', 'default'])}/{side}.h": header(side, number)})
        cell.run(f"{CLANG} {options}", ROCWHEEL_SPLIT_TARGETS=split)
        missed = {target for target, cache in cell.outcomes.items() if cache == "miss"}
        cell.run(f"{CLANG} {options} -o plain.o", ROCWHEEL_LAUNCHED="1")
        assert before != cell.read("k.o") == cell.read("plain.o"), side
        affected = {"host": set(), "device": set(TARGETS)}.get(side, {side})
        assert missed == ({"host", *affected} if split == "1" else {""})


def test_a_configuration_file_that_makes_a_source_hip_is_followed_to_the_device(new_cell):
    contents = {"k.cpp": SOURCE, "a.cfg": "@b.cfg", "b.cfg": "@c.cfg", "c.cfg": "-xhip --offload-arch=gfx942"}
    cell = new_cell().write(contents | {f"{side}.h": header(side, 0) for side in CONDITIONS})
    command = f"{CLANG} --config=./a.cfg -c k.cpp"
    cell.run(f"{command}; {command}")
    assert set(cell.outcomes.values()) == {"hit"}
    cell.write({"device.h": header("device", 0x41424344)}).run(command)
    assert b"DCBA" in cell.read("k.o")


def test_a_failure_of_the_device_linker_is_reported_as_clang_reports_it(new_cell):
    source = KERNEL + "__attribute__((device)) void lost(); __attribute__((global)) void k() { lost(); }\n"
    cell = new_cell().write({"k.hip": source})
    messages = cell.run(f"{CLANG} --offload-arch=gfx942 -c k.hip", status=1).stderr
    assert messages.count("undefined hidden symbol: lost()") == 1
    assert "command failed with exit code 1" in messages
