"""Where Debian's files come from. Every mirror here is a server on loopback, the snapshot archive too."""

import hashlib
import platform
import queue
from contextlib import ExitStack

import pytest

from orchestrator.builders.debian import apt_sources, mirrors
from orchestrator.builders.debian.packages import DebianPackage
from orchestrator.cache import Cache
from orchestrator.support import cancellation, console, web
from orchestrator.support.errors import InputError, MachineError
from tests.support.web_server import refusing, serving

CONTENT = b"the pinned bytes"
PACKAGE = DebianPackage(
    "pool/main/a/a/liba_1+dfsg-1~exp1_amd64.deb", hashlib.sha256(CONTENT).hexdigest(), len(CONTENT)
)
MOMENT = "20260101T000000Z"
DEBIAN = {"ID": "debian", "VERSION_CODENAME": "trixie"}


@pytest.fixture
def apt(tmp_path, monkeypatch):
    """Writes a file into the apt configuration of a stand-in Debian."""
    monkeypatch.setattr(apt_sources, "APT_FOLDER", tmp_path / "apt")
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: DEBIAN)
    (tmp_path / "apt" / "sources.list.d").mkdir(parents=True)
    return lambda name, text: (tmp_path / "apt" / name).write_text(text)


@pytest.fixture
def servers(tmp_path, monkeypatch, apt):
    """The three places, which are empty at first."""
    with ExitStack() as stack:
        found = {
            name: stack.enter_context(serving(tmp_path / name)) for name in ("named", "apt's", "snapshot")
        }
        monkeypatch.setenv(mirrors.VARIABLE, found["named"].url + "/")
        apt("sources.list", "deb " + found["apt's"].url + " trixie main")
        monkeypatch.setattr(mirrors, "SNAPSHOT_ARCHIVE", found["snapshot"].url)
        monkeypatch.setattr(web, "RETRY_PAUSES", ())
        yield found


def offer(servers, name, content=CONTENT):
    path = servers[name].folder / (MOMENT if name == "snapshot" else "") / PACKAGE.path
    path.parent.mkdir(parents=True)
    path.write_bytes(content)


def fetch(tmp_path):
    with Cache(tmp_path / "cache") as cache, console.step("fetch") as step:
        [path] = mirrors.Mirrors(MOMENT).fetch_all([PACKAGE], cache, step)
        return path.read_bytes()


def asked(servers):
    return [name for name, server in servers.items() if server.seen]


@pytest.mark.parametrize(
    ("holders", "expected"),
    [
        (["named", "apt's", "snapshot"], ["named"]),
        (["apt's", "snapshot"], ["named", "apt's"]),
        (["snapshot"], ["named", "apt's", "snapshot"]),
    ],
)
def test_a_mirror_that_dropped_the_file_is_passed_over(tmp_path, servers, holders, expected):
    for name in holders:
        offer(servers, name)
    assert fetch(tmp_path) == CONTENT
    assert asked(servers) == expected


def test_a_mirror_with_other_bytes_is_passed_over_with_a_warning(tmp_path, servers, capsys):
    offer(servers, "named", b"something else")
    offer(servers, "apt's")
    assert fetch(tmp_path) == CONTENT
    assert "has the sha256" in capsys.readouterr().err


def test_a_mirror_that_is_down_is_passed_over(tmp_path, servers, monkeypatch):
    offer(servers, "apt's")
    with refusing() as url:
        monkeypatch.setenv(mirrors.VARIABLE, url)
        assert fetch(tmp_path) == CONTENT


def test_without_the_right_bytes_anywhere_nothing_is_kept_and_each_cause_is_shown(tmp_path, servers):
    offer(servers, "snapshot", b"something else")
    with pytest.raises(MachineError, match="No mirror of Debian's archive gave liba_1") as raised:
        fetch(tmp_path)
    assert raised.value.output.count("answered 404") == 2
    assert "has the sha256" in raised.value.output
    assert mirrors.VARIABLE in raised.value.hint
    assert not list(tmp_path.glob("cache/**/*.deb"))


def test_a_mirrors_password_is_sent_and_not_shown(tmp_path, servers, monkeypatch):
    monkeypatch.setenv(mirrors.VARIABLE, servers["named"].url.replace("://", "://me:mirror-password@"))
    with pytest.raises(MachineError) as raised:
        fetch(tmp_path)
    assert servers["named"].seen[0][1].startswith("Basic ")
    assert "mirror-password" not in raised.value.output


