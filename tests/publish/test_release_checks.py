"""What keeps a set of wheels from being published at all."""

import pytest

from orchestrator.support import files
from orchestrator.wheelhouse import manifest
from tests.publish.releases import CELL, write_wheel

TESTED = {"publish": {"index": "site"}, "test": {"command": "true", "matrix": {"ffmpeg": ["6", "7"]}}}


def refusal(project, *arguments):
    text = project.refused("--upload", *arguments)
    assert "Nothing was published" in text
    assert not project.index.exists()
    return text


def test_every_missing_failed_or_changed_wheel_is_named_at_once(project):
    project.build(only=["!cp39-rocm10.0"])
    project.wheelhouse.begin(["cp39-rocm6.4"])
    project.wheel().write_bytes(b"tampered")
    text = refusal(project)
    assert "lists no wheel for cp39-rocm10.0" in text
    assert "cp39-rocm6.4 did not finish" in text
    assert "has changed since it was built" in text


def test_a_wheel_that_the_manifest_does_not_list_stays_behind(project):
    project.build()
    write_wheel(project.wheel().parent, "stray", "1.0", "py3-none-any", "")
    project.publish("--upload")
    assert sorted(path.name.partition("-")[0] for path in project.index.rglob("*.whl")) == ["demo_ext"] * 4


def test_only_publishes_part_of_the_matrix(project):
    project.build(only=["rocm=6.4"])
    project.publish("--upload", "--only", "rocm=6.4")
    assert [path.name for path in project.index.iterdir() if path.is_dir()] == ["rocm6.4"]


def test_stubs_need_consent(project):
    project.build(stubs=["librocjpeg.so.0"])
    assert "a stub of librocjpeg.so.0" in refusal(project)
    assert "would be published" in project.publish("--allow-stubs")
    project.configure(publish={"index": "site", "allow-stubs": True})
    assert "would be published" in project.publish("--index", project.folder / "other")


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (None, "has not run"),
        ({"status": "failed"}, "failed"),
        ({"sha256": "0" * 64}, "ran on another build"),
        ({"gpus": []}, "needs a GPU, and ran without one"),
    ],
)
def test_every_declared_test_must_have_passed_on_these_bytes(project, result, cause):
    project.configure(**TESTED)
    project.build()
    if result:
        project.pass_tests(**result)
    assert f"test-{CELL}-7 {cause}" in refusal(project)
    project.pass_tests()
    assert "published" in project.publish("--upload")


def test_only_cannot_excuse_a_test(project):
    project.configure(**TESTED)
    project.build()
    project.pass_tests()
    project.wheelhouse.record_test(CELL, f"test-{CELL}-6", None)
    assert f"test-{CELL}-6 has not run" in refusal(project, "--only", "ffmpeg=7")


def test_doubts_that_the_matrix_allows_are_warnings(project):
    project.configure(publish={"index": "site"}, test={"command": "true", "gpu": "optional"})
    project.build(dirty=True)
    project.pass_tests(gpus=[])
    assert "built with uncommitted changes" in refusal(project)
    printed = project.publish("--allow-dirty")
    assert "warning: Built with uncommitted changes" in printed
    assert "warning: Passed without a GPU" in printed


@pytest.mark.parametrize(
    ("change", "cause"), [({"version": "1.1"}, "different versions"), ({"commit": "b" * 40}, "bbbbbbbbbbbb")]
)
def test_a_wheel_left_from_another_build_is_noticed(project, change, cause):
    project.build()
    project.build(only=[CELL], **change)
    assert cause in refusal(project)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"gpu_targets": ["gfx942", "gfx90a"]}, "was not built for gfx90a"),
        ({"local_version": "rocm{rocm}.debug"}, "lacks the label +rocm6.4.debug"),
    ],
)
def test_wheels_from_before_a_change_of_the_matrix_are_noticed(project, change, cause):
    project.build()
    project.configure(publish={"index": "site"}, **change)
    assert cause in refusal(project)


@pytest.mark.parametrize(("content", "cause"), [(None, "pip would discard it"), (b"text", "not a zip file")])
def test_a_file_that_installers_would_refuse_is_refused(project, content, cause):
    project.build()
    wheel = write_wheel(project.folder, "demo_ext", "1.0", "py3-none-any", "")
    if content:
        wheel.write_bytes(content)
    path = f"rocm6.4/{project.wheel().name}"
    record = manifest.WheelRecord(cell=CELL, path=path, sha256=files.sha256_of(wheel), status="ok")
    project.wheelhouse.commit(record, {path: wheel})
    assert cause in refusal(project)


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ({"allow-stubs": True}, "names no destination"),
        ({"copy": "cp a b"}, "`copy` needs `index`"),
        ({"index": "https://wheels.example"}, "nothing writes to it"),
        ({"index": "s3://bucket", "copy": "x"}, "neither a folder nor a web address"),
        ({"index": "https://wheels.example?sig=1", "copy": "x"}, "has no query"),
        ({"pypi": "https://me:hunter22@wheels.example"}, "holds credentials"),
        ({"pypi": {"token": "hunter22"}}, "not among the publish job's `secrets`"),
        ({"pypi": {"when": {"cuda": "*"}}}, "matches nothing"),
        ({"pypi": {"tokn": "T"}}, "Did you mean `token`?"),
    ],
)
def test_a_wrong_section_is_refused_with_its_line(project, section, cause):
    project.configure(publish=section)
    text = project.refused(status=2)
    assert cause in text
    assert "rocwheel.yaml:" in text
    assert "hunter22" not in text


def test_a_quick_build_for_fewer_targets_is_refused_as_such(project):
    project.configure(gpu_targets=["gfx90a", "gfx942"], publish={"index": "site"})
    project.build(gpu_targets=["gfx942"])
    refusal = project.refused()
    assert "was not built for gfx90a. It has only gfx942" in refusal
    assert "`rocwheel build --gpu-targets`" in refusal
