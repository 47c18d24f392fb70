"""`publish.github`, against a stand-in that has GitHub's limits."""

from types import SimpleNamespace

import pytest

from orchestrator.publish.github import api, assets, site
from tests.publish.printed import add_to_index, follow
from tests.publish.releases import CELL, contents, installed_by
from tests.publish.standin_github import TOKEN, standing_in_for_github
from tests.support.projects import Project as Checkout
from tests.support.released import COMMITS, RELEASED

pytestmark = pytest.mark.slow

PAGE = "whl/rocm6.4/demo-ext/index.html"


@pytest.fixture
def github(tmp_path, monkeypatch, project):
    monkeypatch.setattr(site, "POLL_SECONDS", 0)
    with standing_in_for_github(tmp_path / "github") as stand_in:
        for name, value in stand_in.variables.items():
            monkeypatch.setenv(name, value)
        project.configure(rocm=["6.4"], publish={"github": True})
        yield stand_in


@pytest.fixture
def prepare(project, github, monkeypatch):
    def push_tag_and_build(version="1.0", **details):
        github.push_tag(f"v{version}")
        monkeypatch.setenv("GITHUB_REF", f"refs/tags/v{version}")
        project.build(version, **details)

    push_tag_and_build()
    return push_tag_and_build


@pytest.fixture
def pauses(monkeypatch):
    slept = []
    monkeypatch.setattr(api, "time", SimpleNamespace(time=lambda: 1000, sleep=slept.append))
    return slept


def once(call_ends, answer):
    """A `before` that answers the first such call in GitHub's place."""
    answers = [answer]
    return lambda call: answers.pop()() if answers and call.endswith(call_ends) else None


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_two_immutable_releases_install_as_printed(project, github, prepare, tmp_path, installer):
    github.are_releases_immutable, github.page_size = True, 1
    add_to_index(tmp_path / "pypi", "demo_ext", "2.0", "no ROCm")
    printed = {"1.0": project.publish("--upload")}
    prepare("1.1")
    printed["1.1"] = project.publish("--upload")
    for version, text in printed.items():
        assert follow(installer, text, tmp_path / "pypi", tmp_path / version) == {
            f"demo_ext-{version}+rocm6.4"
        }
    assert [(each["tag_name"], each["draft"]) for each in github.releases] == [
        ("v1.1", False),
        ("v1.0", False),
    ]
    assert (
        f"demo-ext==1.0+rocm6.4 --extra-index-url {github.site}/whl/"
        in github.served["whl/index.html"].decode()
    )
    assert TOKEN not in "".join(printed.values())


def test_neither_a_dry_run_nor_a_rerun_writes(project, github, prepare):
    assert project.publish().count("would be published") == 2
    assert github.writes == []
    project.publish("--upload")
    github.calls.clear()
    assert project.publish("--upload").count("already there") == 2
    assert github.writes == []


@pytest.mark.parametrize("failing", range(11))
def test_after_a_failure_at_any_write_a_rerun_finishes(project, github, prepare, failing):
    github.are_releases_immutable = True
    github.before = lambda _: len(github.writes) > failing and (500, b"")
    assert "answered 500" in project.refused("--upload", status=3)
    github.before = lambda _: None
    project.publish("--upload")
    assert len(github.releases) == 1
    assert len(github.assets) == github.served[PAGE].count(b"<a ") == 2


def test_a_failed_upload_that_keeps_its_name_is_made_again(project, github, prepare):
    def leave_a_starter():
        github.add_asset(github.releases[0], project.wheel("cp39-rocm6.4").name, b"", "starter")
        return 502, b"Bad Gateway"

    starter = once("/assets", leave_a_starter)
    github.before = lambda call: call.startswith("POST") and starter(call)
    project.publish("--upload")
    assert [asset["state"] for asset in github.assets] == ["uploaded"] * 2


def test_the_users_draft_is_found_on_a_later_page_and_keeps_its_notes(project, github, prepare):
    draft = github.add_release("v1.0", draft=True, body="Our notes")
    github.add_asset(draft, project.wheel().name, b"from a run that failed")
    for number in range(120):
        github.add_release(f"v0.{number}")
    project.publish("--upload")
    assert (draft["draft"], draft["body"], len(github.releases)) == (False, "Our notes", 121)
    assert project.wheel().read_bytes() in [asset["content"] for asset in github.assets]


