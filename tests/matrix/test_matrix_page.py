"""The reference has the models' keys, and the examples in its matrix.md do what it shows."""

import re
import shlex

import pytest

from orchestrator.matrix.reference import PAGE, page_text
from orchestrator.matrix.schema import matrix_schema
from tests.support.tools import REPOSITORY

GUIDE = (REPOSITORY / "docs" / "reference" / "matrix.md").read_text()


def examples():
    """Each command with its output, and the matrix file that stands last before it."""
    matrix = ""
    for language, text in re.findall(r"^```(yaml|console)\n(.*?)^```", GUIDE, re.M | re.S):
        if language == "yaml":
            matrix = text
        else:
            yield matrix, *text.removeprefix("$ rocwheel ").split("\n", 1)


def test_the_keys_are_current():
    assert PAGE.read_text() == page_text(), "Run `nox -s reference`."


def test_every_key_is_explained():
    schema, page = matrix_schema(), page_text()
    sections = [schema, *(each for name, each in schema["definitions"].items() if name[0].isupper())]
    for name, key in (item for section in sections for item in section["properties"].items()):
        assert name == "when" or f"| {key['description']} |" in page.replace(r"\|", "|"), name


@pytest.mark.parametrize(("matrix", "command", "shown"), list(examples()), ids=lambda text: text[:12])
def test_an_example_prints_what_is_shown(tiny, matrix, command, shown):
    tiny.write({"rocwheel.yaml": matrix})
    done = tiny.run(*shlex.split(command), status=2 if shown.startswith("error: ") else 0)
    assert done.stdout + done.stderr == shown


def test_the_example_of_commands_builds(tiny):
    [matrix] = re.findall(r"^## Commands\n.*?```yaml\n(.*?)```", GUIDE, re.M | re.S)
    tiny.write({"rocwheel.yaml": matrix}).build()
    assert "\nonly for the oldest Python\n" in (tiny.wheelhouse / "logs/cp312-rocm6.3.log").read_text()
    assert len(tiny.wheels) == 1
