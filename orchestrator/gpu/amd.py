"""AMD's GPUs for one job."""

import re
from collections.abc import Mapping, Sequence

from orchestrator.gpu import cdi, kfd, masks, permissions, pod
from orchestrator.gpu.access import GpuAccess
from orchestrator.gpu.host import Host
from orchestrator.gpu.model import Allocation, EngineTraits, Gpu, Problem, Suits
from orchestrator.rocm import targets

OVERRIDE, XNACK = "HSA_OVERRIDE_GFX_VERSION", "HSA_XNACK"


def allocate(engine: EngineTraits, host: Host, suits: Suits) -> Allocation:
    listed, problems = kfd.read_topology(host)
    chosen, faults = pod.share("amd", listed, host)
    problems += faults
    gpus = []
    for gpu in chosen:
        if obstacle := _obstacle(gpu, engine, host):
            if obstacle not in problems:
                problems.append(obstacle)
        elif suits(gpu):
            gpus.append(gpu)
    return Allocation(tuple(gpus), _access(gpus, listed, engine, host), tuple(problems))


def _obstacle(gpu: Gpu, engine: EngineTraits, host: Host) -> Problem | None:
    if not gpu.target:
        return Problem(
            f"{gpu} does not say which processor it has.", "Update the kernel or the amdgpu driver."
        )
    for node in device_nodes([gpu]):
        if obstacle := permissions.obstacle(node, engine, host):
            return obstacle
    return None


def reported_target(gpu: Gpu, env: Mapping[str, str]) -> str:
    """Return the processor that the runtime takes the GPU for, in a process with these variables."""
    found = re.fullmatch(r"([0-9]+)\.([0-9]+)\.([0-9]+)", env.get(OVERRIDE, ""))
    if gpu.vendor == "amd" and found:
        return f"gfx{int(found[1])}{int(found[2]):x}{int(found[3]):x}"
    return gpu.target


def runs_any(code_targets: Sequence[str], processor: str, env: Mapping[str, str]) -> bool:
    # A process chooses its own xnack mode. The GPU's sramecc mode is not read, so either passes.
    xnack = "+" if env.get(XNACK) == "1" else "-"
    for each in code_targets:
        # The driver gives a variant, such as gfx1250-strict, the name of its base.
        name = targets.processor(each) if targets.base_processor(each) == processor else processor
        if any(targets.covers(each, f"{name}:sramecc{sramecc}:xnack{xnack}") for sramecc in "+-"):
            return True
    return False


def device_nodes(gpus: Sequence[Gpu]) -> list[str]:
    return [kfd.KFD, *(gpu.render_node for gpu in gpus if gpu.render_node)]


def _access(gpus: Sequence[Gpu], listed: list[Gpu], engine: EngineTraits, host: Host) -> GpuAccess:
    # The runtime numbers the GPUs that it can reach, in the kernel's order.
    if engine.kind == "none":
        return GpuAccess(env=_masks(gpus, among=listed))
    if not gpus:
        return GpuAccess()
    nodes = device_nodes(gpus)
    names = cdi.names_for(gpus, engine.cdi_folders, host)
    devices = () if names else tuple((host.path(node), node) for node in nodes)
    # A rootless container's gids are not the host's.
    groups = () if engine.rootless else permissions.groups_of(nodes, host)
    return GpuAccess(
        devices=devices,
        groups=groups,
        keep_groups=engine.rootless and not engine.why_groups_are_lost,
        cdi_devices=names,
        env=_masks(gpus, among=[gpu for gpu in listed if gpu in gpus]),
    )


def _masks(gpus: Sequence[Gpu], *, among: list[Gpu]) -> dict[str, str]:
    """Return both masks, so that no inherited one remains. ROCR's numbers are positions in `among`."""
    return {
        masks.ROCR: ",".join(str(among.index(gpu)) for gpu in gpus),
        masks.HIP: ",".join(map(str, range(len(gpus)))) or "-1",
    }
