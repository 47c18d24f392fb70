"""How a service spells the same few facts about a run, and what it can hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from orchestrator.matrix.ci import ServiceName


@dataclass(frozen=True)
class Dialect:
    service: ServiceName
    title: str
    folder: str
    max_bytes: int
    max_text: int | None
    """Characters in a script, or in a value that holds an expression."""
    max_own_minutes: int | None
    """A job's time on the user's own runners."""
    hosted_disk_gb: int
    """The free space that the service promises on its standard runners."""

    # Expressions, which the service evaluates.
    all_of: Callable[[Sequence[str]], str]
    any_of: Callable[[Sequence[str]], str]
    not_a_fork: str
    not_a_pull_request: str
    is_push: str
    is_scheduled: str
    is_asked_to_publish: str
    ref_is: str
    ref_starts_with: str
    value_of: str
    result_of: str
    has_succeeded: str
    not_cancelled: str
    has_relevant_changes: str
    """Reads the verdict of the job that applies `ci.paths`."""

    # What a script sees.
    preamble: tuple[str, ...]
    temporary: str
    event: str
    ref: str
    pull_request: str
    schedule: str
    true: str
    false: str
    success: str
    skipped: str

    # What a script does, given a name and a value.
    set_variable: str
    set_output: str
    add_to_path: str
