import json
import re

import pytest

from orchestrator.wheel.findings import CODES
from tests.support.tools import REPOSITORY, rocwheel
from tests.wheel.making import PLATFORM, make_wheel


@pytest.fixture
def wheel(lab, tmp_path):
    foo = lab.stand_in("libfoo.so.1")
    library = lab.hip_library("gfx90a gfx942", "gfx942", link=(foo, f"-Wl,-rpath,{foo.parent}"))
    return make_wheel(tmp_path / "my dist", {"pkg/_c.so": library}, tag="py3-none-linux_x86_64")


def test_repair_then_audit_with_nothing_on_path(wheel, tmp_path):
    bare = {"PATH": "/nowhere", "AUDITWHEEL_PLAT": "nonsense"}
    shown = rocwheel("repair", wheel, "-w", "out", "--plat", PLATFORM, cwd=tmp_path, env=bare).stdout
    assert re.search(r"left out\nROCm +libamdhip64.so.6", shown)
    assert re.search(r"pkg.libs/libfoo-\w{8}.so.1 +/.*/libfoo.so.1", shown)

    (repaired,) = (tmp_path / "out").iterdir()
    shown = rocwheel("audit", repaired, "--gpu-targets", "GFX942", env=bare).stdout
    assert re.search(r"gfx90a +partly +\d+ kB +MI210", shown)
    assert re.search(r"gfx942 +yes +\d+ kB +MI300A, MI300X", shown)
    assert re.search(rf"must provide\nsystem +{PLATFORM}\nROCm +libamdhip64.so.6", shown)
    assert shown.endswith("Passed.\n")


def test_the_json_report(wheel):
    done = rocwheel("audit", wheel, wheel, "--gpu-targets", "gfx90a;gfx942", "--json", status=1)
    report, _ = json.loads(done.stdout)["wheels"]
    assert (report["file"], report["ok"], report["runs_on"]) == (wheel.name, False, ["gfx942"])
    (library,) = report["libraries"]
    assert (library["path"], library["bundles"], library["gpu_targets"]) == (
        "pkg/_c.so",
        2,
        ["gfx90a", "gfx942"],
    )
    assert "libamdhip64.so.6" in library["needed"]
    finding = report["findings"][0]
    assert finding.pop("message").startswith("pkg/_c.so has no code for gfx90a")
    assert finding == {"code": "missing-target", "severity": "error", "path": "pkg/_c.so"}


def test_waivers_are_shown_and_idle_ones_named(wheel):
    done = rocwheel("audit", wheel, "--exclude=libfoo", "--waive=build-path:pkg/*", "--waive=too-large")
    assert "waived by build-path:pkg/*" in done.stdout
    assert "too-large:* matches nothing" in done.stderr
    assert "too-large" in rocwheel("audit", wheel, "--max-size=1KiB", status=1).stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["audit", "--waive=missing-targets"], "Did you mean `missing-target`"),
        (["audit", "--max-size=big"], "not a size"),
        (["audit", "--gpu-targets=native"], "Name the targets"),
        (["audit", "--gpu-targets="], "is empty"),
        (["audit", "absent.whl", "--json"], "does not exist"),
        (["repair", "--plat=manylinux_2_28"], "Did you mean `manylinux_2_28_x86_64`"),
        (["repair", "-w", __file__], "not a folder"),
    ],
)
def test_bad_arguments(wheel, arguments, words):
    done = rocwheel(*arguments, wheel, cwd=wheel.parent, status=2)
    assert (words in done.stderr, done.stdout) == (True, "")


def test_the_manual_has_a_row_for_every_code():
    page = (REPOSITORY / "docs/reference/audit.md").read_text()
    assert re.findall(r"^\| `([a-z]+-[a-z-]+)` \|", page, re.M) == list(CODES)
