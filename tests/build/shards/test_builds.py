"""Shards and the build that takes them up, with the real toolchain. Each starts with no compiler cache."""

import re
import shutil
import tarfile

import pytest

from tests.build.shards.projects import PROJECTS, SOURCES, signalling_the_shard
from tests.support.projects import Project

pytestmark = pytest.mark.slow


def project_of(kind, folder, **settings):
    project = Project(folder).write(SOURCES | PROJECTS[kind] | {".gitignore": "wheelhouse\n"})
    return project.matrix(smoke=False, **settings).commit()


def make_shards(project, engine="none"):
    return [project.build("--no-cache", "--shard", f"{number}/2", engine=engine) for number in (1, 2)]


def rows_of_shards(summary):
    """Each row's name, its number of compiles, and its remark."""
    rows = re.findall(r"(?m)^(\d/\d|this build) +(?:[\d.]+ s +(\d+))? *(.*)$", summary)
    return [(name, int(count or 0), remark) for name, count, remark in rows]


def plain_wheel(project, engine="none"):
    project.build("--no-cache", "-o", project.folder.parent / "plain", engine=engine)
    [wheel] = (project.folder.parent / "plain").glob("*/*.whl")
    return wheel.read_bytes()


@pytest.mark.parametrize("kind", PROJECTS)
def test_the_shards_leave_nothing_to_compile_and_change_no_byte(tmp_path, sealed, kind):
    project = project_of(kind, tmp_path / "project")
    said = make_shards(project, sealed)
    assert project.wheels == []
    assert all("runs code of its own" in each.stderr + each.stdout for each in said)
    first, second, own = rows_of_shards(project.build("--no-cache", engine=sealed).stdout)
    # Each shard has two kernels, one of the generator's two other sources, and its small main program.
    assert (first, second, own) == (("1/2", 4, ""), ("2/2", 4, ""), ("this build", 0, ""))
    assert project.wheels[0].read_bytes() == plain_wheel(project, sealed)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A project with its shards, and the bytes of its plain build."""
    project = project_of("make", tmp_path_factory.mktemp("made") / "project")
    make_shards(project)
    return project, plain_wheel(project)


@pytest.fixture
def copy(made, tmp_path):
    """It has another folder, and so other links under the engine `none`."""
    return Project(shutil.copytree(made[0].folder, tmp_path / "elsewhere"))


def test_a_build_in_another_folder_finds_the_objects_under_from(made, copy, tmp_path):
    (copy.wheelhouse / "shards").rename(tmp_path / "downloaded")
    copy.matrix(smoke=False, name="another")
    summary = copy.build("--no-cache", "--from", tmp_path / "downloaded").stdout
    assert rows_of_shards(summary)[-1] == ("this build", 0, "")
    assert copy.wheels[0].read_bytes() == made[1]


def flip_a_byte_of_each_member(path):
    data = bytearray(path.read_bytes())
    with tarfile.open(path) as archive:
        for member in archive.getmembers()[1:]:
            data[member.offset_data + member.size // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "harm",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(path.read_bytes()[:2100]),
        flip_a_byte_of_each_member,
    ],
    ids=["lost", "cut short", "damaged"],
)
def test_a_bad_shard_costs_only_time(made, copy, harm):
    harm(copy.wheelhouse / "shards" / "build-cp312-rocm6.3--2-of-2.tar")
    _, compiled, _ = rows_of_shards(copy.build("--no-cache").stdout)[-1]
    assert 2 <= compiled <= 4
    assert copy.wheels[0].read_bytes() == made[1]


def test_shards_of_other_sources_change_no_byte(made, copy):
    copy.write({"one.c": "int one(void) { return 2; }\n"})
    assert rows_of_shards(copy.build("--no-cache").stdout)[-1] == ("this build", 5, "")
    assert made[1] != copy.wheels[0].read_bytes() == plain_wheel(copy)


def test_a_shard_takes_cached_objects_along_and_follows_the_last_builds_times(copy):
    shutil.rmtree(copy.wheelhouse)
    copy.build()
    assert "(100%)" in copy.build("--shard", "1/1").stdout
    assert rows_of_shards(copy.build("--no-cache").stdout) == [("1/1", 7, ""), ("this build", 0, "")]


def test_a_shard_hands_over_what_it_has_when_a_runner_ends_it(tmp_path):
    commands = ["hipcc -nogpuinc -c -DTABLE=1 a.hip", signalling_the_shard("TERM")]
    project = project_of("make", tmp_path / "project", build={"command": commands})
    project.write({"table.h": ""}).build("--shard", "1/1", status=130)
    with tarfile.open(project.wheelhouse / "shards" / "build-cp312-rocm6.3--1-of-1.tar") as archive:
        assert sum(name.startswith("objects/") for name in archive.getnames()) == 2
        assert b'"is_complete":false' in archive.extractfile("report.json").read()


def test_a_build_that_looks_into_its_objects_starts_again_with_host_code(copy):
    shutil.rmtree(copy.wheelhouse)
    looks = "\tfor each in $^; do nm $$each | grep -q fill_ || exit 1; done\n\thipcc -shared"
    copy.write({"Makefile": PROJECTS["make"]["Makefile"].replace("\thipcc -shared", looks)})
    done = copy.build("--no-cache", "--shard", "1/2")
    assert "starts again with all host code" in done.stdout + done.stderr


def test_a_placeholder_that_the_project_has_kept_does_not_reach_a_wheel(copy, tmp_path):
    kept = tmp_path / "kept.so"
    keeps = f"\thipcc -shared $^ -o $@; cp -n $@ {kept}; cp {kept} $@\n"
    copy.write({"Makefile": PROJECTS["make"]["Makefile"].replace("\thipcc -shared $^ -o $@\n", keeps)})
    copy.build("--no-cache", "--shard", "1/2")
    assert "tiny/libtiny.so in the wheel is a placeholder" in copy.build(status=1).stderr


@pytest.mark.parametrize("text", ["0/2", "3/2", "1", "a/b", "-1/2"])
def test_a_wrong_share_is_refused(tiny, text):
    assert "Write I/N with I from 1 to N" in tiny.build(f"--shard={text}", status=2).stderr
