import itertools
import shutil

import pytest

from orchestrator.build.smoke.absent_modules import absent_modules
from orchestrator.build.smoke.contents import Contents
from orchestrator.build.smoke.install import Installation
from orchestrator.build.smoke.judge import Judge
from orchestrator.build.smoke.probe import Probe
from orchestrator.build.smoke.trial import Trial
from orchestrator.sandbox.base import Mount, SandboxSpec
from orchestrator.sandbox.none import ProcessEngine
from orchestrator.sandbox.shell import Deadline, Shell
from orchestrator.support.errors import WorkError
from orchestrator.support.logs import Log
from orchestrator.support.resources import PACKAGE
from orchestrator.wheel.importable import modules_to_import
from orchestrator.wheel.repair.steps import RepairOptions, repair_wheel
from tests.wheel.conftest import lab
from tests.wheel.making import PLATFORM, audit, make_wheel
from tests.wheel.repair.installing import Environment

__all__ = ["lab"]


@pytest.fixture
def rocm(lab, tmp_path):
    """A stand-in for ROCm 6.3's runtime: HIP's soname, and no math library."""
    folder = tmp_path / "rocm"
    (folder / "lib").mkdir(parents=True)
    shutil.copy(lab.stand_in("libamdhip64.so.6"), folder / "lib")
    return folder


@pytest.fixture
def smoke(rocm, tmp_path):
    """Installs a wheel of these files and tries it, as a build's last step does, and returns the record.

    `beside` has the files of further wheels, by their names.
    """
    numbers = itertools.count()

    def run(
        files, *, beside=None, repair=False, imports=None, excluded=(), lacks_dependencies=False, env=None
    ):
        folder = tmp_path / "scratch" / f"smoke{next(numbers)}"
        wheel = make_wheel(folder / "dist", {"pkg/__init__.py": "", **files})
        if repair:
            options = RepairOptions(plat=PLATFORM, exclude=excluded)
            repair_wheel(wheel, folder / "repaired", options)
            [wheel] = (folder / "repaired").glob("*.whl")
        others = [make_wheel(folder / "dist", each, f"{name}-1.0") for name, each in (beside or {}).items()]
        installed = Environment(folder / "env", wheel, *others)
        report = audit(wheel).to_json()
        has_torch = (installed.site / "torch").exists()
        installation = Installation(folder / "env", installed.site, has_torch, lacks_dependencies)
        judge = Judge(wheel, installation, "rocm", "6.3", excluded, tuple(report["requires"]), str(rocm))
        if imports is None:
            imports = modules_to_import(wheel)

        mounts = (Mount(folder, "/work"), Mount(PACKAGE / "build/smoke/inside", "/inside"))
        with ProcessEngine().open(SandboxSpec(None, mounts)) as sandbox:
            variables = {"ROCM_PATH": str(rocm), **(env or {})}
            shell = Shell(sandbox, variables, folder, Log(tmp_path / "smoke.log"), Deadline(10, ""))
            script = PACKAGE / "build/smoke/inside" / "smoke_probe.py"
            probe = Probe(shell, installed.bin / "python", script, folder, (str(rocm / "lib"),))
            probe.link_rocm_into(installed.site)
            return Trial(
                Contents(report, imports, absent_modules(wheel)), probe, judge, folder.parent, folder
            ).run()

    return run


@pytest.fixture
def failure(smoke):
    def run(files, **options):
        with pytest.raises(WorkError) as raised:
            smoke(files, **options)
        return raised.value

    return run
