# SPDX-License-Identifier: GPL-2.0
"""Interleaved runs, and ratios between them. Absolute times say more of a machine than of us."""
import os
import statistics
import subprocess
import sys

from support import harness

ROUNDS = int(os.environ.get("ROUNDS", 5))


def interleave(contenders, rounds=ROUNDS):
    """Calls each function of {name: function} once a round. Returns {name: [results]}."""
    results = {name: [] for name in contenders}
    names = list(contenders)
    for turn in range(rounds):
        start = turn % len(names)
        for name in names[start:] + names[:start]:
            results[name].append(contenders[name]())
    return results


def show(title, values, at_most=None, at_least=None):
    """Prints the median and the spread, and whether the median meets its target."""
    median = statistics.median(values)
    verdict = ""
    if at_most is not None:
        verdict = f"at most {at_most}: {'met' if median <= at_most else 'MISSED'}"
    if at_least is not None:
        verdict = f"at least {at_least}: {'met' if median >= at_least else 'MISSED'}"
    spread = f"({min(values):.3g} to {max(values):.3g})"
    print(f"  {title:<66}{median:>8.3g}  {spread:<20}{verdict}".rstrip(), flush=True)


def ratio(title, ours, theirs, **target):
    """Shows the ratios of results from the same round."""
    show(title, [a / b for a, b in zip(ours, theirs)], **target)


def in_guests(name, **settings):
    """Runs the benchmark of this name in each guest. The settings are for tests/guest/boot."""
    subprocess.run([harness.ROOT / "tests/setup", "guest"], check=True)
    for series in "6.1", "6.12":
        print(f"  Linux {series}, emulated:", flush=True)
        subprocess.run([harness.ROOT / "tests/guest/boot", series, "env", f"ROUNDS={ROUNDS}",
                        sys.executable, "-B", harness.ROOT / "tests/bench/run.py", name],
                       check=True, env=os.environ | settings)
