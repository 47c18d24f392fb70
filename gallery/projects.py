"""The gallery's projects, and laying one out as its maintainer would have it."""

import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

from orchestrator.cache import Cache
from orchestrator.cache.download import download
from orchestrator.matrix.loading import load_plan
from orchestrator.support import files
from orchestrator.support.errors import MachineError
from tests.support.torch_stand_in import torch_stand_in

GALLERY = Path(__file__).parent
TORCH_STAND_IN = "../torch-stand-in"
"""Where a project finds the stand-in for ROCm's torch, from its own folder."""


@dataclass(frozen=True)
class Project:
    name: str
    version: str
    sha256: str

    def lay_out(self, folder: Path, cache: Cache) -> None:
        """Replaces `folder` with the sdist's files."""
        files.remove(folder)
        with cache.scratch() as scratch:
            shutil.unpack_archive(self._sdist(cache), scratch)
            [top] = scratch.iterdir()
            shutil.move(top, folder)
        if self.has_torch:
            files.remove(folder / TORCH_STAND_IN)
            (folder / TORCH_STAND_IN).symlink_to(torch_stand_in(cache))

    @property
    def has_torch(self) -> bool:
        return load_plan(GALLERY / self.name / "rocwheel.yaml").cells[0].settings.torch is not None

    @property
    def has_tests(self) -> bool:
        return (GALLERY / self.name / "test_wheel.py").exists()

    def add_own_files(self, folder: Path) -> None:
        """The matrix file, and the tests and patches that it names."""
        shutil.copytree(GALLERY / self.name, folder, dirs_exist_ok=True)

    @property
    def init_options(self) -> list[str]:
        """They ask `init` for the first wheel of the gallery's own matrix, and say only where torch is."""
        cell = load_plan(GALLERY / self.name / "rocwheel.yaml").cells[0]
        options = ["--builder", "portable", "--python", cell.python]
        if cell.settings.gpu_targets:
            options += ["--gpu-targets", ",".join(cell.settings.gpu_targets)]
        if self.has_torch:
            options += ["--torch", TORCH_STAND_IN]
        return options

    def _sdist(self, cache: Cache) -> Path:
        def fill(folder: Path) -> None:
            download(self._address(), self.sha256, folder / "sdist.tar.gz", lambda *_: None)

        return cache.entry("packages", f"{self.name}-{self.sha256[:20]}", fill) / "sdist.tar.gz"

    def _address(self) -> str:
        """Asks uv, which follows the user's index settings."""
        with tempfile.TemporaryDirectory() as folder:
            # Told the metadata, uv does not run the project's build to learn it.
            metadata = f'[[dependency-metadata]]\nname = "{self.name}"\nversion = "{self.version}"\n'
            Path(folder, "uv.toml").write_text(metadata)
            done = subprocess.run(
                [sys.executable, "-m", "uv", "pip", "compile", "-", "--no-deps", "--format=pylock.toml"],
                input=f"{self.name}=={self.version}",
                cwd=folder,
                capture_output=True,
                text=True,
            )
        if done.returncode:
            raise MachineError(f"The index has no {self.name} {self.version}.", output=done.stderr)
        [package] = tomllib.loads(done.stdout)["packages"]
        return str(package["sdist"]["url"])


def projects() -> dict[str, Project]:
    """The quickest to build come first."""
    pins = tomllib.loads((GALLERY / "projects.toml").read_text())
    return {name: Project(name, **pin) for name, pin in pins.items()}
