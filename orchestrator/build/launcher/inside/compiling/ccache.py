"""Calls ccache on rocwheel's store.

Only this call gets the store's settings. A ccache that the project runs by itself never sees them, and the
project's settings for that one never reach this call.
"""

import os

from . import activity, sharing
from .command import DEPENDENCY_OPTIONS, PREFIX_MAPS, TARGET_OPTIONS, Command
from .digests import digest_of, file_digest
from .journal import Outcome
from .paths import names_the_machine
from .processes import SCRIPT, Output, quoted, read, run, scratch_file

IS_OFF = "the compiler cache is off"
_FROM_THE_HOST = ("CCACHE_DIR", "CCACHE_MAXSIZE", "CCACHE_REMOTE_STORAGE")
_SETTINGS = {
    # ccache would otherwise read a ccache.conf among the project's sources.
    "CCACHE_CONFIGPATH": os.devnull,
    # See inputs.py for what direct mode misses.
    "CCACHE_NODIRECT": "1",
    # ccache maps this file into memory, and crashes on one that was cut short.
    "CCACHE_NOINODECACHE": "1",
    # The launcher's prefix maps keep the working folder out of the object.
    "CCACHE_NOHASHDIR": "1",
    # A build compiles files that it has only just copied or generated.
    "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
}
_FOR_THE_LAUNCHERS_KEY = {
    # The key covers the preprocessor's output, so ccache runs `true` in its place.
    "CCACHE_PREFIX_CPP": "true",
    # The script takes the compiler's place.
    "CCACHE_PREFIX": " ".join(SCRIPT),
}


def is_available() -> bool:
    return bool(os.environ.get("ROCWHEEL_CCACHE"))


def run_uncached(script: str, reason: str, output: Output | None) -> Outcome:
    return Outcome(run(SCRIPT, output=output, script=script), reason=reason)


def run_cached(script: str, command: Command, key: str, output: Output | None) -> Outcome:
    """Run the script unless its result is stored. `command` tells ccache which files the script writes."""
    if not is_available():
        return run_uncached(script, IS_OFF, output)
    with activity.path_for(activity.COMPILER) as mark:
        script = f": > {quoted(mark)}\n{script}"
        return _run_ccache(_as_shown_to_ccache(command), key, _FOR_THE_LAUNCHERS_KEY, output, script)


def _as_shown_to_ccache(command: Command) -> Command:
    """Leave out what ccache would add to the key, although the launcher's key has its whole effect.

    ccache also keeps no dependency file then, which would name the folders of another cell or machine.
    """
    command = command.without(*DEPENDENCY_OPTIONS, *TARGET_OPTIONS, "-Xarch_", *PREFIX_MAPS)
    kept = []
    for argument in command.arguments:
        if argument.language or argument.words[0] == "-o" or not names_the_machine(argument.text):
            kept.append(argument)
    return Command(command.compiler, kept)


def run_nvcc(command: Command) -> Outcome:
    """Let ccache run the preprocessor and make the key, since nvcc has other options."""
    with activity.marked(activity.COMPILER):
        return _run_ccache(command, file_digest(command.compiler), {}, None, "")


def _run_ccache(
    command: Command, key: str, settings: dict[str, str], output: Output | None, script: str
) -> Outcome:
    statistics = scratch_file(".statistics")
    variables = _environment() | settings
    variables["CCACHE_STATSLOG"] = statistics
    variables["CCACHE_COMPILERCHECK"] = f"string:{digest_of(os.environ.get('ROCWHEEL_TOOLCHAIN'), key)}"
    status = run([os.environ["ROCWHEEL_CCACHE"], *command.words], variables, output, script)
    counters = [line for line in os.fsdecode(read(statistics)).splitlines() if not line.startswith("#")]
    if "preprocessed_cache_hit" in counters:
        return Outcome(status, "hit")
    if "cache_miss" in counters:
        return Outcome(status, "miss")
    return Outcome(status, reason=f"ccache reports {' and '.join(counters).replace('_', ' ') or 'nothing'}")


def _environment() -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if not name.startswith("CCACHE_")}
    for name in _FROM_THE_HOST:
        if value := os.environ.get(f"ROCWHEEL_{name}"):
            variables[name] = value
    if folder := os.environ.get("ROCWHEEL_SHARD_FOLDER"):
        # To ccache, the shards' objects are one more remote store, and so have no limit of size.
        store = f"file:{folder}/{sharing.OBJECTS}"
        if sharing.is_in_a_shard():
            variables["CCACHE_RESHARE"] = "1"
        else:
            store += " read-only=true"
        variables["CCACHE_REMOTE_STORAGE"] = f"{store} {variables.get('CCACHE_REMOTE_STORAGE', '')}".strip()
    variables["CCACHE_BASEDIR"] = os.environ.get("ROCWHEEL_CELL", "")
    return variables | _SETTINGS
