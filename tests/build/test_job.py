"""Whole builds of small projects, with the real compiler and engine."""

import json
import os
import subprocess
import zipfile

import pytest

from orchestrator.support import files
from tests.support.projects import BACKEND, KERNEL, MODULE
from tests.support.tools import command_line, rocwheel

CELL = "cp312-rocm6.3"
SETUP_PY = """\
import os, subprocess
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class Build(build_ext):
    def build_extension(self, extension):
        flags = ["-nogpuinc", "-fPIC", "-DANSWER=42", *(f"-I{each}" for each in self.compiler.include_dirs)]
        self.mkpath(self.build_temp)
        extension.extra_objects = [f"{self.build_temp}/kernel.o"]
        subprocess.check_call(["hipcc", *flags, "-c", "kernel.hip", "-o", *extension.extra_objects])
        super().build_extension(extension)

rocm = {"libraries": ["amdhip64"], "library_dirs": [os.environ["ROCM_PATH"] + "/lib"]}
setup(name="tiny", packages=[], use_scm_version=True, cmdclass={"build_ext": Build},
      ext_modules=[Extension("tiny", ["module.c", "plain.cpp"], **rocm)])
"""


def making_library(soname, file_name):
    return f"echo 'int f(void) {{}}' | cc -w -x c - -shared -Wl,-soname,{soname} -o {{build}}/{file_name}"


def tree(folder):
    found = (path for path in folder.rglob("*") if "wheelhouse" not in path.parts)
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_size) for path in found}


def test_a_build_gives_a_checked_wheel_and_leaves_the_checkout_alone(tiny, engine):
    tiny.matrix(gpu_targets=["gfx90a:xnack-", "gfx942", "gfx11-generic"]).commit()
    before = tree(tiny.folder)
    done = tiny.build(engine=engine)
    [wheel], record = tiny.wheels, tiny.records[CELL]
    assert record["path"] == "rocm6.3/tiny-1.0+rocm6.3-cp312-cp312-manylinux_2_28_x86_64.whl"
    assert (record["status"], record["sha256"], wheel.stat().st_uid) == (
        "ok",
        files.sha256_of(wheel),
        os.getuid(),
    )
    assert record["built_with"]["commit"] == tiny.git("rev-parse", "HEAD")
    assert record["built_with"]["compiler"].startswith("clang version 19")
    assert (record["built_with"]["image"] is not None) == (engine == "docker")
    [report] = json.loads(rocwheel("audit", wheel, "--json").stdout)["wheels"]
    assert set(report["runs_on"]) == {"gfx90a:xnack-", "gfx942", "gfx11-generic"}
    assert "libamdhip64.so.6" in done.stdout
    assert tree(tiny.folder) == before


def test_the_users_commands_get_their_folders_variables_and_order(tiny, engine):
    build = {
        "env": {"NOTE": "{rocm} $HOME `id`", "CMAKE_ARGS": "-DMINE=1", "PATH": "/mine:$PATH"},
        "pass-env": ["PASSED", "UNSET"],
        "setup": "id -u > ~/setup.txt",
        "before": [
            "cd /",
            "cp ~/setup.txt tiny/; env > tiny/env.txt",
            {"run": "false", "when": {"python": "3.11"}},
        ],
        "command": [
            "python -c 'import backend; backend.build_wheel(\"{out}\")'",
            "cp /bin/sh {build}/program",
        ],
        "after": "python -m zipfile -l {wheel} > listing.txt",
        "artifacts": ["{build}/program", "*.txt"],
    }
    tiny.matrix(axes={"config": ["Release"]}, build=build)
    tiny.build(engine=engine, env={"PASSED": "yes", "NOT_PASSED": "no"})
    variables = dict(line.partition("=")[::2] for line in tiny.member("tiny/env.txt").splitlines())
    expected = {
        "NOTE": "6.3 $HOME `id`",
        "PASSED": "yes",
        "ROCWHEEL_AXIS_CONFIG": "Release",
        "FORCE_CUDA": "1",
    }
    expected |= dict.fromkeys(
        ["PYTORCH_ROCM_ARCH", "GPU_TARGETS", "AMDGPU_TARGETS", "CMAKE_HIP_ARCHITECTURES"], "gfx942"
    )
    assert expected.items() <= variables.items()
    assert variables["PATH"].split(":")[1] == "/mine"
    assert variables.keys().isdisjoint(["NOT_PASSED", "UNSET"])
    assert {"-DGPU_TARGETS=gfx942", "-DMINE=1"} <= set(variables["CMAKE_ARGS"].split())
    assert int(tiny.member("tiny/setup.txt")) == (0 if engine == "docker" else os.getuid())
    kept = tiny.wheelhouse / "artifacts" / f"{CELL}-Release"
    assert "tiny-1.0+rocm6.3.dist-info/RECORD" in (kept / "listing.txt").read_text()
    assert os.access(kept / "program", os.X_OK)


