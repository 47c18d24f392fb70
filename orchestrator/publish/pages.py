"""The pages of a simple index (PEP 503), read and written."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from html import escape
from urllib.parse import unquote, urlsplit

from pypi_simple import RepositoryPage

from orchestrator.support.errors import WorkError

_OUR_MARK = '<meta name="generator" content="rocwheel">'
_DISTRIBUTION = re.compile(r".+\.(whl|tar\.gz|tar\.bz2|tgz|zip|egg)")


@dataclass(frozen=True)
class Link:
    href: str
    attributes: dict[str, str] = field(default_factory=dict)
    """What installers read, so that what someone added by hand, such as `data-yanked`, stays."""

    @property
    def name(self) -> str:
        """Return the file or project. Installers take it from the address, not from the link's text."""
        return unquote(urlsplit(self.href).path.removesuffix("/index.html").rstrip("/").rpartition("/")[2])

    @property
    def sha256(self) -> str | None:
        algorithm, _, digest = urlsplit(self.href).fragment.partition("=")
        return digest.lower() if algorithm == "sha256" else None


@contextmanager
def reading(where: str, hint: str) -> Iterator[None]:
    """Turn any failure of pypi-simple into an error that names the page."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    # It lets the exceptions of the HTML, JSON and address parsers through, and they share no class.
    except Exception as failure:
        reason = str(failure).partition("\n")[0].rstrip(".")
        raise WorkError(f"{where} cannot be read as an index page: {reason:.200}.", hint) from None


def links_in(page: bytes, where: str) -> list[Link]:
    links = []
    with reading(where, "Fix the page. pip cannot be relied on to read it."):
        for anchor in RepositoryPage.from_html(page.decode(errors="replace")).links:
            link = Link(anchor.url, _attributes_to_keep(anchor.attrs))
            # Reading the name also raises if the link is not a valid address.
            if link.name:
                links.append(link)
    return links


def is_ours(page: bytes) -> bool:
    return _OUR_MARK.encode() in page


def links_to_keep(page: bytes, where: str, *, of_files: bool) -> list[Link]:
    """Return the links of a page that is about to be replaced. Refuse a page that may be hiding some."""
    links = links_in(page, where)
    if is_ours(page):
        if not page.rstrip().endswith(b"</html>"):
            hint = "Restore it, or list the missing files and end it with </html>."
            raise WorkError(f"{where} is cut short, so what it listed is not known.", hint)
        return links
    if of_files:
        fitting = [link for link in links if _is_file(link)]
    else:
        fitting = [link for link in links if _is_project(link)]
    if not fitting and b"pypi:repository-version" not in page:
        hint = "If it is a login or error page, fix the address or its `token`. Otherwise move it away."
        raise WorkError(f"{where} is not an index page, so what is published there is not known.", hint)
    return fitting


def render(title: str, links: Iterable[Link]) -> bytes:
    lines = [
        "<!DOCTYPE html>",
        "<html>",
        "<head>",
        '<meta charset="utf-8">',
        '<meta name="pypi:repository-version" content="1.0">',
        _OUR_MARK,
        f"<title>{escape(title)}</title>",
        "</head>",
        "<body>",
        *(_anchor(link) for link in sorted(links, key=lambda link: link.name)),
        "</body>",
        "</html>",
        "",
    ]
    return "\n".join(lines).encode()


def _anchor(link: Link) -> str:
    attributes = "".join(f' {name}="{escape(value)}"' for name, value in link.attributes.items())
    return f'<a href="{escape(link.href)}"{attributes}>{escape(link.name)}</a><br>'


def _attributes_to_keep(attributes: dict[str, str | list[str]]) -> dict[str, str]:
    kept = {}
    for name, value in attributes.items():
        if re.fullmatch(r"rel|data-[\w-]+", name):
            # `rel` comes as a list of words.
            kept[name] = value if isinstance(value, str) else " ".join(value)
    return kept


def _is_file(link: Link) -> bool:
    return bool(_DISTRIBUTION.fullmatch(link.name))


def _is_project(link: Link) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9][\w.-]*", link.name)) and not _is_file(link)
