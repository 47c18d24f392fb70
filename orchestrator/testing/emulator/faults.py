"""What rocjitsu 0.2.0 computes wrongly without a word, and whether a kernel holds any of it.

The code is not disassembled: each word is tried as the start of an instruction, so a constant can look like
one. That costs only a needless remark on a test that has failed anyway.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from orchestrator.matrix.axes import version_numbers
from orchestrator.support.errors import RocwheelError
from orchestrator.testing.emulator.choice import EmulatedGpu
from orchestrator.testing.kernels.coverage import Coverage, functions_of
from orchestrator.testing.kernels.wheel_code import Kernel, kernels_of
from orchestrator.wheel.formats.blob import MalformedError

_FAULTY = "0.2.0"
_NAMES_SHOWN = 3

_SCALAR_REGISTERS = range(108)
_LITERAL = 255
# On gfx9, these are v_pk_fma_f32, v_pk_mul_f32 and v_pk_add_f32, each with its number of sources.
_PACKED_FLOATS = {0xD3B0: 3, 0xD3B1: 2, 0xD3B2: 2}
# These are the opcodes of v_cmp_*_f64 and v_cmpx_*_f64.
_COMPARISONS_ON_GFX9 = range(0x60, 0x80)
_COMPARISONS = (*range(0x20, 0x30), *range(0xA0, 0xB0))
# These are v_add_f64, v_mul_f64, v_min_f64 and v_max_f64. Only gfx12 has a form of one word for them.
_ARITHMETIC_ON_GFX11 = (0x327, 0x328, 0x329, 0x32A)
_ARITHMETIC_ON_GFX12 = (2, 6, 13, 14)
# These are v_fma_f64, v_div_fixup_f64 and v_div_scale_f64.
_WITH_THREE_DOUBLES = (0x214, 0x228, 0x2FD)
# The leading bits of the encodings. VOP3 holds the opcodes of VOP2 from 0x100 on.
_VOPC, _VOP3, _VOP2_IN_VOP3 = 0b0111110, 0b110101, 0x100
_OF_TWO_WORDS = (0b110010, 0b110011, _VOP3)
_COMPUTE_PGM_RSRC2 = 52


def name_known_faults(
    failure: RocwheelError, gpu: EmulatedGpu, wheel: Path, coverage: Coverage | None
) -> None:
    """Add to a test's failure that the emulator may be its cause, if a kernel that may have run says so."""
    if _is_known_to_be_newer(gpu.emulator.version):
        return
    holders: dict[str, list[bytes]] = {}
    # The job has warned already of device code that cannot be read.
    with suppress(MalformedError):
        for kernel in kernels_of(wheel, [gpu.target]):
            if coverage is None or kernel.name in coverage.launched:
                for fault in faults_in(kernel, gpu.target):
                    holders.setdefault(fault, []).append(kernel.name)
    if not holders:
        return
    lines = [f"rocjitsu {_FAULTY} is known to get wrong on {gpu.target} what these kernels hold:"]
    for fault, kernels in sorted(holders.items()):
        names = sorted(functions_of(kernels))
        others = " and others" if len(names) > _NAMES_SHOWN else ""
        lines.append(f"  {fault}, in {', '.join(names[:_NAMES_SHOWN])}{others}")
    lines.append("Run these tests on hardware or on another target, and skip them where they fail only here.")
    failure.cause += " The emulator may be at fault, so this does not show that the wheel is."
    failure.hint = "\n".join([*lines, failure.hint]).strip()


def _is_known_to_be_newer(version: str) -> bool:
    """Return False for a library without a launcher, which cannot tell its version."""
    number = version.split()[1]
    return version_numbers(number) > version_numbers(_FAULTY)


def faults_in(kernel: Kernel, target: str) -> set[str]:
    faults = set()
    if target.startswith(("gfx11", "gfx120")) and _asks_for_y_or_z(kernel):
        faults.add("threadIdx.y or threadIdx.z")
    for first, second in _possible_instructions(kernel):
        if target.startswith("gfx9") and _reads_the_upper_half_of_a_scalar_pair(first, second):
            faults.add("v_pk_mul_f32, v_pk_add_f32 or v_pk_fma_f32 with a pair of scalars")
        if _has_a_double_as_literal(first, second, target):
            faults.add("v_cmp_*_f64, v_fma_f64 or another f64 instruction with a literal")
    return faults


def _asks_for_y_or_z(kernel: Kernel) -> bool:
    (settings,) = kernel.descriptor.unpack("<I", _COMPUTE_PGM_RSRC2, "a kernel's descriptor")
    further_dimensions = settings >> 11 & 3
    return bool(further_dimensions)


def _possible_instructions(kernel: Kernel) -> Iterator[tuple[int, int]]:
    """Yield each word with the next one, unless it is the second half of a vector instruction."""
    for code in (kernel.code, *kernel.shared_code):
        before = first = 0
        for (second,) in code.records("<I", 0, code.size // 4, "a kernel's code"):
            if before >> 26 not in _OF_TWO_WORDS:
                yield first, second
            before, first = first, second


def _sources(second_word: int) -> list[int]:
    return [second_word >> shift & 0x1FF for shift in (0, 9, 18)]


def _has_a_double_as_literal(first: int, second: int, target: str) -> bool:
    """A literal is the upper half of a double, and the emulator takes it for the lower."""
    is_gfx9, is_gfx12 = target.startswith("gfx9"), target.startswith("gfx12")
    if first >> 26 == _VOP3 and not is_gfx9:
        arithmetic = list(_ARITHMETIC_ON_GFX11)
        if is_gfx12:
            arithmetic = [_VOP2_IN_VOP3 + opcode for opcode in _ARITHMETIC_ON_GFX12]
        takes_doubles = first >> 16 & 0x3FF in (*_COMPARISONS, *_WITH_THREE_DOUBLES, *arithmetic)
        return takes_doubles and _LITERAL in _sources(second)
    if first & 0x1FF != _LITERAL:
        return False
    if first >> 25 == _VOPC:
        return first >> 17 & 0xFF in (_COMPARISONS_ON_GFX9 if is_gfx9 else _COMPARISONS)
    return is_gfx12 and first >> 25 in _ARITHMETIC_ON_GFX12


def _reads_the_upper_half_of_a_scalar_pair(first: int, second: int) -> bool:
    count = _PACKED_FLOATS.get(first >> 16)
    if count is None:
        return False
    # Each has a bit for each source. The manual calls them op_sel and op_sel_hi.
    upper_for_low_result = first >> 11 & 7
    upper_for_high_result = second >> 27 & 3 | (first >> 14 & 1) << 2
    for index, source in enumerate(_sources(second)[:count]):
        if source in _SCALAR_REGISTERS and (upper_for_low_result | upper_for_high_result) >> index & 1:
            return True
    return False
