"""`nox -s gallery`: builds and tests each project, then prints its outcome, time and size."""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import click
from platformdirs import user_cache_path

from gallery.projects import Project, projects
from orchestrator.cache import Cache
from orchestrator.support import console
from orchestrator.support.errors import RocwheelError

BUILT = "built"
TESTED = "built and tested"


@dataclass(frozen=True)
class Result:
    project: Project
    outcome: str
    build_seconds: float = 0
    wheel_size: int = 0

    def __str__(self) -> str:
        minutes, seconds = divmod(round(self.build_seconds), 60)
        name = f"{self.project.name} {self.project.version}"
        return f"{name:26}{self.outcome:20}{minutes:>4}:{seconds:02}{console.size_text(self.wheel_size):>12}"


def try_project(project: Project, folder: Path, engine: str, cache: Cache, *, from_init: bool) -> Result:
    try:
        project.lay_out(folder, cache)
    except RocwheelError as failure:
        click.echo(f"{failure.cause}\n{failure.output}", err=True)
        return Result(project, "download failed")

    if not from_init:
        project.add_own_files(folder)
    elif not _rocwheel_passes(folder, "init", "--engine", engine, *project.init_options):
        return Result(project, "init failed")

    started = time.monotonic()
    if not _rocwheel_passes(folder, "build", "--engine", engine):
        return Result(project, "build failed", time.monotonic() - started)
    seconds = time.monotonic() - started
    size = sum(wheel.stat().st_size for wheel in folder.glob("wheelhouse/*/*.whl"))
    # The tests that `init` proposes are the project's own, which need a GPU.
    if from_init or not project.has_tests:
        return Result(project, BUILT, seconds, size)
    if not _rocwheel_passes(folder, "test", "--engine", engine):
        return Result(project, "tests failed", seconds, size)
    return Result(project, TESTED, seconds, size)


def _rocwheel_passes(folder: Path, *arguments: str) -> bool:
    return subprocess.call([sys.executable, "-m", "orchestrator", *arguments], cwd=folder) == 0


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(projects())))
@click.option("--engine", type=click.Choice(["auto", "docker", "bubblewrap", "none"]), default="auto")
@click.option(
    "--folder",
    type=click.Path(path_type=Path, file_okay=False),
    default=user_cache_path("rocwheel-gallery"),
    help="Where to lay the projects out. A folder in it that has a project's name is replaced.",
)
@click.option("--from-init", is_flag=True, help="Only build, from the file that `rocwheel init` writes.")
def main(names: tuple[str, ...], engine: str, folder: Path, from_init: bool) -> None:
    """Build and test the named projects, or all of them."""
    folder.mkdir(parents=True, exist_ok=True)
    results = []
    for name in names or projects():
        click.echo(f"\n{name}, in {folder / name}")
        # While the cache is open, no build can trim the stand-in for torch out of it.
        with Cache() as cache:
            results.append(try_project(projects()[name], folder / name, engine, cache, from_init=from_init))
    click.echo(f"\n{'project':26}{'outcome':20}{'build':>7}{'wheel':>12}")
    for result in results:
        click.echo(result)
    if any(result.outcome not in (BUILT, TESTED) for result in results):
        sys.exit(1)


if __name__ == "__main__":
    main()
