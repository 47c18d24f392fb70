"""Ties a wheel to the sources and settings that made it, and holds it against the checkout later."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from orchestrator.cache.store import cache_root
from orchestrator.inputs import git
from orchestrator.inputs.leftovers import files_of_indexes
from orchestrator.inputs.pyproject import may_take_version_from_git
from orchestrator.inputs.source import Source, read_source
from orchestrator.inputs.uncommitted import uncommitted_files
from orchestrator.matrix.plan import Cell, Plan
from orchestrator.matrix.settings import Builder, CellSettings
from orchestrator.support import console, files
from orchestrator.support.errors import WorkError
from orchestrator.wheel.findings import some
from orchestrator.wheelhouse.folder import Wheelhouse
from orchestrator.wheelhouse.manifest import Origin, WheelRecord

# These say where a build runs and how its wheel is checked. Any other key counts, a new one too.
_CANNOT_CHANGE_A_WHEEL = (
    "audit",
    "smoke",
    "images",
    "secrets",
    "build.alone",
    "build.runner",
    "build.shards",
    "build.timeout-minutes",
)
_NAMES_KEPT = 20


class Origins:
    """What each cell's wheel would be made from now. Each project's sources are read once."""

    def __init__(self, plan: Plan, wheelhouse: Wheelhouse, from_folder: Path | None = None) -> None:
        self._plan = plan
        self._wheelhouse = wheelhouse
        self._from_folder = from_folder
        self._sources: dict[str, Source] = {}
        self._digests: dict[str, str] = {}
        self._uncommitted: dict[tuple[str, tuple[Path, ...]], list[str]] = {}

    def source(self, project: str) -> Source:
        if project not in self._sources:
            outputs = [path.resolve() for path in (self._wheelhouse.root, self._from_folder) if path]
            outputs.append(cache_root().resolve())
            self._sources[project] = read_source(self._plan.path(project), outputs, self._plan.file.resolve())
        return self._sources[project]

    def of(self, cell_id: str) -> Origin:
        """Return the origin of the cell as the matrix has it, whatever `--gpu-targets` leaves of it."""
        [cell] = [each for each in self._plan.cells if each.id == cell_id]
        return Origin(
            sources=self._sources_digest(cell),
            settings=self._settings_digests(cell),
            uncommitted=self._uncommitted_of(cell)[:_NAMES_KEPT],
            described=self.described(cell),
        )

    def described(self, cell: Cell) -> str | None:
        """Return what `git describe` says, if the project's version may depend on it."""
        project = self._plan.path(cell.settings.project)
        if not git.has_git() or not may_take_version_from_git(project):
            return None
        checkout = self.source(cell.settings.project).checkout
        return checkout.describe() if checkout else None

    def check_before_testing(self, cells: Sequence[Cell]) -> None:
        """Refuse wheels that the checkout would no longer give. Those of `--from` are wanted as they are."""
        wheelhouse, manifest = self._wheelhouse, self._wheelhouse.read()
        without_digest, changes = [], {}
        for cell in dict.fromkeys(cells):
            record = manifest.record_of(cell.id)
            if record is None or record.status != "ok":
                continue
            if record.origin is None:
                without_digest.append(cell.id)
            elif change := self.changed_settings(cell, record.origin) or self.changed_sources(cell, record):
                changes[cell.id] = change
        if without_digest:
            console.warn(unchecked(without_digest))
        causes = [out_of_date(cell_id, change) for cell_id, change in changes.items()]
        if self._from_folder:
            for cause in causes:
                console.warn(cause)
        elif causes:
            hint = (
                f"Build again with `{wheelhouse.build_command(*changes)}`. "
                f"To test what is there, add `--from {wheelhouse.shown_root}`."
            )
            raise WorkError("\n  ".join(["Nothing was tested.", *causes]), hint)

    def changed_settings(self, cell: Cell, origin: Origin) -> str | None:
        now = self._settings_digests(cell)
        keys = sorted(key for key in {*now, *origin.settings} if now.get(key) != origin.settings.get(key))
        if not keys:
            return None
        return f"it was built with another {some([f'`{key}`' for key in keys])}"

    def changed_sources(self, cell: Cell, record: WheelRecord) -> str | None:
        if record.origin is None or record.origin.sources == self._sources_digest(cell):
            return None
        if moved := self.changed_commit(cell, record):
            return moved
        change = "the sources have changed since it was built"
        if names := sorted({*self._uncommitted_of(cell), *record.origin.uncommitted}):
            change += f" (uncommitted then or now: {some(names)})"
        return change

    def changed_commit(self, cell: Cell, record: WheelRecord) -> str | None:
        built, now = record.built_with.commit, git.commit_of(self._plan.path(cell.settings.project))
        if built and now and built != now:
            return f"it was built from commit {built[:12]}, and the checkout is at {now[:12]}"
        return None

    def _sources_digest(self, cell: Cell) -> str:
        """Return a digest of the contents alone. Times and history differ between clones of one commit."""
        project = cell.settings.project
        if project not in self._digests:
            found = self.source(project).files
            # Publishing to an index among the sources must not outdate the wheels that it publishes.
            names = sorted(found.keys() - files_of_indexes(found))
            self._digests[project] = files.digest_of(
                [(name, found[name].kind, found[name].content) for name in names]
            )
        return self._digests[project]

    def _settings_digests(self, cell: Cell) -> dict[str, str]:
        values = _keys_that_are_set(cell.settings)
        for key, names in _named_files(cell.settings).items():
            for path in map(self._plan.path, names):
                values[key] = [values[key], files.sha256_of(path) if path.is_file() else None]
        return {key: files.digest_of(value) for key, value in values.items()}

    def _uncommitted_of(self, cell: Cell) -> list[str]:
        also_read = [self._plan.file.resolve()]
        for names in _named_files(cell.settings).values():
            also_read += filter(Path.is_file, map(self._plan.path, names))
        key = (cell.settings.project, tuple(also_read))
        if key not in self._uncommitted:
            source = self.source(cell.settings.project)
            self._uncommitted[key] = sorted(
                uncommitted_files(source, also_read) - files_of_indexes(source.files)
            )
        return self._uncommitted[key]


def out_of_date(cell_id: str, change: str) -> str:
    return f"The wheel of {cell_id} does not match the checkout: {change}."


def unchecked(cell_ids: Sequence[str]) -> str:
    return f"Unchecked against the checkout, since the manifest has no digest for it: {', '.join(cell_ids)}."


def _keys_that_are_set(settings: CellSettings) -> dict[str, object]:
    """Return the values by dotted key. Defaults are left out, so that a later rocwheel's keys change none."""
    values = settings.model_dump(by_alias=True, exclude_defaults=True)
    for section in ("build", "repair"):
        values |= {f"{section}.{key}": value for key, value in values.pop(section, {}).items()}
    return {key: value for key, value in values.items() if key not in _CANNOT_CHANGE_A_WHEEL}


def _named_files(settings: CellSettings) -> Mapping[str, Sequence[str]]:
    """Return the files that each key names. They may lie outside the sources, beside the matrix file."""
    dockerfiles = []
    builder: Builder | None = settings.builder
    while builder and builder.dockerfile:
        dockerfiles.append(builder.dockerfile)
        builder = builder.base
    of_checkouts = [name for checkout in settings.checkouts for name in checkout.patches]
    return {"patches": settings.patches, "checkouts": of_checkouts, "builder": dockerfiles}
