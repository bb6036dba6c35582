"""Takes core files of processes, and rewrites them."""
import os
import resource
import signal
import struct
import subprocess
from collections import namedtuple
from pathlib import Path

from . import harness

PT_LOAD, PT_NOTE, PN_XNUM = 1, 4, 0xffff
Segment = namedtuple("Segment", "type flags offset address physical file_size size alignment")
SEGMENT = struct.Struct("<IIQQQQQQ")


def allow_cores():
    """For preexec_fn. The filter is inherited, so it is set to the kernel's default."""
    _, most = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (most, most))
    Path("/proc/self/coredump_filter").write_text("0x33")


def by_gcore(pid, *options):
    subprocess.run(["gcore", *options, "-o", "gcore", str(pid)], check=True, capture_output=True,
                   env={**os.environ, "DEBUGINFOD_URLS": ""}, timeout=harness.TIMEOUT)
    return Path(f"gcore.{pid}").resolve()


def kernel_writes_cores_here():
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    return (pattern.startswith("core") and "/" not in pattern
            and resource.getrlimit(resource.RLIMIT_CORE)[1] == resource.RLIM_INFINITY)


def by_kernel(process):
    """Ends a process that was started in this folder with allow_cores()."""
    before = set(Path().glob("core*"))
    process.send_signal(signal.SIGABRT)
    assert process.wait(harness.TIMEOUT) == -signal.SIGABRT
    [core] = set(Path().glob("core*")) - before
    return core.resolve()


def segments(core):
    with open(core, "rb") as file:
        header = file.read(64)
        [offset], [count] = struct.unpack_from("<Q", header, 32), struct.unpack_from("<H", header, 56)
        file.seek(offset)
        return [Segment(*each) for each in SEGMENT.iter_unpack(file.read(count * SEGMENT.size))]


def patch(core, offset, data):
    with open(core, "r+b") as file:
        file.seek(offset)
        file.write(data)


def add_reservations(core, count):
    """Lists so many more mappings before the real ones, in the form for over 65,534 segments."""
    listed = [Segment(PT_LOAD, 0, 0, 0x200000000000 + (i << 17), 0, 0, 1 << 16, 1)
              for i in range(count)] + segments(core)
    table = -(-core.stat().st_size // 8) * 8
    patch(core, table, b"".join(SEGMENT.pack(*each) for each in listed)
          + struct.pack("<44xI16x", len(listed)))
    patch(core, 32, struct.pack("<QQ", table, table + len(listed) * SEGMENT.size))
    patch(core, 56, struct.pack("<HHHH", PN_XNUM, 64, 1, 0))
