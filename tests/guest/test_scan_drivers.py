# SPDX-License-Identifier: GPL-2.0
"""The gate of kmemleak --scan on the kernel's own code: clean, and with one free deleted."""
import re
import subprocess

import pytest

from support import harness, kernel, leaks
from support.kernel_scan import GATE, MODULES, PLAIN_GATE, REPEATS, unreachable

pytestmark = [pytest.mark.guest, pytest.mark.parametrize("repeat", REPEATS)]

USE_DRIVER = harness.WORKLOADS / "use-driver"
# The functions that allocate what the deleted line freed, or that they are inlined into.
ALLOCATED_IN = {
    "veth": ["veth_alloc_queues", "veth_dev_init"],
    "loop": ["loop_add"],
    "brd": ["brd_find_or_alloc_device", "brd_alloc"],
}


def assert_clean(run):
    """The command has left a file, since the work by itself may leave no object to judge."""
    assert (run.status, unreachable(run.stdout)) == (0, []), run.stderr
    assert leaks.find(run.stdout) and "cache: shmem_inode_cache" in run.stdout, run.stdout


def test_ordinary_work_passes(repeat):
    shell, option, work = kernel.clean_work(20)
    assert_clean(harness.run(*GATE, "--", shell, option, f"{work}; : >file", status=None))


@pytest.mark.parametrize("driver", ["dummy", "veth", "tun", "loop", "zram", "ext4", "nf_tables"])
def test_a_stock_driver_passes(driver, repeat):
    run = harness.run(*PLAIN_GATE, "--json", "snapshot", "--", USE_DRIVER, driver)
    screen = run.stdout.replace(f"removing {driver}\n", "")
    assert len(screen.splitlines()) <= 5, screen
    assert_clean(harness.run("report", *GATE[2:], "snapshot", status=None))


def use_build(driver, build):
    """Keeps the module until the tracer has its symbols, however slow the machine."""
    run = harness.start(*GATE, "--debug-dir", MODULES / "drivers", "--", USE_DRIVER, driver,
                        MODULES / f"drivers/{driver}_{build}.ko", stdin=subprocess.PIPE)
    harness.wait_until(lambda: "removing" in run.stdout or run.process.poll() is not None)
    run.catch_up()
    run.process.stdin.close()
    return run.wait(None)


@pytest.mark.parametrize("driver", ALLOCATED_IN)
def test_a_driver_that_is_built_unchanged_passes(driver, repeat):
    assert_clean(use_build(driver, "whole"))


@pytest.mark.parametrize("driver", ALLOCATED_IN)
def test_a_deleted_free_fails_and_is_named(driver, repeat):
    run = use_build(driver, "leaky")
    found = unreachable(run.stdout)
    source = (MODULES / f"drivers/{driver}_leaky.c").read_text().split("\n")
    assert run.status == 23 and found
    for leak in found:
        owner = next(frame for frame in leak.frames if f"([{driver}_leaky])" in frame)
        assert any(f" {name}" in owner for name in ALLOCATED_IN[driver]), leak
        place = next(filter(None, (re.search(rf"{driver}_leaky\.c:(\d+)$", frame)
                                   for frame in leak.frames)))
        assert re.search(r"= k\w*alloc", source[int(place[1]) - 1]), leak
