"""Where a static index lives: read from a folder or an address, written directly or by the user's command."""

import fcntl
import os
import shutil
import uuid
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar
from urllib.parse import quote

from orchestrator.matrix.addresses import is_web
from orchestrator.matrix.plan import Plan
from orchestrator.matrix.publishing import StaticIndex
from orchestrator.publish.public_address import PublicAddress, has_size
from orchestrator.support import console, files, web
from orchestrator.support.errors import InputError, WorkError
from orchestrator.support.host_commands import last_lines, run_on_host

if TYPE_CHECKING:
    from requests import Response

T = TypeVar("T")

_CONTENT_TYPES = {".html": "text/html", ".json": "application/json", ".metadata": "text/plain"}


class Reader(Protocol):
    @property
    def url(self) -> str: ...

    def read(self, path: str, consume: Callable[[Iterator[bytes]], T]) -> T | None:
        """Return what `consume` makes of the file's bytes, or None if the file is surely absent."""

    def has(self, path: str, size: int) -> bool: ...

    def folders(self) -> list[str]:
        """Return the folders at the top that may hold a label, as far as the storage can tell."""


class Writer(Protocol):
    def put(self, source: Path, path: str) -> None: ...


@dataclass(frozen=True)
class Folder:
    root: Path

    @property
    def url(self) -> str:
        return self.root.as_uri()

    def read(self, path: str, consume: Callable[[Iterator[bytes]], T]) -> T | None:
        try:
            with (self.root / path).open("rb") as stream:
                return consume(iter(lambda: stream.read(1 << 20), b""))
        except FileNotFoundError:
            return None
        except (IsADirectoryError, NotADirectoryError) as failure:
            cause = f"{self.root / path} cannot be read: {failure.strerror}."
            raise WorkError(cause, "Move away what stands in its place.") from None

    def has(self, path: str, size: int) -> bool:
        return (self.root / path).is_file() and (self.root / path).stat().st_size == size

    def folders(self) -> list[str]:
        return [page.parent.name for page in self.root.glob("*/index.html") if page.is_file()]

    def put(self, source: Path, path: str) -> None:
        for left_by_a_killed_run in (self.root / path).parent.glob(files.PARTIAL):
            files.remove(left_by_a_killed_run)
        with files.replacing(self.root / path) as partial:
            shutil.copyfile(source, partial)


@dataclass(frozen=True)
class Site:
    url: str
    credentials: web.Credentials | None

    def read(self, path: str, consume: Callable[[Iterator[bytes]], T]) -> T | None:
        return self._get(path, lambda response: consume(response.iter_content(1 << 16)))

    def has(self, path: str, size: int) -> bool:
        return bool(self._get(path, lambda response: has_size(response, size)))

    def folders(self) -> list[str]:
        return []

    def _get(self, path: str, read: Callable[["Response"], T]) -> T | None:
        # A cached page would lack the last release, and merging with it would drop that release.
        url = f"{self.url}/{quote(path)}?fresh={uuid.uuid4().hex}"
        try:
            return web.get(url, read, credentials=self.credentials, headers={"Cache-Control": "no-cache"})
        except web.NotFoundError:
            return None
        except web.RefusedError as failure:
            hint = f"{failure.hint}\nS3 answers 403 for an absent file unless the reader may list the bucket."
            raise WorkError(failure.cause, hint) from None


@dataclass(frozen=True)
class CopyCommand:
    script: str
    folder: Path
    secrets: Mapping[str, str]

    def put(self, source: Path, path: str) -> None:
        variables = {
            "ROCWHEEL_FILE": str(source.absolute()),
            "ROCWHEEL_PATH": path,
            "ROCWHEEL_CONTENT_TYPE": _CONTENT_TYPES.get(Path(path).suffix, "application/octet-stream"),
        }
        done = run_on_host(
            f"Copying {path}",
            ["bash", "-euo", "pipefail", "-c", self.script],
            env={**os.environ, **self.secrets, **variables},
            cwd=self.folder,
        )
        if done.returncode:
            raise WorkError(
                f"`publish.copy` ended with status {done.returncode} on {path}.",
                "Fix that and publish again: what has arrived is not sent twice.",
                output=last_lines(done.stdout),
            )
        if done.stdout:
            console.detail(done.stdout.rstrip())


@dataclass(frozen=True)
class Storage:
    name: str
    reader: Reader
    writer: Writer
    public: PublicAddress | None
    """None for a folder that pip reads directly."""

    @contextmanager
    def locked(self) -> Generator[bool, None, None]:
        """Keep two releases to one folder apart, and yield whether that works. A command offers no lock."""
        if not isinstance(self.writer, Folder):
            yield False
            return
        self.writer.root.mkdir(parents=True, exist_ok=True)
        folder = os.open(self.writer.root, os.O_RDONLY)
        try:
            yield _lock(folder)
        finally:
            os.close(folder)


def _lock(folder: int) -> bool:
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
    except OSError:
        # NFS locks only what is open for writing, which a folder cannot be.
        return False
    return True


def open_storage(index: StaticIndex, copy: str | None, plan: Plan, secrets: Mapping[str, str]) -> Storage:
    command = CopyCommand(copy, plan.path("."), secrets) if copy else None
    credentials = None
    if token := secrets.get(index.token or ""):
        credentials = web.Credentials(token, index.username)
    public = None
    if index.public:
        public = PublicAddress(index.public.rstrip("/"), credentials, is_the_storage=False)
    if command and is_web(index.location):
        site = Site(index.location.rstrip("/"), credentials)
        public = public or PublicAddress(site.url, credentials, is_the_storage=True)
        return Storage(site.url, site, command, public)
    folder = Folder(plan.path(index.location))
    if folder.root.exists() and not folder.root.is_dir():
        raise InputError(f"{folder.root} is a file, and the index needs a folder.", "Name another.")
    return Storage(str(folder.root), folder, command or folder, public)
