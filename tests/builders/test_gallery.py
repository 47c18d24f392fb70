"""The gallery's files are in order. `nox -s gallery` builds them, which takes too long for a test."""

import pytest

from gallery.projects import GALLERY, projects
from orchestrator.builders.choice import builder_type
from orchestrator.matrix.loading import load_plan
from tests.support.tools import REPOSITORY


def test_each_folder_has_a_pinned_sdist():
    assert {path.parent.name for path in GALLERY.glob("*/rocwheel.yaml")} == set(projects())


@pytest.mark.parametrize("name", projects())
def test_its_matrix_is_accepted_and_runs_its_tests(name):
    plan = load_plan(GALLERY / name / "rocwheel.yaml")
    for cell in plan.cells:
        builder_type(cell.settings.builder).check(cell, plan)
    assert any(job.stage == "test" for job in plan.jobs) == projects()[name].has_tests


@pytest.mark.parametrize("name", projects())
def test_the_manual_lists_its_version(name):
    assert f"{name}/rocwheel.yaml) {projects()[name].version}" in (REPOSITORY / "docs/gallery.md").read_text()
