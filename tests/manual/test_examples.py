"""Each command in a `console` block runs on the tutorial's project, and prints at least what is shown."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.manual.pages import PAGES, blocks
from tests.support.tools import REPOSITORY

pytestmark = pytest.mark.slow

TUTORIAL = REPOSITORY / "docs" / "tutorial.md"
HOW_TO = [page for page in PAGES if page.parent.name == "how-to" and blocks(page, "console")]


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(REPOSITORY / "examples" / "histogram", tmp_path / "histogram")


def tutorials_settings():
    [(_, text)] = blocks(TUTORIAL, "yaml")
    return yaml.safe_load(text)


def merged(earlier, later):
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return earlier | {key: merged(earlier.get(key), value) for key, value in later.items()}


def comparable(text):
    """Sizes change with the toolchain, and the width of a table's columns with them."""
    return " ".join(re.sub(r"[\d.]+ [kM]B", "SIZE", text).split())


def run_session(session, project):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for example in re.split(r"(?m)^\$ ", session)[1:]:
        command, *shown = example.splitlines()
        done = subprocess.run(["bash", "-c", f"{command} 2>&1"], cwd=project, env=env, stdout=subprocess.PIPE)
        printed = done.stdout.decode()
        assert done.returncode == any(line.startswith("error") for line in shown), printed
        assert [line for line in shown if comparable(line) not in comparable(printed)] == [], printed


def test_the_tutorial(project):
    for language, text in blocks(TUTORIAL, "yaml", "console"):
        if language == "console":
            run_session(text, project)
        else:
            assert yaml.safe_load((project / "rocwheel.yaml").read_text()) == yaml.safe_load(text)


@pytest.mark.parametrize("page", HOW_TO, ids=lambda page: page.name)
def test_a_how_to_page(page, project):
    """A page's settings are added to the tutorial's, without its tests, which need a GPU."""
    start = {key: value for key, value in tutorials_settings().items() if key != "test"}
    for language, text in blocks(page, "yaml", "console"):
        if language == "console":
            run_session(text, project)
        else:
            (project / "rocwheel.yaml").write_text(yaml.safe_dump(merged(start, yaml.safe_load(text))))


def test_no_other_page_has_commands_that_are_not_run():
    """Those of matrix.md are run in tests/matrix/."""
    others = [page.name for page in PAGES if page not in (TUTORIAL, *HOW_TO) and blocks(page, "console")]
    assert others == ["matrix.md"]
