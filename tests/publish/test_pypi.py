"""`pypi: true`: PyPI's limits and attestations, with the real uv against stand-ins."""

import base64
import json
import shutil
import zipfile
from pathlib import Path
from random import Random

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from orchestrator.support import files
from tests.publish.releases import CELL
from tests.publish.standin_pypi import JSON_INDEX, standing_in_for_pypi

pytestmark = pytest.mark.slow


@pytest.fixture
def pypi(tmp_path, monkeypatch):
    with standing_in_for_pypi(tmp_path / "proxy", monkeypatch) as stand_in:
        yield stand_in


def use(project, secrets=None, **settings):
    project.configure(
        rocm=["6.4"], local_version=False, publish={"pypi": settings or True}, secrets=secrets or {}
    )
    project.build()


def test_a_release_older_than_14_days_takes_no_new_file(project, pypi):
    use(project)
    pypi.add("demo_ext-1.0.0.tar.gz", days_ago=14.1)
    assert "older than 14 days" in project.refused()


def test_a_younger_release_does_whatever_the_age_of_the_others(project, pypi):
    use(project)
    pypi.add("demo_ext-0.9.tar.gz", days_ago=400)
    pypi.add("demo_ext-1.0.tar.gz", days_ago=13.9)
    assert project.publish().count("would be published") == 2


def test_an_old_release_that_is_complete_can_be_published_again(project, pypi):
    use(project)
    pypi.add(project.wheel().name, days_ago=30, sha256=files.sha256_of(project.wheel()))
    assert "already there" in project.publish("--upload", "--only", CELL)


def test_a_name_in_use_shows_in_the_dry_run(project, pypi):
    use(project)
    pypi.add(project.wheel().name)
    assert "with other bytes" in project.refused()


def test_a_project_may_hold_10_gib_unless_its_limit_was_raised(project, pypi):
    use(project)
    pypi.add("demo_ext-0.9.tar.gz", size=10 * 2**30 - project.wheel().stat().st_size)
    assert "would be published" in project.publish("--only", CELL)
    assert "a project may hold 10.7 GB" in project.refused()
    use(project, **{"max-project-size": "20 GB"})
    assert "would be published" in project.publish()


@pytest.mark.parametrize(
    ("mebibytes", "random_mebibytes", "is_refused"), [(63, 0, False), (65, 0, True), (65, 2, False)]
)
def test_a_large_wheel_may_unpack_to_50_times_its_size(
    project, pypi, mebibytes, random_mebibytes, is_refused
):
    use(project)
    record = project.wheelhouse.read().record_of(CELL)
    wheel = Path(shutil.copy(project.wheel(), project.folder))
    with zipfile.ZipFile(wheel, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data", bytes(mebibytes << 20) + Random(0).randbytes(random_mebibytes << 20))
    record = record.model_copy(update={"sha256": files.sha256_of(wheel)})
    project.wheelhouse.commit(record, {record.path: wheel})
    if is_refused:
        assert "over 50 times its size" in project.refused()
    else:
        assert "would be published" in project.publish()


@pytest.mark.parametrize(
    "answer",
    [
        (503,),
        (200, b"[1", {"Content-Type": JSON_INDEX}),
        (200, b'{"files": [{"filename": 1}]}', {"Content-Type": JSON_INDEX}),
        (200, b'<a href="demo_ext-0.9.tar.gz">x</a>', {"Content-Type": "text/html"}),
    ],
    ids=["down", "cut", "odd", "html"],
)
def test_what_pypi_does_not_tell_is_named_as_not_checked(project, pypi, answer):
    use(project)
    pypi.index_answer = answer
    assert "Not checked:" in project.publish()


def test_trusted_publishing_sends_a_signed_statement_about_the_wheel(project, pypi):
    use(project)
    assert "with an attestation" in project.publish("--upload", "--only", CELL)
    [attestation] = pypi.attestations[project.wheel().name]
    statement = base64.b64decode(attestation["envelope"]["statement"])
    subject = {"name": project.wheel().name, "digest": {"sha256": files.sha256_of(project.wheel())}}
    assert json.loads(statement)["subject"] == [subject]
    certificate = base64.b64decode(attestation["verification_material"]["certificate"])
    signed = b"DSSEv1 28 application/vnd.in-toto+json %d %s" % (len(statement), statement)
    signature = base64.b64decode(attestation["envelope"]["signature"])
    key = x509.load_der_x509_certificate(certificate).public_key()
    key.verify(signature, signed, ec.ECDSA(hashes.SHA256()))


def test_a_wheel_that_cannot_be_signed_is_not_uploaded(project, pypi):
    use(project)
    pypi.is_sigstore_down = True
    assert "attestations: false" in project.refused("--upload", status=3)
    assert pypi.files == []


@pytest.mark.parametrize("reason", ["the matrix", "uv's variable", "a token", "an included workflow"])
def test_nothing_is_signed_where_that_is_not_wanted_or_possible(project, pypi, monkeypatch, reason):
    if reason == "the matrix":
        use(project, attestations=False)
    elif reason == "an included workflow":
        project.configure(rocm=["6.4"], local_version=False, publish={"pypi": True}, ci={"includable": True})
        project.build()
    elif reason == "a token":
        monkeypatch.setenv("TOKEN", "an-upload-token")
        use(project, {"TOKEN": {"stages": "publish"}}, token="TOKEN")
    else:
        monkeypatch.setenv("UV_PUBLISH_NO_ATTESTATIONS", "1")
        use(project)
    project.publish("--upload", "--only", CELL)
    assert len(pypi.files) == 1
    assert pypi.attestations == {}


def test_attestations_with_a_token_are_a_mistake_in_the_matrix(project):
    project.configure(secrets={"TOKEN": {}}, publish={"pypi": {"token": "TOKEN", "attestations": True}})
    assert "need trusted publishing" in project.refused(status=2)
