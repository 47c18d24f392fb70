import shutil
import sys
import venv

import pytest

from orchestrator.doctor.wheel import examine_for
from tests.gpu.standin_host import GFX942, StandInHost
from tests.wheel.conftest import lab  # noqa: F401


class Machine(StandInHost):
    """A stand-in machine with a real Python environment."""

    def __init__(self, folder, monkeypatch, *gpus):
        super().__init__(folder / "a host", *gpus)
        monkeypatch.setenv("ROCWHEEL_HOST_ROOT", str(self.root))
        self.environment = folder / "my env"
        venv.create(self.environment, symlinks=True)
        self.site = self.environment / "lib" / "python{}.{}".format(*sys.version_info) / "site-packages"

    def install_real_rocm(self, toolchain):
        self.path("/opt").mkdir()
        self.path("/opt/rocm").symlink_to(toolchain.rocm)

    def install(self, library, folder="/opt/rocm/lib", release=None):
        self.path(folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(library, self.path(folder))
        if release:
            self.write(f"{folder.rpartition('/')[0]}/.info/version", f"{release}.0-42\n")

    def said(self, wheel, status="problem"):
        """What the checks of that status say, by their names."""
        found = {}
        for check in examine_for(wheel, str(self.environment)):
            assert check.fix or check.status != "problem"
            if check.status == status:
                found[check.name] = f"{found.get(check.name, '')}{check.detail} {check.fix} "
        return found


@pytest.fixture
def machine_with(tmp_path, monkeypatch):
    masks = (f"{runtime}_VISIBLE_DEVICES" for runtime in ("ROCR", "HIP", "CUDA"))
    for name in (
        *masks,
        "ROCM_PATH",
        "LD_LIBRARY_PATH",
        "HSA_XNACK",
        "HSA_OVERRIDE_GFX_VERSION",
        "PYTHONPATH",
    ):
        monkeypatch.delenv(name, raising=False)
    return lambda *gpus: Machine(tmp_path, monkeypatch, *gpus)


@pytest.fixture
def machine(machine_with):
    return machine_with(GFX942)
