"""The user's copy command. `install` into a served folder stands in for a storage service's client."""

import shlex

import pytest

from orchestrator.publish import pages
from orchestrator.support import files, web
from tests.publish.releases import CELL, contents, installed_by
from tests.support.tools import rocwheel
from tests.support.web_server import refusing

pytestmark = pytest.mark.slow

PAGE = "rocm6.4/demo-ext/index.html"


def use(project, site, before="", *, index=None, **keys):
    copy = (
        f'to={shlex.quote(str(site.folder))}/"$ROCWHEEL_PATH"\n{before}\n'
        'echo "$ROCWHEEL_PATH $ROCWHEEL_CONTENT_TYPE" >> copied; install -D -m 644 "$ROCWHEEL_FILE" "$to"'
    )
    project.configure(rocm=["6.4"], publish={"index": index or site.url, "copy": copy}, **keys)


def copied(project):
    log = project.folder / "copied"
    lines = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return lines


def test_wheels_go_first_and_pages_last_merged_with_the_last_release(project, site, tmp_path):
    use(project, site)
    project.build("1.0")
    project.publish()
    assert copied(project) == []
    project.publish("--upload")
    assert [line.rpartition(".")[2] for line in copied(project)] == [
        "json application/json",
        *["whl application/octet-stream", "metadata text/plain"] * 2,
        *["html text/html"] * 7,
    ]
    project.build("1.1")
    project.publish("--upload")
    for requirement, version in (("demo-ext", "1.1"), ("demo-ext==1.0", "1.0")):
        assert installed_by("uv", requirement, f"{site.url}/rocm6.4/", tmp_path / "t") == f"{version} {CELL}"


@pytest.mark.parametrize("arrived", range(12))
def test_after_a_failure_at_any_file_a_second_run_sends_only_the_rest(project, site, arrived):
    (project.folder / "copied").touch()
    use(project, site, f'[ "$(wc -l < copied)" -lt {arrived} ] || {{ echo throttled; exit 9; }}')
    project.build()
    text = project.refused("--upload")
    assert "status 9" in text
    assert "throttled" in text
    assert (site.folder / PAGE).exists() == (arrived > 6)
    first = copied(project)
    use(project, site)
    project.publish("--upload")
    assert len(set(first + copied(project))) == len(contents(site.folder)) == 12


@pytest.mark.slow
def test_a_kill_half_way_through_a_wheel_is_mended(project, site):
    half = 'mkdir -p "${to%/*}"; head -c 100 "$ROCWHEEL_FILE" > "$to"; kill -KILL $PPID; exit'
    use(project, site, f'if [[ "$to" = *.whl ]]; then {half}; fi')
    project.build()
    rocwheel("publish", *project.arguments("--upload"), status=-9)
    assert [path.stat().st_size for path in site.folder.rglob("*.whl")] == [100]
    use(project, site)
    project.publish("--upload")
    links = pages.links_in((site.folder / PAGE).read_bytes(), "page")
    assert [link.sha256 for link in links] == [
        files.sha256_of(path) for path in sorted(site.folder.rglob("*.whl"))
    ]


@pytest.mark.parametrize(
    ("answer", "status", "cause"),
    [
        ((503,), 3, "answered 503"),
        ((403,), 1, "answered 403"),
        ((200, b"<html><a href='/login?next=1'>Sign in</a></html>"), 1, "not an index page"),
        ((200, b"<html>", {"Content-Length": "500"}), 3, "cut short"),
    ],
)
def test_a_page_that_cannot_be_read_stops_everything(project, site, answer, status, cause):
    use(project, site)
    project.build()
    site.intercept = lambda request: request.plain_path.endswith(PAGE) and request.reply(*answer)
    assert cause in project.refused("--upload", status=status)
    assert copied(project) == []


def test_a_site_that_is_down_stops_everything(project, site):
    with refusing() as nowhere:
        use(project, site, index=nowhere)
        project.build()
        assert "Connection refused" in project.refused("--upload", status=3)
    assert copied(project) == []


def test_a_passing_fault_is_retried(project, site):
    use(project, site)
    project.build()
    site.intercept = lambda request: len(site.seen) % 2 and request.reply(502)
    project.publish("--upload")
    assert (site.folder / PAGE).exists()


def test_a_mistyped_address_cannot_wipe_out_earlier_releases(project, site):
    use(project, site)
    project.build()
    project.publish("--upload")
    before = contents(site.folder)
    use(project, site, index=f"{site.url}/typo")
    project.build(note=" rebuilt")
    assert "does not appear whole" in project.refused("--upload")
    assert contents(site.folder) == before


def test_a_cache_that_shows_old_pages_is_reported(project, site):
    use(project, site)
    project.build()
    site.intercept = lambda request: request.plain_path.endswith(PAGE) and request.reply(404)
    assert "does not show the new links" in project.publish("--upload")


def test_a_private_site_is_read_with_a_secret_that_is_never_printed(project, site):
    site.authorization = web.Credentials("s3cret-of-the-site", "reader").header
    index = {"location": site.url, "token": "KEY", "username": "reader"}
    secrets = {"KEY": {"command": "echo s3cret-of-the-site", "stages": "publish"}}
    use(project, site, 'echo "signed with $KEY"', index=index, secrets=secrets)
    project.build()
    done = rocwheel("publish", "-v", *project.arguments("--upload"))
    assert "signed with ***" in done.stderr
    assert "s3cret" not in done.stdout + done.stderr
    assert (site.folder / PAGE).exists()
