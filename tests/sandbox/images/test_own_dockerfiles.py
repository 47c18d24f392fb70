"""dockerfiles/, built for real from stand-ins for their base images and repositories."""

import io
import os
import re
import shutil
import subprocess
import sysconfig
import tarfile
import zipfile
from pathlib import Path

import pytest

from orchestrator.builders.choice import runtime_choice
from orchestrator.matrix.loading import load_plan
from orchestrator.sandbox.images.recipes import recipe_for
from orchestrator.sandbox.images.request import BuilderRequest
from orchestrator.support.errors import InputError, MachineError, WorkError
from tests.python.indexes import Index, write_wheel
from tests.sandbox.images.debian import base_image
from tests.sandbox.images.support import obtain, output_of
from tests.support.amd_clang import make_stand_in
from tests.support.projects import TINY, Project
from tests.support.tools import REPOSITORY, lacking
from tests.support.web_server import refusing, serving

STANDINS = Path(__file__).with_name("standins")
# As in AMD's SDK, `init` unpacks an archive, since a wheel cannot hold links.
ROCM_SDK = """\
import importlib.metadata, pathlib, subprocess, sys

def main():
    root = pathlib.Path(__file__).with_name("_rocm_sdk_devel")
    if sys.argv[1] == "init":
        subprocess.check_call(["tar", "-xf", root.with_name("_devel.tar"), f"--one-top-level={root}"])
    print({"init": "", "path": root, "version": importlib.metadata.version("rocm")}[sys.argv[1]])
"""
PYTHON_OF_THE_BASE = "3.13"
PORTABLE_IN_CONTAINER = Path("/opt/portable")
VA_DRIVER = "rocm_sysdeps/lib/librocm_sysdeps_gallium_drv_video.so"
INSTALLED = "rpm -qa --qf '%{NAME}\\n'"


def archive_of_rocm(version, portable, folder):
    """Its bytes are the same each time, so that the image with it is built once."""
    make_stand_in(folder / version, version, portable, PORTABLE_IN_CONTAINER)
    options = ["--sort=name", "--mtime=@0", "--owner=0", "--group=0"]
    return subprocess.check_output(["tar", "-c", *options, "-C", folder / version, "."])


def add_pip_sdk(index, version, archive):
    index.add("rocm-sdk-libraries", version)
    write_wheel(index.folder / "rocm-sdk-devel", "rocm-sdk-devel", version, {"_devel.tar": archive})
    core = {"_rocm_sdk_core/lib/librocjpeg.so.1": "", f"_rocm_sdk_core/lib/{VA_DRIVER}": "the-va-driver\n"}
    write_wheel(index.folder / "rocm-sdk-core", "rocm-sdk-core", version, core)
    scripts = {f"rocm-{version}.dist-info/entry_points.txt": "[console_scripts]\nrocm-sdk = rocm_sdk:main"}
    extras = ["devel", "libraries"]
    needs = [
        f"rocm-sdk-core=={version}",
        *(f'rocm-sdk-{each}=={version}; extra == "{each}"' for each in extras),
    ]
    write_wheel(index.folder / "rocm", "rocm", version, {"rocm_sdk.py": ROCM_SDK, **scripts}, needs, extras)


@pytest.fixture(scope="module")
def mirrors(docker_client, rocm_with_clang_22, tmp_path_factory):
    """The arguments that point every address at loopback."""
    folder = tmp_path_factory.mktemp("mirrors")
    context = shutil.copytree(STANDINS, folder / "context")
    (context / "rocm-7.2.tar").write_bytes(archive_of_rocm("7.2", rocm_with_clang_22, folder))
    builder = {"dockerfile": str(context / "Dockerfile"), "base": {"image": base_image(docker_client)}}
    base = obtain(Project(folder / "project").matrix(builder=builder))
    container = docker_client.containers.create(base.id, "true")
    with tarfile.open(fileobj=io.BytesIO(b"".join(container.get_archive("/standin")[0]))) as tar:
        tar.extractall(folder, filter="data")
    container.remove()
    with serving(folder / "standin") as server:
        amd = Index(server, "amd")
        add_pip_sdk(amd, "7.14.1", archive_of_rocm("7.14", rocm_with_clang_22, folder))
        add_pip_sdk(amd, "10.1.0", archive_of_rocm("10.1", rocm_with_clang_22, folder))
        Index(server, "pypi").add("rocm", "7.14.99").add("rocm-sdk-core", "99.0")
        addresses = {
            "ROCM_REPOSITORY": server.url,
            "ROCM_INDEX": amd.url,
            "CUDA_REPOSITORY": f"{server.url}/cuda",
        }
        yield {"BASE_IMAGE": base.id, "RUNTIME_BASE_IMAGE": base.id, **addresses}


