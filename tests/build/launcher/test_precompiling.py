"""`build.precompile`, with the real compilers. A source must mean the same with it as without."""

import shutil

import pytest

from orchestrator.build.launcher.inside.compiling import device_variables
from tests.build.launcher.test_targets import CLANG, KERNEL
from tests.support.tools import lacking

pytestmark = pytest.mark.slow

HEADER = """\
#pragma once
#include <stdio.h>
#include "detail.h"
#ifndef FACTOR
#define FACTOR 2
#endif
template <class T> T scaled(T value) { return adjusted(value) * FACTOR + OFFSET; }
"""
DETAIL = "#pragma once\n#define OFFSET 0\ninline long adjusted(long value) { return value; }\n"
LIBRARY = {"../env/include/big/big.h": HEADER, "../env/include/big/detail.h": DETAIL}
INCLUDE = "#include <big/big.h>\n"
MAIN = 'int main() { printf("%d", scaled(21)); }\n'


@pytest.fixture
def rocm(rocm_with_clang_22):
    return rocm_with_clang_22


@pytest.fixture
def precompiling_cell(new_cell, tmp_path):
    def make(name="cp312", headers="big/big.h"):
        cell = new_cell(name).write(LIBRARY)
        cell.env["ROCWHEEL_PRECOMPILE"] = headers
        cell.env["ROCWHEEL_PRECOMPILED"] = str(tmp_path / "precompiled" / name)
        return cell

    return make


@pytest.fixture(params=["clang", "gcc"])
def compiler(request):
    if request.param == "clang":
        return "clang++"
    return f"$ROCWHEEL_LAUNCHER {shutil.which('g++') or lacking('g++')}"


def result_of(cell, compiler, options=""):
    """What the program prints, and what the launcher says of its compile."""
    cell.run(f"{compiler} -I../env/include {options} -c main.cpp")
    [step] = cell.steps
    return cell.run(f"{compiler} main.o -o main && ./main").stdout, step["precompiled"] or step["cache"]


def results_made(tmp_path):
    return list(tmp_path.glob("precompiled/*/*/*.gch"))


def test_sources_share_one_result_for_each_set_of_options(precompiling_cell, compiler, tmp_path):
    cell = precompiling_cell()
    for name in ("first", "second"):
        cell.write({"main.cpp": f"#include <stddef.h>\n{INCLUDE}int NAME;\n{MAIN}"})
        assert result_of(cell, compiler, f"-DNAME={name}") == ("42", "used")
    assert len(results_made(tmp_path)) == 1
    assert result_of(cell, compiler, "-DNAME=a -DFACTOR=3") == ("63", "used")
    assert result_of(cell, compiler, "-DNAME=a -O2") == ("42", "used")
    assert len(results_made(tmp_path)) == 3


def test_a_source_shares_the_result_whether_or_not_the_header_is_first(precompiling_cell, compiler, tmp_path):
    guarded = f"#ifndef OWN_H\n#define OWN_H\n{INCLUDE}#endif\n"
    cell = precompiling_cell().write({"own.h": guarded})
    for beginning in (INCLUDE, '#include "own.h"\n', f"#include <stddef.h>\n{INCLUDE}"):
        cell.write({"main.cpp": beginning + MAIN})
        assert result_of(cell, compiler) == ("42", "used")
    assert len(results_made(tmp_path)) == 1


def test_other_folders_to_search_matter_only_if_they_give_other_files(precompiling_cell, compiler, tmp_path):
    cell = precompiling_cell().write({"main.cpp": INCLUDE + MAIN, "unused/other.h": ""})
    for number, options in enumerate(
        ["-DFACTOR=1", "-DFACTOR -Iunused -DFACTOR=1", "-DFACTOR -iquote unused"]
    ):
        cell.write({"main.cpp": f"{INCLUDE}{MAIN}int number = {number};"})
        assert result_of(cell, compiler, options) == ("21", "used")
    assert len(results_made(tmp_path)) == 1
    cell.write({"../env/include/big/big.h": HEADER.replace('"detail.h"', "<detail.h>")})
    for offset in (1, 2):
        cell.write({f"../env/{offset}/detail.h": DETAIL.replace("OFFSET 0", f"OFFSET {offset}")})
        assert result_of(cell, compiler, f"-I../env/{offset}") == (str(42 + offset), "used")


