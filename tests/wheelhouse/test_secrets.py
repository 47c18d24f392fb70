"""No secret is readable in a kept file or in a wheel."""

import shutil

import pytest

from orchestrator.support import redact
from orchestrator.wheelhouse import secrets
from orchestrator.wheelhouse.artifacts import keep_artifacts

TOKEN = "made0up1Qx7Lm2Vr9Tz4Kc8Wb3Ny6Hd5Gf0Js1Pé"
STARS = b"*" * len(TOKEN.encode())


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.setattr(redact, "_secrets", [])
    monkeypatch.setattr(redact, "_quoted_forms", [])
    redact.register(TOKEN)
    redact.register("main")
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def kept_of(out):
    target = out.with_name("kept")
    keep_artifacts(["*"], {}, out, target)
    return {path.name: path.read_bytes() for path in target.glob("*")}


def test_only_the_secrets_bytes_change(out, monkeypatch):
    monkeypatch.setattr(secrets, "_CHUNK", 64)
    contents = {
        "report.xml": b"\xff ssh://git@host/ \r\n" * 3 + b"." * 50 + b"%s\r\n",
        "program": b"\x7fELF\0main\0%s\0",
    }
    for name, content in contents.items():
        (out / name).write_bytes(content % TOKEN.encode())
    assert kept_of(out) == {name: content % STARS for name, content in contents.items()}


def test_a_files_name_is_masked(out):
    (out / f"test_login[{TOKEN}].png").touch()
    assert list(kept_of(out)) == ["test_login[***].png"]


@pytest.mark.parametrize("kind", ["zip", "gztar", "bztar", "xztar"])
def test_an_archive_is_kept_only_without_a_secret(out, tmp_path, capsys, kind):
    (tmp_path / "logs").mkdir()
    for name, text in (("harmless", "200"), ("leaking", f"401 for {TOKEN}")):
        (tmp_path / "logs" / "a.log").write_text(text)
        shutil.make_archive(out / name, kind, tmp_path / "logs")
    (out / "damaged.gz").write_text("no archive")
    assert kept_of(out) == {path.name: path.read_bytes() for path in out.glob("[hd]*")}
    assert "is not kept" in capsys.readouterr().err


def test_a_wheel_that_holds_a_secret_is_not_kept(tiny):
    tiny.matrix(secrets=["TOKEN"], build={"before": "echo \"TOKEN = '$TOKEN'\" > tiny/built.py"})
    assert "tiny/built.py in tiny-1.0" in tiny.build(env={"TOKEN": TOKEN}, status=1).stderr
    assert not tiny.wheels
