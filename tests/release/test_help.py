# SPDX-License-Identifier: GPL-2.0
"""Each command's help ends with examples and statuses, and offers only what the command takes."""
import re
import shlex
from pathlib import Path

import pytest

from support import harness

VALUES = {"K": "3", "N": "2", "SIZE": "64M", "TIME": "10s", "MS": "500", "PATTERN": "main",
          "DIR": ".", "FILE": "out.dot", "NAME": "out", "FORMAT": "recording"}
# Each of these chooses a target, or is refused without another option.
NEED_OTHERS = {"--pids", "--kernel", "--name", "--unit", "--container", "--cgroups", "--children",
               "--engine", "--max-pause", "--max-overhead", "--stack-copy", "--snapshot-keep",
               "--baseline", "--fail-on", "--suppress"}


def commands():
    return re.findall(r"^  (\w+) ", harness.run("--help").stdout, re.M)


def offers(command):
    """Gives each option of the help with a value, and with each choice where it has several."""
    text = harness.run(command, "--help").stdout
    for option, value in re.findall(r"^  (?:-\w,|   ) (--\S+)(?: (\S+))?", text, re.M):
        for choice in value.split("|") if option not in NEED_OTHERS else []:
            yield [option, VALUES.get(choice, choice)] if choice else [option]


def test_the_help_ends_with_examples_that_parse_and_with_the_statuses():
    for command in commands():
        text = harness.run(command, "--help").stdout
        examples, statuses = text.partition("\nExamples:\n")[2].split("\nExit status:\n")
        lines = re.findall(r"^  # .*\.\n  perf-prof (.*)", examples, re.M)
        assert lines, command
        for line in lines:
            name, *words = shlex.split(line.replace("$PID", "1"))
            assert harness.run(name, "--help", *words).stdout == text
        gated = ["23", "24"] if "--fail-on" in text else []
        assert re.findall(r"^ +(\d+) ", statuses, re.M) == ["0", "1", "2", *gated]


@pytest.mark.extended
@pytest.mark.parametrize("command", ["heap", "census", "diff"])
def test_every_option_that_is_offered_is_taken(command):
    program = harness.workload("planted.c")
    harness.run("heap", "--record", "run.rec", "--comm", "--", program, 1)
    target = {"heap": ["--", program, 1], "diff": ["run.rec", "run.rec"],
              "census": ["-p", harness.spawn("sleep", 1000).pid]}[command]
    for offer in offers(command):
        if (command, *offer) == ("diff", "--by", "cache"):
            continue  # The recording is of a heap.
        run = harness.run(command, *offer, *target, status=None)
        assert run.status != 2, (offer, run.stderr)
        Path("out.dot").unlink(missing_ok=True)


@pytest.mark.parametrize("command, word", [("heap", "--verdict"), ("heap", "|cache"),
                                           ("census", "--csv"), ("kmemleak", "--order")])
def test_what_is_of_no_use_is_not_offered(command, word):
    assert word not in harness.run(command, "--help").stdout
