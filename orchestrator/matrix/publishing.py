"""The `publish` section."""

import re
from collections.abc import Collection
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from orchestrator.matrix.addresses import WebAddress, is_web, web_address
from orchestrator.matrix.axes import Axes, matches, matches_nothing
from orchestrator.matrix.document import MatrixError
from orchestrator.matrix.model import (
    Condition,
    Section,
    Size,
    Text,
    VariableName,
    also_typed_as,
    key,
    shorthand,
    switch,
)


def _location(text: str) -> str:
    if is_web(text) and "?" in text:
        raise ValueError("an index's address has no query", "For a private one, name a secret with `token`.")
    if is_web(text):
        return web_address(text)
    if "://" in text:
        hint = "Give the https:// address that pip will read, and put the storage's own address in `copy`."
        raise ValueError(f"`{text}` is neither a folder nor a web address", hint)
    return text


class StaticIndex(Section):
    location: Annotated[Text, AfterValidator(_location)] = key(
        "A folder, or the address at which rocwheel reads what `copy` stores."
    )
    public: Annotated[WebAddress, AfterValidator(_location)] | None = key(
        "The address that pip reads, such as a CDN's. Default: `location`.", None
    )
    token: VariableName | None = key("The secret with which a private address is read.", None)
    username: Text | None = key("Send `token` as this user's password, not as a bearer token.", None)


class PypiServer(Section):
    url: WebAddress | None = key("The upload address. Default: PyPI's.", None)
    index: WebAddress | None = key("The server's simple index. Default: `simple/` beside `url`.", None)
    token: VariableName | None = key("The secret that holds the token. Default: trusted publishing.", None)
    username: Text = key("The user whose password `token` is.", "__token__")
    max_size: Size | None = key("The server's limit for a file. Default: 100 MiB on PyPI, else none.", None)
    max_project_size: Size | None = key(
        "The server's limit for all files of a project. Default: 10 GiB on PyPI, else none.", None
    )
    attestations: bool | None = key(
        "Sign each wheel (PEP 740). Default: with trusted publishing on PyPI or TestPyPI, "
        "unless `ci.includable` is set.",
        None,
    )
    when: Condition = key("Upload only the cells that match.", dict)

    @model_validator(mode="after")
    def _can_sign(self) -> Self:
        if self.attestations and self.token:
            raise ValueError("attestations need trusted publishing", "Take out `token` or `attestations`.")
        return self


def _repository(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w-]*/[\w.-]*\w[\w.-]*", text, re.ASCII):
        raise ValueError(f"`{text}` is not a repository's name", "Write `OWNER/NAME`.")
    return text


def _site_folder(text: str) -> str:
    # Jekyll leaves out a folder that starts with a dot or an underscore.
    if not re.fullmatch(r"/?([A-Za-z0-9][\w.-]*(/|$))+", text, re.ASCII):
        raise ValueError(f"`{text}` is not a folder of a site", "Write a plain name, such as `whl/nightly`.")
    return text.strip("/")


class GitHubRelease(Section):
    repository: Annotated[Text, AfterValidator(_repository)] | None = key(
        "`OWNER/NAME`. Default: the workflow's repository, or else that of git's `origin`.", None
    )
    folder: Annotated[Text, AfterValidator(_site_folder)] = key("The index's folder on GitHub Pages.", "whl")
    token: VariableName | None = key("The secret that holds the token. Default: the workflow's own.", None)


def _github(value: object) -> object:
    value = switch(value)
    return {"repository": value} if isinstance(value, str) else value


def _server(value: object) -> object:
    value = switch(value)
    return {"url": value} if isinstance(value, str) else value


class Publish(Section):
    index: Annotated[StaticIndex, shorthand(lambda text: {"location": text})] | None = key(
        "A static index, with one folder for each label.", None
    )
    copy_: Text | None = key("A command that stores `$ROCWHEEL_FILE` at `$ROCWHEEL_PATH` in `index`.", None)
    github: Annotated[GitHubRelease | None, also_typed_as(str, _github)] = key(
        "A GitHub release, with an index on GitHub Pages: `true`, `OWNER/NAME`, or settings.", None
    )
    pypi: Annotated[PypiServer | None, also_typed_as(str, _server)] = key(
        "A PyPI-compatible server: `true` for PyPI, an upload address, or settings.", None
    )
    allow_stubs: bool = key("Publish wheels that were linked against a stub.", False)
    allow_dirty: bool = key("Publish wheels that were built from other files than their commit has.", False)
    check_tag: bool = key("Refuse wheels whose version is not the one that the release's tag names.", True)

    @property
    def needs_oidc(self) -> bool:
        """Return whether the job must be able to ask its CI service for an identity token."""
        return self.pypi is not None and self.pypi.token is None

    @property
    def needs_the_workflows_token(self) -> bool:
        return self.github is not None and self.github.token is None

    @property
    def tokens(self) -> list[str]:
        """Return the names of the secrets that the destinations need."""
        return [each.token for each in (self.index, self.github, self.pypi) if each and each.token]

    def takes(self, axes: Axes) -> bool:
        """Return whether that cell's wheel goes to some destination."""
        if self.index or self.github or not self.pypi:
            return True
        return matches(self.pypi.when, axes)

    @model_validator(mode="after")
    def _has_a_destination(self) -> Self:
        if self.copy_ and not self.index:
            hint = "Add `index: https://…`, where the copies appear, so that nothing there is replaced."
            raise ValueError("`copy` needs `index`", hint)
        if self.index and is_web(self.index.location) and not self.copy_:
            hint = (
                "Add a `copy` command that stores files there. For a server that takes uploads, use `pypi`."
            )
            raise ValueError("`index` is a web address, and nothing writes to it", hint)
        if not (self.index or self.github or self.pypi):
            raise ValueError(
                "it names no destination", "Add `github: true`, `index: FOLDER` or `pypi: true`."
            )
        return self


def check_publish(publish: Publish, secrets: Collection[str], cells: Collection[Axes], line: int) -> None:
    """Raise for mistakes that would otherwise show only after all the builds of a release."""
    if any(token not in secrets for token in publish.tokens):
        # The value is not repeated: it may be the token itself.
        hint = "`token` is a secret's name. Declare it: `secrets: {NAME: {stages: publish}}`."
        raise MatrixError(line, "A `token` under `publish` is not among the publish job's `secrets`.", hint)
    if publish.pypi and not any(matches(publish.pypi.when, axes) for axes in cells):
        raise matches_nothing("`publish.pypi.when`", line, publish.pypi.when, cells)
