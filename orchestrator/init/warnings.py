"""What `init` is not sure of, and what no setting can fix. Each becomes a comment in the file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.init.proposal import Proposal
from orchestrator.rocm.libraries import is_package_for_nvidia
from orchestrator.wheel.findings import some

_PACKAGE_MANAGER = re.compile(r"\b(yum|dnf|apt|apt-get|apk|rpm)\b")
# torch's extensions also have "nvcc" as a key of their options, and that means hipcc under ROCm.
_ASKS_FOR_NVIDIAS_TOOLS = re.compile(r"""\bCUDA_HOME\b|nvidia-smi|(?<!\w\[)["']nvcc\b(?!["']\s*:)""")
_LONGEST_ERROR = 300
# The sandbox's paths mean nothing in the user's file.
_PATH_OF_THE_COPY = re.compile(r"/\S*/work/cp\d+t?/(src/)?")


@dataclass(frozen=True)
class InitWarning:
    key: str
    """The comment stands above this key."""
    text: str
    is_printed: bool = True
    """True if the build is likely to fail or to lack something. Otherwise it is only a comment."""


def warnings_about(proposal: Proposal) -> list[InitWarning]:
    return [
        *_about_targets(proposal),
        *_about_the_builder(proposal),
        *_about_the_trials(proposal),
        *_about_the_build(proposal),
        *_about_the_smoke_test(proposal),
        *_about_tests(proposal),
    ]


def _about_targets(proposal: Proposal) -> Iterator[InitWarning]:
    sources = proposal.found.sources
    if proposal.targets and not proposal.has_kernels:
        yield InitWarning(
            "gpu-targets", "No kernel was found. If the wheel has none, write `gpu-targets: none`."
        )
    elif not (sources.has_gpu_code or proposal.has_kernels or proposal.needed_libraries):
        text = "No source uses HIP or CUDA. If the build fetches or generates kernels, set `gpu-targets`."
        yield InitWarning("gpu-targets", text)
    if proposal.own_targets:
        named = ", ".join(proposal.own_targets)
        text = f"The build compiles for {named}, whatever it is asked. For others, it must read GPU_TARGETS."
        yield InitWarning("gpu-targets", text, is_printed=proposal.targets != proposal.own_targets)
    is_unseen = not proposal.compiled_targets and sources.asks_for_the_local_gpu
    if is_unseen or "native" in proposal.compiled_targets:
        text = "The build uses `--offload-arch=native`, which needs a GPU. Have it read GPU_TARGETS."
        yield InitWarning("gpu-targets", text)


def _about_the_builder(proposal: Proposal) -> Iterator[InitWarning]:
    builder = proposal.builder
    if proposal.found.sources.fixes_rocms_place and not builder.is_always_in_opt_rocm:
        text = "The build calls a compiler in /opt/rocm. Without Docker, it must read ROCM_PATH instead."
        yield InitWarning("builder", text)
    if lacking := sorted(name for name in proposal.needed_libraries if not builder.has_library(name)):
        text = (
            f"The {builder.name} builder has HIP, but not {', '.join(lacking)}. "
            "Unless the build can do without, use a newer ROCm or `builder: manylinux`."
        )
        yield InitWarning("builder", text)


def _about_the_trials(proposal: Proposal) -> Iterator[InitWarning]:
    probed, outcome = proposal.probed, proposal.probed.outcome
    if outcome is None:
        yield from _about_no_trial(proposal)
        return
    if probed.obstacle:
        yield InitWarning("build", f"The trials ended early, so a setting may be missing. {probed.obstacle}")
    if outcome.failure:
        error = " ".join(_PATH_OF_THE_COPY.sub("", outcome.failure).split())[:_LONGEST_ERROR]
        text = f"A trial build, which compiles nothing and has no network, stopped here: {error}"
        yield InitWarning("build", text)
    if outcome.tried_the_network:
        text = (
            "The build wants the network, which the trials did not have. If it downloads a prebuilt wheel, "
            "set the project's variable for a real build in `build.env`."
        )
        yield InitWarning("build", text)
    sources = proposal.found.sources
    lacks_kernels = sources.has_kernels and not outcome.gpu_compiles
    if lacks_kernels or (sources.hip_files and not outcome.uses_rocm and not outcome.failure):
        yield InitWarning("build", f"No trial build compiled any HIP. {_likely_reason(proposal)}")
    if outcome.is_native:
        text = "The build uses -march=native, so the wheel may crash on other processors. Turn that off."
        yield InitWarning("build", text)
    elif any("native" in switch.name.lower() for switch in probed.switches):
        text = "-march=native is off, so the wheel suits every processor. Turn on the instructions you need."
        yield InitWarning("build", text, is_printed=False)


def _about_no_trial(proposal: Proposal) -> Iterator[InitWarning]:
    found, obstacle = proposal.found, proposal.probed.obstacle
    if not obstacle and not found.sources.has_gpu_code:
        return
    text = f"No trial build could run. {obstacle}" if obstacle else "No trial build was run."
    text += " So init cannot tell whether the build needs a switch for ROCm, or further libraries."
    if found.likely_switches:
        text += f" These may be switches: {some(found.likely_switches)}."
    if found.absent_settings_file or not found.sources.builds_for_rocm:
        text += f" {_reason_in_setup_py(proposal)}"
    if obstacle and proposal.torch is True:
        text += " To take torch from another place, run init again with --torch."
    yield InitWarning("build", " ".join(text.split()))


def _likely_reason(proposal: Proposal) -> str:
    if ignored := proposal.probed.ignored:
        return (
            f"CMake did not take {some(map(str, ignored))} from CMAKE_ARGS. "
            "Have the build script hand that variable on, in the project or with `patches`."
        )
    usual = "If the build has a switch for ROCm, set it in `build.env` or in the project's own files."
    return _reason_in_setup_py(proposal) or usual


def _reason_in_setup_py(proposal: Proposal) -> str:
    found = proposal.found
    if found.absent_settings_file:
        return (
            f"setup.py looks for settings in {found.absent_settings_file}, which the project lacks. "
            "Write that file to turn on the GPU code, as the project's manual describes."
        )
    if tool := _ASKS_FOR_NVIDIAS_TOOLS.search(found.sources.scripts.get("setup.py", "")):
        name, test = tool[0].strip("\"'"), "`torch.version.hip`" if proposal.builds_against_torch else "hipcc"
        return (
            f"setup.py seems to compile its kernels only if it finds NVIDIA's tools ({name}). "
            f"Have it accept {test} too, in the project or with `patches`."
        )
    return ""


def _about_the_build(proposal: Proposal) -> Iterator[InitWarning]:
    found, sources = proposal.found, proposal.found.sources
    if proposal.hipify and sources.hip_files:
        text = "The build does not seem to use the HIP files under `exclude`. If it does, remove `hipify`."
        yield InitWarning("hipify", text, is_printed=False)
    if proposal.hipify and not sources.builds_for_rocm and not proposal.compiled_targets:
        text = (
            "hipify translates the sources and not the build scripts, and these mention only CUDA. "
            "Have them call hipcc, in the project or with `patches`; docs/how-to/hipify.md shows how."
        )
        yield InitWarning("hipify", text)

    if "setup" in found.carried.build:
        text = "What `setup` writes into the project's folder is not kept. Such commands belong in `before`."
        yield InitWarning("build", text, is_printed=False)
    for key in ("setup", "before"):
        commands = str(found.carried.build.get(key, ""))
        if _PACKAGE_MANAGER.search(commands) and not proposal.builder.has_package_manager:
            text = f"`{key}` calls a package manager, and this builder has none. Use `build.conda` instead."
            yield InitWarning("build", text)
    if re.search(r"(?i)cuda|nvcc|nvidia", str(found.carried.build)):
        yield InitWarning(
            "build", "Some settings from cibuildwheel mention CUDA. Remove those that ROCm does not need."
        )
    for text in found.carried.left_behind:
        yield InitWarning("build", text)


def _about_the_smoke_test(proposal: Proposal) -> Iterator[InitWarning]:
    if packages := proposal.probed.cuda_packages:
        text = (
            f"Your index has a CUDA build of one of the dependencies, which brings {some(packages)}. "
            "So the smoke test installs none of them. The tests and your users need a ROCm build of it."
        )
        yield InitWarning("smoke", text)


def _about_tests(proposal: Proposal) -> Iterator[InitWarning]:
    found = proposal.found
    for name in filter(is_package_for_nvidia, found.metadata.dependencies):
        text = f"The project depends on {name}, which is for NVIDIA's GPUs. Drop that with `patches`."
        yield InitWarning("test", text)
    if found.tests and found.tests.package and "command" not in found.carried.test:
        yield InitWarning(
            "test", "The tests lie inside the package, so the wheel must hold them.", is_printed=False
        )
