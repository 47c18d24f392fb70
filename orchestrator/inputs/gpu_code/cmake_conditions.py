"""Decides a condition of CMake's `if`, as far as the known variables allow.

Every function here returns None for "not known".
"""

import re
from collections.abc import Mapping, Sequence

_FALSE = re.compile(r"0|OFF|NO|FALSE|N|IGNORE|(.*-)?NOTFOUND|", re.IGNORECASE)
_TRUE = re.compile(r"[1-9]\d*|ON|YES|TRUE|Y", re.IGNORECASE)
_REFERENCE = re.compile(r"\$\{(\w+)\}")


def is_true(value: str) -> bool:
    return not _FALSE.fullmatch(value)


def expanded(word: str, variables: Mapping[str, str]) -> str | None:
    """The word without its quotes, and with the values of its variables."""
    text = _REFERENCE.sub(lambda match: variables.get(match[1], match[0]), word.strip('"'))
    if "$" in text:
        return None
    return text


def decide(words: Sequence[str], variables: Mapping[str, str]) -> bool | None:
    if parts := _split_at_last_operator(words):
        left, operator, right = parts
        answers = (decide(left, variables), decide(right, variables))
        deciding = operator == "OR"
        if deciding in answers:
            return deciding
        if None in answers:
            return None
        return not deciding

    match words:
        case ["NOT", *rest]:
            answer = decide(rest, variables)
            if answer is None:
                return None
            return not answer
        case ["(", *inner, ")"]:
            return decide(inner, variables)
        case [left_word, "STREQUAL", right_word]:
            return _are_equal(left_word, right_word, variables)
        case ["DEFINED", name] if variables.get(name):
            return True
        case [word]:
            return _truth_of(word, variables)
    return None


def _split_at_last_operator(words: Sequence[str]) -> tuple[Sequence[str], str, Sequence[str]] | None:
    """CMake gives AND and OR the same rank, and reads them from left to right."""
    depth = 0
    for index in reversed(range(len(words))):
        depth += {")": 1, "(": -1}.get(words[index], 0)
        if depth == 0 and words[index] in ("AND", "OR"):
            return words[:index], words[index], words[index + 1 :]
    return None


def _truth_of(word: str, variables: Mapping[str, str]) -> bool | None:
    text = expanded(word, variables)
    if text is None:
        return None
    if _FALSE.fullmatch(text) or _TRUE.fullmatch(text):
        return is_true(text)
    if text in variables:
        return is_true(variables[text])
    return None


def _are_equal(left: str, right: str, variables: Mapping[str, str]) -> bool | None:
    # A bare word on the left is a variable's name in practice, and one on the right is the text itself.
    value = variables.get(left) if left.isidentifier() else expanded(left, variables)
    other = variables.get(right) or expanded(right, variables)
    if value is None or other is None:
        return None
    return value == other
