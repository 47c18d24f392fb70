"""The smoke step: installs the wheel as a user would, loads its libraries and programs, and imports it."""

from dataclasses import dataclass
from typing import Any, ClassVar

from orchestrator.build.compile import BuildFacts, wheel_in
from orchestrator.build.smoke.absent_modules import absent_modules
from orchestrator.build.smoke.contents import Contents
from orchestrator.build.smoke.install import InstallSettings, SmokeInstaller
from orchestrator.build.smoke.judge import Judge
from orchestrator.build.smoke.probe import Probe
from orchestrator.build.smoke.sandbox import SmokeSandbox
from orchestrator.build.smoke.trial import Trial, has_loaded_nothing
from orchestrator.cache.steps import Result, Work
from orchestrator.wheel.importable import folders_of_scripts, modules_to_import
from orchestrator.wheelhouse.manifest import SmokeRecord


@dataclass(frozen=True)
class SmokeInputs:
    step: ClassVar[str] = "smoke"

    wheel: Result[Any]
    compiled: Result[BuildFacts]
    audit: Result[dict[str, Any]]
    sandbox: SmokeSandbox
    install: InstallSettings
    imports: tuple[str, ...] | None
    excluded: tuple[str, ...]
    accelerator: str
    accelerator_version: str


def smoke_test(inputs: SmokeInputs, work: Work) -> SmokeRecord:
    environment = inputs.sandbox.start()
    with work.running() as shown:
        record = _set_up_trial(inputs, work).run()
        if has_loaded_nothing(record):
            shown.has_checked_nothing = True
            shown.note = "no native code was loaded"
        elif record.not_loaded:
            shown.note = f"{len(record.not_loaded)} not loaded"
    if inputs.imports is None:
        for name in folders_of_scripts(wheel_in(inputs.wheel)):
            record.not_tried[f"the scripts in {name}/"] = "name any module there in `smoke.imports`"
    if not environment.shell.sandbox.is_sealed:
        reason = "the smoke test was not sealed, so it could see this machine's libraries and files"
        record.not_tried["a clean machine"] = reason
    return record


def _set_up_trial(inputs: SmokeInputs, work: Work) -> Trial:
    environment, report, wheel = inputs.sandbox.start(), inputs.audit.value, wheel_in(inputs.wheel)
    installer = SmokeInstaller(inputs.sandbox, inputs.install, work.subject)
    venv, installation = installer.install(wheel, inputs.compiled.value.built_with)
    venv.forbid_reuse_if_packages_can_change(work)

    script = environment.tools.file("smoke_probe.py")
    rocm_folders = tuple(environment.survey.library_folders)
    probe = Probe(venv.shell, venv.python, script, venv.folder.parent, rocm_folders)
    if inputs.accelerator == "rocm":
        probe.link_rocm_into(venv.site_packages)
    judge = Judge(
        wheel=wheel,
        installation=installation,
        accelerator=inputs.accelerator,
        accelerator_version=inputs.accelerator_version,
        excluded=inputs.excluded,
        audited=tuple(report["requires"]),
        accelerator_root=environment.survey.root,
        stand_ins=tuple(inputs.sandbox.toolchain.builder.stand_ins()),
    )
    modules = inputs.imports
    if modules is None:
        modules = modules_to_import(wheel)
    # The job's other scratch folders, such as the build's, lie beside this environment's.
    own_folder = environment.folder.resolve().parent
    return Trial(
        Contents(report, modules, absent_modules(wheel)), probe, judge, own_folder.parent, own_folder
    )
