"""What a test job's commands find around them."""

import json
import os
import shutil
import socket
import zipfile

import pytest

from orchestrator.builders.choice import image_choice
from orchestrator.builders.portable.runtime import runtime_root
from orchestrator.builders.pythons import python_prefix
from orchestrator.cache import Cache
from orchestrator.matrix.loading import load_plan
from tests.support.tools import lacking

FROM_THE_WHEEL = "def test_origin(): assert 'site-packages' in tiny.__file__ and tiny.answer() == 42"


@pytest.fixture
def strict_umask():
    before = os.umask(0o077)
    yield
    os.umask(before)


@pytest.mark.usefixtures("strict_umask")
def test_placeholders_steps_and_kept_files(built, engine):
    built.write({"tests/needs.txt": "iniconfig\n"}).with_test(
        [
            'test -z "$(ls -A)" && echo "command $GREETING $PASSED ${SECRETLY-unset}" >> {out}/order',
            "{build}/bin/check && python -c 'import iniconfig, tiny' && test -f {wheel}",
            "mkdir logs && echo kept > logs/a.txt && echo changed > {project}/kernel.hip",
            {"run": "false", "when": {"python": "3.11"}},
        ],
        **{name: f"echo {name} >> {{out}}/order" for name in ("setup", "before", "after")},
        requires=["-r tests/needs.txt"],
        env={"GREETING": "rocm{rocm}"},
        pass_env=["PASSED"],
        artifacts=["logs/*.txt"],
    )
    built.test(engine=engine, env={"PASSED": "yes", "SECRETLY": "no"})
    order = ["setup", "before", "command rocm6.3 yes unset", "after"]
    assert built.kept("order").read_text().splitlines() == order
    assert built.kept("logs/a.txt").read_text() == "kept\n"
    assert "__attribute__" in (built.folder / "kernel.hip").read_text()
    assert {path.stat().st_uid for path in built.folder.rglob("*")} == {os.getuid()}


def test_files_are_kept_from_a_failed_job_and_not_from_the_one_before(built):
    built.with_test("touch {out}/first", artifacts=["absent.txt"])
    assert "nothing matches absent.txt" in built.fails()
    assert built.kept("first").exists()
    built.with_test("touch core; false", artifacts=["core"]).fails()
    assert [path.name for path in built.kept("").iterdir()] == ["core"]


def test_each_value_of_a_test_axis_is_a_job_and_one_failure_spares_the_others(built):
    built.with_test("[[ {ffmpeg} = 7 && $ROCWHEEL_AXIS_FFMPEG = 7 ]]", matrix={"ffmpeg": ["6", "7"]})
    built.test(status=1)
    results = {job: each["status"] for job, each in built.records["cp312-rocm6.3"]["tests"].items()}
    assert results == {"test-cp312-rocm6.3-6": "failed", "test-cp312-rocm6.3-7": "passed"}


def test_conda_packages_can_be_run_and_loaded(built, engine):
    load = "python -c \"import ctypes; ctypes.CDLL('libturbojpeg.so.0')\""
    built.with_test(["djpeg -version", load], conda=["libjpeg-turbo"]).test(engine=engine)
    assert any(spec.startswith("libjpeg-turbo ==") for spec in built.record["conda"])


def test_a_container_without_a_network_gets_its_requirements(built, docker_client):
    requires = ["{wheel}", "-r {project}/needs.txt"]
    built.write({"needs.txt": "six"})
    built.with_test("python -c 'import six'", requires=requires, container={"network": "none"})
    built.test(engine="docker")


def test_the_compiler_is_there_only_by_wish(built, docker_client):
    assert "hipcc: command not found" in built.with_test("hipcc --version").fails(engine="docker")
    built.with_test("hipcc --version", image="builder").test(engine="docker")


def test_an_image_hides_no_missing_library_and_from_takes_the_same_one(built, docker_client, tmp_path):
    built.with_test("python -c 'import tiny'").test(engine="docker")
    without_rocm = built.record["image"]
    built.with_test("python -c 'import tiny'", image=without_rocm)
    assert "libamdhip64.so.6: cannot open shared object file" in built.fails(engine="docker")
    download = shutil.move(built.wheelhouse, tmp_path / "download")
    built.with_test("true", image="localhost:1/since/moved").test("--from", download, engine="docker")
    assert built.record["image"] == without_rocm


@pytest.mark.parametrize("builder", ["manylinux", {"image": "own/builder"}])
def test_a_builder_that_is_an_image_is_not_where_its_wheels_are_tested(tiny, builder):
    def image(**test):
        tiny.matrix(rocm="7.2", builder=builder, test={"command": "true", **test})
        [job] = load_plan(tiny.folder / "rocwheel.yaml").jobs_of("test")
        return str(image_choice(job))

    assert image() == "runtime"
    assert image(image="builder") in ("manylinux", "own/builder")


