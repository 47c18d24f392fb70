"""Reading over HTTP from the host: retries, credentials, and failures that name their cause."""

import base64
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

from orchestrator import __version__
from orchestrator.support import console, redact
from orchestrator.support.errors import InputError, MachineError, RocwheelError, WorkError

if TYPE_CHECKING:
    from requests import PreparedRequest, Response

T = TypeVar("T")

RETRY_PAUSES: tuple[float, ...] = (0.5, 2, 5)
SILENCE_SECONDS = 60.0
_LONGEST_PAUSE = 60


class NotFoundError(InputError):
    """The server says that there is no such file."""


class RefusedError(WorkError):
    """The server wants credentials, or other ones."""


class BusyError(MachineError):
    """The server limits its clients' rate."""

    def __init__(self, cause: str, pause: float | None) -> None:
        """`pause` is the seconds that it asks to be left alone for, if it names any."""
        super().__init__(cause, "The server limits the rate of requests. Run the command again later.")
        self.pause = pause


@dataclass(frozen=True)
class Credentials:
    token: str = field(repr=False)
    username: str | None = None

    def __post_init__(self) -> None:
        if not self.token.isprintable():
            raise InputError("A token holds a line break.", "Make its secret the token alone.")
        # A server may echo the header, in which the token is encoded and so would not be masked.
        console.mask(self.header.partition(" ")[2])

    @property
    def header(self) -> str:
        if self.username is None:
            return f"Bearer {self.token}"
        return "Basic " + base64.b64encode(f"{self.username}:{self.token}".encode()).decode()

    def __call__(self, request: "PreparedRequest") -> "PreparedRequest":
        request.headers["Authorization"] = self.header
        return request


def shown(url: str) -> str:
    """Return the address without its credentials and its query, which may be a signature."""
    return redact.without_credentials(url).partition("?")[0]


def get(
    url: str,
    read: Callable[["Response"], T],
    *,
    credentials: Credentials | None = None,
    headers: Mapping[str, str] | None = None,
    follow_redirects: bool = True,
) -> T:
    """Return what `read` makes of the answer. After a temporary fault, in `read` too, ask again.

    Credentials do not follow a redirect to another host.
    """
    import requests
    import urllib3

    pauses = iter(RETRY_PAUSES)
    while True:
        asked, has_answer = 0.0, False
        try:
            with requests.get(
                url,
                auth=credentials,
                headers={"User-Agent": f"rocwheel/{__version__}", **(headers or {})},
                allow_redirects=follow_redirects,
                stream=True,
                timeout=SILENCE_SECONDS,
            ) as response:
                has_answer = True
                if response.ok:
                    return read(response)
                failure = _bad_answer(url, response)
                asked = asked_pause(response) or 0
        except (requests.RequestException, urllib3.exceptions.HTTPError) as fault:
            failure = no_answer(url, fault)
        except ValueError:
            if has_answer:
                raise
            cause = f"{shown(url)} redirects to something that is not an address."
            raise WorkError(cause, "Check the address.") from None
        pause = next(pauses, None)
        if pause is None or asked > _LONGEST_PAUSE or not isinstance(failure, MachineError):
            raise failure
        console.detail(f"{failure.cause} Trying again.")
        time.sleep(max(pause, asked))


def asked_pause(response: "Response") -> float | None:
    """Return the seconds that Retry-After asks for, as a number or as a date, if it does."""
    import urllib3

    try:
        return urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", ""))
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return None


def _bad_answer(url: str, response: "Response") -> RocwheelError:
    status = response.status_code
    cause = f"{shown(url)} answered {status} {response.reason or ''}".rstrip() + "."
    if status in (404, 410):
        return NotFoundError(cause, "Check the address. Some servers answer so to a caller without access.")
    if status in (401, 403):
        return RefusedError(cause, "Check that `token` names a secret that is set, valid, and may read it.")
    if status == 407:
        return RefusedError(cause, "Check the credentials in HTTPS_PROXY and HTTP_PROXY.")
    if status == 429 or (status == 503 and "Retry-After" in response.headers):
        return BusyError(cause, asked_pause(response))
    if status >= 500 or status == 408:
        return MachineError(cause, "The server is in trouble. Run the command again later.")
    return WorkError(cause, "Check the address.")


def no_answer(url: str, fault: Exception) -> MachineError:
    import requests
    import urllib3

    host = urlsplit(url).hostname
    if isinstance(fault, requests.exceptions.SSLError):
        hint = "If your network has its own certificate authority, set REQUESTS_CA_BUNDLE to its file."
        return MachineError(f"No trusted connection to {host} could be made: {_innermost(fault)}.", hint)
    if isinstance(fault, requests.exceptions.ProxyError):
        cause = f"Cannot reach {host} through the proxy: {_innermost(fault)}."
        return MachineError(cause, "Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY.")
    hint = "Check the address and the network, then run the command again."
    if isinstance(fault, requests.Timeout | urllib3.exceptions.TimeoutError):
        return MachineError(f"{shown(url)} was silent for {SILENCE_SECONDS:g} s.", hint)
    if isinstance(fault, requests.exceptions.ChunkedEncodingError | urllib3.exceptions.ProtocolError):
        return MachineError(f"The answer from {shown(url)} was cut short.", hint)
    return MachineError(f"Cannot reach {shown(url)}: {_innermost(fault)}.", hint)


def _innermost(fault: BaseException) -> str:
    """Return the innermost cause's text. The outer ones repeat the whole address, with its query."""
    while inner := fault.__cause__ or fault.__context__:
        fault = inner
    return str(getattr(fault, "strerror", None) or fault).rstrip(".")
