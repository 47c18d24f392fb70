"""Two releases to a storage that has no lock."""

import pytest

from orchestrator.matrix.loading import load_plan
from orchestrator.publish.index_pages import IndexPages
from orchestrator.publish.pages import Link
from orchestrator.publish.release import checked_release
from orchestrator.publish.storage import Folder
from orchestrator.support.errors import WorkError
from tests.publish.releases import CELL

PAGE = "rocm6.4/demo-ext/index.html"


class SlowStorage:
    """Other things happen between the start of one write and its arrival."""

    def __init__(self, folder, slow_write, meanwhile):
        self.folder, self.writes_before, self.meanwhile = folder, slow_write, meanwhile

    def put(self, source, path):
        if self.writes_before == 0:
            self.meanwhile()
        self.writes_before -= 1
        self.folder.put(source, path)


@pytest.fixture
def release(project):
    """Lists one wheel of a version, as a run with `copy` does once the wheel is stored."""

    def list_wheel(version, label="rocm6.4", writer=None, note=""):
        cell = CELL.replace("rocm6.4", label)
        project.build(version, only=[cell], note=note)
        plan = load_plan(project.file).only([cell])
        [wheel] = checked_release(plan, project.wheelhouse, plan.publish, None)
        pages = IndexPages("site", Folder(project.index), writer or Folder(project.index))
        pages.add({wheel: Link(f"{wheel.name}#sha256={wheel.sha256}")}, is_alone=False)
        pages.write_front_page(None)

    return list_wheel


@pytest.mark.parametrize("slow_write", range(7))
def test_whichever_write_arrives_late_no_release_is_lost(project, release, monkeypatch, slow_write):
    # A web address cannot list its folders.
    monkeypatch.setattr(Folder, "folders", lambda _: [])

    def others():
        release("1.1")
        release("1.2")
        release("1.3", "rocm10.0")

    release("1.0", writer=SlowStorage(Folder(project.index), slow_write, others))
    front_page = (project.index / "index.html").read_text()
    for version in ("1.0+rocm6.4", "1.1+rocm6.4", "1.2+rocm6.4", "1.3+rocm10.0"):
        assert f"demo-ext=={version}" in front_page
    assert (project.index / PAGE).read_text().count("<a ") == 3


def test_of_two_wheels_with_one_name_one_fails(project, release):
    slow = SlowStorage(Folder(project.index), 0, lambda: release("1.0", note=" rebuilt"))
    with pytest.raises(WorkError, match="Another run has just published"):
        release("1.0", writer=slow)


def test_a_link_that_was_taken_out_by_hand_stays_out(project, release):
    release("1.0")
    lines = (project.index / PAGE).read_text().splitlines()
    (project.index / PAGE).write_text("\n".join(line for line in lines if "-1.0" not in line))
    release("1.1")
    assert "-1.0" not in (project.index / PAGE).read_text()
