"""The hint for a sealed build that fails while it names a path which only this machine has."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from orchestrator.inputs.source import Source
from orchestrator.sandbox.shell import Shell
from orchestrator.support.errors import TimeLimitError, WorkError

# A path may follow an option's letters, as in -I/opt/sdk, but not another path's name.
_PATH = re.compile(r"(?:^|[^\w/.-]|-\w+)((?:\.\.)?/[\w/.+@~%-]+)")
# A header that is missing is a "fatal error".
_ERROR_IN_A_SOURCE = re.compile(r":\d+:\d+: error: ")
_PRINT_ABSENT = 'for path; do [[ -e $path ]] || printf "%s\\n" "$path"; done'
_MOST_NAMED = 3


@contextmanager
def explaining_missing_paths(shell: Shell, source: Source, settings: Iterable[str]) -> Iterator[None]:
    """Add the hint to a failure of the block. `settings` are the texts that the user gave the build."""
    try:
        yield
    except TimeLimitError:
        raise
    except WorkError as failure:
        is_fault_in_code = _ERROR_IN_A_SOURCE.search(shell.log.cause())
        if shell.sandbox.is_sealed and not is_fault_in_code:
            named = [*_paths_in([failure.output, *settings], source), *_ends_of_links(source)]
            if missing := _absent_in_sandbox(shell, named):
                failure.hint = (
                    f"The build is sealed, and cannot see {', '.join(missing[:_MOST_NAMED])} on this "
                    "machine. If it needs that, add it to `build.container.mounts` and name it by its "
                    f"absolute path.\n{failure.hint}"
                )
        raise


def _paths_in(texts: Iterable[str], source: Source) -> Iterator[str]:
    project = source.root / source.project
    for text in texts:
        if text.startswith("/"):
            # A setting that is one path may hold spaces.
            yield text
        for written in _PATH.findall(text):
            path = os.path.normpath(project / unquote(written.rstrip(".").replace("///", "/")))
            is_in_the_copy = written.startswith("..") and Path(path).is_relative_to(source.root)
            if not is_in_the_copy:
                yield path


def _ends_of_links(source: Source) -> Iterator[str]:
    for name, file in source.files.items():
        if file.kind == "link":
            end = os.path.normpath((source.root / name).parent / file.content)
            if not Path(end).is_relative_to(source.root):
                yield end


def _absent_in_sandbox(shell: Shell, paths: Iterable[str]) -> list[str]:
    # Unlike Path.exists, this takes any text, however long or strange.
    here = [path for path in dict.fromkeys(paths) if os.path.exists(path)]  # noqa: PTH110
    if not here:
        return []
    output = bytearray()
    command = ["bash", "-c", _PRINT_ABSENT, "rocwheel", *here]
    shell.status_of(command, shown="list the paths that only this machine has", also_to=output.extend)
    return [line for line in os.fsdecode(bytes(output)).splitlines() if line in here]
