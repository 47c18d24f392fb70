"""Writes docs/reference/commands.md from the commands' own help: `nox -s reference`."""

import click

from orchestrator.cli import COMMANDS, rocwheel
from orchestrator.support import files
from orchestrator.support.resources import PACKAGE

PAGE = PACKAGE.parent / "docs" / "reference" / "commands.md"

_HEADING = """\
# Commands and options

<!-- Written by `nox -s reference`, from the commands in orchestrator/cli/. -->

This is what `rocwheel COMMAND --help` prints.
[Another page](running.md) has the exit statuses and variables.
"""


def page_text() -> str:
    root = click.Context(rocwheel, info_name="rocwheel", terminal_width=100, **rocwheel.context_settings)
    sections = [_HEADING]
    for name in COMMANDS:
        command = rocwheel.get_command(root, name)
        assert command is not None
        help_text = command.get_help(click.Context(command, parent=root, info_name=name))
        sections.append(f"## `{name}`\n\n```text\n{help_text}\n```\n")
    return "\n".join(sections)


if __name__ == "__main__":
    files.write_text(PAGE, page_text())
