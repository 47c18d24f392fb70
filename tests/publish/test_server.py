"""Uploads to a real pypiserver on loopback, and trusted publishing against stand-ins for GitHub and PyPI."""

import base64
import hashlib
import json
import ssl
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
import trustme

from orchestrator.matrix.loading import load_plan
from orchestrator.matrix.publishing import PypiServer
from orchestrator.publish.server import PYPI_SIZE_LIMIT, index_of, is_pypi
from orchestrator.support import files
from tests.publish.releases import CELL, contents, installed_by
from tests.support.web_server import refusing, serving

pytestmark = pytest.mark.slow

PASSWORD = "upload-pa55word"
SECRETS = {"UPLOAD_TOKEN": {"stages": "publish"}}

# Port 0 leaves the choice to the kernel, so that tests can run side by side.
SERVE = """
import io, sys, pypiserver
from pathlib import Path
from wsgiref.simple_server import make_server
app = pypiserver.app(
    roots=[sys.argv[1]], password_file=sys.argv[2], authenticate=["update"], overwrite=True,
    disable_fallback=True, hash_algo="sha256", backend_arg="simple-dir",
)
def buffered(environ, respond):
    # As a production server does. wsgiref would refuse and hang up while the client is still sending.
    environ["wsgi.input"] = io.BytesIO(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"] or 0)))
    return app(environ, respond)
server = make_server("127.0.0.1", 0, buffered)
Path(sys.argv[3]).write_text(f"{server.server_port}\\n")
server.serve_forever()
"""


@pytest.fixture(scope="module")
def running_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pypiserver")
    packages, passwords, port = folder / "packages", folder / "passwords", folder / "port"
    packages.mkdir()
    port.touch()
    hashed = base64.b64encode(hashlib.sha1(PASSWORD.encode()).digest()).decode()
    passwords.write_text(f"__token__:{{SHA}}{hashed}\n")
    arguments = [sys.executable, "-c", SERVE, packages, passwords, port]
    with (folder / "log").open("w") as log, subprocess.Popen(arguments, stderr=log) as process:
        while not port.read_text().endswith("\n"):
            assert process.poll() is None, (folder / "log").read_text()
            time.sleep(0.05)
        yield SimpleNamespace(url=f"http://127.0.0.1:{port.read_text().strip()}/", packages=packages)
        process.kill()


@pytest.fixture
def server(running_server):
    """It lets an upload replace a file, so that only rocwheel prevents that."""
    for path in running_server.packages.iterdir():
        files.remove(path)
    return running_server


@pytest.fixture(autouse=True)
def _token(monkeypatch):
    monkeypatch.setenv("UPLOAD_TOKEN", PASSWORD)


def use(project, url, rocm=("6.4",), **settings):
    pypi = {"url": url, "token": "UPLOAD_TOKEN"} | settings
    project.configure(rocm=rocm, secrets=SECRETS, publish={"pypi": pypi})
    project.build()


