"""Which torch a build gets. No real index is asked: a stand-in for PyPI offers newer, wrong packages."""

import base64
import os
import shutil
import subprocess
import sys

import pytest

from orchestrator.builders.pythons import python_prefix
from orchestrator.cache import Cache
from orchestrator.matrix.loading import load_plan
from orchestrator.python.torch.choice import tools_for_torch, torch_source
from tests.python.indexes import Index, add_needless_zip64_record, torch_files, write_wheel
from tests.support.projects import PYTHON, TINY, Project
from tests.support.tools import environment
from tests.support.web_server import refusing, serving

pytestmark = pytest.mark.slow

HIP = "6.3.42131"
CHECK_ORIGINS = """\
import rocm, sympy, torch, torchvision
assert torch.__version__ == "2.8.0+rocm6.3"
assert (torchvision.origin, rocm.origin, sympy.origin) == ("amd", "amd", "pypi")
"""
NEEDS = ["sympy", "rocm[libraries]", "triton-rocm"]


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path / "indexes") as running:
        yield running


@pytest.fixture
def pypi(server, monkeypatch):
    index = (
        Index(server, "pypi")
        .add("torch", "9.0.0", cuda="13.0")
        .add("sympy", "1.0")
        .add("timm", "1.0", ["torch"])
    )
    for name in ("rocm", "rocm-sdk-libraries", "triton-rocm", "torchvision"):
        index.add(name, "99.0")
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    [pip] = python_prefix(PYTHON, Cache()).glob("lib/python3.12/ensurepip/_bundled/pip-*.whl")
    (index.folder / "pip").mkdir()
    shutil.copy(pip, index.folder / "pip")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", index.url)
    return index


@pytest.fixture
def amd(server, pypi):
    index = Index(server, "amd").add("rocm-sdk-libraries", "6.3.0").add("triton-rocm", "3.0")
    index.add("rocm", "6.3.0", ['rocm-sdk-libraries; extra == "libraries"'], ["libraries"])
    for torch, vision in (("2.8.0", "0.23.0"), ("2.9.1", "0.24.1")):
        index.add("torch", f"{torch}+rocm6.3", NEEDS, hip=HIP).add(
            "torchvision", f"{vision}+rocm6.3", [f"torch=={torch}"]
        )
    return index


def metadata(project):
    return project.member("tiny-1.0+rocm6.3.dist-info/METADATA").splitlines()


def built_with(project):
    return project.records["cp312-rocm6.3"]["built_with"]


@pytest.mark.parametrize(
    ("axis", "torch", "path"),
    [
        ({"rocm": "7.2"}, True, "rocm7.2"),
        ({"rocm": "7.2.0"}, "nightly", "nightly/rocm7.2"),
        ({"rocm": "7.2.1"}, True, "rocm7.2"),
        ({"rocm": "6.2.4"}, "2.6", "rocm6.2.4"),
        ({"rocm": "10.0"}, {"channel": "test"}, "test/rocm10.0"),
        ({"cuda": "12.8.1"}, True, "cu128"),
    ],
)
def test_the_default_index_follows_the_cell(tiny, axis, torch, path):
    tiny.matrix(matrix={"python": PYTHON, **axis}, torch=torch, gpu_targets="none")
    assert (
        torch_source(load_plan(tiny.folder / "rocwheel.yaml").cells[0])
        == f"https://download.pytorch.org/whl/{path}"
    )


@pytest.mark.parametrize(("builder", "tools"), [("manylinux", ("ninja",)), ("portable", ())])
def test_torch_gets_ninja_where_the_builder_has_none(tiny, builder, tools):
    for torch, expected in ((True, tools), (False, ())):
        [cell] = load_plan(tiny.matrix(torch=torch, builder=builder).folder / "rocwheel.yaml").cells
        assert tools_for_torch(cell) == expected


def test_torch_and_its_own_come_from_its_index_in_build_smoke_and_test(tiny, amd, pypi, engine):
    tiny.write(
        {
            "pyproject.toml": TINY["pyproject.toml"].replace("[]", '["torch==9.0.0"]'),
            "more.txt": "torchvision # comment\n",
        }
    )
    tiny.write({"tiny/__init__.py": CHECK_ORIGINS})
    build = {"requires": ["timm", "-r more.txt"], "env": {"TINY_REQUIRES": "torch timm torchvision"}}
    test = {"command": "python -c 'import tiny'", "gpu": "none", "requires": ["timm"]}
    tiny.matrix(torch={"index": amd.url, "version": "2.8"}, build=build, test=test).build(engine=engine)
    amd.add("torch", "2.8.1+rocm6.3", NEEDS, hip=HIP)
    tiny.run("test", "--engine", engine)

    assert pypi.downloaded == {"sympy", "timm"}
    assert "Requires-Dist: torch==2.8.*" in metadata(tiny)
    record = built_with(tiny)["torch"]
    assert (record["version"], record["hip"], record["source"]) == ("2.8.0+rocm6.3", HIP, amd.url)
    assert {"rocm==6.3.0", "torchvision==0.23.0+rocm6.3"} < set(record["packages"])


