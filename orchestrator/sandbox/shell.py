"""Runs commands in a sandbox, with one environment, one log and the job's time limit."""

import shlex
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from orchestrator.hints.advice import CellFacts
from orchestrator.hints.explanations import explain
from orchestrator.matrix.layers import fill
from orchestrator.sandbox.base import Output, Sandbox, Value, Variables, Word
from orchestrator.support.errors import MachineError, RocwheelError, TimeLimitError, WorkError
from orchestrator.support.logs import Log

BASH = ("bash", "-euo", "pipefail", "-c")


@dataclass(frozen=True)
class Deadline:
    minutes: float
    setting: str
    started: float = field(default_factory=time.monotonic)

    def seconds_left(self) -> float:
        return self.started + self.minutes * 60 - time.monotonic()


@dataclass(frozen=True)
class Shell:
    sandbox: Sandbox
    env: Variables
    cwd: Word
    log: Log
    deadline: Deadline
    placeholders: Mapping[str, Word] = field(default_factory=dict)
    """Their paths need no quoting in a script: every engine gives paths without spaces, and so does
    `plain_path`."""
    cell: CellFacts | None = None
    """It is set where a cell is built, so that a failure's hint fits the cell's settings."""

    def with_env(self, variables: Variables) -> Self:
        return replace(self, env={**self.env, **variables})

    def with_first(self, folders: Variables) -> Self:
        """Put folders in front of search paths such as PATH."""
        paths = {name: _items(value) + _items(self.env.get(name, "")) for name, value in folders.items()}
        return self.with_env(paths)

    def filled(self, text: str) -> str:
        return fill(text, {name: self.sandbox.text(value) for name, value in self.placeholders.items()})

    def status_of(
        self,
        command: Sequence[Word],
        *,
        shown: str = "",
        also_to: Output | None = None,
        as_root: bool = False,
        seconds: float | None = None,
    ) -> int:
        """Run a command and return its status. `seconds` is the command's own limit, within the job's."""
        shown = shown or shlex.join(map(self.sandbox.text, command))

        def output(chunk: bytes) -> None:
            self.log.write(chunk)
            if also_to:
                also_to(chunk)

        self.log.begin(shown)
        limit = self.deadline.seconds_left()
        if seconds:
            limit = min(limit, seconds)
        try:
            return self.sandbox.run(
                command, cwd=self.cwd, env=self.env, output=output, timeout=limit, as_root=as_root
            )
        except TimeLimitError:
            raise self._out_of_time(shown, seconds) from None
        finally:
            self.log.flush()

    def run(self, command: Sequence[Word], what: str, *, shown: str = "", as_root: bool = False) -> None:
        if status := self.status_of(command, shown=shown, as_root=as_root):
            raise self.failure(what, status)

    def output_of(
        self, command: Sequence[Word], what: str, *, shown: str = "", seconds: float | None = None
    ) -> str:
        output = bytearray()
        if status := self.status_of(command, shown=shown, also_to=output.extend, seconds=seconds):
            raise self.failure(what, status)
        return output.decode(errors="replace")

    def run_scripts(
        self, scripts: Iterable[str], setting: str, *, as_root: bool = False, through: Sequence[Word] = ()
    ) -> None:
        """Run the user's commands, each in a shell of its own. `through` is a program that starts each."""
        for script in map(self.filled, scripts):
            self.run([*through, *BASH, script], f"`{setting}`", shown=script, as_root=as_root)

    def interact(self, *, as_root: bool = False) -> int:
        return self.sandbox.interact(
            ["bash", "--norc"], cwd=self.cwd, env={**self.env, "PS1": r"rocwheel:\W\$ "}, as_root=as_root
        )

    def failure(self, what: str, status: int) -> RocwheelError:
        cause, whole_log = f"{what} failed with status {status}.", f"The whole log is {self.log.path}"
        if "No space left on device" in self.log.recent():
            return MachineError(cause, f"{explain(self.log.recent())}\n{whole_log}", output=self.log.tail())
        # A build stops at its error. A test runner goes on, and ends with a summary.
        explanation = explain(self.log.cause() if self.cell else self.log.recent(), status, self.cell)
        return WorkError(cause, f"{explanation}\n{whole_log}".lstrip(), output=self.log.tail())

    def _out_of_time(self, shown: str, seconds: float | None) -> TimeLimitError:
        command = shown.strip().splitlines()[0][:80]
        hint = f"The whole log is {self.log.path}"
        if self.deadline.seconds_left() > 0:
            cause = f"`{command}` hung for {seconds} s and was ended."
        else:
            cause = f"The time limit of {self.deadline.minutes:g} minutes was reached, in `{command}`."
            hint = f"If it is not hanging, raise `{self.deadline.setting}`. {hint}"
        return TimeLimitError(cause, hint, output=self.log.tail())


def _items(value: Value) -> tuple[Word, ...]:
    return value if isinstance(value, tuple) else (value,)
