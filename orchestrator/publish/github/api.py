"""GitHub's REST API for one repository: its paging, its rate limits, and its errors in plain words."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from orchestrator import __version__
from orchestrator.support import console, web
from orchestrator.support.cancellation import raise_if_cancelled
from orchestrator.support.errors import MachineError, RocwheelError, WorkError

if TYPE_CHECKING:
    from requests import Response

T = TypeVar("T")

AGAIN = "Then publish again: what has arrived is not sent twice."
# GitHub asks for at least a minute, and for longer each time, where it names no time itself.
RATE_LIMIT_PAUSES: tuple[float, ...] = (60, 120, 240, 480)
_LONGEST_PAUSE = 15 * 60
_JSON = "application/vnd.github+json"
_PERMISSIONS = (
    "The token must be valid, and have `contents: write` and `pages: write` for this repository. "
    f"The caller of an included workflow must grant both. {AGAIN}"
)


class RateLimitError(WorkError):
    """It is no MachineError, because asking again soon can get a client banned."""

    status = MachineError.status


@dataclass(frozen=True)
class Api:
    url: str
    """The repository's address in the API."""
    credentials: web.Credentials

    def get(self, path: str) -> Any:
        return self.send("GET", path)

    def find(self, path: str) -> Any:
        """Return the answer, or None if there is no such thing."""
        try:
            return self.get(path)
        except web.NotFoundError:
            return None

    def get_all(self, path: str) -> Iterator[Any]:
        next_page: str | None = f"{path}?per_page=100"
        while next_page:
            response = self.get_as(next_page, _JSON)
            yield from _json_of(response)
            next_page = response.links.get("next", {}).get("url")

    def get_as(self, path: str, media_type: str) -> "Response":
        return retried(lambda: self.request("GET", path, accept=media_type))

    def send(self, method: str, path: str, **body: object) -> Any:
        """Make a request that does no harm if it arrives twice."""
        return retried(lambda: self.send_once(method, path, **body))

    def send_once(self, method: str, path: str, **body: object) -> Any:
        return _json_of(self.request(method, path, body=body or None))

    def upload(self, url: str, file: Path) -> Any:
        return _json_of(self.request("POST", url, file=file))

    def request(
        self, method: str, path: str, *, body: object = None, file: Path | None = None, accept: str = _JSON
    ) -> "Response":
        """Make a request, and wait out a rate limit. `path` is below the repository, or a whole address."""
        url = path if "://" in path else self.url + path
        headers = {
            "Accept": accept,
            "User-Agent": f"rocwheel/{__version__}",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        if file:
            headers["Content-Type"] = "application/zip"
        pauses = iter(RATE_LIMIT_PAUSES)
        while True:
            raise_if_cancelled()
            response = self._exchange(method, url, headers, body, file)
            if response.ok:
                return response
            if not _is_rate_limited(response):
                raise _error(method, url, response)
            _wait_for_rate_limit(response, next(pauses, None))

    def _exchange(
        self, method: str, url: str, headers: dict[str, str], body: Any, file: Path | None
    ) -> "Response":
        import requests
        import urllib3

        try:
            with ExitStack() as stack:
                return requests.request(
                    method,
                    url,
                    auth=self.credentials,
                    headers=headers,
                    json=body,
                    data=stack.enter_context(file.open("rb")) if file else None,
                    timeout=web.SILENCE_SECONDS,
                )
        except (requests.RequestException, urllib3.exceptions.HTTPError) as fault:
            raise web.no_answer(url, fault) from None


def retried(attempt: Callable[[], T]) -> T:
    """Return what `attempt` does, and call it again after a fault of the network or of GitHub."""
    for pause in web.RETRY_PAUSES:
        try:
            return attempt()
        except MachineError as failure:
            console.detail(f"{failure.cause} Trying again.")
            time.sleep(pause)
    return attempt()


def _json_of(response: "Response") -> Any:
    try:
        return response.json() if response.content else None
    except ValueError:
        cause = f"{web.shown(response.url)} does not answer as GitHub's API does."
        raise WorkError(cause, "Check GITHUB_API_URL and HTTPS_PROXY.") from None


def _is_rate_limited(response: "Response") -> bool:
    if response.status_code == 403:
        return "Retry-After" in response.headers or "rate limit" in response.text.lower()
    return response.status_code == 429


def _wait_for_rate_limit(response: "Response", own_pause: float | None) -> None:
    pause = web.asked_pause(response)
    reset = response.headers.get("X-RateLimit-Reset", "")
    if pause is None and response.headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
        pause = max(int(reset) - time.time(), 0) + 1
    if pause is None:
        pause = own_pause or RATE_LIMIT_PAUSES[-1]
    if own_pause is None or pause > _LONGEST_PAUSE:
        hint = f"Wait for {pause / 60 + 1:.0f} minutes. {AGAIN}"
        raise RateLimitError("GitHub's rate limit for this token is used up.", hint)
    console.info(f"GitHub limits the rate of requests. Waiting for {pause:.0f} s.")
    time.sleep(pause)


def _error(method: str, url: str, response: "Response") -> RocwheelError:
    status = response.status_code
    cause = f"GitHub answered {status} to {method} {web.shown(url)}: {_message_of(response)}."
    if status == 404:
        return web.NotFoundError(cause, _PERMISSIONS)
    if status in (401, 403):
        return web.RefusedError(cause, _PERMISSIONS)
    if status >= 500:
        return MachineError(cause, f"Wait until GitHub is well. {AGAIN}")
    return WorkError(cause, f"Fix what GitHub objects to. {AGAIN}")


def _message_of(response: "Response") -> str:
    try:
        answer = response.json()
        parts = [answer["message"]]
        for error in answer.get("errors", []):
            is_text = isinstance(error, str)
            parts.append(error if is_text else error.get("message") or f"{error['field']} {error['code']}")
    except (ValueError, LookupError, TypeError):
        parts = [response.reason or "no reason"]
    return "; ".join(" ".join(part.split()).rstrip(".") for part in parts)
