"""With the real clang and ccache: what comes from the cache equals what a fresh compile gives."""

import pytest

from orchestrator.build.launcher.inside.compiling import activity
from tests.build.launcher.edits import EDITS, optional

pytestmark = pytest.mark.slow

UNROLLED = "void f(volatile int *x, int n) {\n#pragma unroll COUNT\nfor (int i = 0; i < n; i++) *x = i; }\n"
ONLY_WITH_CLANG = {
    "embedded file": ({"k.c": 'char v[] = {\n#embed "data"\n};', "data": "1"}, "-w", {"data": "2"}),
    "for __has_embed": optional('__has_embed("data")', {}, {"data": "1"}),
    "macro pasted together in a pragma": (
        {"k.c": f"#define JOIN(a, b) a##b\n#define COUNT JOIN(TI, MES)\n{UNROLLED}", "options": "-DTIMES=2"},
        "-O2 @options",
        {"options": "-DTIMES=8"},
    ),
    "macro in a pragma": (
        {"k.c": UNROLLED, "options": "-DCOUNT=2"},
        "-O2 @options",
        {"options": "-DCOUNT=8"},
    ),
    "macro in a header's pragma": (
        {"k.c": UNROLLED, "count.h": "#define COUNT 2\n"},
        "-O2 -include count.h",
        {"count.h": "#define COUNT 8\n"},
    ),
    "configuration file": (
        {"k.c": "int f(int x) { return x * 2; }", "my.cfg": "-O0"},
        "--config=./my.cfg",
        {"my.cfg": "-O2"},
    ),
    "nested configuration file": (
        {"k.c": "int f(int x) { return x * 2; }", "my.cfg": "@more.cfg", "more.cfg": "-O0"},
        "--config=./my.cfg",
        {"more.cfg": "-O2"},
    ),
    "column": ({"k.c": "int v = __builtin_COLUMN();"}, "", {"k.c": "int v =   __builtin_COLUMN();"}),
}


@pytest.mark.parametrize("name", [*EDITS, *ONLY_WITH_CLANG])
def test_an_edit_reaches_the_object(new_cell, name):
    contents, options, edit = (EDITS | ONLY_WITH_CLANG)[name]
    cell = new_cell().write(contents)
    command = f"CPATH=by-variable cc {options} -c k.c"
    cell.run(command)
    before = cell.read("k.o")
    cell.write(edit).run(command)
    after = cell.read("k.o")
    cell.run(command, ROCWHEEL_CCACHE="")
    assert after != before
    assert after == cell.read("k.o")


def test_a_new_warning_of_the_preprocessor_is_not_hidden(new_cell):
    cell = new_cell().write({"k.c": "#define A 1\n#define B 2\n"})
    cell.run("cc -c k.c; cc -Werror -c k.c")
    cell.write({"k.c": "#define A 1\n#define A 2\n"})
    assert "redefined" in cell.run("cc -c k.c").stderr
    assert "redefined" in cell.run("cc -Werror -c k.c", status=1).stderr


def test_a_bitcode_library_is_an_input(new_cell):
    cell = new_cell().write({"k.c": "int f(void); int g(void) { return f(); }"})
    for number in (1, 2):
        cell.write({"f.c": f"int f(void) {{ return 0x4142434{number}; }}"}).run("cc -O1 -emit-llvm -c f.c")
        cell.run("cc -O1 -Xclang -mlink-builtin-bitcode -Xclang f.bc -c k.c")
    assert b"BCBA" in cell.read("k.o")


def test_what_cannot_reach_the_object_compiles_nothing(new_cell):
    for python in ("312", "313"):
        cell = new_cell(f"cp{python}")
        contents = {
            "unity.c": f'#include "{cell.src}/k.c"\n',
            "k.c": '#include "config.h"\nconst char *file = __FILE__;\n',
            "config.h": f"// Made in {cell.src}/b.\n",
            f"new{python}.py": "",
        }
        cell.write(contents).run(f"cc -I. -DVERSION={python} -MD -c unity.c", SOURCE_DATE_EPOCH=python)
    assert cell.outcomes == {"": "hit"}
    assert b"cp312" not in cell.read("unity.d")


