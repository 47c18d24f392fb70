"""A PyPI-compatible server. uv does the upload, and trusted publishing; this decides what it may send."""

import hashlib
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar
from urllib.parse import urlsplit

from pypi_simple import DistributionPackage

from orchestrator.matrix.axes import matches
from orchestrator.matrix.publishing import PypiServer
from orchestrator.publish import installing, pypi_rules, uv_publish
from orchestrator.publish.listing import Listing, is_same_server, read_listing
from orchestrator.publish.pages import Link
from orchestrator.publish.published import PublishedWheel, published_wheel
from orchestrator.publish.release import NEW_VERSION, Problem, Wheel, refusal
from orchestrator.support import console, web
from orchestrator.support.cancellation import raise_if_cancelled
from orchestrator.support.errors import MachineError, WorkError
from orchestrator.wheel.checks.size import PYPI_SIZE_LIMIT

T = TypeVar("T")

PYPI_PROJECT_LIMIT = 10 * 2**30

_NOT_CHECKED = "Not checked: whether PyPI has these names, the age of the release, and the project's size."


class Server:
    def __init__(
        self, settings: PypiServer, wheels: Sequence[Wheel], secrets: Mapping[str, str], *, is_included: bool
    ) -> None:
        """`is_included` says that the publish job lies in a workflow which another one calls."""
        self._is_included = is_included
        self.name = web.shown(settings.url or "PyPI")
        self.wheels: Sequence[Wheel] = [
            wheel for wheel in wheels if any(matches(settings.when, cell.axes) for cell in wheel.cells)
        ]
        self._settings = settings
        self._is_pypi = is_pypi(settings.url)
        self._index = index_of(settings)
        self._size_limit, self._project_limit = settings.max_size, settings.max_project_size
        if self._is_pypi:
            self._size_limit = settings.max_size or PYPI_SIZE_LIMIT
            self._project_limit = settings.max_project_size or PYPI_PROJECT_LIMIT
        token = secrets.get(settings.token or "")
        self._credentials = web.Credentials(token, settings.username) if token else None
        self._unsent: list[Wheel] = []
        self._listed: list[DistributionPackage] = []

    def check_credentials(self) -> None:
        if self._settings.token and not self._credentials:
            cause = f"Nothing was published: the secret {self._settings.token} is not set."
            raise MachineError(cause, f"Set it to a token that may upload to {self.name}.")
        if not self._settings.token and not os.environ.get("ACTIONS_ID_TOKEN_REQUEST_URL"):
            raise MachineError(
                "Nothing was published: trusted publishing needs GitHub Actions, with `id-token: write`.",
                "Elsewhere, name a secret with `publish.pypi.token`.",
            )

    def objections(self) -> list[Problem]:
        labels = {(wheel.project, wheel.version.local) for wheel in self.wheels}
        projects = {wheel.project for wheel in self.wheels}
        if not self._is_pypi and len(labels) > len(projects):
            console.warn(
                f"{self.name} gets several labels of one project, and pip takes the one that sorts last. "
                "`publish.index` keeps labels apart; `publish.pypi.when` chooses one."
            )
        problems = []
        for wheel in self.wheels:
            if self._size_limit and wheel.size > self._size_limit:
                size, limit = console.size_text(wheel.size), console.size_text(self._size_limit)
                hint = "Build for fewer targets, or have the limit raised and set `publish.pypi.max-size`."
                problems.append(Problem(f"{wheel.name} has {size}, and {self.name} takes {limit}.", hint))
            if self._is_pypi:
                problems += pypi_rules.problems_of_wheel(wheel)
        return problems

    def survey(self) -> list[Wheel]:
        if self._index and self.wheels and not self._settings.index and not self._is_pypi:
            self._check_guessed_index(self._index)
        problems: list[Problem] = []
        self._unsent, self._listed = [], []
        for project in dict.fromkeys(wheel.project for wheel in self.wheels):
            listing = self._listing(project)
            self._listed += listing.files.values()
            new = []
            for wheel in self.wheels:
                if wheel.project != project:
                    continue
                if wheel.name not in listing.files:
                    new.append(wheel)
                elif self._sha256_of(listing.files[wheel.name]) != wheel.sha256:
                    problems.append(Problem(f"{self.name} has {wheel.name} with other bytes.", NEW_VERSION))
            if new:
                problems += self._problems_with_adding(new, listing)
            self._unsent += new
        if problems:
            raise refusal(problems)
        return self._unsent

    def published(self) -> list[PublishedWheel]:
        wheels = []
        for file in self._listed:
            # A server has one index for all labels.
            wheel = published_wheel(Link(file.url), "", partial(self._read, file))
            if wheel and not file.is_yanked:
                wheels.append(wheel)
        return wheels

    def _problems_with_adding(self, new: Sequence[Wheel], listing: Listing) -> Iterator[Problem]:
        files = listing.files.values()
        if self._is_pypi:
            yield from pypi_rules.problems_of_age(listing, new)
            if not all(file.upload_time for file in files):
                console.warn("Not checked: the age of the release. The index gives no upload times.")
        if self._project_limit:
            yield from pypi_rules.problems_of_size(listing, new, self._project_limit)
            if any(file.size is None for file in files):
                console.warn("Not checked: the project's size. The index gives no file sizes.")

    @property
    def _is_signed(self) -> bool:
        if self._settings.attestations is not None:
            return self._settings.attestations
        # PyPI knows the called workflow, and would refuse a signature, which names the caller.
        if self._is_included:
            return False
        return self._is_pypi and self._settings.token is None and not uv_publish.attestations_are_turned_off()

    def send(self) -> None:
        for wheel in self._unsent:
            raise_if_cancelled()
            with console.step(f"Upload {wheel.name}") as step:
                uv_publish.upload(wheel, self._settings.url, self._credentials, signed=self._is_signed)
                if self._is_signed:
                    step.note = "with an attestation"
                if wheel is self._unsent[0] and not self._is_pypi:
                    self._wait_until_listed(wheel)

    def advice(self) -> list[str]:
        return installing.advice(self.wheels, lambda _: self._index)

    def _check_guessed_index(self, index: str) -> None:
        try:
            web.get(index, lambda _: None, credentials=self._credentials)
        except web.NotFoundError:
            cause = f"There is no index at {index}, so what {self.name} holds is not known."
            hint = "Set `publish.pypi.index` to the address that pip installs from."
            raise WorkError(cause, hint) from None

    def _listing(self, project: str) -> Listing:
        if not self._index:
            return self._listing_on_pypi(project)
        credentials = None if self._is_pypi else self._credentials
        return read_listing(self._index, project, credentials, wants_details=bool(self._project_limit))

    def _listing_on_pypi(self, project: str) -> Listing:
        """Read the listing, and only warn on failure. PyPI never replaces a file, so uploading is safe."""
        address = uv_publish.default_upload_address(self.wheels[0])
        if not address:
            console.warn(f"{_NOT_CHECKED} Set `publish.pypi.index` to PyPI's simple index.")
            return Listing(project)
        try:
            return read_listing(_index_beside(address), project, None, wants_details=True)
        except (MachineError, WorkError) as failure:
            console.warn(f"{failure.cause} {_NOT_CHECKED}")
            return Listing(project)

    def _sha256_of(self, file: DistributionPackage) -> str:
        if "sha256" in file.digests:
            return file.digests["sha256"].lower()

        def digest_of(chunks: Iterator[bytes]) -> str:
            digest = hashlib.sha256()
            for chunk in chunks:
                digest.update(chunk)
            return digest.hexdigest()

        return self._read(file, digest_of)

    def _read(self, file: DistributionPackage, consume: Callable[[Iterator[bytes]], T]) -> T:
        credentials = None
        if not self._is_pypi and is_same_server(self._index or "", file.url):
            credentials = self._credentials
        return web.get(
            file.url, lambda response: consume(response.iter_content(1 << 16)), credentials=credentials
        )

    def _wait_until_listed(self, wheel: Wheel) -> None:
        """Wait until the index lists the wheel.

        With the wrong index every name looks free, and some servers let an upload replace a file.
        """
        for pause in (0, *web.RETRY_PAUSES):
            time.sleep(pause)
            if wheel.name in self._listing(wheel.project).files:
                return
        raise WorkError(
            f"{self.name} took {wheel.name}, and {self._index} does not list it.",
            f"Set `publish.pypi.index` to the address that pip installs from. {uv_publish.AGAIN}",
        )


def is_pypi(url: str | None) -> bool:
    """Return whether this is PyPI or its test instance. A private `pypi.internal` is neither."""
    if url is None:
        return True
    labels = (urlsplit(url).hostname or "").split(".")
    return labels[:-1] in (["upload", "pypi"], ["test", "pypi"])


def index_of(settings: PypiServer) -> str | None:
    if settings.index:
        return settings.index.rstrip("/") + "/"
    if settings.url is None:
        return None
    return _index_beside(settings.url)


def _index_beside(upload_address: str) -> str:
    if is_pypi(upload_address):
        upload_address = upload_address.replace("://upload.", "://")
    return re.sub(r"/(legacy|upload)$", "", upload_address.rstrip("/")) + "/simple/"
