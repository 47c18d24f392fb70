"""All that rocwheel prints. Results go to stdout; progress, warnings and errors go to stderr.

Text is never read as markup, has its secrets masked, and cannot issue commands to a CI service.
"""

import json
import os
import re
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from orchestrator.support import redact
from orchestrator.support.ci_services import current_service
from orchestrator.support.errors import RocwheelError

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress, TaskID

_SERVICE_COMMAND = re.compile(r"##(?=vso\[|\[)|^([^\S\n]*:)(?=:)", re.MULTILINE | re.IGNORECASE)
_BUILD_PROGRESS = re.compile(r"^\[ *(\d{1,6})(?:/(\d{1,6})|%)\] ", re.MULTILINE)
_UNBROKEN = re.compile(r"\s*(?:(?<=: )rocwheel .*|(?:`[^`]*`|\S)+)")
_lock = threading.RLock()
_verbosity = 0
_is_muted: ContextVar[bool] = ContextVar("muted", default=False)


def set_verbosity(level: int) -> None:
    """Set the level: -1 keeps warnings, errors and results; 1 adds each command and its output."""
    global _verbosity
    _verbosity = level


@contextmanager
def muted() -> Iterator[None]:
    """Show no progress and no warnings of this thread, whose work only repeats another's."""
    outer = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(outer)


def mask(secret: str) -> None:
    """Hide `secret` in all that rocwheel prints and logs, and tell the CI service to hide it too."""
    for spelling in redact.register(secret):
        _tell_service(current_service().mask_command(spelling))


def add_summary(page: str, spare_file: Path) -> None:
    """Show Markdown on the CI run's page. A service that wants it as a file gets `spare_file`."""
    _tell_service(current_service().add_summary(page, spare_file))


def result(text: str) -> None:
    _print(_safe(text), sys.stdout)


def result_json(data: object) -> None:
    _print(json.dumps(data, indent=2), sys.stdout)


def table(header: Sequence[str], rows: Sequence[Sequence[str]], *, title: str = "") -> None:
    """Print a result table, folded to the terminal's width; in a pipe or a log no cell is folded."""
    all_rows = [header, *rows] if any(header) else rows
    lines = [list(map(_safe, row)) for row in all_rows]
    all_text = "".join("".join(line) for line in lines)
    is_simple = all_text.isascii() and all_text.isprintable()
    is_terminal = _is_terminal(sys.stdout)
    if is_simple and {len(line) for line in lines} == {len(header)} and not is_terminal:
        # rich takes half a second to lay out a thousand rows.
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        padded = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        if title:
            padded.insert(0, _safe(title))
        _print("\n".join(padded), sys.stdout)
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False, header_style="bold", show_header=any(header))
    for name in header:
        grid.add_column(Text(name), overflow="fold")
    for row in rows:
        grid.add_row(*(Text(_safe(cell)) for cell in row))
    width = None if is_terminal else 10_000
    stdout = Console(width=width, force_terminal=is_terminal, highlight=False)
    with stdout.capture() as captured:
        if title:
            stdout.print(Text(_safe(title), style="bold"), soft_wrap=True)
        stdout.print(grid)
    _print("\n".join(line.rstrip() for line in captured.get().splitlines()), sys.stdout)


def detail(text: str) -> None:
    if _verbosity > 0:
        _say(text, style="dim")


def info(text: str) -> None:
    if _verbosity >= 0:
        _say(_wrapped(text, 0))


def warn(text: str) -> None:
    _say(_wrapped(text, len("warning: ")), label="warning: ", label_style="bold yellow")


def error(failure: RocwheelError) -> None:
    with _lock:
        _say(_wrapped(failure.cause, len("error: ")), label="error: ", label_style="bold red")
        if failure.output:
            _say("\n".join(f"  | {line}" for line in failure.output.splitlines()), style="dim")
        if failure.hint:
            hint = "\n        ".join(_wrapped(line, len("  hint: ")) for line in failure.hint.split("\n"))
            _say(hint, label="  hint: ", label_style="bold cyan")


def folded(title: str, pieces: Iterable[str]) -> None:
    """Put a finished log into a CI service's own log, as one folded section. Each piece is whole lines."""
    service = current_service()
    if not service.has_log_commands:
        return
    with _lock:
        _tell_service(service.fold_command(" ".join(_safe(title).split())))
        try:
            for piece in pieces:
                _say(piece.removesuffix("\n"))
        finally:
            _tell_service(service.end_fold_command())


