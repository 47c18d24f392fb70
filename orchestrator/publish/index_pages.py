"""The pages of a static index: reading them, and adding a release without losing another."""

import json
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urljoin

from packaging.utils import canonicalize_name

from orchestrator.matrix.addresses import is_web
from orchestrator.publish import facts, front_page, pages
from orchestrator.publish.pages import Link
from orchestrator.publish.published import PublishedWheel, published_wheel
from orchestrator.publish.release import NEW_VERSION, Wheel
from orchestrator.publish.storage import Reader, Writer
from orchestrator.support import console, web
from orchestrator.support.cancellation import raise_if_cancelled
from orchestrator.support.errors import InputError, WorkError

FORMAT_VERSION = 1
FORMAT_FILE = "rocwheel-index.json"
FORMAT_CONTENT = json.dumps({"version": FORMAT_VERSION}).encode() + b"\n"
LABELS_PAGE = "rocwheel-labels.html"
_FRONT_PAGE_BESIDE_ANOTHER = "rocwheel-install.html"


def folder_of(wheel: Wheel) -> str:
    return f"{wheel.label}/{wheel.project}"


def page_of(folder: str) -> str:
    return f"{folder}/index.html"


def link_to(wheel: Wheel, address: str, attributes: Mapping[str, str] | None = None) -> Link:
    attributes = dict(attributes or {})
    if pythons := wheel.metadata.first("Requires-Python"):
        attributes["data-requires-python"] = pythons
    attributes[facts.ATTRIBUTE] = wheel.facts.model_dump_json(exclude_none=True)
    return Link(f"{address}#sha256={wheel.sha256}", attributes)


