"""Reads a project's CMake files without running them, and tells which commands a Linux build skips."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from orchestrator.inputs.gpu_code.cmake_conditions import decide, expanded

_TOKEN = re.compile(r'#\[(=*)\[.*?\]\1\]|#[^\n]*|"(?:\\.|[^"\\])*"|[()]|[^\s()"#]+', re.DOTALL)
# rocwheel gives these to every build, so a list that is only their default does not count.
TARGET_LISTS = ("CMAKE_HIP_ARCHITECTURES", "GPU_TARGETS", "AMDGPU_TARGETS")
_ON_LINUX = {
    **dict.fromkeys(("UNIX", "LINUX"), "1"),
    **dict.fromkeys(("WIN32", "MSVC", "MINGW", "CYGWIN", "APPLE", "IOS", "ANDROID", "EMSCRIPTEN"), ""),
    **dict.fromkeys(TARGET_LISTS, "gfx"),
    "CMAKE_SYSTEM_NAME": "Linux",
}
_BLOCKS = ("if", "foreach", "while", "function", "macro")


@dataclass(frozen=True)
class Command:
    name: str
    """In lower case."""
    words: tuple[str, ...]
    """As they are written, with their quotes."""

    @property
    def values(self) -> list[str]:
        return [word.strip('"') for word in self.words]

    def __str__(self) -> str:
        return f"{self.name}({' '.join(self.words)})"


@dataclass
class Configuration:
    """What a run of CMake would do. A command whose condition is not known counts as one that runs."""

    reached: list[Command] = field(default_factory=list)
    """The commands that run in the top file, and in the files that it names."""
    elsewhere: list[Command] = field(default_factory=list)
    """Those of other files, which may be reached through a name that is computed."""
    skipped: list[Command] = field(default_factory=list)
    skipped_folders: set[PurePosixPath] = field(default_factory=set)

    @property
    def running(self) -> list[Command]:
        return [*self.reached, *self.elsewhere]

    def skips(self, file: str) -> bool:
        return not self.skipped_folders.isdisjoint(PurePosixPath(file).parents)


def is_cmake_file(name: str) -> bool:
    return name.endswith(("CMakeLists.txt", ".cmake"))


def configure(scripts: Mapping[str, str], definitions: Mapping[str, str]) -> Configuration:
    """`scripts` has each file's text by its path, and `definitions` the values of the -D options."""
    run = _Run(scripts, definitions)
    lists = [name for name in scripts if name.endswith("CMakeLists.txt")]
    lists.sort(key=lambda name: name.count("/"))
    for name in lists:
        if name.count("/") == lists[0].count("/"):
            run.read(name, PurePosixPath(name).parent, True, run.result.reached)
    for name in lists:
        if not run.result.skips(name):
            run.read(name, PurePosixPath(name).parent, None, run.result.elsewhere)
    return run.result


@dataclass
class _Block:
    """In each of these, None means that it is not known."""

    runs: bool | None
    has_taken_a_branch: bool | None = False
    undefined: str = ""
    """In `if(NOT DEFINED name)`, that name. What the branch gives it is a default, as `option` does."""

    def enter_branch(self, condition: bool | None) -> None:
        if self.has_taken_a_branch or condition is False:
            self.runs = False
            return
        self.runs = condition if self.has_taken_a_branch is False else None
        self.has_taken_a_branch = condition


class _Run:
    def __init__(self, scripts: Mapping[str, str], definitions: Mapping[str, str]) -> None:
        self.result = Configuration()
        self._unread = {name: text for name, text in scripts.items() if is_cmake_file(name)}
        self._variables = {**_ON_LINUX, **definitions}
        self._entered: set[PurePosixPath] = set()

    def read(self, file: str, folder: PurePosixPath, runs: bool | None, into: list[Command]) -> None:
        blocks = [_Block(runs)]
        for command in commands_in(self._unread.pop(file, "")):
            if self._changes_blocks(command, blocks):
                continue
            states = [block.runs for block in blocks]
            if False in states:
                self._skip(command, folder)
                continue
            is_certain = None not in states
            into.append(command)
            self._assign(command, is_certain, blocks[-1].undefined)
            for other_file, other_folder in self._files_named_by(command, folder):
                self.read(other_file, other_folder, is_certain or None, into)

    def _changes_blocks(self, command: Command, blocks: list[_Block]) -> bool:
        if command.name in _BLOCKS:
            blocks.append(_Block(runs=None))
        if len(blocks) == 1:
            return False
        if command.name in ("if", "elseif"):
            blocks[-1].enter_branch(decide(command.words, self._variables))
            blocks[-1].undefined = command.words[-1] if command.words[:-1] == ("NOT", "DEFINED") else ""
        elif command.name == "else":
            blocks[-1].undefined = ""
            blocks[-1].enter_branch(True)
        elif command.name.startswith("end") and command.name[3:] in _BLOCKS:
            blocks.pop()
        else:
            return False
        return True

    def _skip(self, command: Command, folder: PurePosixPath) -> None:
        self.result.skipped.append(command)
        if command.name == "add_subdirectory" and command.words:
            below = _resolved(folder, command.values[0])
            if below not in self._entered:
                self.result.skipped_folders.add(below)

    def _assign(self, command: Command, is_certain: bool, undefined: str) -> None:
        match command.name, command.words:
            case "option", [name, _, value, *_]:
                is_default = True
            case "option", [name, *_]:
                value, is_default = "OFF", True
            case "set", [name, value] if name == undefined:
                is_default = True
            case "set", [name, value, *rest]:
                is_default = "CACHE" in rest and not {"FORCE", "INTERNAL"} & set(rest)
            case "list" | "string", [_, name, *_]:
                value, is_default = "${unknown}", False
            case _:
                return
        if name in TARGET_LISTS or (is_default and name in self._variables):
            return
        text = expanded(value, self._variables)
        if text is not None and (is_certain or is_default):
            self._variables[name] = text
        elif text != self._variables.get(name):
            self._variables.pop(name, None)

    def _files_named_by(self, command: Command, folder: PurePosixPath) -> list[tuple[str, PurePosixPath]]:
        """Each with the folder that its relative paths start at."""
        if command.name == "add_subdirectory" and command.words:
            below = _resolved(folder, command.values[0])
            self._entered.add(below)
            self.result.skipped_folders.discard(below)
            return [(str(below / "CMakeLists.txt"), below)]
        if command.name == "include" and command.words:
            wanted = PurePosixPath(command.values[0]).name.removesuffix(".cmake") + ".cmake"
            return [(file, folder) for file in self._unread if PurePosixPath(file).name == wanted]
        return []


def _resolved(folder: PurePosixPath, path: str) -> PurePosixPath:
    path = re.sub(r"^\$\{(CMAKE_CURRENT_(SOURCE|LIST)|CMAKE_SOURCE|PROJECT_SOURCE)_DIR\}/", "", path)
    return PurePosixPath(os.path.normpath(folder / path))


def commands_in(text: str) -> Iterator[Command]:
    name, depth = "", 0
    words: list[str] = []
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token.startswith("#"):
            continue
        if depth == 0:
            if token == "(":
                depth, words = 1, []
            else:
                name = token.lower()
            continue
        depth += {"(": 1, ")": -1}.get(token, 0)
        if depth:
            words.append(token)
        else:
            yield Command(name, tuple(words))