@dataclass
class Step:
    title: str
    note: str = ""
    has_checked_nothing: bool = False
    started: float = field(default_factory=time.monotonic)
    task: "TaskID | None" = None

    def advance(self, done: float, total: float) -> None:
        if self.task is not None:
            _board().update(self.task, completed=done, total=total)


_current_step: ContextVar[Step | None] = ContextVar("step", default=None)


def follow_build(output: str) -> None:
    """Move the bar of this thread's step as far as ninja's `[3/40]` or make's `[ 7%]` says."""
    current = _current_step.get()
    if current is None or current.task is None:
        return
    if counts := _BUILD_PROGRESS.findall(output):
        done, total = counts[-1]
        # A full bar would stop the clock, and more follows the last object.
        current.advance(int(done), max(int(done), int(total or 100)) + 1)


@contextmanager
def step(title: str) -> Iterator[Step]:
    """Show a piece of work: live on a terminal while it runs, then as a line with its outcome and time."""
    current = Step(title)
    if _is_live():
        with _lock:
            _board().start()
            current.task = _board().add_task(_safe(title), total=None)
    elif _verbosity >= 0:
        _say(title, label="… ")
    outer = _current_step.set(current)
    try:
        yield current
    except BaseException:
        _finish(current, "✗ ", "bold red")
        raise
    finally:
        _current_step.reset(outer)
    if current.has_checked_nothing:
        _finish(current, "? ", "bold yellow")
    else:
        _finish(current, "✓ ", "bold green")


def size_text(size: float) -> str:
    for unit, decimals in (("B", 0), ("kB", 0), ("MB", 1)):
        if size < 1000:
            return f"{size:.{decimals}f} {unit}"
        size /= 1000
    return f"{size:.1f} GB"


def _finish(current: Step, mark: str, style: str) -> None:
    with _lock:
        if current.task is not None:
            _board().remove_task(current.task)
            if not _board().tasks:
                _board().stop()
        if _verbosity >= 0:
            facts = filter(None, [current.note, f"{time.monotonic() - current.started:.1f} s"])
            _say(f"{current.title} ({', '.join(facts)})", label=mark, label_style=style)


def _safe(text: str) -> str:
    text = redact.redact(text)
    # Finding the service is the slower test, and a table asks for each of its cells.
    is_harmless = "\r" not in text and not _SERVICE_COMMAND.search(text)
    if is_harmless or not current_service().has_log_commands:
        return text
    return _SERVICE_COMMAND.sub(r"\g<0> ", text.replace("\r", "\n"))


def _wrapped(text: str, indent: int) -> str:
    """Fold prose between words on a terminal. Paths and commands stay whole, to be copied."""
    if not _is_terminal(sys.stderr) or "\n" in text:
        return text
    width = _terminal().width - indent
    # Masked first, since a secret that has been folded is no longer found.
    words = _UNBROKEN.findall(_safe(text))
    lines = words[:1]
    for word in words[1:]:
        if len(lines[-1] + word) <= width:
            lines[-1] += word
        else:
            lines.append(word.lstrip())
    return f"\n{' ' * indent}".join(lines)


def _tell_service(command: str | None) -> None:
    if command:
        with _lock:
            _print(command, sys.stderr)


def _print(text: str, stream: TextIO) -> None:
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        # A reader such as `head` has seen enough. The work goes on, so that the status stays true.
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def _is_terminal(stream: TextIO | None) -> bool:
    if stream is None or not stream.isatty():
        return False
    return not current_service().is_ci and os.environ.get("TERM") != "dumb"


def _is_live() -> bool:
    return _verbosity >= 0 and not _is_muted.get() and _is_terminal(sys.stderr)


def _say(text: str, *, style: str = "", label: str = "", label_style: str = "") -> None:
    if _is_muted.get():
        return
    with _lock:
        if _is_terminal(sys.stderr):
            from rich.text import Text

            _terminal().print(Text.assemble((label, label_style), (_safe(text), style)), soft_wrap=True)
        else:
            _print(label + _safe(text), sys.stderr)


@cache
def _terminal() -> "Console":
    from rich.console import Console

    return Console(stderr=True, highlight=False)


@cache
def _board() -> "Progress":
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    return Progress(
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=16),
        TimeElapsedColumn(),
        console=_terminal(),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=6,
    )
