# SPDX-License-Identifier: GPL-2.0
"""Takes core files of processes, rewrites them, and takes their censuses."""
import os
import re
import resource
import signal
import struct
import subprocess
from collections import namedtuple
from pathlib import Path

from . import census, harness

PT_LOAD, PT_NOTE, PN_XNUM = 1, 4, 0xffff
PLANTED_AT_LEAST = 250
TOTALS = "allocator", "blocks", "allocated", "estimated"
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
        offset, count = struct.unpack_from("<32xQ16xH", header)
        file.seek(offset)
        return [Segment(*each) for each in SEGMENT.iter_unpack(file.read(count * SEGMENT.size))]


def patch(core, offset, data):
    with open(core, "r+b") as file:
        file.seek(offset)
        file.write(data)


def drop_file_note(core):
    """Gives NT_FILE another type."""
    [notes] = [each for each in segments(core) if each.type == PT_NOTE]
    with open(core, "rb") as file:
        place = os.pread(file.fileno(), notes.file_size, notes.offset).index(b"ELIFCORE")
    patch(core, notes.offset + place, b"NONE")


def add_reservations(core, count):
    """Lists so many more mappings before the real ones, in the form for over 65,534 segments."""
    listed = [Segment(PT_LOAD, 0, 0, 0x200000000000 + (i << 17), 0, 0, 1 << 16, 1)
              for i in range(count)] + segments(core)
    table = -(-core.stat().st_size // 8) * 8
    patch(core, table, b"".join(SEGMENT.pack(*each) for each in listed)
          + struct.pack("<44xI16x", len(listed)))
    patch(core, 32, struct.pack("<QQ", table, table + len(listed) * SEGMENT.size))
    patch(core, 56, struct.pack("<HHHH", PN_XNUM, 64, 1, 0))


def start(*case, program=None, **options):
    """Starts core-cases.c, and returns once its heap is built."""
    puppet = harness.Puppet(program or harness.workload("core-cases.c"), *case,
                            preexec_fn=allow_cores, **options)
    assert puppet.answer() == "ready"
    return puppet


class Census(census.Census):
    """One census under the gate, with its totals, its lost blocks, and its large groups by root."""

    def __init__(self, *target, status=23, **options):
        super().__init__(*target, "--fail-on", "unreachable", status=status, **options)
        self.text, self.notes, self.facts = self.run.stdout, self.run.stderr, self.account
        self.totals = [self.account.get(key) for key in TOTALS]
        self.lost = self.under(census.LOST)
        self.held = {path[0]: row["objects"] for row, path in self.paths()
                     if path[0] != census.LOST and row["objects"] >= PLANTED_AT_LEAST}

    def answer(self):
        return self.totals, self.lost, self.held


def assert_incomplete(core, reason):
    """The census is given, nothing is called lost, and the gate does not pass."""
    taken = Census(core, status=24)
    assert not taken.lost and re.search(reason, taken.warnings), taken.warnings
    return taken
