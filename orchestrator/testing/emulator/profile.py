"""The profile that a job runs with."""

import json
import re
from pathlib import Path

_DIES = re.compile(r"xcd\[0:[0-9]+\]")
_INDEX_OF_A_DIE = re.compile(r"xcd\[(\w+)\]")


def with_one_die(profile: Path) -> str:
    """Return the profile with one compute die (XCD), or as it is if its shape is not the known one.

    The emulator runs each queue on a single die, so further dies cost only time and memory at each start.
    The description of the device stays, and HIP still reports all compute units.
    """
    text = profile.read_text(encoding="utf-8")
    document = json.loads(text)
    try:
        topology = document["topology"]
        [dies] = [part for part in topology["root"]["children"] if part["type"] != "gpu_memory"]
        if not _DIES.fullmatch(dies["name"]):
            return text
        dies["name"] = "xcd[0:1]"
        for link in topology["links"]:
            [variable] = set(_INDEX_OF_A_DIE.findall(link["pattern"]))
            [over_dies] = [each for each in link["for_ranges"] if each["var_name"] == variable]
            over_dies["end"] = 1
    except (LookupError, TypeError, ValueError):
        return text
    return json.dumps(document, indent=2)
