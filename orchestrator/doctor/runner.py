"""Whether this machine can build and test wheels."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.builders.bubblewrap import bubblewrap_engine
from orchestrator.cache.store import Cache, cache_root
from orchestrator.doctor.check import Check
from orchestrator.gpu import rocjpeg
from orchestrator.gpu.access import GpuAccess
from orchestrator.gpu.allocation import allocate
from orchestrator.gpu.host import Host
from orchestrator.gpu.model import Allocation, EngineTraits, Gpu, Problem
from orchestrator.rocm import targets
from orchestrator.sandbox.docker.engine import connect
from orchestrator.sandbox.docker.errors import engine_errors
from orchestrator.sandbox.docker.storage import image_folder
from orchestrator.support import machine
from orchestrator.support.console import size_text
from orchestrator.support.errors import MachineError
from orchestrator.testing.emulator.installation import SHOW_THAT_IT_LOADS, WHERE_TO_GET_IT
from orchestrator.testing.emulator.search import emulator_of_this_machine

ENOUGH_DISK = 10 * 10**9
ENOUGH_MEMORY = 4 * 10**9
_ENGINE_SECONDS = 20
_EMULATOR_SECONDS = 60


@dataclass(frozen=True)
class Report:
    gpus: tuple[Gpu, ...]
    access: GpuAccess
    checks: tuple[Check, ...]


def examine() -> Report:
    host = Host.current()
    engine, engine_checks = _engine()
    # With no engine, the flags are still those that an ordinary Docker would need.
    traits = engine or EngineTraits()
    amd, nvidia = allocate("amd", traits, host), allocate("nvidia", traits, host)
    problems = [*amd.problems, *nvidia.problems]
    if engine is None and amd.gpus:
        problems += allocate("amd", EngineTraits("none"), host).problems
    gpus = amd.gpus + nvidia.gpus
    checks = [
        *engine_checks,
        _bubblewrap(),
        _disk("cache", cache_root(), "Free some space (`rocwheel clean`), or set ROCWHEEL_CACHE_DIR."),
        _memory(),
        *_gpus(gpus, problems, host),
    ]
    if engine and nvidia.access.nvidia_ids and not shutil.which("nvidia-container-runtime-hook"):
        detail = "nvidia-container-runtime-hook is not on PATH, and `--gpus` needs it."
        fix = "Install the NVIDIA Container Toolkit, or use `--engine none`."
        checks.append(Check("gpu", "problem", detail, fix))
    checks += [_emulator(), *_rocjpeg(amd, host)]
    return Report(gpus, _combined_access(amd.access, nvidia.access), tuple(checks))


def _engine() -> tuple[EngineTraits | None, list[Check]]:
    try:
        with closing(connect().api) as api, engine_errors("describe itself"):
            api.timeout = _ENGINE_SECONDS
            info, version = api.info(), api.version()
    except MachineError as failure:
        fix = f"{failure.hint} The portable and host builders work without one."
        return None, [Check("engine", "note", failure.cause, fix)]
    engine = EngineTraits.of(info, version)
    facts = [engine.title]
    if engine.rootless:
        facts.append("rootless")
    if engine.cdi_folders:
        facts.append("with CDI")
    checks = [Check("engine", "ok", ", ".join(facts))]
    folder = image_folder(info)
    if folder and os.access(folder, os.F_OK):
        fix = "Run `rocwheel clean`, and remove other images that you no longer use."
        checks.append(_disk("images", folder, fix, writes=False))
    return engine, checks


def _bubblewrap() -> Check:
    with ExitStack() as cleanup:
        # The trial may install bubblewrap, and looking at a machine should not create its cache.
        root = cache_root()
        if not os.access(root, os.W_OK):
            root = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        try:
            program = bubblewrap_engine(cleanup.enter_context(Cache(root))).program
        except MachineError as failure:
            return Check("bubblewrap", "note", failure.cause, failure.hint)
    origin = "conda-forge's bwrap" if program.is_relative_to(root) else str(program)
    return Check("bubblewrap", "ok", f"{origin} starts, and can seal the portable builder")


def _disk(name: str, folder: Path, fix: str, *, writes: bool = True) -> Check:
    nearest = next(each for each in (folder, *folder.parents) if os.access(each, os.F_OK))
    if writes and not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return Check(
            name, "problem", f"{folder} cannot be written.", "Set ROCWHEEL_CACHE_DIR to a folder of your own."
        )
    free = machine.free_disk(nearest)
    detail = f"{size_text(free)} of disk free in {folder}"
    if free < ENOUGH_DISK:
        return Check(name, "problem", f"{detail}; toolchains and images need {size_text(ENOUGH_DISK)}.", fix)
    return Check(name, "ok", detail)


def _memory() -> Check:
    memory = machine.memory()
    detail = f"{size_text(memory)} for {machine.cores()} cores"
    if memory < ENOUGH_MEMORY:
        fix = f"Give this machine or its cgroup at least {size_text(ENOUGH_MEMORY)}."
        return Check("memory", "problem", f"{detail}; the compiler may be killed.", fix)
    return Check("memory", "ok", detail)


def _gpus(gpus: tuple[Gpu, ...], problems: list[Problem], host: Host) -> Iterator[Check]:
    for gpu in gpus:
        products = ", ".join(targets.products(gpu.target))
        detail = f"{gpu} ({products})" if products else str(gpu)
        yield Check("gpu", "ok", detail)
    for problem in dict.fromkeys(problems):
        yield Check("gpu", "problem", problem.cause, problem.fix)
    if not gpus and not problems:
        yield Check("gpu", "note", "This machine has no GPU. Building and auditing need none.")
    override = host.env.get("HSA_OVERRIDE_GFX_VERSION")
    if gpus and override:
        detail = f"HSA_OVERRIDE_GFX_VERSION={override} makes the runtime report another target."
        yield Check("gpu", "note", detail, "Unset it to test on the GPU as it is.")


def _emulator() -> Check:
    try:
        emulator = emulator_of_this_machine()
    except MachineError as failure:
        return Check("emulator", "problem", failure.cause, failure.hint)
    if emulator is None:
        return Check("emulator", "note", "This machine has no GPU emulator.", WHERE_TO_GET_IT)
    try:
        subprocess.run(
            SHOW_THAT_IT_LOADS,
            # LD_PRELOAD cannot hold a path with a space.
            cwd=emulator.library.parent,
            env={**os.environ, "LD_PRELOAD": f"./{emulator.library.name}"},
            capture_output=True,
            check=True,
            timeout=_EMULATOR_SECONDS,
        )
    except (OSError, subprocess.SubprocessError):
        return Check(
            "emulator", "problem", f"The emulator {emulator.origin} does not start.", WHERE_TO_GET_IT
        )
    detail = f"{emulator.version} {emulator.origin} emulates {', '.join(emulator.profiles)}"
    return Check("emulator", "ok", detail)


def _rocjpeg(amd: Allocation, host: Host) -> Iterator[Check]:
    """Check what rocJPEG needs. Where it is not installed, faults are notes: a container may bring it all."""
    nodes = ", ".join(gpu.render_node or "" for gpu in amd.gpus)
    library = rocjpeg.library(host)
    links = {
        "rocjpeg": library,
        "libva": rocjpeg.libva(host),
        "va-driver": rocjpeg.va_driver(host),
        "render-node": nodes or Problem("rocJPEG has no AMD GPU to decode on.", "See the gpu check."),
    }
    for name, link in links.items():
        if isinstance(link, str):
            yield Check(name, "ok", link)
        elif isinstance(library, str):
            yield Check(name, "problem", link.cause, link.fix)
        else:
            yield Check(name, "note", link.cause, link.fix)
    if doubt := rocjpeg.render_node_doubt(amd.gpus):
        yield Check("render-node", "note", doubt.cause, doubt.fix)


def _combined_access(amd: GpuAccess, nvidia: GpuAccess) -> GpuAccess:
    cdi_devices = amd.cdi_devices + nvidia.cdi_devices
    return replace(amd, cdi_devices=cdi_devices, nvidia_ids=nvidia.nvidia_ids, env={**amd.env, **nvidia.env})
