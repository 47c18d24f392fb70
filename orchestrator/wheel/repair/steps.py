"""Makes a built wheel fit to ship: grafts, run paths, tags and label, written as one new archive."""

import filecmp
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.support.errors import InputError
from orchestrator.support.files import replacing
from orchestrator.wheel import torch_abi
from orchestrator.wheel.checks.archive import check_record
from orchestrator.wheel.findings import Finding, some
from orchestrator.wheel.formats.archive import Archive, open_archive
from orchestrator.wheel.formats.blob import MalformedError
from orchestrator.wheel.formats.metadata import (
    UNRECORDED,
    DistInfo,
    Fields,
    WheelName,
    read_dist_info,
    render_record,
)
from orchestrator.wheel.formats.zip_writer import write_zip
from orchestrator.wheel.repair import (
    licences,
    patching,
    python_tag,
    relabel,
    sbom,
    shrinking,
    stripping,
    tagging,
    workspace,
)
from orchestrator.wheel.repair.graft import Graft
from orchestrator.wheel.repair.options import RepairOptions
from orchestrator.wheel.repair.relink import relink
from orchestrator.wheel.repair.savings import Saving, ShrinkingWheel
from orchestrator.wheel.repair.workspace import Item
from orchestrator.wheel.tools import LocalTools, Tools

__all__ = ["RepairOptions", "RepairResult", "repair_wheel"]


@dataclass(frozen=True)
class RepairResult:
    """`left_out` are the sonames that the user's machine must provide.

    `findings` are about what the repair has vendored. An audit of the result has them too.
    """

    wheel: Path
    left_out: tuple[str, ...]
    grafted: tuple[Graft, ...]
    warnings: tuple[str, ...]
    savings: tuple[Saving, ...]
    findings: tuple[Finding, ...]


def repair_wheel(
    wheel: Path,
    out_dir: Path,
    options: RepairOptions,
    tools: Tools | None = None,
    scratch: Path | None = None,
    *,
    taken: Mapping[Path, Path] | None = None,
) -> RepairResult:
    """Write the repaired wheel into `out_dir`.

    Every path that `tools` is given lies under `scratch`, which is left as it was found.
    `taken` has the files that must keep their bytes, each with the input that it is, or was made from.
    """
    asked = tagging.requested_platform(options.plat) if options.plat else None
    tools = tools or LocalTools()
    if out_dir.exists() and not out_dir.is_dir():
        raise InputError(f"{out_dir} is not a folder.", "Name a folder for the repaired wheel.")
    if scratch:
        scratch.mkdir(parents=True, exist_ok=True)
    with (
        open_archive(wheel) as archive,
        tempfile.TemporaryDirectory(prefix="rocwheel-", dir=scratch) as temporary,
    ):
        old_name, folder = WheelName.parse(wheel.name), Path(temporary).absolute()
        info, metadata, wheel_file = _dist_info(archive)
        tagging.refuse_other_systems(old_name, asked)
        name = relabel.relabelled(old_name, metadata, options.local_version, options.name_suffix)
        if options.python_tag:
            name = python_tag.retagged(name, options.python_tag)
        changes_device_code = options.compress or bool(options.gpu_targets)
        items = workspace.unpack(archive, folder, with_device_files=changes_device_code)
        warnings = list(_record_warning(archive, info, items))

        linked = relink(workspace.with_one_root(items), name, asked, options, tools, folder)
        if options.python_tag:
            python_tag.refuse_ties_to_one_python(linked.items)
        native_files = [item.file for item in linked.items.values() if item.elf and item.file]
        requires = tuple(torch_abi.widened(each, native_files) for each in options.requires_dist)
        shrunk = ShrinkingWheel(linked.items)
        if options.strip:
            stripping.strip_files(shrunk)
        if changes_device_code:
            shrinking.shrink_device_code(shrunk, name, options, archive)
        items = patching.patch_and_pack(shrunk.items, tools)
        brought = licences.find_licences(linked.grafts, items, tools, folder)
        warnings += [*linked.warnings, *shrunk.warnings, *brought.warnings]

        tags = (options.plat,) if options.plat else linked.tags
        name = replace(name, platforms=tags)
        relabel.update_metadata(metadata, name, options.name_suffix, requires)
        relabel.update_wheel_file(wheel_file, name)
        texts = {"METADATA": bytes(metadata), "WHEEL": bytes(wheel_file), **brought.files}
        texts |= sbom.sbom_files(archive, info.folder, name, linked.grafts, items)
        output = out_dir / name.file_name
        members = _members(items, info.folder, name, texts)
        _write(output, wheel, members, options.source_date_epoch, taken or {})
    return RepairResult(
        output, linked.left_out, linked.grafts, tuple(warnings), tuple(shrunk.savings), linked.findings
    )


def _dist_info(archive: Archive) -> tuple[DistInfo, Fields, Fields]:
    try:
        info = read_dist_info(archive)
        if not info.metadata or not info.wheel:
            missing = "WHEEL" if info.metadata else "METADATA"
            raise MalformedError(f"lacks {info.folder}/{missing}")
    except MalformedError as failure:
        raise InputError(
            f"{archive.path.name} {failure}.", "Build it again with a standard backend."
        ) from None
    return info, info.metadata, info.wheel


def _record_warning(archive: Archive, info: DistInfo, items: Mapping[str, Item]) -> Iterator[str]:
    digests = {path: item.packed.digest for path, item in items.items() if item.packed}
    if stale := [finding.path for finding in check_record(archive, info, digests)]:
        yield f"RECORD did not match {some(stale)}. The new RECORD vouches for the wheel as it is."


def _members(
    items: Mapping[str, Item], old_info: str, name: WheelName, texts: dict[str, bytes]
) -> dict[str, Item]:
    """Return the members in the order of writing. As the format advises, .dist-info and RECORD come last."""
    info = f"{name.stem}.dist-info"
    members = {}
    for path, item in items.items():
        top, _, rest = path.partition("/")
        if top != old_info or rest not in UNRECORDED:
            members[_renamed(path, old_info, name)] = item
    members |= {f"{info}/{file}": workspace.text_item(content) for file, content in texts.items()}
    ordered = dict(sorted(members.items(), key=lambda pair: (pair[0].startswith(f"{info}/"), pair[0])))
    record = f"{info}/RECORD"
    rows = [(path, item.content.digest, item.size) for path, item in ordered.items()]
    ordered[record] = workspace.text_item(render_record([*rows, (record, "", "")]))
    return ordered


def _renamed(path: str, old_info: str, name: WheelName) -> str:
    """Return the member's new path. The .dist-info and .data folders carry the project and the version."""
    top, slash, rest = path.partition("/")
    if top == old_info:
        return f"{name.stem}.dist-info{slash}{rest}"
    if slash and top.endswith(".data") and "-" in top:
        return f"{name.stem}.data/{rest}"
    return path


def _write(
    output: Path, source: Path, members: Mapping[str, Item], epoch: int | None, taken: Mapping[Path, Path]
) -> None:
    with replacing(output) as partial:
        with partial.open("wb") as stream:
            write_zip(stream, ((path, item.mode, item.content) for path, item in members.items()), epoch)
        if not output.exists() or filecmp.cmp(partial, output, shallow=False):
            return
        if output.samefile(source):
            raise InputError(
                f"The repaired wheel would replace its input, {source}.", "Choose another folder with -w."
            )
        for file, other in taken.items():
            if file.exists() and output.samefile(file):
                raise InputError(
                    f"{other} and {source} are different wheels, and would both be {output}.",
                    f"Repair {source} by itself, with another folder (-w) or another --local-version.",
                )
