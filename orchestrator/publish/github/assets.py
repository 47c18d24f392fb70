"""A GitHub release and its files. It stays a draft until all are there, since it may become immutable."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import quote

from orchestrator.publish.github.api import AGAIN, Api, retried
from orchestrator.publish.release import NEW_VERSION, Problem, Wheel
from orchestrator.support import console
from orchestrator.support.errors import WorkError

SIZE_LIMIT = 2 * 2**30
MOST_ASSETS = 1000

_RENAMED_CHARACTER = re.compile(r"[^A-Za-z0-9._+-]")


def objections(wheels: Sequence[Wheel]) -> list[Problem]:
    problems = []
    for wheel in wheels:
        if wheel.size >= SIZE_LIMIT:
            cause = f"{wheel.name} has {console.size_text(wheel.size)}, and GitHub takes less than 2 GiB."
            problems.append(Problem(cause, "Build for fewer targets, or compile with --offload-compress."))
        if odd := _RENAMED_CHARACTER.search(wheel.name):
            cause = f"GitHub would replace the `{odd[0]}` in {wheel.name}, and pip would not know the file."
            problems.append(Problem(cause, "Use a version without it, or publish with `publish.index`."))
    return problems


@dataclass(frozen=True)
class Release:
    api: Api
    tag: str
    is_of_a_pushed_tag: bool
    """If not, GitHub makes the tag when the release is published."""

    def problems_with_adding(self, wheels: Sequence[Wheel]) -> list[Problem]:
        release = self._find()
        assets = self._assets(release) if release else {}
        new = [wheel for wheel in wheels if not _is_whole(assets.get(wheel.name))]
        problems = []
        if len(assets.keys() | {wheel.name for wheel in new}) > MOST_ASSETS:
            cause = f"The release {self.tag} would have over {MOST_ASSETS} files, which is GitHub's limit."
            problems.append(Problem(cause, "Publish from another tag."))
        if not release or release["draft"]:
            return problems
        for wheel in wheels:
            if wheel not in new and not self._holds(assets[wheel.name], wheel):
                problems.append(
                    Problem(f"The release {self.tag} has {wheel.name} with other bytes.", NEW_VERSION)
                )
        if new and release.get("immutable"):
            problems.append(
                Problem(
                    f"The release {self.tag} is published and immutable, so it cannot take {new[0].name}.",
                    f"Publish from a further tag, such as {self.tag}-wheels. "
                    "Next time, leave the release a draft, and rocwheel publishes it.",
                )
            )
        return problems

    def publish(self, wheels: Sequence[Wheel], branch: str) -> dict[Wheel, str]:
        """Upload what is missing, and return each wheel's address. A new tag is made on `branch`."""
        release = retried(lambda: self._find() or self._create_draft(wheels, branch))
        assets = self._assets(release)
        for wheel in wheels:
            if not self._holds(assets.get(wheel.name), wheel):
                with console.step(f"Upload {wheel.name}"):
                    retried(partial(self._upload, release, wheel))
        if release["draft"]:
            with console.step(f"Publish the release {self.tag}"):
                # With `legacy`, a fix to an old version does not become the latest release.
                latest = "legacy" if self.is_of_a_pushed_tag else "false"
                path = f"/releases/{release['id']}"
                self.api.send("PATCH", path, tag_name=self.tag, draft=False, make_latest=latest)
        # The files of a draft had other addresses.
        assets = self._assets(release)
        for wheel in wheels:
            if not self._holds(assets.get(wheel.name), wheel):
                raise WorkError(f"Another run has just changed {wheel.name} in {self.tag}.", NEW_VERSION)
        return {wheel: assets[wheel.name]["browser_download_url"] for wheel in wheels}

    def _find(self) -> Any:
        if published := self.api.find(f"/releases/tags/{quote(self.tag)}"):
            return published
        # Only the list has the drafts.
        for release in self.api.get_all("/releases"):
            if release["tag_name"] == self.tag:
                return release
        return None

    def _create_draft(self, wheels: Sequence[Wheel], branch: str) -> Any:
        details: dict[str, object] = {"prerelease": all(wheel.version.is_prerelease for wheel in wheels)}
        if not self.is_of_a_pushed_tag:
            # On the built commit, the tag would change the versions that `git describe` gives later builds.
            details["target_commitish"] = branch
            if wheels[0].commit:
                details["body"] = f"These wheels were built from commit {wheels[0].commit}."
        return self.api.send_once(
            "POST", "/releases", tag_name=self.tag, name=self.tag, draft=True, **details
        )

    def _assets(self, release: Any) -> dict[str, Any]:
        return {asset["name"]: asset for asset in self.api.get_all(f"/releases/{release['id']}/assets")}

    def _upload(self, release: Any, wheel: Wheel) -> None:
        if found := self._assets(release).get(wheel.name):
            if self._holds(found, wheel):
                return
            if _is_whole(found) and not self.api.get(f"/releases/{release['id']}")["draft"]:
                raise WorkError(f"Another run has just published {wheel.name} with other bytes.", NEW_VERSION)
            # A failed upload leaves its name taken, and nobody can have installed from a draft.
            self.api.send("DELETE", found["url"])
        # A bare + would arrive as a space, which GitHub turns into a dot.
        url = f"{release['upload_url'].partition('{')[0]}?name={quote(wheel.name, safe='')}"
        asset = self.api.upload(url, wheel.path)
        if asset["name"] != wheel.name:
            self.api.send("DELETE", asset["url"])
            raise WorkError(
                f"GitHub renamed {wheel.name} to {asset['name']}, which pip would not know.",
                "Set `local-version: false`, and tell builds apart with `repair.name-suffix`.",
            )
        if not self._holds(asset, wheel):
            self.api.send("DELETE", asset["url"])
            raise WorkError(f"{wheel.name} was damaged on its way to GitHub.", f"Check the network. {AGAIN}")

    def _holds(self, asset: Any, wheel: Wheel) -> bool:
        if not _is_whole(asset) or asset["size"] != wheel.size:
            return False
        # A file from before June 2025 has no digest.
        if digest := asset.get("digest"):
            return bool(digest == f"sha256:{wheel.sha256}")
        content = self.api.get_as(asset["url"], "application/octet-stream").content
        return hashlib.sha256(content).hexdigest() == wheel.sha256


def _is_whole(asset: Any) -> bool:
    return asset is not None and asset["state"] == "uploaded"
