"""Which lines of a failed command's output are shown."""

import pytest

from orchestrator.support.logs import Log

ERROR = "a.h:3:1: error: unknown type name 'flaot'"
TRACEBACK = """\
Traceback (most recent call last):
  File "/tools/site/inside/backend_process.py", line 389, in <module>
    main()
    ~~~~^^
  File "/env/lib/python3.12/site-packages/setuptools/build_meta.py", line 317, in run_setup
    exec(code, locals())
  File "<string>", line 12, in run
  File "/opt/lib/python3.12/subprocess.py", line 413, in check_call
    raise CalledProcessError(retcode, cmd)
subprocess.CalledProcessError: Command '['make']' returned non-zero exit status 2."""


@pytest.fixture
def log_of(tmp_path):
    def write(*lines):
        log = Log(tmp_path / "build.log")
        log.begin("build")
        log.write("\n".join(lines).encode())
        return log

    return write


def test_it_starts_at_the_first_real_error_and_says_where_that_is(log_of):
    log = log_of("copying a.py", "In file included from a.cpp:1:", ERROR, "1 error generated.")
    assert log.tail().splitlines() == ["In file included from a.cpp:1:", ERROR, "1 error generated."]


def test_only_the_projects_own_frames_are_shown(log_of):
    lines = TRACEBACK.splitlines()
    assert log_of(TRACEBACK).tail().splitlines() == [lines[0], lines[6], lines[-1]]


def test_the_file_keeps_every_frame(log_of):
    log = log_of(TRACEBACK)
    log.flush()
    assert TRACEBACK in log.path.read_text()


def test_a_programs_last_words_stay_before_a_traceback(log_of):
    assert log_of("No BLAS was found.", TRACEBACK).tail().startswith("No BLAS was found.")


def test_an_error_that_has_scrolled_away_is_shown_with_the_end(log_of):
    shown = log_of("error: a probe failed", ERROR, *["compiling"] * 1000, "stopped").tail().splitlines()
    assert shown[0] == ERROR
    assert shown[-1] == "stopped"


def test_source_code_in_a_warning_is_no_error(log_of):
    log = log_of("a.c:2:1: warning: unused", '    2 | puts("a: error: b");', *["compiling"] * 50, ERROR)
    assert log.tail() == ERROR


PROBE = [
    "probe.c:1:10: fatal error: 'extra.h' file not found",
    "    1 | #include <extra.h>",
    "1 error generated.",
]
WARNINGS = ["a.c:2:1: warning: unused", "    2 | int a;"] * 30
OTHER_ERROR = "b.c:1:1: error: a later one"
MAKE_FAILS = "make: *** [Makefile:2: all] Error 1"
NINJA_STOPS = "ninja: build stopped: subcommand failed."
SURROUNDINGS = {
    "a tool that is not needed": ["sh: 1: git: not found", "compiling", ERROR],
    "a probe": [*PROBE, ERROR, "1 error generated.", MAKE_FAILS, TRACEBACK],
    "a probe of setup.py": [
        *PROBE,
        "running bdist_wheel",
        ERROR,
        "error: command 'cc' failed with exit code 1",
    ],
    "a probe by make": [*PROBE, MAKE_FAILS, "going on", ERROR, MAKE_FAILS],
    "a probe by CMake": [
        "CMake Error at a:1:",
        "  No.",
        "-- Configuring incomplete, errors occurred!",
        ERROR,
    ],
    "warnings": ["FAILED: a.o", "cc -c a.c", *WARNINGS, ERROR, *WARNINGS, "1 error generated.", NINJA_STOPS],
    "the same file's other errors": [ERROR, OTHER_ERROR, "[ 5%] Building", ERROR + "!", MAKE_FAILS],
    "other jobs of ninja": ["FAILED: a.o", ERROR, "[2/3] b.o", "FAILED: b.o", OTHER_ERROR, NINJA_STOPS],
    "other jobs of make": [
        ERROR,
        MAKE_FAILS,
        "make: *** Waiting for unfinished jobs....",
        OTHER_ERROR,
        MAKE_FAILS,
    ],
    "FindHIP's script": [
        ERROR,
        "1 error generated.",
        "CMake Error at k_generated_a.cu.o.cmake:200 (message):",
    ],
    "a backend's last words": [ERROR, MAKE_FAILS, *["cleaning up"] * 500, "backend: error: it failed"],
    "a script's own exception": [ERROR, "Traceback (most recent call last):", "RuntimeError: hipcc failed"],
}


@pytest.mark.parametrize("name", SURROUNDINGS)
def test_the_error_that_stopped_the_build_is_found_whatever_surrounds_it(log_of, name):
    log = log_of(*SURROUNDINGS[name])
    assert ERROR in log.tail().splitlines()[:3]
    assert log.cause() == ERROR


def test_an_error_after_which_the_build_went_on_is_named_as_such(log_of):
    shown = log_of(ERROR, "running bdist_wheel", "ld: cannot find -la").tail().splitlines()
    assert shown == [f"(earlier, and the build went on) {ERROR}", "…", "ld: cannot find -la"]


@pytest.mark.parametrize("before", [PROBE, ["sh: 1: git: not found"], ["ImportError: no torch"]])
def test_a_programs_last_words_are_the_cause_if_it_is_no_compiler(log_of, before):
    assert (
        log_of(*before, "The table is empty.", MAKE_FAILS, TRACEBACK).cause()
        == f"The table is empty.\n{MAKE_FAILS}"
    )


def test_a_job_of_ninja_that_is_no_compiler_ends_with_its_cause(log_of):
    log = log_of(
        *PROBE,
        "FAILED: table.c",
        *["reading"] * 50,
        "The table is empty.",
        "[2/3] a.o",
        *WARNINGS,
        NINJA_STOPS,
    )
    assert "The table is empty." in log.tail()
    assert log.cause() == "The table is empty.\nFAILED: table.c"


def test_an_exceptions_whole_message_is_the_cause(log_of):
    message = "LookupError: no version\n\nMake a tag.\nOr name one."
    assert log_of("sh: 1: git: not found", "Traceback (most recent call last):", message).cause() == message
