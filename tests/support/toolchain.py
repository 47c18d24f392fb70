"""The pinned portable toolchain, and other programs from conda-forge, for tests to run directly."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from orchestrator.builders.portable.toolchain import toolchain_root
from orchestrator.builders.prefixes import resolved, user_prefix
from orchestrator.cache import Cache
from tests.support.amd_clang import WITH_CLANG_22

# Never closed: what the tests use stays held until they end.
_cache = Cache()


@dataclass(frozen=True)
class Toolchain:
    rocm: Path

    @property
    def env(self):
        path = [self.rocm / "tools", self.rocm / "bin", self.rocm / "llvm" / "bin", os.environ["PATH"]]
        return os.environ | {"ROCM_PATH": str(self.rocm), "PATH": os.pathsep.join(map(str, path))}

    def run(self, *command, cwd=None, env=None):
        """Run hipcc, cc, c++, cmake or an LLVM tool, and return what it printed."""
        done = subprocess.run(
            list(map(str, command)), cwd=cwd, env=self.env | (env or {}), capture_output=True, text=True
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
        return done.stdout


@pytest.fixture(scope="session")
def toolchain():
    return Toolchain(toolchain_root(_cache))


@pytest.fixture(scope="session")
def rocm_with_clang_22():
    return toolchain_root(_cache, WITH_CLANG_22)


def conda_tools(*specs):
    """A prefix that holds these conda-forge packages."""
    return user_prefix(resolved(specs, _cache), _cache, seen_at=None)
