"""The one list of secret values, which everything that prints or logs passes its text through."""

import json
import os
import re
from collections.abc import Callable, Iterator
from urllib.parse import quote, unquote

MASK = "***"

# Credentials end at the last @ before the host, as for pip, because a user name may be an e-mail address.
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s@]+(?:@[^/\s@\"',?#|]+)*(?=@)")
# Shorter values would mask ordinary words and numbers all over a log.
_SHORTEST = 4
# A shorter value may be a symbol's name, and masking that would break the program.
_SHORTEST_IN_A_PROGRAM = 8
_SHORTEST_UNMISTAKABLE = 16
_secrets: list[str] = []
_quoted_forms: list[re.Pattern[str]] = []
# What Python, JSON, bash, URLs and XML put in place of one character that is not a letter or a digit.
_ESCAPE = r"%[0-9A-Fa-f]{2}|&#?\w{2,8};|\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8}|[0-7]{3}|[abefnrtvE])"
_ESCAPES_FOR_ONE_CHARACTER = 16
# Programs shorten, wrap and compare long values, so this much of a secret is masked by itself.
_SHORTEST_PIECE = 12
# A piece with neither a digit nor a capital is likely a word or a host, which other text has too.
_UNLIKE_A_WORD = re.compile("[0-9A-Z]")
# What pytest, reprlib and unittest put in place of the middle of a long value.
_CUT = re.compile(r"\.\.\.|…|\[\d+ chars\]")
_CUT_AT_THE_END = re.compile(rf"(?:{_CUT.pattern})\Z")
_LONGEST_CUT = 20


def register(value: str) -> list[str]:
    """Mask `value` from now on. Return the spellings that were new, for a CI service to mask too."""
    lines = {line.strip() for line in value.splitlines()}
    spellings = set(lines)
    for line in lines:
        spellings |= {
            quote(os.fsencode(line), safe=""),
            json.dumps(line)[1:-1],
            repr(os.fsencode(line))[2:-1],
        }
    new = sorted(text for text in spellings if len(text) >= _SHORTEST and text not in _secrets)
    _secrets.extend(new)
    for line in lines.intersection(new):
        if len(re.findall("[A-Za-z0-9]", line)) >= _SHORTEST and not re.fullmatch(r"[\w.-]+", line, re.ASCII):
            _quoted_forms.append(_pattern_for_quoted_forms(line))
    return new


def _pattern_for_quoted_forms(secret: str) -> re.Pattern[str]:
    """Return a pattern for the secret after any quoting, even several times over.

    Quoting leaves letters and digits alone. Between them may stand the secret's other characters, their
    escapes, quotes and backslashes.
    """
    parts = re.findall(r"([A-Za-z0-9]+)([^A-Za-z0-9]*)", secret)
    pattern = ""
    for number, (word, gap) in enumerate(parts, 1):
        pattern += word
        if number < len(parts):
            characters = re.escape(gap + "\\'\"$+")
            pattern += f"(?:{_ESCAPE}|[{characters}]){{1,{_ESCAPES_FOR_ONE_CHARACTER * len(gap)}}}"
    return re.compile(pattern)


def url_secrets(text: str) -> list[str]:
    """Return the password, or else the lone token, of each URL in `text`."""
    spellings = []
    for credentials in _URL_CREDENTIALS.findall(text):
        secret = credentials.split(":", 1)[-1]
        spellings += [secret, unquote(secret)]
    return spellings


def without_credentials(text: str) -> str:
    return re.sub(_URL_CREDENTIALS.pattern + "@", "", text)


def has_secrets() -> bool:
    return bool(_secrets)


def redact(text: str) -> str:
    """Return text for a log or a message, without secrets and without the credentials of any address."""
    return _URL_CREDENTIALS.sub(MASK, _replace_secrets(text, lambda _: MASK))


def blanked(content: bytes) -> bytes:
    """Return a file's content with a star for each byte of a secret, so that all offsets stay valid."""
    is_binary = b"\0" in content

    def stars(piece: str) -> str:
        if is_binary and len(piece) < _SHORTEST_IN_A_PROGRAM:
            return piece
        return "*" * len(os.fsencode(piece))

    return os.fsencode(_replace_secrets(os.fsdecode(content), stars))


def unmistakable_secrets() -> list[bytes]:
    """Return the secrets that no file holds by chance. TLS libraries hold the lines that frame a key."""
    long_ones = (secret for secret in _secrets if len(secret) >= _SHORTEST_UNMISTAKABLE)
    return [os.fsencode(secret) for secret in long_ones if not secret.startswith("-----")]


def _replace_secrets(text: str, replacement: Callable[[str], str]) -> str:
    parts, done = [], 0
    for start, end in _places_of_secrets(text):
        parts += [text[done:start], replacement(text[start:end])]
        done = end
    return "".join([*parts, text[done:]])


def _places_of_secrets(text: str) -> list[tuple[int, int]]:
    """Return the start and the end of each stretch that must be masked, in order and without overlaps."""
    places: list[tuple[int, int]] = []
    for secret in _secrets:
        places += _pieces_of(secret, text)
    for pattern in _quoted_forms:
        places += [found.span() for found in pattern.finditer(text)]
    merged: list[tuple[int, int]] = []
    for start, end in sorted(places):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged


def _pieces_of(secret: str, text: str) -> Iterator[tuple[int, int]]:
    """Yield where the text has the whole secret, a long piece of it, or an end of it beside a cut."""
    last = len(secret) - _SHORTEST
    # Every such piece holds one of these probes whole, and Python finds a fixed string quickly.
    for offset in {*range(0, last, _SHORTEST_PIECE - _SHORTEST + 1), last}:
        probe = secret[offset : offset + _SHORTEST]
        at = text.find(probe)
        while at >= 0:
            before = _shared_length(secret[:offset][::-1], text[max(at - offset, 0) : at][::-1])
            after = _shared_length(secret[offset:], text[at : at + len(secret)])
            if _gives_away(secret, text, at - before, at + after):
                yield at - before, at + after
            at = text.find(probe, at + 1)


def _shared_length(one: str, other: str) -> int:
    length = 0
    while length < min(len(one), len(other)) and one[length] == other[length]:
        length += 1
    return length


def _gives_away(secret: str, text: str, start: int, end: int) -> bool:
    piece = text[start:end]
    if piece == secret or (len(piece) >= _SHORTEST_PIECE and _UNLIKE_A_WORD.search(piece)):
        return True
    if secret.startswith(piece) and _CUT.match(text, end):
        return True
    return secret.endswith(piece) and bool(_CUT_AT_THE_END.search(text, max(start - _LONGEST_CUT, 0), start))
