import json
import shlex
import socketserver
import tempfile
import threading
from http.server import BaseHTTPRequestHandler

import pytest

from orchestrator.doctor import runner
from orchestrator.sandbox.bubblewrap import trial
from orchestrator.sandbox.docker import storage
from orchestrator.support import machine as resources
from tests.support.tools import rocwheel

pytestmark = pytest.mark.slow

UUID = "GPU-aa11aa11-0000-0000-0000-000000000001"


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch, tmp_path):
    """No engine, and nothing of this machine's own ROCm."""
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tempfile.gettempdir()}/{tmp_path.name}-absent.sock")
    monkeypatch.setenv("ROCWHEEL_CACHE_DIR", str(tmp_path / "cache"))
    masks = (f"{runtime}_VISIBLE_DEVICES" for runtime in ("ROCR", "HIP", "CUDA"))
    for name in (*masks, "ROCM_PATH", "LIBVA_DRIVERS_PATH", "LIBVA_DRIVER_NAME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def standin_engine(monkeypatch):
    """A stand-in for engines that we lack. It gives the fields put in the dictionary as every answer."""
    answer = {"ApiVersion": "1.41", "Version": "5.4.2"}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(answer).encode())

    with (
        tempfile.TemporaryDirectory() as folder,
        socketserver.UnixStreamServer(f"{folder}/s", Handler) as server,
    ):
        monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/s")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield answer
        server.shutdown()


def report(machine, **env):
    return json.loads(rocwheel("doctor", "--json", env=machine.env(**env)).stdout)


def checks(machine, monkeypatch, **env):
    for name, value in machine.env(**env).items():
        monkeypatch.setenv(name, str(value))
    return {check.name: check for check in runner.examine().checks}


def test_a_machine_with_no_gpu_and_no_engine_has_status_0(bare, tmp_path):
    assert "This machine has no GPU" in rocwheel("doctor", env=bare.env()).stdout
    found = report(bare)
    assert (found["gpus"], found["container"]) == ([], {"devices": [], "groups": [], "flags": []})
    assert {check["name"]: check["status"] for check in found["checks"]}["engine"] == "note"
    assert not (tmp_path / "cache").exists()


def test_bubblewrap_is_really_started_and_a_refusal_is_a_note(bare, bwrap, monkeypatch):
    assert checks(bare, monkeypatch)["bubblewrap"].status == "ok"
    monkeypatch.setattr(trial, "isolation_options", lambda _: ["--no-such-option"])
    check = checks(bare, monkeypatch)["bubblewrap"]
    assert (check.status, "Unknown option --no-such-option" in check.detail) == ("note", True)


def test_json_follows_the_contract_and_leaves_the_host_root_out(machine):
    found = report(machine, HIP_VISIBLE_DEVICES="1")
    assert [(gpu["target"], gpu["render_node"]) for gpu in found["gpus"]] == [
        ("gfx942", "/dev/dri/renderD129")
    ]
    assert found["container"]["devices"] == ["/dev/kfd", "/dev/dri/renderD129"]
    assert found["container"]["groups"] == [machine.path("/dev/kfd").stat().st_gid]
    assert str(machine.root) not in json.dumps(found)


def test_the_printed_command_survives_a_shell(machine):
    machine.add_nvidia(f"{UUID}, 9.0, Disabled")
    words = shlex.split(rocwheel("doctor", env=machine.env()).stdout.splitlines()[-1])
    assert words == ["docker", "run", *report(machine)["container"]["flags"], "IMAGE"]
    assert {"/dev/kfd", f'"device={UUID}"'} <= set(words)


def test_each_unusable_gpu_comes_with_its_fix(machine):
    machine.path("/dev/dri/renderD128").unlink()
    text = rocwheel("doctor", env=machine.env()).stdout
    assert "gfx90a at /dev/dri/renderD128 has no device node" in text
    assert "→ If rocwheel runs in a container" in text


def test_rootless_podman(machine, standin_engine):
    standin_engine.update(Components=[{"Name": "Podman Engine"}], SecurityOptions=["name=rootless"])
    found = report(machine)
    assert found["checks"][0]["detail"] == "Podman 5.4.2, rootless, with CDI"
    assert "keep-groups" in found["container"]["flags"]


def test_docker_with_cdi(machine, standin_engine):
    standin_engine.update(CDISpecDirs=["/etc/cdi"])
    machine.add_cdi("/etc/cdi/amd.json", "amd.com/gpu", {"7": ["/dev/kfd", "/dev/dri/renderD128"]})
    assert report(machine, ROCR_VISIBLE_DEVICES="0")["container"]["flags"][:2] == [
        "--device",
        "amd.com/gpu=7",
    ]


def test_docker_without_nvidias_toolkit(bare, standin_engine, monkeypatch):
    bare.add_nvidia(f"{UUID}, 9.0, Disabled")
    assert "NVIDIA Container Toolkit" in checks(bare, monkeypatch, PATH=bare.path("/bin"))["gpu"].fix
    bare.write("/bin/nvidia-container-runtime-hook", mode=0o755)
    assert checks(bare, monkeypatch, PATH=bare.path("/bin"))["gpu"].status == "ok"


