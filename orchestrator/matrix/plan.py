"""The plan: frozen data that listing, rendering, dry runs and real runs all read."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import ClassVar, Literal, Protocol, overload

from orchestrator.matrix.axes import VERSION_AXES, Axes, matches
from orchestrator.matrix.ci import Ci, Runner
from orchestrator.matrix.images import Images
from orchestrator.matrix.inputs import Checkout, Download
from orchestrator.matrix.publishing import Publish
from orchestrator.matrix.settings import Builder, CellSettings, Command, Container, JobKind, Secret
from orchestrator.matrix.testing import TestSettings
from orchestrator.support.errors import InputError, did_you_mean
from orchestrator.support.files import digest_of


@dataclass(frozen=True)
class SharedSettings:
    """What all cells of one build job have in common. Cells are grouped into jobs by equality of these."""

    accelerator: str
    accelerator_version: str
    variant: str
    project: str
    builder: Builder
    images: Images
    has_torch: bool
    """The `manylinux` image holds more for torch."""
    rocm_libraries: tuple[str, ...]
    downloads: tuple[Download, ...]
    checkouts: tuple[Checkout, ...]
    patches: tuple[str, ...]
    secrets: Mapping[str, Secret]
    conda: tuple[str, ...]
    container: Container
    setup: tuple[str, ...]
    runner: Runner
    timeout_minutes: float
    shards: int


@dataclass(frozen=True, eq=False)
class Cell:
    """One wheel."""

    axes: Axes
    settings: CellSettings
    line: int
    """Where the matrix file gives this combination."""
    targets_line: int

    @property
    def python(self) -> str:
        return self.axes["python"]

    @property
    def accelerator(self) -> str:
        return "rocm" if "rocm" in self.axes else "cuda"

    @property
    def accelerator_version(self) -> str:
        return self.axes[self.accelerator]

    @property
    def variant(self) -> str:
        """Return the id without its Python. Cells that share a build job have the same variant."""
        own = (value for name, value in self.axes.items() if name not in VERSION_AXES)
        return "-".join([self.accelerator + self.accelerator_version, *own])

    @property
    def id(self) -> str:
        return f"cp{self.python.replace('.', '')}-{self.variant}"

    @property
    def label(self) -> str:
        """Return the name of the wheel's folder in the wheelhouse, and of its index."""
        return self.settings.local_version or self.accelerator + self.accelerator_version

    @property
    def local_version(self) -> str | None:
        return None if self.settings.local_version is False else self.label

    @cached_property
    def shared(self) -> SharedSettings:
        settings, build = self.settings, self.settings.build
        rocm_libraries = settings.rocm_libraries if self.accelerator == "rocm" else ()
        return SharedSettings(
            accelerator=self.accelerator,
            accelerator_version=self.accelerator_version,
            variant=self.variant,
            project=settings.project,
            builder=settings.builder,
            images=settings.images,
            has_torch=settings.torch is not None,
            rocm_libraries=rocm_libraries,
            downloads=settings.downloads,
            checkouts=settings.checkouts,
            patches=settings.patches,
            secrets=settings.secrets,
            conda=build.conda,
            container=build.container,
            setup=tuple(scripts_for(build.setup, self.axes)),
            runner=build.runner,
            timeout_minutes=build.timeout_minutes,
            shards=build.shards,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    """What one runner does."""

    stage: ClassVar[JobKind]
    id: str
    cells: tuple[Cell, ...]
    needs: tuple[str, ...] = ()

    @property
    def secrets(self) -> dict[str, Secret]:
        secrets = {}
        for cell in self.cells:
            for name, secret in cell.settings.secrets.items():
                if self.stage in secret.stages:
                    secrets[name] = secret
        return secrets


@dataclass(frozen=True, eq=False, kw_only=True)
class BuildJob(Job):
    stage = "build"
    shared: SharedSettings
    all_cells: tuple[Cell, ...]
    """From the oldest Python to the newest. `--only` narrows `cells`, and leaves these as they are."""


@dataclass(frozen=True, eq=False, kw_only=True)
class TestJob(Job):
    """It tests the wheel of one cell, and has settings and further axes of its own."""

    stage = "test"
    test: TestSettings
    test_axes: Axes

    @property
    def cell(self) -> Cell:
        [cell] = self.cells
        return cell

    @property
    def axes(self) -> Axes:
        return {**self.cell.axes, **self.test_axes}


@dataclass(frozen=True, eq=False, kw_only=True)
class PublishJob(Job):
    stage = "publish"
    id: str = "publish"


class Paths(Protocol):
    """The part of a plan that finds the matrix file's paths."""

    def path(self, written: str) -> Path: ...


@dataclass(frozen=True)
class Plan:
    file: Path
    """The matrix file, as the user named it."""
    name: str
    cells: tuple[Cell, ...]
    jobs: tuple[Job, ...]
    ci: Ci | None
    publish: Publish | None

    def path(self, written: str) -> Path:
        """Resolve a path of the matrix file. A relative one starts at the file's folder."""
        try:
            return (self.file.absolute().parent / Path(written).expanduser()).resolve()
        except (RuntimeError, ValueError) as failure:
            cause = f"{self.file}: the path {written!r} cannot be resolved: {str(failure).rstrip('.')}."
            hint = "Check it for a `~NAME` that is not a user, and for links that form a loop."
            raise InputError(cause, hint) from None

    @overload
    def jobs_of(self, stage: Literal["build"]) -> tuple[BuildJob, ...]: ...

    @overload
    def jobs_of(self, stage: Literal["test"]) -> tuple[TestJob, ...]: ...

    def jobs_of(self, stage: JobKind) -> tuple[Job, ...]:
        return tuple(job for job in self.jobs if job.stage == stage)

    def job(self, name: str) -> Job:
        """Return the job with this id. `build-` and the id or variant of a cell also names a build job."""
        for job in self.jobs:
            if job.id == name:
                return job
        near = []
        for job in self.jobs_of("build"):
            cells = tuple(cell for cell in job.cells if name in (f"build-{cell.id}", f"build-{cell.variant}"))
            if cells:
                near.append(replace(job, cells=cells))
        if len(near) == 1:
            return near[0]
        raise InputError(
            f"{self.file} has no job `{name}`.", did_you_mean(name, (job.id for job in self.jobs))
        )

    def with_needs(self, job: Job) -> list[Job]:
        """Return the jobs that this one needs, narrowed to its cells, and then the job itself."""
        needed = [_with_only(other, job.cells) for other in self.jobs if other.id in job.needs]
        return [*needed, job]

    def only(self, filters: Sequence[str]) -> "Plan":
        """Narrow the plan to `--only`. For each filtered axis, a cell must match one of its filters."""
        if not filters:
            return self
        condition: dict[str, list[str]] = {}
        for text in filters:
            axis, pattern = self._read_filter(text)
            condition.setdefault(axis, []).append(pattern)
        return self._matching(condition, " and ".join(filters))

    def _matching(self, condition: dict[str, list[str]], typed: str) -> "Plan":
        own_axes = {"id"}
        for cell in self.cells:
            own_axes.update(cell.axes)
        on_cells = {axis: patterns for axis, patterns in condition.items() if axis in own_axes}
        on_tests = {axis: patterns for axis, patterns in condition.items() if axis not in own_axes}
        cells = dict.fromkeys(cell for cell in self.cells if matches(on_cells, {**cell.axes, "id": cell.id}))
        if not cells:
            raise InputError(f"No cell matches {typed} at once.", "`rocwheel list` shows the cells.")
        jobs = []
        for whole_job in self.jobs:
            job = _with_only(whole_job, cells)
            is_left_out = isinstance(job, TestJob) and not matches(on_tests, job.test_axes)
            if job.cells and not is_left_out:
                jobs.append(job)
        kept = {job.id for job in jobs}
        jobs = [replace(job, needs=tuple(need for need in job.needs if need in kept)) for job in jobs]
        return replace(self, cells=tuple(cells), jobs=tuple(jobs))

    def _read_filter(self, text: str) -> tuple[str, str]:
        everything = [cell.axes for cell in self.cells] + [job.test_axes for job in self.jobs_of("test")]
        axis, is_axis, pattern = text.partition("=")
        ids = [cell.id for cell in self.cells]
        if not is_axis or any(text == id_ or fnmatchcase(id_, text) for id_ in ids):
            axis, pattern, values = "id", text, ids
        else:
            values = [axes[axis] for axes in everything if axis in axes]
        if not values:
            names = chain.from_iterable(everything)
            raise InputError(f"--only {text}: there is no axis `{axis}`.", did_you_mean(axis, names))
        if not any(matches({axis: [pattern]}, {axis: value}) for value in values):
            raise InputError(f"--only {text} matches no cell.", did_you_mean(pattern, values))
        return axis, pattern


def _with_only(job: Job, cells: Collection[Cell]) -> Job:
    return replace(job, cells=tuple(cell for cell in job.cells if cell in cells))


def scripts_for(commands: Iterable[Command], axes: Axes) -> list[str]:
    """Return the scripts whose `when` holds."""
    return [command.run for command in commands if matches(command.when, axes)]


def file_name(identifier: str) -> str:
    """Return an id as a name that file systems, shells and CI artifacts take. Distinct ids stay distinct."""
    safe = re.sub(r"[^A-Za-z0-9._-]", "_", identifier)[:80]
    return safe if safe == identifier else f"{safe}-{digest_of(identifier)[:8]}"
