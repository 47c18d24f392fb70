"""Unpacks a wheel from PyPI, and packs a folder as a wheel."""

import subprocess
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

from auditwheel.wheeltools import rewrite_record

from orchestrator.support import files
from tests.support.torch_stand_in.versions import PYTHON


def unpack_from_pypi(pin: str, sha256: str, tree: Path) -> None:
    """Put the wheel's files into `tree`. uv fetches it, and follows the user's index settings."""
    command: list[str | Path] = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-cache"]
    command += ["--no-deps", "--only-binary=:all:", "--require-hashes", "--requirement=-", "--target", tree]
    command += [f"--python={sys.executable}", f"--python-version={PYTHON}"]
    command += ["--python-platform=x86_64-manylinux_2_40"]
    subprocess.run(command, input=f"{pin} --hash=sha256:{sha256}", text=True, check=True)
    for pattern in ("bin", ".lock", "*.dist-info/INSTALLER", "*.dist-info/REQUESTED"):
        for added_by_uv in tree.glob(pattern):
            files.remove(added_by_uv)


def describe(tree: Path, name: str, version: str, tag: str, metadata: Sequence[str] = ()) -> None:
    """Give `tree` the .dist-info folder of a wheel. `metadata` has further lines for METADATA."""
    info = tree / f"{name}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *metadata]
    files.write_text(info / "METADATA", "\n".join(lines) + "\n")
    files.write_text(info / "WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n")


def pack(tree: Path, folder: Path) -> Path:
    """Write `tree` as a wheel in `folder`. It is not compressed, which would take a minute for torch."""
    [info] = tree.glob("*.dist-info")
    tag = (info / "WHEEL").read_text().partition("Tag: ")[2].split()[0]
    wheel = folder / f"{info.stem}-{tag}.whl"
    rewrite_record(tree)
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(wheel, "w") as archive:
        for path in sorted(tree.rglob("*")):
            if path.is_file():
                archive.write(path, path.relative_to(tree))
    return wheel
