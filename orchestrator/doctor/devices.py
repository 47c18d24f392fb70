"""Holds this machine's GPUs against a wheel's device code, and tries their device nodes."""

import re
from collections.abc import Iterator, Sequence

from orchestrator.doctor.check import Check
from orchestrator.doctor.needs import Needs
from orchestrator.gpu import amd, kfd, masks, permissions, pod
from orchestrator.gpu.host import Host
from orchestrator.gpu.model import EngineTraits, Gpu
from orchestrator.rocm import libraries, runtimes, targets
from orchestrator.wheel.checks.floors import check_runtime_floors
from orchestrator.wheel.checks.label import Claim, Label
from orchestrator.wheel.checks.targets import runs_on, units_of


def check_devices(needs: Needs, host: Host, rocm: str | None) -> Iterator[Check]:
    """`rocm` is the release that the wheel would load."""
    if not needs.is_for_rocm:
        if "CUDA" in map(libraries.vendor, needs.sonames):
            yield Check("gpu", "note", "The wheel is for CUDA, and NVIDIA's GPUs are not checked.")
        else:
            yield Check("gpu", "note", "The wheel shows no sign of ROCm, so no GPU is checked.")
        return
    listed, problems = kfd.read_topology(host)
    gpus, hidden = pod.share("amd", listed, host)
    problems += hidden
    suitable = [gpu for gpu in gpus if not _objection(gpu, needs, host)]
    # One GPU that works is enough, so what is wrong with the others is then only a note.
    for problem in dict.fromkeys(problems):
        yield Check("gpu", "note" if suitable else "problem", problem.cause, problem.fix)
    if not gpus and not problems:
        fix = "Use a machine that has one. In a container, pass `--device /dev/kfd --device /dev/dri`."
        yield Check("gpu", "problem", "This machine has no AMD GPU.", fix)
    for gpu in gpus:
        objection = _objection(gpu, needs, host)
        if not objection:
            yield _suits(gpu, needs, host)
        elif suitable:
            numbers = ",".join(str(listed.index(each)) for each in suitable)
            yield Check("gpu", "note", objection.detail, f"Hide it with `export {masks.ROCR}={numbers}`.")
        else:
            yield objection
    if rocm and suitable:
        yield from _check_runtime(needs, rocm, [amd.reported_target(gpu, host.env) for gpu in suitable])
    if gpus:
        yield from _check_permissions(suitable or gpus, host)


def _code_targets(needs: Needs) -> tuple[str, ...] | None:
    """Return the targets that all of the device code covers, or None if there is none that can be read."""
    units = units_of(needs.binaries, {})
    if not units or any(binary.device.unreadable for binary in needs.binaries):
        return None
    return runs_on(units, needs.binaries)


def _objection(gpu: Gpu, needs: Needs, host: Host) -> Check | None:
    code, target = _code_targets(needs), amd.reported_target(gpu, host.env)
    if code is None or amd.runs_any(code, target, host.env):
        return None
    has = ", ".join(map(_with_products, code)) or "no target in all of its files"
    cause = f"The wheel has code for {has}, and this machine has {_with_products(gpu.target)}"
    fix = f"Get a wheel for {target}, or build one with {target} among its `gpu-targets`."
    if target != gpu.target:
        cause += f", which {amd.OVERRIDE} makes a {target}"
        fix = f"Unset {amd.OVERRIDE}, and check again."
    elif amd.runs_any(code, target, {amd.XNACK: "1"}):
        fix = f"The code is for xnack+ only, so run `export {amd.XNACK}=1`."
    elif amd.runs_any(code, target, {}):
        fix = f"The code is for xnack- only, so unset {amd.XNACK}."
    elif re.fullmatch("gfx103[0-9]", target) and "gfx1030" in code:
        fix += (
            f" Or try its code for gfx1030 with `export {amd.OVERRIDE}=10.3.0`, which AMD does not support."
        )
    return Check("gpu", "problem", f"{cause}.", fix)


def _suits(gpu: Gpu, needs: Needs, host: Host) -> Check:
    target = amd.reported_target(gpu, host.env)
    ours = f"{_with_products(gpu.target)} at {gpu.render_node}"
    if target != gpu.target:
        ours += f", as a {target} by {amd.OVERRIDE}"
    if _code_targets(needs) is not None:
        return Check("gpu", "ok", f"The wheel has code for {ours}")
    if any(binary.device.unreadable or binary.device.external is not None for binary in needs.binaries):
        detail = f"{ours}. Whether the wheel's device code suits it cannot be told."
        return Check("gpu", "note", detail, "`rocwheel audit` says why.")
    return Check("gpu", "ok", f"{ours}; the wheel has no kernels of its own")


def _with_products(target: str) -> str:
    products = targets.products(target)
    if not products or "generic" in target:
        return target or "a GPU that the driver does not name"
    return f"{target} ({', '.join(products)})"


def _check_runtime(needs: Needs, rocm: str, processors: Sequence[str]) -> Iterator[Check]:
    """Check that this ROCm knows one of the GPUs, and can read the form that the code is in."""
    floors = [runtimes.target_floor(processor) for processor in processors]
    if all(floor and not runtimes.is_at_least(rocm, floor) for floor in floors):
        cause = f"ROCm {rocm} does not know {processors[0]}."
        yield Check("rocm", "problem", cause, f"Upgrade to ROCm {floors[0]} or later.")
    label = Label("ROCm", (Claim(rocm, "this machine has"),))
    for finding in check_runtime_floors(needs.binaries, label, processors):
        if finding.severity == "error":
            yield Check("rocm", "problem", f"{finding.path} {finding.cause}.", "Upgrade ROCm.")
            return


def _check_permissions(gpus: Sequence[Gpu], host: Host) -> Iterator[Check]:
    nodes = amd.device_nodes(gpus)
    obstacles = {node: permissions.obstacle(node, EngineTraits("none"), host) for node in nodes}
    opened = [node for node, obstacle in obstacles.items() if not obstacle]
    # The runtime needs /dev/kfd, and the render node of at least one GPU.
    is_enough = kfd.KFD in opened and len(opened) > 1
    for obstacle in filter(None, obstacles.values()):
        yield Check("permissions", "note" if is_enough else "problem", obstacle.cause, obstacle.fix)
    if is_enough:
        yield Check("permissions", "ok", f"You can open {', '.join(opened)}")
