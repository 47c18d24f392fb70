"""What a failed build leaves, and the shell that opens there."""

import re
import shlex
import subprocess
import zipfile
from pathlib import Path

from tests.support.projects import KERNEL
from tests.support.tools import command_line


def printed(label, said):
    return re.search(rf"{label}\s+(.+)", said)[1]


def test_the_printed_command_opens_the_tree_as_the_build_left_it(tiny, engine):
    tiny.write({"kernel.hip": KERNEL + "misspelt_name a;\n"}).matrix(build={"before": "echo made > made.txt"})
    said = tiny.build(engine=engine, status=1).stderr
    sources = Path(printed("tree is", said)) / "src"
    words = shlex.split(printed("Open a shell in it with:", said))
    typed = (
        "cat made.txt; sed -i /misspelt/d kernel.hip\n"
        "python -c 'import backend, sys; backend.build_wheel(\".\"); print(sys.prefix)'; exit 5\n"
    )

    command = command_line(*words[words.index("build") :])
    done = subprocess.run(command, cwd=tiny.folder, input=typed, capture_output=True, text=True, timeout=300)

    assert done.returncode == 5, done.stderr
    assert re.search(r"(?s)made\s.*/cp312/env\s", done.stdout)
    assert b"amdhsa--gfx942" in (sources / "tiny/libtiny.so").read_bytes()
    assert "misspelt_name" in (tiny.folder / "kernel.hip").read_text()


def test_a_wheel_that_fails_a_check_is_kept_outside_the_wheelhouse_until_a_build_passes(tiny, sealed):
    tiny.matrix(smoke={"imports": ["absent"]})
    for _ in ("compiled", "taken from the cache"):
        wheel = Path(printed("wheel that failed is", tiny.build(engine=sealed, status=1).stderr))
        assert "tiny/libtiny.so" in zipfile.ZipFile(wheel).namelist()
        assert list(tiny.folder.rglob("*.whl")) == []

    tiny.matrix().build(engine=sealed)

    assert not wheel.parent.exists()
    assert "No failed build" in tiny.build("--inspect", engine=sealed, status=2).stderr


def test_a_build_with_secrets_leaves_nothing(tiny):
    tiny.matrix(secrets={"TOKEN": {}}, build={"before": "echo $TOKEN > token.txt; false"})
    said = tiny.build(env={"TOKEN": "a-long-secret"}, status=1).stderr
    assert "`build.before` failed" in said
    assert "tree is" not in said
