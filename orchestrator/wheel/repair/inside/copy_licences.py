"""Copies the licences of the package that each library belongs to.

Usage: copy_licences.py FOLDER LIBRARY PACKAGE [LIBRARY PACKAGE]...

PACKAGE is the system's package that owns the library, or empty. The files for the first library go into
FOLDER/0, and so on.
"""

import importlib.metadata
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

LICENCE_NAME = re.compile(r"licen[cs]e|copying|copyright|notice", re.IGNORECASE)
COMMON_LICENCE = re.compile(r"/usr/share/common-licenses/[\w.+-]*\w")


def files_under(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def of_system_package(package: str) -> list[Path]:
    debian = Path("/usr/share/doc", package, "copyright")
    if debian.is_file():
        # Debian keeps one copy of each well-known licence, and only refers to it.
        return [debian, *map(Path, COMMON_LICENCE.findall(debian.read_text(errors="replace")))]
    if shutil.which("rpm"):
        listing = subprocess.run(
            ["rpm", "--query", "--licensefiles", package], capture_output=True, text=True
        )
        return [Path(line) for line in listing.stdout.splitlines() if line.startswith("/")]
    return files_under(Path("/usr/share/licenses", package))


def of_python_package(library: Path) -> list[Path]:
    for site in library.parents:
        if site.name not in ("site-packages", "dist-packages"):
            continue
        for distribution in importlib.metadata.distributions(path=[str(site)]):
            members = [Path(member) for member in distribution.files or ()]
            if library.relative_to(site) in members:
                about = [member for member in members if member.parts[0].endswith(".dist-info")]
                return [site / member for member in about if LICENCE_NAME.search(str(member))]
    return []


def of_conda_package(library: Path) -> list[Path]:
    for prefix in library.parents:
        for file in sorted(prefix.glob("conda-meta/*.json")):
            record = json.loads(file.read_bytes())
            if str(library.relative_to(prefix)) in record.get("files", ()):
                # rocwheel installs a package's licences. conda leaves them where it unpacked the package.
                installed = files_under(prefix / "share" / "licenses" / record["name"])
                unpacked = Path(record.get("extracted_package_dir") or prefix)
                # GCC's packages have theirs among their own files.
                own = [prefix / name for name in record["files"] if name.startswith("share/licenses/")]
                return installed or files_under(unpacked / "info" / "licenses") or own
    return []


def licences_of(library: Path, package: str) -> list[Path]:
    if package:
        return of_system_package(package)
    return of_python_package(library) or of_conda_package(library)


def copy_into(folder: Path, files: list[Path]) -> None:
    folder.mkdir()
    for file in dict.fromkeys(files):
        copy = folder / file.name
        while copy.exists():
            copy = folder / f"{file.parent.name}-{copy.name}"
        if file.is_file():
            shutil.copyfile(file, copy)


def main() -> None:
    folder, *pairs = sys.argv[1:]
    for number, (library, package) in enumerate(zip(pairs[::2], pairs[1::2])):  # noqa: B905
        copy_into(Path(folder, str(number)), licences_of(Path(library).resolve(), package))


if __name__ == "__main__":
    main()
