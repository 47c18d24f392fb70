"""Reads the options that a trial build has shown: CMake's, Meson's, and the variables that it has read."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

Kind = Literal["variable", "cmake", "meson"]

_CACHE_ENTRY = re.compile(r"^((?://.*\n)*)([\w.+-]+):([A-Z]+)=(.*)", re.MULTILINE)


@dataclass(frozen=True)
class Option:
    kind: Kind
    name: str
    value: str
    is_boolean: bool = False
    choices: tuple[str, ...] = ()
    """The values that it offers. For a variable, they are the texts that its value was compared with."""
    description: str = ""


def cmake_options(cache_file: Path) -> Iterator[Option]:
    """Read CMakeCache.txt. CMake's file API gives no cache after a failure, when it is needed most."""
    entries = _CACHE_ENTRY.findall(cache_file.read_text(errors="replace"))
    values = {name: value for _, name, _, value in entries}
    for comment, name, kind, value in entries:
        if kind not in ("INTERNAL", "STATIC"):
            choices = tuple(filter(None, values.get(f"{name}-STRINGS", "").split(";")))
            description = "".join(line.removeprefix("//") for line in comment.splitlines())
            yield Option("cmake", name, value, kind == "BOOL", choices, description.replace("\\n", " "))


def meson_options(introspection: str) -> Iterator[Option]:
    """`introspection` is what `meson introspect --buildoptions` prints."""
    for entry in json.loads(introspection):
        if entry["section"] == "user":
            is_boolean, value = entry["type"] == "boolean", entry["value"]
            choices = ("true", "false") if is_boolean else tuple(entry.get("choices", ()))
            text = ",".join(value) if isinstance(value, list) else str(value)
            yield Option("meson", entry["name"], text, is_boolean, choices, entry["description"])


def variables_read(notes: Path) -> list[Option]:
    found: dict[str, Option] = {}
    for line in notes.read_text().splitlines():
        name, value, compared = json.loads(line)
        option = found.setdefault(name, Option("variable", name, value))
        if compared and compared not in option.choices:
            found[name] = replace(option, choices=(*option.choices, compared))
    return list(found.values())
