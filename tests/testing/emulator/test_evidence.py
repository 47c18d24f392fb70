"""The best evidence for each target, and what `publish` accepts."""

import pytest

from orchestrator.wheelhouse import manifest
from orchestrator.wheelhouse.evidence import evidence_rows

EMULATED = "ran emulated (rocjitsu 0.2.0), 2 of 3 kernels"
KERNELS = {"launched": 2, "total": 3}


def emulated(target):
    return {"gpus": [], "emulated": {"target": target, "emulator": "rocjitsu 0.2.0"}, "kernels": KERNELS}


def hardware(*gpus, kernels=KERNELS):
    return {"gpus": list(gpus), "kernels": kernels}


def wheel(cell, built_for, *results):
    tests = {}
    for number, result in enumerate(results):
        tests[f"job{number}"] = manifest.TestRecord(**{"status": "passed", "sha256": "ours"} | result)
    built_with = manifest.Provenance(gpu_targets=built_for)
    return manifest.WheelRecord(
        cell=cell, path="rocm7.2/a.whl", sha256="ours", status="ok", built_with=built_with, tests=tests
    )


def evidence(*wheels):
    rows = evidence_rows(manifest.Manifest(wheels=list(wheels)), ["a"])
    return {targets: best for _, targets, best in rows}


def test_hardware_outranks_the_emulator_which_outranks_nothing():
    results = [emulated("gfx942"), hardware("gfx942"), emulated("gfx1201")]
    found = evidence(wheel("a", ["gfx90a", "gfx942", "gfx1100", "gfx1201"], *results))
    assert found == {
        "gfx90a, gfx1100": "compiled only",
        "gfx942": "ran on hardware, 2 of 3 kernels",
        "gfx1201": EMULATED,
    }


def test_a_pass_that_launched_nothing_is_no_evidence():
    idle = hardware("gfx942", kernels={"launched": 0, "total": 3})
    assert evidence(wheel("a", ["gfx942"], idle)) == {"gfx942": "compiled only"}


def test_a_pass_whose_launches_were_not_observed_is_never_called_ran():
    unobserved = hardware("gfx942", kernels=None)
    found = evidence(wheel("a", ["gfx942"], unobserved))
    assert found == {"gfx942": "tests passed on hardware, kernels not observed"}
    assert evidence(wheel("a", ["gfx942"], unobserved, emulated("gfx942"))) == {"gfx942": EMULATED}


@pytest.mark.parametrize("fault", [{"status": "failed"}, {"sha256": "another"}], ids=str)
def test_only_a_pass_on_these_bytes_is_evidence(fault):
    assert evidence(wheel("a", ["gfx942"], hardware("gfx942") | fault)) == {"gfx942": "compiled only"}


def test_generic_code_has_run_only_where_the_gpu_had_no_code_of_its_own():
    built_for = ["gfx1100", "gfx11-generic", "gfx12-generic"]
    found = evidence(wheel("a", built_for, hardware("gfx1100"), hardware("gfx1201")))
    assert found["gfx11-generic"] == "compiled only"
    assert found["gfx12-generic"] == "ran on hardware (on gfx1201), 2 of 3 kernels"


def test_it_is_not_known_which_of_two_modes_ran():
    found = evidence(wheel("a", ["gfx90a:xnack+", "gfx90a:xnack-"], hardware("gfx90a")))
    assert list(found.values()) == [
        "ran on hardware (as one of gfx90a:xnack+, gfx90a:xnack-), 2 of 3 kernels"
    ]


def test_it_is_not_known_which_of_a_jobs_gpus_ran_a_kernel():
    found = evidence(wheel("a", ["gfx942", "gfx1100"], hardware("gfx942", "gfx1100")))
    assert found == {"gfx942, gfx1100": "ran on hardware (as one of gfx942, gfx1100), 2 of 3 kernels"}


def test_cells_that_share_a_wheel_pool_their_evidence():
    found = evidence(wheel("a", ["gfx942"]), wheel("b", ["gfx942"], emulated("gfx942")))
    assert found == {"gfx942": EMULATED}


@pytest.fixture
def emulating(project):
    test = {"command": "true", "gpu": "emulated", "gpu-target": "gfx942"}
    project.configure(publish={"index": "site", "check-tag": False}, test=test)
    project.build()
    return project


def test_publish_accepts_an_emulated_job_and_says_what_it_was(emulating):
    emulating.pass_tests(**emulated("gfx942"))
    assert emulating.publish().count(EMULATED) == 4


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (emulated("gfx1100"), "asks for gfx942, and ran on an emulated gfx1100"),
        ({"gpus": []}, "is to run on the emulator, and ran without it"),
    ],
)
def test_publish_refuses_another_run_than_the_matrix_asks_for(emulating, result, message):
    emulating.pass_tests(**result)
    assert message in emulating.refused()
