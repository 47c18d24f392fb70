"""The wheelhouse and its manifest."""

import time

import pytest

from orchestrator.support import files
from orchestrator.support.errors import WorkError
from orchestrator.wheelhouse.folder import Wheelhouse
from orchestrator.wheelhouse.manifest import WheelRecord


def commit(wheelhouse, text, *, seconds_ago, cell="cell"):
    wheel = wheelhouse.root.with_name("made.whl")
    wheel.write_text(text)
    record = WheelRecord(cell=cell, status="ok", path="label/a.whl", sha256=files.sha256_of(wheel))
    record.run_started = time.time() - seconds_ago
    return wheelhouse.commit_unless_overtaken(record, {"label/a.whl": wheel})


@pytest.mark.parametrize("cell", ["cell", "another cell with the same wheel"])
def test_an_older_run_does_not_replace_a_newer_ones_wheel(tmp_path, cell):
    wheelhouse = Wheelhouse(tmp_path / "out")
    commit(wheelhouse, "newer", seconds_ago=10)
    assert not commit(wheelhouse, "older", seconds_ago=20, cell=cell)
    assert wheelhouse.checked_wheel("cell")[0].read_text() == "newer"


def test_an_older_runs_failure_does_not_remove_a_newer_ones_wheel(tmp_path):
    wheelhouse = Wheelhouse(tmp_path / "out")
    commit(wheelhouse, "newer", seconds_ago=10)
    wheelhouse.commit_unless_overtaken(WheelRecord(cell="cell", status="failed", run_started=1), {})
    assert wheelhouse.checked_wheel("cell")[0].read_text() == "newer"


def test_a_time_from_a_clock_that_is_ahead_blocks_nothing(tmp_path):
    wheelhouse = Wheelhouse(tmp_path / "out")
    commit(wheelhouse, "from elsewhere", seconds_ago=-3600)
    assert commit(wheelhouse, "ours", seconds_ago=0)


def test_a_cell_of_another_matrix_file_cannot_take_a_wheels_name(tmp_path):
    stable, nightly = (Wheelhouse(tmp_path / "out", tmp_path / name) for name in ("stable", "nightly"))
    stable.matrix_file.touch()
    nightly.matrix_file.touch()
    commit(stable, "stable", seconds_ago=10)
    with pytest.raises(WorkError, match="of another matrix file"):
        commit(nightly, "nightly", seconds_ago=0, cell="another cell")
    assert stable.checked_wheel("cell")[0].read_text() == "stable"
