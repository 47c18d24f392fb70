"""Runs the compiler's own programs on this machine, to set a toolchain up."""

import subprocess
from pathlib import Path

from orchestrator.support.errors import MachineError

SYSROOT = "x86_64-conda-linux-gnu/sysroot"


def run_tool(prefix: Path, program: str, *arguments: str | Path) -> str:
    """Run one of LLVM's programs on the compiler's own glibc, so that this machine's does not matter."""
    glibc = prefix / SYSROOT / "lib64"
    command = [glibc / "ld-linux-x86-64.so.2", "--library-path", glibc, prefix / "bin" / program, *arguments]
    done = subprocess.run(command, env={}, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        hint = "Check the free disk space, and that programs may run from the cache's file system."
        raise MachineError(f"{program} failed while the toolchain was set up.", hint, output=done.stdout)
    return done.stdout


def compile_c(prefix: Path, source: str, folder: Path) -> Path:
    """Compile C that needs no headers, in a scratch folder, and return the object."""
    path, compiled = folder / "generated.c", folder / "generated.o"
    path.write_text(source)
    run_tool(prefix, "clang", "--no-default-config", "-w", "-fPIC", "-c", path, "-o", compiled)
    return compiled
