"""Changes that outdate a wheel although no file among its sources changes."""

import pytest

from orchestrator.inputs.origins import Origins
from orchestrator.matrix.loading import load_plan
from tests.support.projects import Project as Checkout


@pytest.fixture
def checkout(project):
    return Checkout(project.folder).write({"pyproject.toml": '[project]\ndynamic = ["version"]\n'})


def build(project, version):
    """Fill the wheelhouse, and tie its wheels to the checkout as a build does."""
    project.build(version)
    origins = Origins(load_plan(project.file), project.wheelhouse)
    for record in project.wheelhouse.read().wheels:
        record.origin = origins.of(record.cell)
        project.wheelhouse.commit(record, {record.path: project.wheel(record.cell)})
    assert "would be published" in project.publish()


def test_a_tag_after_the_build_outdates_a_version_from_git(project, checkout):
    checkout.commit()
    build(project, "1.1.dev3")
    checkout.git("tag", "v1.1")
    assert "git now describes the checkout as v1.1" in project.refused()


def test_a_patch_outside_the_sources_counts(project, checkout, tmp_path):
    (tmp_path / "fix.patch").write_text("one")
    project.configure(publish={"index": "site"}, patches=["../fix.patch"])
    checkout.commit()
    build(project, "1.0")
    (tmp_path / "fix.patch").write_text("two")
    assert "built with another `patches`" in project.refused()
