"""Reads a git checkout without writing to it, and gives a copy enough of git to find its version."""

import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from orchestrator.support.errors import InputError

# These decide whether a copy counts as modified. The rest of a .git/config can hold credentials and hooks.
_KEPT_SETTINGS = (
    r"^(core\.(autocrlf|eol|filemode|symlinks|ignorecase|repositoryformatversion)|extensions\.objectformat)$"
)


@dataclass(frozen=True)
class Repository:
    folder: Path
    head: str
    """The commit; empty before the first."""
    branch: str
    refs: str
    changed: tuple[str, ...]
    """The tracked files that count as changed in a copy."""
    shallow: str
    """Where a shallow clone's history ends."""
    commit_time: int | None
    tracked: tuple[str, ...]
    untracked: tuple[str, ...]
    """Those that git does not ignore. One that ends in a slash is a repository of its own."""
    object_folders: tuple[Path, ...]

    def version_inputs(self) -> object:
        """Return all that git in a copy can tell. The refs stand for the objects that they lead to."""
        return [self.head, self.branch, self.refs, self.shallow, self.changed, self.tracked]

    def describe(self) -> str:
        return git_text(self.folder, "describe", "--tags", "--always", "--abbrev=12").strip()

    def is_cut_off_from_its_tags(self) -> bool:
        return bool(self.shallow) and not git_text(self.folder, "describe", "--tags")

    def write_metadata(self, copy: Path, locate: Callable[[Path], str]) -> None:
        """Give `copy` a .git that has no remotes and borrows the objects, which are mounted read-only."""
        target = copy / ".git"
        for folder in ("objects/info", "refs/heads", "refs/tags"):
            (target / folder).mkdir(parents=True)
        self.borrow_objects(copy, locate)
        (target / "HEAD").write_text(f"ref: {self.branch}\n" if self.branch else f"{self.head}\n")
        (target / "packed-refs").write_text(self.refs, errors="surrogateescape")
        (target / "config").write_text(_kept_settings(self.folder))
        index, shallow = _git_paths(self.folder, "index", "shallow")
        for path in filter(Path.exists, (index, shallow, *index.parent.glob("sharedindex.*"))):
            shutil.copyfile(path, target / path.name)

    def borrow_objects(self, copy: Path, locate: Callable[[Path], str]) -> None:
        lines = "".join(f"{locate(folder)}\n" for folder in self.object_folders)
        (copy / ".git/objects/info/alternates").write_text(lines)

    def hide_other_changes(self, copy: Path) -> None:
        """Make the copy's git call just those files changed that the checkout's git does.

        The copy lacks the user's filters, such as Git LFS, and rocwheel's own patches are no edit either.
        """
        modified = git_text(copy, "ls-files", "-z", "--modified", with_users_settings=False).split("\0")
        if hidden := set(modified) - {"", *self.changed}:
            names = os.fsencode("\0".join(sorted(hidden)) + "\0")
            arguments = ("update-index", "-z", "--assume-unchanged", "--stdin")
            git_text(copy, *arguments, check=True, with_users_settings=False, stdin=names)


def enclosing_checkout(folder: Path) -> Path | None:
    """Return the top of the repository that holds `folder`, unless that repository ignores it."""
    for top in (folder, *folder.parents):
        if not is_repository(top):
            continue
        if top != folder and has_git() and git_text(top, "check-ignore", "--", f"{folder}/"):
            return None
        return top
    return None


def is_repository(folder: Path) -> bool:
    """Return whether the folder has a .git that git can use. An archive may hold only a part of one."""
    if not (folder / ".git").exists():
        return False
    if not has_git():
        return True
    if not git_text(folder, "rev-parse", "--resolve-git-dir", ".git"):
        return False
    head = git_text(folder, "rev-parse", "--verify", "--quiet", "HEAD").strip()
    return not head or bool(git_text(folder, "cat-file", "-t", head))


