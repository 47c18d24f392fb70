"""Watches each Python of a trial build, which loads this file as `sitecustomize`. It must run on Python 3.8.

It notes the variables that the project's own code reads, and the texts that it compares them with.
It also keeps the folders that a backend removes, since those hold what CMake or Meson has configured.
"""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

FOLDER = Path(os.environ["ROCWHEEL_TRIAL"])
SOURCES = os.path.realpath(os.environ["ROCWHEEL_TRIAL_SOURCES"]) + "/"


def note(name: str, value: object, compared: object = None) -> None:
    texts = [each if isinstance(each, str) else "" for each in (name, value, compared)]
    with (FOLDER / "variables.jsonl").open("a") as stream:
        stream.write(json.dumps(texts) + "\n")


class WatchedText(str):
    variable = ""

    def __eq__(self, other: object) -> bool:
        note(self.variable, self, other)
        return str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        note(self.variable, self, other)
        return str.__ne__(self, other)

    __hash__ = str.__hash__

    def lower(self) -> Any:
        return watched(self.variable, str.lower(self))

    def upper(self) -> Any:
        return watched(self.variable, str.upper(self))

    def strip(self, characters: str | None = None) -> Any:
        return watched(self.variable, str.strip(self, characters))


def watched(name: str, value: object) -> object:
    if not isinstance(value, str):
        return value
    text = WatchedText(value)
    text.variable = name
    return text


def is_read_by_the_project() -> bool:
    frame = sys._getframe(2)
    if frame.f_globals.get("__name__") == "os" and frame.f_back:
        frame = frame.f_back
    # setuptools runs setup.py from a text, so its code has no file name.
    return os.path.realpath(frame.f_globals.get("__file__") or "/").startswith(SOURCES)


class WatchedEnvironment(os._Environ):  # type: ignore[type-arg]
    def __getitem__(self, name: str) -> Any:
        if not is_read_by_the_project():
            return super().__getitem__(name)
        note(name, super().get(name))
        return watched(name, super().__getitem__(name))

    def get(self, key: str, default: object = None) -> Any:
        value = super().get(key, default)
        if not is_read_by_the_project():
            return value
        note(key, value)
        return watched(key, value)

    def __contains__(self, name: object) -> bool:
        if is_read_by_the_project():
            note(str(name), super().get(name))
        return super().__contains__(name)


def keep_removed_folder(event: str, arguments: tuple[Any, ...]) -> None:
    """Move the folder away just before it is removed, and leave an empty one in its place."""
    if event != "shutil.rmtree":
        return
    path = Path(os.fsdecode(arguments[0]))
    if path.is_absolute() and path.is_dir() and not path.is_symlink():
        with suppress(OSError):
            path.rename(FOLDER / f"removed-{os.urandom(8).hex()}")
            path.mkdir()


os.environ.__class__ = WatchedEnvironment
sys.addaudithook(keep_removed_folder)
