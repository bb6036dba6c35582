# SPDX-License-Identifier: GPL-2.0
"""The first screen of real runs."""
import re

import pytest

from support import harness
from support.harness import Puppet, workload

SOURCE = "screen-cases.c"


def place(words):
    lines = (harness.WORKLOADS / SOURCE).read_text().splitlines()
    return f"{SOURCE}:{next(n for n, line in enumerate(lines, 1) if words in line)}"


def screen(case, *options, status=0):
    return harness.run("heap", "--style", "brief", *options, "--", workload(SOURCE), case,
                       status=status).stdout


def test_two_bugs_that_share_a_constructor_each_have_their_line():
    text = screen("two-bugs")
    assert f"720 B in 30 objects  item_new  {place('the constructor')}\n" in text
    assert re.search(rf"\|- load +{place('the first bug')} +480 B in 20 objects", text)
    assert re.search(rf"`- merge +{place('the second bug')} +240 B in 10 objects", text)


def test_what_a_table_holds_is_one_finding():
    text = screen("table", "--fail-over", 0, status=23)
    assert text.startswith("1 finding") and "in 30 objects  item_new" in text
    assert "held by table (screen-cases)" in text


def test_a_clean_scan_takes_three_lines():
    lines = screen("table").splitlines()
    assert len(lines) == 3 and lines[2].startswith("The scan found nothing unreachable.")


@pytest.mark.parametrize("style", ["brief", "leak"])
def test_a_large_idle_process_is_not_called_empty(style):
    harness.need_root()
    puppet = Puppet(workload("endings.c"))
    for _ in range(100):
        puppet.order("leak")
    text = harness.run("heap", "-p", puppet.pid, "--sample", "512K", "--duration", "10ms",
                       "--style", style).stdout
    assert "Nothing is left" not in text and "since we attached" in text
    assert "perf-prof census" in text


def test_a_lost_structure_and_a_lost_cycle_are_one_finding_each():
    text = screen("structure", "--json", "json", "--record", "rec")
    assert text.startswith("1 finding") and "in 30 objects  item_new" in text
    assert "no pointer leads to 10 of them, which hold the other 20" in text
    assert place("the lost structure") in text
    for saved in "json", "rec":
        assert harness.run("report", saved, "--style", "brief").stdout == text
    assert "held by" not in harness.run("report", "json").stdout
    text = screen("cycle")
    assert text.startswith("1 finding") and "in 40 objects" in text and place("the link") in text


def test_a_lost_cycle_ranks_by_its_size():
    text = screen("two-bugs cycle", "--only", "merge", "--only", "lose_cycle")
    assert re.findall(r"^unreachable .* in (\d+) objects", text, re.M) == ["40", "10"]