@pytest.mark.parametrize("has_digests", [True, False])
def test_a_published_file_is_never_replaced(project, github, prepare, has_digests):
    github.has_digests = has_digests
    release = github.add_release("v1.0")
    asset = github.add_asset(release, project.wheel().name, project.wheel().read_bytes()[::-1])
    assert "with other bytes" in project.refused("--upload")
    assert github.writes == []
    asset["content"] = project.wheel().read_bytes()
    project.publish("--upload")
    prepare(note=" rebuilt")
    assert "with other bytes" in project.refused("--upload")


def test_a_deleted_file_comes_back(project, github, prepare):
    project.publish("--upload")
    github.assets.pop()
    project.publish("--upload")
    assert len(github.assets) == 2


def test_a_link_to_a_deleted_release_is_named(project, github, prepare, monkeypatch):
    project.publish("--upload")
    github.assets.clear()
    github.push_tag("v1.0-wheels")
    monkeypatch.setenv("GITHUB_REF", "refs/tags/v1.0-wheels")
    assert "take the link out of rocm6.4/demo-ext/index.html" in project.refused("--upload")


def fill_the_release(github):
    release = github.add_release("v1.0")
    for number in range(999):
        github.add_asset(release, str(number), b"x")


@pytest.mark.parametrize(
    ("arrange", "cause"),
    [
        (lambda github: github.add_release("v1.0").update(immutable=True), "such as v1.0-wheels"),
        (fill_the_release, "over 1000 files"),
        (lambda github: setattr(github, "is_private", True), "is private"),
        (lambda github: github.pages.update(build_type="workflow"), "come from a workflow"),
        (lambda github: github.permissions.pop("pages"), "`pages: write`"),
        (lambda github: github.push("gh-pages", {PAGE: b"<p>Hello"}), "is not an index page"),
    ],
)
def test_what_cannot_work_is_refused_before_any_write(project, github, prepare, arrange, cause):
    arrange(github)
    assert cause in project.refused("--upload")
    assert github.writes == []


