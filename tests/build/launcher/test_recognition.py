"""Which programs count as compilers, and what the journal says of a compile that is not cached."""

import pytest

pytestmark = pytest.mark.slow

STARTS = (
    "#include <unistd.h>\nint main(int count, char **words) { words[0] = REAL; return execv(REAL, words); }"
)
STAMPS = """#include <stdio.h>
#include <unistd.h>
#include <sys/wait.h>
int main(int count, char **words) {
    words[0] = REAL;
    if (!fork()) return execv(REAL, words);
    wait(NULL);
    for (int i = 1; i < count; i++) if (words[i - 1][1] == 'o') fputs("stamp", fopen(words[i], "a"));
}"""


def with_program(cell, source, real):
    cell.write({"program.c": source, "k.c": "int v;"}).run(f"cc '-DREAL=\"{real}\"' program.c -o program")
    return cell


@pytest.mark.parametrize("kind", ["clang", "gcc"])
def test_a_program_that_only_starts_a_compiler_is_cached(new_cell, rocm, system_compiler, kind):
    real = {"clang": rocm.parent / "compiler" / "bin" / "clang", "gcc": system_compiler}[kind]
    cell = with_program(new_cell(), STARTS, real)
    cell.run("for _ in 1 2; do $ROCWHEEL_LAUNCHER ./program -MD -c k.c; rm k.d; done", PATH="/usr/bin:/bin")
    assert [step["cache"] for step in cell.steps] == ["miss", "hit"]


def test_a_program_that_does_more_runs_each_time_and_is_named(new_cell, rocm):
    cell = with_program(new_cell(), STAMPS, rocm.parent / "compiler" / "bin" / "clang")
    cell.run("$ROCWHEEL_LAUNCHER ./program -c k.c -o k.o")
    [step] = cell.steps
    assert cell.read("k.o").endswith(b"stamp")
    assert step["reason"] == "the compiler behind program does not meet rocwheel's launcher"


def test_the_key_covers_the_compiler_behind_the_program(new_cell, amds_programs, tmp_path):
    cell = new_cell().write({"k.c": "int v;"})
    cell.run(f"cp -a {amds_programs.parent} {tmp_path}/llvm")
    command = f"$ROCWHEEL_LAUNCHER {tmp_path}/llvm/bin/clang -c k.c"
    cell.run(f"{command}; {command}; echo >> {tmp_path}/llvm/bin/clang-22; {command}")
    assert [step["cache"] for step in cell.steps] == ["miss", "hit", "miss"]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("-c -save-temps k.c", "the option -save-temps is given"),
        ("-c --config=./temps.cfg k.c", "the option -save-temps is given"),
        ("-S k.c", "the option -S is given"),
        ("-shared k.c", "one call compiles several sources, or also links"),
        ("-c data.c", "the code has .incbin or .include, whose files no compiler names"),
        ("-c k.c", ""),
    ],
)
def test_the_reason_for_compiling_each_time_is_written_down(new_cell, options, reason):
    contents = {"k.c": "int v;", "temps.cfg": "-save-temps", "data.c": r'__asm__(".incbin \"k.c\"");'}
    cell = new_cell().write(contents)
    cell.run(f"cc {options}")
    assert [step["reason"] for step in cell.steps] == [reason]


@pytest.mark.parametrize("option", ["-fplugin=./plugin.so", "-Xclang -load -Xclang ./plugin.so"])
def test_a_compile_with_a_plugin_is_not_cached_since_the_plugin_may_read_any_file(new_cell, option):
    cell = new_cell().write({"k.c": "int v;", "plugin.c": "int unused;"})
    cell.run(f"cc -shared -fPIC plugin.c -o plugin.so; cc {option} -c k.c")
    assert cell.steps[-1]["reason"] in ("the option -fplugin is given", "the option -load is given")
