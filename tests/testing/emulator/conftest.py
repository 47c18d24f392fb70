import os

import pytest

from orchestrator.support import emulator_files
from tests.publish.conftest import project  # noqa: F401
from tests.sandbox.images.conftest import shell_image  # noqa: F401
from tests.testing.emulator.installing import STANDIN, add_program, install

REAL_EMULATOR = os.environ.get("ROCWHEEL_EMULATOR")


@pytest.fixture(autouse=True)
def _no_emulator_of_the_caller(monkeypatch):
    for name in ("ROCWHEEL_EMULATOR", "ROCM_PATH", "ROCM_HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def no_emulator():
    if emulator_files.in_rocm() or emulator_files.on_path():
        pytest.skip("needs a machine without rocjitsu")


@pytest.fixture(scope="session")
def standin(toolchain, tmp_path_factory):
    """A ROCm that has the stand-in, and a compiler too. Its path has a space in it."""
    root = install(tmp_path_factory.mktemp("standin") / "a rocm")
    add_program(root / "bin" / "hipcc", "")
    toolchain.run("cc", "-shared", "-fPIC", STANDIN / "library.c", "-ldl", "-o", root / "lib/librocjitsu.so")
    return root


@pytest.fixture
def with_standin(standin):
    return {"ROCWHEEL_EMULATOR": standin}


@pytest.fixture
def with_real_emulator():
    """No registry has it, so CI cannot have it either."""
    if not REAL_EMULATOR:
        pytest.skip("needs AMD's rocjitsu, named in ROCWHEEL_EMULATOR")
    return {"ROCWHEEL_EMULATOR": REAL_EMULATOR}
