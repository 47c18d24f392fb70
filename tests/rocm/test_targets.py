import re
import struct
from types import SimpleNamespace

import pytest

from orchestrator.rocm import targets
from orchestrator.rocm.data import facts
from orchestrator.rocm.targets import covered_by, covers, parse_targets
from orchestrator.support.errors import InputError
from orchestrator.testing.gpus import has_code_for


def test_targets_as_people_type_them():
    typed = ["GFX90A:xnack-:sramecc+;gfx942, gfx942", " sm_90a gfx11-generic\namdgcnspirv,gfx1399,"]
    assert parse_targets(typed) == parse_targets(" ".join(typed))
    assert parse_targets(typed) == (
        "gfx90a:sramecc+:xnack-",
        "gfx942",
        "sm_90a",
        "gfx11-generic",
        "amdgcnspirv",
        "gfx1399",
    )


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("native", "Name the targets"),
        ("942", "`gfx942`"),
        ("gfx-942", "`gfx942`"),
        ("gfx11_generic", "`gfx11-generic`"),
        ("MI300X", "`gfx942`"),
        ("gxf942", "`gfx942`"),
        ("sm90", "`sm_90`"),
        ("8.6", "`sm_86`"),
        ("$(whoami)", "Targets look like"),
        ("gfx1250_strict", "`gfx1250-strict`"),
        ("gfx1250strict", "`gfx1250-strict`"),
        ("gfx1250-stirct", "`gfx1250-strict`"),
        ("gfx90a-xnack", "`gfx90a:xnack+`"),
        ("gfx90a-xnack-", "`gfx90a:xnack-`"),
        ("gfx1100-generic", "`gfx11-generic`"),
        ("gfx90a-gfx942", "`gfx90a,gfx942`"),
        ("gfx90a:xnack", "`xnack+` or `xnack-`"),
        ("gfx90a:xnak+", "`xnack+`"),
        ("gfx90a:", "Choose from"),
        ("gfx90a:xnack+:xnack-", "bare `gfx90a`"),
        ("gfx1100:xnack+", "Drop `:xnack+`"),
        ("sm_90:xnack+", "`sm_90`"),
        ("gfx90a gfx90a:xnack+", "in every gfx90a target"),
    ],
)
def test_a_wrong_target_gets_a_suggestion(text, hint):
    with pytest.raises(InputError) as refusal:
        parse_targets(text)
    assert hint in refusal.value.hint


@pytest.mark.parametrize(
    ("code", "runs", "does_not"),
    [
        ("gfx90a", "gfx90a gfx90a:sramecc+:xnack-", "gfx908 gfx9-generic sm_90"),
        ("gfx90a:xnack-", "gfx90a:sramecc+:xnack-", "gfx90a gfx90a:xnack+"),
        ("gfx9-generic", "gfx900 gfx906:xnack-", "gfx908 gfx90a gfx942"),
        ("gfx9-4-generic:xnack+", "gfx950:xnack+", "gfx950:xnack-"),
        ("amdgcnspirv", "gfx942 gfx1201 amdgcnspirv", "sm_90"),
        ("sm_80", "sm_80 sm_86", "sm_75 sm_90 compute_80 gfx942"),
        ("sm_90", "sm_90", "sm_90a sm_100"),
        ("sm_100a", "sm_100a sm_100", "sm_103"),
        ("compute_80", "sm_80 sm_120", "sm_75"),
    ],
)
def test_what_code_runs_on(code, runs, does_not):
    assert [each for each in f"{runs} {does_not}".split() if covers(code, each)] == runs.split()


def test_a_well_formed_name_is_left_to_the_compiler():
    assert parse_targets("GFX1250-strict:xnack- gfx1399-lite") == ("gfx1250-strict:xnack-", "gfx1399-lite")
    assert targets.hint_if_unknown("gfx1250-strict") == ""
    assert "`gfx942`" in targets.hint_if_unknown("gfx9422")


def test_a_variant_is_another_target_that_only_the_driver_takes_for_its_base():
    assert not covers("gfx1250", "gfx1250-strict")
    assert not covers("gfx1250-strict", "gfx1250")
    settings = SimpleNamespace(env={"HSA_XNACK": "0"}, pass_env=())
    assert has_code_for(["gfx1250-strict"], "gfx1250", settings)
    assert not has_code_for(["gfx1250-strict"], "gfx1251", settings)


def test_modes_cover_a_processor_only_together():
    modes = [f"gfx942:sramecc{a}:xnack{b}" for a in "+-" for b in "+-"]
    assert covered_by(modes, "gfx942")
    assert not covered_by(modes[1:], "gfx942")
    assert covered_by(modes[1:], "gfx942:xnack-")


def test_products_and_order():
    assert "MI300X" in targets.products("gfx942:xnack-")
    assert "RX 7900" in targets.products("gfx11-generic")
    assert targets.products("gfx1399") == ()
    assert sorted(["sm_90", "gfx1030", "gfx942", "gfx90a"], key=targets.sort_key) == [
        "gfx90a",
        "gfx942",
        "gfx1030",
        "sm_90",
    ]
    assert parse_targets(targets.known_processors()) == targets.known_processors()


def test_the_table_agrees_with_llvm(toolchain, tmp_path):
    (tmp_path / "empty.s").touch()
    triple = "--target=amdgcn-amd-amdhsa"
    listed = toolchain.run(
        "bash", "-c", f"clang --no-default-config {triple} -nogpulib --print-supported-cpus 2>&1"
    )
    names = re.findall(r"^\s+(gfx\S+)$", listed, re.MULTILINE)
    assert len(names) > 40
    for name in names:
        flags = [
            "-triple=amdgcn-amd-amdhsa",
            f"-mcpu={name}",
            "--amdhsa-code-object-version=6",
            "-filetype=obj",
        ]
        toolchain.run("llvm-mc", *flags, "empty.s", "-o", "empty.o", cwd=tmp_path)
        (bits,) = struct.unpack_from("<I", (tmp_path / "empty.o").read_bytes(), 48)
        features = [feature for feature, mask in (("sramecc", 0xC00), ("xnack", 0x300)) if bits & mask]
        assert targets.processor_of_machine(bits & 0xFF) == name
        assert facts("processors")["processors"][name].get("features", []) == features, name


@pytest.mark.parametrize(
    ("processor", "generic"),
    [("gfx1154", "gfx11-generic"), ("gfx1170", "gfx11-7-generic"), ("gfx1250", "gfx12-5-generic")],
)
def test_the_one_generic_target_of_a_new_processor(processor, generic):
    assert [each for each in facts("processors")["generic"] if targets.covers(each, processor)] == [generic]
