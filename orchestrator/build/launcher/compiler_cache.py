"""The launcher in front of each compiler, and the caches that it uses."""

import os
import re
import shlex
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.build.launcher import compile_log
from orchestrator.cache import marks
from orchestrator.cache.cleaning import entries
from orchestrator.environment.context import JobContext
from orchestrator.environment.job_environment import JobEnvironment
from orchestrator.environment.variables import with_cmake_arguments
from orchestrator.sandbox.base import Value
from orchestrator.sandbox.shell import Shell
from orchestrator.support import console, files, machine, redact
from orchestrator.support.ci_services import current_service
from orchestrator.support.resources import code_digest

_CLANG_DRIVER = re.compile(r"(amd)?clang(\+\+)?(-\d+)?")
# CMake looks for these beside the compiler, for link-time optimisation and for C++20.
_BESIDE_CLANG = ("llvm-ar", "llvm-ranlib", "clang-scan-deps")
_CMAKE_LANGUAGES = ("C", "CXX", "HIP", "CUDA")
_SIZE = "ROCWHEEL_CCACHE_MAXSIZE"
_REMOTE = "ROCWHEEL_CCACHE_REMOTE_STORAGE"


def objects_folder(context: JobContext) -> Path:
    """Return the folder of compiled objects. With `--no-cache`, it is a new one for this job."""
    if context.no_cache:
        return context.scratch()
    return context.cache.folder("ccache", context.project_key)


def notes_folder(context: JobContext, epoch: int) -> Path:
    """Return the folder in which the launcher keeps the compiler's answers, and remove the earlier ones.

    An answer can hold the commit's time or this processor's features, and it knows large files by inode.
    So it lasts only until the next commit, restart of the machine or version of the launcher.
    In an unsealed build, it lasts for one job.
    """
    if context.no_cache or not context.engine.is_sealed:
        return context.scratch()
    prefix = f"notes-{context.project_key}-"
    digest = files.digest_of(epoch, machine.boot_id(), code_digest("build/launcher/inside"))
    folder = context.cache.folder("projects", prefix + digest)
    for entry in entries(context.cache.root, ["projects"]):
        if entry.name.startswith(prefix) and entry != folder:
            marks.remove_entry(entry)
    return folder


def with_launchers(shell: Shell, environment: JobEnvironment) -> Shell:
    """Put inside/launcher.py in front of the compilers on PATH, CMake's, and the one that hipcc calls."""
    folder, survey = environment.folder / "launchers", environment.survey
    launcher = [shell.sandbox.text(word) for word in environment.tools.program("launcher.py")]

    def write(path: Path, *compiler: str) -> None:
        files.write_text(
            path, f'#!/bin/sh\nexec {shlex.join([*launcher, *compiler])} "$@"\n', executable=True
        )

    write(folder / "launch")
    for name, compiler in survey.compilers.items():
        write(folder / "bin" / name, compiler)
    variables: dict[str, Value] = {
        f"CMAKE_{name}_COMPILER_LAUNCHER": folder / "launch" for name in _CMAKE_LANGUAGES
    }
    variables["ROCWHEEL_LAUNCHER"] = folder / "launch"
    if survey.compiler and "nvcc" not in Path(survey.compiler).name:
        (folder / "llvm").mkdir()
        for tool in map(Path, survey.beside_compiler):
            if _CLANG_DRIVER.fullmatch(tool.name):
                write(folder / "llvm" / tool.name, str(tool))
            else:
                (folder / "llvm" / tool.name).symlink_to(tool)
            if tool.name in _BESIDE_CLANG:
                (folder / "bin" / tool.name).symlink_to(tool)
        # hipcc calls clang by its absolute path, which only this variable can change.
        variables["HIP_CLANG_PATH"] = folder / "llvm"
    return shell.with_env(variables).with_first({"PATH": folder / "bin"})


