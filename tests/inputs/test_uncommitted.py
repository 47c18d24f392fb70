"""A build is a clean commit only if the files that it sees are those of the commit's tree."""

import pytest

from orchestrator.inputs.source import read_source
from orchestrator.inputs.uncommitted import uncommitted_files
from tests.support.projects import Project

ODD_NAME = 'a "näme"\\\n.txt'
FILES = {".gitignore": "*.log\n", "k.c": "int k;\n", "pk/__init__.py": "", ODD_NAME: "", "rocwheel.yaml": ""}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "my project").write(FILES).commit()


def uncommitted(project):
    matrix_file = project.folder / "rocwheel.yaml"
    return uncommitted_files(read_source(project.folder, [project.wheelhouse], matrix_file), [matrix_file])


def test_what_no_build_sees_leaves_a_commit_clean(project):
    manifest = '{"wheels": [{"cell": "c", "status": "failed"}]}'
    project.write({"a.log": "", "wheelhouse/logs/a": "", "env/pyvenv.cfg": "", "pk/__pycache__/a.pyc": ""})
    project.write({"nightly/manifest.json": manifest, "nightly/rocm7.2/a.whl": ""})
    assert uncommitted(project) == set()


@pytest.mark.parametrize("name", ["k.c", "pk/scratch.py", "pk/manifest.json", "rocwheel.yaml", ODD_NAME])
def test_an_edited_or_untracked_file_counts(project, name):
    project.write({name: "{}"})
    assert uncommitted(project) == {name}


@pytest.mark.parametrize("option", ["--assume-unchanged", "--skip-worktree"])
def test_a_change_that_git_status_passes_over_counts(project, option):
    project.git("update-index", option, "k.c", "pk/__init__.py")
    project.write({"k.c": "int local;\n"})
    (project.folder / "pk/__init__.py").unlink()
    assert project.git("status", "--porcelain") == ""
    assert uncommitted(project) == {"k.c", "pk/__init__.py"}


def test_a_committed_file_that_is_now_ignored_counts(project):
    project.git("rm", "--cached", "k.c")
    project.write({".git/info/exclude": "k.c\n"})
    assert uncommitted(project) == {"k.c"}


def test_a_changed_mode_counts_where_the_file_system_keeps_modes(project):
    (project.folder / "k.c").chmod(0o755)
    assert uncommitted(project) == {"k.c"}
    project.git("config", "core.filemode", "false")
    assert uncommitted(project) == set()


def test_a_link_counts_if_it_brings_in_a_file_from_outside(project, tmp_path):
    (tmp_path / "outside.h").touch()
    (project.folder / "outside.h").symlink_to("../outside.h")
    (project.folder / "inside.c").symlink_to("k.c")
    project.commit()
    assert uncommitted(project) == {"outside.h"}


def test_line_endings_that_git_converts_do_not_count(project):
    project.write({".gitattributes": "*.c text eol=crlf\n"}).commit()
    (project.folder / "k.c").write_bytes(b"int k;\r\n")
    assert uncommitted(project) == set()


def test_lines_that_a_filter_hides_from_git_count(project):
    project.git("config", "filter.local.clean", "sed /LOCAL/d")
    project.write({".gitattributes": "*.c filter=local\n"}).commit()
    project.write({"k.c": "int k;\nint LOCAL;\n"}).git("add", "k.c")
    assert project.git("status", "--porcelain") == ""
    assert uncommitted(project) == {"k.c"}


def test_a_submodule_is_held_to_the_commit_that_its_parent_names(project, tmp_path):
    library = Project(tmp_path / "library").write({"a.h": "1", "b.h": ""}).commit()
    project.git("submodule", "add", library.folder, "library")
    project.git("config", "submodule.library.ignore", "all")
    project.commit()
    assert uncommitted(project) == set()
    Project(project.folder / "library").write({"a.h": "2"}).commit().write({"c.h": ""})
    assert uncommitted(project) == {"library/a.h", "library/c.h"}


def test_before_the_first_commit_every_file_counts(tmp_path):
    project = Project(tmp_path).write(FILES)
    project.git("init", "-q")
    assert uncommitted(project) == set(FILES)
