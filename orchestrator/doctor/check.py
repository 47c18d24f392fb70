"""One line of the doctor's report."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "note", "problem"]
    """A note is about something that only some work needs, or that could not be checked."""
    detail: str
    fix: str = ""