@pytest.mark.parametrize("build_requires", [[], ["vision-models"]])
def test_torchvision_comes_from_torchs_index_if_only_a_dependency_needs_it(tiny, pypi, amd, build_requires):
    pypi.add("vision-models", "1.0", ["torchvision"])
    tiny.write({"tiny/__init__.py": CHECK_ORIGINS})
    build = {"requires": build_requires, "env": {"TINY_REQUIRES": "torch vision-models"}}
    test = {"command": "python -c 'import tiny'", "gpu": "none"}
    tiny.matrix(torch={"index": amd.url, "version": "2.8"}, build=build, test=test)
    # The second round installs the versions that the first has resolved.
    for _ in range(2):
        tiny.build()
        tiny.run("test", "--engine", "none")
    assert "import tiny" in tiny.records["cp312-rocm6.3"]["smoke"]["loaded"]


def test_torch_is_resolved_once_and_again_on_refresh(tiny, amd):
    tiny.matrix(torch={"index": amd.url, "pin": "exact"}).build()
    amd.add("torch", "2.10.0+rocm6.3", NEEDS, hip=HIP)
    earlier = shutil.copytree(tiny.wheelhouse, tiny.folder.with_name("earlier"))
    amd.server.seen.clear()
    tiny.write({"tiny/edited.py": ""}).build()
    assert "Requires-Dist: torch==2.9.1" in metadata(tiny)
    assert not amd.server.seen

    tiny.build("--refresh")
    assert "Requires-Dist: torch==2.10.0" in metadata(tiny)
    tiny.run("run", "build-rocm6.3", "--engine", "none", "--from", earlier)
    assert built_with(tiny)["torch"]["version"] == "2.9.1+rocm6.3"


def test_a_nightly_from_a_folder_of_wheels_with_no_pin(tiny, amd, docker_client):
    amd.add("torch", "2.11.0.dev20260801+rocm6.3", NEEDS, hip=HIP)
    (folder := tiny.folder.with_name("my wheels")).mkdir()
    for wheel in amd.folder.glob("*/*.whl"):
        shutil.copy(wheel, folder)
    tiny.matrix(torch={"find-links": "../my wheels", "channel": "nightly", "pin": False}).build(
        engine="docker"
    )

    assert built_with(tiny)["torch"]["version"] == "2.11.0.dev20260801+rocm6.3"
    assert not any(line.startswith("Requires-Dist") for line in metadata(tiny))


def test_a_torch_that_is_replaced_in_its_folder_is_installed_again(tiny, pypi):
    folder = tiny.folder.with_name("wheels")
    tiny.matrix(torch={"find-links": "../wheels"})
    for hip in ("6.3.1", "6.3.2"):
        write_wheel(folder, "torch", "2.9.1+rocm6.3", torch_files("2.9.1+rocm6.3", hip=hip))
        tiny.build()
        assert built_with(tiny)["torch"]["hip"] == hip


@pytest.mark.parametrize(
    ("engine", "container"), [("none", {}), ("docker", {"network": "none"})], indirect=["engine"]
)
def test_amds_rocm_package_is_built_from_its_source_archive(tiny, amd, pypi, engine, container):
    """It is published as an sdist, whose backend the same index holds."""
    [wheel] = (amd.folder / "rocm").glob("*.whl")
    backend = f"import shutil\nNAME = {wheel.name!r}\n"
    backend += "def build_wheel(folder, *_, **__): shutil.copy(NAME, folder); return NAME"
    write_wheel(amd.folder / "setuptools", "setuptools", "80.0", {"standin_backend.py": backend})
    source = Project(tiny.folder.with_name("rocm-6.3.0"))
    source.write(
        {"pyproject.toml": '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "standin_backend"'}
    )
    shutil.move(wheel, source.folder)
    shutil.make_archive(wheel.with_name("rocm-6.3.0"), "gztar", source.folder.parent, source.folder.name)

    tiny.matrix(torch={"index": amd.url}, build={"container": container}).build(engine=engine)

    assert "rocm_sdk_libraries==6.3.0" in built_with(tiny)["torch"]["packages"]
    assert pypi.downloaded == {"sympy"}


