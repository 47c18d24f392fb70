import os
import shutil

import pytest

from orchestrator.build.launcher.inside.compiling import paths
from orchestrator.builders.tools import ccache_prefix
from orchestrator.cache import Cache
from tests.build.launcher.cells import CellFolder
from tests.support.amd_clang import make_stand_in
from tests.support.tools import lacking


@pytest.fixture(autouse=True)
def as_in_a_new_call():
    for answer in (paths.cell_folders, paths.machine_folders, paths.mapped_folders, paths.within_cell):
        answer.cache_clear()


@pytest.fixture(scope="session")
def system_compiler():
    return shutil.which("cc") or lacking("a C compiler")


@pytest.fixture
def cell(tmp_path, system_compiler):
    """With this machine's C compiler, and no ccache."""
    return CellFolder(tmp_path / "cp312", {"cc": system_compiler})


@pytest.fixture
def inside_cell(tmp_path, monkeypatch):
    """This process works in the cell's sources, as the launcher does, and may keep notes."""
    cell = CellFolder(tmp_path / "cp312", {})
    for name, value in cell.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(cell.src)
    return cell


@pytest.fixture(scope="session")
def ccache():
    with Cache() as cache:
        prefix = ccache_prefix(cache) or lacking("ccache")
        yield prefix / "bin" / "ccache"


@pytest.fixture(scope="session")
def strace(ccache):
    return shutil.which("strace", path=f"{ccache.parent}:{os.environ['PATH']}") or lacking("strace")


@pytest.fixture
def rocm(toolchain):
    return toolchain.rocm


@pytest.fixture
def programs(rocm):
    """The folder of the clang++ that cells have."""
    return rocm / "llvm" / "bin"


@pytest.fixture(scope="session")
def amds_programs(rocm_with_clang_22, tmp_path_factory):
    """The programs of a stand-in for AMD's pip SDK."""
    return make_stand_in(tmp_path_factory.mktemp("stand-in-sdk"), "10.1", rocm_with_clang_22)


@pytest.fixture
def new_cell(tmp_path, rocm, programs, ccache, strace):
    """Makes cells with the portable toolchain. They share one compiler cache."""

    def make(name="cp312"):
        compilers = {"cc": rocm / "tools" / "cc", "clang++": programs / "clang++"}
        variables = {
            "ROCM_PATH": rocm,
            "ROCWHEEL_CCACHE": ccache,
            "ROCWHEEL_CCACHE_DIR": tmp_path / "cache",
            "ROCWHEEL_STRACE": strace,
            "SOURCE_DATE_EPOCH": "1",
            "ROCWHEEL_JOBS": "2",
        }
        cell = CellFolder(tmp_path / name, compilers, variables)
        cell.env["PATH"] = cell.env["PATH"].replace(os.pathsep, f":{rocm}/tools:{rocm}/bin:", 1)
        cell.env["HIP_CLANG_PATH"] = str(cell.folder.parent / "launchers" / "bin")
        return cell

    return make
