"""Running tests in a network namespace that has only loopback, so nothing can leave the machine."""

import fcntl
import socket
import struct
import subprocess
import sys

import pytest

ISOLATED = ["unshare", "--map-root-user", "--net"]


def can_isolate():
    return subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0


def run_isolated(cases):
    if not can_isolate():
        pytest.skip("this machine does not allow a network namespace")
    command = [*ISOLATED, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", cases]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr[-5000:]


def bring_up_loopback():
    assert [name for _, name in socket.if_nameindex() if name.startswith("e")] == []
    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))