def test_wheels_that_no_release_can_hold_are_refused_without_a_token(project, github, monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN")
    project.build("1!1.0")
    assert "would replace the `!`" in project.refused()
    monkeypatch.setattr(assets, "SIZE_LIMIT", project.wheel().stat().st_size)
    assert "less than 2 GiB" in project.refused()
    assert github.calls == []


def test_without_a_token_a_dry_run_says_what_it_did_not_check(project, github, prepare, monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN")
    assert "Not checked: what GitHub (owner/project) holds" in project.publish()
    assert "GITHUB_TOKEN is not set" in project.refused("--upload", status=3)
    assert github.calls == []


def test_a_renamed_file_is_never_released(project, github, prepare):
    github.kept_in_names = "A-Za-z0-9._-"
    assert "to demo_ext-1.0.rocm6.4-" in project.refused("--upload")
    assert github.assets == []
    assert github.releases[0]["draft"]


def test_pages_that_are_off_stop_the_release_with_a_branch_to_choose(project, github, prepare):
    pages, github.pages = github.pages, None
    assert "GitHub Pages are off" in project.publish()
    assert "Settings > Pages" in project.refused("--upload")
    assert (list(github.files()), github.releases) == ([".nojekyll"], [])
    github.pages = pages
    project.publish("--upload")
    assert PAGE in github.served


def test_a_token_that_may_turns_pages_on(project, github, prepare):
    github.pages, github.permissions["administration"] = None, "write"
    project.publish("--upload")
    assert PAGE in github.served


def test_a_site_that_is_there_keeps_its_files(project, github, prepare):
    github.pages["source"] = {"branch": "site", "path": "/docs"}
    theirs = {"docs/index.md": b"# Manual", "docs/get/rocm/index.html": b"<p>Ours"}
    github.push("site", theirs)
    project.configure(rocm=["6.4"], publish={"github": {"folder": "/get/rocm/"}})
    assert f"{github.site}/get/rocm/rocwheel-install.html" in project.publish("--upload")
    assert theirs.items() < github.files("site").items()
    assert ".nojekyll" not in github.files("site")


@pytest.mark.parametrize("commit", COMMITS)
def test_a_released_index_on_the_branch_stays_whole(project, github, prepare, tmp_path, commit):
    github.push("gh-pages", {f"whl/{path}": it for path, it in contents(RELEASED / commit / "index").items()})
    project.publish("--upload")
    index = f"{github.site}/whl/rocm6.4/"
    assert installed_by("uv", "demo-ext==0.8", index, tmp_path / "target") == "0.8 cp39-rocm6.4"
    assert installed_by("uv", "demo-ext", index, tmp_path / "target") == f"1.0 {CELL}"
    assert b"demo-ext==0.9+rocm10.0" in github.served["whl/index.html"]


def test_a_release_that_comes_out_meanwhile_is_kept(project, github, prepare):
    project.publish("--upload")
    other_run = {PAGE: github.files()[PAGE].replace(b"1.0", b"0.9").replace(b"<body>", b"")}
    other_run[PAGE] = github.files()[PAGE].replace(b"</body>\n</html>", other_run[PAGE])
    prepare("1.1")
    github.before = once("PATCH /git/refs/heads/gh-pages", lambda: github.push("gh-pages", other_run))
    project.publish("--upload")
    assert github.served[PAGE].count(b"<a ") == 6


def test_a_protected_branch_is_reported_in_githubs_words(project, github, prepare):
    github.push("gh-pages", {"index.html": b"<p>Ours"})
    refusal = 422, {"message": "Protected branch update failed"}
    github.before = lambda call: call.startswith("PATCH /git/refs") and refusal
    assert "Protected branch update failed" in project.refused("--upload")


def test_a_failed_build_of_the_site_fails_the_run(project, github, prepare):
    github.does_the_build_fail = True
    assert "Page build failed" in project.refused("--upload")


@pytest.mark.parametrize("origin", ["git@github.com:owner/project.git", "https://github.com/owner/project"])
def test_outside_ci_git_names_the_repository_and_the_tag(project, github, monkeypatch, origin):
    monkeypatch.delenv("GITHUB_REPOSITORY")
    checkout = Checkout(project.folder).commit()
    checkout.git("tag", "nightly")
    checkout.git("tag", "release/1.0")
    for tag in ("nightly", "release/1.0"):
        github.push_tag(tag)
    project.build(commit=checkout.git("rev-parse", "HEAD"))
    assert "github: OWNER/NAME" in project.refused(status=2)
    checkout.git("remote", "add", "origin", origin)
    project.publish("--upload")
    assert [release["tag_name"] for release in github.releases] == ["release/1.0"]


def test_without_a_tag_the_built_commit_gets_none(project, github, monkeypatch):
    monkeypatch.setenv("GITHUB_REF", "refs/heads/main")
    github.push("gh-pages", {"index.html": b"<p>Ours"})
    site_before = github.refs["heads/gh-pages"]
    project.build("1.1.dev3")
    project.publish("--upload")
    [release] = github.releases
    assert release["prerelease"]
    assert github.refs["tags/wheels-demo-ext-1.1.dev3"] == site_before


@pytest.mark.parametrize(
    ("status", "headers", "pause"),
    [
        (403, {"Retry-After": "7"}, 7),
        (429, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1300"}, 301),
        (403, {"X-RateLimit-Remaining": "900", "X-RateLimit-Reset": "1300"}, 60),
    ],
)
def test_a_rate_limit_is_waited_out(project, github, prepare, pauses, status, headers, pause):
    limited = once("/assets", lambda: (status, {"message": "You have exceeded a rate limit."}, headers))
    github.before = lambda call: call.startswith("POST") and limited(call)
    project.publish("--upload")
    assert pauses == [pause]


def test_a_rate_limit_that_lasts_ends_the_run(project, github, prepare, pauses):
    github.before = lambda _: (429, {"message": "Slow down"})
    assert "rate limit" in project.refused("--upload", status=3)
    assert pauses == [60, 120, 240, 480]


def test_another_repository_is_reached_with_the_named_secret(project, github, prepare, monkeypatch):
    monkeypatch.setenv("GITHUB_REPOSITORY", "owner/sources")
    monkeypatch.setenv("GITHUB_TOKEN", "token-of-the-sources")
    monkeypatch.setenv("WHEELS", TOKEN)
    github_settings = {"repository": "owner/project", "token": "WHEELS"}
    project.configure(rocm=["6.4"], publish={"github": github_settings}, secrets={"WHEELS": {}})
    project.publish("--upload")
    assert github.releases[0]["tag_name"] == "wheels-demo-ext-1.0"


@pytest.mark.parametrize(
    "settings", ["project", "a/..", {"folder": "../x"}, {"folder": "_x"}, {"token": "T"}]
)
def test_mistakes_in_the_settings_are_named(project, github, settings):
    project.configure(publish={"github": settings})
    assert "rocwheel.yaml" in project.refused(status=2)