def test_a_kept_file_is_not_fetched_again(tmp_path, servers):
    offer(servers, "named")
    fetch(tmp_path)
    fetch(tmp_path)
    assert len(servers["named"].seen) == 1


@pytest.fixture
def pauses(monkeypatch):
    slept = []
    monkeypatch.setattr(cancellation, "sleep", slept.append)
    return slept


def limit(server, times, headers):
    server.intercept = lambda request: len(server.seen) <= times and request.reply(429, headers=headers)


@pytest.mark.parametrize(("headers", "pause"), [({"Retry-After": "90"}, 90), ({}, 30)])
def test_the_snapshot_archives_limit_is_waited_out(tmp_path, servers, pauses, monkeypatch, headers, pause):
    monkeypatch.setattr(web, "RETRY_PAUSES", (0,) if headers else ())
    offer(servers, "snapshot")
    limit(servers["snapshot"], 6, headers)
    assert fetch(tmp_path) == CONTENT
    assert pauses == [pause] * 6


def test_a_pause_until_a_far_date_ends_the_run_and_names_the_variable(tmp_path, servers, pauses):
    limit(servers["snapshot"], 1, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})
    with pytest.raises(MachineError) as raised:
        fetch(tmp_path)
    assert mirrors.VARIABLE in raised.value.hint
    assert (pauses, len(servers["snapshot"].seen)) == ([], 1)


def test_a_busy_mirror_is_passed_over(tmp_path, servers, pauses):
    limit(servers["named"], 1, {"Retry-After": "90"})
    offer(servers, "apt's")
    assert (fetch(tmp_path), pauses) == (CONTENT, [])


def test_the_variable_is_named_while_the_snapshot_archive_is_still_silent(tmp_path, servers, monkeypatch):
    warnings = queue.SimpleQueue()
    monkeypatch.setattr(mirrors, "SLOW_SECONDS", 0)
    monkeypatch.setattr(console, "warn", warnings.put)
    offer(servers, "snapshot")
    servers["snapshot"].intercept = lambda _: warnings.put(warnings.get(timeout=120))
    assert fetch(tmp_path) == CONTENT
    assert mirrors.VARIABLE in warnings.get_nowait()


def test_a_mirror_must_be_a_web_address(tmp_path, servers, monkeypatch):
    monkeypatch.setenv(mirrors.VARIABLE, "mirror.example/debian")
    with pytest.raises(InputError, match="does not start with https://"):
        fetch(tmp_path)


VENDOR = "deb [arch=amd64 signed-by=/etc/apt/keyrings/vendor.gpg] https://vendor.example trixie main\n"
PARAGRAPHS = """\
Types: deb
URIs: http://off.example/debian
Suites: trixie
Components: main
Enabled: no

Types: deb
URIs: http://security.example/debian-security
Suites: trixie-security
Components: main

Types: deb deb-src
# A comment does not end a paragraph.
URIs: http://mirror.example/debian
Suites: trixie-updates
  trixie
Components: main contrib
Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg
"""


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "sources.list",
            VENDOR + "deb http://mirror.example/debian sid main",
            "http://mirror.example/debian",
        ),
        ("sources.list.d/debian.sources", PARAGRAPHS, "http://mirror.example/debian"),
        ("sources.list.d/debian.sources.disabled", PARAGRAPHS, None),
        ("sources.list", VENDOR + "# deb http://mirror.example/debian trixie main", None),
        ("sources.list", "deb cdrom:[Debian]/ trixie main\ndeb\ndeb http://flat.example ./", None),
    ],
)
def test_only_debians_own_archive_counts_as_apts_mirror(apt, name, text, expected):
    apt(name, text)
    assert apt_sources.apt_mirror() == expected


def test_a_list_of_mirrors_is_followed(apt, tmp_path):
    apt("mirrors.list", "https://first.example/debian\tpriority:1\nhttps://second.example/debian\n")
    apt("sources.list", f"deb mirror+file://{tmp_path}/apt/mirrors.list trixie main")
    assert apt_sources.apt_mirror() == "https://first.example/debian"


def test_a_derivatives_mirror_is_not_debians(apt, monkeypatch):
    apt("sources.list", "deb http://mirror.example/ubuntu noble main")
    monkeypatch.setattr(
        platform, "freedesktop_os_release", lambda: {"ID": "ubuntu", "VERSION_CODENAME": "noble"}
    )
    assert apt_sources.apt_mirror() is None
