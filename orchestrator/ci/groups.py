"""The plan's jobs as a workflow holds them: those that differ only in name are one entry with a matrix.

A job that waits for a matrix waits for all of it. So a build with tests or shards has an entry of its own.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from orchestrator.builders.traits import traits_of
from orchestrator.ci.additions import Additions
from orchestrator.ci.events import pull_request_plan
from orchestrator.ci.machines import Machine
from orchestrator.ci.names import Names, names_of
from orchestrator.ci.service import Service
from orchestrator.matrix.ci import Ci
from orchestrator.matrix.plan import BuildJob, Job, Plan, TestJob
from orchestrator.matrix.settings import JobKind, JobSettings
from orchestrator.support.errors import InputError

MAX_JOBS = 256
_PUBLISH_MINUTES = 60
# rocwheel ends a job itself, and the service must leave it time to keep the logs.
SPARE_MINUTES = 15


@dataclass(frozen=True)
class Registry:
    """Where a job shares its images."""

    host: str
    pushes: bool
    login: str | None


@dataclass(frozen=True)
class Shape:
    """Everything that an entry says about its jobs, except their names."""

    stage: JobKind
    needs: tuple[str, ...]
    machine: Machine
    minutes: int
    run_minutes: int | None
    """A limit for the run step, where rocwheel's own would leave no time to keep the logs."""
    secrets: tuple[str, ...]
    passed: tuple[str, ...]
    oidc: bool
    skips_forks: bool
    skips_pull_requests: bool
    narrows_pull_requests: bool
    packages: tuple[str, ...]
    """What decides the job's downloads, beside its toolchain; empty if it has none."""
    builds_image: bool
    registry: Registry | None


@dataclass(frozen=True)
class Group:
    names: Names
    shape: Shape
    jobs: list[Names]
    needs: list[Names]
    toolchains: list[str]
    """The toolchains that its jobs download. Jobs with different toolchains can share an entry."""
    shard_count: int = 0
    """It is set for the entry of a build job's shards. Its `jobs` has just that build job."""
    shards: Names | None = None
    """The entry of this build job's shards."""
    follows_shards: bool = False
    """Whether it waits for shards, itself or through the jobs that it needs."""


def groups_of(plan: Plan, ci: Ci, service: Service, additions: Mapping[JobKind, Additions]) -> list[Group]:
    shapes = _shapes(plan, ci, service, additions)
    awaited: set[str] = set()
    for test_job in plan.jobs_of("test"):
        awaited.update(test_job.needs)
    shard_counts = {job.id: job.shared.shards for job in plan.jobs if isinstance(job, BuildJob)}
    shard_counts = {job_id: count for job_id, count in shard_counts.items() if count > 1}
    awaited.update(shard_counts)
    alike: dict[object, list[Job]] = {}
    for job in plan.jobs:
        group_key = job.id if job.id in awaited else shapes[job.id]
        alike.setdefault(group_key, []).append(job)
    members = dict(zip(_group_ids(alike.values()), alike.values(), strict=True))
    _check_counts(plan, [*map(len, members.values()), *shard_counts.values()], service)
    job_ids = [job.id for job in plan.jobs]
    names = names_of(dict.fromkeys([*job_ids, *members, *(f"shards-{each}" for each in shard_counts)]))
    group_of = {}
    for name, jobs in members.items():
        group_of.update({job.id: name for job in jobs})
    groups: list[Group] = []
    for name, jobs in members.items():
        job_names = [names[job.id] for job in jobs]
        needed_groups = dict.fromkeys(group_of[need] for need in jobs[0].needs)
        needs = [names[needed] for needed in needed_groups]
        toolchains = sorted({_toolchain(job) for job in jobs if isinstance(job, BuildJob)})
        group = Group(names[name], shapes[jobs[0].id], job_names, needs, toolchains)
        if name in shard_counts:
            groups.append(replace(group, names=names[f"shards-{name}"], shard_count=shard_counts[name]))
            group = replace(group, shards=groups[-1].names, follows_shards=True)
        elif any(earlier.follows_shards and earlier.names in needs for earlier in groups):
            group = replace(group, follows_shards=True)
        groups.append(group)
    return groups


def _group_ids(groups: Iterable[list[Job]]) -> Iterable[str]:
    uses: Counter[str] = Counter()
    for jobs in groups:
        if len(jobs) == 1:
            yield jobs[0].id
            continue
        subject = jobs[0].needs[0].removeprefix("build") if jobs[0].needs else ""
        stage = jobs[0].stage
        uses[stage + subject] += 1
        number = uses[stage + subject]
        if number == 1:
            yield f"{stage}s{subject}"
        else:
            yield f"{stage}s{number}{subject}"


