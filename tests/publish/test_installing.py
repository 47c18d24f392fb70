"""The printed commands get the ROCm wheel, whatever PyPI has."""

import pytest

from orchestrator.publish import facts
from tests.publish.printed import add_to_index, commands_in, follow
from tests.publish.releases import CELL, TAG

pytestmark = pytest.mark.slow
each_installer = pytest.mark.parametrize("installer", ["pip", "uv"])


@pytest.fixture
def pypi(tmp_path):
    """It has the project in a higher version, and in the same one with a tag that installers prefer."""
    add_to_index(tmp_path / "pypi", "demo_ext", "2.0", "no ROCm")
    add_to_index(tmp_path / "pypi", "demo_ext", "1.0", "no ROCm", tags=f"{TAG}-{TAG}-manylinux_2_28_x86_64")
    return tmp_path / "pypi"


@each_installer
def test_a_higher_version_on_pypi_loses_and_dependencies_come_from_there(project, pypi, tmp_path, installer):
    add_to_index(pypi, "helper", "3", "")
    project.configure(rocm=["6.4"], publish={"index": "it's a $site"})
    project.build(fields="Requires-Dist: helper\n")
    installed = follow(installer, project.publish("--upload"), pypi, tmp_path / "user")
    assert installed == {"demo_ext-1.0+rocm6.4", "helper-3"}


@each_installer
def test_without_a_label_the_same_version_on_pypi_loses_too(project, pypi, tmp_path, installer):
    project.configure(rocm=["6.4"], local_version=False, publish={"index": "site"})
    project.build()
    follow(installer, project.publish("--upload"), pypi, tmp_path / "user")
    [module] = (tmp_path / "user").rglob("demo.py")
    assert module.read_text() == f"1.0 {CELL}"


@each_installer
def test_torch_comes_from_its_rocm_index(project, pypi, tmp_path, monkeypatch, installer):
    torch_index = tmp_path / "pytorch/rocm6.4"
    monkeypatch.setattr(facts, "PYTORCH_INDEXES", torch_index.parent.as_uri())
    add_to_index(torch_index, "torch", "2.9.0+rocm6.4", "", "Requires-Dist: triton-rocm==3\n")
    add_to_index(torch_index, "triton_rocm", "3", "")
    add_to_index(pypi, "torch", "2.9.1", "")
    packages = ["torch==2.9.0+rocm6.4", "triton-rocm==3"]
    torch = {"version": "2.9.0+rocm6.4", "source": torch_index.as_uri(), "hip": "6.4", "packages": packages}
    project.configure(rocm=["6.4"], publish={"index": "site"})
    project.build(fields="Requires-Dist: torch==2.9.*\n", torch=torch)
    installed = follow(installer, project.publish("--upload"), pypi, tmp_path / "user")
    assert installed == {"demo_ext-1.0+rocm6.4", "torch-2.9.0+rocm6.4", "triton_rocm-3"}


def test_another_source_of_torch_stays_private(project):
    project.build(torch={"version": "2.9.0+rocm6.4", "source": "https://inside.example/whl", "hip": "6.4"})
    printed = project.publish("--upload")
    assert "It needs torch 2.9.0+rocm6.4" in printed
    assert len(commands_in(printed)) == 2
    for text in (printed, *(page.read_text() for page in project.index.rglob("*.html"))):
        assert "inside.example" not in text