class IndexPages:
    def __init__(self, name: str, reader: Reader, writer: Writer) -> None:
        self._name, self._reader, self._writer = name, reader, writer
        self._unreadable: set[str] = set()

    def has_format_file(self) -> bool:
        content = self.read(FORMAT_FILE)
        if content is None:
            return False
        try:
            is_newer = json.loads(content)["version"] > FORMAT_VERSION
        except (ValueError, LookupError, TypeError, RecursionError):
            hint = "If the address answers with a login page, fix it or its `token`. Else delete that file."
            raise WorkError(f"{self._name}/{FORMAT_FILE} is not what rocwheel writes there.", hint) from None
        if is_newer:
            raise InputError(
                f"A newer rocwheel wrote the index at {self._name}, in a format that this one does not know.",
                "Upgrade rocwheel.",
            )
        return True

    def listed(self, wheels: Sequence[Wheel]) -> dict[Wheel, Link | None]:
        """Return each wheel's link. Fail if one of the pages that would be replaced cannot be read."""
        self.has_format_file()
        for path in dict.fromkeys([LABELS_PAGE, *(page_of(wheel.label) for wheel in wheels)]):
            self.links(path)
        by_folder = {folder: self.links(page_of(folder)) for folder in dict.fromkeys(map(folder_of, wheels))}
        return {wheel: by_folder[folder_of(wheel)].get(wheel.name) for wheel in wheels}

    def links(self, path: str) -> dict[str, Link]:
        page = self.read(path)
        if page is None:
            return {}
        of_files = path.count("/") > 1
        links = pages.links_to_keep(page, f"{self._name}/{path}", of_files=of_files)
        if of_files:
            return {link.name: link for link in links}
        return {canonicalize_name(link.name): link for link in links}

    def path_behind(self, link: Link, folder: str) -> str | None:
        """Return the path that a link on the folder's page leads to, or None if it leads out of the index."""
        root = f"{self._reader.url}/"
        target = urljoin(f"{root}{folder}/", link.href)
        if not target.startswith(root):
            return None
        path = unquote(re.split("[?#]", target.removeprefix(root))[0])
        if "\0" in path or {"", ".."}.intersection(path.split("/")):
            return None
        return path

    def published(self, our_labels: Sequence[str] = ()) -> list[PublishedWheel]:
        """Return the wheels of all labels. A page that cannot be read is passed over with a warning."""
        wheels = []
        for label in self._labels(our_labels):
            for project in self._readable_links(page_of(label)):
                folder = f"{label}/{project.name}"
                for link in self._readable_links(page_of(folder)):
                    if wheel := published_wheel(link, label, partial(self._read_file, link, folder)):
                        wheels.append(wheel)
        return wheels

    def add(self, ours: Mapping[Wheel, Link], *, is_alone: bool) -> set[str]:
        """List the wheels, and return the pages that changed. `is_alone` says that no other run can write."""
        additions: dict[str, dict[str, Link]] = {}
        for wheel, link in ours.items():
            additions.setdefault(page_of(folder_of(wheel)), {})[wheel.name] = link
        for wheel in ours:
            additions.setdefault(page_of(wheel.label), {})[wheel.project] = Link(f"{wheel.project}/")
        labels = self._labels([wheel.label for wheel in ours])
        additions[LABELS_PAGE] = {canonicalize_name(label): Link(f"{label}/") for label in labels}
        changed = set()
        for path, links in additions.items():
            before = self.links(path)
            merged = _merged(links, before)
            if merged.keys() != before.keys():
                self._replace(path, merged, before, is_alone=is_alone)
                changed.add(path)
        return changed

    def write_again(self, path: str, *, is_alone: bool) -> None:
        links = self.links(path)
        self._replace(path, links, links, is_alone=is_alone)

    def write_front_page(self, address: str | None) -> str:
        """Bring the front page up to date, and return its path. `address` is where people read the index."""
        path = "index.html"
        if (found := self.read(path)) is not None and not pages.is_ours(found):
            path = _FRONT_PAGE_BESIDE_ANOTHER
        written = None
        # Another release may list its wheels meanwhile, so the page is made until it stays the same.
        while (page := front_page.render(self.published(), address)) not in (written, self.read(path)):
            with console.step(f"Write {path}"):
                self.write(page, path)
            written = page
        return path

    def read(self, path: str) -> bytes | None:
        return self._reader.read(path, b"".join)

    def write(self, content: bytes, path: str) -> None:
        raise_if_cancelled()
        with tempfile.TemporaryDirectory(prefix="rocwheel-") as folder:
            source = Path(folder, Path(path).name)
            source.write_bytes(content)
            self._writer.put(source, path)

    def _replace(self, path: str, links: dict[str, Link], before: dict[str, Link], *, is_alone: bool) -> None:
        with console.step(f"Write {path}"):
            if is_alone:
                self._write_page(path, links)
            else:
                self._write_beside_other_runs(path, links, before)

    def _write_page(self, path: str, links: Mapping[str, Link]) -> None:
        self.write(pages.render(path.rpartition("/")[0] or "labels", links.values()), path)

    def _write_beside_other_runs(self, path: str, known: dict[str, Link], before: dict[str, Link]) -> None:
        """Write a page to a storage that has no lock.

        A write that arrives late replaces the links that another run has added since. So each run writes its
        links to two files in turn, and reads both back. A late write spoils only one of them, and the run
        that made it finds the lost links in the other.
        """
        spare_path = path.removesuffix(".html") + ".spare.html"
        for pause in (0, 0, *web.RETRY_PAUSES):
            time.sleep(pause)
            self._write_page(spare_path, known)
            known = _merged(known, self.links(path))
            self._write_page(path, known)
            listed, spare = self.links(path), self.links(spare_path)
            known = _merged(_merged(spare, known), listed)
            if known.keys() == listed.keys() == spare.keys():
                return
        if listed.keys() == before.keys():
            console.warn(
                f"{self._name}/{path} does not show the new links. If a cache is in front of it, a release "
                "made before that expires would drop them: give `publish.index` the storage's own address."
            )
        elif missing := known.keys() - listed.keys():
            raise WorkError(
                f"Other releases keep changing {self._name}/{path}, and it lacks {min(missing)}.",
                "When they have ended, publish each of them again.",
            )

    def _labels(self, ours: Sequence[str]) -> list[str]:
        labels = {*ours, *(link.name for link in self._readable_links(LABELS_PAGE))}
        # An earlier rocwheel kept no list of its labels.
        for folder in self._reader.folders():
            if folder not in labels and pages.is_ours(self.read(page_of(folder)) or b""):
                labels.add(folder)
        return sorted(labels)

    def _readable_links(self, path: str) -> list[Link]:
        try:
            return [link for link in self.links(path).values() if _is_plain_name(link.name)]
        except WorkError as failure:
            if path not in self._unreadable:
                console.warn(f"{failure.cause} The front page lacks what it lists.")
            self._unreadable.add(path)
            return []

    def _read_file(self, link: Link, folder: str, consume: Callable[[Iterator[bytes]], object]) -> None:
        if path := self.path_behind(link, folder):
            self._reader.read(path, consume)
        elif is_web(link.href):
            web.get(link.href, lambda response: consume(response.iter_content(1 << 16)))


def _merged(ours: Mapping[str, Link], theirs: Mapping[str, Link]) -> dict[str, Link]:
    """Return the links of both. Theirs win, because someone may have added `data-yanked` to one."""
    for name in ours.keys() & theirs.keys():
        if len({ours[name].sha256, theirs[name].sha256} - {None}) > 1:
            raise WorkError(f"Another run has just published {name} with other bytes.", NEW_VERSION)
    return {**ours, **theirs}


def _is_plain_name(name: str) -> bool:
    """Return whether the name can be one part of a path in the index."""
    return re.fullmatch(r"\w[\w.+!-]*", name) is not None
