"""One compile for each GPU target, with the real clang and ccache, under both offload drivers."""

import pytest

from orchestrator.builders.portable.releases import Release
from orchestrator.builders.portable.toolchain import toolchain_root
from orchestrator.cache import Cache

pytestmark = pytest.mark.slow

# Without HIP's headers, a compile takes a tenth of the time.
KERNEL = """\
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
static __attribute__((device)) int factor = 3;
__attribute__((global)) void scale(float *x) { *x *= factor; }
"""
CLANG = "clang++ -nogpuinc -fPIC"
TWO = "--offload-arch=gfx942 --offload-arch=gfx1100"


@pytest.fixture(scope="module", params=["clang19", "clang22", "like-amds"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def rocm(kind):
    with Cache() as cache:
        yield toolchain_root(cache, Release("6.3" if kind == "clang19" else "7.2"))


@pytest.fixture
def programs(kind, rocm, request):
    return request.getfixturevalue("amds_programs") if kind == "like-amds" else rocm / "llvm" / "bin"


def split_and_own(cell, options, status=0):
    """Runs the command through the launcher, and then with clang alone. Returns each one's results."""
    results = []
    for variables in ({}, {"ROCWHEEL_LAUNCHED": "1"}):
        command = f"{CLANG} -cuid=given -ffile-prefix-map=$PWD=. -MD -MF k.d {options} -c k.hip -o k.o"
        done = cell.run(f"rm -f k.o k.d; {command}", status, **variables)
        made = {path.name: path.read_bytes() for path in cell.src.glob("k.[od]")}
        if "k.d" in made:
            # Where its lines break depends on whether the object came from the cache.
            made["k.d"] = made["k.d"].replace(b"\\\n", b"").split()
        results.append({"stdout": done.stdout, "stderr": done.stderr, "steps": cell.outcomes, **made})
    return results


@pytest.mark.parametrize(
    "options",
    [
        f"{TWO} -O3",
        f"{TWO} -O0 -g",
        f"{TWO} -O2 --offload-compress -MP -MT other",
        f"{TWO} -Os -ffast-math -munsafe-fp-atomics -std=c++20 -fvisibility=hidden",
        f"{TWO} -O2 -mllvm -inline-threshold=9",
        f"{TWO} -O2 -Xarch_device -ffast-math -Xarch_host -mavx2 -Xarch_gfx942 -DONLY_HERE",
        "--offload-arch=gfx90a:xnack+ --offload-arch=gfx90a:xnack- -O1",
        "--offload-arch=gfx11-generic,gfx942,gfx90a --no-offload-arch=gfx90a -mcode-object-version=6 -O2",
        "--offload-arch=gfx942 -O2 -flto=thin",
    ],
)
def test_the_parts_give_what_clang_gives(new_cell, options):
    cell = new_cell().write(
        {"k.hip": KERNEL + "#ifdef ONLY_HERE\n__attribute__((global)) void more() {}\n#endif\n"}
    )
    split, own = split_and_own(cell, options)
    steps = split.pop("steps")
    assert "host" in steps
    assert set(steps.values()) == {"miss"}
    own.pop("steps")
    assert split == own


@pytest.mark.parametrize("options", ["-fgpu-rdc", "-fstack-usage", "--cuda-device-only", "-save-temps"])
def test_what_is_not_understood_runs_whole(new_cell, options):
    split, own = split_and_own(new_cell().write({"k.hip": KERNEL}), f"{TWO} -O1 {options}")
    assert list(split["steps"]) == [""]
    assert split["k.o"] == own["k.o"]


def test_warnings_come_once_and_in_clangs_order_also_from_the_cache(new_cell):
    cell = new_cell().write({"k.hip": KERNEL + "void unused() { int x; }\n"})
    for outcome in ("miss", "hit"):
        split, own = split_and_own(cell, f"{TWO} -Wall -Wl,--unused")
        assert set(split["steps"].values()) == {outcome}
        assert "input unused" in own["stderr"]
        assert split["stderr"] == own["stderr"]


@pytest.mark.parametrize("where", ["defined(__gfx942__)", "!defined(__HIP_DEVICE_COMPILE__)", "1"])
@pytest.mark.parametrize("mistake", ["int broken = ;", '#include "missing.h"'])
def test_an_error_is_reported_as_clang_reports_it(new_cell, where, mistake):
    cell = new_cell().write({"k.hip": f"{KERNEL}#if {where}\n{mistake}\n#endif\n"})
    split, own = split_and_own(cell, TWO, status=1)
    assert split["stderr"] == own["stderr"]
    assert "k.o" not in split


def test_a_changed_list_of_targets_reuses_the_others(new_cell):
    cell = new_cell().write({"k.hip": KERNEL})

    def outcomes(targets, **variables):
        cell.run(f"{CLANG} --offload-arch={targets} -DTARGETS={targets} -O2 -c k.hip", **variables)
        return cell.outcomes

    assert outcomes("gfx942") == {"gfx942": "miss", "host": "miss"}
    assert outcomes("gfx942,gfx90a") == {"gfx942": "hit", "gfx90a": "miss", "host": "miss"}
    assert len({step["call"] for step in cell.steps}) == 1
    assert outcomes("gfx90a") == {"gfx90a": "hit", "host": "miss"}
    assert outcomes("gfx90a,gfx942") == {"gfx942": "hit", "gfx90a": "hit", "host": "hit"}
    from_parts = cell.read("k.o")
    assert outcomes("gfx90a,gfx942", ROCWHEEL_SPLIT_TARGETS="0") == {"": "miss"}
    assert cell.read("k.o") == from_parts


@pytest.mark.parametrize("split", ["1", "0"])
def test_a_header_that_only_one_target_reads_is_an_input(new_cell, split):
    source = KERNEL + '#ifdef __gfx942__\n#include "tuning.h"\n#endif\n'
    cell = new_cell().write({"k.hip": source, "default/tuning.h": ""})
    command = f"{CLANG} {TWO} -Idefault --offload-compress -c k.hip"
    for outcome in ("miss", "hit"):
        cell.run(command, ROCWHEEL_SPLIT_TARGETS=split)
        assert set(cell.outcomes.values()) == {outcome}
    before = cell.read("k.o")
    cell.write({"tuning.h": "__attribute__((global)) void tuned() {}\n"})
    cell.run(command, ROCWHEEL_SPLIT_TARGETS=split)
    assert cell.read("k.o") != before


def test_pythons_share_the_parts_of_a_source_with_hips_headers(new_cell):
    source = "#include <hip/hip_runtime.h>\n__global__ void root(float *x) { *x = sqrtf(*x); }\n"
    made = []
    for python in ("39", "314t"):
        cell = new_cell(f"cp{python}").write({"k.cpp": source, f"../python{python}/Python.h": ""})
        output = f"build/temp.linux-x86_64-cpython-{python}/k.o"
        options = f"-g -I{cell.folder}/python{python} --offload-arch=gfx942 -c {cell.src}/k.cpp -o {output}"
        cell.run(f"mkdir -p $(dirname {output}); $ROCWHEEL_LAUNCHER hipcc {options}")
        made.append(cell.read(output))
    assert cell.outcomes == {"gfx942": "hit", "host": "hit"}
    cell.run(f"hipcc {options}", ROCWHEEL_CCACHE="", ROCWHEEL_SPLIT_TARGETS="0")
    assert made == [cell.read(output)] * 2


@pytest.mark.parametrize(
    "compiles",
    [
        "{cc} -Ihalf -c k.hip -o a.o; {cc} -Isingle -c k.hip -o b.o",
        "{cc} -Ihalf -c k.hip; mv k.o a.o; {cc} -Isingle -c k.hip; mv k.o b.o",
        "{cc} -c same.hip -o a.o; {cc} -c same.hip -o b.o",
        "for name in a b; do mkdir $name; (cd $name; {cc} -c ../same.hip; mv same.o ../$name.o); done",
    ],
)
def test_two_objects_of_one_source_link_together(new_cell, compiles):
    headers = {f"{name}/config.h": f"#define scale scale_{name}\n" for name in ("half", "single")}
    same = KERNEL.replace("__attribute__((global))", "static __attribute__((global, used))")
    cell = new_cell().write({"k.hip": '#include "config.h"\n' + KERNEL, "same.hip": same, **headers})
    cell.run(compiles.format(cc=f"{CLANG} --offload-arch=gfx90a"))
    cell.run("clang++ -shared a.o b.o -o k.so")


def test_a_compile_and_link_in_one_call_is_cached_and_reproducible(new_cell):
    made = []
    for name, variables in (("a", {}), ("b", {}), ("elsewhere/c", {"ROCWHEEL_CCACHE": ""})):
        cell = new_cell(name).write({"k.hip": KERNEL, "plain.c": "int plain;"})
        cell.run(f"{CLANG} {TWO} -g -shared k.hip -x c plain.c -L$ROCM_PATH/lib -o k.so", **variables)
        made.append((cell.read("k.so"), {step["cache"] for step in cell.steps}))
    assert [outcomes for _, outcomes in made] == [{"miss"}, {"hit"}, {""}]
    assert len({library for library, _ in made}) == 1


@pytest.mark.parametrize("flags", ["", "-include hip/hip_runtime.h", "--offload-new-driver"])
def test_cmake_finds_out_the_same_as_without_the_launcher(new_cell, flags):
    cell = new_cell().write({"CMakeLists.txt": "cmake_minimum_required(VERSION 3.21)\nproject(k HIP)\n"})
    options = "-GNinja -DCMAKE_HIP_COMPILER=$ROCM_PATH/llvm/bin/clang++ -DCMAKE_HIP_ARCHITECTURES=gfx942"
    found = []
    for variables in ({}, {"ROCWHEEL_LAUNCHED": "1"}):
        cell.run(f"rm -rf b; cmake -S . -B b {options}", HIPFLAGS=flags, **variables)
        assert cell.steps == []
        [description] = cell.src.glob("b/CMakeFiles/*/CMakeHIPCompiler.cmake")
        found.append(description.read_text())
    assert found[0] == found[1]
