"""The manual's pages, and the fenced blocks in them."""

import re

from tests.support.tools import REPOSITORY

AT_THE_TOP = [REPOSITORY / name for name in ("README.md", "CONTRIBUTING.md", "CHANGELOG.md")]
PAGES = [*AT_THE_TOP, *sorted(REPOSITORY.glob("docs/**/*.md"))]


def blocks(page, *languages):
    """The language and the text of each such block, in the page's order."""
    return re.findall(rf"^```({'|'.join(languages)})\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