def test_the_compiler_takes_the_header_from_the_result(precompiling_cell, compiler):
    cell = precompiling_cell().write(
        {"../env/include/big/detail.h": f'{DETAIL}#pragma message "I am read"\n'}
    )
    cell.write({"main.cpp": INCLUDE + MAIN})
    command = f"{compiler} -I../env/include -c main.cpp"
    assert "I am read" not in cell.run(command).stderr
    assert "I am read" in cell.run(command, ROCWHEEL_PRECOMPILE="").stderr


def test_an_edit_of_a_header_is_never_missed(precompiling_cell, compiler, tmp_path):
    cell = precompiling_cell().write({"main.cpp": INCLUDE + MAIN})
    assert result_of(cell, compiler, "-MD -MF main.d") == ("42", "used")
    assert b"big/detail.h" in cell.read("main.d")
    assert b"precompiled" not in cell.read("main.d")
    shutil.rmtree(tmp_path / "precompiled")
    assert result_of(cell, compiler, "-MD -MF main.d") == ("42", "hit")
    assert results_made(tmp_path) == []
    for offset in (1, 2):
        cell.write({"../env/include/big/detail.h": DETAIL.replace("OFFSET 0", f"OFFSET {offset}")})
        assert result_of(cell, compiler) == (str(42 + offset), "used")


UNUSABLE = {
    "a macro for the header": ("#define FACTOR 3\n" + INCLUDE, "63", "FACTOR is set before the header"),
    "an overload for the header": (
        "inline int adjusted(int value) { return value + 1; }\n" + INCLUDE,
        "44",
        "the project's own code comes before the header",
    ),
    "another library sets the macro": (
        "#include <other.h>\n" + INCLUDE,
        "105",
        "the code is not the same with the header first",
    ),
    "no such include": (
        "#include <stdio.h>\nint scaled(int FACTOR) { return FACTOR; }\n",
        "21",
        "the source includes none of the headers",
    ),
}


@pytest.mark.parametrize("kind", UNUSABLE)
def test_a_source_that_cannot_use_it_compiles_as_before(precompiling_cell, compiler, kind):
    beginning, printed, reason = UNUSABLE[kind]
    cell = precompiling_cell().write({"main.cpp": beginning + MAIN})
    cell.write({"../env/include/other.h": "#undef FACTOR\n#define FACTOR 5\n"})
    assert result_of(cell, compiler) == (printed, reason)
    cell.run(f"{compiler} -I../env/include -c main.cpp -o plain.o", ROCWHEEL_PRECOMPILE="")
    assert cell.read("main.o") == cell.read("plain.o")


def test_a_macro_whose_name_the_header_pastes_together_keeps_its_effect(precompiling_cell, compiler):
    pasting = "#pragma once\n#include <stdio.h>\n#define OF(kind) SIZE_##kind\n"
    pasting += "#if OF(ALL)\n#define RESULT 1\n#else\n#define RESULT 0\n#endif\n"
    cell = precompiling_cell().write({"../env/include/big/big.h": pasting})
    cell.write({"main.cpp": INCLUDE + 'int main() { printf("%d", RESULT); }\n'})
    assert result_of(cell, compiler, "-DSIZE_ALL=1")[0] == "1"
    cell.write({"main.cpp": f"#define SIZE_ALL 1\n{cell.read('main.cpp').decode()}"})
    assert result_of(cell, compiler)[0] == "1"


def test_an_error_in_the_source_is_shown_once(precompiling_cell, compiler):
    cell = precompiling_cell().write({"main.cpp": INCLUDE + "int wrong = unknown;\n"})
    assert cell.run(f"{compiler} -I../env/include -c main.cpp", status=1).stderr.count("error: ") == 1