def test_an_upload_can_be_installed_and_a_second_run_finishes_it(project, server, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_PUBLISH_TOKEN", "of another project")
    use(project, server.url)
    assert project.publish().count("would be published") == 2
    assert contents(server.packages) == {}
    project.publish("--upload", "--only", CELL)
    printed = project.publish("--upload")
    assert (printed.count("already there"), printed.count("✓ Upload")) == (1, 1)
    assert len(contents(server.packages)) == 2
    assert installed_by("pip", "demo-ext", f"{server.url}simple/", tmp_path / "target") == f"1.0 {CELL}"


def test_one_name_in_use_stops_all_uploads(project, server):
    use(project, server.url)
    project.publish("--upload", "--only", CELL)
    before = contents(server.packages)
    project.build(note=" rebuilt")
    assert "with other bytes" in project.refused("--upload")
    assert contents(server.packages) == before


def test_a_wrong_or_missing_token_is_named(project, server, monkeypatch):
    use(project, server.url)
    monkeypatch.setenv("UPLOAD_TOKEN", "a-wrong-token")
    text = project.refused("--upload")
    assert "Check that the token is valid" in text
    assert "a-wrong-token" not in text
    monkeypatch.delenv("UPLOAD_TOKEN")
    assert "UPLOAD_TOKEN is not set" in project.refused("--upload", status=3)
    assert "would be published" in project.publish()


def test_a_wrong_index_is_noticed_at_the_first_wheel(project, server, site):
    use(project, server.url, index=site.url)
    assert "does not list it" in project.refused("--upload")
    assert len(contents(server.packages)) == 1


def test_several_labels_on_one_server_get_a_warning_and_when_chooses_one(project, server):
    use(project, server.url, rocm=["6.4", "10.0"])
    assert "several labels" in project.publish()
    use(project, server.url, rocm=["6.4", "10.0"], when={"rocm": "10.0"})
    printed = project.publish()
    assert "several labels" not in printed
    assert "+rocm6.4" not in printed


def test_a_server_that_is_down_or_has_no_index_gets_nothing(project, site):
    with refusing() as nowhere:
        use(project, nowhere)
        assert "Connection refused" in project.refused("--upload", status=3)
    use(project, site.url)
    assert "Set `publish.pypi.index`" in project.refused("--upload")


@pytest.mark.parametrize(
    ("answer", "status", "hint"),
    [
        ((503,), 3, "Check the network and the server"),
        ((400, b"File already exists"), 1, "new version"),
        ((400, b"Invalid classifier"), 1, "Fix what the server objects to"),
    ],
)
def test_a_refused_upload_gets_a_next_step(project, site, answer, status, hint, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    (site.folder / "simple").mkdir()
    site.intercept = lambda request: request.command == "POST" and request.reply(*answer)
    use(project, site.url)
    assert hint in project.refused("--upload", status=status)


@pytest.mark.parametrize(("note", "cause"), [("", None), (" rebuilt", "with other bytes")])
def test_a_server_that_tells_no_sha256_has_its_file_read(project, site, note, cause):
    use(project, site.url)
    folder = site.folder / "simple/demo-ext"
    folder.mkdir(parents=True)
    (folder / project.wheel().name).write_bytes(project.wheel().read_bytes())
    project.build(note=note)
    assert (cause or "already there") in (project.refused() if cause else project.publish())


def test_a_redirect_is_followed_only_within_the_server(project, site):
    use(project, site.url)
    (site.folder / "simple").mkdir()
    (site.folder / "moved.html").write_text(f'<a href="{project.wheel().name}#sha256=00">x</a>')

    def redirect_to(url):
        site.intercept = lambda asked: "demo-ext" in asked.path and asked.reply(303, b"", {"Location": url})

    redirect_to("/moved.html")
    assert "with other bytes" in project.refused()
    with refusing() as fallback:
        redirect_to(f"{fallback}/moved.html")
        assert project.publish().count("would be published") == 2


@pytest.mark.parametrize(
    ("keys", "build", "cause"),
    [
        ({}, {}, "PyPI refuses the local version +rocm6.4"),
        ({"local_version": False}, {"tag": "py3-none-linux_x86_64"}, "PyPI refuses the platform"),
        ({"local_version": False}, {"fields": "Requires-Dist: a @ https://a.example/a.whl\n"}, "by address"),
        ({"local_version": False}, {"fields": "Classifier: Private :: Do Not Upload\n"}, "private"),
        ({"local_version": False}, {"note": " " * PYPI_SIZE_LIMIT}, "and PyPI takes 104.9 MB"),
    ],
    ids=["local version", "platform", "requirement", "classifier", "size"],
)
def test_what_pypi_would_refuse_is_known_without_asking_it(project, keys, build, cause):
    project.configure(rocm=["6.4"], publish={"pypi": True, "index": "site"}, **keys)
    project.build(only=[CELL], **build)
    assert cause in project.refused("--only", CELL)


@pytest.mark.parametrize(
    ("url", "index"),
    [
        ("https://a.example", "https://a.example/simple/"),
        ("https://a.example/legacy/", "https://a.example/simple/"),
        ("https://a.example/feed/pypi/upload", "https://a.example/feed/pypi/simple/"),
    ],
)
def test_the_index_is_looked_for_beside_the_upload_address(url, index):
    assert index_of(PypiServer(url=url)) == index


@pytest.mark.parametrize("host", ["pypi.internal", "wheels.pypi.example", "pypi.corp.example"])
def test_a_private_server_with_pypi_in_its_name_does_not_get_pypis_rules(host):
    assert not is_pypi(f"https://{host}/legacy/")


def test_trusted_publishing_trades_the_jobs_identity_for_a_token(project, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.setenv(name, str(tmp_path / "ca.pem"))
    uploads, refuse = [], []

    def answer(request):
        path, reply = request.plain_path, request.reply
        if path == "/identity" and request.headers["Authorization"].endswith("job-secret"):
            return reply(200, b'{"value": "the.job.identity"}')
        if path == "/_/oidc/audience":
            return reply(200, b'{"audience": "tests"}')
        if path == "/_/oidc/mint-token" and json.loads(request.body)["token"] == "the.job.identity":
            return reply(200, b'{"token": "minted-token"}')
        if path == "/legacy/" and not refuse:
            uploads.append(base64.b64decode(request.headers["Authorization"].split()[1]))
            (stand_in.folder / "simple/demo-ext" / project.wheel().name).touch()
        return request.command == "POST" and reply(400 if refuse else 200)

    with serving(tmp_path / "served", tls) as stand_in:
        (stand_in.folder / "simple/demo-ext").mkdir(parents=True)
        stand_in.intercept = answer
        project.configure(rocm=["6.4"], publish={"pypi": f"{stand_in.url}/legacy/"})
        project.build()
        assert load_plan(project.file).publish.needs_oidc
        assert "`id-token: write`" in project.refused("--upload", status=3)
        monkeypatch.setenv("GITHUB_ACTIONS", "true")
        monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_URL", f"{stand_in.url}/identity?api-version=2.0")
        monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "job-secret")
        project.publish("--upload", "--only", CELL)
        assert uploads == [b"__token__:minted-token"]
        refuse.append(True)
        assert "minted-token" not in project.refused("--upload", "--only", "cp39-*")