def test_a_container_without_a_network_gets_the_same_torch(tiny, amd, pypi, docker_client):
    tiny.matrix(torch={"index": amd.url}, build={"container": {"network": "none"}}).build(engine="docker")
    assert built_with(tiny)["torch"]["version"] == "2.9.1+rocm6.3"
    assert pypi.downloaded == {"sympy"}


@pytest.mark.parametrize("absent", ["torch", "rocm-sdk-libraries"])
def test_what_the_index_lacks_is_not_taken_from_pypi(tiny, amd, pypi, absent):
    shutil.rmtree(amd.folder / absent)
    said = tiny.matrix(torch={"index": amd.url}).build(status=1).stderr
    assert f"Installing torch from {amd.url} failed" in said
    assert "No other index is tried" in said
    assert not pypi.downloaded


@pytest.mark.parametrize(
    ("version", "kind", "cause"),
    [
        ("2.9.1+cu128", {"cuda": "12.8"}, "is a cuda build, and cp312-rocm6.3 is a rocm cell"),
        ("2.9.1+rocm7.2", {"hip": "7.2.1"}, "is for another version of rocm"),
    ],
)
def test_an_index_with_the_wrong_kind_of_torch_is_refused(tiny, server, pypi, version, kind, cause):
    wrong = Index(server, "wrong").add("torch", version, **kind)
    assert cause in tiny.matrix(torch={"index": wrong.url}).build(status=1).stderr


def test_a_cpu_torch_builds_with_a_warning(tiny, server, pypi):
    index = Index(server, "cpu").add("torch", "2.9.1+cpu")
    assert "is a CPU build" in tiny.matrix(torch={"index": index.url}).build().stderr


def test_an_index_in_trouble_leaves_nothing_broken(tiny, amd, pypi):
    quick = {"UV_HTTP_RETRIES": "0"}
    with refusing() as url:
        assert "`torch.index`" in tiny.matrix(torch={"index": url}).build(status=3, env=quick).stderr
    amd.server.intercept = lambda request: request.reply(503)
    assert "503" in tiny.matrix(torch={"index": amd.url}).build(status=3, env=quick).stderr
    del amd.server.intercept
    tiny.build()
    assert pypi.downloaded == {"sympy"}


def test_an_index_that_neither_the_container_nor_the_host_reaches_is_named(tiny, pypi, docker_client):
    with refusing() as url:
        done = tiny.matrix(torch={"index": url}).build(
            engine="docker", status=3, env={"UV_HTTP_RETRIES": "0"}
        )
    assert "Connection refused" in done.stderr


def test_pytorchs_403_for_an_index_that_it_lacks_is_not_blamed_on_a_token(tiny, server, pypi):
    server.intercept = lambda request: request.path.startswith("/whl/") and request.reply(403)
    start = f"""
from orchestrator import cli
from orchestrator.python.torch import choice
choice.PYTORCH_INDEXES = "{server.url}/whl"
cli.main()
"""
    command = [sys.executable, "-c", start, "build", "--engine", "none"]
    done = subprocess.run(
        command, cwd=tiny.matrix(torch=True).folder, env=environment(), capture_output=True, text=True
    )
    assert "may have no torch for rocm 6.3" in done.stderr
    assert "`torch.token`" not in done.stderr


@pytest.mark.parametrize("in_local_header", [True, False], ids=["uv passes it over", "uv fails on it"])
def test_a_wheel_that_uv_refuses_is_installed_by_pip(tiny, amd, pypi, in_local_header):
    [newest] = (amd.folder / "torch").glob("torch-2.9.1*")
    add_needless_zip64_record(newest, in_local_header=in_local_header)
    tiny.write({"tiny/__init__.py": "import torch, rocm"})
    tiny.matrix(torch={"index": amd.url}, build={"requires": ["torchvision"]}).build()
    assert {"torch==2.9.1+rocm6.3", "torchvision==0.24.1+rocm6.3"} < set(
        built_with(tiny)["torch"]["packages"]
    )
    assert pypi.downloaded == {"sympy"}


def test_without_a_network_such_a_wheel_is_named_and_no_older_one_taken(tiny, amd, docker_client):
    [newest] = (amd.folder / "torch").glob("torch-2.9.1*")
    add_needless_zip64_record(newest, in_local_header=True)
    tiny.matrix(torch={"index": amd.url}, build={"container": {"network": "none"}})
    assert "uv refuses the archive of torch==2.9.1+rocm6.3" in tiny.build(engine="docker", status=1).stderr


