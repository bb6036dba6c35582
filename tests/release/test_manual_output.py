# SPDX-License-Identifier: GPL-2.0
"""Each `text` block of the manual has the shape of what its command prints.

Output that depends on timing or on a guest is printed from a snapshot. fixtures/manual/planted.json
is that of `heap --measure allocations -- ./planted 100 20`.
"""
import re
import shutil

import pytest

from support import harness, manual, profiles
from support.census import LOST
from support.profiles import frame, row

PLANTED = harness.ROOT / "tests/fixtures/manual/planted.json"
MB = 1 << 20


def shape(line):
    """Leaves the words and their order, and takes out figures, units, folders and alignment."""
    line = re.sub(r"(?<![\w.])\.?/([\w.+-]+/)*", "", line)
    line = re.sub(r"\b[0-9a-f]{16}\b|0x[0-9a-f]+|\d[\d,.]*( ([KMG]?B|[mun]?s)\b)?", "0", line)
    # The frames beyond main() have names only where libc's debug symbols are installed.
    return re.sub(" +", " ", line).partition(" < main < ")[0].rstrip()


def fits(shown, printed):
    """A block may begin and end at any line, and `...` stands for any number of lines."""
    lines = [r"(.*\n)*" if line.strip() == "..." else re.escape(shape(line)) + r"\n"
             for line in shown.splitlines()]
    return re.search("^" + "".join(lines), "".join(
        shape(line) + "\n" for line in printed.splitlines()), re.M)


def report(*arguments):
    return harness.run("report", *arguments).stdout


def difference(_):
    program = harness.workload("planted.c")
    for rounds in 10, 100:
        harness.run("heap", "--only", "grow_list", "--json", rounds, "--", program, rounds)
    return harness.run("diff", 10, 100).stdout


def growers(shown):
    run = harness.start("heap", "-i", 200, "--", harness.workload("planted.c"), 100000, 20)
    harness.wait_until(lambda: fits(shown, run.stdout), "the top growers")
    return run.stdout


def census(_):
    shop = harness.Puppet(shutil.copy(harness.workload("census-shop.cc"), "./shop"), 10000)
    assert shop.answer() == "ready"
    return harness.run("census", "-p", shop.pid, "--max-pause", "10min").stdout


def kernel_census(_):
    def group(root, label, verdict):
        return row([frame(label, None), frame(root, None)], 2 * MB, 20000, space="slab",
                   verdict=verdict)

    rows = [group("sessions [old]", "kmalloc-96", "retained"),
            group(LOST, "kmalloc-128: old_request_ops [old]", "unreachable")]
    ram = {"free_on_cpus": 47 * MB, "drivers": 91 * MB, "free": 1910 * MB}
    return report(profiles.write(
        "in.json", rows, traits=("sizes", "counts", "scans", "verdicts", "holder_paths"),
        kernel={"ram": ram, "counted": True}, origin={"tool": "census", "target": "Linux 6.1.0"}))


def slab_snapshot(stack, verdict, *caches):
    """Each cache is its name and whether it is reclaimable."""
    return profiles.write(
        "in.json", [row(stack, 4096, 8, space="slab", verdict=verdict, cache=name,
                        reclaimable=reclaimable) for name, reclaimable in caches],
        traits=(*profiles.HEAP, "scans"), origin={"tool": "kmemleak"}, spaces=["slab", "pages"],
        caches=[{"name": name, "reclaimable": reclaimable, "before": 0, "after": 4096}
                for name, reclaimable in caches])


def driver(_):
    stack = [frame("loop_add", "[loop_leaky]", file="loop_leaky.c", line=1973)]
    return report(slab_snapshot(stack, "unreachable", ("kmalloc-512", False)), "--style", "brief")


def caches(_):
    return report(slab_snapshot("alloc", "retained", ("vm_area_struct", False), ("dentry", True)),
                  "--by", "cache")


# For each page, what prints its blocks, in their order. Each is given the block.
PRINTERS = {
    "README.md": [lambda _: report(PLANTED, "--style", "brief")],
    "census.md": [census],
    "driver.md": [driver],
    "kernel-growth.md": [kernel_census, caches],
    "reports.md": [lambda _: report(PLANTED),
                   lambda _: report(PLANTED, "--by", "owner", "--count", 100),
                   lambda _: report(PLANTED, "--measure", "allocations", "--style", "brief"),
                   difference],
    "slow-leak.md": [growers],
}


@pytest.mark.parametrize("page, number", [
    pytest.param(page, number, id=f"{page.name}-{number}") for page in manual.PAGES
    for number in range(len(manual.blocks(page, "text")))])
def test_the_output_has_the_shape_that_is_shown(page, number):
    shown = manual.blocks(page, "text")[number]
    printed = PRINTERS[page.name][number](shown)
    assert fits(shown, printed), printed


def test_other_words_or_another_order_are_another_shape():
    printed = "held  5.2 MB by list (/opt/shop)\n    grow\n    main\n"
    assert fits("held 40 B by list (./shop)\n...\n  main\n", printed)
    assert not fits("held 40 B by cache (./shop)\n", printed)
    assert not fits("held 40 B by list (./shop)\n  main\n", printed)
    assert not fits("  main\n...\n  grow\n", printed)
