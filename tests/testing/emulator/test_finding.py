"""Which emulator is taken, and which of its GPUs."""

import json
import os

import pytest

from orchestrator.cache import Cache
from orchestrator.doctor import runner
from orchestrator.matrix import testing
from orchestrator.support.errors import MachineError
from orchestrator.testing.emulator.choice import choose_gpu
from orchestrator.testing.emulator.installation import Emulator
from orchestrator.testing.emulator.profile import with_one_die
from orchestrator.testing.emulator.search import emulator_of_this_machine, mountable
from tests.testing.emulator.installing import VERSION, add_program, install, profile


def chosen(tmp_path, wheel_targets, asked=()):
    keys = {"command": "true", "gpu": "emulated"}
    if asked:
        keys["gpu-target"] = asked
    emulator = Emulator.read(install(tmp_path), "here")
    return choose_gpu(emulator, testing.TestSettings.model_validate(keys), wheel_targets).target


def test_profiles_are_known_by_their_content(tmp_path):
    profiles = {
        "a_two_gpus": profile(90500, num_gpus=2),
        "b_no_node": profile(90500, has_node=False),
        "gfx942_by_name_only": profile(90500),
        "translating": {**profile(120001), "dbt_guest": {"enabled": True}},
        "hexadecimal": profile(90010),
        "something_else": [1, 2],
    }
    install(tmp_path, profiles)
    (tmp_path / "share/rocjitsu/damaged.json").write_text("{")
    found = {target: path.stem for target, path in Emulator.read(tmp_path, "here").profiles.items()}
    assert found == {"gfx90a": "hexadecimal", "gfx950": "gfx942_by_name_only"}


def test_an_emulator_without_profiles_is_refused(tmp_path):
    with pytest.raises(MachineError, match="has no profile of a GPU"):
        Emulator.read(install(tmp_path, {}), "here")


@pytest.mark.parametrize(
    ("wheel_targets", "asked", "expected"),
    [
        (["gfx90a", "gfx1201", "gfx942"], [], "gfx1201"),
        (["gfx11-generic"], [], "gfx1100"),
        (["gfx942:xnack+", "gfx1100"], [], "gfx1100"),
        ([], [], "gfx942"),
        (["gfx942", "gfx1201"], ["gfx950", "gfx1201"], "gfx1201"),
        (["gfx12-generic"], ["gfx1201"], "gfx1201"),
    ],
    ids=str,
)
def test_the_first_target_that_the_emulator_has_is_taken(tmp_path, wheel_targets, asked, expected):
    assert chosen(tmp_path, wheel_targets, asked) == expected


def test_a_target_without_a_profile_is_refused(tmp_path):
    with pytest.raises(MachineError, match=r"no profile for gfx90a\. It emulates gfx942, gfx1100, gfx1201"):
        chosen(tmp_path, ["gfx90a"])


def test_a_target_that_the_wheel_lacks_is_refused(tmp_path):
    with pytest.raises(MachineError, match="has code for gfx942, and the job would emulate gfx1100"):
        chosen(tmp_path, ["gfx942"], ["gfx1100"])


@pytest.mark.usefixtures("no_emulator")
def test_the_variable_comes_before_rocm_and_rocm_before_the_path(tmp_path, monkeypatch):
    named, in_rocm, on_path = (install(tmp_path / name) for name in ("named", "rocm", "path"))
    launcher = add_program(on_path / "bin/rocjitsu", "rocjitsu 0.2.0")
    monkeypatch.setenv("PATH", f"{launcher.parent}:{os.environ['PATH']}")
    assert emulator_of_this_machine().root == on_path
    monkeypatch.setenv("ROCM_PATH", str(in_rocm))
    assert emulator_of_this_machine().root == in_rocm
    monkeypatch.setenv("ROCWHEEL_EMULATOR", str(named))
    assert emulator_of_this_machine().root == named


