"""What changes a compile's key, with this machine's C compiler and no ccache."""

import os

import pytest

from orchestrator.build.launcher.inside.compiling import digests, processes
from orchestrator.build.launcher.inside.compiling.caching import Step
from orchestrator.build.launcher.inside.compiling.command import Command, expand_response_files, parse
from orchestrator.build.launcher.inside.compiling.inputs import Inputs
from orchestrator.build.launcher.inside.compiling.jobs import jobs_of
from tests.build.launcher.edits import EDITS

INCLUDING = {"k.c": "#include <stdio.h>\n#include <config.h>\nint v = V;", "mine/config.h": "#define V 1\n"}


@pytest.fixture
def key_of(inside_cell, system_compiler, monkeypatch):
    """Makes the key as a new launcher process would. It is None for a compile that is not cached."""
    monkeypatch.setenv("CPATH", "by-variable")
    monkeypatch.setenv("PWD", str(inside_cell.src))

    def make(options):
        digests.file_digest.cache_clear()
        command = Command(system_compiler, parse(expand_response_files([*options.split(), "-c", "k.c"])))
        jobs = jobs_of(command)
        [front_end] = jobs.front_ends("k.c")
        inputs = Inputs(front_end, "k.c")
        processes.clean_up()
        return None if inputs.why_unknown else Step(command, jobs.all, [inputs]).key

    return make


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_changes_the_key_or_there_is_none(inside_cell, key_of, name):
    contents, options, edit = EDITS[name]
    inside_cell.write(contents)
    before = key_of(options)
    inside_cell.write(edit)
    if name.startswith("file of"):
        assert before is None
    else:
        assert key_of(options) not in (before, None)


def test_new_files_and_another_pythons_headers_leave_the_key(inside_cell, key_of):
    inside_cell.write(INCLUDING | {"../python3.12/Python.h": "", "../python3.13/Python.h": ""})
    before = key_of("-I../python3.12 -Imine")
    inside_cell.write({"new.py": "", "mine/new.py": "", "mine/unused.h": ""})
    assert key_of("-I../python3.13 -Imine") == before


def test_another_order_of_the_search_path_is_another_key(inside_cell, key_of):
    inside_cell.write(INCLUDING | {"other/config.h": "#define V 2\n"})
    assert key_of("-Imine -Iother") != key_of("-Iother -Imine")


def test_an_unused_macro_leaves_the_key(inside_cell, key_of):
    inside_cell.write(INCLUDING)
    assert key_of("-Imine -pipe -DVERSION=1") == key_of("-Imine -pipe -DVERSION=2") is not None


def test_a_file_that_an_option_names_is_in_the_key(inside_cell, key_of):
    inside_cell.write(INCLUDING | {"options": "--defsym=a=1"})
    before = key_of("-Imine -Wa,@options")
    inside_cell.write({"options": "--defsym=a=2"})
    assert key_of("-Imine -Wa,@options") != before


def test_the_assembler_is_in_the_key(inside_cell, key_of):
    inside_cell.write(INCLUDING | {"bin/as": "#!/bin/sh\n# one\n"})
    before = key_of("-Imine -Bbin")
    inside_cell.write({"bin/as": "#!/bin/sh\n# two\n"})
    assert key_of("-Imine -Bbin") != before


def digest_in_a_new_call(path):
    digests.file_digest.cache_clear()
    return digests.file_digest(str(path))


def test_a_damaged_note_is_made_again(inside_cell, tmp_path, monkeypatch):
    monkeypatch.setattr(digests.time, "time", lambda: float("inf"))
    inside_cell.write({"compiler": "a" * 5_000_000})
    before = digest_in_a_new_call("compiler")
    [note] = tmp_path.glob("notes/*")
    note.write_bytes(note.read_bytes()[:-9])
    assert digest_in_a_new_call("compiler") == before


def test_a_large_file_that_keeps_its_size_and_time_is_read_again(inside_cell, monkeypatch):
    monkeypatch.setattr(digests.time, "time", lambda: float("inf"))
    found = set()
    for letter in "ab":
        inside_cell.write({"compiler": letter * 5_000_000})
        os.utime("compiler", (1, 1))
        found.add(digest_in_a_new_call("compiler"))
    assert len(found) == 2
