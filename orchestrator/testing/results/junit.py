"""JUnit XML, in the form that pytest writes and CI services read."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from orchestrator.support import files
from orchestrator.support.errors import RocwheelError
from orchestrator.support.redact import redact
from orchestrator.testing.results.cases import Case, CommandRun

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def write_junit(
    path: Path,
    job_id: str,
    commands: Sequence[CommandRun],
    failure: RocwheelError | None,
    properties: Mapping[str, str],
) -> None:
    """Write the file. A failed job always gets a failed case, so that no reader takes it for green."""
    named = []
    for command in commands:
        named += [(*_names(case.id), case) for case in command.tests if case.status != "deselected"]
    named += [("command", command.own.id, command.own) for command in commands if not command.runs]
    if failure and not any(case.status == "failed" for _, _, case in named):
        text = "\n".join(filter(None, [failure.output, failure.hint]))
        named.append(("rocwheel", job_id, Case(job_id, "failed", message=failure.cause, text=text)))
    cases = [case for _, _, case in named]
    root = Element("testsuites")
    suite = _add(
        root,
        "testsuite",
        name=job_id,
        tests=len(cases),
        failures=sum(case.status == "failed" for case in cases),
        errors=0,
        skipped=sum(case.status in ("skipped", "not run") for case in cases),
        time=f"{sum(command.own.seconds for command in commands):.3f}",
    )
    listed = _add(suite, "properties")
    for name, value in properties.items():
        _add(listed, "property", name=name, value=value)
    for group, name, case in named:
        element = _add(suite, "testcase", classname=group, name=name, time=f"{case.seconds:.3f}")
        if case.status != "passed":
            tag = "failure" if case.status == "failed" else "skipped"
            _add(element, tag, message=case.message or case.status).text = _clean(case.text)
    indent(root)
    files.write_text(path, f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n')


def _names(test_id: str) -> tuple[str, str]:
    place, bracket, parameters = test_id.partition("[")
    parts = place.split("::")
    parts[0] = parts[0].removesuffix(".py").replace("/", ".")
    return ".".join(parts[:-1]), parts[-1] + bracket + parameters


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    return SubElement(parent, tag, {name: _clean(str(value)) for name, value in attributes.items()})


def _clean(text: str) -> str:
    return _NOT_XML.sub("?", redact(text))