def test_a_warning_in_the_header_still_fails_a_build_that_asks_for_that(precompiling_cell, compiler):
    cell = precompiling_cell().write({"main.cpp": INCLUDE + MAIN})
    cell.write({"../env/include/big/detail.h": DETAIL + "inline void idle() { int unused; }\n"})
    assert "unused" in cell.run(f"{compiler} -Wall -Werror -I../env/include -c main.cpp", status=1).stderr


def test_a_warning_in_the_source_is_shown(precompiling_cell, compiler):
    cell = precompiling_cell().write({"main.cpp": INCLUDE + "void idle() { int unused; }\n"})
    cell.write({"../env/include/big/detail.h": DETAIL + '#pragma GCC diagnostic ignored "-Wshadow"\n'})
    assert "unused" in cell.run(f"{compiler} -Wall -I../env/include -c main.cpp").stderr
    assert [step["precompiled"] for step in cell.steps] == ["used"]


def test_a_header_of_the_project_may_lie_beside_the_source(precompiling_cell, compiler):
    cell = precompiling_cell(headers="common.h")
    cell.write({"code/common.h": INCLUDE.join(["#pragma once\n", ""]), "code/a.h": '#include "common.h"\n'})
    cell.write({"main.cpp": '#include "code/a.h"\n' + MAIN})
    assert result_of(cell, compiler) == ("42", "used")


def test_another_folder_and_another_order_give_the_same_objects(precompiling_cell, compiler):
    objects = []
    for name, order in (("cp311", "ab"), ("cp312", "ba")):
        cell = precompiling_cell(name).write({"a.cpp": INCLUDE + MAIN, "b.cpp": INCLUDE + "int NAME;" + MAIN})
        cell.env["ROCWHEEL_CCACHE_DIR"] = str(cell.folder / "cache")
        for source in order:
            own = {"a": "-DNAME=a -DFACTOR", "b": "-DFACTOR=1 -Iother -DNAME=b -DFACTOR"}[source]
            cell.run(f"{compiler} -g3 {own} -I$ROCWHEEL_CELL/env/include -c {source}.cpp")
            assert [step["precompiled"] for step in cell.steps] == ["used"]
        objects.append((cell.read("a.o"), cell.read("b.o")))
    assert objects[0] == objects[1]


POLYMORPHIC_HEADER = """\
#pragma once
#include <stdio.h>
struct Shape { virtual int size() const; };
template <int N> struct Sized : Shape { int size() const override { return N; } };
template struct Sized<1>;
inline Shape* made_by_header() { return new Sized<41>; }
"""


def test_classes_with_virtual_functions_have_all_of_their_symbols(precompiling_cell, compiler):
    source = "int Shape::size() const { return 0; }\n"
    source += 'int main() { printf("%d", made_by_header()->size() + Sized<1>().size()); }\n'
    cell = precompiling_cell().write({"../env/include/big/big.h": POLYMORPHIC_HEADER})
    cell.write({"main.cpp": INCLUDE + source})
    assert result_of(cell, compiler) == ("42", "used")
    cell.run(f"{compiler} -I../env/include -c main.cpp -o plain.o", ROCWHEEL_PRECOMPILE="")
    assert cell.run("nm -j main.o").stdout == cell.run("nm -j plain.o").stdout


def test_clang_instantiates_a_virtual_function_only_for_the_header(precompiling_cell):
    header = "#pragma once\n[[deprecated]] inline void old(int) {}\n"
    header += "template <class T> struct Caller { virtual void call() { old(T()); } };\n"
    header += "inline void* made_by_header() { return new Caller<int>; }\n"
    cell = precompiling_cell().write({"../env/include/big/big.h": header, "main.cpp": INCLUDE})
    # The warning comes where the function is instantiated, and those of a precompiled header are not shown.
    command = "clang++ -I../env/include -c main.cpp"
    assert "deprecated" not in cell.run(command).stderr
    assert "deprecated" in cell.run(command, ROCWHEEL_PRECOMPILE="").stderr


def test_a_c_source_can_use_it(precompiling_cell):
    cell = precompiling_cell(headers="big/detail.h").write(
        {"a.c": "#include <big/detail.h>\nint a = OFFSET;"}
    )
    cell.run("clang++ -x c -I../env/include -Wall -Werror -c a.c")
    assert [step["precompiled"] for step in cell.steps] == ["used"]


