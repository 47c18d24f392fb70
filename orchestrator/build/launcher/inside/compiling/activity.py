"""Shows the host how many calls and compilers of a cell are at work, by one empty file for each."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .paths import cell_folders

FOLDER = "compiling"
CALL, COMPILER = "call", "compiler"


@contextmanager
def path_for(kind: str) -> Iterator[str]:
    """Yield the path of a mark that is not made yet. A step that comes from the cache never makes it."""
    if not cell_folders():
        yield os.devnull
        return
    path = f"{cell_folders()[0]}/{FOLDER}/{kind}-{os.urandom(8).hex()}"
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        yield path
    finally:
        with suppress(FileNotFoundError):
            os.remove(path)


@contextmanager
def marked(kind: str) -> Iterator[None]:
    with path_for(kind) as path, open(path, "wb"):
        yield


def count(cell: str, kind: str) -> int:
    try:
        return sum(name.startswith(f"{kind}-") for name in os.listdir(f"{cell}/{FOLDER}"))
    except FileNotFoundError:
        return 0
