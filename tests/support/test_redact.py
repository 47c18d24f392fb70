"""A secret stays masked however a program has quoted it."""

import html
import json
import reprlib
import shlex
import subprocess
import unittest
from functools import partial
from urllib.parse import quote, quote_plus

import pytest
from _pytest._io.saferepr import saferepr

from orchestrator.support import redact

SECRETS = ["made\\up-pass", "made'up-pass", 'made"up $pass', "madé\tup&<pass>", "made'\"\\up!pass"]


def by_bash(script):
    def quoted(secret):
        done = subprocess.run(
            ["bash", "-c", script, secret], capture_output=True, text=True, env={"LC_ALL": "C"}
        )
        return done.stdout + done.stderr

    return quoted


QUOTINGS = {
    "repr": repr,
    "repr twice": lambda secret: repr(repr(secret)),
    "bytes": lambda secret: repr(secret.encode()),
    "json": json.dumps,
    "shlex": shlex.quote,
    "url": quote,
    "form": quote_plus,
    "html": html.escape,
    "set -x": by_bash('set -x; : "$0"'),
    "printf %q": by_bash('printf %q "$0"'),
    "declare": by_bash('A="$0"; declare -p A'),
}


@pytest.fixture(autouse=True)
def no_other_secrets(monkeypatch):
    monkeypatch.setattr(redact, "_secrets", [])
    monkeypatch.setattr(redact, "_quoted_forms", [])


@pytest.mark.parametrize("quoting", QUOTINGS)
def test_a_quoted_secret_is_masked(quoting):
    for secret in SECRETS:
        redact.register(secret)
        masked = redact.redact(QUOTINGS[quoting](secret))
        assert redact.MASK in masked
        assert "pass" not in masked


def test_text_that_only_shares_a_secrets_words_stays():
    redact.register("made'up-pass")
    assert redact.redact("we made up a pass, made_up_pass") == "we made up a pass, made_up_pass"


@pytest.mark.parametrize(
    ("credentials", "secret"), [("me@example.invalid:made-up", "made-up"), ("me:made@up", "made@up")]
)
def test_the_credentials_in_an_address_may_hold_an_at_sign(credentials, secret):
    address = f"https://{credentials}@index.invalid/a.git@main"
    assert redact.redact(address) == "https://***@index.invalid/a.git@main"
    assert redact.without_credentials(address) == "https://index.invalid/a.git@main"
    assert set(redact.url_secrets(address)) == {secret}


TOKEN = "made0up1Qx7Lm2Vr9Tz4Kc8Wb3Ny6Hd5Gf0Js1Pe"


def unittest_message(secret):
    with pytest.raises(AssertionError) as caught:
        unittest.TestCase().assertEqual([secret * 3], [secret * 2 + "other"])  # noqa: PT009
    return str(caught.value).partition("\n")[0]


@pytest.mark.parametrize("secret", [TOKEN, "quietly-wandering-lowercase-phrase-of-vows"])
@pytest.mark.parametrize("shorten", [reprlib.repr, partial(saferepr, maxsize=17), unittest_message])
def test_the_ends_of_a_shortened_secret_are_masked(secret, shorten):
    redact.register(secret)
    shown, masked = shorten(secret), redact.redact(shorten(secret))
    for end in (secret[:4], secret[-4:]):
        assert end in shown
        assert end not in masked


def test_each_long_piece_of_a_secret_is_masked():
    redact.register(TOKEN)
    for start in range(len(TOKEN) - 11):
        assert redact.redact(f"<{TOKEN[start : start + 12]}>") == "<***>"


def test_an_address_that_shares_its_start_with_a_secret_stays():
    redact.register(f"https://wheels.invalid/private?signature={TOKEN}")
    text = "Reading... pip install --index-url https://wheels.invalid/public/"
    assert redact.redact(text) == text


def test_secrets_that_overlap_leave_nothing_of_each_other():
    redact.register("first-both")
    redact.register("both-last")
    assert redact.redact("a first-both-last b") == "a *** b"