DEVICE_HEADER = """\
#pragma once
inline __attribute__((device)) int of_target() {
#ifdef __gfx942__
  return 0x41424344;
#else
  return 0x45464748;
#endif
}
"""


@pytest.mark.parametrize("driver", ["--offload-new-driver", "--no-offload-new-driver"])
@pytest.mark.parametrize("split", ["1", "0"])
def test_each_side_of_a_hip_source_has_its_own_result(precompiling_cell, tmp_path, driver, split):
    source = f"{INCLUDE}{KERNEL}__attribute__((global)) void own(int* out) {{ *out = of_target(); }}\n"
    cell = precompiling_cell().write({"../env/include/big/big.h": DEVICE_HEADER, "k.hip": source})
    options = f"{driver} -O1 -I../env/include --offload-arch=gfx90a,gfx942 -c k.hip"
    cell.run(f"{CLANG} {options}", ROCWHEEL_SPLIT_TARGETS=split)
    assert {step["precompiled"] for step in cell.steps} == {"used"}
    assert len(results_made(tmp_path)) == 3
    assert cell.read("k.o").count(b"DCBA") == cell.read("k.o").count(b"HGFE") == 1


def test_a_device_variable_that_only_the_headers_host_code_uses_is_kept(precompiling_cell):
    header = "#pragma once\nstatic __attribute__((device)) int counter_on_the_gpu;\n"
    header += "inline void* address() { return &counter_on_the_gpu; }\n"
    source = f"{INCLUDE}{KERNEL}void* own() {{ return address(); }}\n"
    cell = precompiling_cell().write({"../env/include/big/big.h": header, "k.hip": source})
    command = f"{CLANG} -O1 -I../env/include --offload-arch=gfx942 -c k.hip"
    cell.run(command)
    cell.run(f"{command} -o plain.o", ROCWHEEL_PRECOMPILE="")
    assert cell.read("k.o").count(b"counter_on_the_gpu") == cell.read("plain.o").count(b"counter_on_the_gpu")


USES_OF_A_KERNEL = {
    "function": "inline void* address() { return (void*) of_header<1>; }\n",
    "virtual function": (
        "template <int N> struct User { virtual void* kernel() { return (void*) of_header<N>; } };\n"
        "inline void* address() { static User<1> user; return &user; }\n"
    ),
}


@pytest.mark.parametrize("user", USES_OF_A_KERNEL)
def test_a_kernel_that_only_the_header_instantiates_is_kept(precompiling_cell, user):
    launching = KERNEL.partition("static")[0]
    header = (
        f"#pragma once\n{launching}template <int N> __attribute__((global)) void of_header(int* out) {{}}\n"
    )
    header += USES_OF_A_KERNEL[user]
    source = f"{INCLUDE}void* own() {{ return address(); }}\n"
    cell = precompiling_cell().write({"../env/include/big/big.h": header, "k.hip": source})
    cell.run(f"{CLANG} -O1 -I../env/include --offload-arch=gfx942 -c k.hip")
    assert {step["precompiled"] for step in cell.steps} == {"used"}
    assert b"of_headerILi1EEvPi.kd" in cell.read("k.o")


@pytest.mark.parametrize(
    ("declaration", "is_variable"),
    [
        ("static DEVICE int count;", True),
        ("template <class T> DEVICE Table<T, (1 > 0)> table = {};", True),
        ("DEVICE __attribute__((aligned(16))) float row[4];", True),
        ("DEVICE decltype(f(1)) count{};", True),
        ("DEVICE int (*callback)(int);", True),
        ("DEVICE int count(1);", True),
        ("int count DEVICE;", True),
        ("DEVICE __attribute__((always_inline)) Pair<int, Pair<a, b>> make(int a) { return {}; }", False),
        ("DEVICE Half& operator=(float value);", False),
        ("DEVICE [[nodiscard]] int size() const;", False),
    ],
)
def test_variables_on_the_gpu_are_told_from_functions(declaration, is_variable):
    code = declaration.replace("DEVICE", "__attribute__((device))")
    assert device_variables.may_declare_one(code.encode()) == is_variable
