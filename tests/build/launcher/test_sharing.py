"""How the last build's times are kept, and how they divide the compiles."""

from hypothesis import given
from hypothesis import strategies as st

from orchestrator.build.launcher.compile_log import CompileStep
from orchestrator.build.launcher.inside.compiling import sharing
from orchestrator.build.launcher.inside.compiling.command import Command, parse
from orchestrator.build.shards.times import balance, read_times, times_of


def step(name, target, seconds, cache):
    fields = {"call": name, "source": name, "reason": "", "native": False, "for_gpu": True}
    return CompileStep(**fields, name=name, target=target, seconds=seconds, cache=cache)


def test_a_hit_keeps_its_earlier_time_and_a_source_that_is_gone_is_forgotten():
    earlier = [{"a": {"host": 1, "gfx942": 9}, "gone": {"host": 5}}, {"a": {"gfx942": 7}}]
    steps = [step("a", "gfx942", 0.1, "hit"), step("a", "host", 2, "miss"), step("a", "host", 3, "miss")]
    assert times_of([*steps, step("new", "", 0.1, "hit")], earlier) == {"a": {"gfx942": 7, "host": 5}}


def test_a_damaged_file_has_no_times(tmp_path):
    (tmp_path / "times.json").write_text('{"a": {"host"')
    assert read_times(tmp_path / "times.json") == {}


@given(st.lists(st.integers(1, 1000), min_size=1), st.integers(1, 9))
def test_no_shard_is_longer_than_another_by_more_than_one_compile(seconds, count):
    shards = balance({str(name): {"": each} for name, each in enumerate(seconds)}, count)
    loads = [sum(seconds[int(name)] for name in shards if shards[name] == n + 1) for n in range(count)]
    assert sum(loads) == sum(seconds)
    assert max(loads) - min(loads) <= max(seconds)


def test_known_times_decide_and_other_sources_go_to_the_shards_in_turn(inside_cell, monkeypatch):
    sources = [f"k{number}.hip" for number in range(9)]
    commands = [Command("clang", parse(["-c", name, "-o", f"objects/{name}.o"])) for name in sources]
    inside_cell.write(dict.fromkeys([*sources, sharing.SHARES], ""))
    monkeypatch.setenv("ROCWHEEL_SHARD_FOLDER", str(inside_cell.src))

    def shares():
        found = []
        for number in (1, 2, 3):
            monkeypatch.setenv("ROCWHEEL_SHARD", f"{number}/3")
            found.append(
                [each.source for each in commands if not sharing.falls_to_another_shard(each, each.output)]
            )
        return found

    assert sorted(shares()) == [sources[0::3], sources[1::3], sources[2::3]]
    names = [sharing.name_of(each, each.output) for each in commands]
    inside_cell.write({sharing.SHARES: "".join(f"{name} 2\n" for name in names)})
    assert shares() == [[], sources, []]
