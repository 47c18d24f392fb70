"""Which builder `init` chooses. The registries, and the engines but Docker, are stand-ins on loopback."""

import hashlib
import json
import socket
import time

import pytest

from orchestrator.init import builder
from orchestrator.matrix.loading import load_plan
from tests.support.web_server import refusing, serving

MANIFEST_TYPE = "application/vnd.docker.distribution.manifest.list.v2+json"
MANIFEST = json.dumps({"schemaVersion": 2, "mediaType": MANIFEST_TYPE, "manifests": []}).encode()


def chosen(project, variables):
    done = project.run("init", "--no-probe", "--force", env=variables)
    return load_plan(project.folder / "rocwheel.yaml").cells[0].settings.builder.name, done.stderr


def test_without_an_engine_it_is_portable_and_says_so(tiny, no_engine):
    name, said = chosen(tiny, no_engine)
    assert name == "portable"
    assert "No container engine answers, so the builder is `portable`" in said


@pytest.mark.parametrize(("status", "expected"), [(200, "manylinux"), (500, "portable")])
def test_the_engine_is_asked_for_the_builders_base_image(tiny, tmp_path, status, expected):
    with serving(tmp_path / "engine") as engine:
        engine.intercept = lambda request: request.reply(
            status if "distribution" in request.path else 200,
            b'{"ApiVersion": "1.41", "message": "no such host"}',
        )
        name, said = chosen(tiny, {"DOCKER_HOST": engine.url.replace("http", "tcp")})
    assert name == expected
    assert f"so the builder is `{expected}`" in said
    assert "/manylinux_2_28_x86_64@sha256:" in engine.seen[-1][0]
    tiny.run("build", "--dry-run")


@pytest.mark.usefixtures("docker_client")
class TestThroughDocker:
    def choice_with(self, address):
        return builder.choose_builder(None, f"{address.removeprefix('http://')}/base:1").name

    def test_a_registry_that_answers(self, tmp_path):
        headers = {
            "Content-Type": MANIFEST_TYPE,
            "Docker-Content-Digest": f"sha256:{hashlib.sha256(MANIFEST).hexdigest()}",
        }
        with serving(tmp_path) as registry:
            registry.intercept = lambda request: request.reply(200, MANIFEST, headers)
            assert self.choice_with(registry.url) == "manylinux"

    def test_a_registry_that_refuses(self):
        with refusing() as address:
            assert self.choice_with(address) == "portable"

    def test_a_silent_registry_is_not_waited_for(self, monkeypatch):
        monkeypatch.setattr(builder, "_ANSWER_SECONDS", 0.2)
        with socket.create_server(("127.0.0.1", 0)) as silent:
            started = time.monotonic()
            assert self.choice_with(f"127.0.0.1:{silent.getsockname()[1]}") == "portable"
        # Docker's own limit for a handshake is ten seconds, and it tries twice.
        assert time.monotonic() - started < 10
