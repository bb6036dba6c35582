# SPDX-License-Identifier: GPL-2.0
"""What the tests of kmemleak --scan share. They run in a guest."""
import collections
import os
from pathlib import Path

from support import leaks

MODULES = Path(os.environ.get("GUEST_MODULES", ""))
PLAIN_GATE = ["kmemleak", "--scan", "--fail-on", "unreachable"]
# A gate that passes lists its stacks only on request.
GATE = [*PLAIN_GATE, "--style", "leak"]
# Each of the guest's two 9p channels still lists the pages of the buffer into which it last read a
# folder. That would hide up to 128 pages that were lost since, so this makes them list others.
NEW_9P_REQUEST = "ls / /run/job >/dev/null"
# REPEAT=10 make test-guest runs each test that can be repeated ten times.
REPEATS = range(int(os.environ.get("REPEAT", 1)))


def site(leak):
    """The function that called the allocator."""
    return next(frame for frame in leak.frames if "(inlined)" not in frame).split()[1].split("+")[0]


def unreachable(text):
    return [leak for leak in leaks.parse(text) if leak.verdict == "unreachable"]


def count_by_site(found):
    counts = collections.Counter()
    for leak in found:
        counts[site(leak)] += leak.objects
    return counts
