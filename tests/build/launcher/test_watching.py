"""When the real clang's preprocessor runs again. test_cache.py tries each kind of edit on the same path."""

import os

import pytest

from orchestrator.support.parallel import parallel_map

pytestmark = pytest.mark.slow

FILES = {"k.c": "#include <stdio.h>\n#include <config.h>\nint v = V;\n", "default/config.h": "#define V 1\n"}
COMMAND = "cc -Imine -Idefault -c k.c"


@pytest.fixture
def counting_cell(new_cell, strace, tmp_path):
    """Makes cells whose strace adds a line to `runs` in the sources each time it starts."""
    script = tmp_path / "counting-strace"
    script.write_text(f'#!/bin/sh\necho >> runs\nexec {strace} "$@"\n')
    script.chmod(0o755)

    def make(name, files=FILES):
        cell = new_cell(name).write(files)
        cell.env["ROCWHEEL_STRACE"] = str(script)
        cell.env["PATH"] = f"{cell.folder}/env/bin:{cell.env['PATH']}"
        return cell

    return make


def has_preprocessed(cell):
    return (cell.src / "runs").exists()


def test_the_second_python_does_not_run_the_preprocessor(counting_cell):
    first, second = counting_cell("cp312"), counting_cell("cp313", FILES | {"default/unused.h": ""})
    for cell in (first, second):
        enter = f"cd $(mktemp -d); mkdir build; cd build; ln -s {cell.src}/runs"
        cell.run(f"{enter}; clang++ -x c -I{cell.src}/default -c {cell.src}/k.c")
    assert has_preprocessed(first)
    assert not has_preprocessed(second)
    assert second.outcomes == {"": "hit"}


def test_a_header_that_only_the_second_python_has_is_found(counting_cell):
    counting_cell("cp312").run(COMMAND)
    second = counting_cell("cp313", FILES | {"mine/config.h": "#define V 0x41424344\n"})
    second.run(COMMAND)
    assert b"DCBA" in second.read("k.o")


def test_a_folder_of_the_cell_that_a_variable_names_is_searched_in_each_cell(counting_cell):
    for name, more in (("cp312", {}), ("cp313", {"mine/config.h": "#define V 0x41424344\n"})):
        cell = counting_cell(name, FILES | {"mine/other.h": ""} | more)
        cell.run("cc -idirafter default -c k.c", CPATH=str(cell.src / "mine"))
    assert b"DCBA" in cell.read("k.o")


def test_another_share_of_the_cores_does_not_ask_again(counting_cell):
    first, second = counting_cell("cp312"), counting_cell("cp313")
    first.run(COMMAND, MAX_JOBS="8", CMAKE_BUILD_PARALLEL_LEVEL="8", MAKEFLAGS="-j8")
    second.run(COMMAND, MAX_JOBS="2", CMAKE_BUILD_PARALLEL_LEVEL="2", MAKEFLAGS="-j2")
    assert not has_preprocessed(second)


def test_pythons_that_want_one_object_at_once_compile_it_once(new_cell):
    slow = "constexpr long sum() { long s = 0; for (long n = 0; n < 900000; n++) s += n; return s; }\n"
    slow += "static_assert(sum());"
    cells = [new_cell(name).write({"k.cpp": slow}) for name in ("cp311", "cp312", "cp313")]
    parallel_map(lambda cell: cell.run("clang++ -std=c++17 -fconstexpr-steps=9000000 -c k.cpp"), cells)
    assert sorted(cell.outcomes[""] for cell in cells) == ["hit", "hit", "miss"]


@pytest.mark.parametrize("variable", ["CPATH", "LD_LIBRARY_PATH"])
def test_a_variable_that_reaches_the_preprocessor_asks_again(counting_cell, variable):
    counting_cell("cp312").run(COMMAND)
    second = counting_cell("cp313")
    second.run(COMMAND, **{variable: "other"})
    assert has_preprocessed(second)
    assert second.outcomes == {"": "hit"}


def test_a_header_outside_the_cell_that_keeps_its_size_and_time_is_followed(new_cell, tmp_path):
    cell, header = new_cell(), tmp_path / "sdk.h"
    cell.write({"k.c": f'#if __has_include("{header}")\n#include "{header}"\n#endif\n'}).run("cc -c k.c")
    for name in ("one", "two"):
        cell.write(
            {header: f'#include "{tmp_path}/{name}.h"\n', tmp_path / f"{name}.h": f"int {name}_found;"}
        )
        os.utime(header, (1, 1))
        cell.write({}).run("cc -c k.c")
        assert f"{name}_found".encode() in cell.read("k.o")


def test_a_copy_in_place_of_a_hard_link_is_another_file(new_cell):
    cell = new_cell().write(
        {"k.c": 'char v[] = ""\n#include "a.h"\n#include "b.h"\n;', "a.h": '#pragma once\n"AB"\n'}
    )
    os.link(cell.src / "a.h", cell.src / "b.h")
    cell.write({}).run("cc -c k.c")
    assert b"ABAB" not in cell.read("k.o")
    cell.run("rm b.h; cp a.h b.h; cc -c k.c")
    assert b"ABAB" in cell.read("k.o")


@pytest.mark.parametrize("epoch", ["SOURCE_DATE_EPOCH=1", "env -u SOURCE_DATE_EPOCH"])
def test_the_time_is_that_of_a_fresh_compile(new_cell, epoch):
    cell = new_cell().write({"k.c": "char v[] = __TIMESTAMP__;"})
    cell.run(f"{epoch} cc -c k.c; touch -d 2001-01-01 k.c; {epoch} cc -c k.c")
    cell.run(f"{epoch} ROCWHEEL_LAUNCHED=1 cc -c k.c -o fresh.o")
    assert cell.read("k.o") == cell.read("fresh.o")


@pytest.mark.parametrize("stand_in", ["missing", "refusing"])
def test_objects_are_cached_without_tracing(new_cell, stand_in):
    cell = new_cell().write(FILES | {"refusing": "#!/bin/sh\necho Operation not permitted >&2\nexit 1\n"})
    done = cell.run(f"{COMMAND}; {COMMAND}", ROCWHEEL_STRACE=str(cell.src / stand_in))
    assert done.stderr == ""
    assert [step["cache"] for step in cell.steps] == ["miss", "hit"]
