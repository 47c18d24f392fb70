"""A repository's GitHub Pages: the branch that they are built from, and the wait for a build."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TypeVar
from urllib.parse import quote

from orchestrator.publish.github.api import AGAIN, Api
from orchestrator.support import web
from orchestrator.support.errors import MachineError, WorkError

T = TypeVar("T")

NEW_BRANCH = "gh-pages"
POLL_SECONDS = 10.0
# GitHub ends a deployment after ten minutes, and its cache keeps a page for another ten.
_POLLS = 120


@dataclass(frozen=True)
class Site:
    url: str
    branch: str
    root: str
    """The folder of the branch that is served."""


def find_site(api: Api, repository: str) -> Site | None:
    """Return the site, or None if Pages are turned off."""
    found = api.find("/pages")
    if found is None:
        return None
    if found.get("build_type") == "workflow":
        raise WorkError(
            f"Nothing was published: the Pages of {repository} come from a workflow, and not from a branch.",
            "Under Settings > Pages, choose `Deploy from a branch`. "
            "To keep that site as it is, name another repository with `publish.github.repository`.",
        )
    url = found["html_url"].rstrip("/")
    # GitHub names a custom domain with http:// until HTTPS is enforced, and pip ignores such an index.
    if api.url.startswith("https://"):
        url = url.replace("http://", "https://", 1)
    return Site(url, found["source"]["branch"], found["source"]["path"])


def turn_on(api: Api, repository: str) -> Site:
    """Turn Pages on. That takes an administrator's token, which a workflow's own is not."""
    try:
        api.send_once("POST", "/pages", build_type="legacy", source={"branch": NEW_BRANCH, "path": "/"})
    except (web.NotFoundError, WorkError) as failure:
        refusal = failure.cause
    else:
        refusal = ""
    if site := find_site(api, repository):
        return site
    raise WorkError(
        f"Nothing was published: GitHub Pages are off for {repository}, and this token cannot turn them on.",
        f"Under Settings > Pages, choose `Deploy from a branch` and {NEW_BRANCH}. Then publish again.",
        output=refusal,
    )


def build_and_wait(api: Api, is_served: Callable[[], bool]) -> None:
    # GitHub does not promise a build for a commit that a workflow's own token made.
    api.send("POST", "/pages/builds")
    for _ in range(_POLLS):
        if is_served():
            return
        build = api.find("/pages/builds/latest")
        if build and build["status"] == "errored":
            cause = (
                f"The wheels are released, and GitHub could not build the site: {build['error']['message']}"
            )
            raise WorkError(cause, f"See the run `pages build and deployment` under Actions. {AGAIN}")
        time.sleep(POLL_SECONDS)
    raise MachineError(
        "The wheels are released, and GitHub Pages do not show them yet.",
        f"See the run `pages build and deployment` under Actions. {AGAIN}",
    )


class Branch:
    """A folder of a branch as it was at one commit, with changes that `commit` stores all at once."""

    def __init__(self, api: Api, name: str, folder: str) -> None:
        self._api, self._name = api, name
        self._folder = PurePosixPath(folder.strip("/"))
        self._head = self._current_head()
        self._files: dict[str, bytes | None] = {}
        self._folders: list[str] | None = None
        self._changes: dict[str, bytes] = {}
        self.url = f"{api.url}/contents/{self._folder}"

    @property
    def has_changes(self) -> bool:
        return bool(self._changes)

    def read(self, path: str, consume: Callable[[Iterator[bytes]], T]) -> T | None:
        if path not in self._files:
            self._files[path] = self._download(path)
        content = self._files[path]
        return None if content is None else consume(iter([content]))

    def has(self, path: str, size: int) -> bool:
        return self.read(path, lambda chunks: sum(map(len, chunks))) == size

    def folders(self) -> list[str]:
        if self._folders is None:
            entries = self._api.find(self._address_of("")) if self._head else None
            self._folders = [entry["name"] for entry in entries or [] if entry["type"] == "dir"]
        return self._folders

    def put(self, source: Path, path: str) -> None:
        self._files[path] = self._changes[str(self._folder / path)] = source.read_bytes()

    def commit(self, message: str) -> bool:
        """Store the changes. Return False, with nothing stored, if someone else has moved the branch."""
        if self._head is None:
            # This file has GitHub serve the branch as it is. A branch that exists may want Jekyll.
            self._changes[".nojekyll"] = b"\n"
        if not self._changes:
            return True
        entries = [
            {"path": path, "mode": "100644", "type": "blob", "content": content.decode()}
            for path, content in self._changes.items()
        ]
        base, parents = {}, []
        if self._head:
            base["base_tree"] = self._api.get(f"/git/commits/{self._head}")["tree"]["sha"]
            parents.append(self._head)
        tree = self._api.send("POST", "/git/trees", tree=entries, **base)["sha"]
        commit = self._api.send("POST", "/git/commits", message=message, tree=tree, parents=parents)["sha"]
        try:
            if self._head:
                self._api.send("PATCH", f"/git/refs/heads/{quote(self._name)}", sha=commit, force=False)
            else:
                self._api.send("POST", "/git/refs", ref=f"refs/heads/{self._name}", sha=commit)
        except WorkError:
            if self._current_head() == self._head:
                raise
            return False
        return True

    def _current_head(self) -> str | None:
        ref = self._api.find(f"/git/ref/heads/{quote(self._name)}")
        return ref["object"]["sha"] if ref else None

    def _address_of(self, path: str) -> str:
        return f"/contents/{quote(str(self._folder / path))}?ref={self._head}"

    def _download(self, path: str) -> bytes | None:
        if self._head is None:
            return None
        try:
            return self._api.get_as(self._address_of(path), "application/vnd.github.raw+json").content
        except web.NotFoundError:
            return None
