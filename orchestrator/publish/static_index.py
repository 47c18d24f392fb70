"""A static index for each label: <label>/<project>/<wheel>, merged with what is there."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from orchestrator.publish import installing
from orchestrator.publish.index_pages import (
    FORMAT_CONTENT,
    FORMAT_FILE,
    IndexPages,
    folder_of,
    link_to,
    page_of,
)
from orchestrator.publish.pages import Link
from orchestrator.publish.public_address import PublicAddress, UnreadableIndexError
from orchestrator.publish.published import PublishedWheel
from orchestrator.publish.release import NEW_VERSION, Problem, Wheel, refusal
from orchestrator.publish.storage import Storage
from orchestrator.support import console, web
from orchestrator.support.cancellation import raise_if_cancelled
from orchestrator.support.errors import WorkError

Copy = Literal["same", "cut short", "other"]


class StaticIndexes:
    def __init__(self, storage: Storage, wheels: Sequence[Wheel], *, is_dry_run: bool) -> None:
        self.name = storage.name
        self.wheels = wheels
        self._storage = storage
        self._pages = IndexPages(storage.name, storage.reader, storage.writer)
        self._is_dry_run = is_dry_run
        self._front_page = ""
        self._unsent: list[Wheel] = []
        self._by_folder: dict[str, list[Wheel]] = {}
        for wheel in wheels:
            self._by_folder.setdefault(folder_of(wheel), []).append(wheel)

    def objections(self) -> list[Problem]:
        return []

    def survey(self) -> list[Wheel]:
        links = self._pages.listed(self.wheels)
        # A real run goes on, because writing the page again may be what fixes it.
        if self._is_dry_run and self._storage.public:
            for folder in self._by_folder:
                if self._links(folder):
                    self._storage.public.listed_files(folder)
        copies = {wheel: self._copy_of(wheel, link) for wheel, link in links.items()}
        if taken := [wheel for wheel, copy in copies.items() if copy == "other"]:
            raise refusal([self._name_conflict(wheel, links[wheel]) for wheel in taken])
        self._unsent = [wheel for wheel, copy in copies.items() if copy != "same"]
        return [wheel for wheel in self.wheels if wheel in self._unsent or not links[wheel]]

    def published(self) -> list[PublishedWheel]:
        return self._pages.published([wheel.label for wheel in self.wheels])

    def send(self) -> None:
        """Send the wheels first and the pages last, so that no page names a file that is not there."""
        public = self._storage.public
        with self._storage.locked() as is_locked:
            lacking = self.survey()
            # Write this file before any wheel, to prove that `copy` writes where `index` reads.
            if not self._pages.has_format_file():
                self._put_bytes(FORMAT_CONTENT, FORMAT_FILE)
            for wheel in lacking:
                with console.step(f"Publish {wheel.name}"):
                    if wheel in self._unsent:
                        self._put(wheel.path, _path_of(wheel))
                    self._put_bytes(wheel.metadata.original, f"{_path_of(wheel)}.metadata")
            written = self._pages.add({wheel: _link_to(wheel) for wheel in self.wheels}, is_alone=is_locked)
            for folder in self._by_folder:
                if page_of(folder) not in written and not self._is_listed_for_pip(folder):
                    self._pages.write_again(page_of(folder), is_alone=is_locked)
            self._front_page = self._pages.write_front_page(public.url if public else None)
        if public:
            for folder in self._by_folder:
                with console.step(f"Read {public.url}/{folder}/ as pip does"):
                    self._wait_until_pip_sees(public, folder)

    def advice(self) -> list[str]:
        url = (self._storage.public or self._storage.reader).url
        return installing.advice_for_index(self.wheels, url, self._front_page)

    def _links(self, folder: str) -> dict[str, Link]:
        return self._pages.links(page_of(folder))

    def _copy_of(self, wheel: Wheel, link: Link | None) -> Copy | None:
        """Compare the destination's file of this name with ours. Return None if there is no such file."""
        reader = self._storage.reader
        path = self._pages.path_behind(link, folder_of(wheel)) if link else _path_of(wheel)
        if link and link.sha256:
            if link.sha256 != wheel.sha256:
                return "other"
            if path is None or reader.has(path, wheel.size):
                return "same"
        # A link that leads elsewhere and tells no hash cannot be shown to be our wheel.
        copy = reader.read(path, partial(_compare, wheel.path)) if path else "other"
        return copy if copy == "same" or path == _path_of(wheel) else "other"

    def _name_conflict(self, wheel: Wheel, link: Link | None) -> Problem:
        if link:
            return Problem(f"{self.name} lists {wheel.name} with other bytes.", NEW_VERSION)
        hint = "No page lists that file. If nobody uses it, delete it there; otherwise use a new version."
        return Problem(f"{self.name} holds {_path_of(wheel)} with other bytes.", hint)

    def _is_listed_for_pip(self, folder: str) -> bool:
        if not self._storage.public:
            return True
        try:
            return self._names_in(folder) <= self._storage.public.listed_files(folder)
        except UnreadableIndexError:
            return False

    def _wait_until_pip_sees(self, public: PublicAddress, folder: str) -> None:
        """Fail unless pip can install the wheels, at the latest when a cache has let go of an old page."""
        for pause in web.RETRY_PAUSES:
            if self._is_listed_for_pip(folder):
                break
            time.sleep(pause)
        listed, stored = public.listed_files(folder), self._links(folder)
        if missing := self._names_in(folder) - listed:
            is_an_earlier_page = bool(listed.intersection(stored))
            if not is_an_earlier_page or not self._is_behind_a_cache(public, folder):
                raise public.lacks(folder, min(missing))
            console.warn(f"pip will not see {min(missing)} until the cache of {public.url} expires.")
        for wheel in self._by_folder[folder]:
            if path := self._pages.path_behind(stored.get(wheel.name) or _link_to(wheel), folder):
                public.check_file(path, wheel.size)

    def _is_behind_a_cache(self, public: PublicAddress, folder: str) -> bool:
        names = self._names_in(folder)
        if not public.is_the_storage or not names <= self._links(folder).keys():
            return True
        return names <= public.listed_files(folder, past_caches=True)

    def _names_in(self, folder: str) -> set[str]:
        return {wheel.name for wheel in self._by_folder[folder]}

    def _put_bytes(self, content: bytes, path: str) -> None:
        if self._pages.read(path) != content:
            self._pages.write(content, path)
            self._wait_until_stored(path, len(content))

    def _put(self, source: Path, path: str) -> None:
        raise_if_cancelled()
        self._storage.writer.put(source, path)
        self._wait_until_stored(path, source.stat().st_size)

    def _wait_until_stored(self, path: str, size: int) -> None:
        """Wait until the file can be read back.

        If `index` is not where `copy` writes, it looks empty, and new pages would hide old releases.
        """
        for pause in (0, *web.RETRY_PAUSES):
            time.sleep(pause)
            if self._storage.reader.has(path, size):
                return
        raise WorkError(
            f"{path} was copied, and does not appear whole at {self.name}. No page was changed.",
            "`publish.copy` must store $ROCWHEEL_FILE so that it is read at `publish.index`/$ROCWHEEL_PATH.",
        )


def _path_of(wheel: Wheel) -> str:
    return f"{folder_of(wheel)}/{wheel.name}"


def _link_to(wheel: Wheel) -> Link:
    metadata = f"sha256={hashlib.sha256(wheel.metadata.original).hexdigest()}"
    # PEP 714 renamed PEP 658's attribute; installers older than it know only the second name.
    attributes = {"data-core-metadata": metadata, "data-dist-info-metadata": metadata}
    # The + of a local version is quoted: S3 reads a bare one as a space.
    return link_to(wheel, quote(wheel.name), attributes)


def _compare(ours: Path, theirs: Iterator[bytes]) -> Copy:
    with ours.open("rb") as stream:
        if any(stream.read(len(chunk)) != chunk for chunk in theirs):
            return "other"
        return "cut short" if stream.read(1) else "same"
