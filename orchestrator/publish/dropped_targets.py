"""Warns of GPUs that the last release ran on, and this one does not."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.version import Version

from orchestrator.publish.published import PublishedWheel
from orchestrator.publish.release import Wheel
from orchestrator.rocm import targets
from orchestrator.support import console
from orchestrator.support.errors import InputError, MachineError, WorkError


def warn_of_dropped_targets(wheels: Sequence[Wheel], published: Sequence[PublishedWheel]) -> None:
    for project in dict.fromkeys(wheel.project for wheel in wheels):
        ours = [wheel for wheel in wheels if wheel.project == project]
        version = _public(ours[0].version)
        earlier = [each for each in published if each.project == project and _public(each.version) < version]
        labels = {wheel.label for wheel in ours}
        listed_labels = {each.label for each in earlier}
        # People install from one label's index, so it does not help them if another label has their GPU.
        for label in sorted(labels & listed_labels):
            last = _last_release([each for each in earlier if each.label == label])
            _compare([wheel for wheel in ours if wheel.label == label], last)
        # A new label, such as a newer ROCm's, takes over from those that this release no longer has.
        if labels - listed_labels:
            _compare(ours, [each for each in _last_release(earlier) if each.label not in labels])


def _public(version: Version) -> Version:
    return Version(version.public)


def _last_release(wheels: Sequence[PublishedWheel]) -> list[PublishedWheel]:
    newest = max((_public(wheel.version) for wheel in wheels), default=None)
    return [wheel for wheel in wheels if _public(wheel.version) == newest]


def _compare(ours: Sequence[Wheel], last: Sequence[PublishedWheel]) -> None:
    now = {target for wheel in ours for target in wheel.facts.evidence}
    for version in dict.fromkeys(wheel.version for wheel in last):
        before = _targets_of([wheel for wheel in last if wheel.version == version])
        if dropped := _not_covered(before, now):
            console.warn(
                f"{ours[0].project} {ours[0].version.public} drops {', '.join(dropped)}, "
                f"which {version} had. Those who upgrade on such a GPU lose their kernels. "
                "If you do not mean that, add it to `gpu-targets` and build again."
            )


def _targets_of(wheels: Sequence[PublishedWheel]) -> set[str]:
    """Return the targets that the links name, or else those in the device code of one wheel."""
    if known := [wheel.facts for wheel in wheels if wheel.facts]:
        return {target for facts in known for target in facts.evidence}
    # Imported late, since most releases do not need it.
    from orchestrator.wheel.audit import AuditPolicy, audit_wheel

    wheel = wheels[0]
    with tempfile.TemporaryDirectory(prefix="rocwheel-") as folder:
        copy = Path(folder, Path(wheel.name).name)

        def save(chunks: Iterable[bytes]) -> None:
            with copy.open("wb") as stream:
                stream.writelines(chunks)

        try:
            with console.step(f"Read the GPU targets of {wheel.name}"):
                wheel.read(save)
                return set(audit_wheel(copy, AuditPolicy()).runs_on)
        except (InputError, MachineError, WorkError) as failure:
            console.detail(failure.cause)
            console.warn(f"Not checked: whether a GPU target was dropped. {wheel.name} cannot be read.")
            return set()


def _not_covered(before: Iterable[str], now: set[str]) -> list[str]:
    dropped = set()
    for target in before:
        if targets.covered_by(now, target):
            continue
        members = targets.members(target)
        if len(members) == 1:
            dropped.add(target)
        else:
            dropped.update(member for member in members if not targets.covered_by(now, member))
    return sorted(dropped, key=targets.sort_key)
