"""Habits of PyTorch extensions' setup.py: handing over a downloaded wheel, and pasting the GPU targets."""

import shutil
import zipfile

import pytest

from tests.support.projects import TINY, Project
from tests.support.web_server import serving

pytestmark = pytest.mark.slow

NAME = "tiny-1.0-cp312-cp312-linux_x86_64.whl"
PASTES = (
    'sh -c "hipcc -nogpuinc -DANSWER=1 --offload-arch=$HIP_ARCHITECTURES '
    '-shared -fPIC kernel.hip -o tiny/libtiny.so"'
)
PACKS = "python -c 'import backend, subprocess; subprocess.check_call = id; backend.build_wheel(\"{out}\")'"
TARGETS = ["gfx90a", "gfx942"]


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    """The wheel that a project's authors have published."""
    project = Project(tmp_path_factory.mktemp("upstream")).write(TINY)
    project.matrix(gpu_targets=TARGETS, local_version=False, build={"command": [PASTES, PACKS]}).build()
    with serving(project.folder / "published") as server:
        server.folder.mkdir(exist_ok=True)
        shutil.copy(project.wheels[0], server.folder / NAME)
        yield server


@pytest.mark.parametrize(
    ("engine", "trial"), [("none", "true"), ("bubblewrap", "cc -c try.c")], indirect=["engine"]
)
def test_a_downloaded_wheel_fails_even_if_the_build_has_tried_its_compiler(tiny, upstream, engine, trial):
    fetch = "import urllib.request as r; r.urlretrieve"
    download = f"""no_proxy="*" python -c '{fetch}("{upstream.url}/{NAME}", "{{out}}/{NAME}")'"""
    tiny.write({"try.c": ""}).matrix(gpu_targets=TARGETS, build={"command": [trial, download]})
    said = " ".join(tiny.build(engine=engine, status=1).stderr.split())
    assert "[prebuilt-code] tiny/libtiny.so holds native code that this build never compiled" in said


def test_a_library_among_the_sources_needs_a_waiver(tiny, upstream, sealed):
    zipfile.ZipFile(upstream.folder / NAME).extract("tiny/libtiny.so", tiny.folder)
    settings = {"gpu_targets": TARGETS, "build": {"command": PACKS}, "smoke": False}
    assert "[prebuilt-code]" in tiny.matrix(**settings).build(engine=sealed, status=1).stderr
    tiny.matrix(**settings, audit={"waive": [{"code": "prebuilt-code", "reason": "Shipped."}]}).build(
        engine=sealed
    )


@pytest.mark.parametrize("engine", ["none", "bubblewrap"], indirect=True)
def test_a_compiler_that_does_not_meet_the_launcher_is_no_download(tiny, engine):
    commands = [f"ROCWHEEL_LAUNCHED=1 {PASTES}", PACKS]
    summary = tiny.matrix(build={"command": commands}, smoke=False).build(engine=engine).stdout
    assert "compiler cache" not in summary