@pytest.mark.parametrize(("amount", "status"), [(10**9, "problem"), (10**11, "ok")])
def test_disk_and_memory(bare, monkeypatch, amount, status):
    monkeypatch.setattr(resources, "memory", lambda: amount)
    monkeypatch.setattr(resources, "free_disk", lambda _: amount)
    found = checks(bare, monkeypatch)
    assert (found["cache"].status, found["memory"].status) == (status, status)


def test_a_cache_that_cannot_be_written(bare, monkeypatch):
    bare.write("/a-file")
    found = checks(bare, monkeypatch, ROCWHEEL_CACHE_DIR=bare.path("/a-file/cache"))
    assert "cannot be written" in found["cache"].detail


CHAIN = {
    "rocjpeg": "/opt/rocm/core-7.14/lib/librocjpeg.so.1",
    "libva": "/usr/lib64/libva.so.2",
    "va-driver": "/opt/amdgpu/lib64/dri/radeonsi_drv_video.so",
    "render-node": "/dev/dri/renderD128",
}


@pytest.fixture
def decoder(machine, monkeypatch):
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "0")
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    for file in (CHAIN["rocjpeg"], CHAIN["libva"], CHAIN["va-driver"], "/usr/lib64/libva-drm.so.2"):
        machine.write(file)
    return machine


def test_a_whole_rocjpeg_chain(decoder, monkeypatch):
    found = checks(decoder, monkeypatch)
    assert {name: found[name].detail for name in CHAIN} == CHAIN


@pytest.mark.parametrize(
    ("missing", "env", "faults"),
    [
        (CHAIN["rocjpeg"], {}, {"rocjpeg": "note"}),
        (CHAIN["libva"], {}, {"libva": "problem"}),
        ("/usr/lib64/libva-drm.so.2", {}, {"libva": "problem"}),
        (CHAIN["va-driver"], {}, {"va-driver": "problem"}),
        ("/dev/kfd", {}, {"render-node": "problem"}),
        (None, {"LIBVA_DRIVERS_PATH": "/nowhere"}, {"va-driver": "problem"}),
        (None, {"LIBVA_DRIVER_NAME": "iHD"}, {"va-driver": "problem"}),
    ],
)
def test_each_broken_link_is_named(decoder, monkeypatch, missing, env, faults):
    if missing:
        decoder.path(missing).unlink()
    found = checks(decoder, monkeypatch, **env)
    assert {name: found[name].status for name in CHAIN if found[name].fix} == faults


def test_an_old_libva(decoder, monkeypatch):
    link = decoder.path(CHAIN["libva"])
    link.symlink_to(link.rename(f"{link}.1300.0"))
    assert "is libva 2.13, which is too old" in checks(decoder, monkeypatch)["libva"].detail


SDK_FOLDER = "/opt/rocm/lib/rocm_sysdeps/lib"


@pytest.fixture
def pip_sdk(decoder):
    """The names that AMD's pip SDK has: each library under its soname alone."""
    decoder.path(CHAIN["va-driver"]).unlink()
    for name in ("va.so.2", "va-drm.so.2", "gallium_drv_video.so"):
        decoder.write(f"{SDK_FOLDER}/librocm_sysdeps_{name}")
    return decoder


def test_the_pip_sdks_driver_needs_its_own_name(pip_sdk, monkeypatch):
    advice = f"LIBVA_DRIVER_NAME=librocm_sysdeps_gallium and LIBVA_DRIVERS_PATH={SDK_FOLDER}"
    assert advice in checks(pip_sdk, monkeypatch)["va-driver"].fix
    env = {"LIBVA_DRIVER_NAME": "librocm_sysdeps_gallium", "LIBVA_DRIVERS_PATH": pip_sdk.path(SDK_FOLDER)}
    assert checks(pip_sdk, monkeypatch, **env)["va-driver"].status == "ok"


def test_the_sdks_libva_finds_a_driver_only_through_rocm_path(pip_sdk, monkeypatch):
    pip_sdk.write(f"{SDK_FOLDER}/radeonsi_drv_video.so")
    assert checks(pip_sdk, monkeypatch)["va-driver"].fix == f"Set LIBVA_DRIVERS_PATH to {SDK_FOLDER}."
    assert checks(pip_sdk, monkeypatch, ROCM_PATH=pip_sdk.path("/opt/rocm"))["va-driver"].status == "ok"


def test_a_first_gpu_that_is_not_at_the_first_render_node_is_explained(decoder, monkeypatch):
    check = checks(decoder, monkeypatch, ROCR_VISIBLE_DEVICES="2")["render-node"]
    assert "is at /dev/dri/renderD130. The rocJPEG of ROCm 6.3 opens /dev/dri/renderD128" in check.detail


def test_the_disk_of_containerds_store_is_measured(bare, standin_engine, monkeypatch, tmp_path):
    (tmp_path / "config.toml").write_text(f'version = 2\nroot = "{tmp_path}"\n')
    monkeypatch.setattr(storage, "CONTAINERD_SETTINGS", tmp_path / "config.toml")
    standin_engine.update(DockerRootDir="/", Containerd={"Address": "/run/containerd/containerd.sock"})
    assert str(tmp_path) not in checks(bare, monkeypatch)["images"].detail
    standin_engine.update(DriverStatus=[["driver-type", "io.containerd.snapshotter.v1"]])
    assert f"free in {tmp_path}" in checks(bare, monkeypatch)["images"].detail
