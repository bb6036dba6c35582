# SPDX-License-Identifier: GPL-2.0
"""The matcher, the report and the merge, each by itself."""
import subprocess

from support import harness, measure


def compare(title, first, second, **target):
    def timed(arguments):
        command = [harness.BUILD / "tests/bench/pipeline", *arguments.split()]
        return lambda: float(subprocess.check_output(command))

    times = measure.interleave({first: timed(first), second: timed(second)})
    measure.ratio(title, times[first], times[second], **target)


def main():
    compare("throughput on churn beside 1,000,000 objects, over a plain tree",
            "plain-churn 1000000", "churn 1000000", at_least=3)
    compare("time for the report at 1,000,000 objects, over 100,000",
            "report 1000000", "report 100000", at_most=1.5)
    compare("cost of an event from 256 rings, over 2", "merge 256", "merge 2", at_most=4)