def with_launcher_as_hip_compiler(shell: Shell, environment: JobEnvironment) -> Shell:
    """Have CMake meet the launcher while it detects the HIP compiler. Call this after adding `build.env`.

    That halves its time to configure. The portable builder's compiler leads to the launcher by itself.
    """
    compiler, chosen = environment.survey.compiler, shell.env.get("HIPCXX")
    if not compiler or chosen != compiler or chosen == environment.provided.variables.get("HIPCXX"):
        return shell
    if not _CLANG_DRIVER.fullmatch(Path(compiler).name):
        return shell
    return shell.with_env({"HIPCXX": environment.folder / "launchers" / "llvm" / Path(compiler).name})


def with_ccache(shell: Shell, program: Path, folder: Path, toolchain: str, *, use_remote: bool) -> Shell:
    """Tell the launcher of its store, under names that a project's own ccache does not read."""
    variables: dict[str, Value] = {
        "ROCWHEEL_CCACHE": program,
        "ROCWHEEL_STRACE": program.with_name("strace"),
        "ROCWHEEL_CCACHE_DIR": folder,
        _SIZE: os.environ.get("CCACHE_MAXSIZE", "5G"),
        "ROCWHEEL_TOOLCHAIN": toolchain,
    }
    if use_remote:
        variables[_REMOTE] = os.environ.get("CCACHE_REMOTE_STORAGE", "")
    return shell.with_env(variables)


def with_cell_paths(shell: Shell, folder: Path) -> Shell:
    """Tell the launcher which paths differ between cells and machines, and where to note what it does."""
    sandbox = shell.sandbox
    spellings: tuple[str | Path, ...] = (folder,)
    prefixes = []
    if sandbox.root:
        # Without a container, a path can reach the compiler through the links or resolved.
        spellings += (str(folder),)
        prefixes.append(f"{sandbox.root}=")
        for mount in sandbox.spec.mounts:
            if "=" not in str(mount.source):
                prefixes.append(f"{mount.source}={mount.target}")
    return shell.with_env(
        {
            "ROCWHEEL_CELL": spellings,
            "ROCWHEEL_PREFIXES": "\n".join(prefixes),
            "ROCWHEEL_COMPILES": folder / compile_log.FILE_NAME,
        }
    )


def with_precompiled_headers(shell: Shell, headers: Sequence[str], folder: Path) -> Shell:
    return shell.with_env({"ROCWHEEL_PRECOMPILE": "\n".join(headers), "ROCWHEEL_PRECOMPILED": folder})


def with_relative_run_paths(shell: Shell) -> Shell:
    """Keep the build's folders out of the run paths that CMake writes."""
    return with_cmake_arguments(shell, ["-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON"])


def with_store_settings(shell: Shell) -> Shell:
    """Hand the user's settings for the store to the launcher alone. Call this after adding `build.env`."""
    env = dict(shell.env)
    if size := env.pop("CCACHE_MAXSIZE", None):
        env[_SIZE] = size
    if "CCACHE_DISABLE" in env:
        env.pop("ROCWHEEL_CCACHE", None)
    remote = str(env.pop("CCACHE_REMOTE_STORAGE", env.get(_REMOTE, "")))
    for secret in [*redact.url_secrets(remote), *re.findall(r"bearer-token=([^\s|]+)", remote)]:
        console.mask(secret)
    # A pull request's objects must not reach the builds that trust the remote cache.
    if not current_service().is_trusted():
        remote = _read_only(remote)
    # With `--no-cache`, `with_ccache` has left this name out.
    if _REMOTE in env:
        env[_REMOTE] = remote
    return replace(shell, env=env)


def without_own_caches() -> dict[str, Value]:
    """Return the variables that keep the project's own caches from passing a placeholder on."""
    variables: dict[str, Value] = dict.fromkeys(("CCACHE_DISABLE", "PIP_NO_CACHE_DIR", "UV_NO_CACHE"), "1")
    return variables | {"SCCACHE_C_CUSTOM_CACHE_BUSTER": uuid.uuid4().hex}


def _read_only(remote: str) -> str:
    """Return ccache's `remote_storage` setting with each of its stores marked as read-only."""
    words = []
    for word in re.findall(r"[^\s|]+", remote):
        if re.match(r"[a-z][\w+]*:", word):
            words += [word, "read-only=true"]
        elif not word.startswith("read-only"):
            words.append(word)
    return " ".join(words)
