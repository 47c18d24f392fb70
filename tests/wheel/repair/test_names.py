"""`repair` never gives two different wheels one name."""

from tests.support.tools import rocwheel
from tests.wheel.making import PLATFORM, make_wheel, members


def wheel_of(lab, folder, text, platform):
    return make_wheel(folder, {"pkg/_c.so": lab.library(), "pkg/note.txt": text}, tag=f"py3-none-{platform}")


def test_the_second_wheel_of_a_name_is_refused_and_a_rerun_is_not(lab, tmp_path):
    first, second = (wheel_of(lab, tmp_path / name, name.encode(), "linux_x86_64") for name in ("a", "b"))
    said = rocwheel("repair", first, first, second, cwd=tmp_path, status=2).stderr
    assert f"{first} and {second} are different wheels" in said
    [repaired] = (tmp_path / "wheelhouse").iterdir()
    assert members(repaired)["pkg/note.txt"] == b"a"
    rocwheel("repair", second, cwd=tmp_path)
    assert members(repaired)["pkg/note.txt"] == b"b"


def test_a_repaired_wheel_does_not_replace_another_input(lab, tmp_path):
    first, second = wheel_of(lab, tmp_path, b"a", "linux_x86_64"), wheel_of(lab, tmp_path, b"b", PLATFORM)
    rocwheel("repair", first, second, "--plat", PLATFORM, "-w", tmp_path, status=2)
    assert members(second)["pkg/note.txt"] == b"b"
