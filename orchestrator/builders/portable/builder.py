"""The `portable` builder, under any engine."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from orchestrator.builders.base import Builder, BuilderEnvironment, check_version
from orchestrator.builders.portable import compiler, gnu, system
from orchestrator.builders.portable.limits import check_release
from orchestrator.builders.portable.llvm import SYSROOT
from orchestrator.builders.portable.releases import Release, release_for
from orchestrator.builders.portable.root_filesystem import root_folder, root_inputs, write_root_filesystem
from orchestrator.builders.portable.runtime import runtime_root
from orchestrator.builders.portable.stand_ins import runtime_with_stand_ins, stand_ins_for
from orchestrator.builders.portable.toolchain import MOUNT_POINT, toolchain_inputs, toolchain_root
from orchestrator.builders.pythons import with_missing_pythons
from orchestrator.cache import Cache
from orchestrator.matrix.plan import Cell, Plan
from orchestrator.sandbox.base import Engine, Mount, Value
from orchestrator.sandbox.engine_images import Image
from orchestrator.sandbox.images.own import OwnImages
from orchestrator.support import files
from orchestrator.support.errors import InputError
from orchestrator.support.logs import Log
from orchestrator.support.resources import code_digest, shipped

_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_DOCKERFILE = shipped("dockerfiles") / "portable" / "Dockerfile"


class PortableBuilder(Builder):
    @classmethod
    def check(cls, cell: Cell, plan: Plan) -> None:
        check_version(cell, check_release(cell).version)

    def identity(self) -> object:
        code = code_digest("builders", "rocm/catalogue.json")
        return [self.name, self._release.name, self._libraries, self._is_sealed, code]

    def compiler_identity(self) -> object:
        """Leave the libraries out: they add only headers, so cached objects outlive a change to the list."""
        return [toolchain_inputs(self._release), gnu.gnu_inputs(), self._is_sealed]

    def build_environment(self, pythons: Sequence[str], needed: Sequence[str] = ()) -> BuilderEnvironment:
        cache = self._request.cache
        rocm = toolchain_root(cache, self._release, self._libraries, needed)
        tools = compiler.compiler_prefix(cache, self._release)
        gcc = self._request.cleanup.enter_context(gnu.gnu_compilers(cache, self._release))
        mounts = [
            Mount(rocm, MOUNT_POINT),
            Mount(tools, compiler.MOUNT_POINT),
            Mount(gcc.folder, gnu.MOUNT_POINT),
        ]
        environment = self._environment(pythons, mounts, _build_variables(rocm, tools, gcc.folder))
        return replace(environment, failures=gcc.failures)

    def runtime_environment(self, pythons: Sequence[str], needed: Sequence[str] = ()) -> BuilderEnvironment:
        return self._runtime_environment(pythons, runtime_root(self._request.cache, self._release, needed))

    def smoke_environment(self, pythons: Sequence[str]) -> BuilderEnvironment:
        rocm = runtime_with_stand_ins(self._request.cache, self._release, self._libraries)
        return self._runtime_environment(pythons, rocm)

    def stand_ins(self) -> list[str]:
        return stand_ins_for(self._release, self._libraries)

    def _runtime_environment(self, pythons: Sequence[str], rocm: Path) -> BuilderEnvironment:
        variables: dict[str, Value] = {"PATH": _SYSTEM_PATH, "ROCM_PATH": rocm}
        return self._environment(pythons, [Mount(rocm, MOUNT_POINT)], variables)

    @cached_property
    def _release(self) -> Release:
        # `check` has refused an unknown release, unless this builder is only a test job's `image`.
        shared = self._request.shared
        release = release_for(shared.accelerator_version)
        if release is None or shared.accelerator != "rocm":
            cause = f"The builder `portable` has no runtime for {shared.variant}."
            raise InputError(cause, "Name another `test.image`.")
        return release

    @property
    def _libraries(self) -> Sequence[str]:
        # With torch a build gets every library: torch asks for most, and linking needs little of each.
        if self._request.shared.has_torch and self._release.debian:
            return list(self._release.debian.libraries)
        return self._request.shared.rocm_libraries

    @property
    def _is_sealed(self) -> bool:
        # Docker and bubblewrap give the same files at the same paths, so they share what is cached.
        return self._request.engine.is_sealed

    def _environment(
        self, pythons: Sequence[str], mounts: list[Mount], variables: dict[str, Value]
    ) -> BuilderEnvironment:
        request, versions = self._request, dict.fromkeys(pythons)
        if pins := self._release.debian:
            libraries = system.system_folder(request.cache, pins)
            mounts += [Mount(libraries, target) for target in system.MOUNT_POINTS]
            variables["ROCWHEEL_RUN"] = libraries / "run"
            seen_at = system.MOUNT_POINTS[0] if self._is_sealed else str(libraries)
            prefix_for = partial(system.python_on_system, system=seen_at)
            interpreters, python_mounts = with_missing_pythons(versions, request.cache, prefix_for)
        else:
            interpreters, python_mounts = with_missing_pythons(versions, request.cache)
        all_mounts = (*mounts, *python_mounts)
        if not self._is_sealed:
            return BuilderEnvironment(None, all_mounts, variables, interpreters)
        if request.engine.images is None:
            return BuilderEnvironment(str(root_folder(request.cache)), all_mounts, variables, interpreters)
        image = base_image(request.engine, request.cache, request.log)
        return BuilderEnvironment(image.id, all_mounts, variables, interpreters, image.reference)


def _build_variables(rocm: Path, tools: Path, gcc: Path) -> dict[str, Value]:
    return {
        "PATH": (rocm / "tools", rocm / "bin", gcc / "bin", _SYSTEM_PATH),
        "ROCM_PATH": rocm,
        "HIPCXX": rocm / "llvm" / "bin" / "clang++",
        "CC": "clang",
        "CXX": "clang++",
        # For builds that load what they have just made. On manylinux, the loader knows these folders.
        "LD_LIBRARY_PATH": (rocm / "lib", tools / compiler.RUNTIMES),
        "GIT_EXEC_PATH": tools / "libexec" / "git-core",
        # Not the host's libraries, which are built for a newer glibc.
        "PKG_CONFIG_LIBDIR": rocm / "lib" / "pkgconfig",
        "CMAKE_ARGS": "-DCMAKE_IGNORE_PREFIX_PATH=/;/usr;/usr/local",
        # CMake's find_library(rt) and find_path(dlfcn.h) do not ask the compiler where glibc is.
        "CMAKE_LIBRARY_PATH": tools / SYSROOT / "usr" / "lib64",
        "CMAKE_INCLUDE_PATH": tools / SYSROOT / "usr" / "include",
        "AUDITWHEEL_LD_LIBRARY_PATH": tools / compiler.RUNTIMES,
    }


def base_image(engine: Engine, cache: Cache, log: Log) -> Image:
    images = engine.images
    assert images

    def build(name: str) -> Image:
        with cache.scratch() as context:
            shutil.copy(_DOCKERFILE, context)
            write_root_filesystem(context, cache)
            return images.build(context, name, log)

    key = files.digest_of(root_inputs(), _DOCKERFILE.read_text())
    return OwnImages(images, cache).obtain(f"rocwheel-portable:{key}", build)
