"""Runs `init --no-probe` on a project, and loads the file that it writes."""

import json
from dataclasses import replace

from jsonschema import validate
from ruamel.yaml import YAML

from orchestrator.init import initialise
from orchestrator.init.options import InitOptions
from orchestrator.matrix.loading import load_plan

HIP = "#include <hip/hip_runtime.h>\n__global__ void k() {}\n"
CUDA = "#include <cuda_runtime.h>\n__global__ void k() {}\n"
TEST = "def test_it(): ...\n"


def planned(project, files=None, builder="portable", options=None):
    """The plan of the file that `init` writes, which must also pass the schema that it names."""
    path = project.write(files or {}).folder / "rocwheel.yaml"
    initialise(
        project.folder, path, builder, force=True, options=replace(options or InitOptions(), probes=False)
    )
    schema = path.read_text().splitlines()[0].removeprefix("# yaml-language-server: $schema=")
    validate(YAML(typ="safe").load(path), json.loads((project.folder / schema).read_text()))
    if "cibuildwheel" not in path.read_text():
        assert len(path.read_text().splitlines()) < 45
    assert str(project.folder.parent) not in path.read_text()
    return load_plan(path)


def settings(*arguments, **options):
    return planned(*arguments, **options).cells[0].settings
