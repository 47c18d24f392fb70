"""Keeps secrets out of the files that a job leaves behind, which CI uploads."""

import bz2
import gzip
import lzma
import os
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from orchestrator.support import console, files, redact
from orchestrator.support.errors import WorkError

_CHUNK = 1 << 22
_UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".tgz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
# zipfile raises RuntimeError for an encrypted member, and for a method that it lacks.
_DAMAGE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, lzma.LZMAError, zlib.error)


def keep_without_secrets(file: Path, target: Path) -> None:
    """Copy the file with its secrets masked. An archive that holds one cannot be masked, and is left out."""
    if redact.has_secrets() and any(redact.blanked(chunk) != chunk for _, chunk in _unpacked(file)):
        console.warn(f"{file.name} is not kept, because a secret is packed in it.")
        return
    with files.replacing(target) as copy:
        if not redact.has_secrets():
            shutil.copyfile(file, copy)
        elif _copy_masked(file, copy):
            console.info(f"A secret was masked in the kept copy of {file.name}.")
        copy.chmod(0o755 if file.stat().st_mode & 0o100 else 0o644)


def masked_name(path: Path) -> str:
    """Return the name for a kept file. A short secret stays, since tests find a build's files by name."""
    name = os.fsencode(path)
    for secret in redact.unmistakable_secrets():
        name = name.replace(secret, redact.MASK.encode())
    return os.fsdecode(name)


def refuse_secrets_in(wheel: Path) -> None:
    secrets = redact.unmistakable_secrets()
    if not secrets:
        return
    for member, chunk in _unpacked(wheel):
        if any(secret in chunk for secret in secrets):
            raise WorkError(
                f"{member} in {wheel.name} holds the value of a secret, so the wheel is not kept.",
                "Stop the build from writing it there. If users are meant to get that value, "
                "hand it over with `build.pass-env` instead of `secrets`.",
            )


def _copy_masked(file: Path, copy: Path) -> bool:
    """Return whether anything was masked."""
    is_changed = False
    with file.open("rb") as reading, copy.open("wb") as writing:
        for chunk in _chunks(reading):
            masked = redact.blanked(chunk)
            is_changed |= masked != chunk
            writing.write(masked)
    return is_changed


def _unpacked(file: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the name and each chunk of an archive's members, as far as they can be read."""
    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                for member in archive.infolist():
                    with archive.open(member) as stream:
                        yield from ((member.filename, chunk) for chunk in _chunks(stream))
        elif unpack := _UNPACKERS.get(file.suffix):
            with unpack(file) as stream:
                yield from ((file.stem, chunk) for chunk in _chunks(stream))
    except _DAMAGE:
        return


def _chunks(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield the content in pieces that end with a line, since secrets are masked line by line."""
    while chunk := stream.read(_CHUNK):
        yield chunk + stream.readline(_CHUNK)
