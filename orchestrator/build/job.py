"""A build job, in order: before, compile, repair, after, audit and smoke, for each cell."""

from functools import partial
from typing import Any

from orchestrator.build.after import AfterInputs, run_after
from orchestrator.build.audit import AuditInputs, audit_wheel
from orchestrator.build.compile import ARTIFACTS, BuildFacts, CompileInputs, compile_wheel, wheel_in
from orchestrator.build.failed import forget_failure, keep_failure
from orchestrator.build.launcher.compile_log import outcomes_of_calls, read_compiles
from orchestrator.build.order import CompileOrder
from orchestrator.build.repair import RepairInputs, repair_wheel
from orchestrator.build.report import BuildReport, CheckedWheel
from orchestrator.build.settings import after_scripts, audit_policy, repair_options
from orchestrator.build.smoke.rehearsal import RehearsalInputs, rehearse_smoke_test
from orchestrator.build.smoke.step import SmokeInputs, smoke_test
from orchestrator.build.tools import BuildTools
from orchestrator.cache.steps import Result
from orchestrator.matrix.plan import BuildJob, Cell
from orchestrator.python.torch.choice import requires_dist
from orchestrator.support import console, files
from orchestrator.support.errors import RocwheelError, WorkError
from orchestrator.support.parallel import parallel_map
from orchestrator.wheelhouse.manifest import SmokeRecord


def build_wheels(job: BuildJob, tools: BuildTools, report: BuildReport) -> None:
    """Build the job's cells side by side. A cell that fails costs the others nothing."""

    def rehearse(cell: Cell) -> None:
        try:
            rehearse_cell(cell, tools)
        except (RocwheelError, OSError) as raised:
            report.fail(cell, raised, tools.workspaces[cell].provenance())

    def build(order: CompileOrder, cell: Cell) -> None:
        try:
            report.deliver(cell, build_cell(cell, order.maker_of(cell), tools))
        except (RocwheelError, OSError) as raised:
            report.fail(cell, raised, tools.workspaces[cell].provenance())
        finally:
            _close_workspace(cell, tools, report)

    parallel_map(rehearse, job.cells)
    cells = [cell for cell in job.all_cells if cell in job.cells and cell.id not in report.failures]
    if cells:
        order = CompileOrder(cells, tools, lambda cell: wheel_in(compile_cell(cell, tools)))
        parallel_map(partial(build, order), cells)
    for cell in job.all_cells:
        if cell not in cells:
            _close_workspace(cell, tools, report)
    tools.close_sandboxes()
    if report.compiles and not report.failures:
        tools.exchange.remember_times(report.compiles)


def build_cell(cell: Cell, maker: Cell, tools: BuildTools) -> CheckedWheel:
    """Return the cell's checked wheel. Its `maker` is another cell only for an abi3 or py3 wheel."""
    cached = tools.context.steps.cached
    build = compile_inputs(maker, tools)
    compiled = cached(compile_wheel, build, maker.id)
    built_with = compiled.value.built_with
    tools.workspaces[cell].latest_wheel = wheel_in(compiled)

    requires = requires_dist(maker.settings.torch, built_with)
    repaired = cached(repair_wheel, RepairInputs(build, compiled, repair_options(maker), requires), maker.id)
    wheel: Result[Any] = repaired
    tools.workspaces[cell].latest_wheel = wheel_in(wheel)
    artifacts = compiled.folder / ARTIFACTS
    if scripts := after_scripts(maker):
        globs = maker.settings.build.artifacts
        wheel = cached(run_after, AfterInputs(build, repaired, scripts, globs), maker.id)
        artifacts = wheel.folder / ARTIFACTS
        tools.workspaces[cell].latest_wheel = wheel_in(wheel)

    cuda_workspace = tools.workspaces[cell] if cell.accelerator == "cuda" else None
    audit = cached(audit_wheel, AuditInputs(wheel, compiled, audit_policy(cell), cuda_workspace), cell.id)

    smoke = SmokeRecord(ran=False)
    if cell.settings.smoke.is_on:
        inputs = SmokeInputs(
            wheel=wheel,
            compiled=compiled,
            audit=audit,
            sandbox=tools.smoke_sandbox,
            install=tools.smoke_settings(cell),
            imports=cell.settings.smoke.imports,
            excluded=cell.settings.repair.exclude,
            accelerator=cell.accelerator,
            accelerator_version=cell.accelerator_version,
        )
        smoke = cached(smoke_test, inputs, cell.id).value
    return CheckedWheel(wheel_in(wheel), artifacts, built_with, repaired.value, audit.value, smoke)


def compile_inputs(cell: Cell, tools: BuildTools) -> CompileInputs:
    """Resolve the requirements if they never were, and run `build.before`."""
    workspace = tools.workspaces[cell]
    return CompileInputs(workspace, workspace.pins(), workspace.run_before())


def compile_cell(cell: Cell, tools: BuildTools) -> Result[BuildFacts]:
    return tools.context.steps.cached(compile_wheel, compile_inputs(cell, tools), cell.id)


def rehearse_cell(cell: Cell, tools: BuildTools) -> None:
    """Fail now, and not after the compile, if the smoke test's packages cannot be installed."""
    smoke, settings = cell.settings.smoke, tools.workspaces[cell].settings
    dependencies: tuple[str, ...] = ()
    # The user's own commands may give the wheel other dependencies than pyproject.toml has.
    if smoke.dependencies and not settings.has_own_commands and not settings.has_after:
        dependencies = tools.project.dependencies
    if smoke.is_on and (smoke.requires or dependencies):
        install = tools.smoke_settings(cell)
        inputs = RehearsalInputs(cell.id, tools.smoke_sandbox, install, dependencies, settings.requires)
        tools.context.steps.cached(rehearse_smoke_test, inputs)


def open_build_shell(job: BuildJob, tools: BuildTools) -> int:
    """Open a shell where the oldest Python would be compiled, after its `before` commands."""
    cell = min(job.cells, key=job.all_cells.index)
    workspace = tools.workspaces[cell]
    shell = workspace.prepare().venv.shell
    workspace.run_before()
    console.info(f"This is {cell.id}'s environment, in a copy of the sources that is removed on exit.")
    return shell.interact()


def _close_workspace(cell: Cell, tools: BuildTools, report: BuildReport) -> None:
    workspace, log = tools.workspaces[cell], tools.context.log(cell.id)
    if workspace.open.peek():
        compiles = read_compiles(workspace.folder)
        report.compiles += compiles
        for source, is_hit in outcomes_of_calls(compiles):
            outcome = "hit " if is_hit else "miss"
            log.write(f"compiler cache: {outcome} {source}\n".encode(errors="replace"))
    # A full disk or a missing tool is no fault of the tree's.
    if isinstance(report.failures.get(cell.id), WorkError):
        report.kept[cell.id] = keep_failure(workspace, tools.context)
    elif workspace.latest_wheel:
        forget_failure(cell.id, tools.context)
    if workspace.open.peek():
        files.remove(workspace.folder)
        if workspace.settings.precompile:
            files.remove(workspace.precompiled)
    log.show_in_ci(cell.id)
