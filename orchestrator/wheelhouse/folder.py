"""The output folder: wheels, kept files, logs, and the manifest that vouches for them."""

import fcntl
import os
import shlex
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from orchestrator.matrix.loading import DEFAULT_FILE
from orchestrator.support import files
from orchestrator.support.errors import InputError, WorkError
from orchestrator.wheelhouse.manifest import FORMAT_VERSION, KeptFile, Manifest, TestRecord, WheelRecord

MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Wheelhouse:
    root: Path
    matrix_file: Path | None = None
    """The matrix file that it is opened for. Another's wheels are neither used nor replaced."""

    @property
    def shown_root(self) -> str:
        """Return the folder as a word for the user's shell."""
        root = self.root.absolute()
        return shlex.quote(str(root.relative_to(Path.cwd()) if root.is_relative_to(Path.cwd()) else root))

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def artifacts(self) -> Path:
        return self.root / "artifacts"

    @property
    def test_results(self) -> Path:
        return self.root / "test-results"

    def read(self) -> Manifest:
        path = self.root / MANIFEST
        try:
            manifest = Manifest.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return Manifest()
        except ValidationError as failure:
            cause = f"{path} is not a manifest that this rocwheel can read: {failure.errors()[0]['msg']}."
            raise InputError(cause, "Delete it and build again, or choose another folder with -o.") from None
        if manifest.version > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer rocwheel.", "Upgrade rocwheel.")
        return manifest

    def build_command(self, *cell_ids: str) -> str:
        """Return the command that builds these cells, or else all, into this folder."""
        command = "rocwheel build"
        for cell_id in cell_ids:
            command += f" --only {shlex.quote(cell_id)}"
        if self.matrix_file not in (None, Path(DEFAULT_FILE)):
            command += f" -m {shlex.quote(str(self.matrix_file))}"
        if self.shown_root != "wheelhouse":
            command += f" -o {self.shown_root}"
        return command

    def check_are_ours(self, cell_ids: Iterable[str]) -> None:
        manifest = self.read()
        for cell_id in cell_ids:
            self._refuse_if_foreign(manifest.record_of(cell_id))

    def checked_wheel(self, cell_id: str) -> tuple[Path, WheelRecord]:
        """Return the wheel that the manifest vouches for, after checking its bytes."""
        record = self.read().record_of(cell_id)
        self._refuse_if_foreign(record)
        rebuild = f"Build it with `{self.build_command(cell_id)}`."
        if record is None:
            raise WorkError(f"{self.root / MANIFEST} lists no wheel for {cell_id}.", rebuild)
        if record.status != "ok" or not record.path:
            outcome = "failed" if record.status == "failed" else "did not finish"
            raise WorkError(f"The last build of {cell_id} {outcome}, so it has no wheel.", rebuild)
        return self.checked_file(record.path, record.sha256, rebuild), record

    def checked_file(self, relative: str, sha256: str | None, hint: str = "Build it again.") -> Path:
        path = self._inside(relative)
        if not path.is_file():
            raise WorkError(f"{path} is in the manifest, and is gone.", hint)
        if files.sha256_of(path) != sha256:
            raise WorkError(f"{path} has changed since it was built.", hint)
        return path

    def begin(self, cell_ids: list[str]) -> None:
        """Stop vouching for these cells' wheels, so that none is taken for this run's if the run dies."""
        with self._editing() as manifest:
            for cell_id in cell_ids:
                record = manifest.record_of(cell_id) or WheelRecord(cell=cell_id, status="building")
                self._refuse_if_foreign(record)
                record.status, record.matrix_file = "building", self._owner()
                manifest.put(record)

    def commit(self, record: WheelRecord, sources: dict[str, Path]) -> None:
        """Replace a cell's record and files. `sources` has the file to copy for each path in the record."""
        with self._editing() as manifest:
            self._replace(manifest, record, sources)

    def commit_unless_overtaken(self, record: WheelRecord, sources: dict[str, Path]) -> bool:
        """Commit and return True, unless a run that began later has already left another result."""
        with self._editing() as manifest:
            for other in manifest.wheels:
                is_in_the_way = other.cell == record.cell or (record.path and other.path == record.path)
                if is_in_the_way and other.sha256 != record.sha256 and _has_overtaken(other, record):
                    return False
            self._replace(manifest, record, sources)
        return True

    def record_test(self, cell_id: str, job_id: str, test: TestRecord | None) -> None:
        """Record a test job's result. `None` withdraws the last one, as a job does before it starts."""
        with self._editing() as manifest:
            if record := manifest.record_of(cell_id):
                record.tests.pop(job_id, None)
                if test:
                    record.tests[job_id] = test

    def take_from(self, folder: Path) -> Manifest:
        """Merge every wheelhouse under `folder`, as a CI run's downloaded artifacts hold one for each job.

        Return the records that were taken.
        """
        found = [Wheelhouse(path.parent) for path in _manifests_under(folder)]
        if not found:
            raise InputError(f"There is no {MANIFEST} in {folder}.", "Download the run's artifacts into it.")
        records: list[tuple[WheelRecord, Wheelhouse]] = []
        jobs: set[str] = set()
        for other in found:
            for record in other.read().wheels:
                records.append((record, other))
                jobs.update(record.tests)
        for record, other in records:
            if other.root.resolve() != self.root.resolve():
                self._take(record, other)
        cells = {record.cell for record, other in records if record.status != "ok" or other._holds(record)}
        taken = [record for record in self.read().wheels if record.cell in cells]
        # A result that was here before is not that run's, and must not choose this one's versions.
        for record in taken:
            record.tests = {job_id: test for job_id, test in record.tests.items() if job_id in jobs}
        return Manifest(wheels=taken)

    def _replace(self, manifest: Manifest, record: WheelRecord, sources: dict[str, Path]) -> None:
        earlier = manifest.record_of(record.cell)
        for other in manifest.wheels:
            if other is earlier or (other.path == record.path and other.sha256 != record.sha256):
                self._refuse_if_foreign(other)
        record.matrix_file = self._owner()
        if earlier and record.status == "ok":
            tests = earlier.tests | record.tests
            record.tests = {job: test for job, test in tests.items() if test.sha256 == record.sha256}
        for kept in _files_of(record):
            self._place(sources[kept.path], kept)
        for other in manifest.wheels:
            if other is not earlier and other.path == record.path and other.sha256 != record.sha256:
                other.status, other.path, other.sha256 = "failed", None, None
                other.error = f"Its wheel was replaced by that of {record.cell}."
        manifest.put(record)
        if earlier:
            self._remove_unused(_files_of(earlier), manifest)

    def _owner(self) -> str | None:
        if self.matrix_file is None:
            return None
        return os.path.relpath(self.matrix_file.resolve(), self.root.resolve())

    def _refuse_if_foreign(self, record: WheelRecord | None) -> None:
        """Raise if the record is another matrix file's. One that is gone, as after a move, owns nothing."""
        if not (record and record.matrix_file and self.matrix_file) or record.status == "failed":
            return
        owner = (self.root.resolve() / record.matrix_file).resolve()
        if owner.is_file() and not owner.samefile(self.matrix_file):
            raise WorkError(
                f"{self.shown_root} holds {record.cell} of another matrix file, {os.path.relpath(owner)}.",
                f"Give {self.matrix_file} a folder of its own with -o, or delete this one.",
            )

    def _remove_unused(self, kept_files: list[KeptFile], manifest: Manifest) -> None:
        unused = {kept.path for kept in kept_files}
        for record in manifest.wheels:
            unused -= {kept.path for kept in _files_of(record)}
        for path in sorted(unused):
            self._inside(path).unlink(missing_ok=True)

    def _take(self, record: WheelRecord, other: "Wheelhouse") -> None:
        ours = self.read().record_of(record.cell)
        if record.status != "ok":
            self.commit(record.model_copy(update={"path": None, "sha256": None, "artifacts": []}), {})
        elif other._holds(record):
            hint = "Download the run's artifacts again."
            sources = {f.path: other.checked_file(f.path, f.sha256, hint) for f in _files_of(record)}
            self.commit(record, sources)
        else:
            # A test job's artifact need not repeat the wheel; its results count only for those bytes.
            for job_id, test in record.tests.items():
                if ours and ours.sha256 == test.sha256:
                    self.record_test(record.cell, job_id, test)

    def _holds(self, record: WheelRecord) -> bool:
        return all(self._inside(kept.path).exists() for kept in _files_of(record))

    def _place(self, source: Path, kept: KeptFile) -> None:
        path = self._inside(kept.path)
        if not (path.is_file() and files.sha256_of(path) == kept.sha256):
            with files.replacing(path) as partial:
                shutil.copyfile(source, partial)
        if kept.executable:
            path.chmod(0o755)

    def _remove_partial_copies(self) -> None:
        """Remove what killed runs left. Only the lock's holder writes here, so no such copy is in use."""
        labels = [each for each in self.root.iterdir() if each.is_dir() and each != self.test_results]
        for folder in (self.root, *labels):
            for partial in folder.glob(files.PARTIAL):
                files.remove(partial)

    def _inside(self, relative: str) -> Path:
        if Path(relative).is_absolute() or ".." in Path(relative).parts:
            raise InputError(f"{self.root / MANIFEST} names {relative}, outside its folder.", "Build again.")
        return self.root / relative

    @contextmanager
    def _editing(self) -> Iterator[Manifest]:
        self.root.mkdir(parents=True, exist_ok=True)
        # The folder itself is the lock, so that no lock file lies among the wheels.
        folder = os.open(self.root, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            manifest = self.read()
            self._remove_partial_copies()
            yield manifest
            files.write_text(self.root / MANIFEST, manifest.model_dump_json(indent=2) + "\n")
        finally:
            os.close(folder)


def is_manifest(path: Path) -> bool:
    """Return whether rocwheel wrote this file. Projects have files of that name too."""
    if path.name != MANIFEST:
        return False
    try:
        return bool(Manifest.model_validate_json(path.read_bytes()).wheels)
    except (OSError, ValidationError):
        return False


def _has_overtaken(other: WheelRecord, ours: WheelRecord) -> bool:
    if other.status == "building" or other.run_started is None or ours.run_started is None:
        return False
    # A time that lies ahead comes from another machine's clock.
    return ours.run_started < other.run_started <= time.time()


def _files_of(record: WheelRecord) -> list[KeptFile]:
    wheel = [KeptFile(path=record.path, sha256=record.sha256)] if record.path and record.sha256 else []
    return [*wheel, *record.artifacts]


def _manifests_under(folder: Path) -> list[Path]:
    """Return the manifests, those with wheels first. One inside another's folder is only a kept file."""
    paths = sorted(folder.rglob(MANIFEST))
    roots = {path.parent for path in paths}
    outermost = [path for path in paths if roots.isdisjoint(path.parent.parents)]
    return sorted(outermost, key=lambda path: not any(path.parent.glob("*/*.whl")))