@pytest.fixture
def build(project, mirrors, docker_client, monkeypatch):
    """Builds an image, and gives the words that a script prints in it."""
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{mirrors['ROCM_REPOSITORY']}/pypi")

    def words(axis, script, *, runtime=False, settings=None, **args):
        builder = {"name": "manylinux", "args": mirrors | args}
        project.matrix(
            matrix={"python": "3.12", **axis}, gpu_targets="none", builder=builder, **(settings or {})
        )
        return set(output_of(docker_client, obtain(project, runtime=runtime), script).split())

    return words


def test_they_pass_hadolint():
    hadolint = shutil.which(
        "hadolint", path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    )
    shipped = sorted(REPOSITORY.glob("dockerfiles/*/*Dockerfile"))
    done = subprocess.run([hadolint or lacking("hadolint"), *shipped], capture_output=True, text=True)
    assert (len(shipped), done.returncode, done.stdout) == (7, 0, "")


def test_the_rpm_builder_has_rocjpeg_and_no_va_driver(build):
    found = build(
        {"rocm": "7.2"}, f"{INSTALLED}; cat $ROCM_PATH/llvm/bin/clang++.cfg", PACKAGES="rocblas-devel"
    )
    assert {"rocm-hip-runtime-devel", "rocjpeg-devel", "rocjpeg", "rocblas-devel"} < found
    assert "--gcc-toolchain=/opt/rh/gcc-toolset-14/root/usr" in found
    assert "mesa-amdgpu-va-drivers" not in found


def test_the_rpm_runtime_has_the_va_driver_and_no_compiler(build):
    found = build({"rocm": "7.2.0"}, INSTALLED, runtime=True)
    assert {"hip-runtime-amd", "rocjpeg", "libva-amdgpu", "mesa-amdgpu-va-drivers"} < found
    assert not any("devel" in name for name in found)


def test_the_pip_sdk_comes_from_amds_index_alone(build):
    listing = "/opt/rocm-sdk/bin/pip freeze; rocm-sdk version"
    core = {"rocm==7.14.1", "rocm-sdk-core==7.14.1", "7.14.1"}
    in_builder = build({"rocm": "7.14"}, f"{listing}; ls $ROCM_PATH/lib/llvm/bin/clang")
    extras = {"rocm-sdk-devel==7.14.1", "rocm-sdk-libraries==7.14.1"}
    assert in_builder == {*core, *extras, "/opt/rocm/lib/llvm/bin/clang"}
    listing += "; ls $ROCM_PATH/lib; cat $LIBVA_DRIVERS_PATH/${LIBVA_DRIVER_NAME}_drv_video.so"
    in_runtime = build({"rocm": "7.14"}, listing, runtime=True)
    assert in_runtime == {*core, "librocjpeg.so.1", "rocm_sysdeps", "the-va-driver"}


@pytest.mark.parametrize("rocm", ["7.2", "7.14", "10.1"])
def test_each_family_follows_an_edit_of_device_code_and_compiles_only_that(
    project, mirrors, rocm_with_clang_22, rocm
):
    portable = {name: (rocm_with_clang_22.parent / name).resolve() for name in ("rocm", "compiler")}
    mounts = [{"source": str(path), "target": f"/opt/portable/{name}"} for name, path in portable.items()]
    project.write(TINY).matrix(
        pythons=[PYTHON_OF_THE_BASE],
        rocm=rocm,
        gpu_targets=["gfx942", "gfx1100"],
        builder={"name": "manylinux", "args": mirrors},
        build={"container": {"mounts": mounts}},
        smoke=False,
    )
    kernel = TINY["kernel.hip"] + '#ifdef __gfx1100__\n#include "only.h"\n#endif\n'
    for mark in ("first_mark", "second_mark"):
        project.write({"kernel.hip": kernel, "only.h": f"__attribute__((global)) void {mark}() {{}}\n"})
        summary = project.build(engine="docker").stdout
        with zipfile.ZipFile(project.wheels[0]) as wheel:
            assert mark.encode() in wheel.read("tiny/libtiny.so")
    assert re.findall(r"(?m)^ *(gfx\w+|host) .* (\d/\d)$", summary) == [
        ("gfx1100", "0/1"),
        ("gfx942", "1/1"),
        ("host", "0/1"),
    ]


