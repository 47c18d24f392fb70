"""Writes the schema file, and docs/reference/keys.md, from the models: `nox -s reference`."""

from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from orchestrator.matrix.model import Section, first_section_in
from orchestrator.matrix.schema import SCHEMA_FILE, Document, fields_of, schema_text
from orchestrator.support import files
from orchestrator.support.resources import PACKAGE

PAGE = PACKAGE.parent / "docs" / "reference" / "keys.md"

_HEADING = """\
# Keys of the matrix file

<!-- Written by `nox -s reference`, from the models in orchestrator/matrix/. -->

[The matrix file](matrix.md) explains axes, conditions, overrides and placeholders.
"""
_SCALARS = {str: "text", bool: "true or false", int: "whole number", float: "number"}
_FIRST = ("version", "name", "project", "matrix", "gpu-targets", "builder")


def page_text() -> str:
    places: dict[type[Section], list[str]] = {}
    _find_places(Document, "", places)
    shown: dict[tuple[str, ...], str] = {}
    parts = [_HEADING]
    for section, paths in places.items():
        title = ", ".join(f"`{path}`" for path in paths) if section is not Document else "Top level"
        inherits = section is not Document and bool(fields_of(section.__mro__[1]))
        rows = [_row(name, field) for name, field in _ordered(section)]
        shared = []
        if inherits:
            for row in rows:
                first_place = shown.setdefault(row, paths[0])
                if first_place != paths[0]:
                    shared.append(row)
        lines = [f"## {title}", ""]
        if shared:
            lines += [f"As under `{shown[shared[0]]}`: {', '.join(row[0] for row in shared)}. Its own:", ""]
        lines += ["| key | value | default | meaning |", "|---|---|---|---|"]
        lines += (f"| {' | '.join(row)} |" for row in rows if row not in shared)
        parts.append("\n".join(lines) + "\n")
    return "\n".join(parts)


def _ordered(section: type[Section]) -> list[tuple[str, FieldInfo]]:
    fields = fields_of(section)
    first = _FIRST if section is Document else ()
    return [(name, fields[name]) for name in dict.fromkeys([*first, *fields])]


def _find_places(section: type[Section], path: str, places: dict[type[Section], list[str]]) -> None:
    if section in places:
        places[section].append(path)
        return
    places[section] = [path]
    for name, field in _ordered(section):
        inner = first_section_in(field.annotation)
        if inner and name != "overrides":
            by_name = ".NAME" if get_origin(field.annotation) is dict else ""
            _find_places(inner, f"{path}.{name}{by_name}".lstrip("."), places)


def _row(name: str, field: FieldInfo) -> tuple[str, ...]:
    kinds = " or ".join(dict.fromkeys(_kinds(field.annotation)))
    kind = "size" if name.endswith("-size") else kinds
    return f"`{name}`", kind, _default(field), (field.description or "").replace("|", r"\|")


def _kinds(annotation: Any) -> Iterator[str]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        yield from _kinds(arguments[0])
    elif origin in (Union, UnionType):
        for each in arguments:
            if each is not NoneType:
                yield from _kinds(each)
    elif origin is Literal:
        yield ", ".join(f"`{str(each).lower()}`" for each in arguments)
    else:
        yield "list" if origin is tuple else _SCALARS.get(annotation, "mapping")


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default_factory or field.default in (None, (), ""):
        return ""
    if isinstance(field.default, bool):
        return f"`{str(field.default).lower()}`"
    if isinstance(field.default, tuple):
        return f"`{' '.join(field.default)}`"
    return f"`{field.default}`"


if __name__ == "__main__":
    files.write_text(SCHEMA_FILE, schema_text())
    files.write_text(PAGE, page_text())
