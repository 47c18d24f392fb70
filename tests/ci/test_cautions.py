"""`generate` warns of what works on this machine, and is unlikely to work on a runner."""

import re

import pytest

from tests.ci.support import CELLS, PUBLISHED, TESTED, generated, repository

pytestmark = pytest.mark.slow

COMMIT = "0123456789" * 4
SSH_INSTALL = f"ci: {{install: 'git+ssh://git@example.invalid/rocwheel@{COMMIT}'"
OWN_RUNNERS = "ci: {runners: {cpu: own, gpu: own, publish: own}}\n"
INCLUDED = CELLS + "ci: {includable: true}\n"
MOUNT = "test: {command: x, gpu: optional, container: {mounts: '/data/images:/data'}}\n"


def checkout(url):
    return f"checkouts: {{url: '{url}', commit: '{COMMIT}'}}\n"


def warnings_of(capsys):
    return " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (CELLS, "which only this machine has"),
        (TESTED, "ci.runners.gpu"),
        (CELLS + "test: {command: x, gpu: emulated}", "no emulator on a hosted runner: ROCm 7.2 has none"),
        (CELLS + "publish: {pypi: true}", "does not know Azure Pipelines"),
        (CELLS + "publish: {github: true}", "Azure Pipelines has no token for GitHub"),
        (CELLS + "publish: {github: owner/wheels}", "only if the workflow lies there"),
        (INCLUDED + "publish: {github: true}", "must grant `contents: write` and `pages: write`"),
        (INCLUDED + "publish: {pypi: true}", "register rocwheel.yml with PyPI, not the caller"),
        (INCLUDED + "publish: {pypi: {attestations: true}}", "refuses an included workflow's attestations"),
        (CELLS + "ci: {github: {build: {before: [uses: some/action@v1]}}}", "not pinned by commit"),
        (CELLS + SSH_INSTALL + "}", "has no SSH key"),
        (CELLS + checkout("git@example.invalid:owner/other"), "has no SSH key"),
        (CELLS + checkout("ssh://example.invalid/other"), "has no SSH key"),
        (CELLS + checkout("../other"), "`checkouts` names ../other"),
        (CELLS + checkout("file:///srv/other") + OWN_RUNNERS, "`checkouts` names file:///srv/other"),
        (CELLS + MOUNT, "`container.mounts` names /data/images"),
        (CELLS + "build: {container: {mounts: '../data:/data'}}", "`container.mounts` names ../data"),
        (CELLS + "project: ../other", "`project` is ../other"),
        (PUBLISHED, "index to site, which is lost"),
        (PUBLISHED + OWN_RUNNERS, "index to site, which is lost"),
        (CELLS + "publish: {index: /srv/site}", "index to /srv/site, which is lost"),
        (CELLS + "torch: true", "5 to 6 GB.*promises 14 GB"),
        (CELLS + "builder: rocm/dev-almalinux-8:7.2-complete", "26 GB.*promises 10 GB"),
        (CELLS + "build: {timeout-minutes: 46}", "Azure ends build-rocm7.2 after 60 minutes"),
        (CELLS + "ci: {azure: {}, retention-days: 3}", "Azure ignores `ci.retention-days`"),
        (CELLS + "ci: {paths: scr/**}", r"scr/\*\* matches no file"),
        (CELLS + "images: {registry: ghcr.io/a/b, login: use $GITHUB_TOKEN}", "only if `secrets` names it"),
    ],
)
def test_what_is_unlikely_to_work_or_to_last_gets_a_warning(tmp_path, capsys, text, warning):
    generated(tmp_path, text)
    assert re.search(warning, warnings_of(capsys))


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (CELLS + SSH_INSTALL + ", runners: {cpu: own}}", "SSH key"),
        (CELLS + checkout("https://example.invalid/other"), "`checkouts`"),
        (CELLS + "test: {command: x, gpu: emulated, when: {rocm: '7.14'}}", "no emulator"),
        (CELLS + MOUNT + OWN_RUNNERS, "`container.mounts`"),
        (CELLS + "build: {container: {mounts: 'data:/data'}}", "`container.mounts`"),
        (INCLUDED + "publish: {pypi: {token: T}}\nsecrets: [T]", "trusted publishing"),
        (CELLS + "publish: {index: wheelhouse/index}", "is lost"),
        (CELLS + "publish: {index: /srv/site}\n" + OWN_RUNNERS, "is lost"),
        (CELLS + "publish: {index: 'https://example.invalid', copy: store}", "is lost"),
        (CELLS + "torch: true\nbuild: {runner: {labels: large, hosted: true}}", "GB"),
        (CELLS + "build: {timeout-minutes: 45}", "Azure ends"),
        (CELLS + "build: {timeout-minutes: 90}\nci: {azure: {hosted-minutes: 360}}", "Azure ends"),
        (CELLS + "ci: {paths: ['*.yaml', '!docs']}", "matches no file"),
    ],
)
def test_what_will_work_gets_none(tmp_path, capsys, text, warning):
    generated(tmp_path, text)
    assert warning not in warnings_of(capsys)


def test_a_mount_that_git_ignores_is_only_here(tmp_path, capsys):
    project = repository(tmp_path, CELLS, "build: {container: {mounts: 'data:/data'}}")
    project.write("data/big", "").write(".gitignore", "data/").generate()
    assert "`container.mounts` names data" in warnings_of(capsys)


def test_a_warning_is_given_once_for_all_jobs_and_services(tmp_path, capsys):
    generated(tmp_path, CELLS, checkout("../other"))
    assert warnings_of(capsys).count("`checkouts` names") == 1


def test_git_is_asked_about_a_path_once_for_all_jobs_and_services(tmp_path, monkeypatch):
    project = repository(tmp_path / "project", CELLS, "build: {container: {mounts: 'data:/data'}}")
    trace = tmp_path / "trace"
    monkeypatch.setenv("GIT_TRACE", str(trace))
    project.generate()
    asked = re.findall(r"git check-ignore -- (.*)", trace.read_text())
    assert sorted(asked) == [str(tmp_path / "project"), str(tmp_path / "project/data")]