@pytest.mark.parametrize("part", ["", "lib/librocjitsu.so", "bin/rocjitsu"])
def test_the_variable_names_the_folder_the_library_or_the_launcher(tmp_path, monkeypatch, part):
    root = install(tmp_path / "rocm")
    add_program(root / "bin/rocjitsu", "rocjitsu 0.2.0")
    monkeypatch.setenv("ROCWHEEL_EMULATOR", str(root / part))
    emulator = emulator_of_this_machine()
    assert (emulator.library, emulator.version) == (root / "lib/librocjitsu.so", "rocjitsu 0.2.0")


@pytest.mark.usefixtures("no_emulator")
def test_amds_pip_sdk_is_asked_for_its_root(tmp_path, monkeypatch):
    root = install(tmp_path / "sdk")
    script = add_program(tmp_path / "venv/bin/rocm-sdk", root)
    monkeypatch.setenv("PATH", f"{script.parent}:{os.environ['PATH']}")
    assert emulator_of_this_machine().root == root


def test_a_container_gets_a_copy_without_links_or_toolchain_that_follows_the_original(tmp_path):
    root = install(tmp_path / "rocm", {"only": profile(90402)})
    add_program(root / "bin/hipcc", "")
    (root / "lib/librocjitsu.so").unlink()
    (root / "lib/librocjitsu.so").symlink_to(tmp_path / "elsewhere")
    for content in ("old", "newer"):
        (tmp_path / "elsewhere").write_text(content)
        with Cache(tmp_path / "cache") as cache:
            copy = mountable(Emulator.read(root, "here"), cache)
        assert copy.library.read_text() == content
    assert copy.version == VERSION
    plain_files = {path.name for path in copy.root.rglob("*") if path.is_file() and not path.is_symlink()}
    assert plain_files == {"librocjitsu.so", "only.json", "rocjitsu-version.txt"}


def doctors_check(monkeypatch, root):
    monkeypatch.setenv("ROCWHEEL_EMULATOR", str(root))
    monkeypatch.setattr(runner, "_engine", lambda: (None, []))
    [check] = [check for check in runner.examine().checks if check.name == "emulator"]
    return check


def test_doctor_lists_what_can_be_emulated(standin, monkeypatch):
    expected = f"{VERSION} at {standin} emulates gfx942, gfx1100, gfx1201"
    assert doctors_check(monkeypatch, standin).detail == expected


def test_doctor_reports_a_wrong_path(tmp_path, monkeypatch):
    assert "where there is no rocjitsu" in doctors_check(monkeypatch, tmp_path).detail


def test_doctor_reports_an_emulator_that_does_not_start(tmp_path, monkeypatch):
    assert "does not start" in doctors_check(monkeypatch, install(tmp_path)).detail


def written_profile(tmp_path, *parts):
    link = {
        "pattern": "xcd[i].cp.req_[j] -> xcd[i].se[j].cpl",
        "for_ranges": [{"var_name": "i", "start": 0, "end": 8}, {"var_name": "j", "start": 0, "end": 8}],
    }
    children = [{"name": "vram", "type": "gpu_memory"}, {"name": "xcd[0:8]", "type": "xcd"}, *parts]
    path = tmp_path / "profile.json"
    path.write_text(
        json.dumps({**profile(90402), "topology": {"root": {"children": children}, "links": [link]}})
    )
    return path


def test_a_job_gets_one_die_of_the_same_device(tmp_path):
    small = json.loads(with_one_die(written_profile(tmp_path)))
    assert small["vm"] == profile(90402)["vm"]
    assert small["topology"]["root"]["children"][1]["name"] == "xcd[0:1]"
    assert [each["end"] for each in small["topology"]["links"][0]["for_ranges"]] == [1, 8]


def test_a_profile_of_another_shape_stays_as_it_is(tmp_path):
    path = written_profile(tmp_path, {"name": "iod[0:4]", "type": "iod"})
    assert with_one_die(path) == path.read_text()
