"""Picks, from a command's output, the few lines that show why it failed.

A build may try something, print an error and go on. So an error counts as the cause only if the output ends
with it, or if a build tool then reports a failure.
"""

import re
from collections import deque
from dataclasses import dataclass, field

from orchestrator.support.last_words import REPORT_OF_FAILURE, last_words

_LINES_KEPT = 400
_LINES_SHOWN = 25
_LAST_LINES_SHOWN = 8
_FIRST_LINES_SHOWN = _LINES_SHOWN - _LAST_LINES_SHOWN
_LEAD_IN_LINES = 4
_LONGEST_SHOWN = 300
# No build goes on after these: CMake's or Meson's own error, and clang's report that it was killed.
_CERTAIN_CAUSE = re.compile(
    r"CMake Error|\S*meson\.build:\d+:\d+: ERROR|\S+: error: unable to execute command"
)
# An error of a compiler, a linker or a build tool.
_REAL_ERROR = re.compile(
    rf"{_CERTAIN_CAUSE.pattern}"
    r"|[^|\s][^|]{0,500}?: (?:fatal error|error): "
    r"|[^|]{0,500}?: undefined reference to "
    r"|\S*\bld(?:\.\w+)?: (?!warning|.*: in function )"
)
_MISSING_SYMBOL = re.compile(r"undefined (?:\w+ )?(?:symbol:|reference to)")
_QUOTED_SOURCE = re.compile(r" *\d* \|")
# Any other line of a compiler's or a linker's messages, or of a traceback.
_PART_OF_A_MESSAGE = re.compile(
    r"\s|$|>>> |In file included from |note: |Traceback |During handling |The above exception "
    r"|\S+:\d+[:,]|\S+: (?:[Ii]n |At |warning: |note: )|.*: in function |\d+ warnings? generated"
)
_END_OF_MESSAGES = re.compile(
    r".*\berrors? (?:generated|detected)\b|compilation terminated|collect2: error: ld "
    r"|\S+: error: [\w -]+ command failed|cc1\w*: \w+ warnings being treated as errors"
)
# How a project's own script reports that the compiler has failed.
_EXCEPTION_OF_FAILURE = re.compile(r"AssertionError$|[\w.]*(?:Error|Exception): .*(?i:fail|compil)")
# From these lines until the tool has stopped, further errors come from work that was under way.
_STOPPING = re.compile(r"CMake Error|\S*make(?:\[\d+\])?: \*\*\* Waiting for unfinished jobs")
_STOPPED = re.compile(r"ninja: build stopped|-- Configuring incomplete")
_END_OF_NINJAS_JOB = re.compile(r"\[\d+/\d+\] |FAILED: |ninja: ")
# These may only report that some program failed, whose own words then stand before them.
_ANY_ERROR = re.compile(r"^Traceback|^[^|]{0,500}?\berror\b ?(?::|at )|undefined symbol", re.IGNORECASE)
_LEAD_IN = re.compile(
    r"^In file included from |^ +from \S+:\d|: [Ii]n (?:\w+ )?(?:function|instantiation)|required from "
    r"|: (?:command )?not found$"
)
_FRAME = re.compile(r'^( *)File "([^"]+)", line \d+')
# Frames in these files say nothing about the project.
_TOOL_FILE = re.compile(
    r"-packages/(?:setuptools|hatchling|scikit_build_core|skbuild|mesonpy|wheel)/|/distutils/"
    r"|/pyproject_hooks/|/site/inside/"
    r"|/lib/python[\d.t]+/(?:subprocess|runpy|contextlib|threading|concurrent/.*)\.py$"
    r"|^<frozen "
)
# This prefix is cut off, so that a path names the user's own file and reads the same for every Python.
_SCRATCH_COPY = re.compile(r"(?<![\w/.-])(/[\w/.-]*/work/cp\d+t?|(\.\./)+\.\.)/src/")


@dataclass
class _Error:
    """One program's first error, and what has followed it."""

    start: int
    """The number of the first of its `lines` in the output."""
    lines: list[str]
    words: list[str] = field(default_factory=list)
    """What it says, with its notes, and without the source code that it quotes."""
    is_cause: bool = False
    is_at_the_end: bool = True
    """Only that program's messages have followed."""
    has_all_words: bool = False
    has_program_ended: bool = False

    def is_continued_by(self, error_line: str) -> bool:
        if self.has_program_ended:
            return False
        return self.is_at_the_end or error_line.partition(":")[0] == self.words[0].partition(":")[0]

    def follow(self, line: str, *, is_error: bool) -> None:
        if len(self.lines) < _FIRST_LINES_SHOWN:
            self.lines.append(line)
        if REPORT_OF_FAILURE.match(line) or _EXCEPTION_OF_FAILURE.match(line):
            self.is_cause = self.is_cause or self.is_at_the_end
            self.has_program_ended = True
        elif _END_OF_MESSAGES.match(line):
            self.has_program_ended = True
        elif is_error:
            self.is_at_the_end = True
        elif not _PART_OF_A_MESSAGE.match(line):
            self.is_at_the_end = False
        begins_other_message = is_error or ": warning: " in line or line.startswith("Traceback ")
        if begins_other_message or self.has_program_ended or not self.is_at_the_end:
            self.has_all_words = True
        # A link's missing symbols are one error, and any of them may tell its cause.
        is_of_same_link = _MISSING_SYMBOL.search(self.words[0]) and _MISSING_SYMBOL.search(line)
        is_own = is_of_same_link or not (self.has_all_words or _QUOTED_SOURCE.match(line))
        if is_own and len(self.words) < _LINES_KEPT:
            self.words.append(line)


