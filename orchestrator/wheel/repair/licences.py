"""Brings each vendored library's licence into the wheel, since most licences ask for that."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.rocm import libraries
from orchestrator.support.errors import MachineError
from orchestrator.wheel.repair.graft import Graft
from orchestrator.wheel.tools import Tools

_LICENCE_NAME = re.compile(r"licen[cs]e|copying|copyright", re.IGNORECASE)


@dataclass(frozen=True)
class Licences:
    """`files` has each text under its path in .dist-info."""

    files: dict[str, bytes] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def find_licences(grafts: Sequence[Graft], members: Collection[str], tools: Tools, folder: Path) -> Licences:
    """Return the licences of the grafts' packages, and a warning for each that the wheel will still lack."""
    found = Licences()
    if not grafts:
        return found
    copies = _copy_licences(grafts, tools, folder / "licences")
    for graft, files in zip(grafts, copies, strict=True):
        name = libraries.stem(graft.path) or libraries.without_hash(graft.path)
        for file in files:
            found.files[f"licenses/{name}/{file.name}"] = file.read_bytes()
        if not files and not _has_licence_for(name, members):
            found.warnings.append(
                f"{graft} was vendored without a licence, because no installed package has one for it. "
                f"Add it to the project's license-files under a name such as LICENSE.{name}."
            )
    return found


def _copy_licences(grafts: Sequence[Graft], tools: Tools, folder: Path) -> list[list[Path]]:
    folder.mkdir()
    command: list[str | Path] = ["copy_licences.py", folder]
    for graft in grafts:
        command += [graft.source, dict(graft.package).get("name", "")]
    status, output = tools.run(command)
    if status:
        cause = "The licences of the vendored libraries could not be read."
        raise MachineError(
            cause, "Fix what it says above, then run the command again.", output=output.strip()
        )
    return [sorted((folder / str(number)).iterdir()) for number in range(len(grafts))]


def _has_licence_for(library: str, members: Collection[str]) -> bool:
    """Return whether the project has packed a licence with the library's name in its path."""
    named = re.compile(rf"(?<![a-z])(lib)?{re.escape(library.removeprefix('lib'))}(?![a-z])", re.IGNORECASE)
    for member in members:
        inner_path = member.partition("/")[2]
        if _LICENCE_NAME.search(inner_path) and named.search(inner_path):
            return True
    return False
