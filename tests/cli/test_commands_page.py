"""The manual's pages on the command line, against the command line."""

import re

from orchestrator.cli import COMMANDS, reference
from tests.support.tools import REPOSITORY

PAGE = (REPOSITORY / "docs" / "reference" / "running.md").read_text()


def rows_under(heading):
    section = PAGE.partition(f"# {heading}\n")[2].partition("\n#")[0]
    return [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| `")]


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.page_text(), "Run `nox -s reference`."


def test_the_reference_has_every_command():
    assert re.findall(r"^Usage: rocwheel (\w+)", reference.page_text(), re.M) == list(COMMANDS)


def test_it_lists_every_variable_that_rocwheel_reads_from_its_caller():
    modules = [path for path in (REPOSITORY / "orchestrator").rglob("*.py") if "inside" not in path.parts]
    code = "".join(path.read_text() for path in modules)
    read = set(re.findall(r'(?:environ\.get\(|envvar=|VARIABLE = )"(ROCWHEEL_\w+)', code))
    shown = {row[0].strip("`") for row in rows_under("Environment variables")}
    assert read == {name for name in shown if name.startswith("ROCWHEEL_")}
