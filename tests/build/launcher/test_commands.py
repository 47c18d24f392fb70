"""How the launcher reads a command line, and the unit id that it gives a HIP source."""

import tempfile

import pytest

from orchestrator.build.launcher.inside.compiling.command import (
    Command,
    expand_response_files,
    parse,
    split_words,
)
from orchestrator.build.launcher.inside.compiling.journal import is_configure_check, is_native
from orchestrator.build.launcher.inside.compiling.paths import with_relative_paths
from orchestrator.build.launcher.inside.compiling.unit_id import unit_id


def command(line):
    return Command("clang", parse(line.split()))


def id_of(line, code="code"):
    return unit_id(command(line), command(line).output, code)


@pytest.mark.parametrize(
    ("line", "sources"),
    [
        ("-c k.hip -o k.c", {"k.hip": "hip"}),
        ("-x hip k.cpp -x none m.c a.o", {"k.cpp": "hip", "m.c": "c"}),
        ("-include first.c -Xclang second.c -MF third.c k.cc", {"k.cc": "c++"}),
        ("-x hip k.cpp --std c++17 --include-directory / -c /dev/null", {"k.cpp": "hip", "/dev/null": "hip"}),
        ("a.o -lm -o k.so", {}),
    ],
)
def test_sources_and_their_languages(line, sources):
    assert {source.text: source.language for source in command(line).sources} == sources


def test_a_response_file_is_split_as_the_compilers_split_it():
    assert split_words("""-I"a b"\r\n'-DX="1"'  c\\ d "e\\"f" """) == ["-Ia b", '-DX="1"', "c d", 'e"f']


def test_a_response_file_that_names_itself_or_is_missing_is_left_to_the_compiler(inside_cell):
    inside_cell.write({"loop": "@loop"})
    assert expand_response_files(["@loop", "@missing"]) == ["@loop", "@missing"]


def test_only_paths_in_the_cell_become_relative(inside_cell):
    folder = inside_cell.folder
    line = f"-I{folder}/build -isystem /usr/include -include {folder}/src/a.h {folder}/src/k.c"
    words = with_relative_paths(command(line)).words
    assert " ".join(words) == "clang -I ../build -isystem /usr/include -include a.h k.c"


@pytest.mark.parametrize(
    ("options", "native"),
    [
        ("-march=native", True),
        ("-mcpu=native+crc", True),
        ("-Xarch_host -march=native", True),
        ("-march=native -march=x86-64-v2", False),
        ("-mtune=native", False),
    ],
)
def test_native_code_is_noticed(options, native):
    assert is_native(command(f"{options} k.c")) == native


def test_a_try_compile_is_told_from_the_projects_sources():
    assert is_configure_check(command("/b/CMakeFiles/CMakeScratch/TryCompile-x/src.c"))
    assert not is_configure_check(command("/b/CMakeFiles/k.dir/Unity/unity_0.c"))


@pytest.mark.parametrize(
    "other", ["k.hip -o b.o", "k.hip -o b/a.o", "other.hip -o a.o", "k.hip -o a.o -mavx2"]
)
def test_another_object_has_another_id(inside_cell, other):
    assert id_of("k.hip -o a.o") != id_of(other)


def test_other_code_has_another_id(inside_cell):
    assert id_of("k.hip", "one") != id_of("k.hip", "another")


def test_the_id_is_the_same_for_each_python_and_list_of_targets(inside_cell):
    first = id_of("k.hip -I/python3.9 --offload-arch=gfx942 -o build/cp39-cp39/k.o")
    assert first == id_of("k.hip -I/python3.14t --offload-arch=gfx90a -o build/cp314-cp314t/k.o")


@pytest.mark.parametrize("parent", ["src", "tmp", "build"])
def test_the_id_is_the_same_in_each_temporary_folder(inside_cell, parent):
    folders = [tempfile.mkdtemp(dir=inside_cell.folder / parent) for _ in range(2)]
    assert id_of(f"k.hip -o {folders[0]}/k.o") == id_of(f"k.hip -o {folders[1]}/k.o")
