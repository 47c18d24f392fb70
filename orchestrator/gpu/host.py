"""The machine whose GPUs are read. Paths are spelt as the host spells them, without ROCWHEEL_HOST_ROOT."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from orchestrator.support.errors import InputError


@dataclass(frozen=True)
class Host:
    root: Path
    env: Mapping[str, str]

    @classmethod
    def current(cls) -> "Host":
        root = Path(os.environ.get("ROCWHEEL_HOST_ROOT") or "/").absolute()
        if not os.access(root, os.X_OK) or not root.is_dir():
            raise InputError(
                f"ROCWHEEL_HOST_ROOT is {root}, which is not a folder that you can read.",
                "Point it at the folder that holds the host's dev/ and sys/, or unset it.",
            )
        return cls(root, dict(os.environ))

    def path(self, name: str) -> Path:
        return self.root / name.lstrip("/")

    def shown(self, path: Path) -> str:
        """Return a path as the host spells it."""
        return f"/{path.relative_to(self.root)}" if path.is_relative_to(self.root) else str(path)

    def folders_in(self, variable: str) -> list[Path]:
        return [Path(folder) for folder in self.env.get(variable, "").split(":") if folder]

    def exists(self, name: str) -> bool:
        return os.access(self.path(name), os.F_OK)

    def read(self, name: str) -> str:
        return self.path(name).read_text(encoding="utf-8", errors="replace")

    def glob(self, pattern: str) -> list[str]:
        return sorted(f"/{found.relative_to(self.root)}" for found in self.root.glob(pattern.lstrip("/")))

    def open_error(self, name: str) -> OSError | None:
        """Try to open a node, and return the error. Nothing else shows what its ACL and the cgroup allow."""
        try:
            os.close(os.open(self.path(name), os.O_RDWR | os.O_NONBLOCK | os.O_NOCTTY))
        except OSError as failure:
            return failure
        return None
