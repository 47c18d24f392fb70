"""Finds out whether a source means the same if the headers to precompile are read before all else.

The preprocessor is asked for the source as it is, and with those headers first. Only system headers may
then give other lines, because they are written to work in any order. Python.h, for one, changes some of the
C library's declarations if it comes first.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import takewhile

from .digests import bytes_digest
from .jobs import Job
from .paths import is_of_the_project, within_cell
from .processes import Output, read, run

_MARKER = re.compile(rb'\n# \d+ "(.*)"([ \d]*)(?=\n)')
_MACRO = re.compile(rb"#(?:define|undef) (\w+)")
_LINE_OF_A_MACRO = re.compile(rb"\n#(?:define|undef) .*")


class Piece:
    """Lines of the preprocessor's output that come from one file."""

    def __init__(self, path: bytes, flags: bytes, text: bytes) -> None:
        self.path, self.text = _normalised(path), text
        self.origin = path + flags
        self.is_entered, self.is_resumed, self._is_system_header = _meaning_of(flags)

    @property
    def is_of_the_system(self) -> bool:
        """Tell whether it is a system header. CMake calls torch's that too, but those lie in the cell."""
        return self._is_system_header and within_cell(self.path) is None


@cache
def _normalised(path: bytes) -> str:
    return os.path.normpath(os.fsdecode(path))


@cache
def _meaning_of(flags: bytes) -> tuple[bool, bool, bool]:
    return b"1" in flags, b"2" in flags, b"3" in flags


def _code_in(texts: Iterable[bytes]) -> bytes:
    return _LINE_OF_A_MACRO.sub(b"", b"".join(texts))


def pieces_of(output: bytes) -> list[Piece]:
    fields = _MARKER.split(b"\n" + output)
    return list(map(Piece, fields[1::3], fields[2::3], fields[3::3]))


def preprocessed(job: Job) -> list[Piece]:
    """Return nothing if the preprocessor fails."""
    output = Output()
    if run(job.plus("-E", "-dD").words, output=output) != 0:
        return []
    return pieces_of(read(output.stdout))


def up_to_the_end_of(header: str, pieces: list[Piece]) -> list[Piece]:
    """Return the pieces that the preprocessor has written when it first leaves this file."""
    depth, header = 0, os.path.normpath(header)
    for position, piece in enumerate(pieces):
        if depth or piece.path == header:
            depth += piece.is_entered - piece.is_resumed
            if depth == 0 and piece.is_resumed:
                return pieces[:position]
    return pieces


class Headers:
    """The headers to precompile, with all that they include."""

    def __init__(self, pieces: list[Piece], includers: set[str]) -> None:
        """`pieces` end with the last of them. `includers` are the files that only lead to them."""
        entered = {piece.path for piece in pieces if piece.is_entered} - includers
        self.files = sorted(filter(os.path.isfile, entered))
        own = [piece for piece in pieces if piece.path in entered and not piece.path.startswith("<")]
        self.output_digest = bytes_digest(b"".join(piece.origin + piece.text for piece in own))
        self.code = _code_in(piece.text for piece in own if not piece.is_of_the_system)

    def mentioned(self, macros: Iterable[bytes]) -> set[bytes]:
        """Return those of the macros whose names stand anywhere in the files."""
        wanted = set(macros)
        found: set[bytes] = set()
        for path in self.files:
            if found == wanted:
                break
            text = read(path)
            found.update(name for name in wanted - found if name in text and _has_word(name, text))
        return found


def _has_word(word: bytes, text: bytes) -> bool:
    return bool(re.search(rb"\b%s\b" % re.escape(word), text))


def headers_of_stub(stub: str, pieces: list[Piece]) -> Headers:
    return Headers(up_to_the_end_of(stub, pieces), {os.path.normpath(stub)})


def headers_if_already_first(paths: list[str], as_it_is: list[Piece]) -> Headers | None:
    """Return None unless the source begins with one library's header, so that nothing is to be compared."""
    if len(paths) > 1 or is_of_the_project(paths[0]):
        return None
    pieces, header = up_to_the_end_of(paths[0], as_it_is), os.path.normpath(paths[0])
    before = [piece.path for piece in takewhile(lambda piece: piece.path != header, pieces)]
    # The compiler's pseudo files, such as <command line>, end where the source begins.
    includers = set(takewhile(lambda path: not path.startswith("<"), reversed(before)))
    if not all(map(_is_the_projects_file, includers)):
        return None
    return Headers(pieces, includers)


def why_the_project_comes_first(headers: Headers, paths: list[str], as_it_is: list[Piece]) -> str:
    """Return "" if nothing of the project's matters to the headers, which it includes by these paths."""
    files = set(headers.files)
    pieces = max((up_to_the_end_of(path, as_it_is) for path in paths), key=len)
    earlier = [
        piece.text for piece in pieces if piece.path not in files and _is_the_projects_file(piece.path)
    ]
    if _code_in(earlier).strip():
        return "the project's own code comes before the header"
    if macros := headers.mentioned(_MACRO.findall(b"".join(earlier))):
        return f"{os.fsdecode(min(macros))} is set before the header"
    return ""


def _is_the_projects_file(path: str) -> bool:
    # The compiler's pseudo files have relative names too.
    return is_of_the_project(path) and os.path.isfile(path)


def why_the_code_changes(headers: Headers, as_it_is: list[Piece], hoisted: list[Piece]) -> str:
    files = set(headers.files)
    reads_more = not files <= {piece.path for piece in as_it_is}
    if reads_more or not _have_the_same_lines(_texts(as_it_is, files), _texts(hoisted, files)):
        return "the code is not the same with the header first"
    return ""


def _texts(pieces: list[Piece], precompiled: set[str]) -> Counter[bytes]:
    free_to_differ = {piece.path for piece in pieces if piece.is_of_the_system} & precompiled
    return Counter(piece.text for piece in pieces if piece.path not in free_to_differ)


def _have_the_same_lines(one: Counter[bytes], other: Counter[bytes]) -> bool:
    """Compare them in any order. Most pieces are on both sides, and need not be taken apart."""
    sides = []
    for texts in (one - other, other - one):
        lines = map(bytes.strip, _code_in(texts.elements()).splitlines())
        sides.append(sorted(filter(None, lines)))
    return sides[0] == sides[1]
