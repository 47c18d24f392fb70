"""Makes digests of values and of files."""

import os
import time
from functools import cache
from hashlib import sha256

from . import notes
from .processes import read

# Raise this when a key changes its meaning.
_FORMAT = 4
_LARGE_FILE_BYTES = 4_000_000


def digest_of(*parts: object) -> str:
    """Return a digest of text and numbers, and of lists or tuples of them."""
    return bytes_digest(ascii((_FORMAT, parts)).encode())


def bytes_digest(data: bytes) -> str:
    return sha256(data).hexdigest()


@cache
def file_digest(path: str) -> str:
    """Return "" for a file that cannot be read. The parts of one call share each answer."""
    try:
        status = os.stat(path)
        if status.st_size < _LARGE_FILE_BYTES:
            return bytes_digest(read(path))
        return _digest_of_large_file(path, status)
    except OSError:
        return ""


def _digest_of_large_file(path: str, status: os.stat_result) -> str:
    """Read the file once, since a compiler can have 200 MB. No program can write it and keep its ctime."""
    name = digest_of(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    known = notes.load(name)
    if isinstance(known, str):
        return known
    has_settled = time.time() - status.st_ctime > 2
    digest = bytes_digest(read(path))
    if has_settled:
        notes.save(name, digest)
    return digest
