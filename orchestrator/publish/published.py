"""A wheel that a destination lists already."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version
from pydantic import ValidationError

from orchestrator.publish import facts
from orchestrator.publish.facts import WheelFacts
from orchestrator.publish.pages import Link

Read = Callable[[Callable[[Iterator[bytes]], object]], object]


@dataclass(frozen=True)
class PublishedWheel:
    name: str
    project: str
    version: Version
    label: str
    requires_python: str
    facts: WheelFacts | None
    """None if something else listed it, such as an earlier rocwheel."""
    read: Read
    """Hands the file's bytes to a function."""


def published_wheel(link: Link, label: str, read: Read) -> PublishedWheel | None:
    """Return the wheel behind a link, or None for a yanked wheel and for any other file."""
    if "data-yanked" in link.attributes:
        return None
    try:
        project, version, _, _ = parse_wheel_filename(link.name)
    except InvalidWheelFilename:
        return None
    try:
        known = WheelFacts.model_validate_json(link.attributes.get(facts.ATTRIBUTE, ""))
    except ValidationError:
        known = None
    pythons = link.attributes.get("data-requires-python", "")
    return PublishedWheel(link.name, project, version, label, pythons, known, read)
