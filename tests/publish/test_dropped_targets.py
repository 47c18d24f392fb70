"""A release that loses a GPU says so before it uploads."""

import re
import shutil

import pytest

from orchestrator.publish import pages
from orchestrator.wheel.formats.metadata import WheelName
from tests.publish.releases import CELL

PAGE = "rocm6.4/demo-ext/index.html"


def release(project, version, targets, *arguments, rocm=("6.4",)):
    project.configure(rocm=rocm, gpu_targets=targets, publish={"index": "site"})
    project.build(version, gpu_targets=targets)
    return " ".join(project.publish(*arguments).split())


def dropped_in(printed):
    return re.findall(r"drops (.*?), which", printed)


@pytest.mark.parametrize(
    ("before", "now", "dropped"),
    [
        (["gfx90a", "gfx942"], ["gfx942"], ["gfx90a"]),
        (["gfx942"], ["gfx90a", "gfx942"], []),
        (["gfx1100"], ["gfx11-generic"], []),
        (["gfx9-4-generic"], ["gfx942"], ["gfx950"]),
        (["gfx90a"], ["gfx90a:xnack-"], ["gfx90a"]),
        (["gfx90a"], ["gfx90a:xnack+", "gfx90a:xnack-"], []),
    ],
)
def test_what_counts_is_whether_the_gpu_still_has_code(project, before, now, dropped):
    release(project, "1.0", before, "--upload")
    assert dropped_in(release(project, "1.1", now)) == dropped


def test_it_is_said_before_the_upload_and_only_once(project):
    release(project, "1.0", ["gfx90a", "gfx942"], "--upload")
    printed = release(project, "1.1", ["gfx942"], "--upload")
    assert printed.index("drops gfx90a") < printed.index("Publish demo_ext")
    assert dropped_in(release(project, "1.2", ["gfx942"])) == []


def test_a_fix_to_an_old_version_is_held_against_that_one(project):
    release(project, "1.0", ["gfx942"], "--upload")
    release(project, "2.0", ["gfx942", "gfx950"], "--upload")
    assert dropped_in(release(project, "1.0.1", ["gfx942"])) == []


def test_a_new_label_is_held_against_the_one_that_it_replaces(project):
    release(project, "1.0", ["gfx906", "gfx942"], "--upload")
    assert dropped_in(release(project, "1.1", ["gfx942"], rocm=["10.0"])) == ["gfx906"]


@pytest.mark.slow
@pytest.mark.parametrize("destination", ["index", "pypi"])
def test_where_no_link_names_the_targets_the_last_wheel_is_read(project, site, hipjpeg_wheel, destination):
    name = WheelName.parse(hipjpeg_wheel.name)
    folder = site.folder / "rocm6.4" / name.project
    folder.mkdir(parents=True)
    shutil.copy(hipjpeg_wheel, folder)
    (folder / "index.html").write_bytes(pages.render("old", [pages.Link(hipjpeg_wheel.name)]))
    (folder.parent / "index.html").write_bytes(pages.render("old", [pages.Link(f"{name.project}/")]))
    settings = {"index": str(site.folder), "pypi": {"url": site.url, "index": f"{site.url}/rocm6.4"}}
    project.configure(rocm=["6.4"], gpu_targets=["gfx1030"], publish={destination: settings[destination]})
    project.build("99", name=name.project, gpu_targets=["gfx1030"])
    assert "gfx90a" in dropped_in(" ".join(project.publish("--only", CELL).split()))[0]
    (folder / hipjpeg_wheel.name).unlink()
    assert "Not checked: whether a GPU target was dropped" in project.publish()
