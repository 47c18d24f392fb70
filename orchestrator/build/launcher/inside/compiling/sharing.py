"""Decides which of a build's sources a shard compiles. All shards must come to the same answers.

A wrong answer costs only time, because the final build compiles whatever no shard has left for it.
"""

import marshal
import os
import time
import zlib

from .command import Command
from .digests import digest_of
from .journal import is_configure_check
from .paths import within_cell
from .processes import read
from .unit_id import stable_name

# These lie in the folder that ROCWHEEL_SHARD_FOLDER names.
OBJECTS = "objects"
SHARES = "shares"
"""Has a line `NAME SHARD` for each compile whose time is known."""
NEEDED = "needed"
"""Has the names of the compiles whose host code the build runs, or `EVERYTHING`."""
EVERYTHING = "everything"
# This lies in the folder that ROCWHEEL_SCOUT names, beside the scout's own `NEEDED`.
CALLS = "calls"

_LARGEST_TRIAL_BYTES = 2000


def name_of(command: Command, product: str) -> str:
    """Return a name for this compile that is the same for each Python, each machine and each commit."""
    return digest_of(stable_name(command.source), stable_name(product))[:16]


def is_in_a_shard() -> bool:
    return "ROCWHEEL_SHARD" in os.environ and _works_in_the_cell()


def is_in_a_scout() -> bool:
    return "ROCWHEEL_SCOUT" in os.environ and _works_in_the_cell()


def put_off_in_a_scout(command: Command, product: str) -> bool:
    """Note a scout's compile for ahead.py. Return False if it must run now."""
    if not is_in_a_scout() or _only_tries_the_compiler(command):
        return False
    path = f"{os.environ['ROCWHEEL_SCOUT']}/{CALLS}/{time.time_ns()}-{os.urandom(4).hex()}"
    with open(path, "wb") as stream:
        marshal.dump((os.getcwd(), dict(os.environ), command.words, product), stream)
    return True


def falls_to_another_shard(command: Command, product: str) -> bool:
    if not is_in_a_shard() or _only_tries_the_compiler(command):
        return False
    own, count = map(int, os.environ["ROCWHEEL_SHARD"].split("/"))
    _, is_known, rest = _text_of(SHARES).partition(f"{name_of(command, product)} ")
    if is_known:
        return int(rest.partition("\n")[0]) != own
    return _stable_number(command.source, product) % count + 1 != own


def is_host_code_needed(name: str) -> bool:
    needed = _text_of(NEEDED)
    return name in needed or EVERYTHING in needed


def path_of(file: str) -> str:
    if file == NEEDED and "ROCWHEEL_SCOUT" in os.environ:
        return f"{os.environ['ROCWHEEL_SCOUT']}/{file}"
    return f"{os.environ['ROCWHEEL_SHARD_FOLDER']}/{file}"


def _works_in_the_cell() -> bool:
    # An installer builds a package in its own cache, which a placeholder must not enter.
    return within_cell(f"{os.getcwd()}/file") is not None


def _text_of(file: str) -> str:
    return read(path_of(file)).decode()


def _only_tries_the_compiler(command: Command) -> bool:
    """Tell whether this may be a test of what the compiler can do. Its result steers the build."""
    if is_configure_check(command) or not os.path.isfile(command.source):
        return True
    return os.path.getsize(command.source) < _LARGEST_TRIAL_BYTES and b"main" in read(command.source)


def _stable_number(source: str, product: str) -> int:
    """Number a folder's sources in the order of their names, from a start that its name decides.

    So each shard gets as many as the next, and sources with like names, which cost alike, are spread.
    """
    folder, file = os.path.split(os.path.abspath(source))
    ending = os.path.splitext(file)[1]
    position = sum(name < file and name.endswith(ending) for name in os.listdir(folder))
    source_folder, source_name = os.path.split(stable_name(source))
    object_folder, object_name = os.path.split(stable_name(product))
    # One source can give many objects, each with other macros.
    variant = object_name.replace(source_name.removesuffix(ending), "", 1)
    return position + zlib.crc32(os.fsencode(f"{source_folder} {ending} {object_folder} {variant}"))
