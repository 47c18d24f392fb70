"""Makes sure that a test job's venv holds the built wheel, and watches what its tests do."""

import json
import shutil
from pathlib import Path
from urllib.parse import unquote

from packaging.utils import canonicalize_name

from orchestrator.python.venv import Venv
from orchestrator.support.errors import WorkError

PYTEST_PLUGIN = "rocwheel_pytest_events"


def events_folder(venv: Venv) -> Path:
    """Return where the observers write. It never changes, so they need no variable to find it."""
    return venv.environment.folder / "events"


def add_observers(venv: Venv, modules: list[str]) -> None:
    site, tools = venv.site_packages, venv.environment.tools
    shutil.copyfile(tools.file("pytest_events.py"), site / f"{PYTEST_PLUGIN}.py")
    shutil.copyfile(tools.file("unittest_events.py"), site / "rocwheel_unittest_events.py")
    shutil.copyfile(tools.file("import_witness.py"), site / "rocwheel_import_witness.py")
    events = venv.shell.sandbox.locate(events_folder(venv))
    start = f"import rocwheel_import_witness; rocwheel_import_witness.watch({modules!a}, {events!a})\n"
    (site / "rocwheel_import_witness.pth").write_text(start)


def check_is_installed(venv: Venv, wheel: Path) -> None:
    name = canonicalize_name(wheel.name.partition("-")[0])
    origins = []
    for folder in venv.site_packages.glob("*.dist-info"):
        if canonicalize_name(folder.stem.rpartition("-")[0]) != name:
            continue
        direct_url = folder / "direct_url.json"
        if direct_url.exists():
            origins.append(unquote(json.loads(direct_url.read_text())["url"]))
        else:
            origins.append("an index")
    if not origins or not all(origin.endswith(f"/wheel/{wheel.name}") for origin in origins):
        now = f"replaced by {name} from {origins[0]}" if origins else "removed"
        hint = (
            "Nothing in `test.requires` or `test.before` may install the project. "
            "For its extras, set `test.extras`."
        )
        raise WorkError(f"The wheel that was built has been {now}.", hint)
