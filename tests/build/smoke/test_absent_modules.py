"""Which imports of a wheel's own modules point to something that it lacks."""

import pytest

from orchestrator.build.smoke.absent_modules import absent_modules
from tests.wheel.making import make_wheel

PACKAGE = {"pkg/__init__.py": "", "pkg/models/__init__.py": "SIZE = 1", "pkg/_c.abi3.so": ""}


@pytest.mark.parametrize(
    "code",
    [
        "from pkg.models.tuned.gemm import SIZE",
        "import pkg.models.tuned.gemm",
        "from .tuned import gemm",
        "from . import tuned",
        "def later():\n    from ..models import tuned",
    ],
)
def test_each_way_to_import_a_forgotten_subpackage(tmp_path, code):
    wheel = make_wheel(tmp_path, {**PACKAGE, "pkg/models/dense.py": code})
    assert absent_modules(wheel) == {"pkg.models.tuned": ["pkg/models/dense.py"]}


def test_a_package_does_not_define_what_it_imports_from_itself(tmp_path):
    wheel = make_wheel(tmp_path, {**PACKAGE, "pkg/models/__init__.py": "from . import tuned"})
    assert list(absent_modules(wheel)) == ["pkg.models.tuned"]


@pytest.mark.parametrize(
    "code",
    [
        "from pkg.models import SIZE, __doc__",
        "from pkg.models import *",
        "from pkg._c.ops import add",
        "import numpy.linalg, shared.theirs",
        "try:\n    import pkg.cuda\nexcept ImportError:\n    pass",
        "if TYPE_CHECKING:\n    import pkg.stubs",
        "print 'not Python 3'",
    ],
)
def test_what_may_well_be_there_is_left_alone(tmp_path, code):
    assert absent_modules(make_wheel(tmp_path, {**PACKAGE, "shared/ours.py": "", "pkg/a.py": code})) == {}


@pytest.mark.slow
def test_only_what_does_not_import_either_is_a_warning(smoke):
    files = {
        "pkg/__init__.py": "import json, sys\nsys.modules['pkg.alias'] = json",
        "pkg/a.py": "import pkg.alias, pkg.added, pkg.forgotten.deep",
    }
    [warning] = smoke(files, beside={"plugin": {"pkg/added.py": ""}}).warnings
    assert warning.startswith("The wheel has no pkg.forgotten, which pkg/a.py imports.")
