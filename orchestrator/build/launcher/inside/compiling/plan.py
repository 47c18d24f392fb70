"""Divides the jobs of a HIP compile into one part for each GPU target, a bundle, and the host's part.

Clang's old offload driver lists a chain of jobs for each target, and a bundler that joins their results. The
new one packs the targets' bitcode into one file, and has its linker wrapper make and bundle all of the code.
Here that wrapper runs once for each target, and is asked how it would bundle them all.
"""

import os

from . import notes
from .digests import digest_of, file_digest
from .jobs import Job, Jobs, jobs_in
from .processes import Output, read, run, scratch_file

# A job with one of these writes a further file, which the cache would not keep.
_FURTHER_OUTPUTS = (
    "-split-dwarf-output",
    "-stack-usage-file",
    "-coverage-notes-file",
    "-serialize-diagnostic-file",
)


class Plan:
    def __init__(self, parts: dict[str, list[Job]], bundler: Job, host: Job) -> None:
        self.parts = parts
        """The jobs for each GPU target. The first reads the source, and the last writes the code object."""
        self.bundler = bundler
        self.host = host


def plan_for(jobs: Jobs) -> Plan | None:
    """Return None if the jobs have another shape, as with `-fgpu-rdc`. The compile must then run whole."""
    if len(jobs.all) < 3:
        return None
    *device_jobs, last_device_job, host = jobs.with_own_files().all
    if host.values_after("-fcuda-include-gpubinary") != [last_device_job.output]:
        return None
    if any(job.starting_with(*_FURTHER_OUTPUTS) for job in device_jobs):
        return None
    # The host's job writes this file last, so only its text counts.
    device_jobs = [job.without("-dependency-file") for job in device_jobs]
    if last_device_job.endings_of("-targets="):
        return _plan_for_the_old_driver(device_jobs, last_device_job, host)
    return _plan_for_the_new_driver(device_jobs[:-1], device_jobs[-1], last_device_job, host)


def _plan_for_the_old_driver(device_jobs: list[Job], bundler: Job, host: Job) -> Plan | None:
    entries, code_objects = _entries_of(bundler), bundler.endings_of("-input=")[1:]
    if len(entries) != len(code_objects):
        return None
    parts = _chains(dict(zip(entries, code_objects, strict=True)), device_jobs)
    if parts is None:
        return None
    return Plan(parts, bundler, host)


def _plan_for_the_new_driver(device_jobs: list[Job], packager: Job, wrapper: Job, host: Job) -> Plan | None:
    images, bitcode = {}, {}
    for image in packager.starting_with("--image="):
        path, _, description = image.removeprefix("--image=file=").rpartition(",triple=")
        target = description.partition(",arch=")[2].partition(",")[0]
        images[target], bitcode[target] = image, path
    parts = _chains(bitcode, device_jobs)
    if parts is None or packager.output not in wrapper.words:
        return None
    bundler = _bundler_of(packager, wrapper)
    if bundler is None or set(_entries_of(bundler)) != set(parts):
        return None
    inputs = [f"-input={os.devnull}"]
    for target, entry in _entries_of(bundler).items():
        package, fat_binary, code_object = scratch_file(".out"), scratch_file(".hipfb"), scratch_file(".out")
        names = {packager.output: package, wrapper.output: fat_binary}
        others = [other for other in parts if other != target]
        unbundling = ["--unbundle", "-type=o", f"-targets={entry}", f"-input={fat_binary}"]
        parts[target] += [
            packager.without_words(*(images[other] for other in others)).replacing(names),
            wrapper.without_words(*(f"--should-extract={other}" for other in others)).replacing(names),
            Job([bundler.words[0], *unbundling, f"-output={code_object}"]),
        ]
        inputs.append(f"-input={code_object}")
    return Plan(parts, bundler.plus(*inputs, f"-output={wrapper.output}"), host)


def _entries_of(bundler: Job) -> dict[str, str]:
    """Return the bundle's name for each GPU target, in the bundle's order. The host's entry comes first."""
    entries = "".join(bundler.endings_of("-targets=")).split(",")[1:]
    return {entry.partition("--")[2]: entry for entry in entries}


def _chains(results: dict[str, str], jobs: list[Job]) -> dict[str, list[Job]] | None:
    """Return the jobs that lead to each target's result, or None unless each job serves just one target."""
    chains = {}
    for target, result in results.items():
        chain: list[Job] = []
        for job in reversed(jobs):
            if job.output == result or any(job.output in later.words for later in chain):
                chain.insert(0, job)
        chains[target] = chain
    used = [job for chain in chains.values() for job in chain]
    if not chains or not all(chains.values()) or len(used) != len(jobs) or set(used) != set(jobs):
        return None
    return chains


def _bundler_of(packager: Job, wrapper: Job) -> Job | None:
    """Return the bundler that the wrapper would run, without its files. Empty bitcode is enough to ask."""
    images = [image.rpartition(",triple=")[2] for image in packager.starting_with("--image=")]
    options = wrapper.without("-o").without_words(packager.output).words
    name = digest_of("bundler", images, options, file_digest(options[0]))
    words = notes.load(name)
    if not isinstance(words, list):
        output = Output()
        if run(packager.words, output=Output()) or run([*wrapper.words, "--dry-run"], output=output):
            return None
        if not (jobs := jobs_in(read(output.stderr))):
            return None
        last = jobs.all[-1]
        words = [
            last.words[0],
            *last.without_words(*last.starting_with("-input=", "-output=")).starting_with("-"),
        ]
        notes.save(name, words)
    return Job(words)
