"""A log file of commands and their output, with secrets masked before they reach the disk."""

import re
import threading
from collections.abc import Iterator
from pathlib import Path

from orchestrator.support import console, files, redact
from orchestrator.support.excerpt import Excerpt

_LONGEST_LINE = 1 << 20
_PIECE = 1 << 18
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Log:
    """The file is started afresh by the first write, so a step that is skipped keeps its last log."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_written = False
        self._lock = threading.Lock()
        self._unfinished = b""
        self._excerpt = Excerpt()

    def begin(self, command: str) -> None:
        self.flush()
        self.write(f"$ {command}\n".encode())
        self._excerpt = Excerpt()

    def write(self, chunk: bytes) -> None:
        with self._lock:
            # Whole lines only: a secret can be split over two chunks.
            finished, newline, self._unfinished = (self._unfinished + chunk).rpartition(b"\n")
            if newline:
                self._append(finished)
        if len(self._unfinished) > _LONGEST_LINE:
            self.flush()

    def flush(self) -> None:
        if self._unfinished:
            self.write(b"\n")

    def tail(self) -> str:
        """Return the part of the last command's output that shows why it failed."""
        self.flush()
        return self._excerpt.shown()

    def recent(self) -> str:
        self.flush()
        return self._excerpt.recent()

    def cause(self) -> str:
        """Return only the words of the error that stopped the last command."""
        self.flush()
        return self._excerpt.cause()

    def show_in_ci(self, title: str) -> None:
        self.flush()
        if self.is_written:
            console.folded(title, self._pieces())

    def _pieces(self) -> Iterator[str]:
        """Yield the log in pieces, because it can be larger than the free memory."""
        with self.path.open(encoding="utf-8") as stream:
            while lines := stream.readlines(_PIECE):
                yield "".join(lines)

    def _append(self, raw: bytes) -> None:
        text = redact.redact(_COLOUR.sub("", raw.decode(errors="replace")))
        if not self.is_written:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        mode = "a" if self.is_written else "w"
        with files.naming_a_full_disk(self.path), self.path.open(mode, encoding="utf-8") as stream:
            stream.write(text + "\n")
        self.is_written = True
        console.detail(text)
        console.follow_build(text)
        for line in text.split("\n"):
            self._excerpt.add(line)
