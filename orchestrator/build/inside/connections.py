"""Runs a command, and writes a note if it or any of its children tries to connect over the network.

Usage: connections.py [--refuse] NOTE COMMAND…

The note has the name of the program that tried. It is empty if the kernel cannot report connections.
A seccomp filter makes the kernel ask before each connection, and the answer is yes unless `--refuse` is
given. That slows no other call. seccomp_unotify(2) describes the structures.
"""

import ctypes
import errno
import fcntl
import os
import select
import signal
import socket
import struct
import sys
from contextlib import suppress
from pathlib import Path

# The numbers are those of x86-64.
SYS_CONNECT, SYS_SECCOMP = 42, 317
PR_SET_NO_NEW_PRIVS = 38
SET_MODE_FILTER, FLAG_SPEC_ALLOW, FLAG_NEW_LISTENER = 1, 4, 8
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
CALL_NUMBER, THIRD_ARGUMENT = 0, 32
ALLOW, NOTIFY = 0x7FFF0000, 0x7FC00000
RECEIVE, SEND, CONTINUE = 0xC0502100, 0xC0182101, 1
NOTIFICATION_BYTES = 80
FIRST_KERNEL_WITH_CONTINUE = (5, 5)

# A filter cannot read an address, but it sees its size: that of IPv4, of IPv6, or of room for either.
# Each row has the operation, how many rows to skip if it holds and if it does not, and its value.
FILTER = (
    (LOAD, 0, 0, CALL_NUMBER),
    (JUMP_IF_EQUAL, 0, 4, SYS_CONNECT),
    (LOAD, 0, 0, THIRD_ARGUMENT),
    (JUMP_IF_EQUAL, 3, 0, 16),
    (JUMP_IF_EQUAL, 2, 0, 28),
    (JUMP_IF_EQUAL, 1, 0, 128),
    (RETURN, 0, 0, ALLOW),
    (RETURN, 0, 0, NOTIFY),
)


def install_filter() -> int | None:
    """Return the descriptor on which the kernel will ask, or None if it cannot."""
    major, minor = os.uname().release.split(".")[:2]
    if (int(major), int(minor)) < FIRST_KERNEL_WITH_CONTINUE:
        return None
    rows = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in FILTER))
    program = struct.pack("HP", len(FILTER), ctypes.addressof(rows))
    libc = ctypes.CDLL(None)
    libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    listener: int = libc.syscall(SYS_SECCOMP, SET_MODE_FILTER, FLAG_SPEC_ALLOW | FLAG_NEW_LISTENER, program)
    if listener < 0:
        return None
    return listener


def start_answerer(note: Path, refuses: bool) -> socket.socket:
    """Start a process that is no child of the command, and return the socket that takes it the listener."""
    ours, theirs = socket.socketpair()
    if child := os.fork():
        os.waitpid(child, 0)
        return ours
    ours.close()
    os.setsid()
    os.closerange(0, 3)
    if os.fork() == 0:
        _, listeners, _, _ = socket.recv_fds(theirs, 1, 1)
        for listener in listeners:
            answer_all(listener, note, refuses)
    os._exit(0)


def answer_all(listener: int, note: Path, refuses: bool) -> None:
    """Answer until the command's last process has ended, which may be a server that it has left running."""
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    while not waiting.poll()[0][1] & select.POLLHUP:
        # The program that asks may be interrupted, or end, at any moment.
        with suppress(OSError):
            answer_one(listener, note, refuses)


def answer_one(listener: int, note: Path, refuses: bool) -> None:
    notification = fcntl.ioctl(listener, RECEIVE, bytes(NOTIFICATION_BYTES))
    number, pid = struct.unpack_from("QI", notification)
    try:
        program = program_of(pid)
        # The launcher's remote store holds only objects under complete keys.
        if program != os.path.realpath(os.environ.get("ROCWHEEL_CCACHE", "/")) and not note.exists():
            note.write_bytes(os.fsencode(Path(program).name))
    finally:
        error, flags = (-errno.ENETUNREACH, 0) if refuses else (0, CONTINUE)
        fcntl.ioctl(listener, SEND, struct.pack("QqiI", number, 0, error, flags))


def program_of(pid: int) -> str:
    try:
        return str(Path(f"/proc/{pid}/exe").readlink())
    except OSError:
        return "a program"


def main() -> None:
    refuses = sys.argv[1] == "--refuse"
    note, *command = sys.argv[2:] if refuses else sys.argv[1:]
    answerer = start_answerer(Path(note), refuses)
    listener = install_filter()
    if listener is None and refuses:
        sys.exit("error: this kernel cannot keep the build from the network")
    if listener is None:
        Path(note).touch()
    else:
        socket.send_fds(answerer, [b"."], [listener])
    # Python has ignored these signals, and may have set a locale. The command must inherit neither.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    assignments = Path("/proc/self/environ").read_bytes().split(b"\0")[:-1]
    os.execvpe(command[0], command, dict(each.split(b"=", 1) for each in assignments))


if __name__ == "__main__":
    main()
