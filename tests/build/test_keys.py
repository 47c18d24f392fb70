"""Changes each setting of the schema in turn, and holds the first step whose key moves to a table.

`build_cell` runs here with a stand-in for `cached`, which makes each key and runs no step.
"""

import copy
from contextlib import ExitStack

import pytest
import yaml

from orchestrator.build import tools
from orchestrator.build.compile import BuildFacts
from orchestrator.build.job import build_cell
from orchestrator.build.shards.exchange import Exchange
from orchestrator.build.workspace import Workspace
from orchestrator.cache import Cache
from orchestrator.cache.keys import changed_inputs, key_of
from orchestrator.cache.steps import Result, Steps
from orchestrator.environment.context import JobContext
from orchestrator.inputs.pyproject import BuildSystem
from orchestrator.inputs.source import read_source
from orchestrator.matrix.loading import load_plan
from orchestrator.matrix.model import sections_in
from orchestrator.matrix.schema import Document, fields_of
from orchestrator.sandbox.none import ProcessEngine
from orchestrator.sandbox.shell import Deadline
from orchestrator.support import files
from orchestrator.wheelhouse.folder import Wheelhouse
from orchestrator.wheelhouse.manifest import Manifest, Provenance, TorchRecord

STEPS = ["compile", "repair", "after", "audit", "smoke"]
SHA256, COMMIT = "1" * 64, "1" * 40
BASE = {
    "matrix": {"python": ["3.12"], "rocm": ["6.3"]},
    "project": "one",
    "gpu-targets": ["gfx942"],
    "builder": "portable",
    "hipify": {"root": "."},
    "torch": {"index": "https://example.invalid/whl", "token": "TOKEN"},
    "secrets": {"TOKEN": {"env": "TOKEN"}, "OTHER": {"env": "OTHER"}},
    "downloads": [{"url": "https://example.invalid/a.tar", "sha256": SHA256, "path": "a", "unpack": True}],
    "checkouts": [{"url": "https://example.invalid/b.git", "commit": COMMIT, "path": "b"}],
    "build": {"after": [{"run": "true"}], "before": [{"run": "true"}], "setup": [{"run": "true"}]},
    "audit": {"waive": [{"code": "too-large"}]},
}

# Each setting, another value for it, and the first step that then runs again.
CHANGES = {
    "matrix": ({"python": ["3.13"], "rocm": ["6.3"]}, "compile"),
    "overrides": ([{"when": {"python": "3.12"}, "build": {"env": {"A": "b"}}}], "compile"),
    "version": (1, None),
    # Without a container the name is part of the paths that a build sees.
    "name": ("other", "compile"),
    "project": ("two", "compile"),
    "gpu-targets": (["gfx90a"], "compile"),
    "builder": ("host", "compile"),
    "rocm-libraries": (["hipcub"], "compile"),
    "platform": ("manylinux_2_34_x86_64", "repair"),
    "local-version": ("other", "repair"),
    "patches": (["one.patch"], "compile"),
    "images": ("example.invalid/images", None),
    "secrets": ({"TOKEN": {}}, "compile"),
    "torch.version": ("2.9", "compile"),
    "torch.channel": ("nightly", "compile"),
    "torch.index": ("https://example.invalid/other", "compile"),
    "torch.find-links": ("https://example.invalid/page", "compile"),
    "torch.token": ("OTHER", "compile"),
    "torch.username": ("other", "compile"),
    "torch.pin": ("exact", "repair"),
    "hipify.root": ("src", "compile"),
    "hipify.include": (["src"], "compile"),
    "hipify.exclude": (["src"], "compile"),
    "hipify.extensions": ([".cu"], "compile"),
    "downloads.url": ("https://example.invalid/mirror/a.tar", None),
    "downloads.token": ("OTHER", None),
    "downloads.username": ("other", None),
    "downloads.sha256": ("2" * 64, "compile"),
    "downloads.path": ("c", "compile"),
    "downloads.unpack": (False, "compile"),
    "downloads.strip-components": (1, "compile"),
    "checkouts.url": ("https://example.invalid/mirror/b.git", None),
    "checkouts.token": ("OTHER", None),
    "checkouts.username": ("other", None),
    "checkouts.commit": ("2" * 40, "compile"),
    "checkouts.path": ("c", "compile"),
    "checkouts.submodules": (True, "compile"),
    "checkouts.take": ("part", "compile"),
    "checkouts.patches": ("one.patch", "compile"),
    "build.env": ({"A": "b"}, "compile"),
    "build.pass-env": (["PASSED"], "compile"),
    "build.requires": (["six"], "compile"),
    "build.conda": (["zlib"], "compile"),
    "build.setup": ("false", "compile"),
    "build.before": ("false", "compile"),
    "build.command": ("false", "compile"),
    "build.config-settings": ({"cmake.args": ["-DA=b"]}, "compile"),
    "build.precompile": (["vector"], "compile"),
    "build.after": ("false", "after"),
    "build.artifacts": (["*.txt"], "after"),
    "build.isolation": (False, "compile"),
    "build.container.network": ("none", "compile"),
    "build.container.ipc": ("host", "compile"),
    "build.container.shm-size": ("1g", "compile"),
    "build.container.capabilities": (["SYS_PTRACE"], "compile"),
    "build.container.seccomp": ("unconfined", "compile"),
    "build.container.devices": (["/dev/null"], "compile"),
    "build.container.mounts": (["/data"], "compile"),
    "build.runner": ("large", None),
    "build.timeout-minutes": (5, None),
    "build.alone": (True, None),
    "build.shards": (4, None),
    "repair.exclude": (["libfoo"], "repair"),
    "repair.name-suffix": ("rocm6", "repair"),
    "repair.python-tag": ("py3", "repair"),
    "repair.strip": (True, "repair"),
    "repair.compress": (True, "repair"),
    "audit.max-size": ("1 MB", "audit"),
    "audit.waive.code": ("missing-target", "audit"),
    "audit.waive.path": ("a/*", "audit"),
    "audit.waive.reason": ("why", "audit"),
    "smoke.imports": (["json"], "smoke"),
    "smoke.requires": (["six"], "smoke"),
    "smoke.dependencies": (False, "smoke"),
    "test": ({"command": "true"}, None),
    "ci": ({"branches": ["trunk"]}, None),
    "publish": ({"index": "site"}, None),
}
# What else a row needs to be a valid file. These go into both versions.
ALSO = {
    "torch.find-links": {"torch.index": None, "torch.find-links": "https://example.invalid/first"},
    "downloads.username": {"downloads.token": "TOKEN"},
    "checkouts.username": {"checkouts.token": "TOKEN"},
}


