"""Follows the printed advice with the real pip and uv. A folder stands in for PyPI."""

import os
import re
import shlex
import subprocess
import sys

from uv import find_uv_bin

from tests.publish.releases import PYTHON, write_wheel
from tests.support.tools import environment


def add_to_index(index, name, version, content, fields="", tags="py3-none-any"):
    folder = index / name.replace("_", "-")
    folder.mkdir(parents=True, exist_ok=True)
    write_wheel(folder, name, version, tags, content, fields)
    links = [f'<a href="{wheel.name}">{wheel.name}</a>' for wheel in folder.glob("*.whl")]
    (folder / "index.html").write_text("<!DOCTYPE html>" + "".join(links))


def commands_in(printed):
    return re.findall(r"(?m)^pip install .*", printed)


def snippet_in(printed):
    return re.search(r"(?ms)^\[project\]$.*explicit = true", printed)[0]


def _run(command, folder, variables):
    clean = {name: value for name, value in environment().items() if not name.startswith(("PIP_", "UV_"))}
    done = subprocess.run(command, cwd=folder, env=clean | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def _installed(venv):
    return {folder.stem for folder in venv.glob("lib/*/site-packages/*.dist-info")}


def install_with_pip(commands, pypi, folder):
    """The names and versions in folder/.venv afterwards."""
    venv = folder / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    variables = {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": pypi.as_uri(),
        "PIP_NO_CACHE_DIR": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }
    for command in commands:
        pip = shlex.join([sys.executable, "-m", "pip", "--python", str(venv)])
        _run(["bash", "-c", pip + command.removeprefix("pip")], folder, variables)
    return _installed(venv)


def install_with_uv(snippet, pypi, folder):
    folder.mkdir(exist_ok=True)
    own = f'[project]\nname = "app"\nversion = "1"\nrequires-python = "=={PYTHON}.*"'
    (folder / "pyproject.toml").write_text(snippet.replace("[project]", own))
    command = [find_uv_bin(), "sync", "--no-cache", "--python", sys.executable]
    _run(command, folder, {"UV_DEFAULT_INDEX": pypi.as_uri(), "XDG_CONFIG_HOME": str(folder)})
    return _installed(folder / ".venv")


def follow(installer, printed, pypi, folder):
    if installer == "pip":
        return install_with_pip(commands_in(printed), pypi, folder)
    return install_with_uv(snippet_in(printed), pypi, folder)
