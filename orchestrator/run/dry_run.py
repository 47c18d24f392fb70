"""`--dry-run`: what each job would do, read from the plan alone. Nothing is installed, started or written."""

from collections.abc import Iterator, Sequence

from orchestrator.matrix.axes import Axes
from orchestrator.matrix.plan import BuildJob, Cell, Job, Plan, TestJob, scripts_for
from orchestrator.matrix.settings import JobSettings
from orchestrator.support import console

Rows = Iterator[tuple[str, str]]


def describe(plan: Plan, jobs: Sequence[Job]) -> None:
    for job in jobs:
        console.result(job.id + (f" (after {', '.join(job.needs)})" if job.needs else ""))
        for cell in job.cells:
            console.result(f"  {cell.id}")
            for name, value in _rows(plan, job, cell):
                if value:
                    console.result(f"    {name:<12} " + value.strip().replace("\n", "\n" + " " * 17))
        if job.secrets:
            console.result(f"  secrets: {', '.join(job.secrets)}")


def _rows(plan: Plan, job: Job, cell: Cell) -> Rows:
    if isinstance(job, BuildJob):
        yield from _build_rows(plan, cell)
    elif isinstance(job, TestJob):
        yield from _test_rows(job)


def _build_rows(plan: Plan, cell: Cell) -> Rows:
    settings = cell.settings
    yield "builder", str(settings.builder)
    yield "libraries", " ".join(cell.shared.rocm_libraries)
    yield "registry", settings.images.registry or ""
    if settings.torch:
        from orchestrator.python.torch.choice import torch_source

        yield "torch", f"torch{settings.torch.version or ''} from {torch_source(cell)}"
    yield "source", str(plan.path(settings.project))
    for checkout in settings.checkouts:
        yield "checkout", f"{checkout.url} at {checkout.commit} into {checkout.target}"
    for download in settings.downloads:
        yield "download", f"{download.url} into {download.target}"
    yield "patches", " ".join(settings.patches)
    if settings.hipify and cell.accelerator == "rocm":
        yield "hipify", " ".join(settings.hipify.extensions)
    yield "targets", " ".join(settings.gpu_targets) or "none"
    yield from _common_rows(settings.build, cell.axes)
    for name, value in settings.build.config_settings.items():
        yield "config", f"{name}={value if isinstance(value, str) else list(value)}"
    if not scripts_for(settings.build.command, cell.axes):
        yield "compile", "the project's PEP 517 backend"
    label = f"+{cell.local_version}" if cell.local_version else "no local version"
    left_out = " ".join([{"rocm": "ROCm", "cuda": "CUDA"}[cell.accelerator], *settings.repair.exclude])
    yield "repair", f"{settings.platform}, {label}, leaving out {left_out}"
    checks = "audit, smoke" if settings.smoke.is_on else "audit"
    yield "then", f"{checks}, and into {cell.label}/"


def _test_rows(job: TestJob) -> Rows:
    yield "image", str(job.test.image or "the builder's runtime image")
    yield "gpu", " ".join([job.test.gpu, *job.test.gpu_target])
    yield "extras", " ".join(job.test.extras)
    yield "groups", " ".join(job.test.groups)
    yield from _common_rows(job.test, job.axes)
    yield "min-passed", str(job.test.min_passed)
    yield "min-kernels", job.test.min_kernels or ""
    for group in job.test.must_pass:
        yield "must-pass", f"{group.min_passed or 'all'} {group}"


def _common_rows(settings: JobSettings, axes: Axes) -> Rows:
    for name, value in settings.env.items():
        yield "env", f"{name}={value}"
    yield "pass-env", " ".join(settings.pass_env)
    yield "conda", ", ".join(settings.conda)
    yield "requires", ", ".join(settings.requires)
    for name in ("setup", "before", "command", "after"):
        for script in scripts_for(getattr(settings, name), axes):
            yield name, script
    yield "artifacts", " ".join(settings.artifacts)
