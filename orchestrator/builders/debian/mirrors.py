"""Downloads Debian's files from the first mirror that has them with the right hash."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import quote

from orchestrator.builders.archives import OnProgress, fetch_archives
from orchestrator.builders.debian.apt_sources import apt_mirror
from orchestrator.builders.debian.packages import DebianPackage
from orchestrator.cache import Cache
from orchestrator.cache.download import download
from orchestrator.support import cancellation, console, redact, web
from orchestrator.support.errors import InputError, MachineError, RocwheelError

VARIABLE = "ROCWHEEL_DEBIAN_MIRROR"
SNAPSHOT_ARCHIVE = "https://snapshot.debian.org/archive/debian"
SLOW_SECONDS = 20.0
_PAUSE_IF_NONE_IS_NAMED = 30.0
_PATIENCE_SECONDS = 15 * 60


def live_mirrors() -> list[str]:
    """Return the mirrors of the archive as it is today, best first."""
    named = os.environ.get(VARIABLE, "")
    if named and not named.startswith(("http://", "https://")):
        hint = "Set it to the address of the folder that holds Debian's `pool` and `dists`."
        raise InputError(f"{VARIABLE} does not start with https:// or http://.", hint)
    mirrors = []
    for address in (named, apt_mirror()):
        if address and address.rstrip("/") not in mirrors:
            mirrors.append(address.rstrip("/"))
            for secret in redact.url_secrets(address):
                redact.register(secret)
    return mirrors


class _SnapshotArchive:
    """The last place to ask. It is slow and limits its clients' rate, so it gets patience."""

    def __init__(self) -> None:
        self._notice = threading.Timer(SLOW_SECONDS, self._name_a_faster_way)
        self._first_use = threading.Lock()
        self._turn = threading.Lock()

    def fetch(self, attempt: Callable[[], None]) -> None:
        if self._first_use.acquire(blocking=False):
            self._notice.start()
        try:
            attempt()
        except web.BusyError as refusal:
            # Downloads that came back together would meet the limit again, so they take turns.
            with self._turn:
                self._wait_out(refusal, attempt)

    def close(self) -> None:
        self._notice.cancel()

    def _wait_out(self, refusal: web.BusyError, attempt: Callable[[], None]) -> None:
        waited = 0.0
        while True:
            pause = max(refusal.pause or _PAUSE_IF_NONE_IS_NAMED, 1)
            waited += pause
            if waited > _PATIENCE_SECONDS:
                raise refusal
            console.detail(f"{refusal.cause} Waiting for {pause:.0f} s.")
            cancellation.sleep(pause)
            try:
                return attempt()
            except web.BusyError as again:
                refusal = again

    def _name_a_faster_way(self) -> None:
        console.warn(
            "The toolchain is coming from Debian's snapshot archive, which is slow and limits its clients. "
            f"To be faster, set {VARIABLE} to the address of a mirror near you. "
            "What has arrived is kept."
        )


class Mirrors:
    """Mirrors drop a file once it is superseded, so the archive as it was at `snapshot` comes last."""

    def __init__(self, snapshot: str) -> None:
        self._snapshot_address = f"{SNAPSHOT_ARCHIVE}/{snapshot}"
        self._addresses = [*live_mirrors(), self._snapshot_address]
        self._unreachable: set[str] = set()

    def fetch_all(self, packages: Sequence[DebianPackage], cache: Cache, step: console.Step) -> list[Path]:
        """Return each package's file, which is downloaded once and kept."""
        with closing(_SnapshotArchive()) as archive:
            return fetch_archives(packages, partial(self._download, archive), cache, step)

    def _download(
        self, archive: _SnapshotArchive, package: DebianPackage, destination: Path, on_progress: OnProgress
    ) -> None:
        causes = []
        # A mirror that was down for an earlier file would cost its retries again, so it is asked last.
        for address in sorted(self._addresses, key=lambda address: address in self._unreachable):
            attempt = partial(
                download, f"{address}/{quote(package.path)}", package.sha256, destination, on_progress
            )
            try:
                return archive.fetch(attempt) if address == self._snapshot_address else attempt()
            except RocwheelError as failure:
                causes.append(failure.cause)
                self._pass_over(address, failure)
        raise MachineError(
            f"No mirror of Debian's archive gave {package.file_name}.",
            f"Check the network and HTTPS_PROXY, or set {VARIABLE} to a mirror that has the file.",
            output="\n".join(causes),
        )

    def _pass_over(self, address: str, failure: RocwheelError) -> None:
        if isinstance(failure, web.NotFoundError) or address in self._unreachable:
            console.detail(failure.cause)
            return
        if isinstance(failure, MachineError | web.RefusedError):
            self._unreachable.add(address)
        console.warn(f"Passing over a mirror of Debian's archive. {failure.cause}")
