"""The files that rocJPEG needs in order to decode. They are looked for, never loaded."""

import os
import re
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from orchestrator.gpu.host import Host
from orchestrator.gpu.model import Gpu, Problem

_OLDEST_LIBVA_MINOR = 16
_DRIVER = "radeonsi"
_SDK_DRIVER = "librocm_sysdeps_gallium"
_SDK_LIBVA = "librocm_sysdeps_va.so.*"
_FIRST_RENDER_NODE = "/dev/dri/renderD128"
_ROCM_FOLDERS = ("/opt/rocm/lib", "/opt/rocm/core*/lib")
_SYSTEM_FOLDERS = (
    "/opt/amdgpu/lib64",
    "/opt/amdgpu/lib/*-linux-gnu",
    "/usr/local/lib",
    "/usr/lib64",
    "/usr/lib/*-linux-gnu",
    "/usr/lib",
)
_GET_LIBVA = "Install libva 2.16 or later: AMD's is `libva-amdgpu` (RPM) or `libva-amdgpu-drm2` (DEB)."


def library(host: Host) -> str | Problem:
    if found := _find(_library_folders(host), "librocjpeg.so.*"):
        return host.shown(found)
    return Problem(
        "librocjpeg is not installed.", "For wheels that use it, install `rocjpeg` (ROCm 6.3 or later)."
    )


def libva(host: Host) -> str | Problem:
    folders = _library_folders(host)
    # AMD's pip SDK has private copies under other names.
    core = _find(folders, _SDK_LIBVA, "libva.so.2")
    if core is None:
        return Problem("libva is not installed.", _GET_LIBVA)
    if not _find(folders, "librocm_sysdeps_va-drm.so.*", "libva-drm.so.2"):
        return Problem("libva-drm is not installed.", _GET_LIBVA)
    version = re.search(r"\.so\.2\.([0-9]+)00\.", core.resolve().name)
    if version and int(version[1]) < _OLDEST_LIBVA_MINOR:
        return Problem(f"{host.shown(core)} is libva 2.{version[1]}, which is too old.", _GET_LIBVA)
    return host.shown(core)


def va_driver(host: Host) -> str | Problem:
    name = host.env.get("LIBVA_DRIVER_NAME", _DRIVER)
    if name not in (_DRIVER, _SDK_DRIVER):
        return Problem(f"LIBVA_DRIVER_NAME is {name!r}.", f"Unset it, or set it to {_DRIVER}.")
    everywhere = []
    for folder in _library_folders(host):
        everywhere += [folder / "dri", folder]
    file = f"{name}_drv_video.so"
    if found := _find(_driver_folders(host, everywhere), file):
        return host.shown(found)
    if elsewhere := _find(everywhere, file):
        place = host.shown(elsewhere.parent)
        return Problem(f"libva does not look for {file} in {place}.", f"Set LIBVA_DRIVERS_PATH to {place}.")
    # Wheels cannot hold links, so AMD's pip SDK lacks the one under which libva looks for the driver.
    if renamed := _find(everywhere, f"{_SDK_DRIVER}_drv_video.so"):
        return Problem(
            f"libva looks for {file}, and AMD's pip SDK has that driver only as {renamed.name}.",
            f"Set LIBVA_DRIVER_NAME={_SDK_DRIVER} and LIBVA_DRIVERS_PATH={host.shown(renamed.parent)}.",
        )
    return Problem(
        f"Mesa's VA driver, {file}, is not installed.",
        "Install `mesa-amdgpu-va-drivers` from AMD's graphics repository, or set LIBVA_DRIVERS_PATH.",
    )


def render_node_doubt(gpus: Sequence[Gpu]) -> Problem | None:
    """Return why rocJPEG may open the wrong render node in a job that gets these GPUs, in this order.

    A GPU cannot be given another node's name, because ROCm's runtime finds it by its real one.
    """
    if not gpus or gpus[0].render_node in (None, _FIRST_RENDER_NODE):
        return None
    return Problem(
        f"The job's first GPU is at {gpus[0].render_node}. The rocJPEG of ROCm 6.3 opens "
        f"{_FIRST_RENDER_NODE} for it, and later ones do so if they cannot match the GPU's UUID.",
        f"If rocJpegCreate fails, use a later ROCm, or give the job the GPU at {_FIRST_RENDER_NODE}.",
    )


def _driver_folders(host: Host, everywhere: list[Path]) -> list[Path]:
    """Return where libva will look. The copy in AMD's SDK knows no folder of the system's."""
    if chosen := host.folders_in("LIBVA_DRIVERS_PATH"):
        return chosen
    if _find(_library_folders(host), _SDK_LIBVA):
        return [root / "lib" / "rocm_sysdeps" / "lib" for root in host.folders_in("ROCM_PATH")]
    return everywhere


def _library_folders(host: Host) -> list[Path]:
    def on_host(patterns: Sequence[str]) -> list[Path]:
        folders = []
        for pattern in patterns:
            folders += [host.path(name) for name in host.glob(pattern)]
        return folders

    roots = [*host.folders_in("ROCM_PATH"), Path(sysconfig.get_path("platlib"), "_rocm_sdk_core")]
    rocm = [*(root / "lib" for root in roots), *on_host(_ROCM_FOLDERS)]
    private = [folder / "rocm_sysdeps" / "lib" for folder in rocm]
    return [*host.folders_in("LD_LIBRARY_PATH"), *rocm, *private, *on_host(_SYSTEM_FOLDERS)]


def _find(folders: Sequence[Path], *patterns: str) -> Path | None:
    for folder in folders:
        if not os.access(folder, os.R_OK | os.X_OK):
            continue
        for pattern in patterns:
            for file in sorted(folder.glob(pattern)):
                if os.access(file, os.R_OK):
                    return file
    return None
