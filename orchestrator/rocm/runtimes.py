"""Which device code each ROCm release can load.

runtimes.json gives the first release that may load each thing: no earlier one does. A release is written
`7.2.1`, `7.2` or `7`. A bare major stands for its newest release, so that doubt never causes a refusal.
"""

import re
import sys
from fnmatch import fnmatchcase
from functools import cache

from orchestrator.rocm import targets
from orchestrator.rocm.data import facts


@cache
def is_at_least(release: str, floor: str) -> bool:
    """Compare the major and the minor. A missing number counts as the newest."""
    numbers = _numbers(release)
    while len(numbers) < 2:
        numbers.append(sys.maxsize)
    return numbers >= _numbers(floor)


def compressed_bundle_versions(release: str) -> tuple[int, ...]:
    """Return the versions of the compressed bundle format (CCOB) that the release reads, oldest first.

    No release is known to read version 1, whose header lacks the total size that HIP relies on.
    """
    floors: dict[str, str] = facts("runtimes")["compressed-bundles"]
    return tuple(int(version) for version, floor in floors.items() if is_at_least(release, floor))


def reads_compressed_generic_code(release: str) -> bool:
    # ROCm 6.4 has generic targets and compression, but lists using both at once as a known fault.
    return is_at_least(release, facts("runtimes")["compressed-generic-code"])


def compressed_bundle_floor(version: int) -> str | None:
    floors: dict[str, str] = facts("runtimes")["compressed-bundles"]
    return floors.get(str(version))


def code_object_floor(version: int) -> str | None:
    floors: dict[str, str] = facts("runtimes")["code-objects"]
    return floors.get(str(version))


@cache
def target_floor(target: str) -> str | None:
    """Return the release before which no runtime knows this target, if there is one."""
    floors: dict[str, str] = facts("runtimes")["targets"]
    for glob, floor in floors.items():
        if fnmatchcase(targets.base_processor(target), glob):
            return floor
    return None


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall("[0-9]{1,9}", release)[:2]]
