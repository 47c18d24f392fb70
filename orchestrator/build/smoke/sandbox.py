"""The clean sandbox for smoke tests, as near to a user's machine as the builder allows."""

from collections.abc import Mapping

from orchestrator.build.toolchain import Toolchain
from orchestrator.environment.context import JobContext
from orchestrator.environment.job_environment import EnvironmentSpec, JobEnvironment, open_environment
from orchestrator.matrix.plan import BuildJob
from orchestrator.matrix.settings import Container
from orchestrator.python.torch.choice import torch_mounts
from orchestrator.support.once import Once


class SmokeSandbox:
    """It has no sources, no `setup` and no conda packages, and starts when a step first needs it."""

    def __init__(
        self, context: JobContext, job: BuildJob, toolchain: Toolchain, mounts: Mapping[str, str]
    ) -> None:
        """`mounts` has a stamp of each folder of wheels that the caller's index settings name."""
        self.toolchain = toolchain
        self.start = Once(self._start)
        self._context = context
        self._job = job
        self._container = Container(network=job.shared.container.network)
        self._mounts = mounts

    def identity(self) -> object:
        return {"toolchain": self.toolchain, "container": self._container, "mounts": self._mounts}

    def _start(self) -> JobEnvironment:
        context, job = self._context, self._job
        pythons = list(dict.fromkeys(cell.python for cell in job.cells))
        provided = self.toolchain.builder.smoke_environment(pythons)
        spec = EnvironmentSpec(self._container, mounts=tuple(torch_mounts(context, job.cells)))
        environment = open_environment(context, provided, spec, context.log(f"{job.id}-smoke"))
        return environment.surveyed(environment.shell, job.shared.accelerator)
