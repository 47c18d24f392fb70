"""`build.shards` on both services, with the real installer, rocwheel and compiler."""

import re

import pytest

from orchestrator.support.errors import InputError
from tests.build.shards.projects import PROJECTS, SOURCES, signalling_the_shard
from tests.ci.azure import run_on_azure
from tests.ci.github import run_on_github
from tests.ci.services import tag
from tests.ci.support import BUILD, ONE_CELL, Repository, generated
from tests.support.projects import Project

# This ends the second shard as a power cut would, so that it hands nothing over.
KILL = f'if [ "${{ROCWHEEL_SHARD:-}}" = 2/2 ]; then {signalling_the_shard("KILL")} fi'


@pytest.mark.slow
@pytest.mark.parametrize("run", [run_on_github, run_on_azure])
def test_a_release_goes_on_without_a_shard_that_was_killed(tmp_path, run):
    project = Project(tmp_path / "project").write(SOURCES | PROJECTS["make"])
    project.matrix(
        name="wheels",
        build={"shards": 2, "before": KILL},
        smoke=False,
        test={"command": "python -c 'import tiny'", "gpu": "none"},
        publish={"index": "wheelhouse/index"},
        ci={"cache": False},
    )
    project.commit().run("generate")
    project.commit()
    release = run(Repository(project.folder), tag("v1"), tmp_path, real=True, env={"ROCWHEEL_ENGINE": "none"})
    assert list((release.artifacts / "wheels-publish").glob("index/**/*.whl")), release.log
    assert re.search(r"1/2 +[\d.]+ s +4\n.*2/2 +missing\n.*this build +[\d.]+ s +3\n", release.log)
    assert re.search(r"build-cp312-rocm6.3: (success|Succeeded)", release.log)


def test_only_the_build_job_gets_the_shards_and_only_from_its_own_run(tmp_path):
    repository = generated(tmp_path, ONE_CELL, "build: {shards: 2}\npublish: {index: site}\n")
    jobs = repository.github["jobs"]
    downloads = {
        name: [step["with"] for step in job["steps"] if "download-artifact" in step.get("uses", "")]
        for name, job in jobs.items()
    }
    [upload] = [
        step for step in jobs["shards-build-cp312-rocm7_2"]["steps"] if "upload-" in step.get("uses", "")
    ]
    assert upload["with"]["name"] == f"rocwheel-shard-{BUILD}--${{{{ matrix.shard }}}}"
    assert downloads["build-cp312-rocm7_2"] == [
        {"pattern": f"rocwheel-shard-{BUILD}--*", "path": "${{ runner.temp }}/shards"}
    ]
    assert [each["pattern"] for each in downloads["publish"]] == ["rocwheel--*"]


@pytest.mark.parametrize(("service", "most"), [("github", 256), ("azure", 254)])
def test_more_shards_than_a_service_allows_are_refused(tmp_path, service, most):
    generated(tmp_path, ONE_CELL, f"build: {{shards: {most}}}\nci: {{{service}: {{}}}}\n")
    with pytest.raises(InputError, match="needs 257 jobs") as raised:
        generated(tmp_path, ONE_CELL, f"build: {{shards: {most + 1}}}\nci: {{{service}: {{}}}}\n")
    assert "`build.shards`" in raised.value.hint