def test_a_private_index_gets_its_token_and_no_file_does(tiny, pypi, tmp_path):
    with serving(tmp_path / "private") as server:
        server.authorization = "Basic " + base64.b64encode(b"me:torch/token").decode()
        index = Index(server, "amd").add("torch", "2.9.1+rocm6.3", hip=HIP)
        tiny.matrix(torch={"index": index.url, "token": "TOKEN", "username": "me"}, secrets=["TOKEN"])
        assert "`torch.token`" in tiny.build(env={"TOKEN": "wrong-token"}, status=1).stderr
        done = tiny.build("-v", env={"TOKEN": "torch/token"})
    written = "".join(
        path.read_text() for path in tiny.wheelhouse.rglob("*") if path.suffix in (".log", ".json")
    )
    assert not any(spelling in done.stderr + written for spelling in ("torch/token", "torch%2Ftoken"))


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("pip install torch==9.0.0", "`build.before` failed"),
        ("pip uninstall -y torch", "has no torch, and the build began with torch 2.9.1+rocm6.3"),
    ],
)
def test_a_command_cannot_change_torch(tiny, amd, pypi, script, cause):
    said = tiny.matrix(torch={"index": amd.url}, build={"before": script}).build(status=1).stderr
    assert cause in said
    assert "torch" not in pypi.downloaded


def test_without_the_key_pypis_torch_is_refused(tiny, pypi):
    assert "Set `torch: true`" in tiny.matrix(build={"requires": ["torch"]}).build(status=1).stderr
    assert "torch" not in pypi.downloaded


def test_without_the_key_a_command_that_installs_pypis_torch_fails_the_build(tiny, pypi):
    assert (
        "with a CUDA build of torch"
        in tiny.matrix(build={"before": "pip install torch"}).build(status=1).stderr
    )


def test_without_the_key_an_index_of_the_users_choice_is_used(tiny, amd):
    amd.add("sympy", "1.0")
    env = {"PIP_INDEX_URL": amd.url, "PIP_EXTRA_INDEX_URL": amd.url, "TINY_REQUIRES": "torch"}
    tiny.matrix(build={"requires": ["torch"], "env": env}).build()
    assert "torch==2.9.1+rocm6.3" in built_with(tiny)["requirements"]


def test_the_builders_own_torch_is_used_and_not_fetched_again(tiny, pypi, toolchain, tmp_path):
    subprocess.run(
        [python_prefix(PYTHON, Cache()) / "bin" / "python", "-m", "venv", "--without-pip", tmp_path / "own"],
        check=True,
    )
    variables = {"PATH": f"{tmp_path}/own/bin:{toolchain.env['PATH']}", "ROCM_PATH": toolchain.rocm}
    build = {"requires": ["timm"], "env": {"TINY_REQUIRES": "timm"}}
    tiny.matrix(
        builder="host", torch={"index": "builder"}, build=build, repair={"exclude": "libLLVM*"}
    ).write({"tiny/__init__.py": "import torch"})
    assert "has no torch" in tiny.build(env=variables, status=2).stderr

    site = Project(tmp_path / "own" / "lib" / f"python{PYTHON}" / "site-packages")
    site.write(torch_files("2.7.1+git1234", hip=HIP)).write(
        {"torch-2.7.1+git1234.dist-info/METADATA": "Name: torch\nVersion: 2.7.1+git1234\n"}
    )
    tiny.build(env=variables)
    assert "Requires-Dist: torch==2.7.*" in metadata(tiny)
    assert pypi.downloaded == {"timm"}

    shutil.rmtree(site.folder / "torch-2.7.1+git1234.dist-info")
    site.write(torch_files("2.8.0", hip=HIP)).write(
        {"torch-2.8.0.dist-info/METADATA": "Name: torch\nVersion: 2.8.0\n"}
    )
    tiny.build(env=variables)
    assert "Requires-Dist: torch==2.8.*" in metadata(tiny)


@pytest.mark.parametrize(
    ("torch", "message"),
    [
        ("nightyl", "Did you mean `nightly`?"),
        ({"version": "two"}, "is not a version"),
        ({"index": "http://me:hunter22@127.0.0.1/"}, "holds credentials"),
        ({"index": "http://127.0.0.1/", "token": "UNDECLARED"}, "is not among the build's `secrets`"),
        ({"index": "a", "find-links": "b"}, "both `index` and `find-links`"),
        ({"find-links": "absent"}, "There is no folder"),
    ],
)
def test_mistakes_are_named(tiny, torch, message):
    assert message in tiny.matrix(torch=torch).build(status=2).stderr
