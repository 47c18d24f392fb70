"""Notes the compiles of a trial build. Such a build runs as a shard to which no source falls."""

import json
import os

from . import sharing
from .command import DEPENDENCY_OPTIONS, Command
from .journal import is_configure_check
from .paths import within_cell
from .processes import Output, read, run

# These lie in the folder that ROCWHEEL_TRIAL names.
CALLS = "calls.jsonl"
"""Has a line for each compile, in the form of an entry of compile_commands.json."""
HEADERS = "headers"
"""If this file exists, it gets the headers that each source includes, also the missing ones."""


def note(command: Command) -> None:
    if command.has("-E", "-M", "-MM", "-###", "-fsyntax-only") or _only_tries_the_compiler(command):
        return
    _append(CALLS, json.dumps({"directory": os.getcwd(), "arguments": command.words}).encode())
    if os.path.exists(_path_of(HEADERS)):
        listing = command.without("-o", *DEPENDENCY_OPTIONS).without_exactly("-c").plus("-M", "-MG")
        if any(source.language == "hip" for source in command.sources):
            listing = listing.plus("--cuda-host-only")
        output = Output()
        run(listing.words, output=output)
        _append(HEADERS, read(output.stdout))


def _only_tries_the_compiler(command: Command) -> bool:
    if is_configure_check(command):
        return True
    is_the_projects = (within_cell(command.source) or "").startswith("src/")
    return not is_the_projects and not sharing.falls_to_another_shard(command, command.output)


def _path_of(file: str) -> str:
    return f"{os.environ['ROCWHEEL_TRIAL']}/{file}"


def _append(file: str, line: bytes) -> None:
    with open(_path_of(file), "ab", buffering=0) as stream:
        stream.write(line + b"\n")