def test_setuptools_scm_finds_the_version_and_kernels_compile_once(tiny, engine):
    module = '#include <Python.h>\nstatic PyModuleDef d = {PyModuleDef_HEAD_INIT, "tiny"};\n'
    module += "PyMODINIT_FUNC PyInit_tiny(void) { return PyModule_Create(&d); }\n"
    pyproject = '[build-system]\nrequires = ["setuptools", "setuptools-scm"]\n'
    tiny.write(
        {"setup.py": SETUP_PY, "module.c": module, "plain.cpp": "int plain;", "pyproject.toml": pyproject}
    )
    tiny.matrix(["3.11", "3.12"]).commit().git("tag", "v2.5")
    done = tiny.build(engine=engine)
    assert [wheel.name.split("-")[1] for wheel in tiny.wheels] == ["2.5+rocm6.3"] * 2
    assert "compiler cache: 2 of 6 hit" in done.stdout
    assert any(each.startswith("setuptools==") for each in tiny.records[CELL]["built_with"]["requirements"])


@pytest.mark.parametrize(
    ("change", "settings", "expected"),
    [
        (
            {"kernel.hip": KERNEL + "#include <mpi.h>\n"},
            {},
            ["kernel.hip:5:10: fatal error", "`build.conda`"],
        ),
        (
            {},
            {"build": {"env": {"TINY_FLAGS": "-DANSWER=1 --offload-arch=gfx90a"}}},
            ["missing-target", "gfx942"],
        ),
        ({"kernel.hip": "int host_only;"}, {}, ["no-device-code"]),
        ({}, {"build": {"command": "true"}}, ["left no wheel"]),
        ({}, {"build": {"before": "false | cat"}}, ["`build.before` failed with status 1"]),
        ({}, {"audit": {"max-size": "1 kB"}}, ["too-large"]),
        ({}, {"build": {"after": "python -m zipfile -c {wheel} tiny"}}, ["bad-metadata"]),
        (
            {"tiny/__init__.py": MODULE + "import backend"},
            {},
            ["`import tiny` fails", "No module named 'backend'"],
        ),
        ({"tiny/__init__.py": "import os; os.abort()"}, {}, ["crashed with SIGABRT"]),
        (
            {"tiny/__init__.py": "import ctypes; ctypes.CDLL('libclang-cpp.so.19.1x')"},
            {},
            ["cannot open shared"],
        ),
        (
            {"kernel.hip": KERNEL + "int gone(); int f() { return gone(); }", "tiny/__init__.py": ""},
            {},
            ["undefined"],
        ),
        ({}, {"build": {"before": "sleep 600", "timeout-minutes": 0.1}}, ["`build.timeout-minutes`"]),
    ],
)
def test_a_broken_build_is_red_explained_and_leaves_no_wheel(tiny, change, settings, expected):
    done = tiny.write(change).matrix(**settings).build(status=1)
    assert [text for text in expected if text not in done.stderr] == []
    assert f"build --only {CELL} --engine none" in done.stderr
    assert (tiny.wheels, tiny.records[CELL]["status"]) == ([], "failed")


def test_a_library_that_needs_an_absent_part_of_rocm_is_reported_by_name(tiny):
    stub = making_library("librocblas.so.4", "librocblas.so")
    tiny.matrix(build={"before": stub, "env": {"TINY_FLAGS": "-DANSWER=1 -L{build} -lrocblas"}})
    assert "tiny/libtiny.so: needs librocblas.so.4" in tiny.build().stdout


def test_a_library_that_the_build_made_is_vendored_also_from_a_cached_compile(tiny, sealed):
    made = making_library("libmade.so", "libmade.so")
    build = {
        "before": made,
        "env": {"TINY_FLAGS": "-DANSWER=1 -L{build} -lmade", "LD_LIBRARY_PATH": "{build}"},
    }
    for label in ("one", "two"):
        tiny.write({".gitignore": "rocwheel.yaml"}).matrix(build=build, local_version=label)
        done = tiny.build(engine=sealed)
        assert "libmade-" in done.stdout
    assert "= compile" in done.stderr


def test_a_failed_cell_costs_the_others_nothing_and_its_old_wheel_goes(tiny):
    tiny.matrix(["3.11", "3.12"]).build()
    tiny.write({"backend.py": BACKEND + "assert sys.version_info >= (3, 12)\n"}).build(status=1)
    assert [wheel.name.split("-")[2] for wheel in tiny.wheels] == ["cp312"]
    assert [record["status"] for record in tiny.records.values()] == ["failed", "ok"]


@pytest.mark.parametrize("tag", ["cp311-abi3", "py3-none"])
def test_a_wheel_for_many_pythons_is_built_once_and_tried_on_each(tiny, tag):
    done = tiny.matrix(["3.12", "3.11"], build={"env": {"TINY_TAG": tag}}).build("--no-cache")
    assert len(tiny.wheels) == 1
    assert [record["status"] for record in tiny.records.values()] == ["ok", "ok"]
    assert (done.stderr.count("✓ compile"), done.stderr.count("✓ smoke")) == (1, 2)


