"""Which GPUs a job gets. All of them here are stand-ins."""

import os
from dataclasses import replace

import docker
import pytest

from orchestrator.builders.portable.builder import base_image
from orchestrator.cache import Cache
from orchestrator.gpu.access import GpuAccess
from orchestrator.gpu.allocation import allocate
from orchestrator.matrix.loading import load_plan
from orchestrator.sandbox.base import SandboxSpec
from orchestrator.sandbox.docker.engine import connect
from orchestrator.sandbox.docker.host_config import host_config
from orchestrator.sandbox.none import ProcessEngine
from orchestrator.sandbox.shell import Deadline
from orchestrator.support.errors import MachineError
from orchestrator.support.logs import Log
from orchestrator.testing.gpus import allot_gpus, open_nodes
from tests.gpu.standin_host import GFX1100, StandInHost
from tests.support.projects import under_sealed_engines

MASKS = 'echo "$ROCR_VISIBLE_DEVICES/$HIP_VISIBLE_DEVICES" > {out}/masks'
NODES = "for n in /dev/kfd /dev/dri/*; do : <>$n; echo $n; done > {out}/opened; echo $UID > {out}/uid"


def test_no_gpu_is_status_3_before_anything_is_built_or_installed(tiny, no_gpu, tmp_path):
    tiny.matrix(test={"command": "true", "requires": ["pytest"]})
    env = no_gpu.env(ROCWHEEL_CACHE_DIR=tmp_path / "cache")
    done = tiny.run("run", "test-cp312-rocm6.3", "--engine", "none", env=env, status=3)
    assert "No GPU can be used" in done.stderr
    assert not (tmp_path / "cache" / "toolchains").exists()
    assert "No GPU can be used" in (tiny.wheelhouse / "test-results" / "test-cp312-rocm6.3.xml").read_text()


def test_an_old_wheel_is_not_tested_in_place_of_one_that_was_not_built(built, gpus):
    built.with_test("true", gpu="required", others={"gpu_targets": ["gfx90a"]})
    done = built.run("run", "test-cp312-rocm6.3", "--engine", "none", env=gpus.env(), status=3)
    assert "The wheel has code for gfx90a" in done.stderr


@pytest.mark.parametrize("gpu", ["required", "optional"])
def test_a_gpu_that_the_wheel_has_no_code_for(built, gpus, gpu):
    said = built.with_test("true", gpu=gpu).fails(env=gpus.env(ROCR_VISIBLE_DEVICES="3"), status=3)
    assert "The wheel has code for gfx942, and this machine has gfx1100 at /dev/dri/renderD131" in said
    assert "install" not in said


def test_a_gpu_that_the_job_did_not_ask_for(built, gpus):
    said = built.with_test("true", gpu="required", gpu_target="gfx950").fails(env=gpus.env(), status=3)
    assert "The job asks for gfx950, and this machine has gfx942" in said


def test_the_xnack_mode_must_match_too(built, gpus):
    settings = {"gpu": "required", "gpu_target": "gfx942:xnack+"}
    assert "HSA_XNACK" in built.with_test("true", **settings).fails(env=gpus.env(), status=3)
    built.with_test("true", env={"HSA_XNACK": "1"}, **settings).test(env=gpus.env())


def test_an_overridden_gpu_counts_as_what_it_claims_to_be(built, tmp_path):
    built.with_test("true", gpu="required", env={"HSA_OVERRIDE_GFX_VERSION": "9.4.2"})
    built.test(env=StandInHost(tmp_path / "host", GFX1100).env())
    assert built.record["gpus"] == ["gfx1100"]


def test_gpus_that_do_not_suit_are_left_out(built, gpus):
    done = built.with_test(MASKS, gpu="required").test(env=gpus.env(ROCR_VISIBLE_DEVICES="3,1"))
    assert "gfx1100 at /dev/dri/renderD131. It is left out." in done.stderr
    assert (
        "test-cp312-rocm6.3  passed  not counted (1 of 1 commands succeeded)  gfx942  not observed"
        in done.stdout
    )
    assert built.kept("masks").read_text() == "1/0\n"


