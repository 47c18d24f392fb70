"""Finds what a program said last before it failed, behind the reports of the programs that called it."""

import re
from collections.abc import Iterable

_REPORT_OF_MAKE = re.compile(r"\S*make(?:\[\d+\])?: (?:\*\*\* (?:\[|Waiting)|Leaving directory)")
REPORT_OF_FAILURE = re.compile(
    r"\S*make(?:\[\d+\])?: \*\*\* (?:\[|Waiting)|ninja: build stopped|\*\*\* CMake |failed to execute:"
    r"|error: command .* failed with|[\w.]*(?:CalledProcess|Compile|Link|Exec)Error\b"
    # FindHIP compiles each source through a script of this name.
    r"|CMake Error at \S*_generated_"
)
"""A line that says that a command has failed, and not why."""
_AROUND_A_REPORT = re.compile(r"\s*$|During handling |The above exception ")
_CONTINUATION = re.compile(r"\s|$|hint: ")
_EXCEPTION = re.compile(r"[\w.]*(?:Error|Exception): ")


def last_words(output: Iterable[str]) -> list[str]:
    """Return the last message, and after it make's reports, which have the program's exit status."""
    lines, reports = list(output), list[str]()
    while len(lines) > 1:
        if _REPORT_OF_MAKE.match(lines[-1]):
            reports.insert(0, lines.pop())
        elif REPORT_OF_FAILURE.match(lines[-1]) or _AROUND_A_REPORT.match(lines[-1]):
            lines.pop()
            if lines[start := _start_of_last_message(lines)].startswith("Traceback "):
                del lines[start:]
        else:
            break
    start = _start_of_last_message(lines)
    # An exception's message can go on for several paragraphs.
    for number, line in enumerate(lines[:-1]):
        if (
            _EXCEPTION.match(line)
            and not lines[number + 1]
            and not any(map(_EXCEPTION.match, lines[number + 1 :]))
        ):
            start = number
    return [*lines[start:], *reports]


def _start_of_last_message(lines: list[str]) -> int:
    start = len(lines) - 1
    while start > 0 and _CONTINUATION.match(lines[start]):
        start -= 1
    return start
