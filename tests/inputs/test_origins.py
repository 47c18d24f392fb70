"""`test` and `publish` take only wheels that the checkout would give again."""

import json
import shutil

import pytest

from tests.support.projects import KERNEL, TINY, Project

CELL = "cp312-rocm6.3"
JOBS = {"test": {"gpu": "none", "command": "python -c 'import tiny'"}, "publish": {"index": "site"}}
TEST = ("test", "--engine", "none")

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("origins") / "project").write(TINY).matrix(**JOBS).commit()
    project.run("run", f"test-{CELL}", "--engine", "none")
    return project


@pytest.fixture
def project(pristine, tmp_path):
    """A clean commit with its tested wheel, moved to another place."""
    return Project(shutil.copytree(pristine.folder, tmp_path / "my project"))


def said(done):
    return " ".join(done.stderr.split())


def commit_an_edit(project):
    project.write({"kernel.hip": f"{KERNEL}// edited\n"}).git("commit", "-qam", "An edit")


@pytest.mark.parametrize("command", [TEST, ("publish", "--upload")])
def test_a_wheel_of_an_earlier_commit_is_refused_and_nothing_is_lost(project, command):
    records = project.records
    commit_an_edit(project)
    text = said(project.run(*command, status=1))
    assert f"it was built from commit {records[CELL]['built_with']['commit'][:12]}" in text
    assert "Build again with `rocwheel build" in text
    assert project.records == records
    assert not (project.folder / "site").exists()


def test_an_edit_is_named_and_so_is_the_command_for_these_folders(project):
    project.wheelhouse.rename(project.folder / "my wheels")
    (project.folder / "rocwheel.yaml").rename(project.folder / "stable.yaml")
    project.write({"tiny/new.py": ""})
    text = said(project.run(*TEST, "-m", "stable.yaml", "-o", "my wheels", status=1))
    assert "tiny/new.py" in text
    assert f"`rocwheel build --only {CELL} -m stable.yaml -o 'my wheels'`" in text
    assert "add `--from 'my wheels'`" in text
    project.run(*TEST, "-m", "stable.yaml", "-o", "my wheels", "--from", "my wheels")


def test_only_a_setting_that_can_change_the_wheel_outdates_it(project):
    project.matrix(build={"timeout-minutes": 9}, audit={"max-size": "1 GiB"}, **JOBS)
    assert "warning" not in said(project.run("publish"))
    project.matrix(build={"env": {"TINY_FLAGS": "-DANSWER=1"}}, **JOBS)
    assert "built with another `build.env`" in said(project.run("publish", status=1))


def test_an_index_among_the_sources_outdates_nothing(project):
    project.run("publish", "--upload")
    assert "already there" in project.run("publish", "--upload").stdout
    project.write({"site/pk/templates/index.html": ""})
    assert "site/pk/templates/index.html" in said(project.run("publish", status=1))


def test_wheels_that_are_given_are_taken_with_a_warning(project):
    project.wheelhouse.rename(project.folder / "artifacts")
    assert "warning" not in said(project.run("run", "publish", "--from", "artifacts"))
    commit_an_edit(project)
    for command in (TEST, ("run", "publish")):
        assert f"warning: The wheel of {CELL} does not match" in said(
            project.run(*command, "--from", "artifacts")
        )


def test_a_manifest_without_digests_is_said_to_be_unchecked(project):
    record = project.records[CELL]
    del record["origin"], record["matrix_file"]
    project.write({"wheelhouse/manifest.json": json.dumps({"version": 1, "wheels": [record]})})
    for command in (TEST, ("publish",)):
        assert "warning: Unchecked against the checkout" in said(project.run(*command))


def test_a_build_with_an_untracked_file_is_published_only_on_request(project):
    project.write({"tiny/scratch.py": ""}).matrix(publish={"index": "site"}).git("commit", "-qam", "No tests")
    project.build()
    assert "uncommitted changes: tiny/scratch.py" in said(project.run("publish", "--upload", status=1))
    project.run("publish", "--upload", "--allow-dirty")
    assert list(project.folder.glob("site/*/*/*.whl"))


@pytest.mark.parametrize("command", [("build", "--engine", "none"), TEST, ("publish",)])
def test_another_matrix_file_neither_replaces_nor_uses_the_wheels(project, command):
    records = project.records
    shutil.copy(project.folder / "rocwheel.yaml", project.folder / "nightly.yaml")
    text = said(project.run(*command, "-m", "nightly.yaml", status=1))
    assert f"holds {CELL} of another matrix file, rocwheel.yaml" in text
    assert project.records == records
    assert project.wheels
