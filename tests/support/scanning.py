# SPDX-License-Identifier: GPL-2.0
"""Runs the cases of scan-layouts.c and scan-cases.c under a scan, and reads what it finds lost."""
import re
from collections import Counter

from . import harness, leaks

GATE = ("--scan", "--fail-on", "unreachable")
# The cases of scan-stale.c that lose one block each, and those that lose none.
STALE = """return exit _exit quick_exit handler joined storage result argument detached unjoined
    main-ended""".split()
KEPT = ["kept-in-registers", "kept-by-handler", "kept-by-caller", "kept-for-join",
        "kept-under-coroutine"]


def lost(report):
    """How many objects are unreachable, by the function that lost them. Any others are wrong."""
    counts = Counter()
    for leak in leaks.parse(report):
        if leak.verdict == "unreachable":
            planted = re.search(r"\blose_\w+", "\n".join(leak.frames))
            counts[planted[0] if planted else "\n".join(leak.frames)] += leak.objects
    return counts


def launched(engine, program, *case, status=None, **options):
    return engine.run(*GATE, "--", program, *case, status=status, **options)


def attached(engine, program, *case, status=None, **options):
    """The case runs once we have attached, and the process is scanned as it runs on."""
    puppet = harness.Puppet(program, "wait", *case, **options)
    puppet.order("hello")
    run = engine.start(*GATE, "-p", puppet.pid)
    puppet.order("work")
    puppet.order("wait for it")
    run.stop(status)
    assert int(puppet.order("still there?")) == puppet.pid
    return run


def assert_loses(run, count, function="lose_block"):
    assert "cannot scan" not in run.stderr
    assert lost(run.stdout) == Counter({function: count}), run.stdout
    assert run.status == (23 if count else 0), run.stderr
