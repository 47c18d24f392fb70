"""What rocwheel keeps of the packages that it installs."""

from orchestrator.builders.prefixes import remove_unread_files
from orchestrator.support import files

KEPT = ["bin/man", "share/cmake/Help/index.rst", "share/licenses/a.txt", "share/terminfo/x/xterm-256color"]
UNREAD = ["share/man/man1/git.1", "share/doc/a/index.html", "share/terminfo/w/wy50"]


def test_only_manuals_and_rare_terminals_are_removed(tmp_path):
    for name in KEPT + UNREAD:
        files.write_text(tmp_path / name, "")
    remove_unread_files(tmp_path)
    assert sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()) == KEPT
