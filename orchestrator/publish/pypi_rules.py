"""What PyPI would refuse. The rules are those of warehouse/forklift/legacy.py, in PyPI's own source."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from packaging.version import Version

from orchestrator.publish.listing import Listing
from orchestrator.publish.release import Problem, Wheel
from orchestrator.support import console
from orchestrator.wheel.formats.metadata import parse_version

_OPEN_DAYS = 14
_ALWAYS_UNPACKED_BYTES = 64 * 2**20
_HIGHEST_RATIO = 50


def problems_of_wheel(wheel: Wheel) -> Iterator[Problem]:
    if wheel.version.local:
        yield Problem(
            f"PyPI refuses the local version +{wheel.version.local} of {wheel.name}.",
            "Set `local-version: false`, with `repair.name-suffix` to tell builds apart; "
            "or keep these cells off PyPI with `publish.pypi.when`.",
        )
    if re.search(r"[-.]linux_\w+\.", wheel.name):
        yield Problem(f"PyPI refuses the platform of {wheel.name}.", "Set `platform` to a manylinux tag.")
    for requirement in wheel.metadata.all("Requires-Dist"):
        if "@" in requirement.partition(";")[0]:
            cause = f"PyPI refuses requirements by address, and {wheel.name} has `{requirement}`."
            yield Problem(cause, "Require that package by name and version.")
    if any(classifier.startswith("Private ::") for classifier in wheel.metadata.all("Classifier")):
        yield Problem(f"{wheel.name} is classified as private.", "Remove its `Private ::` classifier.")
    with zipfile.ZipFile(wheel.path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > max(_ALWAYS_UNPACKED_BYTES, _HIGHEST_RATIO * wheel.size):
        yield Problem(
            f"{wheel.name} unpacks to {console.size_text(unpacked)}, which is over {_HIGHEST_RATIO} times "
            "its size, so PyPI takes it for a zip bomb.",
            "Store its most repetitive files compressed. For device code, compile with --offload-compress.",
        )


def problems_of_age(listing: Listing, new: Sequence[Wheel]) -> Iterator[Problem]:
    for version in sorted({wheel.version for wheel in new}):
        released = _first_upload(listing, version)
        if released and datetime.now(UTC) - released > timedelta(days=_OPEN_DAYS):
            yield Problem(
                f"{listing.project} {version} came out on {released:%Y-%m-%d}, "
                f"and PyPI takes no new file for a release older than {_OPEN_DAYS} days.",
                f"Give the project a new version, such as {version.base_version}.post1, and build again.",
            )


def problems_of_size(listing: Listing, new: Sequence[Wheel], limit: int) -> Iterator[Problem]:
    held = sum(file.size or 0 for file in listing.files.values())
    added = sum(wheel.size for wheel in new)
    if held + added > limit:
        yield Problem(
            f"{listing.project} holds {console.size_text(held)} there, this release adds "
            f"{console.size_text(added)}, and a project may hold {console.size_text(limit)}.",
            "Delete old releases, or have the limit raised and set `publish.pypi.max-project-size`.",
        )


def _first_upload(listing: Listing, version: Version) -> datetime | None:
    times = []
    for file in listing.files.values():
        if file.upload_time and parse_version(file.version or "") == version:
            times.append(file.upload_time.astimezone(UTC))
    return min(times, default=None)
