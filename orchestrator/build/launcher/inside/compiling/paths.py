"""Keeps the paths that differ between cells and between machines out of objects and keys.

A call has one working folder and one set of variables. It asks for the folders once for each header.
"""

import os
from functools import cache

from .command import FORCED_INCLUDES, PREFIX_MAPS, SEARCH_OPTIONS, Argument, Command
from .jobs import Job

_WORKING_FOLDER_OPTIONS = ("-fdebug-compilation-dir=", "-fcoverage-compilation-dir=")
# No path holds these characters.
_CELL, _OF_THE_MACHINE = "\0", "\1"


@cache
def cell_folders() -> tuple[str, ...]:
    return tuple(filter(None, os.environ.get("ROCWHEEL_CELL", "").split(":")))


@cache
def within_cell(path: str) -> str | None:
    """Return the path from the cell's folder on, or None for a file outside the cell."""
    path = os.path.abspath(path)
    for folder in cell_folders():
        if path.startswith(folder + "/"):
            return path[len(folder) + 1 :]
    return None


def is_of_the_project(path: str) -> bool:
    """Tell whether it is a source or a product of the build, and not the builder's or the venv's."""
    inside = within_cell(path)
    return inside is not None and not inside.startswith("env/")


def working_folder_as_linked() -> str:
    """Return the working folder as arguments name it. Under the engine `none`, that is through a link.

    ccache makes a path relative to either, and only the matching one gives the same text in every cell.
    """
    inside = within_cell(os.getcwd())
    if inside is None:
        return os.getcwd()
    return f"{cell_folders()[0]}/{inside}"


@cache
def mapped_folders() -> tuple[str, ...]:
    """Return the folders that an object names as ".". The most specific come last."""
    folders = cell_folders()
    if within_cell(os.getcwd()):
        folders += (os.getcwd(), working_folder_as_linked())
    return tuple(dict.fromkeys(folders))


@cache
def machine_folders() -> list[tuple[str, str]]:
    """Return the folders that differ between machines, each with the name that an object gives it."""
    pairs = [line.partition("=") for line in os.environ.get("ROCWHEEL_PREFIXES", "").splitlines()]
    return [(old, new) for old, _, new in pairs]


def prefix_maps() -> list[str]:
    """Return the options that keep the cell's and the machine's paths out of an object."""
    pairs = [*machine_folders(), *((folder, ".") for folder in mapped_folders())]
    return [f"-ffile-prefix-map={old}={new}" for old, new in pairs]


def without_own_paths(job: Job) -> Job:
    """Leave out the launcher's prefix maps, and the working folder that they map away."""
    pairs = [option.partition("=")[2] for option in prefix_maps()]
    unwanted = [kind + pair for kind in PREFIX_MAPS for pair in pairs]
    if within_cell(os.getcwd()):
        unwanted += [option + folder for option in _WORKING_FOLDER_OPTIONS for folder in mapped_folders()]
    return job.without_words(*unwanted)


def as_mapped(text: bytes) -> bytes:
    """Return the text with the cell's and the machine's paths as an object names them."""
    for folder in reversed(mapped_folders()):
        text = text.replace(os.fsencode(folder + "/"), b"./")
    for old, new in _longest_first(machine_folders()):
        text = text.replace(os.fsencode(old), os.fsencode(new))
    return text


def for_any_cell(text: str) -> str:
    """Put marks in place of the cell's and the machine's folders. `on_this_machine` undoes that."""
    for folder in cell_folders():
        text = text.replace(folder, _CELL)
    return for_any_machine(text)


def for_any_machine(text: str) -> str:
    for old, new in _longest_first(machine_folders()):
        text = text.replace(old, f"{_OF_THE_MACHINE}{new}{_OF_THE_MACHINE}")
    return text


def names_the_machine(text: str) -> bool:
    """Return whether the text holds a folder outside the cell that another machine has elsewhere."""
    return _OF_THE_MACHINE in for_any_cell(text)


def on_this_machine(text: str) -> str:
    if _OF_THE_MACHINE in text:
        for old, new in machine_folders():
            text = text.replace(f"{_OF_THE_MACHINE}{new}{_OF_THE_MACHINE}", old)
    if _CELL in text:
        text = text.replace(_CELL, cell_folders()[-1])
    return text


def _longest_first(pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    return sorted(pairs, key=lambda pair: -len(pair[0]))


def with_relative_paths(command: Command) -> Command:
    """Name the source and the headers from the working folder, so that each cell's command is the same."""
    if within_cell(os.getcwd()) is None:
        return command
    arguments = []
    for argument in command.arguments:
        option, path = argument.split((*SEARCH_OPTIONS, *FORCED_INCLUDES))
        if argument.language:
            arguments.append(Argument([_relative(argument.text)], argument.language))
        elif option and _relative(path) != path:
            arguments.append(Argument([option, _relative(path)]))
        else:
            arguments.append(argument)
    return Command(command.compiler, arguments)


def _relative(path: str) -> str:
    inside = within_cell(path)
    if inside is None or not os.path.isabs(path):
        return path
    relative = os.path.relpath(f"{cell_folders()[-1]}/{inside}")
    # After a link, ".." leads elsewhere than the text suggests.
    if ".." in path and os.path.realpath(relative) != os.path.realpath(path):
        return path
    if relative.startswith(("-", "@", "=")):
        return f"./{relative}"
    return relative
