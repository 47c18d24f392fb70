"""For each wheel and GPU target, the best evidence in the manifest that its code works."""

from collections.abc import Iterable, Sequence
from pathlib import PurePath

from orchestrator.rocm import targets
from orchestrator.wheelhouse.manifest import Manifest, TestRecord, WheelRecord

HEADER = ("wheel", "GPU targets", "evidence")


def evidence_rows(manifest: Manifest, cell_ids: Iterable[str]) -> list[tuple[str, str, str]]:
    """Return a row for each wheel and kind of evidence. Cells that share a wheel pool their tests."""
    rows = []
    for path, records in _by_wheel(manifest, cell_ids).items():
        passed = []
        for record in records:
            passed += _passed_tests(record)
        passed.sort(key=_strength, reverse=True)
        built_for = records[0].built_with.gpu_targets
        alike: dict[str, list[str]] = {}
        for target in built_for:
            alike.setdefault(_best_evidence(target, built_for, passed), []).append(target)
        rows += [(PurePath(path).name, ", ".join(group), evidence) for evidence, group in alike.items()]
    return rows


def _by_wheel(manifest: Manifest, cell_ids: Iterable[str]) -> dict[str, list[WheelRecord]]:
    records = [manifest.record_of(cell_id) for cell_id in cell_ids]
    wanted = {record.path for record in records if record}
    wheels: dict[str, list[WheelRecord]] = {}
    for record in manifest.wheels:
        if record.status == "ok" and record.path and record.path in wanted:
            wheels.setdefault(record.path, []).append(record)
    return wheels


def _passed_tests(wheel: WheelRecord) -> list[TestRecord]:
    passed = []
    for last in wheel.tests.values():
        for test in (last, *last.other_gpus):
            if test.status == "passed" and test.sha256 == wheel.sha256:
                passed.append(test)
    return passed


def _strength(test: TestRecord) -> tuple[bool, bool, int]:
    """Return a sort key. Kernels that were seen to run outrank a pass on hardware where none was seen."""
    launched = test.kernels.launched if test.kernels else 0
    return launched > 0, bool(test.gpus), launched


def _best_evidence(target: str, built_for: Sequence[str], strongest_first: Sequence[TestRecord]) -> str:
    for test in strongest_first:
        if test.kernels and not test.kernels.launched:
            continue
        gpus = [test.emulated.target] if test.emulated else test.gpus
        # Which of several GPUs ran a kernel is not observed.
        code: list[str] = []
        for gpu in gpus:
            code += [each for each in _code_for(gpu, built_for) if each not in code]
        for gpu in gpus:
            if target in _code_for(gpu, built_for):
                return _in_words(test, target, gpu, code)
    return "compiled only"


def _code_for(gpu: str, built_for: Sequence[str]) -> list[str]:
    """Return the targets whose code this GPU may have loaded. It takes its own before generic code."""
    own = [target for target in built_for if targets.processor(target) == gpu]
    return own or [target for target in built_for if targets.covers(targets.processor(target), gpu)]


def _in_words(test: TestRecord, target: str, gpu: str, code: Sequence[str]) -> str:
    remarks = []
    if targets.processor(target) != gpu:
        remarks.append(f"on {gpu}")
    if len(code) > 1:
        remarks.append(f"as one of {', '.join(code)}")
    if test.emulated:
        remarks.append(test.emulated.emulator)
    where = "emulated" if test.emulated else "on hardware"
    if remarks:
        where += f" ({'; '.join(remarks)})"
    if test.kernels is None:
        return f"tests passed {where}, kernels not observed"
    return f"ran {where}, {test.kernels.launched} of {test.kernels.total} kernels"
