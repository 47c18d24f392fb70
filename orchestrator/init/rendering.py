"""Writes a proposal as the text of a matrix file."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from orchestrator.ci.text import after_key, flow_list, scalar
from orchestrator.init.proposal import Proposal
from orchestrator.init.warnings import InitWarning
from orchestrator.matrix.schema import SCHEMA_FILE
from orchestrator.support.resources import shipped

_WIDTH = 110


def render(proposal: Proposal, warnings: Sequence[InitWarning], project: str) -> str:
    """`project` is the path from the matrix file's folder to the project's."""

    def checks(key: str) -> list[str]:
        lines = []
        for warning in warnings:
            if warning.key == key:
                lines += textwrap.wrap(f"Check: {_comment(warning.text)}", _WIDTH - 2, break_on_hyphens=False)
        return lines

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(shipped("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(scalar=scalar, flow_list=flow_list, section=_section, comment=_comment)
    template = environment.get_template("rocwheel.yaml.j2")
    return template.render(it=proposal, checks=checks, project=project, schema=SCHEMA_FILE.name)


def _comment(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)


def _section(settings: Mapping[str, Any], indent: int = 2) -> str:
    """The lines below a key. A list stays on one line where it fits."""
    lines = []
    for name, value in settings.items():
        start = f"{' ' * indent}{scalar(name)}:"
        if isinstance(value, Mapping):
            lines += [start, _section(value, indent + 2)]
        elif isinstance(value, list) and len(start + flow_list(value)) < _WIDTH:
            lines.append(f"{start} {flow_list(value)}")
        else:
            lines.append(start + after_key(value, indent))
    return "\n".join(lines)
