"""A generated workflow, under act, releases twice to the stand-in for GitHub with the real rocwheel."""

import re

import pytest

from tests.ci.github import run_on_github
from tests.ci.services import tag
from tests.ci.support import Repository
from tests.publish.printed import add_to_index, follow
from tests.publish.releases import PYTHON
from tests.publish.standin_github import TOKEN, standing_in_for_github
from tests.support.projects import TINY, Project

pytestmark = pytest.mark.slow


def printed_by_publish(log):
    return "\n".join(re.findall(r"(?m)^\[\S+/publish *\] +\| ?(.*)", log))


def test_pip_and_uv_install_both_releases_as_the_job_printed(tmp_path):
    project = Project(tmp_path / "tiny").write(TINY)
    project.matrix([PYTHON], publish={"github": True}, ci={"github": {}, "cache": False})
    project.commit().run("generate")
    add_to_index(tmp_path / "pypi", "tiny", "2.0", "no ROCm")
    printed = {}
    with standing_in_for_github(tmp_path / "github") as github:
        github.are_releases_immutable = github.are_builds_instant = True
        for version in ("1.0", "1.1"):
            project.write({name: text.replace("1.0", version) for name, text in TINY.items()}).commit()
            github.push_tag(f"v{version}")
            github.permissions = Repository(project.folder).github["jobs"]["publish"]["permissions"]
            outcome = run_on_github(
                Repository(project.folder),
                tag(f"v{version}"),
                tmp_path / f"run-{version}",
                real=True,
                env={"ROCWHEEL_ENGINE": "none", "GITHUB_API_URL": github.variables["GITHUB_API_URL"]},
                secrets={"GITHUB_TOKEN": TOKEN},
            )
            assert outcome.passed, outcome.log
            printed[version] = printed_by_publish(outcome.log)
        assert [release["tag_name"] for release in github.releases] == ["v1.1", "v1.0"]
        for version, text in printed.items():
            for installer in ("pip", "uv"):
                installed = follow(installer, text, tmp_path / "pypi", tmp_path / f"{installer} {version}")
                assert installed == {f"tiny-{version}+rocm6.3"}
