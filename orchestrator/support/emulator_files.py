"""Finds an installed rocjitsu, and copies it without the rest of its ROCm.

An installation is a root folder with the library and the profiles. AMD's packages have no launcher in bin/.

It also runs inside an image, as `emulator_files.py FOLDER`, and so uses only the standard library. The folder
stays empty if there is no rocjitsu.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

NAME = "rocjitsu"
FIRST_WITH_EMULATOR = (7, 14)
"""The first release of ROCm that has it."""
PROFILES = "share/rocjitsu"
_VERSION_OF_A_COPY = "rocjitsu-version.txt"
_SYSTEM_PREFIXES = (Path("/"), Path("/usr"))


def library_in(root: Path) -> Path | None:
    for folder in ("lib", "lib64"):
        library = root / folder / "librocjitsu.so"
        if library.is_file():
            return library
    return None


def rocm_roots() -> list[Path]:
    """Return where this machine may have its ROCm."""
    named = [os.environ.get(name) for name in ("ROCM_PATH", "ROCM_HOME")]
    return [Path(root).absolute() for root in (*named, "/opt/rocm/core", "/opt/rocm") if root]


def in_rocm() -> Path | None:
    for root in rocm_roots():
        if library_in(root):
            return root
    return _in_pip_sdk(shutil.which("rocm-sdk"))


def on_path() -> Path | None:
    found = shutil.which(NAME)
    if found is None:
        return None
    return root_of(Path(found).absolute())


def root_of(path: Path) -> Path | None:
    """Return the installation that the path is, or whose library or program it is."""
    if not path.exists():
        return None
    for root in (path, path.parent.parent, path.resolve().parent.parent):
        if library_in(root):
            return root
    # pip puts only scripts into bin/, and keeps AMD's SDK elsewhere.
    return _in_pip_sdk(shutil.which("rocm-sdk", path=path.parent))


def version_of(root: Path) -> str:
    """Return a name such as `rocjitsu 0.2.0`. Only the launcher knows that number, so ROCm's may stand in."""
    if (root / _VERSION_OF_A_COPY).is_file():
        return (root / _VERSION_OF_A_COPY).read_text()
    answer = _output_of(root / "bin" / NAME, "--version").strip()
    if answer.startswith(f"{NAME} "):
        return answer.splitlines()[0]
    rocm_version = root / ".info" / "version"
    if rocm_version.is_file():
        return f"{NAME} of ROCm {rocm_version.read_text().strip()}"
    return f"{NAME} of unknown version"


def files_of(root: Path) -> list[Path]:
    """Return all that it takes to run the emulator."""
    libraries = list(root.glob("lib*/librocjitsu*.so*"))
    paths = [*libraries, *(root / PROFILES).rglob("*.json")]
    if root not in _SYSTEM_PREFIXES:
        paths += _needed_by(libraries)
    return sorted({path for path in paths if path.is_relative_to(root) and path.is_file()})


def copy(root: Path, folder: Path) -> None:
    for source in files_of(root):
        target = folder / source.relative_to(root)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
    (folder / _VERSION_OF_A_COPY).write_text(version_of(root))


def _in_pip_sdk(rocm_sdk: str | None) -> Path | None:
    if rocm_sdk is None:
        return None
    root = _output_of(rocm_sdk, "path", "--root").strip()
    if root and library_in(Path(root)):
        return Path(root)
    return None


def _needed_by(libraries: list[Path]) -> list[Path]:
    listing = _output_of("ldd", *libraries)
    return [Path(os.path.normpath(path)) for path in re.findall(r"=> (/.*) \(0x", listing)]


def _output_of(*command: str | Path) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=600).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def main() -> None:
    if root := in_rocm() or on_path():
        copy(root, Path(sys.argv[1]))


if __name__ == "__main__":
    main()
