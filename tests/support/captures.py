# SPDX-License-Identifier: GPL-2.0
"""The captures that tests read, and short ways to report them."""
from pathlib import Path

from support import harness, leaks

FOLDER = harness.FIXTURES / "captures"

# What each holds at its default moment, as (bytes, objects).
TEXT_ANSWERS = {
    "systemtap/server.log": (1128, 3),
    "systemtap/frame-forms.log": (650, 4),
    "memlog/app.memlog": (4000048, 2),
    "folded/before.folded": (1970, 0),
    "folded/difference.folded": (5510, 0),
    "kmemleak/report.txt": (392, 3),
    "bcc/python.txt": (1350, 22),
}
ANSWERS = {
    **TEXT_ANSWERS,
    "systemtap/server.log.gz": (1128, 3),
    "systemtap/server.log.zst": (1128, 3),
    "heapprofd/old-layout.pftrace": (888, 10),
    "heapprofd/new-layout.pftrace": (888, 10),
    "heapprofd/compressed.pftrace": (888, 10),
}


def content(name):
    return (FOLDER / name).read_bytes()


def save(data, name="capture"):
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    return name


def report(data, *options, **settings):
    """Runs `report` on these bytes or this text."""
    return harness.run("report", save(data), *options, **settings)


def total(run, function=None, certain=True):
    return leaks.total(run.stdout, function, certain)


def frames(run, function):
    """The frames of the one stack that passes through the function."""
    [leak] = leaks.find(run.stdout, function)
    return leak.frames
