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
