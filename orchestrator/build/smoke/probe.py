"""Runs inside/smoke_probe.py in the environment that holds the wheel."""

import json
import re
import signal
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from orchestrator.build.smoke.contents import Check
from orchestrator.sandbox.shell import Shell

_PIP_SDK = "_rocm_sdk_core"
_SYSTEM_ROCM = ("/opt/rocm/lib", "/opt/rocm/core/lib")
_IN_SOME_ROCM = re.compile(r"^/opt/rocm(-[\d.]+)?(/|$)|/_rocm_sdk_")


@dataclass(frozen=True)
class Outcome:
    error: str = ""
    missing_libraries: tuple[str, ...] = ()
    """Sonames, or paths where the code named a path."""
    missing_module: str | None = None
    signal_name: str | None = None
    loaded: tuple[str, ...] = ()
    called_stand_in: str | None = None
    """The soname of a stand-in that was called, which ends the process."""

    @property
    def has_hung(self) -> bool:
        return self.signal_name == "SIGALRM"


@dataclass
class Probe:
    shell: Shell
    python: Path
    script: Path
    folder: Path
    """For the request and the answer."""
    rocm_folders: tuple[str, ...]
    """Where this environment has ROCm's libraries, as the sandbox sees them."""
    in_rocm: set[str] = field(default_factory=set)
    """The names of the files in those folders. They are known after the first run."""
    _hidden: list[str] = field(default_factory=list)

    @property
    def has_rocm_in_its_usual_place(self) -> bool:
        return any(folder in _SYSTEM_ROCM for folder in self.rocm_folders)

    def link_rocm_into(self, site_packages: Path) -> None:
        """Let run paths find a ROCm that is not in /opt/rocm, by linking it where AMD's pip SDK would be.

        That place comes first in a run path, so another ROCm in this machine's /opt/rocm stays unused.
        """
        place = site_packages / _PIP_SDK
        if self.rocm_folders and not self.has_rocm_in_its_usual_place and not place.exists():
            place.mkdir()
            (place / "lib").symlink_to(self.rocm_folders[0])
            # Python would take the folder for a package.
            self._hidden.append(_PIP_SDK)

    def run(
        self,
        checks: Sequence[Check],
        *,
        first: Sequence[str] = (),
        with_library_path: bool = False,
        bind_now: bool = False,
    ) -> dict[Check, Outcome]:
        """Try the checks after importing `first`. `bind_now` overrules the flags given to dlopen."""
        if not checks:
            return {}
        request, answer = self.folder / "request.json", self.folder / "answer.json"
        asked = {
            "checks": [[check.kind, check.name] for check in checks],
            "first": list(first),
            "hidden": self._hidden,
            "rocm_folders": self.rocm_folders,
        }
        request.write_text(json.dumps(asked))
        calls = self.folder / "stand-in-calls"
        answer.unlink(missing_ok=True)
        calls.write_text("")

        shell, shown = self._shell_without_rocm(), "smoke test"
        if first:
            shown += f", after importing {', '.join(first)}"
        if with_library_path:
            shell = self.shell.with_first({"LD_LIBRARY_PATH": self.rocm_folders})
            shown += ", with ROCm on LD_LIBRARY_PATH"
        shell = shell.with_env({"ROCWHEEL_STAND_IN_CALLS": calls})
        if bind_now:
            shell = shell.with_env({"LD_BIND_NOW": "1"})
        status = shell.status_of([self.python, "-IB", self.script, request, answer], shown=shown)

        if answer.exists():
            found = json.loads(answer.read_text())
            self.in_rocm = set(found["in_rocm"])
            outcomes = dict(zip(checks, map(_outcome, found["outcomes"]), strict=True))
        elif first:
            ending = replace(_ended_with(status), called_stand_in=calls.read_text() or None)
            ending = replace(ending, error=f"Importing {', '.join(first)} came first. {ending.error}")
            outcomes = dict.fromkeys(checks, ending)
        else:
            raise shell.failure("The smoke test", status)
        self._log(outcomes)
        return outcomes

    def _shell_without_rocm(self) -> Shell:
        """Take ROCm off the loader's path. The builder's other folders stay, for its Python."""
        kept = []
        for folder in self.shell.sandbox.text(self.shell.env.get("LD_LIBRARY_PATH", "")).split(":"):
            if folder.rstrip("/") not in self.rocm_folders and not _IN_SOME_ROCM.search(folder):
                kept.append(folder)
        variables = {name: value for name, value in self.shell.env.items() if name != "LD_LIBRARY_PATH"}
        if any(kept):
            variables["LD_LIBRARY_PATH"] = tuple(kept)
        return replace(self.shell, env=variables)

    def _log(self, outcomes: dict[Check, Outcome]) -> None:
        lines = []
        for check, outcome in outcomes.items():
            lines.append(f"{check}: {outcome.error or 'ok'}\n")
            lines += [f"    {path}\n" for path in outcome.loaded]
        self.shell.log.write("".join(lines).encode(errors="replace"))


def _outcome(answer: dict[str, Any]) -> Outcome:
    if "status" in answer:
        return replace(_ended_with(answer["status"]), called_stand_in=answer["called"] or None)
    return Outcome(
        error=answer.get("error", "").strip(),
        missing_libraries=tuple(dict.fromkeys(answer.get("missing_libraries", ()))),
        missing_module=answer.get("missing_module"),
        loaded=tuple(answer.get("loaded", ())),
        called_stand_in=answer.get("called") or None,
    )


def _ended_with(status: int) -> Outcome:
    names = {128 + each.value: each.name for each in signal.Signals}
    if status not in names:
        return Outcome(f"It ended the process, with status {status}.")
    if names[status] == "SIGALRM":
        return Outcome("It hung, and was ended.", signal_name="SIGALRM")
    return Outcome(f"It crashed with {names[status]}.", signal_name=names[status])
