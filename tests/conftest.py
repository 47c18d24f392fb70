import docker
import pytest
from hypothesis import HealthCheck, settings

from tests.support.tools import lacking

pytest_plugins = ["tests.support.toolchain", "tests.support.projects"]

# Whatever uses one of these needs a toolchain or an engine.
SLOW_FIXTURES = {
    "toolchain",
    "rocm_with_clang_22",
    "_built_once",
    "tiny",
    "hipjpeg_wheel",
    "docker_client",
    "engine",
}

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def docker_client():
    try:
        client = docker.from_env()
        client.ping()
    except (docker.errors.DockerException, OSError):
        lacking("a Docker engine")
    yield client
    client.close()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")
