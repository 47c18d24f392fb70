"""Which torch a wheel requires. The libraries here only name torch's symbols; tests/python has a real one."""

import pytest

from orchestrator.wheel.importable import dependencies_of
from orchestrator.wheel.repair.steps import RepairOptions, repair_wheel
from orchestrator.wheel.torch_abi import header_addition
from tests.wheel.making import make_wheel

PIN = "torch==2.11.*"
STABLE = "aoti_torch_get_dim"


@pytest.fixture
def library(lab):
    def importing(*symbols, target=None, flags=()):
        source = "".join(f"void {each}(void); void call{each}(void) {{ {each}(); }}\n" for each in symbols)
        if target:
            source += f"#define TORCH_FEATURE_VERSION ((2ULL << 56) | ({target}ULL << 48))"
            source += header_addition((2, 11))
        return lab.library(*flags, source=source)

    return importing


@pytest.fixture
def required(tmp_path):
    def by(*libraries, asked=PIN):
        files = {f"pkg/lib{number}.so": each for number, each in enumerate(libraries)}
        wheel = make_wheel(tmp_path, files)
        [requirement] = dependencies_of(
            repair_wheel(wheel, tmp_path / "out", RepairOptions(requires_dist=(asked,))).wheel
        )
        return requirement

    return by


@pytest.mark.parametrize(("target", "oldest"), [(9, "2.9"), (10, "2.10"), (16, "2.11"), (None, "2.11")])
def test_the_stable_abi_is_required_from_its_target_on(library, required, target, oldest):
    assert required(library(STABLE, target=target)) == f"torch>={oldest}"


def test_the_newest_target_counts(library, required):
    assert required(library(STABLE, target=9), library(STABLE, target=10), library("puts")) == "torch>=2.10"


def test_the_target_outlives_stripping(lab, library, required):
    linked = library(STABLE, target=10, flags=["-Wl,--gc-sections", "-s"])
    assert required(lab.objcopy(linked, "--strip-all")) == "torch>=2.10"


@pytest.mark.parametrize(
    "symbol",
    [
        "_ZN3c104cuda20getCurrentCUDAStreamEa",
        "_ZNK2at10TensorBase8data_ptrIfEEPT_v",
        "_ZN5torch7LibraryC1Ev",
        "_ZN8pybind116detail11type_casterIN2at6TensorEvE4loadENS_6handleEb",
        "THPVariableClass",
    ],
)
def test_one_other_symbol_of_torchs_keeps_the_minor_version(library, required, symbol):
    assert required(library(STABLE, target=10), library(symbol)) == PIN


def test_a_vendored_library_counts_too(lab, library, required, monkeypatch):
    source = "void _ZN5torch7LibraryC1Ev(void); void helper(void) { _ZN5torch7LibraryC1Ev(); }"
    helper = lab.stand_in("libhelper.so", source=source)
    monkeypatch.setenv("AUDITWHEEL_LD_LIBRARY_PATH", str(helper.parent))
    assert required(library(STABLE, "helper", target=10, flags=[helper])) == PIN


def test_a_wheel_that_shows_no_use_of_the_stable_abi_keeps_the_minor_version(library, required):
    assert required(library("puts")) == PIN


def test_an_exact_pin_stays(library, required):
    assert required(library(STABLE, target=10), asked="torch==2.11.0") == "torch==2.11.0"