def test_mounts_are_read_only_unless_asked_and_their_files_are_the_callers(built, docker_client, tmp_path):
    for name in ("data", "results"):
        (tmp_path / name).mkdir()
    container = {"mounts": [f"{tmp_path}/data:/data", f"{tmp_path}/results:/results:rw"], "shm-size": "1 MiB"}
    command = "touch /results/made && ! touch /data/made && ! head -c 2M /dev/zero > /dev/shm/big"
    built.with_test(command, container=container).test(engine="docker")
    assert (tmp_path / "results" / "made").stat().st_uid == os.getuid()


def test_a_mount_that_only_root_can_read(built, docker_client, tmp_path):
    if os.geteuid() != 0:
        lacking("root")
    (tmp_path / "data").mkdir(mode=0o700)
    container = {"mounts": [f"{tmp_path}/data:/data"]}
    assert "`test.as-root" in built.with_test("ls /data", container=container).fails(
        engine="docker", status=3
    )
    built.with_test("ls /data", container=container, as_root=True).test(engine="docker")


def test_the_checkout_cannot_shadow_the_wheel(built):
    shadow = "raise SystemExit('this is the checkout')"
    built.write(
        {
            "tiny/__init__.py": shadow,
            "src/tiny.py": shadow,
            "tiny/tests/test_inside.py": "import tiny\n" + FROM_THE_WHEEL,
        }
    )
    built.write({"conftest.py": "", "tests/__init__.py": "", "pytest.ini": "[pytest]\npythonpath = src ."})
    commands = [
        "cd {project} && python -m pytest",
        "pytest --import-mode=importlib {project}/tests",
        "PYTHONPATH={project}:{project}/src python -c 'import tiny; assert tiny.answer() == 42'",
    ]
    assert "3 passed" in built.with_pytest(FROM_THE_WHEEL, commands).test().stdout
    assert (built.folder / "tiny" / "__init__.py").exists()


def test_an_import_from_anywhere_else_fails(built):
    built.with_test("echo 'answer = 42' > tiny.py && python -c 'import tiny'")
    assert "start/tiny.py, and not from the wheel" in built.fails()


def test_the_wheel_cannot_be_replaced(built):
    built.with_test("true", before="cp {wheel} . && pip install -q --force-reinstall --no-index *.whl")
    assert "has been replaced by tiny from file:" in built.fails()


def test_from_takes_the_wheel_programs_and_versions_of_that_run(built, tmp_path):
    built.with_test("{build}/bin/check", requires=["iniconfig==2.0.0"]).test()
    download = shutil.move(built.wheelhouse, tmp_path / "download")
    # As a CI service's artifacts do.
    (download / "artifacts" / "cp312-rocm6.3" / "bin" / "check").chmod(0o644)
    built.with_test("{build}/bin/check", requires=["iniconfig"])
    built.run("run", "test-cp312-rocm6.3", "--engine", "none", "--from", download)
    assert built.record["requirements"] == ["iniconfig==2.0.0"]


def test_from_takes_no_versions_from_an_earlier_run_here(built, tmp_path):
    download = shutil.copytree(built.wheelhouse, tmp_path / "download")
    for version in ("2.0.0", "2.1.0"):
        built.with_test("true", requires=[f"iniconfig=={version}"]).test("--from", download)
        assert built.record["requirements"] == [f"iniconfig=={version}"]


@pytest.mark.parametrize("has_record", [True, False])
def test_from_a_folder_without_the_wheel_fails_although_an_old_one_is_here(built, tmp_path, has_record):
    manifest = {"wheels": list(built.records.values()) if has_record else []}
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert "holds no wheel for cp312-rocm6.3" in built.with_test("true").fails("--from", tmp_path)


def test_the_host_builder_works_offline_and_asks_no_server(tiny, toolchain, tmp_path):
    """The portable toolchain stands in for an installed ROCm."""
    with Cache() as cache, socket.create_server(("127.0.0.1", 0)) as proxy:
        path = [python_prefix("3.12", cache) / "bin", toolchain.env["PATH"]]
        env = {"PATH": os.pathsep.join(map(str, path)), "ROCM_PATH": runtime_root(cache)}
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        env |= dict.fromkeys(("https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"), address)
        env |= {"no_proxy": "", "NO_PROXY": "", "ROCWHEEL_CACHE_DIR": tmp_path / "cache"}
        env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": folder_of_wheels(tmp_path / "wheels")}
        test = {"command": "python -c 'import helper, tiny'", "requires": ["helper"], "gpu": "none"}
        done = tiny.matrix(builder="host", test=test).run("run", "test-cp312-rocm6.3", env=env, timeout=120)
        assert "1 of 1 commands succeeded" in done.stdout
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def folder_of_wheels(folder):
    folder.mkdir()
    info = "helper-1.dist-info"
    with zipfile.ZipFile(folder / "helper-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("helper.py", "")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: helper\nVersion: 1\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    return folder
