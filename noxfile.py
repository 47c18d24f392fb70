import os
import sys
from pathlib import Path

import nox

# A nox that was installed alone does not have rocwheel yet.
sys.path.insert(0, str(Path(__file__).parent))

from orchestrator.sessions import use_matrix

use_matrix("matrices/quickstart.yaml")
# Without bytecode, each of the many rocwheel processes in the tests and benchmarks would compile it anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
nox.options.reuse_venv = "yes"
nox.options.default_venv_backend = "venv"


@nox.session(default=False)
def tests(session: nox.Session) -> None:
    """Run the tests. Arguments after `--` go to pytest, where `-n 0` keeps them in one process."""
    session.install("--editable", ".[test]")
    session.run("pytest", "--numprocesses=auto", "--maxprocesses=4", *session.posargs)


@nox.session(default=False)
def lint(session: nox.Session) -> None:
    """Check style, types, and that imports point down."""
    session.install("--editable", ".[lint]")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy", "--strict")
    session.run("lint-imports")


@nox.session(default=False)
def bench(session: nox.Session) -> None:
    """Measure rocwheel beside its peers. After `--`: wheels, kernels, shards, torch, matrix or builds."""
    session.install("--editable", ".[bench]")
    for name in session.posargs or ["wheels", "kernels", "shards", "torch", "matrix", "builds"]:
        session.run("python", "-m", f"benchmarks.{name}")


@nox.session(default=False)
def reference(session: nox.Session) -> None:
    """Write the matrix file's schema and the pages in docs/reference/ from the code."""
    session.install("--editable", ".")
    session.run("python", "-m", "orchestrator.matrix.reference")
    session.run("python", "-m", "orchestrator.cli.reference")


@nox.session(default=False)
def repin(session: nox.Session) -> None:
    """Solve the pinned packages again. After `--`: which of them, such as rocm-7.2 or python3.15."""
    session.install("--editable", ".")
    session.run("python", "-m", "orchestrator.builders.repin", *session.posargs)


@nox.session(default=False)
def lock(session: nox.Session) -> None:
    """Renew the lock of rocwheel's own dependencies, and the workflows that use it."""
    session.install("--editable", ".")
    session.run("python", "-m", "orchestrator.ci.lock")
    session.run("rocwheel", "generate", "-m", "matrices/hipjpeg.yaml")


@nox.session(default=False)
def gallery(session: nox.Session) -> None:
    """Build and test other people's projects. After `--`: their names, such as lightgbm."""
    session.install("--editable", ".")
    session.run("python", "-m", "gallery", *session.posargs)