def test_pythons_wait_for_the_first_unless_each_needed_its_own_wheel_last_time(tiny):
    def niceness_of_the_second(tag=None):
        env = {"TINY_TAG": tag} if tag else {}
        done = tiny.matrix(["3.11", "3.12"], build={"env": env}, smoke=False).build()
        with zipfile.ZipFile(tiny.wheelhouse / tiny.records[CELL]["path"]) as wheel:
            return int(wheel.read("tiny/nice.txt")) - os.nice(0), done.stderr.count("✓ compile")

    tiny.write({"backend.py": BACKEND + 'Path("tiny/nice.txt").write_text(str(os.nice(0)))\n'})
    assert niceness_of_the_second() == (0, 2)
    assert niceness_of_the_second()[0] > 0
    # The note is wrong now. That wastes a compile once, and the wheel is still the first Python's.
    assert niceness_of_the_second("cp311-abi3") == (0, 2)
    assert niceness_of_the_second("cp311-abi3") == (0, 1)


def test_two_different_wheels_with_one_name_are_refused(tiny):
    overrides = [{"when": {"python": "3.12"}, "build": {"env": {"TINY_FLAGS": "-DANSWER=7"}}}]
    tiny.matrix(["3.11", "3.12"], build={"env": {"TINY_TAG": "py3-none"}}, overrides=overrides)
    assert "different wheels with one name" in tiny.build(status=1).stderr


def test_auto_says_once_that_it_goes_without_docker(tiny, bwrap, tmp_path):
    no_engine = {"DOCKER_HOST": f"unix://{tmp_path}/absent.sock"}
    assert tiny.build(engine="auto", env=no_engine).stderr.count("under bubblewrap") == 1
    assert "No container engine answers" in tiny.build(engine="docker", env=no_engine, status=3).stderr
    tiny.matrix(builder={"image": "example.invalid/rocm"}).build(engine="auto", env=no_engine, status=3)


def test_a_container_without_a_network_still_gets_its_requirements(tiny, docker_client):
    tiny.matrix(
        build={"container": {"network": "none"}, "requires": ["six"], "before": "python -c 'import six'"}
    )
    tiny.build(engine="docker")
    assert any(each.startswith("six==") for each in tiny.records[CELL]["built_with"]["requirements"])


def test_the_users_commands_have_the_cells_own_pip_without_an_index(tiny, engine):
    tiny.matrix(build={"before": "pip --version > tiny/pip.txt"}).build(
        engine=engine, env={"PIP_NO_INDEX": "1"}
    )
    assert "/cp312/env/lib/python3.12/" in tiny.member("tiny/pip.txt")


def test_a_tag_newer_than_the_builders_glibc_is_smoke_tested_too(tiny, docker_client):
    tiny.matrix(platform="manylinux_2_34_x86_64").build(engine="docker")
    assert tiny.wheels[0].name.endswith("-manylinux_2_34_x86_64.whl")


def test_a_dry_run_shows_the_plan_and_touches_nothing(tiny, tmp_path):
    tiny.matrix(build={"before": "echo {rocm}"})
    done = tiny.run("run", "build-rocm6.3", "--dry-run", env={"ROCWHEEL_CACHE_DIR": tmp_path / "cache"})
    assert all(text in done.stdout for text in (CELL, "gfx942", "echo 6.3", "+rocm6.3"))
    assert (tiny.wheelhouse.exists(), (tmp_path / "cache").exists()) == (False, False)


def test_a_ci_job_folds_its_logs_and_writes_a_summary_in_which_text_stays_text(tiny, tmp_path):
    tiny.matrix(build={"before": "echo '::error::x'; echo '<script>##vso[task.complete]'; false"})
    service = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": tmp_path / "summary.md"}
    done = tiny.run("run", f"build-{CELL}", "--engine", "none", env=service, status=1)
    commands = {line.split("::")[1] for line in done.stderr.splitlines() if line.lstrip().startswith("::")}
    assert (commands, "##vso[" in done.stderr) == ({"group", "endgroup"}, False)
    summary = (tmp_path / "summary.md").read_text()
    assert f"rocwheel run build-{CELL}" in summary
    assert ("&lt;script&gt;" in summary, "<script>" in summary) == (True, False)


def test_the_job_shell_is_where_the_build_would_run(tiny, engine):
    typed = "ls; echo $GPU_TARGETS; python -V; exit 5\n"
    arguments = command_line("run", "build-rocm6.3", "--shell", "--engine", engine)
    done = subprocess.run(
        arguments, cwd=tiny.folder, input=typed, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 5, done.stderr
    assert all(text in done.stdout for text in ("kernel.hip", "gfx942", "Python 3.12"))
