"""The variables of a job's commands: the user's own, and those by which build systems find their way."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from orchestrator.environment.survey import Survey
from orchestrator.matrix.axes import Axes, variable_name
from orchestrator.matrix.settings import JobSettings
from orchestrator.rocm.targets import processor
from orchestrator.sandbox.base import Value
from orchestrator.sandbox.network import index_identity
from orchestrator.sandbox.shell import Shell
from orchestrator.support import files


@dataclass(frozen=True)
class UserVariables:
    env: Mapping[str, str]
    passed: Mapping[str, str]
    """The values that `pass-env` hands on."""
    axes: Axes
    """All but the Python, so that the cells of one job can have equal variables."""
    secret_names: tuple[str, ...]

    @classmethod
    def of(cls, settings: JobSettings, axes: Axes, secrets: Mapping[str, str]) -> Self:
        others = {name: value for name, value in axes.items() if name != "python"}
        return cls(settings.env, passed_variables(settings), others, tuple(sorted(secrets)))

    @property
    def values(self) -> dict[str, str]:
        return {**self.passed, **self.env}

    @property
    def index_settings(self) -> dict[str, str]:
        """Return the variables that decide what a requirement resolves to."""
        values = self.values
        return {name: values[name] for name in index_identity(values)}

    @property
    def index_deciders(self) -> dict[str, str]:
        """Return those without credentials, so that a new token resolves nothing again."""
        return index_identity(self.values)

    def added_to(self, shell: Shell, python: str, secrets: Mapping[str, str]) -> Shell:
        """Set the variables over the shell's. CMAKE_ARGS is added to, since ours has the targets."""
        own = dict(self.passed)
        for name, value in self.env.items():
            own[name] = shell.filled(value)
            if name.endswith("PATH"):
                own[name] = _extending_itself(name, own[name], shell)
        if "CMAKE_ARGS" in own:
            own["CMAKE_ARGS"] = f"{shell.env.get('CMAKE_ARGS', '')} {own['CMAKE_ARGS']}".strip()
        axes = {variable_name(name): value for name, value in {"python": python, **self.axes}.items()}
        return shell.with_env({**axes, **own, **secrets})


def passed_variables(settings: JobSettings) -> dict[str, str]:
    return {name: os.environ[name] for name in settings.pass_env if name in os.environ}


def _extending_itself(name: str, value: str, shell: Shell) -> str:
    """Return a search path such as `/mine:$PATH` with its earlier value filled in."""
    itself = (f"${name}", f"${{{name}}}")
    items = value.split(":")
    if not any(item in itself for item in items):
        return value
    earlier = shell.sandbox.text(shell.env.get(name, ""))
    return shell.sandbox.text(tuple(earlier if item in itself else item for item in items))


def with_targets(shell: Shell, accelerator: str, targets: Sequence[str], folder: Path) -> Shell:
    """Set the targets in each variable that some build system reads them from."""
    if not targets:
        return shell
    if accelerator == "cuda":
        numbers = [target.removeprefix("sm_") for target in targets]
        for_cmake = {"CMAKE_CUDA_ARCHITECTURES": ";".join(numbers)}
        dotted = (re.sub(r"(\d[a-z]?)$", r".\1", number) for number in numbers)
        others: dict[str, Value] = {"CUDAARCHS": ";".join(numbers), "TORCH_CUDA_ARCH_LIST": ";".join(dotted)}
    else:
        for_cmake = dict.fromkeys(
            ("CMAKE_HIP_ARCHITECTURES", "GPU_TARGETS", "AMDGPU_TARGETS"), ";".join(targets)
        )
        files.write_text(folder / "targets.lst", "".join(f"{processor(target)}\n" for target in targets))
        others = dict.fromkeys(("PYTORCH_ROCM_ARCH", "GPU_ARCHS"), ";".join(targets))
        # Projects put these after `--offload-arch=` as they are, often in a command that a shell runs.
        others |= dict.fromkeys(("HIP_ARCHITECTURES", "HCC_AMDGPU_TARGET"), ",".join(targets))
        others["ROCM_TARGET_LST"] = folder / "targets.lst"
    # FORCE_CUDA keeps a setup.py from dropping its kernels on a machine without a GPU, for ROCm too.
    shell = shell.with_env({**for_cmake, **others, "FORCE_CUDA": "1"})
    return with_cmake_arguments(shell, [f"-D{name}={value}" for name, value in for_cmake.items()])


def with_cmake_arguments(shell: Shell, arguments: Sequence[str]) -> Shell:
    return shell.with_env(
        {"CMAKE_ARGS": " ".join([str(shell.env.get("CMAKE_ARGS", "")), *arguments]).strip()}
    )


def with_job_count(shell: Shell, count: int) -> Shell:
    """Tell build systems how many jobs to run, unless the user has."""
    names = ("CMAKE_BUILD_PARALLEL_LEVEL", "MAX_JOBS", "ROCWHEEL_JOBS")
    return shell.with_env({**dict.fromkeys(names, str(count)), "MAKEFLAGS": f"-j{count}", **shell.env})


def with_toolchain(shell: Shell, survey: Survey, accelerator: str) -> Shell:
    """Set the variables by which projects find ROCm or CUDA, where the builder has not set them."""
    root = survey.root or ""
    if accelerator == "rocm":
        found = {"ROCM_PATH": root, "ROCM_HOME": root, "HIP_PATH": root, "HIP_PLATFORM": "amd"}
        compiler_variable = "HIPCXX"
    else:
        found = {"CUDA_HOME": root}
        compiler_variable = "CUDACXX"
    if survey.compiler:
        found[compiler_variable] = survey.compiler
    shell = shell.with_env({**found, **shell.env, **survey.variables})
    path = (shell.sandbox.text(shell.env["PATH"]), f"{root}/bin")
    return shell.with_env({"PATH": path}).with_first({"CMAKE_PREFIX_PATH": root})


def with_conda_libraries(shell: Shell, prefix: Path) -> Shell:
    # conda-forge's mpicc and mpic++ would otherwise call its own GCC, which is not there.
    for_mpi = {"MPICH_CC": "cc", "MPICH_CXX": "c++", "OMPI_CC": "cc", "OMPI_CXX": "c++"}
    return shell.with_env(for_mpi).with_first(
        {
            "CMAKE_PREFIX_PATH": prefix,
            "CPATH": prefix / "include",
            "LIBRARY_PATH": prefix / "lib",
            "PKG_CONFIG_PATH": (prefix / "lib" / "pkgconfig", prefix / "share" / "pkgconfig"),
            "AUDITWHEEL_LD_LIBRARY_PATH": prefix / "lib",
        }
    )
