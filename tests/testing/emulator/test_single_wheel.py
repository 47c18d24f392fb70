"""`rocwheel test WHEEL`, with no matrix file."""

import json
import shutil

import pytest

from tests.support.projects import under_every_engine
from tests.support.tools import rocwheel
from tests.testing.emulator.installing import FILL, launching

CHECK = "import sys, tiny\nopen('answer.txt', 'w').write(f'{tiny.answer()} {sys.argv[1]}')\n"


@pytest.fixture
def downloads(built, tmp_path):
    """A folder of the user's with the wheel in it."""
    folder = tmp_path / "my downloads"
    folder.mkdir()
    (folder / "check.py").write_text(CHECK)
    shutil.copy(built.wheels[0], folder)
    return folder


def run_in(folder, *arguments, **options):
    [wheel] = folder.glob("*.whl")
    return rocwheel("test", wheel.name, *arguments, cwd=folder, **options)


@pytest.mark.slow
@under_every_engine
def test_the_command_runs_in_the_current_folder_and_its_kernels_are_counted(downloads, with_standin, engine):
    script = f"python check.py {{wheel}} && {launching(FILL)}"
    done = run_in(downloads, "--engine", engine, "--emulate", "gfx942", script, env=with_standin)
    assert "1 of 1 launched" in done.stdout
    assert (downloads / "answer.txt").read_text().startswith("42 /")
    # It must not pass for a wheel that a build has checked.
    assert [path.name for path in (downloads / "wheelhouse").iterdir()] == ["tested"]
    [manifest] = downloads.glob("wheelhouse/tested/*/manifest.json")
    [result] = json.loads(manifest.read_text())["wheels"][0]["tests"].values()
    assert result["kernels"] == {"launched": 1, "total": 1}


@pytest.mark.slow
def test_words_stay_words_and_a_command_that_launches_nothing_fails(downloads, with_standin):
    arguments = ["--engine", "none", "--emulate", "gfx942", "--", "python", "check.py", "$HOME; it's"]
    done = run_in(downloads, *arguments, env=with_standin, status=1)
    assert (downloads / "answer.txt").read_text() == "42 $HOME; it's"
    assert "launched 0 of the wheel's 1 kernels" in done.stderr
    assert "--emulate gfx942 -- python check.py" in done.stderr


@pytest.mark.slow
def test_sources_in_the_current_folder_neither_pass_for_the_wheel_nor_are_removed(downloads, with_standin):
    (downloads / "tiny.py").write_text("def answer(): return 7\n")
    arguments = ["--engine", "none", "--emulate", "gfx942", "--min-kernels", "0", "python check.py x"]
    assert "and not from the wheel" in run_in(downloads, *arguments, env=with_standin, status=1).stderr
    assert (downloads / "tiny.py").exists()


@pytest.mark.slow
def test_without_a_gpu_the_status_is_3(downloads, no_gpu):
    assert (
        "No GPU can be used"
        in run_in(downloads, "--engine", "none", "true", env=no_gpu.env(), status=3).stderr
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.whl"], "There is no command"),
        (["a.whl", "b.whl", "true"], "b.whl is a second wheel"),
        (["test-cp312-rocm7.2"], "rocwheel run JOB"),
        (["a.whl", "--only", "cp312*", "true"], "--only is for a matrix file's jobs"),
        (["--min-kernels", "2"], "--min-kernels is for a wheel that you name"),
    ],
)
def test_arguments_that_do_not_go_together_are_refused(tmp_path, arguments, message):
    assert message in rocwheel("test", *arguments, cwd=tmp_path, status=2).stderr
