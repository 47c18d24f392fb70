import json
import os
import shutil
import stat
from xml.etree import ElementTree

import pytest

from tests.gpu.standin_host import GFX942, GFX1100, StandInHost
from tests.support.projects import MODULE, TINY, Project
from tests.support.tools import lacking

JOB, CELL = "test-cp312-rocm6.3", "cp312-rocm6.3"
BUILD = {
    "before": "mkdir {build}/bin && cc check.c -o {build}/bin/check",
    "artifacts": ["{build}/bin"],
}
FILES = {
    **TINY,
    "tiny/__init__.py": f"import os\nif 'TINY_IMPORTS_TORCH' in os.environ:\n    import torch\n{MODULE}",
    "check.c": "int main(int count, char** words) { return count - 1; }\n",
}


class Built(Project):
    """`tiny` with its wheel in place."""

    def with_test(self, command, others=None, **settings):
        """Settings are the keys of `test`, with _ for -; `others` are top-level keys."""
        test = {"command": command, "gpu": "none"} | {k.replace("_", "-"): v for k, v in settings.items()}
        return self.matrix(build=BUILD, test=test, **(others or {}))

    def with_pytest(self, tests, command="pytest {project}/tests", **settings):
        self.write({"tests/test_tiny.py": f"import os, pytest, tiny\n{tests}\n"})
        return self.with_test(command, **{"requires": ["pytest"], **settings})

    def test(self, *arguments, engine="none", **options):
        return self.run("test", "--engine", engine, *arguments, **options)

    def fails(self, *arguments, status=1, **options):
        """What it said, after checking that neither the manifest nor the XML shows green."""
        done = self.test(*arguments, status=status, **options)
        assert self.record.get("status") != "passed"
        assert "failure" in self.cases.values()
        return done.stderr

    @property
    def record(self):
        return self.records.get(CELL, {}).get("tests", {}).get(JOB, {})

    @property
    def junit(self):
        return ElementTree.parse(self.wheelhouse / "test-results" / f"{JOB}.xml").find("testsuite")

    @property
    def cases(self):
        return {
            case.get("name"): next((inner.tag for inner in case), "passed")
            for case in self.junit.iter("testcase")
        }

    @property
    def log(self):
        return (self.wheelhouse / "logs" / f"{JOB}.log").read_text()

    def kept(self, name):
        return self.wheelhouse / "artifacts" / JOB / name


@pytest.fixture(scope="session")
def _built_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("testjobs")
    project = Project(folder / "tiny project").write(FILES).matrix(build=BUILD)
    project.build()
    # Each test writes sources of its own beside this one wheel, so the wheel is tied to none.
    records = [record | {"origin": None} for record in project.records.values()]
    project.write({"wheelhouse/manifest.json": json.dumps({"version": 1, "wheels": records})})
    return (folder / "tiny project").rename(folder / "pristine")


@pytest.fixture
def built(_built_once):
    """Always at one path, so that all tests share the project's downloads."""
    folder = shutil.copytree(_built_once, _built_once.with_name("tiny project"))
    yield Built(folder)
    shutil.rmtree(folder)


@pytest.fixture
def no_gpu(tmp_path):
    return StandInHost(tmp_path / "bare")


@pytest.fixture
def gpus(tmp_path):
    """The wheel has code for the first three."""
    return StandInHost(tmp_path / "host", GFX942, GFX942, GFX942, GFX1100)


@pytest.fixture
def device_nodes(gpus, docker_client):
    """Stand-ins that the engine can map: /dev/null's numbers, with groups that no image has."""
    if os.geteuid() != 0:
        lacking("root, to make stand-in device nodes")
    groups = {"kfd": 944, **{f"dri/renderD{128 + number}": 990 + number for number in range(4)}}
    for name, gid in groups.items():
        node = gpus.path(f"/dev/{name}")
        node.unlink()
        os.mknod(node, stat.S_IFCHR, os.makedev(1, 3))
        os.chown(node, 0, gid)
        node.chmod(0o660)
    return gpus
