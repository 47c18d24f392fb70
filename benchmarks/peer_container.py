"""Sets cibuildwheel up on rocwheel's own image, compiler and Pythons, so that only the tools differ."""

import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from orchestrator.builders.portable import compiler
from orchestrator.builders.portable.builder import base_image
from orchestrator.builders.portable.releases import Release
from orchestrator.builders.portable.runtime import runtime_root
from orchestrator.builders.portable.toolchain import toolchain_root
from orchestrator.builders.prefixes import resolved, user_prefix
from orchestrator.builders.pythons import manylinux_prefix, python_prefix
from orchestrator.builders.tools import ccache_prefix, tool_versions, toolbox
from orchestrator.cache import Cache
from orchestrator.matrix.plan import Cell
from orchestrator.sandbox.docker.engine import connect
from orchestrator.sandbox.network import caller_settings, network_for
from orchestrator.support import files
from orchestrator.support.logs import Log

# cibuildwheel runs its own helpers with this one.
_HELPER_PYTHON = "/opt/python/cp39-cp39"


def cibuildwheel_settings(
    cells: Sequence[Cell], modules: str, cache: Cache, folder: Path, *, tuned: bool
) -> dict[str, str]:
    """CIBW_ variables. The tuned ones add uv and a mounted ccache, which lies in `folder`/ccache."""
    settings, targets = cells[0].settings, ";".join(cells[0].settings.gpu_targets)
    release = Release(cells[0].accelerator_version)
    ccache = ccache_prefix(cache)
    assert ccache
    (folder / "ccache").mkdir(parents=True, exist_ok=True)
    network_for(caller_settings(), folder)
    mounts = {
        "/opt/rocm": toolchain_root(cache, release),
        compiler.MOUNT_POINT: compiler.compiler_prefix(cache, release),
        "/opt/runtime": runtime_root(cache, release),
        "/opt/ccache": ccache,
        "/opt/tools": toolbox(cache, in_container=True).programs,
        "/opt/peer": folder,
        **{manylinux_prefix(cell.python): _equipped_python(cell.python, cache, folder) for cell in cells},
        _HELPER_PYTHON: folder / f"python{cells[0].python}",
    }
    mounts |= {mount.target: Path(mount.source) for mount in cells[0].shared.container.mounts}
    if settings.build.conda:
        packages = resolved(settings.build.conda, cache)
        mounts["/rocwheel/conda"] = user_prefix(packages, cache, seen_at="/rocwheel/conda")
    script = f'#!/bin/sh\nexec {manylinux_prefix(cells[0].python)}/bin/python -m auditwheel "$@"\n'
    files.write_text(folder / "bin" / "auditwheel", script, executable=True)
    variables = {
        "PATH": "$PATH:/opt/rocm/tools:/opt/rocm/bin:/opt/peer/bin:/opt/tools:/opt/ccache/bin",
        "ROCM_PATH": "/opt/rocm",
        "HIPCXX": "/opt/rocm/llvm/bin/clang++",
        "CC": "clang",
        "CXX": "clang++",
        "GPU_TARGETS": targets,
        "CMAKE_PREFIX_PATH": "/rocwheel/conda:/opt/rocm",
        "AUDITWHEEL_LD_LIBRARY_PATH": "/rocwheel/conda/lib",
        **dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT"), "/opt/peer/ca-bundle.pem"),
        **settings.build.env,
    }
    if tuned:
        variables |= {f"CMAKE_{language}_COMPILER_LAUNCHER": "ccache" for language in ("C", "CXX", "HIP")}
        variables |= {"CCACHE_DIR": "/opt/peer/ccache", "CCACHE_BASEDIR": "/tmp", "CCACHE_NOHASHDIR": "1"}
    test = f"LD_LIBRARY_PATH=/opt/runtime/lib python -c 'import {modules}'"
    if release.debian:
        # This runtime needs a newer glibc than the image has, so the peer only installs its wheels.
        test = "true"
    volumes = shlex.join(f"--volume={source}:{target}" for target, source in mounts.items())
    return {
        "CIBW_BUILD": " ".join(f"cp{cell.python.replace('.', '')}-manylinux_x86_64" for cell in cells),
        "CIBW_MANYLINUX_X86_64_IMAGE": shared_image(cache, folder),
        "CIBW_CONTAINER_ENGINE": f"docker; create_args: {volumes}",
        "CIBW_BUILD_FRONTEND": "build[uv]" if tuned else "default",
        "CIBW_ENVIRONMENT": " ".join(f'{name}="{value}"' for name, value in variables.items()),
        "CIBW_REPAIR_WHEEL_COMMAND": (
            f"auditwheel repair --plat {settings.platform} --exclude 'libamdhip64*' --exclude 'librocjpeg*' "
            "-w {dest_dir} {wheel}"
        ),
        "CIBW_TEST_COMMAND": test,
    }


def shared_image(cache: Cache, folder: Path) -> str:
    """The name of the image that both tools run in. It is built if the engine lacks it."""
    engine = connect()
    image = base_image(engine, cache, Log(folder / "image.log"))
    name: str = engine.api.inspect_image(image.id)["RepoTags"][0]
    return name


def _equipped_python(version: str, cache: Cache, folder: Path) -> Path:
    """With what PyPA's images hold for each Python."""
    prefix = folder / f"python{version}"
    if not prefix.exists():
        shutil.copytree(python_prefix(version, cache), prefix, symlinks=True)
        packages = ["pip", "build", f"auditwheel=={tool_versions()['auditwheel']}"]
        uv = toolbox(cache, in_container=True).programs / "uv"
        install = ["pip", "install", "--quiet", "--compile-bytecode", "--link-mode=copy", "--python"]
        subprocess.run([str(uv), *install, str(prefix / "bin" / "python"), *packages], check=True)
        script = f'#!/bin/sh\nexec {manylinux_prefix(version)}/bin/python -m pip "$@"\n'
        files.write_text(prefix / "bin" / "pip", script, executable=True)
        (prefix / "bin" / "auditwheel").unlink()
    return prefix