@pytest.mark.parametrize(
    ("wheel_targets", "asked", "chosen"),
    [(["sm_90a"], [], "GPU-b"), (["sm_80"], [], "GPU-a"), (["compute_80"], ["sm_80", "sm_90"], "GPU-b")],
)
def test_nvidia_gpus_are_chosen_the_same_way(tiny, no_gpu, monkeypatch, wheel_targets, asked, chosen):
    no_gpu.add_nvidia("GPU-a, 8.6, [N/A]", "GPU-b, 9.0, Disabled")
    for name, value in no_gpu.env(CUDA_VISIBLE_DEVICES="0,1").items():
        monkeypatch.setenv(name, str(value))
    test = {"command": "true", "gpu-target": asked or "none"}
    tiny.matrix(
        matrix={"python": ["3.12"], "cuda": ["13.0"]}, gpu_targets=wheel_targets, builder="host", test=test
    )
    [job] = load_plan(tiny.folder / "rocwheel.yaml").jobs_of("test")
    assert allot_gpus(job, ProcessEngine(), wheel_targets).access.env == {"CUDA_VISIBLE_DEVICES": chosen}


def test_a_job_that_wants_no_gpu_sees_none(built, gpus):
    assert "no GPU was used" in built.with_test(MASKS).test(env=gpus.env()).stdout
    assert built.kept("masks").read_text() == "/-1\n"


@under_sealed_engines
def test_a_user_who_is_not_root_opens_exactly_the_allotted_nodes(built, device_nodes, engine):
    built.with_test([MASKS, NODES], gpu="required", pass_env=["HIP_VISIBLE_DEVICES"])
    built.test(engine=engine, env=device_nodes.env(ROCR_VISIBLE_DEVICES="1,3,2", HIP_VISIBLE_DEVICES="2,0"))
    assert built.kept("opened").read_text().split() == [
        "/dev/kfd",
        "/dev/dri/renderD129",
        "/dev/dri/renderD130",
    ]
    assert built.kept("masks").read_text() == "1,0/0,1\n"
    assert built.kept("uid").read_text() == "1000\n"
    assert built.kept("uid").stat().st_uid == os.getuid()
    assert built.record["gpus"] == ["gfx942", "gfx942"]


def test_without_the_mapped_group_the_preflight_is_denied(device_nodes, tmp_path):
    engine, log = connect(), Log(tmp_path / "log")
    with Cache() as cache:
        image = base_image(engine, cache, log).id
    allocation = allocate("amd", engine.traits, device_nodes.host(ROCR_VISIBLE_DEVICES="1"))

    def preflight(*groups):
        spec = SandboxSpec(image, (), gpu=replace(allocation.access, groups=groups), unprivileged=True)
        open_nodes(engine, spec, allocation.gpus, log, Deadline(1, "test.timeout-minutes"))

    preflight(*allocation.access.groups)
    with pytest.raises(MachineError, match="cannot be opened") as raised:
        preflight(944)
    assert "/dev/dri/renderD129: Permission denied" in raised.value.output


@pytest.mark.parametrize(
    ("access", "field", "expected"),
    [
        (GpuAccess(cdi_devices=("amd.com/gpu=1",)), "DeviceRequests", ("cdi", ["amd.com/gpu=1"], [])),
        (GpuAccess(nvidia_ids=("GPU-1",)), "DeviceRequests", ("", ["GPU-1"], [["gpu"]])),
        (GpuAccess(keep_groups=True), "Annotations", {"run.oci.keep_original_groups": "1"}),
        (GpuAccess(groups=(0, 993)), "GroupAdd", ["0", "993"]),
    ],
    ids=["cdi", "nvidia", "rootless podman", "groups"],
)
def test_the_request_that_the_engine_gets(access, field, expected):
    config = host_config(docker.APIClient(version="1.41"), SandboxSpec("image", (), gpu=access))
    found = config[field]
    if field == "DeviceRequests":
        [found] = [(each["Driver"], each["DeviceIDs"], each["Capabilities"]) for each in found]
    assert found == expected
    assert not config.get("Privileged")