def test_the_named_libraries_reach_both_rpm_images_and_torch_brings_miopen(build):
    settings = {"rocm_libraries": ["hipFFT", "hipcub"], "torch": True}
    in_builder = build({"rocm": "7.2"}, INSTALLED, settings=settings)
    in_runtime = build({"rocm": "7.2"}, INSTALLED, settings=settings, runtime=True)
    assert {"hipfft-devel", "rocfft-devel", "hipcub-devel", "rocprim-devel"} < in_builder
    assert {"rocm-hip-sdk", "miopen-hip-devel"} < in_builder
    assert {"hipfft", "rocfft"} < in_runtime


def test_the_cuda_counterparts(build):
    listing = f"{INSTALLED}; ls $CUDA_HOME/"
    assert {"cuda-nvcc-12-6", "cuda-cuobjdump-12-6", "gcc-toolset-13-gcc-c++", "bin"} < build(
        {"cuda": "12.6"}, listing
    )
    assert build({"cuda": "12.6"}, listing, runtime=True) == {"gpg-pubkey", "cuda-cudart-12-6", "lib64"}


def test_a_release_that_the_repository_lacks_is_explained(build):
    with pytest.raises(WorkError) as raised:
        build({"rocm": "6.9"}, "true")
    assert "Check the cell's version" in raised.value.hint


def test_a_base_that_cannot_be_pulled_names_the_ways_out(project, docker_client):
    with refusing() as url:
        base = f"{url.removeprefix('http://')}/pypa@sha256:{'0' * 64}"
        with pytest.raises(MachineError, match="cannot be reached") as raised:
            obtain(project.matrix(builder={"name": "manylinux", "args": {"BASE_IMAGE": base}}))
    assert "`builder: portable` needs no registry" in raised.value.hint


@pytest.mark.parametrize(
    ("rocm", "runtime", "expected"),
    [
        ("6.2.4", True, {"ROCM_VERSION": "6.2.4", "GRAPHICS_FOLDER": "amdgpu/6.2.4", "ROCJPEG": "no"}),
        ("7.0.2", True, {"ROCM_VERSION": "7.0.2", "GRAPHICS_FOLDER": "graphics/7.0", "ROCJPEG": "yes"}),
        ("7.0", False, {"ROCM_VERSION": "7.0", "ROCJPEG": "yes", "TOOLKIT": "rocm-hip-sdk"}),
        ("7.14.0", False, {"ROCM_VERSION": "7.14.0"}),
        (
            "10.0",
            False,
            {"ROCM_VERSION": "10.0.*", "ROCM_INDEX": "https://stable.repo.amd.com/rocm/whl-next/"},
        ),
    ],
)
def test_each_release_gets_its_own_addresses(project, rocm, runtime, expected):
    recipe = recipe_of(project, rocm=rocm, runtime=runtime, torch=True)
    assert recipe.args == expected
    assert runtime or "@sha256:" in recipe.dockerfile.bases(recipe.args)[0]


def recipe_of(project, *, runtime=False, builder="manylinux", **settings):
    plan = load_plan(project.matrix(builder=builder, **settings).folder / "rocwheel.yaml")
    [cell] = plan.cells
    choice = runtime_choice(cell) if runtime else cell.settings.builder
    return recipe_for(choice, BuilderRequest(choice, cell.shared, plan, None, None, None))


@pytest.mark.parametrize(
    ("libraries", "targets", "extras"),
    [
        (["hipblas"], ["gfx942", "gfx90a:xnack-"], "libraries,device-gfx90a,device-gfx942"),
        (["hipblas"], ["gfx942", "gfx11-generic"], "libraries,device-all"),
        (["hipcub"], ["gfx942"], None),
    ],
)
def test_the_pip_runtime_gets_the_libraries_kernels_for_the_targets(project, libraries, targets, extras):
    recipe = recipe_of(project, rocm="7.14", runtime=True, rocm_libraries=libraries, gpu_targets=targets)
    assert recipe.args.get("RUNTIME_EXTRAS") == extras


def test_a_preview_needs_the_index_of_its_gpu_family(project):
    with pytest.raises(InputError, match=r"ROCm 7\.12 is a preview"):
        recipe_of(project, rocm="7.12")
    builder = {"name": "manylinux", "args": {"ROCM_INDEX": "https://index.example/gfx94X-dcgpu/"}}
    assert recipe_of(project, rocm="7.12", builder=builder).args["ROCM_VERSION"] == "7.12.*"


def test_the_disk_that_an_image_needs_grows_with_its_libraries(project):
    plain = recipe_of(project, rocm="7.2").size
    with_hipblas = recipe_of(project, rocm="7.2", rocm_libraries=["hipblas"]).size
    with_torch = recipe_of(project, rocm="7.2", torch=True).size
    assert plain < with_hipblas < with_torch
    assert with_torch > 14e9, "a hosted runner promises 14 GB, and must be refused"