def settings_of(section, above=""):
    """The schema's keys, down to those that the table changes as a whole."""
    for name, field in fields_of(section).items():
        path = above + name
        inner = next(sections_in(field.annotation), None)
        if inner is None or path in CHANGES:
            yield path
        else:
            yield from settings_of(inner, f"{path}.")


def with_values(document, values):
    document = copy.deepcopy(document)
    for path, value in values.items():
        *above, last = path.split(".")
        table = document
        for name in above:
            table = table.setdefault(name, {})
            if isinstance(table, list):
                [table] = table
        table[last] = value
    return document


class AskedBuilder:
    """It stands in for a builder, whose real identity could take an image to find out."""

    def __init__(self, context, plan, choice, shared, log, **options):
        self.asked = [choice, shared.accelerator_version, shared.has_torch, shared.rocm_libraries]

    def identity(self):
        return self.asked


@pytest.fixture
def keys_of(tmp_path, monkeypatch):
    made = {}
    built_with = Provenance(torch=TorchRecord(version="2.9.1", source="index"))
    values = {
        "pyproject": tools.ProjectFacts(BuildSystem(), ()),
        "compile": BuildFacts(built_with, (), (), None, ()),
    }

    def only_the_key(_self, _step, inputs, _subject=""):
        made[inputs.step] = key_of(inputs)
        return Result(values.get(inputs.step), tmp_path / "kept", made[inputs.step].digest)

    monkeypatch.setattr(Steps, "cached", only_the_key)
    monkeypatch.setattr(tools, "builder_of", AskedBuilder)
    monkeypatch.setattr(tools, "resolved", lambda specs, *_, **__: specs)
    monkeypatch.setattr(Workspace, "pins", lambda _: "the same pins")
    monkeypatch.setattr(Workspace, "_run_before", lambda _: "the same files")
    monkeypatch.setenv("PASSED", "1")
    for name in ("one/pyproject.toml", "two/setup.py", "one.patch"):
        files.write_text(tmp_path / "sources" / name, "")
    files.write_text(tmp_path / "kept" / "a.whl", "")

    def keys(document):
        # The matrix file lies among the sources, as it usually does.
        path = tmp_path / "sources" / "rocwheel.yaml"
        path.write_text(yaml.safe_dump(document))
        plan = load_plan(path)
        [job], [cell] = plan.jobs_of("build"), plan.cells
        project = plan.path(job.shared.project)
        secrets = dict.fromkeys(job.secrets, "value")
        wheelhouse, deadline = Wheelhouse(tmp_path / "wheelhouse"), Deadline(1, "")
        with Cache(tmp_path / "cache") as cache, ExitStack() as cleanup:
            context = JobContext(
                plan, project, ProcessEngine(), cache, wheelhouse, deadline, secrets, cleanup=cleanup
            )
            source = read_source(project, [], path)
            exchange = Exchange(context, job.id, source.epoch, None, [])
            build_cell(cell, cell, tools.BuildTools(plan, job, context, source, Manifest(), exchange))
        return dict(made)

    return keys


def test_the_table_has_every_setting_of_the_schema():
    assert sorted(settings_of(Document)) == sorted(CHANGES)


@pytest.mark.parametrize("setting", CHANGES)
def test_a_setting_moves_the_keys_from_its_own_step_on(keys_of, setting):
    value, first = CHANGES[setting]
    base = with_values(BASE, ALSO.get(setting, {}))
    before, after = keys_of(base), keys_of(with_values(base, {setting: value}))
    moved = [name for name in STEPS if before[name].digest != after[name].digest]
    assert moved == (STEPS[STEPS.index(first) :] if first else [])


def test_a_key_says_which_input_changed(keys_of):
    before, after = keys_of(BASE), keys_of(with_values(BASE, {"gpu-targets": ["gfx90a"]}))
    assert changed_inputs(before["compile"].parts, after["compile"].parts) == ["settings: gpu_targets"]
