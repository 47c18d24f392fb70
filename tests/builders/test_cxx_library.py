"""The libraries of a wheel share one C++ runtime, on the oldest system of manylinux_2_28 as on this one."""

import json
import subprocess
import sys
from importlib import resources

import pytest

from orchestrator.builders.portable.compiler import gcc_folder
from tests.support.projects import Project

ENTROPY = b"_ZNKSt13random_device13_M_getentropyEv"
HEADERS = "chrono exception filesystem format future iostream locale memory_resource random regex sstream"
PRELUDE = "".join(f"#include <{name}>\n" for name in HEADERS.split()) + "using namespace std;\n"
CORE = """
static bool greeted_early = (cout << "early\\n").good();
error_code denied() { return make_error_code(errc::permission_denied); }
void measure() { (void)filesystem::file_size("no/such/file"); }
void fail() { throw runtime_error("x"); }
exception_ptr current() { return current_exception(); }
void greet() { cout << "hello"; }
string grouped() { ostringstream text; text << 1234; return text.str(); }
terminate_handler handler() { return get_terminate(); }
void *resource() { return pmr::get_default_resource(); }
"""
CALLER = """
error_code denied(); void measure(); void fail(); exception_ptr current(); void greet(); string grouped();
terminate_handler handler(); void *resource();
struct InPairs : numpunct<char> { string do_grouping() const override { return "\\2"; } };
#define CHECK(name) extern "C" bool name()

CHECK(error_codes) { return denied() == errc::permission_denied; }
CHECK(errors_of_files) {
  try { measure(); } catch (const filesystem::filesystem_error &e) {
    return e.code() == errc::no_such_file_or_directory;
  }
  return false;
}
CHECK(count_of_exceptions) { try { fail(); } catch (...) {} return uncaught_exceptions() == 0; }
CHECK(rethrowing) {
  exception_ptr kept;
  try { fail(); } catch (...) { kept = current(); }
  try { rethrow_exception(kept); } catch (const runtime_error &) { return true; }
}
CHECK(terminate_handlers) { set_terminate(abort); return handler() == abort; }
CHECK(streams) {
  ostringstream caught;
  auto *earlier = cout.rdbuf(caught.rdbuf());
  greet();
  cout.rdbuf(earlier);
  return caught.view() == "hello";
}
CHECK(newer_functions) {
  auto text = async([] { return format("{:.1f} {}", 1.5, filesystem::path("/a/b").stem().string()); }).get();
  return regex_match(text, regex("1.5 [a-c]"));
}
CHECK(entropy) { return random_device("/dev/urandom").entropy() > 0; }
CHECK(locales) { locale::global(locale(locale(), new InPairs)); return grouped() == "12,34"; }
CHECK(memory_resources) {
  static pmr::monotonic_buffer_resource own;
  pmr::set_default_resource(&own);
  return resource() == &own;
}
"""
TRY_THEM = """
import ctypes, re
caller = ctypes.CDLL("./libcaller.so")
for name in re.findall(r"(?m)^CHECK\\((\\w+)", open("caller.cpp").read()):
    assert ctypes.CFUNCTYPE(ctypes.c_bool)((name, caller))(), name
print(open("/proc/self/maps").read())
"""


@pytest.fixture(scope="module")
def libraries(toolchain, tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    Project(folder).write({"core.cpp": PRELUDE + CORE, "caller.cpp": PRELUDE + CALLER})
    for name, more in (("core", []), ("caller", ["./libcore.so"])):
        options = ["-std=c++20", "-pthread", "-fPIC", "-shared", "-Wl,-z,defs"]
        toolchain.run("c++", *options, f"{name}.cpp", *more, "-o", f"lib{name}.so", cwd=folder)
    return folder


@pytest.mark.parametrize("is_oldest", [False, True], ids=["this machine's", "GCC 8's"])
def test_libraries_share_the_runtimes_state(toolchain, libraries, tmp_path, is_oldest):
    if is_oldest:
        oldest = gcc_folder(toolchain.rocm.with_name("compiler")) / "libstdc++_shared.so"
        (tmp_path / "libstdc++.so.6").write_bytes(oldest.read_bytes().replace(ENTROPY.swapcase(), ENTROPY))
    env = {"LD_PRELOAD": "libpthread.so.0", "LD_LIBRARY_PATH": tmp_path}
    done = subprocess.run(
        [sys.executable, "-c", TRY_THEM], cwd=libraries, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "early\n" in done.stdout
    assert (f"{tmp_path}/libstdc++.so.6" in done.stdout) == is_oldest


def test_the_archive_defines_nothing_that_the_shared_library_has(toolchain):
    folder = gcc_folder(toolchain.rocm.with_name("compiler"))
    shared = toolchain.run("nm", "-Dj", "--defined-only", folder / "libstdc++_shared.so").split()
    archive = toolchain.run("nm", "-gj", "--defined-only", folder / "libstdc++_nonshared.a").split()
    current = {name.partition("@@")[0] for name in shared if "@@" in name}
    assert len(current) > 5000
    assert "_ZSt28__throw_bad_array_new_lengthv" in archive
    assert not current.intersection(archive)


def test_a_linker_finds_no_symbol_version_that_manylinux_forbids(toolchain):
    policies = json.loads((resources.files("auditwheel") / "policy" / "manylinux-policy.json").read_text())
    [allowed] = [each["symbol_versions"]["x86_64"] for each in policies if each["name"] == "manylinux_2_28"]
    shared = gcc_folder(toolchain.rocm.with_name("compiler")) / "libstdc++_shared.so"
    names = toolchain.run("nm", "-Dj", "--defined-only", shared).split()
    versions = {name.partition("@@")[2] for name in names if name.startswith(("_Z", "__")) and "@@" in name}
    assert "GLIBCXX_3.4.22" in versions
    assert versions <= {f"{kind}_{number}" for kind, numbers in allowed.items() for number in numbers}
