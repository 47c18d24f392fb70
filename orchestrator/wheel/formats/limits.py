"""The limits beyond which a wheel is refused as hostile. docs/reference/audit.md states them."""

import threading
from pathlib import Path

from orchestrator.support.console import size_text
from orchestrator.support.errors import InputError
from orchestrator.wheel.formats.blob import MalformedError

MB = 1_000_000
GB = 1_000 * MB

MEMBERS = 200_000
DIRECTORY_BYTES = 32 * MB
UNPACKED_BYTES = 64 * GB
# Beyond this size, a wheel may unpack to at most UNPACKED_RATIO times its own size.
ANY_RATIO_BYTES = 8 * GB
UNPACKED_RATIO = 100
METADATA_BYTES = 32 * MB
# A larger Python file is not parsed.
SOURCE_BYTES = 1 * MB

# All of a wheel's compressed bundles may unpack to this, plus BUNDLE_RATIO times the wheel's size.
BUNDLE_BYTES = 1 * GB
BUNDLE_RATIO = 200
ENTRIES_IN_A_BUNDLE = 1_000
TARGETS = 500
# Kernels in one file, and the bytes of their names in one bundle.
KERNELS = 1_000_000
KERNEL_NAME_BYTES = 128 * MB
# The metadata of one bundle's kernels. Targets that agree count once.
KERNEL_METADATA_BYTES = 512 * MB
# The headers and symbols of all of a wheel's bundled code objects.
DEVICE_SYMBOLS = 100_000_000

# Sections, segments, imported symbols and bundle entries, in all of a wheel's files together.
RECORDS = 2_000_000
DYNAMIC_ENTRIES = 4_096
DYNAMIC_SYMBOLS = 4_000_000
IMPORTED_SYMBOLS = 500_000
SEGMENTS = 1_024
NAME_BYTES = 16_384
LIBRARY_LOOKUPS = 20_000_000


def refusal(wheel: Path, cause: str) -> InputError:
    return InputError(
        f"{wheel.name} cannot be read as a wheel: {cause}.",
        "Download or build it again. Do not install this copy.",
    )


class Allowance:
    """What one wheel's files may cost together, so that the limits hold for many small files too."""

    def __init__(self, wheel: Path, wheel_size: int) -> None:
        self._wheel = wheel
        self._bytes = BUNDLE_BYTES + BUNDLE_RATIO * wheel_size
        self._records = RECORDS
        self._symbols = DEVICE_SYMBOLS
        self._targets: set[str] = set()
        self._lock = threading.Lock()

    def unpack(self, size: int) -> None:
        with self._lock:
            if size > self._bytes:
                raise MalformedError(f"it would unpack to {size_text(size)}, over the limit for this wheel")
            self._bytes -= size

    def read_records(self, count: int) -> None:
        with self._lock:
            self._records -= count
            if self._records < 0:
                raise refusal(self._wheel, f"its binaries have over {RECORDS:,} headers and entries")

    def read_symbols(self, count: int) -> None:
        with self._lock:
            self._symbols -= count
            if self._symbols < 0:
                raise refusal(self._wheel, f"its device code has over {DEVICE_SYMBOLS:,} symbols")

    def see_target(self, target: str) -> None:
        with self._lock:
            self._targets.add(target)
            if len(self._targets) > TARGETS:
                raise refusal(self._wheel, f"it names over {TARGETS} GPU targets")
