"""The publish job: check, index, upload, report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from orchestrator.matrix.plan import Plan, PublishJob
from orchestrator.matrix.publishing import Publish
from orchestrator.publish.dropped_targets import warn_of_dropped_targets
from orchestrator.publish.github.destination import GitHub
from orchestrator.publish.published import PublishedWheel
from orchestrator.publish.release import Problem, Wheel, checked_release, refusal
from orchestrator.publish.server import Server
from orchestrator.publish.static_index import StaticIndexes
from orchestrator.publish.storage import open_storage
from orchestrator.publish.tags import tag_problems
from orchestrator.sandbox.secrets import read_secrets
from orchestrator.support import cancellation, console
from orchestrator.support.errors import InputError
from orchestrator.wheelhouse.folder import Wheelhouse


class Destination(Protocol):
    name: str
    wheels: Sequence[Wheel]

    def objections(self) -> list[Problem]:
        """Return why it would refuse these wheels, as far as that is known without asking it."""

    def survey(self) -> list[Wheel]:
        """Return the wheels that it does not list yet. Fail if it has other bytes under one of the names."""

    def published(self) -> list[PublishedWheel]:
        """Return the wheels that it lists, after `survey`."""

    def send(self) -> None:
        """Send the wheels that it lacks."""

    def advice(self) -> list[str]:
        """Return paragraphs that tell how to install from it."""


def publish(plan: Plan, wheelhouse: Wheelhouse, *, upload: bool, from_folder: Path | None = None) -> None:
    """Publish the plan's cells. Without `upload`, do all the checks and write nothing."""
    settings = plan.publish
    if settings is None:
        hint = "Add one, or write a static index with `rocwheel publish --index FOLDER`."
        raise InputError(f"{plan.file} has no `publish` section.", hint)

    wheels = checked_release(plan, wheelhouse, settings, from_folder)
    destinations = _open_destinations(plan, settings, wheels, upload=upload)
    _check_destinations_and_tag(plan, settings, wheels, destinations)

    new_wheels = {}
    for destination in destinations:
        with console.step(f"Read {destination.name}"):
            new_wheels[destination] = destination.survey()
        if new_wheels[destination]:
            warn_of_dropped_targets(destination.wheels, destination.published())

    if upload:
        for destination in destinations:
            cancellation.raise_if_cancelled()
            destination.send()

    _report(new_wheels, upload=upload)


def _open_destinations(
    plan: Plan, settings: Publish, wheels: Sequence[Wheel], *, upload: bool
) -> list[Destination]:
    """Return the static index, GitHub, and last the server, whose uploads cannot be taken back."""
    needed = PublishJob(cells=plan.cells).secrets
    if not (upload and settings.copy_):
        needed = {name: secret for name, secret in needed.items() if name in settings.tokens}
    secrets = read_secrets(needed, plan.path("."))

    destinations: list[Destination] = []
    if settings.index:
        storage = open_storage(settings.index, settings.copy_, plan, secrets)
        destinations.append(StaticIndexes(storage, wheels, is_dry_run=not upload))
    if settings.github:
        github = GitHub(settings.github, wheels, secrets, plan.path("."))
        if upload:
            github.check_credentials()
        destinations.append(github)
    if settings.pypi:
        server = Server(settings.pypi, wheels, secrets, is_included=bool(plan.ci and plan.ci.includable))
        if upload and server.wheels:
            server.check_credentials()
        destinations.append(server)
    return destinations


def _check_destinations_and_tag(
    plan: Plan, settings: Publish, wheels: Sequence[Wheel], destinations: Sequence[Destination]
) -> None:
    problems = []
    for destination in destinations:
        problems += destination.objections()
    if settings.check_tag:
        projects = {plan.path(cell.settings.project) for cell in plan.cells}
        problems += tag_problems(wheels, projects)
    if problems:
        raise refusal(problems)


def _report(new_wheels: Mapping[Destination, list[Wheel]], *, upload: bool) -> None:
    rows = []
    for destination, new in new_wheels.items():
        for wheel in destination.wheels:
            if wheel not in new:
                state = "already there"
            elif upload:
                state = "published"
            else:
                state = "would be published"
            rows.append((wheel.name, console.size_text(wheel.size), destination.name, state))
    console.table(("wheel", "size", "destination", "state"), rows)

    if not upload:
        console.result("\nThis was a dry run, and nothing was written. Add --upload to publish.")
        return
    for destination in new_wheels:
        for paragraph in destination.advice():
            console.result(f"\n{paragraph}")
