import sys

import pytest

from benchmarks.published import pip_command
from orchestrator.support.errors import InputError
from orchestrator.wheel.formats.metadata import rocm_in
from orchestrator.wheel.importable import dependencies_of
from orchestrator.wheel.repair.steps import RepairOptions, repair_wheel
from tests.wheel.making import audit, found, make_wheel, members, run

PURE = "py3-none-any"


@pytest.fixture
def relabel(tmp_path):
    def relabelled(name="pkg-1.0", metadata="", files=None, **options):
        wheel = make_wheel(tmp_path, files or {"pkg/__init__.py": ""}, name, PURE, metadata)
        once = repair_wheel(wheel, tmp_path / "once", RepairOptions(**options)).wheel
        twice = repair_wheel(once, tmp_path / "twice", RepairOptions(**options)).wheel
        assert (twice.name, twice.read_bytes()) == (once.name, once.read_bytes())
        assert found(audit(once)) == []
        return once

    return relabelled


def metadata_of(wheel):
    return next(text for path, text in members(wheel).items() if path.endswith("/METADATA")).decode()


@pytest.mark.parametrize(
    ("own", "label", "expected"),
    [
        ("1.0", "rocm7.2", "1.0+rocm7.2"),
        ("1!1.0.dev3", "+ROCm7.2-Profiling", "1!1.0.dev3+rocm7.2.profiling"),
        ("1.0+g1a2b3c.d20260101", "rocm7.2", "1.0+rocm7.2.g1a2b3c.d20260101"),
        ("1.0+g1a2b3c", None, "1.0+g1a2b3c"),
        ("1.0+g1a2b3c.rocm7.2", "rocm7.2", "1.0+g1a2b3c.rocm7.2"),
        ("1.0+rocm7.2.g1a2b3c", "rocm7.2.profiling", "1.0+rocm7.2.profiling.g1a2b3c"),
        ("1.0+rocm7.2.1", "rocm7.2", "1.0+rocm7.2.1"),
    ],
)
def test_the_projects_own_local_version_is_neither_lost_nor_doubled(relabel, own, label, expected):
    assert relabel(f"pkg-{own}", local_version=label).name == f"pkg-{expected}-{PURE}.whl"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("pkg-1.0+rocm6.4", {"local_version": "rocm7.2"}),
        ("pkg-1.0+rocm7.1", {"local_version": "rocm7.14"}),
        ("pkg-1.0", {"local_version": "rocm 7/2"}),
        ("pkg-1.0", {"name_suffix": "../x"}),
    ],
)
def test_labels_that_are_refused(relabel, name, options):
    with pytest.raises(InputError):
        relabel(name, **options)


@pytest.mark.slow
def test_pip_installs_the_new_name_with_its_data(relabel, tmp_path):
    body = "\nVersion: in the description\r\nünchanged"
    wheel = relabel(
        "My.Pkg-1.0",
        f"Provides-Extra: all\nRequires-Dist: my-pkg[gpu]; extra == 'all'\n{body}",
        {"pkg/__init__.py": "", "My.Pkg-1.0.data/scripts/tool": "#!python\n"},
        name_suffix="rocm7",
        local_version="rocm7.2",
    )
    assert wheel.name == f"my_pkg_rocm7-1.0+rocm7.2-{PURE}.whl"
    assert "Requires-Dist: My.Pkg-rocm7[gpu]; extra == 'all'\n" in metadata_of(wheel)
    assert metadata_of(wheel).endswith(body)
    site = tmp_path / "site"
    run(*pip_command(), "install", "--no-index", "-f", wheel.parent, "-t", site, "my-pkg-rocm7==1.0+rocm7.2")
    code = "import importlib.metadata as m; print(m.version('my-pkg-rocm7'))"
    assert run(sys.executable, "-c", code, cwd=site) == "1.0+rocm7.2\n"
    assert (site / "bin/tool").exists()


def test_a_wheel_that_was_only_renamed_comes_out_whole(tmp_path):
    wheel = make_wheel(tmp_path, {}, tag=PURE).rename(tmp_path / f"pkg-1.0+rocm7.2-{PURE}.whl")
    assert found(audit(repair_wheel(wheel, tmp_path / "out", RepairOptions()).wheel)) == []
    with pytest.raises(InputError, match="holds 'pkg'"):
        repair_wheel(wheel.rename(tmp_path / f"pkg-2.0-{PURE}.whl"), tmp_path / "out", RepairOptions())


@pytest.mark.parametrize(
    ("own", "is_added"),
    [
        ("numpy>=2", True),
        ("torch", True),
        ("torchvision>=0.20", True),
        ("torch; python_version >= '3.10'", True),
        ("torch>=2; extra == 'test'", True),
        ("Torch (>=2.4)", True),
        ("torch~=2.4", True),
        ("torch==2.*", True),
        ("Torch (==2.9.1)", False),
        ("torch == 2.9.*", False),
    ],
)
def test_a_requirement_is_added_unless_the_wheel_pins_that_project(relabel, own, is_added):
    text = metadata_of(relabel(metadata=f"Requires-Dist: {own}\n\nAbout.", requires_dist=("torch==2.9.*",)))
    assert text.endswith(f"Requires-Dist: {own}\n" + "Requires-Dist: torch==2.9.*\n" * is_added + "\nAbout.")


@pytest.mark.parametrize(
    ("label", "rocm"),
    [
        ("rocm7.14", "7.14"),
        ("rocm10.0.profiling", "10.0"),
        ("rocm72", "7.2"),
        ("rocm641", "6"),
        ("rocm7.1a2b", "7"),
        ("cupy_rocm_7_0", "7.0"),
        ("jax_rocm10_plugin", "10"),
        ("rocm", None),
        ("microcm7", None),
    ],
)
def test_the_rocm_that_a_label_names(label, rocm):
    assert rocm_in(label) == rocm


@pytest.mark.parametrize(
    ("marker", "dependencies"),
    [
        ('extra == "all"', ()),
        ('os_name == "posix" and extra == "all"', ()),
        ('os_name == "posix" or extra == "all"', ('six; os_name == "posix" or os_name == ""',)),
        ('python_version < "3"', ('six; python_version < "3"',)),
    ],
)
def test_a_plain_install_brings_what_no_extra_has_to_ask_for(tmp_path, marker, dependencies):
    wheel = make_wheel(tmp_path, {"pkg/__init__.py": ""}, "pkg-1.0", PURE, f"Requires-Dist: six; {marker}\n")
    assert dependencies_of(wheel) == dependencies
