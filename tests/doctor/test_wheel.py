"""`rocwheel doctor WHEEL`, on stand-in machines."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

from tests.gpu.standin_host import GFX90A, GFX942, GFX1100
from tests.support.tools import command_line, environment, rocwheel
from tests.wheel.making import PLATFORM, make_wheel

TO_ROCM = "-Wl,-rpath,/opt/rocm/lib"
HIP_6, HIP_7 = "libamdhip64.so.6", "libamdhip64.so.7"


@pytest.fixture
def wheel_of(tmp_path):
    def make(*libraries, label="rocm6.3", **more):
        members = {f"pkg/_c{number}.so": library for number, library in enumerate(libraries)}
        return make_wheel(tmp_path / "dist", members, f"pkg-1.0+{label}", **more)

    return make


@pytest.fixture
def kernels(lab, wheel_of):
    return lambda *units, **more: wheel_of(lab.hip_library(*units, link=(TO_ROCM,)), **more)


def hip_with_versions(lab, soname, version):
    script = lab.file(f"{version} {{ global: *; }};")
    return lab.stand_in(soname, f"-Wl,--version-script={script}")


def test_the_command_on_a_machine_that_suits_and_on_one_with_no_rocm(machine, kernels, toolchain):
    wheel, env = kernels("gfx90a gfx942"), machine.env(VIRTUAL_ENV=machine.environment)
    report = json.loads(rocwheel("doctor", wheel, "--json", env=env, status=1).stdout)
    [problem] = [check for check in report["checks"] if check["status"] == "problem"]
    assert (report["ok"], problem["name"]) == (False, "rocm")
    assert "has no ROCm" in problem["detail"]
    assert "Install ROCm 6.3" in problem["fix"]
    machine.install_real_rocm(toolchain)
    shown = rocwheel("doctor", wheel, env=env).stdout
    assert str(machine.environment) in shown
    assert "ROCm 6.3 in /opt/rocm/lib" in shown
    assert shown.endswith(f"This machine can run {wheel.name}.\n")


def test_another_gpu(machine_with, kernels, toolchain):
    machine = machine_with(GFX1100)
    machine.install_real_rocm(toolchain)
    [(name, text)] = machine.said(kernels("gfx942")).items()
    assert name == "gpu"
    assert "code for gfx942 (MI300A" in text
    assert "Get a wheel for gfx1100" in text
    assert "gpu" in machine.said(kernels("gfx942 gfx1100", "gfx942")), "one source lacks the target"


def test_no_gpu(machine_with, kernels):
    assert "no AMD GPU" in machine_with().said(kernels("gfx942"))["gpu"]


def test_one_gpu_that_suits_is_enough_unless_it_is_hidden(machine_with, kernels, monkeypatch):
    machine, wheel = machine_with(GFX1100, GFX942), kernels("gfx942")
    assert "gpu" not in machine.said(wheel)
    assert "ROCR_VISIBLE_DEVICES=1" in machine.said(wheel, "note")["gpu"]
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "0")
    assert "gpu" in machine.said(wheel)


def test_the_variable_that_a_fix_names_fixes_it(machine_with, kernels, monkeypatch):
    machine = machine_with(GFX90A, 100301)
    for target, variable, value in (
        ("gfx90a:xnack+", "HSA_XNACK", "1"),
        ("gfx1030", "HSA_OVERRIDE_GFX_VERSION", "10.3.0"),
    ):
        wheel = kernels(target)
        assert f"export {variable}={value}" in machine.said(wheel)["gpu"]
        monkeypatch.setenv(variable, value)
        assert "gpu" not in machine.said(wheel)


def test_no_permission(machine, kernels, toolchain):
    machine.install_real_rocm(toolchain)
    machine.path("/dev/kfd").chmod(0o060)
    # Without this capability, root is refused like anyone else.
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command = [*as_a_user, *command_line("doctor", kernels("gfx942"), "--json")]
    done = subprocess.run(command, env=environment(machine.env()), capture_output=True, text=True)
    [problem] = [check for check in json.loads(done.stdout)["checks"] if check["status"] == "problem"]
    assert (done.returncode, problem["name"]) == (1, "permissions")
    assert "/dev/kfd opens only for group" in problem["detail"]


def test_another_rocm_major(machine, kernels, lab):
    machine.install(lab.stand_in(HIP_7), release="7.2")
    said = machine.said(kernels("gfx942"))
    assert f"needs {HIP_6}, and this machine has ROCm 7.2 in /opt/rocm/lib" in said["rocm"]


def test_an_older_minor_fails_only_if_it_lacks_a_symbol_version(machine, wheel_of, lab):
    source = "int answer(void); int ask(void) { return answer(); }"
    machine.install(hip_with_versions(lab, HIP_7, "hip_7.0"), release="7.0")
    old, new = (
        lab.library(hip_with_versions(lab, HIP_7, v), TO_ROCM, source=source) for v in ("hip_7.0", "hip_7.2")
    )
    assert not machine.said(wheel_of(old, label="rocm7.2"))
    assert "older than the wheel's ROCm 7.2" in machine.said(wheel_of(old, label="rocm7.2"), "note")["rocm"]
    assert "it lacks hip_7.2" in machine.said(wheel_of(new, label="rocm7.2"))["rocm"]


def test_a_rocm_that_cannot_read_the_device_code(machine, lab, wheel_of):
    machine.install(lab.stand_in(HIP_6), release="6.2")
    wheel = wheel_of(lab.hip_library("gfx942", flags=("-mcode-object-version=6",), link=(TO_ROCM,)))
    assert "needs ROCm 6.3 or later, but this machine has ROCm 6.2" in machine.said(wheel)["rocm"]


def test_a_rocm_where_the_wheel_does_not_look(machine, kernels, lab, monkeypatch):
    machine.install(lab.stand_in(HIP_6), "/opt/rocm-6.3.1/lib")
    assert "export LD_LIBRARY_PATH=/opt/rocm-6.3.1/lib" in machine.said(kernels("gfx942"))["rocm"]
    monkeypatch.setenv("LD_LIBRARY_PATH", str(machine.path("/opt/rocm-6.3.1/lib")))
    assert not machine.said(kernels("gfx942"))


def test_the_loaders_cache_counts(machine, kernels, lab):
    machine.install(lab.stand_in(HIP_6), "/srv/rocm/lib")
    machine.write("/etc/ld.so.conf", "/srv/rocm/lib\n")
    subprocess.run(["/sbin/ldconfig", "-X", "-r", machine.root], check=True)
    assert not machine.said(kernels("gfx942"))


def test_a_library_that_rocm_lacks_and_one_that_rocm_itself_needs(machine, wheel_of, lab):
    machine.install(lab.stand_in(HIP_6, lab.stand_in("libnuma.so.1")), release="6.3")
    said = machine.said(wheel_of(lab.needing(HIP_6, "librocblas.so.4", flags=(TO_ROCM,))))
    assert "librocblas.so.4, which ROCm 6.3 in /opt/rocm/lib lacks" in said["rocm"]
    assert f"libnuma.so.1 (for {HIP_6})" in said["libraries"]


@pytest.mark.parametrize("tags", ["--enable-new-dtags", "--disable-new-dtags"])
def test_the_real_loader_agrees_about_amds_pip_packages(machine, wheel_of, lab, tags):
    """Only a DT_RPATH serves the libraries that a library needs in its turn."""
    folder = machine.site / "_rocm_sdk_core" / "lib"
    folder.mkdir(parents=True)
    inner = lab.stand_in("libhsa-runtime64.so.99")
    for library in (inner, lab.stand_in("libamdhip64.so.99", inner)):
        (folder / library.name).write_bytes(library.read_bytes())
    flags = (f"-Wl,{tags},-rpath,$ORIGIN/../_rocm_sdk_core/lib",)
    wheel = wheel_of(lab.needing("libamdhip64.so.99", flags=flags))
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(machine.site)
    load = [sys.executable, "-c", "import ctypes; ctypes.CDLL('pkg/_c0.so')"]
    loads = subprocess.run(load, cwd=machine.site, capture_output=True).returncode == 0
    assert loads == (tags == "--disable-new-dtags") == (not machine.said(wheel))


def test_a_library_that_a_requirement_brings(machine, wheel_of, lab):
    wheel = wheel_of(lab.needing("libcore.so"), label="cpu", metadata="Requires-Dist: core\n")
    assert "requirements, which may hold them: core" in machine.said(wheel)["libraries"]
    with zipfile.ZipFile(make_wheel(machine.site, {"core/libcore.so": lab.library()}, "core-1.0")) as archive:
        archive.extractall(machine.site)
    assert not machine.said(wheel)


def test_a_wheel_with_a_file_for_each_runtime_needs_only_one(machine, wheel_of, lab):
    machine.install(lab.stand_in(HIP_7))
    runtimes = (HIP_6, HIP_7, "libcudart.so.12")
    wheel = wheel_of(*(lab.needing(soname, flags=(TO_ROCM,)) for soname in runtimes), label="gpu")
    assert not machine.said(wheel)
    assert "pkg/_c0.so, pkg/_c2.so" in machine.said(wheel, "note")["libraries"]


@pytest.mark.parametrize(
    ("keys", "name", "cause"),
    [
        ({"tag": f"cp38-cp38-{PLATFORM}"}, "python", "is for cp38-cp38"),
        ({"metadata": "Requires-Python: >=3.99\n"}, "python", "requires Python >=3.99"),
        ({"tag": "py3-none-manylinux_2_99_x86_64"}, "glibc", "needs glibc 2.99"),
        ({"tag": "py3-none-manylinux_2_28_aarch64"}, "glibc", "is for manylinux_2_28_aarch64"),
        ({"tag": "py3-none-musllinux_1_2_x86_64"}, "glibc", "is for musllinux"),
    ],
)
def test_another_python_or_platform(machine, kernels, keys, name, cause):
    assert cause in machine.said(kernels("gfx942", **keys))[name]


@pytest.mark.parametrize(
    ("version", "hip", "cause"),
    [
        (None, None, "which is not installed"),
        ("2.8.0+cu128", None, "is not a ROCm build"),
        ("2.7.1+rocm6.3", "6.3.42131", "and 2.7.1+rocm6.3 is installed"),
        ("2.8.0+rocm7.0", "7.0.51831", "is for ROCm 7"),
        ("2.8.0+rocm6.3", "6.3.42131", None),
    ],
)
def test_torch_must_fit_and_brings_its_own_rocm(machine, wheel_of, lab, version, hip, cause):
    wheel = wheel_of(lab.needing(HIP_6, "libc10_hip.so"), metadata="Requires-Dist: torch==2.8.*\n")
    if version:
        (machine.site / "torch/lib").mkdir(parents=True)
        text = f"__version__ = {version!r}\ncuda: Optional[str] = None\nhip: Optional[str] = {hip!r}\n"
        (machine.site / "torch/version.py").write_text(text)
        for name, soname in (("libamdhip64.so", HIP_6), ("libc10_hip.so", "libc10_hip.so")):
            (machine.site / "torch/lib" / name).write_bytes(lab.stand_in(soname).read_bytes())
    said = machine.said(wheel)
    assert list(said) == (["torch"] if cause else [])
    if cause:
        assert cause in said["torch"]
        assert "'torch==2.8.*' --index-url https://download.pytorch.org/whl/rocm6.3" in said["torch"]


def test_bad_arguments_have_status_2(machine, kernels):
    assert "pip download" in rocwheel("doctor", "numpy", status=2).stderr
    assert (
        "does not run as a Python"
        in rocwheel("doctor", kernels("gfx942"), "--python", "true", status=2).stderr
    )
