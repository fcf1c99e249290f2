"""What jitwarm does through another system call on each platform. `nox -s windows` and `nox -s arm` run these too."""

import ctypes
import mmap
import subprocess

import pytest

from jitwarm.core import addresses
from jitwarm.store import locks

KEY, OTHER_KEY = "ab" * 32, "cd" * 32
HOLDER = f"""
import sys
from jitwarm.store import locks
with locks.hold(sys.argv[1], {KEY!r}, 60):
    print("holding", flush=True)
    input()
print("let go", flush=True)
input()
"""


@pytest.mark.parametrize("end", ["lets go", "is killed"])
def test_a_key_is_locked_against_other_processes_until_its_holder_ends(project, end):
    path = str(project.store / "lock")

    def waits(key, timeout):
        with locks.hold(path, key, timeout) as waited:
            return waited

    with project.start("-c", HOLDER, path, stdin=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline() == "holding\n", holder.stderr.read()
            assert waits(KEY, 0.1) and not waits(OTHER_KEY, 0.1)
            if end == "lets go":
                print(file=holder.stdin, flush=True)
                assert holder.stdout.readline() == "let go\n"
            else:
                holder.kill()
                holder.wait()
            waits(KEY, 60)  # a system may take a moment to free the locks of a dead process
            assert not waits(KEY, 0.1)
        finally:
            holder.kill()


def test_addresses_are_told_from_numbers():
    function = ctypes.cast(ctypes.memmove, ctypes.c_void_p).value
    with mmap.mmap(-1, 1 << 24) as memory:
        data = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        if min(function, data) < 1 << 32:
            pytest.skip("this system hands out addresses below 4 GiB, as Wine does; see docs/platforms.md")
        assert addresses.of_code(function) and addresses.is_mapped(function)
        assert not addresses.of_code(data) and addresses.is_mapped(data)
    assert not addresses.is_mapped(data + (1 << 23))
