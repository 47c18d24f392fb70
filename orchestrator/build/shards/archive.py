"""The file that a shard leaves: a tar archive of its report, its objects and the preprocessor's answers.

ccache and the launcher check each object and answer as they read it, so a damaged one only costs time.
"""

import io
import re
import shutil
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from pydantic import BaseModel, ValidationError

from orchestrator.build.shards.times import Times
from orchestrator.matrix.plan import file_name
from orchestrator.support import console, files
from orchestrator.support.resources import code_digest

FOLDER = "shards"
_REPORT = "report.json"
# This leaves out ccache's unfinished files, and any name that could lead out of a folder.
_PLAIN_NAME = re.compile(r"[0-9a-z]+(/[0-9a-z]+)*")


class ShardReport(BaseModel):
    number: int
    count: int
    seconds: float
    is_complete: bool
    compiles: int
    times: Times
    launcher: str
    """A digest of the launcher's code. Another launcher would find none of the objects."""


def launcher_digest() -> str:
    return code_digest("build/launcher/inside")


def archive_path(output: Path, job_id: str, number: int, count: int) -> Path:
    return output / FOLDER / f"{file_name(job_id)}--{number}-of-{count}.tar"


def archives_under(folders: Iterable[Path], job_id: str = "") -> list[Path]:
    """Return the shards of this job, or of any job."""
    found: dict[Path, Path] = {}
    for folder in folders:
        for path in sorted(folder.rglob("*--*-of-*.tar")):
            if not job_id or path.name.rpartition("--")[0] == file_name(job_id):
                found.setdefault(path.resolve(), path)
    return list(found.values())


def pack(path: Path, report: ShardReport, folders: Mapping[str, Path]) -> None:
    """Write the file in place, with the report first. If a runner ends this, the part written is of use."""
    text = report.model_dump_json().encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.naming_a_full_disk(path), tarfile.open(path, "w", format=tarfile.GNU_FORMAT) as archive:
        member = tarfile.TarInfo(_REPORT)
        member.size = len(text)
        archive.addfile(member, io.BytesIO(text))
        for kind, folder in folders.items():
            for name, file in _plain_files(folder):
                member = tarfile.TarInfo(f"{kind}/{name}")
                member.size = file.stat().st_size
                with file.open("rb") as stream:
                    archive.addfile(member, stream)


def _plain_files(folder: Path) -> Iterator[tuple[str, Path]]:
    for file in folder.rglob("*"):
        name = str(file.relative_to(folder))
        if _PLAIN_NAME.fullmatch(name) and file.is_file() and not file.is_symlink():
            yield name, file


def unpack(path: Path, folders: Mapping[str, Path]) -> ShardReport | None:
    """Put as much as can be read into the folders. Return None for a shard that is of no use."""
    report = None
    try:
        with tarfile.open(path, "r|") as archive:
            for member in archive:
                stream = archive.extractfile(member) if member.isfile() else None
                kind, _, name = member.name.partition("/")
                if stream and member.name == _REPORT:
                    report = ShardReport.model_validate_json(stream.read())
                    if report.launcher != launcher_digest():
                        console.warn(f"{path} is left out, because another version of rocwheel made it.")
                        return None
                elif stream and report and kind in folders and _PLAIN_NAME.fullmatch(name):
                    target = folders[kind] / name
                    target.parent.mkdir(parents=True, exist_ok=True)
                    # The sandbox can write to the notes, and may have left a link of this name.
                    target.unlink(missing_ok=True)
                    with target.open("xb") as copy:
                        shutil.copyfileobj(stream, copy)
    except (tarfile.TarError, ValidationError, OSError) as failure:
        reason = str(failure).partition("\n")[0]
        console.warn(f"{path} cannot be read whole ({reason}). This build compiles what is missing.")
    return report
