"""What only GitHub has: merge queues, schedules in forks, its registry, and queues for a job."""

import json
import re

import pytest

from tests.ci.github import run_on_github
from tests.ci.services import PUSH, Event, tag
from tests.ci.support import BUILD, ONE_CELL, PUBLISHED, TEST, TESTED, generated, step_named

GHCR = "registry: ghcr.io/owner/builders"


@pytest.mark.slow
def test_a_merge_queue_runs_every_job_and_publishes_nothing(tmp_path):
    text = ONE_CELL + "test: {command: x}\npublish: {pypi: true}\nci: {publish: {branches: '**'}}"
    event = Event("merge_group", "refs/heads/gh-readonly-queue/main/pr-1")
    outcome = run_on_github(generated(tmp_path / "project", text).commit(), event, tmp_path / "run")
    assert outcome.passed, outcome.log
    assert set(outcome.calls) == {BUILD, TEST}


@pytest.mark.slow
@pytest.mark.parametrize(("setting", "jobs"), [("false", set()), ("true", {BUILD, "publish"})])
def test_a_schedule_in_a_fork_runs_only_on_request(tmp_path, setting, jobs):
    ci = f"""
    ci:
      schedules: "0 3 * * *"
      publish: {{schedule: true}}
      github: {{schedules-in-forks: {setting}}}
    """
    project = generated(tmp_path / "project", ONE_CELL, "publish: {pypi: true}\n", ci).commit()
    outcome = run_on_github(project, Event("schedule", fork=True), tmp_path / "run")
    assert outcome.passed, outcome.log
    assert set(outcome.calls) == jobs


def test_releases_wait_in_line(tmp_path):
    expression = generated(tmp_path, PUBLISHED).github["jobs"]["publish"]["concurrency"]
    form, group = re.fullmatch(r"\$\{\{ fromJSON\(format\('(.*)', '(.*)'\)\) \}\}", expression).groups()
    assert json.loads(form.format(group)) == {"group": "rocwheel-publish", "queue": "max"}


@pytest.mark.parametrize(
    ("text", "permissions"),
    [
        ("publish: {github: true}", {"contents": "write", "pages": "write"}),
        ("publish: {github: {token: WHEELS}}\nsecrets: {WHEELS: {stages: publish}}", {"contents": "read"}),
    ],
)
def test_only_a_job_that_releases_with_its_own_token_may_write(tmp_path, text, permissions):
    *others, publish, _ = generated(tmp_path, TESTED, text).github["jobs"].values()
    assert publish["permissions"] == permissions
    assert ("github.token" in str(publish)) == ("pages" in permissions)
    assert all(job["permissions"] == {"contents": "read"} for job in others)
    assert "github.token" not in str(others)


@pytest.mark.slow
def test_the_publish_job_gets_the_token_and_the_address_of_the_api(tmp_path):
    project = generated(tmp_path / "project", ONE_CELL, "publish: {github: true}").commit()
    outcome = run_on_github(project, tag("v1"), tmp_path / "run")
    assert outcome.passed, outcome.log
    variables = outcome.calls["publish"]["env"]
    assert (variables["GITHUB_TOKEN"], variables["GITHUB_API_URL"]) == ("stand-in", "http://127.0.0.1:0")


def test_artifacts_are_kept_as_long_as_asked(tmp_path):
    *jobs, _ = generated(tmp_path, PUBLISHED, "ci: {retention-days: 3}").github["jobs"].values()
    assert {job["steps"][-1]["with"]["retention-days"] for job in jobs} == {3}


def test_the_run_step_ends_before_a_hosted_job_does(tmp_path):
    job = generated(tmp_path, ONE_CELL).github["jobs"]["build-cp312-rocm7_2"]
    assert job["timeout-minutes"] == 360
    assert step_named("Build", job)["timeout-minutes"] == 345


@pytest.mark.parametrize(
    ("text", "access", "logs_in"),
    [
        (f"images: {{{GHCR}, push: ci}}", "write", True),
        (f"images: {{{GHCR}}}", "read", True),
        (f"images: {{{GHCR}}}\nci: {{includable: true}}", None, False),
        (f"images: {{{GHCR}, push: ci}}\nbuild: {{runner: own}}", None, False),
        (f"images: {{{GHCR}, push: ci, login: use $OTHER_TOKEN}}", None, False),
        (f"images: {{{GHCR}, push: ci, login: use $GITHUB_TOKEN}}\nsecrets: [GITHUB_TOKEN]", "write", False),
        ("images: {registry: example.invalid/builders, push: ci}", None, False),
    ],
)
def test_the_permission_for_githubs_registry(tmp_path, text, access, logs_in):
    job = generated(tmp_path, ONE_CELL, text).github["jobs"]["build-cp312-rocm7_2"]
    assert job["permissions"].get("packages") == access
    assert ("docker login" in str(job)) == logs_in


@pytest.mark.slow
def test_the_job_logs_in_with_the_runs_own_token(tmp_path):
    project = generated(tmp_path / "project", ONE_CELL, f"images: {{{GHCR}, push: ci}}").commit()
    outcome = run_on_github(project, PUSH, tmp_path / "run")
    assert outcome.passed, outcome.log
    login = (outcome.folder / "docker.log").read_text()
    assert re.fullmatch(r"login ghcr\.io --username \S+ --password-stdin stand-in\n", login)
    assert "ROCWHEEL_IMAGE_CACHE" not in outcome.calls[BUILD]["env"]
