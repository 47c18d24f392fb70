"""Every matrix's output, and this repository's own files, before the real validators."""

import subprocess
import sys
import sysconfig
from itertools import pairwise
from pathlib import Path

import pytest
import yaml

from orchestrator.ci.generated import Generated
from orchestrator.ci.pins import read_pins
from orchestrator.ci.templating import template_folders
from orchestrator.matrix.loading import load_plan
from tests.ci.support import PUBLISHED, TESTED, Repository, generated, workflow_tools
from tests.support.tools import REPOSITORY, rocwheel

pytestmark = pytest.mark.slow

MATRICES = sorted((REPOSITORY / "matrices").glob("*.yaml"))
EVERY_SETTING = """
    builder: portable
    secrets: {TOKEN: , OTHER: {env: elsewhere}}
    build: {pass-env: [http_proxy, HTTP_PROXY, GITHUB_RUN_ID]}
    ci:
      pull-requests: {python: "!3.10"}
      branches: ["**", "!wip/**"]
      schedules: ["17 3 * * *"]
      cancel: all
      paths: [src, "**/*.hip", "!**.md", "it's $(odd)/`x`"]
      lfs: true
      retention-days: 7
      runners: {gpu: {group: gpus, labels: amd-gpu, pool: GPUs, demands: [a -equals b]}}
      github:
        test:
          permissions: {id_token: write}
          before:
            - {run: echo "$A", env: {A: "${{ secrets.A }}"}, continue-on-error: true, timeout-minutes: 3}
      azure:
        hosted-minutes: 60
        publish: {variable-groups: release}
        build:
          variable-groups: [shared, "3.10"]
          service-connection: My subscription
          before: [{bash: echo, continueOnError: true, timeoutInMinutes: 3}]
          after: [{task: CopyFiles@2, inputs: {TargetFolder: 3.10, OverWrite: true}, timeoutInMinutes: 3}]
      publish:
        tags: ["v[0-9]+", "!v0"]
        branches: nightly
        schedule: true
        manual: true
"""
ODD_TEXT = """
    matrix: {python: ["3.10", "3.11"], rocm: "7.2", mode: ["$(id) ${{x}}", "gfx90a:xnack-", "gfx90a:xnack+"]}
    gpu-targets: [gfx90a]
    test: {command: x}
    overrides:
      - {when: {mode: "*-"}, local-version: a}
      - {when: {mode: "*+"}, local-version: b}
    ci: {pull-requests: {python: "3.10", mode: "$(id)*"}}
"""
VARIANTS = {
    "every": (PUBLISHED, EVERY_SETTING),
    "approved": (PUBLISHED, EVERY_SETTING + "        environment: release\n"),
    "included": (PUBLISHED, EVERY_SETTING + "      includable: true\n"),
    "both": (PUBLISHED, EVERY_SETTING + "        environment: release\n      includable: true\n"),
    "sharded": (PUBLISHED, EVERY_SETTING.replace("build: {pass-env", "build: {shards: 3, pass-env")),
    "imaged": (TESTED, "publish: {pypi: true}\nci: {branches: release/*, paths: src}"),
    "released": (TESTED, "publish: {github: true}"),
    "registry": (TESTED, "images: {registry: ghcr.io/owner/builders, push: ci}"),
    "3.10": (PUBLISHED, "ci: {branches: [], tags: [], pull-requests: false, publish: {manual: true}}"),
    "it's $(odd): `x` ${{ y }}": (ODD_TEXT,),
}


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    root = tmp_path_factory.mktemp("output")
    for name, texts in VARIANTS.items():
        generated(root, *texts, matrix=f"{name}.yaml")
    for matrix in MATRICES:
        Generated(load_plan(matrix), root).write()
    Repository(root).write(".github/workflows/ci.yml", (REPOSITORY / ".github/workflows/ci.yml").read_text())
    return root


def passes(*command, files):
    assert len(files) > len(VARIANTS)
    done = subprocess.run([*command, *files], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr


def github_files(root):
    return sorted(root.glob(".github/workflows/*.yml"))


def test_actionlint_with_shellcheck(output):
    tools, labels = workflow_tools(), REPOSITORY / ".github/actionlint.yaml"
    options = ("-config-file", labels, "-shellcheck", tools / "shellcheck")
    passes(tools / "actionlint", *options, files=github_files(output))


def test_zizmor(output):
    zizmor = Path(sysconfig.get_path("scripts"), "zizmor")
    passes(zizmor, "--offline", "--strict-collection", files=github_files(output))


def test_githubs_schema(output):
    schema = ("--builtin-schema", "vendor.github-workflows")
    passes(sys.executable, "-m", "check_jsonschema", *schema, files=github_files(output))


def test_azures_schema(output):
    schema = ("--builtin-schema", "vendor.azure-pipelines")
    quirks = ("--data-transform", "azure-pipelines", "--regex-variant", "nonunicode")
    files = sorted(output.glob(".azure-pipelines/*.yml"))
    passes(sys.executable, "-m", "check_jsonschema", *schema, *quirks, files=files)


def test_azures_scripts_pass_shellcheck(output, tmp_path):
    scripts = {script for path in output.glob(".azure-pipelines/*") for script in _scripts(path)}
    for number, script in enumerate(scripts):
        (tmp_path / f"{number}.sh").write_text(script)
    passes(workflow_tools() / "shellcheck", "--shell=bash", files=list(tmp_path.iterdir()))


def _scripts(path):
    events = [event.value for event in yaml.parse(path.read_text()) if isinstance(event, yaml.ScalarEvent)]
    scripts = [text for key, text in pairwise(events) if key in ("bash", "inlineScript")]
    # Those words are also the values of `scriptType` and `scriptLocation`.
    return [text for text in scripts if text not in ("scriptLocation", "inlineScript")]


def test_this_repositorys_workflows_have_not_drifted():
    rocwheel("generate", "--check", "-m", "matrices/hipjpeg.yaml", cwd=REPOSITORY)


def test_the_plain_workflow_uses_the_same_pins():
    pins = read_pins(template_folders(None))
    lines = (REPOSITORY / ".github/workflows/ci.yml").read_text().splitlines()
    used = {line.partition("uses: ")[2] for line in lines if "uses: " in line}
    assert used == {pins.uses("actions/checkout"), pins.uses("astral-sh/setup-uv")}