def _shapes(plan: Plan, ci: Ci, service: Service, additions: Mapping[JobKind, Additions]) -> dict[str, Shape]:
    cells_in_pull_requests = {job.id: len(job.cells) for job in pull_request_plan(plan, ci).jobs}
    shapes: dict[str, Shape] = {}
    for job in plan.jobs:
        machine = service.machine_for(job, ci)
        passed: list[str] = []
        for settings in _settings_of(job):
            passed += settings.pass_env
        oidc = bool(job.stage == "publish" and plan.publish and plan.publish.needs_oidc)
        is_privileged = bool(job.secrets) or additions[job.stage].is_privileged or not machine.hosted
        cells = cells_in_pull_requests.get(job.id, 0)
        minutes, run_minutes = _time_limits(job, machine, ci, service)
        shapes[job.id] = Shape(
            stage=job.stage,
            needs=job.needs,
            machine=machine,
            minutes=minutes,
            run_minutes=run_minutes,
            secrets=_secret_variables(job),
            passed=tuple(dict.fromkeys(passed)),
            oidc=oidc,
            skips_forks=is_privileged or any(shapes[need].skips_forks for need in job.needs),
            skips_pull_requests=cells == 0,
            narrows_pull_requests=job.stage == "build" and 0 < cells < len(job.cells),
            packages=_packages(job),
            builds_image=_builds_image(job),
            registry=_registry(job),
        )
    return shapes


def _settings_of(job: Job) -> list[JobSettings]:
    if job.stage == "build":
        return [cell.settings.build for cell in job.cells]
    return [job.test] if isinstance(job, TestJob) else []


def _secret_variables(job: Job) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.env or name for name, each in job.secrets.items() if not each.command))


def _packages(job: Job) -> tuple[str, ...]:
    if not isinstance(job, BuildJob):
        return ()
    shared = job.shared
    if not shared.conda and not traits_of(shared.builder).downloads_its_toolchain:
        return ()
    return (shared.builder.name or "", *shared.conda, *(cell.python for cell in job.cells))


def _toolchain(job: BuildJob) -> str:
    shared = job.shared
    parts = [f"{shared.accelerator}{shared.accelerator_version}", *shared.rocm_libraries]
    if shared.has_torch:
        parts.append("torch")
    return " ".join(parts)


def _builds_image(job: Job) -> bool:
    if not isinstance(job, BuildJob):
        return False
    return traits_of(job.shared.builder).needs_container and not job.shared.builder.image


def _registry(job: Job) -> Registry | None:
    if isinstance(job, BuildJob):
        images = job.shared.images
    elif isinstance(job, TestJob):
        images = job.cell.settings.images
    else:
        return None
    if not images.registry:
        return None
    return Registry(images.registry.partition("/")[0], bool(images.push), images.login)


def stated_minutes(job: Job) -> int | None:
    """Return the job's `timeout-minutes`, if the matrix file sets it."""
    for settings in _settings_of(job):
        if "timeout_minutes" in settings.model_fields_set:
            return math.ceil(settings.timeout_minutes)
    return None


def _time_limits(job: Job, machine: Machine, ci: Ci, service: Service) -> tuple[int, int | None]:
    """Return the service's limit for the job, and one for its run step if that needs one."""
    settings = _settings_of(job)
    wanted = math.ceil(settings[0].timeout_minutes) if settings else _PUBLISH_MINUTES
    limit = service.hosted_minutes(ci) if machine.hosted else service.dialect.max_own_minutes
    if limit is None or wanted + SPARE_MINUTES <= limit:
        return wanted + SPARE_MINUTES, None
    if wanted > limit and stated_minutes(job):
        other_way = ", or name a runner of your own" if machine.hosted else ""
        raise InputError(
            f"{job.id} may take {wanted:,} minutes, and {service.dialect.title} gives its runner {limit:,}.",
            f"Lower `{job.stage}.timeout-minutes`{other_way}.",
        )
    return limit, limit - SPARE_MINUTES


def _check_counts(plan: Plan, group_sizes: list[int], service: Service) -> None:
    count, holder = service.counted_jobs(group_sizes, plan.ci or Ci())
    if count > MAX_JOBS:
        raise InputError(
            f"{plan.file} needs {count:,} jobs in {holder}, and {service.dialect.title} allows {MAX_JOBS}.",
            "Split the matrix into several files, test fewer cells with `test.when`, lower `build.shards`, "
            "or name only the service that you use under `ci`.",
        )
