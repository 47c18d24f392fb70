"""The folder through which a build job's launcher gives objects to a shard, or takes them from shards."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.build.launcher import compiler_cache
from orchestrator.build.launcher.compile_log import CompileStep
from orchestrator.build.launcher.inside.compiling import placeholders, sharing
from orchestrator.build.shards.archive import ShardReport, archives_under, unpack
from orchestrator.build.shards.times import Times, read_times, times_of, write_times
from orchestrator.environment.context import JobContext
from orchestrator.matrix.plan import file_name
from orchestrator.support import console
from orchestrator.support.errors import WorkError
from orchestrator.support.once import Once


@dataclass(frozen=True)
class Shard:
    number: int
    """It is counted from 1."""
    count: int

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"


class Exchange:
    def __init__(
        self, context: JobContext, job_id: str, epoch: int, shard: Shard | None, places: Sequence[Path]
    ) -> None:
        """`shard` is None in an ordinary build, which takes up the job's shards under `places`."""
        self.shard = shard
        self.reports: list[ShardReport] = []
        """Those of the shards that were taken up."""
        self.notes = Once(lambda: compiler_cache.notes_folder(context, epoch))
        self.objects = Once(lambda: compiler_cache.objects_folder(context))
        self.precompiled = Once(context.scratch)
        self.folder = Once(self._open)
        self._archives = [] if shard else archives_under(places, job_id)
        self._context, self._job_id = context, job_id

    @property
    def is_used(self) -> bool:
        return bool(self.shard or self._archives)

    @property
    def takes_up_shards(self) -> bool:
        return bool(self._archives)

    def contents(self, folder: Path) -> dict[str, Path]:
        """Return the folders that a shard's file holds, by their names in it."""
        return {"objects": folder / sharing.OBJECTS, "notes": self.notes()}

    def last_times(self) -> Times:
        return read_times(self._times_file)

    def remember_times(self, steps: Sequence[CompileStep]) -> None:
        """Keep a whole build's times beside the compiler cache, which CI restores for the next shards."""
        earlier = [self.last_times(), *(report.times for report in self.reports)]
        write_times(self._times_file, times_of(steps, earlier))

    @property
    def _times_file(self) -> Path:
        return self.objects() / f"times-{file_name(self._job_id)}.json"

    def _open(self) -> Path:
        folder = self._context.scratch()
        (folder / sharing.OBJECTS).mkdir()
        if self._archives:
            with console.step("take up the shards"):
                for path in self._archives:
                    if report := unpack(path, self.contents(folder)):
                        self.reports.append(report)
        return folder


def refuse_placeholders(wheel: Path) -> None:
    """Raise if a shard or a scout has left a placeholder outside its own folders, and the build took it."""
    if not zipfile.is_zipfile(wheel):
        return
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            if placeholders.holds_a_mark(archive.read(member)):
                raise WorkError(
                    f"{member.filename} in the wheel is a placeholder that a shard or a scout has made.",
                    "The build keeps files outside {project} and {build}. Delete those, and build again.",
                )