def is_under_git(folder: Path) -> bool:
    """Return whether the folder is a repository, or holds a file that a repository around it tracks."""
    top = enclosing_checkout(folder)
    if top is None:
        return False
    if top == folder or not has_git():
        return True
    return bool(git_text(top, "--literal-pathspecs", "ls-files", "--", str(folder), check=True))


def commit_of(folder: Path) -> str | None:
    """Return the commit of the checkout that holds the folder, without reading its files."""
    top = enclosing_checkout(folder)
    if top is None or not has_git():
        return None
    return git_text(top, "rev-parse", "--verify", "--quiet", "HEAD").strip() or None


def has_git() -> bool:
    return shutil.which("git") is not None


def read_repository(folder: Path) -> Repository:
    objects, shallow = _git_paths(folder, "objects", "shallow")
    status = git_text(folder, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=no")
    changed = tuple(entry[3:] for entry in status.split("\0") if entry)
    head, _, commit_time = (
        git_text(folder, "log", "-1", "--no-show-signature", "--format=%H %ct").strip().partition(" ")
    )
    counts = git_text(folder, "count-objects", "-v") if (objects / "info/alternates").exists() else ""
    borrowed = [line.partition(": ")[2] for line in counts.splitlines() if line.startswith("alternate")]
    return Repository(
        folder=folder,
        head=head,
        branch=git_text(folder, "symbolic-ref", "-q", "HEAD").strip(),
        refs=git_text(folder, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags", "refs/heads"),
        changed=changed,
        shallow=shallow.read_text() if shallow.exists() else "",
        commit_time=int(commit_time) if commit_time else None,
        tracked=_listed(folder, "--cached"),
        untracked=_listed(folder, "--others", "--exclude-standard"),
        object_folders=(objects, *map(Path, borrowed)),
    )


def _kept_settings(folder: Path) -> str:
    # Without the submodules' addresses, which can hold credentials, git would call them not initialised.
    text = "[submodule]\nactive = .\n"
    for line in git_text(folder, "config", "--get-regexp", _KEPT_SETTINGS).splitlines():
        name, has_value, value = line.partition(" ")
        section, key = name.split(".")
        # To git, a key without a value means true.
        text += f"[{section}]\n{key} = {value if has_value else 'true'}\n"
    return text


def _listed(folder: Path, *options: str) -> tuple[str, ...]:
    names = git_text(folder, "ls-files", "-z", *options, check=True).split("\0")
    # A file with a merge conflict is listed several times.
    return tuple(dict.fromkeys(name for name in names if name))


def _git_paths(folder: Path, *names: str) -> list[Path]:
    options = [word for name in names for word in ("--git-path", name)]
    return [
        (folder / line).resolve() for line in git_text(folder, "rev-parse", *options, check=True).splitlines()
    ]


def git_text(
    folder: Path, *arguments: str, check: bool = False, with_users_settings: bool = True, stdin: bytes = b""
) -> str:
    output = git_bytes(folder, *arguments, check=check, with_users_settings=with_users_settings, stdin=stdin)
    return os.fsdecode(output)


def git_bytes(
    folder: Path, *arguments: str, check: bool = False, with_users_settings: bool = True, stdin: bytes = b""
) -> bytes:
    # A git hook that calls rocwheel has variables set that point at its own repository.
    env = {
        name: value for name, value in os.environ.items() if not name.startswith("GIT_") or "CONFIG" in name
    }
    if not with_users_settings:
        env = {name: value for name, value in env.items() if not name.startswith("GIT_")}
        env |= {"GIT_CONFIG_NOSYSTEM": "1", "HOME": os.devnull, "XDG_CONFIG_HOME": os.devnull}
    options = ["--no-optional-locks", "-c", f"safe.directory={folder}", "-c", "core.fsmonitor=false"]
    done = subprocess.run(
        ["git", *options, *arguments], cwd=folder, env=env, input=stdin, capture_output=True, check=False
    )
    if check and done.returncode:
        hint = "Fix the repository, so that `git status` works there."
        raise InputError(f"git cannot read {folder}.", hint, output=os.fsdecode(done.stderr).strip())
    return done.stdout
