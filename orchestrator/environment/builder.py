"""The builder for a job, with all that getting its image may need."""

from orchestrator.builders.base import Builder
from orchestrator.builders.choice import builder_for
from orchestrator.environment.context import JobContext
from orchestrator.matrix import settings
from orchestrator.matrix.plan import Plan, SharedSettings
from orchestrator.sandbox.images.request import BuilderRequest
from orchestrator.sandbox.network import ca_bundle
from orchestrator.support.logs import Log


def builder_of(
    context: JobContext,
    plan: Plan,
    choice: settings.Builder,
    shared: SharedSettings,
    log: Log,
    *,
    network: str | None = None,
    recorded_image: str | None = None,
) -> Builder:
    """Return the builder, without installing, pulling or starting anything."""
    request = BuilderRequest(
        choice=choice,
        shared=shared,
        plan=plan,
        engine=context.engine,
        cache=context.cache,
        log=log,
        recorded_image=recorded_image,
        secrets=context.secrets,
        refresh=context.refresh,
        outputs=(context.wheelhouse.root.resolve(), context.cache.root),
        # A job that is cut off from the network still needs an image.
        network=None if network == "none" else network,
        network_settings=context.network_settings,
        ca_bundle=ca_bundle(context.network_settings),
        seconds_left=context.deadline.seconds_left,
        cleanup=context.cleanup,
    )
    return builder_for(request)
