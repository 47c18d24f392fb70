"""`publish.github`: the wheels go to a release, and an index that links to them goes to GitHub Pages."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import quote, urljoin

from orchestrator.matrix.addresses import is_web
from orchestrator.matrix.publishing import GitHubRelease
from orchestrator.publish import installing
from orchestrator.publish.github import assets, site
from orchestrator.publish.github.api import AGAIN, Api
from orchestrator.publish.github.assets import Release
from orchestrator.publish.github.site import Branch, Site
from orchestrator.publish.index_pages import FORMAT_CONTENT, FORMAT_FILE, IndexPages, folder_of, link_to
from orchestrator.publish.pages import Link
from orchestrator.publish.public_address import PublicAddress, UnreadableIndexError, has_size
from orchestrator.publish.published import PublishedWheel
from orchestrator.publish.release import NEW_VERSION, Problem, Wheel, refusal
from orchestrator.publish.tags import release_tags
from orchestrator.support import console, web
from orchestrator.support.errors import InputError, MachineError, WorkError
from orchestrator.support.host_commands import run_on_host

_OWN_TOKEN = "GITHUB_TOKEN"
_COMMIT_ATTEMPTS = 10


class GitHub:
    # These two are known after `survey`, if there is a token.
    _api: Api
    _release: Release

    def __init__(
        self, settings: GitHubRelease, wheels: Sequence[Wheel], secrets: Mapping[str, str], folder: Path
    ) -> None:
        self.wheels = wheels
        self._settings, self._folder = settings, folder
        self._own_repository = _own_repository(folder)
        self._repository = settings.repository or self._own_repository
        if not self._repository:
            cause = "`publish.github` names no repository, and git's remote `origin` is not on GitHub."
            raise InputError(cause, "Write `github: OWNER/NAME`.")
        self.name = f"GitHub ({self._repository})"
        self._token = secrets.get(settings.token) if settings.token else os.environ.get(_OWN_TOKEN)
        self._site: Site | None = None
        self._pages: IndexPages | None = None
        self._unsent: list[Wheel] = []
        self._front_page = ""

    def check_credentials(self) -> None:
        if not self._token:
            raise MachineError(
                f"Nothing was published: {self._settings.token or _OWN_TOKEN} is not set.",
                f"Set it to a token that may write the contents and the Pages of {self._repository}. "
                "In a workflow from before `publish.github`, run `rocwheel generate`.",
            )

    def objections(self) -> list[Problem]:
        return assets.objections(self.wheels)

    def survey(self) -> list[Wheel]:
        if not self._token:
            console.warn(f"Not checked: what {self.name} holds. Set {self._settings.token or _OWN_TOKEN}.")
            return list(self.wheels)
        self._api = self._open_api(self._token)
        self._site = site.find_site(self._api, self._repository)
        if self._site is None:
            console.warn(
                f"GitHub Pages are off. The first upload makes the branch {site.NEW_BRANCH} for them."
            )
        _, self._pages = self._open_index()
        self._unsent, problems = [], []
        for wheel, link in self._pages.listed(self.wheels).items():
            if link and link.sha256 != wheel.sha256:
                problems.append(Problem(f"{self.name} lists {wheel.name} with other bytes.", NEW_VERSION))
            elif not link or not self._can_be_fetched(link, wheel):
                self._unsent.append(wheel)
        self._release = self._choose_release()
        if self._unsent:
            problems += self._release.problems_with_adding(self._unsent)
        if problems:
            raise refusal(problems)
        return self._unsent

    def published(self) -> list[PublishedWheel]:
        return self._pages.published() if self._pages else []

    def send(self) -> None:
        # Nobody can choose a branch for Pages before it exists.
        Branch(self._api, self._site.branch if self._site else site.NEW_BRANCH, "").commit("Start the site")
        if self._site is None:
            with console.step("Turn GitHub Pages on"):
                self._site = site.turn_on(self._api, self._repository)
        addresses = self._release.publish(self._unsent, self._site.branch) if self._unsent else {}
        has_changed = self._commit_index({wheel: link_to(wheel, url) for wheel, url in addresses.items()})
        public = PublicAddress(self._index_url, None, is_the_storage=False)
        with console.step(f"Read {public.url}/ as pip does"):
            if has_changed or not self._is_served(public):
                site.build_and_wait(self._api, partial(self._is_served, public))
            self._check_links()

    def advice(self) -> list[str]:
        return installing.advice_for_index(self.wheels, self._index_url, self._front_page)

    @property
    def _index_url(self) -> str:
        assert self._site
        return f"{self._site.url}/{self._settings.folder}"

    def _open_api(self, token: str) -> Api:
        console.mask(token)
        root = os.environ.get("GITHUB_API_URL") or "https://api.github.com"
        api = Api(f"{root.rstrip('/')}/repos/{self._repository}", web.Credentials(token))
        found = api.find("")
        if found is None:
            cause = f"GitHub has no repository {self._repository} that this token may see."
            raise WorkError(cause, "Check `publish.github.repository` and the token.")
        if found["private"]:
            raise WorkError(
                f"Nothing was published: {self._repository} is private, so pip cannot fetch its releases.",
                "Name a public one with `publish.github.repository` and `token`, or use `publish.index`.",
            )
        # A renamed repository redirects from its old address, and a redirect can turn a POST into a GET.
        return Api(found["url"], api.credentials)

    def _open_index(self) -> tuple[Branch, IndexPages]:
        name, root = (self._site.branch, self._site.root) if self._site else (site.NEW_BRANCH, "")
        branch = Branch(self._api, name, f"{root}/{self._settings.folder}")
        return branch, IndexPages(f"{self._repository}:{name}/{self._settings.folder}", branch, branch)

    def _choose_release(self) -> Release:
        if self._repository.lower() == self._own_repository.lower():
            for tag in release_tags(self.wheels, self._folder):
                if self._api.find(f"/git/ref/tags/{quote(tag)}"):
                    return Release(self._api, tag, is_of_a_pushed_tag=True)
        wheel = self.wheels[0]
        return Release(self._api, f"wheels-{wheel.project}-{wheel.version.public}", is_of_a_pushed_tag=False)

    def _commit_index(self, links: Mapping[Wheel, Link]) -> bool:
        """Add the links in one commit, and return whether one was needed."""
        for _ in range(_COMMIT_ATTEMPTS):
            branch, pages = self._open_index()
            if not pages.has_format_file():
                pages.write(FORMAT_CONTENT, FORMAT_FILE)
            # GitHub refuses the commit if another run has written since, so nothing can be lost.
            pages.add(links, is_alone=True)
            self._front_page = pages.write_front_page(self._index_url)
            if branch.commit(f"List the wheels of {self._release.tag}"):
                self._pages = pages
                return branch.has_changes
        raise WorkError(f"Others keep changing the Pages of {self._repository}.", f"Let them end. {AGAIN}")

    def _is_served(self, public: PublicAddress) -> bool:
        try:
            listed = {folder: public.listed_files(folder) for folder in set(map(folder_of, self.wheels))}
        except UnreadableIndexError:
            return False
        return all(wheel.name in listed[folder_of(wheel)] for wheel in self.wheels)

    def _check_links(self) -> None:
        assert self._pages
        for wheel, link in self._pages.listed(self.wheels).items():
            if link and not self._can_be_fetched(link, wheel):
                raise WorkError(
                    f"The index lists {wheel.name} at an address where pip cannot fetch it.",
                    f"If its release is gone, take the link out of {folder_of(wheel)}/index.html. {AGAIN}",
                )

    def _can_be_fetched(self, link: Link, wheel: Wheel) -> bool:
        url = urljoin(f"{self._index_url}/{folder_of(wheel)}/", link.href) if self._site else link.href
        try:
            return is_web(url) and web.get(url, lambda response: has_size(response, wheel.size))
        except (web.NotFoundError, web.RefusedError):
            return False


def _own_repository(folder: Path) -> str:
    """Return the `OWNER/NAME` of this workflow run or of the remote `origin`, or nothing."""
    if named := os.environ.get("GITHUB_REPOSITORY"):
        return named
    command = ["git", "config", "--get", "remote.origin.url"]
    try:
        origin = run_on_host("Reading git's remote", command, env=os.environ, cwd=folder, minutes=1).stdout
    except FileNotFoundError:
        return ""
    found = re.search(r"github\.com[:/]([\w.-]+/[\w.-]+?)(\.git)?/?$", origin.strip())
    return found[1] if found else ""
