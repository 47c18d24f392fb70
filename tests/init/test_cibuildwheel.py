"""What `init` carries over from `[tool.cibuildwheel]`."""

import pytest

from orchestrator.support.errors import InputError
from tests.init.proposals import planned

pytestmark = pytest.mark.slow


@pytest.fixture
def plan_of(project):
    def plan(table, files=None):
        return planned(project, {"pyproject.toml": f"[tool.cibuildwheel]\n{table}", **(files or {})})

    return plan


def scripts(commands):
    return [command.run for command in commands]


@pytest.mark.parametrize(
    ("table", "pythons"),
    [
        ('build = "cp312-*"', "3.12"),
        ('build = "cp39*"', "3.9"),
        ('build = ["cp3{9,11}-manylinux*", "cp314t-*", "cp312-win*"]', "3.9 3.11 3.14t"),
        ('build = "cp3{10..12}-*"\nskip = "cp311-* *-musllinux*"', "3.10 3.12"),
        ('build = "cp3*"\nskip = "cp31[34]-*"', "3.10 3.11 3.12"),
    ],
)
def test_the_selected_pythons(plan_of, table, pythons):
    assert [cell.python for cell in plan_of(table).cells] == pythons.split()


def test_a_selection_without_linux_asks_for_the_pythons(plan_of):
    with pytest.raises(InputError, match="select no CPython"):
        plan_of('build = "*-win_amd64"')


@pytest.mark.parametrize(
    ("value", "env"),
    [
        ('{A = "x y", B = "$A/z", N = 1}', {"A": "x y", "B": "x y/z", "N": "1"}),
        ("""'''A="x y" R='$ORIGIN/a' '''""", {"A": "x y", "R": "$ORIGIN/a"}),
        ('{PATH = "/mine:$PATH", CFLAGS = "$CFLAGS -O2"}', {"PATH": "/mine:$PATH", "CFLAGS": "-O2"}),
        (
            '{A = "$(pwd)/a", B = "-I/project/b", C = "/a/project"}',
            {"A": "{project}/a", "B": "-I{project}/b", "C": "/a/project"},
        ),
        ('{A = "$(date)", B = "$HOME/b", C = "a: #b"}', {"C": "a: #b"}),
    ],
)
def test_the_environment(plan_of, value, env):
    assert plan_of(f"environment = {value}").cells[0].settings.build.env == env


@pytest.mark.parametrize(
    "value", ['{a = "1 2", b = ["x", "y"]}', """'a="1 2" b=x b=y'"""], ids=["table", "text"]
)
def test_config_settings(plan_of, value):
    build = plan_of(f"config-settings = {value}").cells[0].settings.build
    assert build.config_settings == {"a": "1 2", "b": ("x", "y")}


def test_linux_and_overrides_for_every_python_apply_in_order(plan_of):
    table = """
        before-all = "general"
        before-build = ["cd {package}/a", "make"]
        linux.before-all = "linux"
        macos.before-all = "macos"
        overrides = [
            {select = "*-manylinux*", before-all = "first", inherit.before-all = "prepend"},
            {select = "*-musllinux*", before-all = "musl"},
        ]
    """
    build = plan_of(table).cells[0].settings.build
    assert scripts(build.setup) == ["first && linux"]
    assert scripts(build.before) == ["cd {project}/a && make"]


def test_the_tests(plan_of):
    table = """
        environment = {A = "1"}
        test-environment = {B = "2"}
        test-command = "pytest {package}/checks"
        test-requires = "pytest 'numpy>=2' -r {project}/more.txt"
        test-extras = "fast,plot"
        test-groups = ["lint"]
        test-skip = "cp31[0-3]-*"
    """
    [job] = plan_of(table).jobs_of("test")
    assert job.cell.python == "3.14"
    assert job.test.env == {"A": "1", "B": "2"}
    assert scripts(job.test.command) == ["pytest {project}/checks"]
    assert job.test.requires == ("pytest", "numpy>=2", "-r more.txt")
    assert job.test.extras == ("fast", "plot")
    assert job.test.groups == ("lint",)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('linux.repair-wheel-command = "auditwheel repair {wheel}"', "`repair-wheel-command`"),
        ('manylinux-x86_64-image = "mine"', "`manylinux-x86_64-image`"),
        ('environment.A = "$(date)"', "variable `A`"),
        ('overrides = [{select = "cp310-*", before-build = "old"}]', "`before-build` of an override"),
        ('build = "cp312-* pp311-*"', "selector `pp311-*`"),
        ('test-requires = ["--pre", "a"]', "`--pre` in `test-requires`"),
        ('before-all = "yum install -y a"', "package manager"),
        ('"new\\noption" = 1', "option`"),
    ],
)
def test_what_is_not_carried_over_is_named(plan_of, capsys, table, words):
    plan = plan_of(table)
    assert words in " ".join(capsys.readouterr().err.split())
    assert words in plan.file.read_text()


def test_other_platforms_settings_are_not_mentioned(plan_of, capsys):
    plan_of('manylinux-aarch64-image = "a"\nwindows.repair-wheel-command = "b"')
    assert "carried over" not in capsys.readouterr().err


def test_paths_of_the_old_image_are_dropped_and_named(plan_of, capsys):
    table = """
        before-all = "sh get-sdk.sh /opt/sdk"
        [tool.cibuildwheel.environment]
        CC = "/opt/rh/gcc-toolset-12/root/usr/bin/gcc"
        PATH = "/usr/local/cuda/bin:$PATH"
        CMAKE_ARGS = "-DFAST=ON -DHIP_ROOT=/opt/rocm-6.1.2"
        CFLAGS = "-isystem /usr/include/x -I/opt/rocm/include -I/project/usr/include"
        SDK = "/opt/sdk/lib"
    """
    assert plan_of(table).cells[0].settings.build.env == {
        "CMAKE_ARGS": "-DFAST=ON",
        "CFLAGS": "-I/opt/rocm/include -I{project}/usr/include",
        "SDK": "/opt/sdk/lib",
    }
    said = capsys.readouterr().err
    assert all(path in said for path in ("gcc-toolset", "/usr/local/cuda", "rocm-6.1.2", "/opt/sdk"))