class Excerpt:
    """It is given each line as it comes, since the whole output may not fit in memory."""

    def __init__(self) -> None:
        self._lines: deque[str] = deque(maxlen=_LINES_KEPT)
        self._count = 0
        self._dropped_frames_indent: str | None = None
        self._error: _Error | None = None
        self._suspect: _Error | None = None
        """The first line that speaks of an error at all. It is shown if there is no real one."""
        self._passed_error = ""
        """The first error after which the build went on. A later failure may follow from it."""
        self._is_stopping = False
        self._start_of_failed_job: int | None = None

    def add(self, line: str) -> None:
        if self._is_tool_frame(line):
            return
        self._follow_ninja(line)
        is_error = bool(_REAL_ERROR.match(line))
        if is_error and self._is_new_error(line):
            self._pass_error()
            lines = [*self._lead_in(), line]
            is_cause = bool(_CERTAIN_CAUSE.match(line))
            self._error = _Error(self._count + 1 - len(lines), lines, [line], is_cause=is_cause)
        elif latest := self._error or self._suspect:
            latest.follow(line, is_error=is_error)
        elif _ANY_ERROR.search(line):
            self._suspect = _Error(self._count, [line], [line])
        if self._error and self._error.is_cause and _STOPPING.match(line):
            self._is_stopping = True
        elif _STOPPED.match(line):
            self._is_stopping = False
        self._lines.append(line)
        self._count += 1

    def shown(self) -> str:
        error = self._error or self._suspect
        if error and self._count - error.start > _LINES_SHOWN:
            lines = [*error.lines, "…", *self._last(_LAST_LINES_SHOWN)]
        elif self._error:
            lines = self._last(self._count - self._error.start)
        else:
            lines = self._last(_LINES_SHOWN)
        if self._passed_error and self._passed_error not in lines:
            lines = [f"(earlier, and the build went on) {self._passed_error}", "…", *lines]
        return "\n".join(map(_shortened, lines)).strip("\n")

    def recent(self) -> str:
        error = self._error or self._suspect
        return "\n".join([*error.lines, *self._lines] if error else self._lines)

    def cause(self) -> str:
        """Return only the words of the error that stopped the command."""
        if self._error and (self._error.is_cause or self._error.is_at_the_end):
            return "\n".join(self._error.words)
        return "\n".join(last_words(self._lines))

    def _is_new_error(self, line: str) -> bool:
        if self._error is None:
            return True
        if REPORT_OF_FAILURE.match(line):
            return False
        is_only_a_report = self._error.is_cause and not re.match(r"\S+:\d|\S*\bld\b|CMake", line)
        return not (self._is_stopping or is_only_a_report or self._error.is_continued_by(line))

    def _pass_error(self) -> None:
        if self._error and not self._passed_error:
            self._passed_error = self._error.words[0]
        self._error = None

    def _follow_ninja(self, line: str) -> None:
        """Find the cause in the first job that fails. Ninja prints its whole output after `FAILED:`."""
        if self._start_of_failed_job is not None and _END_OF_NINJAS_JOB.match(line):
            job = self._last(self._count - self._start_of_failed_job)
            # The job's first line has its exit status.
            words = [*last_words(job), job[0]]
            if self._error is None:
                lines = job[-_FIRST_LINES_SHOWN:]
                self._error = _Error(self._count - len(lines), lines, words, has_all_words=True)
            elif not (self._error.is_cause or self._error.is_at_the_end):
                self._error.words = words
            self._error.is_cause = self._is_stopping = True
            self._start_of_failed_job = None
        if line.startswith("FAILED: ") and not self._is_stopping:
            self._pass_error()
            self._start_of_failed_job = self._count

    def _last(self, count: int) -> list[str]:
        return list(self._lines)[-count:]

    def _lead_in(self) -> list[str]:
        """Return the lines just before an error that say where it is, such as "In file included from"."""
        lead_in: list[str] = []
        for line in reversed(self._last(_LEAD_IN_LINES)):
            if not _LEAD_IN.search(line):
                break
            lead_in.insert(0, line)
        return lead_in

    def _is_tool_frame(self, line: str) -> bool:
        """Return whether the line is of a traceback's frame in a build backend or in rocwheel."""
        frame = _FRAME.match(line)
        if frame and _TOOL_FILE.search(frame[2]):
            self._dropped_frames_indent = frame[1]
            return True
        # A frame's source lines are indented further than the frame.
        if self._dropped_frames_indent is not None and line.startswith(f"{self._dropped_frames_indent} "):
            return True
        self._dropped_frames_indent = None
        return False


def _shortened(line: str) -> str:
    line = _SCRATCH_COPY.sub("", line)
    if len(line) < _LONGEST_SHOWN:
        return line
    return f"{line[:160]} … {line[-120:]}"
