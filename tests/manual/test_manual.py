"""The manual's links lead somewhere, and its matrix files are accepted."""

import re

import pytest
import yaml

from orchestrator import __version__
from orchestrator.matrix.loading import load_plan
from tests.manual.pages import PAGES, blocks
from tests.support.tools import REPOSITORY

AROUND = {"matrix": {"python": ["3.12"], "rocm": ["7.2"]}, "gpu-targets": ["gfx942"]}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)$", re.sub(r"(?ms)^```.*?^```", "", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_to_a_section_leads_to_a_heading(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text())
    for file, section in links:
        assert section in anchors(page.parent / (file or page.name)), f"{file}#{section}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"{page.relative_to(REPOSITORY)})" not in readme] == []


def test_the_changelog_begins_with_this_version():
    assert re.findall(r"(?m)^## (\S+)", (REPOSITORY / "CHANGELOG.md").read_text())[0] == __version__


def test_the_architecture_names_each_folder_and_only_files_that_exist():
    text, package = (REPOSITORY / "docs" / "architecture.md").read_text(), REPOSITORY / "orchestrator"
    folders = [file.parent.name for file in package.glob("*/__init__.py")]
    assert [name for name in folders if f"`{name}/`" not in text] == []
    named = re.findall(r"`([\w/]+/\w+\.py)`", text)
    assert [
        name for name in named if not (package / name).exists() and not (REPOSITORY / name).exists()
    ] == []


def test_ci_runs_the_readmes_test_command():
    [command] = [block.strip() for _, block in blocks(PAGES[0], "sh") if "-s tests" in block]
    assert command in (REPOSITORY / ".ci" / "run").read_text()


@pytest.mark.parametrize(
    "example",
    [
        pytest.param(block, id=f"{page.name}-{number}")
        for page in PAGES
        # Its examples are run, and held to their output, in tests/matrix/.
        if page.name != "matrix.md"
        for number, (_, block) in enumerate(blocks(page, "yaml"))
    ],
)
def test_each_matrix_example_loads(example, tmp_path):
    """One that shows only some keys is completed with a matrix and targets."""
    path = tmp_path / "rocwheel.yaml"
    missing = {key: value for key, value in AROUND.items() if key not in yaml.safe_load(example)}
    path.write_text(example + (yaml.safe_dump(missing) if missing else ""))
    assert load_plan(path).cells
