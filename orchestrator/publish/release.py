"""The set of wheels to publish, and whether it is fit to leave this machine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import Version

from orchestrator.inputs.origins import Origins, out_of_date, unchecked
from orchestrator.matrix.plan import Cell, Plan, TestJob
from orchestrator.matrix.publishing import Publish
from orchestrator.publish.facts import WheelFacts, facts_of
from orchestrator.rocm import targets
from orchestrator.support import console
from orchestrator.support.errors import InputError, WorkError
from orchestrator.wheel.findings import some
from orchestrator.wheel.formats.metadata import Fields, WheelName, read_wheel_metadata
from orchestrator.wheelhouse.folder import Wheelhouse
from orchestrator.wheelhouse.manifest import Manifest, TestRecord, WheelRecord

NEW_VERSION = "Published files are never replaced. Give the project a new version, and build again."

_PROBLEMS_SHOWN = 20


class Problem(NamedTuple):
    cause: str
    hint: str


@dataclass(eq=False)
class Wheel:
    path: Path
    sha256: str
    project: str
    version: Version
    metadata: Fields
    commit: str | None
    label: str
    facts: WheelFacts
    cells: list[Cell] = field(default_factory=list)
    """More than one for an abi3 or py3 wheel."""

    @property
    def name(self) -> str:
        return self.path.name

    @cached_property
    def size(self) -> int:
        return self.path.stat().st_size


def refusal(problems: Sequence[Problem]) -> WorkError:
    causes = list(dict.fromkeys(problem.cause for problem in problems))
    hints = dict.fromkeys(problem.hint for problem in problems[:_PROBLEMS_SHOWN])
    if len(causes) > _PROBLEMS_SHOWN:
        causes[_PROBLEMS_SHOWN:] = [f"And {len(causes) - _PROBLEMS_SHOWN} more."]
    return WorkError("\n  ".join(["Nothing was published.", *causes]), "\n".join(hints))


def checked_release(
    plan: Plan, wheelhouse: Wheelhouse, settings: Publish, from_folder: Path | None
) -> list[Wheel]:
    """Return one wheel for each cell, or raise an error that lists all that is wrong with the set."""
    wheels: dict[Path, Wheel] = {}
    records: dict[Cell, WheelRecord] = {}
    origins = Origins(plan, wheelhouse, from_folder)
    manifest = wheelhouse.read()
    problems = []
    for cell in plan.cells:
        try:
            path, record = wheelhouse.checked_wheel(cell.id)
            wheel = wheels.get(path) or _read_wheel(path, record, cell, manifest)
        except WorkError as failure:
            problems.append(Problem(failure.cause, failure.hint))
            continue
        wheels[path], records[cell] = wheel, record
        wheel.cells.append(cell)
        problems += _build_problems(cell, wheel, record, settings)
        if change := _change_since_build(cell, wheel, record, origins, is_given=from_folder is not None):
            hint = f"Build again with `{wheelhouse.build_command()}`."
            problems.append(Problem(out_of_date(cell.id, change), hint))
    tests = [(job, records[job.cell]) for job in plan.jobs_of("test") if job.cell in records]
    for job, record in tests:
        problems += _test_problems(job, record)
    problems += _mixed_builds(list(wheels.values()))
    if problems:
        raise refusal(problems)
    _warn_of_weak_evidence(records, tests)
    if from_folder:
        _warn_of_other_commits(records, origins)
    return list(wheels.values())


def _read_wheel(path: Path, record: WheelRecord, cell: Cell, manifest: Manifest) -> Wheel:
    try:
        name = WheelName.parse(path.name)
        metadata = read_wheel_metadata(path)
    except InputError as failure:
        # The wheel is a result of the build, and not something that the user named.
        raise WorkError(failure.cause, failure.hint) from None
    project, version = metadata.first("Name"), metadata.first("Version")
    if not name.is_of(project, version):
        cause = f"{path.name} calls itself {project} {version} inside, so pip would discard it."
        raise WorkError(cause, f"`rocwheel audit {path}` says more.")
    return Wheel(
        path=path,
        sha256=record.sha256 or "",
        project=canonicalize_name(name.project),
        version=Version(name.version),
        metadata=metadata,
        commit=record.built_with.commit,
        label=cell.label,
        facts=facts_of(cell, record, manifest),
    )


def _change_since_build(
    cell: Cell, wheel: Wheel, record: WheelRecord, origins: Origins, *, is_given: bool
) -> str | None:
    """Return why the checkout would no longer give this wheel, if that is so."""
    origin = record.origin
    if origin is None:
        return None
    change = origins.changed_settings(cell, origin)
    # A job with `--from` needs no sources. In CI it has a shallow clone without the files of Git LFS.
    if change or is_given:
        return change
    # A tag that came after the build changes no file. The check of the tag covers all other versions.
    if wheel.version.is_devrelease and origin.described:
        now = origins.described(cell)
        if now and now != origin.described:
            return f"its version is from {origin.described}, and git now describes the checkout as {now}"
    return origins.changed_sources(cell, record)


def _build_problems(cell: Cell, wheel: Wheel, record: WheelRecord, settings: Publish) -> Iterator[Problem]:
    built = record.built_with
    if built.dirty and not settings.allow_dirty:
        names = f": {some(record.origin.uncommitted)}" if record.origin else ""
        yield Problem(
            f"{cell.id} was built with uncommitted changes{names}.",
            "Commit, restore or ignore those files, and build again. "
            "Or accept them with --allow-dirty or `publish.allow-dirty`.",
        )
    if built.stubs and not settings.allow_stubs:
        yield Problem(
            f"{cell.id} was linked against a stub of {', '.join(built.stubs)}.",
            "Build where the real library is, or accept that with --allow-stubs or `publish.allow-stubs`.",
        )
    if lacking := [target for target in cell.settings.gpu_targets if target not in built.gpu_targets]:
        yield Problem(
            f"{cell.id} was not built for {', '.join(lacking)}. "
            f"It has only {', '.join(built.gpu_targets) or 'host code'}, and the matrix names more.",
            "A wheel from `rocwheel build --gpu-targets`, or from before the matrix gained a target, is not "
            "published. Run `rocwheel build` without that option.",
        )
    # The project's version may have a local part of its own, such as a commit, beside the label.
    if cell.local_version and f".{cell.local_version}." not in f".{wheel.version.local}.":
        hint = f"The matrix has changed since. Build again with `rocwheel build --only {cell.id}`."
        yield Problem(f"{wheel.name} lacks the label +{cell.local_version}.", hint)


def _test_problems(job: TestJob, record: WheelRecord) -> Iterator[Problem]:
    result = record.tests.get(job.id)
    hint = f"Run it with `rocwheel run {job.id}`."
    if result is None:
        yield Problem(f"{job.id} has not run.", hint)
    elif result.sha256 != record.sha256:
        yield Problem(f"{job.id} ran on another build of the wheel.", hint)
    elif result.status != "passed":
        yield Problem(f"{job.id} failed.", hint)
    elif cause := _wrong_gpu(job, result):
        yield Problem(cause, hint)


def _wrong_gpu(job: TestJob, result: TestRecord) -> str | None:
    """Return how the GPU differed from what the matrix asks for, as it can after `--emulate`."""
    settings, emulated = job.test, result.emulated
    if settings.gpu == "required" and emulated:
        return f"{job.id} needs a real GPU, and ran on an emulated {emulated.target}."
    if settings.gpu == "required" and not result.gpus:
        return f"{job.id} needs a GPU, and ran without one."
    if settings.gpu != "emulated":
        return None
    if not emulated:
        return f"{job.id} is to run on the emulator, and ran without it."
    asked = [targets.processor(each) for each in settings.gpu_target]
    if asked and not targets.covered_by(asked, emulated.target):
        return f"{job.id} asks for {' or '.join(asked)}, and ran on an emulated {emulated.target}."
    return None


def _mixed_builds(wheels: Sequence[Wheel]) -> Iterator[Problem]:
    """Find wheels of another version or commit. One from an earlier release passes every other check."""
    hint = "Run `rocwheel build`, so that all wheels come from the same sources."
    first_of: dict[str, Wheel] = {}
    for wheel in wheels:
        first = first_of.setdefault(wheel.project, wheel)
        ours, theirs = wheel.commit, first.commit
        if Version(wheel.version.public) != Version(first.version.public):
            yield Problem(f"{wheel.name} and {first.name} have different versions.", hint)
        elif ours and theirs and ours != theirs:
            cause = f"{wheel.name} is from commit {ours[:12]}, and {first.name} from {theirs[:12]}."
            yield Problem(cause, hint)


def _warn_of_other_commits(records: dict[Cell, WheelRecord], origins: Origins) -> None:
    for cell, record in records.items():
        if change := origins.changed_commit(cell, record):
            console.warn(out_of_date(cell.id, change))


def _warn_of_weak_evidence(
    records: dict[Cell, WheelRecord], tests: Sequence[tuple[TestJob, WheelRecord]]
) -> None:
    if dirty := [cell.id for cell, record in records.items() if record.built_with.dirty]:
        console.warn(f"Built with uncommitted changes: {', '.join(dirty)}.")
    if without_digest := [cell.id for cell, record in records.items() if not record.origin]:
        console.warn(unchecked(without_digest))
    if without_git := [cell.id for cell, record in records.items() if not record.built_with.commit]:
        console.warn(f"Built outside git, so that no commit vouches for it: {', '.join(without_git)}.")
    optional = ((job, record) for job, record in tests if job.test.gpu == "optional")
    if without_gpu := [job.id for job, record in optional if not record.tests[job.id].gpus]:
        console.warn(f"Passed without a GPU: {', '.join(without_gpu)}.")
