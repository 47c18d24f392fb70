"""The preflight step: checks a test job's GPUs, its wheel and its image, before anything is installed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.builders.base import Builder, BuilderEnvironment
from orchestrator.environment.context import JobContext
from orchestrator.gpu import rocjpeg
from orchestrator.gpu.model import Allocation
from orchestrator.matrix.plan import TestJob
from orchestrator.sandbox.base import SandboxSpec
from orchestrator.support import console
from orchestrator.testing.emulator.choice import EmulatedGpu, choose_gpu
from orchestrator.testing.emulator.search import emulator_for_job
from orchestrator.testing.gpus import allot_gpus, open_nodes
from orchestrator.wheel.policy import AuditPolicy
from orchestrator.wheelhouse.manifest import EmulationRecord, TestRecord, WheelRecord


@dataclass(frozen=True)
class PreflightResult:
    """What a test job may go ahead with."""

    wheel: Path
    built: WheelRecord
    needed: Sequence[str]
    """The sonames that the wheel takes from the machine."""
    allocation: Allocation
    emulated: EmulatedGpu | None
    builder: Builder
    provided: BuilderEnvironment
    unprivileged: bool

    @property
    def gpus(self) -> list[str]:
        """Return the real or emulated GPUs, as messages name them."""
        if self.emulated:
            return [str(self.emulated)]
        return [str(gpu) for gpu in self.allocation.gpus]


def preflight(
    job: TestJob, context: JobContext, builder: Builder, with_emulator: Sequence[Builder], record: TestRecord
) -> PreflightResult:
    """Check the job, and fill in its `record` on the way, so that it says how far a failed job came."""
    from orchestrator.wheel.audit import audit_wheel

    log, wheel_targets = context.log(job.id), _wheel_targets(job, context)
    allocation = allot_gpus(job, context.engine, wheel_targets)
    for problem in allocation.problems:
        console.warn(f"{problem.cause} {problem.fix}")
    emulated = None
    if job.test.gpu == "emulated":
        emulated = choose_gpu(emulator_for_job(with_emulator, context, log), job.test, wheel_targets)
        record.emulated = EmulationRecord(target=emulated.target, emulator=emulated.emulator.version)

    wheel, built = context.wheelhouse.checked_wheel(job.cell.id)
    record.sha256 = built.sha256 or ""
    needed = list(audit_wheel(wheel, AuditPolicy()).requires)
    doubt = rocjpeg.render_node_doubt(allocation.gpus)
    if doubt and any(soname.startswith("librocjpeg") for soname in needed):
        console.warn(f"{doubt.cause} {doubt.fix}")

    if job.test.image == "builder":
        provided = builder.build_environment([job.cell.python], needed)
    else:
        provided = builder.runtime_environment([job.cell.python], needed)
    record.image = provided.image_reference
    # What a test writes into a mount is to belong to the caller, whoever that is.
    has_writable_mount = any(mount.writable for mount in job.test.container.mounts)
    unprivileged = not job.test.as_root and not has_writable_mount
    spec = SandboxSpec(provided.image, (), job.test.container, allocation.access, unprivileged)
    open_nodes(context.engine, spec, allocation.gpus, log, context.deadline)
    record.gpus = [gpu.target for gpu in allocation.gpus]
    return PreflightResult(wheel, built, needed, allocation, emulated, builder, provided, unprivileged)


def _wheel_targets(job: TestJob, context: JobContext) -> list[str]:
    listed = context.wheelhouse.read().record_of(job.cell.id)
    if listed and listed.status == "ok":
        return listed.built_with.gpu_targets
    return list(job.cell.settings.gpu_targets)
