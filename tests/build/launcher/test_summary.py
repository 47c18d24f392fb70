"""What the closing report says about compiles that cannot be cached."""

import pytest

from orchestrator.build.launcher.compile_log import CompileStep
from orchestrator.build.launcher.inside.compiling.ccache import IS_OFF
from orchestrator.run.outcome import Outcome
from orchestrator.run.time_summary import blocks_of_times, warnings_of_times


def outcomes(*steps):
    """Each step is a call, its seconds, and the reason why it cannot be cached."""
    compiles = []
    for call, seconds, reason in steps:
        fields = {
            "call": call,
            "source": f"{call}.hip",
            "target": "",
            "seconds": seconds,
            "native": False,
            "name": call,
        }
        compiles.append(CompileStep(**fields, for_gpu=True, cache="" if reason else "miss", reason=reason))
    return [Outcome(None, compiles=compiles)]


def test_compiles_are_counted_once_with_the_commonest_reason_first():
    found = outcomes(
        ("a", 1, "rare"), ("b", 1, "common"), ("b", 1, "common"), ("c", 1, "common"), ("d", 1, "")
    )
    [block] = [block for block in blocks_of_times(found, 1) if "not cached" in block.header[0]]
    assert block.rows == [("common", "2"), ("rare", "1")]


def test_the_warning_names_the_reason_that_costs_most():
    found = outcomes(("a", 7, "it is slow"), ("b", 0.5, "common"), ("c", 0.5, "common"), ("d", 2, ""))
    [warning] = warnings_of_times(found)
    assert warning.startswith("80% of the compile time cannot be cached, mostly because it is slow.")


@pytest.mark.parametrize("steps", [[], [("a", 4, "reason"), ("b", 6, "")], [("a", 9, IS_OFF)]])
def test_there_is_no_warning_for_a_small_share_or_a_cache_that_was_turned_off(steps):
    assert warnings_of_times(outcomes(*steps)) == []
