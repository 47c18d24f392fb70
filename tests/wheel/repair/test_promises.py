"""Each fix that a finding promises of `rocwheel repair` is applied, and the wheel is audited again."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field

import pytest

from orchestrator.wheel.repair.steps import RepairOptions, repair_wheel
from tests.support.tools import REPOSITORY
from tests.wheel.making import PLATFORM, audit, found, make_wheel, wheel_files, write_archive

pytestmark = pytest.mark.slow

LIBRARY = "pkg/_c.so"
THREE = "gfx90a gfx942 gfx1100"
NEEDS_GLIBC_2_25 = "long getrandom(void *, long, int); long answer(void *p) { return getrandom(p, 1, 0); }"


@dataclass(frozen=True)
class Promise:
    """`words` follow "`rocwheel repair" in the fix. With `over_budget`, the wheel must shrink by a tenth."""

    code: str
    words: str
    make: Callable
    options: RepairOptions = field(default_factory=RepairOptions)
    over_budget: bool = False


def holding(files, **how):
    return lambda lab, folder: make_wheel(folder, files(lab), **how)


def needing_own(member, library, *, shared=True):
    def files(lab):
        core = lab.stand_in("libcore.so")
        needy = lab.library(core, source="int main(void) {}", shared=shared)
        return {member: needy, library: core.read_bytes()}

    return holding(files)


def needing_the_build_machines(lab):
    foo = lab.stand_in("libfoo.so.1")
    return {LIBRARY: lab.library(foo, f"-Wl,-rpath,{foo.parent}")}


def renamed(file_name):
    return lambda lab, folder: write_archive(folder / file_name, wheel_files({LIBRARY: lab.library()}))


def edited(changes):
    def make(lab, folder):
        files = wheel_files({"pkg/a.py": "a"}) | changes
        kept = {path: content for path, content in files.items() if content is not None}
        return write_archive(folder / f"pkg-1.0-py3-none-{PLATFORM}.whl", kept)

    return make


def with_debug_data(lab):
    return {LIBRARY: lab.objcopy(lab.library(), f"--add-section=.debug_info={lab.file(os.urandom(200_000))}")}


def with_code_for_three_gpus(lab):
    """Each code object carries the same table, as real ones do, and the copies lie far apart."""
    table = f"--add-section=.table={lab.file(os.urandom(100_000))}"
    entries = {
        f"hipv4-amdgcn-amd-amdhsa--{gpu}": lab.objcopy(lab.code_object(gpu), table) for gpu in THREE.split()
    }
    return {LIBRARY: lab.holding(lab.bundle(entries))}


def vendored_by_auditwheel(lab, folder):
    """The fix is to repair the wheel as it was built, so that is what lies beside this one."""
    hip = lab.stand_in("libamdhip64.so.6")
    make_wheel(folder / "as built", {LIBRARY: lab.library(hip, f"-Wl,-rpath,{hip.parent}")})
    return make_wheel(folder, {"pkg.libs/libamdhip64-1a2b3c4d.so.6": hip.read_bytes()})


def vendoring(soname, *, has_its_own):
    def make(lab, folder):
        library = lab.stand_in(soname)
        own = {f"pkg/{soname}": library.read_bytes()} if has_its_own else {}
        make_wheel(
            folder / "as built", {LIBRARY: lab.library(library, f"-Wl,-rpath,{library.parent}"), **own}
        )
        renamed = soname.replace(".so", "-1a2b3c4d.so")
        return make_wheel(folder, {f"pkg.libs/{renamed}": lab.stand_in(renamed).read_bytes(), **own})

    return make


ADDS, RETAGS = "` adds the run path", "` gives it the right tag"
RENAMES, REWRITES = "` changes its version", "` writes RECORD again"
PROMISES = {
    "a library of the build machine": Promise(
        "missing-library", "`; if users", holding(needing_the_build_machines)
    ),
    "a library in another folder": Promise(
        "missing-library", ADDS, needing_own(LIBRARY, "pkg/lib/libcore.so")
    ),
    "a library outside site-packages": Promise(
        "missing-library", ADDS, needing_own(LIBRARY, "pkg-1.0.data/data/lib/libcore.so")
    ),
    "a script's library": Promise(
        "missing-library", ADDS, needing_own("pkg-1.0.data/scripts/tool", "pkg/libcore.so", shared=False)
    ),
    "libpython": Promise(
        "missing-library",
        "` removes the link",
        holding(lambda lab: {LIBRARY: lab.needing("libpython3.12.so.1.0")}),
    ),
    "a copy of ROCm": Promise("vendored-rocm", "`, and do not copy", vendored_by_auditwheel),
    "a copy of libibverbs": Promise(
        "vendored-loader", "`, which leaves it out", vendoring("libibverbs.so.1", has_its_own=False)
    ),
    "a second copy of its own library": Promise(
        "duplicate-library", "`, which uses the wheel's", vendoring("libcore.so.1", has_its_own=True)
    ),
    "a program that is not executable": Promise(
        "not-executable",
        "` sets the bit",
        holding(lambda lab: {"pkg/worker": lab.library(source="int main(void) {}", shared=False)}),
    ),
    "a build path": Promise(
        "build-path",
        "` drops the build",
        holding(lambda lab: {LIBRARY: lab.library("-Wl,-rpath,/build::lib")}),
    ),
    "native code tagged any": Promise(
        "platform-tag", RETAGS, holding(lambda lab: {LIBRARY: lab.library()}, tag="py3-none-any")
    ),
    "a plain Linux tag": Promise(
        "platform-tag", RETAGS, holding(lambda lab: {LIBRARY: lab.library()}, tag="py3-none-linux_x86_64")
    ),
    "a tag of another system": Promise(
        "platform-tag",
        RETAGS,
        holding(lambda lab: {LIBRARY: lab.library()}, tag=f"py3-none-{PLATFORM}.win_amd64"),
    ),
    "a tag that is too old": Promise(
        "platform-tag",
        "` tag the wheel",
        holding(
            lambda lab: {LIBRARY: lab.library(source=NEEDS_GLIBC_2_25)}, tag="py3-none-manylinux2014_x86_64"
        ),
    ),
    "a label added by renaming": Promise(
        "bad-metadata", RENAMES, renamed(f"pkg-1.0+rocm7.2-py3-none-{PLATFORM}.whl")
    ),
    "tags changed by renaming": Promise(
        "bad-metadata", RENAMES, renamed("pkg-1.0-7-cp312-none-linux_x86_64.whl")
    ),
    "a changed file": Promise("bad-record", REWRITES, edited({"pkg/a.py": b"b"})),
    "an added file": Promise("bad-record", REWRITES, edited({"pkg/b.py": b"b"})),
    "a removed file": Promise("bad-record", REWRITES, edited({"pkg/a.py": None})),
    "no RECORD": Promise("bad-record", REWRITES, edited({"pkg-1.0.dist-info/RECORD": None})),
    "debug data": Promise(
        "debug-data", " --strip` (repair", holding(with_debug_data), RepairOptions(strip=True)
    ),
    "too much debug data": Promise(
        "too-large", " --strip` drops", holding(with_debug_data), RepairOptions(strip=True), over_budget=True
    ),
    "too much plain device code": Promise(
        "too-large",
        " --compress` shrinks",
        holding(with_code_for_three_gpus),
        RepairOptions(compress=True),
        over_budget=True,
    ),
    "too many targets": Promise(
        "too-large",
        " --gpu-targets` drops",
        holding(with_code_for_three_gpus),
        RepairOptions(gpu_targets=("gfx942",)),
        over_budget=True,
    ),
}


@pytest.mark.parametrize("promise", PROMISES.values(), ids=PROMISES)
def test_the_fix_removes_the_finding(lab, tmp_path, promise):
    wheel = promise.make(lab, tmp_path)
    budget = wheel.stat().st_size * 9 // 10 if promise.over_budget else None
    fixes = [each.fix for each in audit(wheel, max_bytes=budget).findings if each.code == promise.code]
    assert any(f"`rocwheel repair{promise.words}" in fix for fix in fixes), fixes

    as_built = next(tmp_path.glob("as built/*.whl"), wheel)
    repaired = repair_wheel(as_built, tmp_path / "out", promise.options).wheel
    assert found(audit(repaired, max_bytes=budget)) == []


def test_every_fix_that_names_repair_is_tested():
    tested = tuple(promise.words for promise in PROMISES.values())
    untested = []
    for module in (REPOSITORY / "orchestrator/wheel/checks").glob("*.py"):
        for words in re.findall(r"`rocwheel repair(.*)", module.read_text()):
            if not words.startswith(tested):
                untested.append(f"{module.name}: {words}")
    assert untested == []