def test_a_wrapper_and_what_it_calls_are_inputs_and_its_compiles_are_cached(new_cell):
    inner = '#!/bin/sh\nexec cc -DV=\\"tile%d\\" "$@"\n'
    cell = new_cell().write({"k.c": "const char *v = V;", "outer": '#!/bin/sh\nexec ./inner "$@"\n'})
    for tile, outcome in ((32, "miss"), (64, "miss"), (64, "hit")):
        cell.write({"inner": inner % tile}).run("$ROCWHEEL_LAUNCHER ./outer -c k.c")
        assert f"tile{tile}".encode() in cell.read("k.o")
        assert [step["cache"] for step in cell.steps] == [outcome]


def test_a_built_program_with_a_compilers_name_is_not_taken_for_one(new_cell, rocm):
    program = """#include <unistd.h>
    int main(int count, char **words) { words[0] = "./real"; return execv(words[0], words); }"""
    cell = new_cell().write({"k.c": "const char *v = V;", "gcc.c": program})
    cell.run("cc gcc.c -o gcc")
    for tile in (32, 64):
        cell.write({"real": f'#!/bin/sh\nexec {rocm}/tools/cc -DV=\\"tile{tile}\\" "$@"\n'})
        cell.run("$ROCWHEEL_LAUNCHER ./gcc -c k.c")
    assert b"tile64" in cell.read("k.o")


def test_a_cache_whose_files_were_cut_short_does_no_harm(new_cell, tmp_path):
    cell = new_cell().write({"k.c": "#include <stdio.h>\nint v;"})
    cell.run("cc -c k.c")
    fresh = cell.read("k.o")
    for path in (tmp_path / "cache").rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[:10])
    cell.run("rm k.o; cc -c k.c")
    assert cell.read("k.o") == fresh


def test_a_warning_quotes_the_macro_as_it_is_now(new_cell):
    cell = new_cell().write({"k.c": '#include "zero.h"\nint f(void) { return ZERO; }'})
    for remark in ("first", "second"):
        cell.write({"zero.h": f"#define ZERO (1 / 0) // {remark}\n"})
        assert remark in cell.run("cc -c k.c").stderr


def test_a_projects_own_ccache_has_its_own_store_and_the_launcher_behind_it(new_cell, ccache):
    for name, outcome in (("cp312", "miss"), ("cp313", "hit")):
        cell = new_cell(name).write({"k.c": "int v;"})
        cell.run(f"{ccache} cc -c k.c", HOME=str(cell.folder))
        assert cell.outcomes == {"": outcome}
        assert (cell.folder / ".cache" / "ccache").is_dir()


def test_a_projects_settings_for_ccache_do_not_reach_the_store(new_cell):
    cell = new_cell().write({"k.c": "int v;", "ccache.conf": "recache = true\n", ".git/HEAD": ""})
    cell.run("cc -c k.c; cc -c k.c", CCACHE_DIR=str(cell.src / "own"), CCACHE_READONLY="1")
    assert [step["cache"] for step in cell.steps] == ["miss", "hit"]
    assert not (cell.src / "own").exists()


@pytest.mark.parametrize("source", ["", "k.c", "-nogpuinc --offload-arch=gfx942 k.hip"])
def test_a_link_with_more_arguments_than_linux_allows_works_through_a_response_file(new_cell, source):
    cell = new_cell().write({"k.c": "", "k.hip": "", "empty.c": ""})
    cell.write({"objects": f"{'./' * 1500}empty.o\n" * 2500})
    cell.run(f"cc -c empty.c; cc -shared {source} @objects -o k.so")
    assert cell.read("k.so").startswith(b"\x7fELF")


def test_the_host_sees_a_compile_and_does_not_see_a_hit(new_cell):
    """The assembler lists the folder, as the host would while the compile runs."""
    cell = new_cell().write({"a.c": "int a;\n"})
    assembler = f'#!/bin/sh\nls {cell.folder}/{activity.FOLDER} >> {cell.src}/seen\nexec as "$@"\n'
    cell.write({"tools/as": assembler})
    for _ in range(2):
        cell.run("cc -Btools -fno-integrated-as -c a.c")
    assert cell.outcomes == {"": "hit"}
    assert [name.partition(b"-")[0] for name in cell.read("seen").split()] == [b"call", b"compiler"]
    assert list((cell.folder / activity.FOLDER).iterdir()) == []
