"""What repair says of the libraries that it vendors, leaves out or cannot find."""

import json
import zipfile
from pathlib import Path

import pytest

from orchestrator.support.errors import WorkError
from tests.wheel.making import audit, found, members

LIBRARY = "pkg/_c.so"
LICENCES = "pkg-1.0.dist-info/licenses"


def linked_to(lab, *libraries):
    return lab.library(*libraries, *(f"-Wl,-rpath,{library.parent}" for library in libraries))


def installed(lab, path):
    path.parent.mkdir(parents=True)
    path.write_bytes(lab.stand_in(path.name).read_bytes())
    return path


def licences(result):
    return {path: text for path, text in members(result.wheel).items() if path.startswith(LICENCES)}


def test_all_missing_libraries_are_named_at_once(lab, repair):
    present = lab.stand_in("libpresent.so.1", lab.stand_in("libbehind.so.1"), lab.stand_in("libtheirs.so.1"))
    files = {
        LIBRARY: lab.needing("libfirst.so.1", "libsecond.so.2", "libamdhip64.so.6"),
        "pkg/other.so": linked_to(lab, present),
    }
    with pytest.raises(WorkError) as raised:
        repair(files, exclude=("libtheirs",))
    assert raised.value.cause.splitlines() == [
        "A library to be vendored needs libbehind.so.1, which is not on this machine.",
        "pkg/_c.so needs libfirst.so.1, which is not on this machine.",
        "pkg/_c.so needs libsecond.so.2, which is not on this machine.",
    ]
    assert "--exclude libbehind.so.1 --exclude libfirst.so.1 --exclude libsecond.so.2" in raised.value.hint


def test_a_program_is_made_executable_and_a_library_is_not(lab, repair):
    result = repair(
        {"pkg/worker": lab.library(source="int main(void) {}", shared=False), LIBRARY: lab.library()}
    )
    with zipfile.ZipFile(result.wheel) as archive:
        modes = [archive.getinfo(path).external_attr >> 16 & 0o777 for path in ("pkg/worker", LIBRARY)]
    assert modes == [0o755, 0o644]


def test_rdma_is_left_out_even_behind_a_vendored_library(lab, repair):
    verbs = lab.stand_in("libibverbs.so.1")
    transport = lab.stand_in("libtransport.so.1", verbs, f"-Wl,-rpath,{verbs.parent}")
    result = repair({LIBRARY: linked_to(lab, transport)})
    assert (result.left_out, len(result.grafted)) == (("libibverbs.so.1",), 1)
    assert found(audit(result.wheel)) == []


def test_a_second_openmp_runtime_is_named(lab, repair):
    files = {
        LIBRARY: linked_to(lab, lab.stand_in("libomp.so.5")),
        "pkg/other.so": lab.needing("libgomp.so.1"),
    }
    assert [finding.code for finding in repair(files, exclude=("libgomp",)).findings] == ["second-openmp"]


def test_a_debian_library_brings_its_licence_and_those_that_it_refers_to(lab, repair):
    result = repair({LIBRARY: lab.needing("libacl.so.1")})
    copyright_file = Path("/usr/share/doc/libacl1/copyright")
    assert licences(result)[f"{LICENCES}/libacl/copyright"] == copyright_file.read_bytes()
    assert any("LGPL" in path for path in licences(result))
    assert (result.warnings, found(audit(result.wheel))) == ((), [])


def test_a_conda_library_brings_its_licence(lab, repair, tmp_path):
    library = installed(lab, tmp_path / "env/lib/libfoo.so.1")
    record = {"name": "foo", "files": ["lib/libfoo.so.1"], "extracted_package_dir": str(tmp_path / "foo")}
    texts = {"env/conda-meta/foo.json": json.dumps(record), "foo/info/licenses/COPYING": "Free."}
    for path, text in texts.items():
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(text)
    assert licences(repair({LIBRARY: linked_to(lab, library)})) == {f"{LICENCES}/libfoo/COPYING": b"Free."}


def test_a_python_packages_library_brings_its_licence(lab, repair, tmp_path):
    library = installed(lab, tmp_path / "site-packages/foo/libfoo.so.1")
    info = tmp_path / "site-packages/foo-1.dist-info"
    info.mkdir()
    (info / "RECORD").write_text("foo/libfoo.so.1,,\nfoo-1.dist-info/LICENSE,,\nfoo-1.dist-info/RECORD,,\n")
    (info / "LICENSE").write_text("Free.")
    assert licences(repair({LIBRARY: linked_to(lab, library)})) == {f"{LICENCES}/libfoo/LICENSE": b"Free."}


def test_a_library_without_a_licence_is_named_until_the_project_adds_one(lab, repair):
    files = {LIBRARY: linked_to(lab, lab.stand_in("libfoo.so.1")), f"{LICENCES}/LICENSE": "Ours."}
    [warning] = repair(files).warnings
    assert "LICENSE.libfoo" in warning
    assert repair({**files, f"{LICENCES}/LICENSE.libfoo": "Free."}).warnings == ()
