"""Which of a project's files a build sees.

In a checkout, git says which. In an unpacked archive nothing says what was committed, and .gitignore may well
match it, so a build sees every file there, as `pip wheel .` does. What earlier builds left stays out.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.inputs import git, leftovers
from orchestrator.support import console
from orchestrator.support.errors import InputError


class Listing:
    def __init__(self, root: Path, outputs: Sequence[Path]) -> None:
        """`outputs` are the folders that rocwheel itself writes."""
        self.root = root
        self.paths: set[Path] = set()
        self.repositories: dict[Path, git.Repository] = {}
        self._outputs = [folder for folder in outputs if not root.is_relative_to(folder)]
        self._leftovers = {root: False}

    def add_checkout(self, folder: Path) -> None:
        """Add the files that git tracks or does not ignore, with those of the submodules."""
        repository = self._add_repository(folder)
        tracked = [folder / name for name in repository.tracked]
        untracked = [folder / name for name in repository.untracked]
        paths = [path for path in tracked if not self._is_written_by_this_run(path)]
        untracked = [path for path in untracked if not self._is_leftover(path.parent)]
        paths += leftovers.without_wheelhouses(untracked)
        for path in paths:
            if path.is_symlink() or not path.is_dir():
                self.paths.add(path)
            elif git.is_repository(path):
                self.add_checkout(path)
            elif any(path.iterdir()):
                # This is a submodule whose files were copied or unpacked.
                self.add_archive(path)
            else:
                fix = "`git submodule update --init --recursive` fills it."
                console.warn(f"The submodule {path} is empty. {fix}")

    def add_archive(self, folder: Path) -> None:
        """Add all the files in a folder, whatever git would ignore."""
        try:
            paths = leftovers.without_wheelhouses(list(self._walk(folder)))
            self.paths.update(leftovers.without_build_products(paths))
        except PermissionError as failure:
            raise unreadable(Path(failure.filename)) from None

    def _walk(self, folder: Path) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            if path.name == ".git" and git.is_repository(folder):
                if git.has_git():
                    self._add_repository(folder)
            elif path.name == "config" and ".git" in path.relative_to(self.root).parts:
                # A .git that git cannot use is copied like any folder, but this file can hold credentials.
                continue
            elif path.is_symlink() or not path.is_dir():
                yield path
            elif not self._is_leftover(path) and not leftovers.is_build_folder(path):
                yield from self._walk(path)

    def _add_repository(self, folder: Path) -> git.Repository:
        if folder not in self.repositories:
            self.repositories[folder] = git.read_repository(folder)
        return self.repositories[folder]

    def _is_written_by_this_run(self, path: Path) -> bool:
        return any(leftovers.is_part_of_wheelhouse(path, output) for output in self._outputs)

    def _is_leftover(self, folder: Path) -> bool:
        """Return whether the folder is, or lies in, an output, a cache or a virtual environment."""
        if folder not in self._leftovers:
            self._leftovers[folder] = (
                self._is_leftover(folder.parent) or folder in self._outputs or leftovers.is_generated(folder)
            )
        return self._leftovers[folder]


def list_files(project: Path, outputs: Sequence[Path], matrix_file: Path | None) -> Listing:
    """List the files of the checkout or the unpacked archive that holds `project`."""
    checkout = git.enclosing_checkout(project)
    is_under_git = git.is_under_git(project)
    is_sdist = (project / "PKG-INFO").is_file()
    if is_sdist and not is_under_git:
        # An sdist is complete, and has its version. It must not take one from a repository around it.
        checkout = None

    archive = None
    if is_sdist:
        archive = project
    elif not is_under_git:
        archive = _top_of_archive(project, matrix_file)

    listing = Listing(checkout or archive or project, outputs)
    if checkout and git.has_git():
        listing.add_checkout(checkout)
    elif checkout:
        archive = checkout
    if archive:
        listing.add_archive(archive)
    return listing


def unreadable(path: Path) -> InputError:
    hint = "Make it readable, or move it away. In a git checkout you can also list it in .gitignore."
    return InputError(f"Cannot read {path}.", hint)


def _top_of_archive(project: Path, matrix_file: Path | None) -> Path:
    """Return the matrix file's folder if that was a repository's root, and else the project's own."""
    if matrix_file is None or not project.is_relative_to(matrix_file.parent):
        return project
    folder = matrix_file.parent
    # Without this sign it could be any folder, such as the user's home, and all of it would be copied.
    if (folder / ".gitignore").is_file() and not git.is_under_git(folder):
        return folder
    return project
