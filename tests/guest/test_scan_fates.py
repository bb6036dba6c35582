# SPDX-License-Identifier: GPL-2.0
"""kmemleak --scan on modules whose every object has a known fate."""
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import harness, kernel, leaks
from support.kernel_scan import GATE, MODULES, REPEATS, count_by_site, site, unreachable

pytestmark = pytest.mark.guest

LOST_IN_SLAB = {"lost_large": 20, **dict.fromkeys(
    ["lost_kmalloc", "lost_small", "lost_cache", "lost_list", "lost_slab_freed", "lost_page_freed",
     "lost_area_freed"], 200)}
HELD = dict.fromkeys(
    ["held_global", "held_sealed", "held_tagged", "held_list", "held_xarray", "held_percpu_static",
     "held_percpu_dynamic", "held_vtable", "held_tail_page", "held_timer",
     "held_rcu", "held_percpu_area", "moving_list", "moving_pointer"], 200)
# held_private takes a page for each of its objects.
HELD.update(held_large=20, held_stack=100, held_private=400, moving_queue=4000)
# With a second CPU, the kernel is kept busy as it is scanned.
LOAD = "while :; do for name in udp unix pipe tmpfs exec; do {} $name 20; done; sleep 0.1; done"
WAYS = {"kprobes": [], "no-kprobes": ["--no-kprobes"]}


@pytest.fixture(scope="module", params=[(way, n) for n in REPEATS for way in WAYS],
                ids=lambda param: f"{param[0]}-{param[1]}")
def fates(request):
    """The run, with the folder of its files. A thread's own allocations count only under -a."""
    folder = harness.scratch_folder()
    if os.cpu_count() > 1:
        load = LOAD.format(harness.workload("clean-work.c"))
        harness.spawn("nice", "sh", "-c", load, cwd=harness.scratch_folder())
    try:
        run = harness.run(*GATE, *WAYS[request.param[0]], "-a", "--json", "snapshot", "--record",
                          "recording", "--", "insmod", MODULES / "fates/fates.ko",
                          cwd=folder, status=23)
    finally:
        harness.end_processes()
        subprocess.run(["rmmod", "fates"], check=True)
    run.folder = folder
    run.lost = count_by_site(unreachable(run.stdout))
    run.live = count_by_site(leaks.find(run.stdout))
    run.has_vmalloc = "the vmalloc preset cannot be traced" not in run.stderr
    return run


@pytest.mark.first
@pytest.mark.parametrize("repeat", REPEATS)
def test_what_a_module_holds_is_unreachable_once_it_is_removed(repeat):
    script = f"insmod {MODULES}/fates/gone.ko && : >loaded && read line; rmmod gone"
    run = harness.start(*GATE, "--snapshot-dir", ".", "--", "sh", "-c", script,
                        stdin=subprocess.PIPE)
    harness.wait_until(Path("loaded").exists, "the module")
    run.send(signal.SIGUSR2)
    harness.wait_until(lambda: list(Path().glob("*.json")), "a snapshot")
    before = harness.run("report", *GATE[2:], *Path().glob("*.json")).stdout
    assert count_by_site(leaks.find(before))["lost_gone"] == 200
    run.process.stdin.close()
    lost = count_by_site(unreachable(run.wait(23).stdout))
    assert list(lost) == ["lost_gone"] and lost["lost_gone"] >= 198


def test_nearly_all_lost_slab_objects_are_unreachable(fates):
    assert sum(fates.lost[name] for name in LOST_IN_SLAB) >= 0.99 * sum(LOST_IN_SLAB.values())
    assert {name: fates.live[name] for name in LOST_IN_SLAB} == LOST_IN_SLAB


def test_lost_percpu_and_vmalloc_areas_are_unreachable(fates):
    assert fates.lost["lost_percpu"] >= 180
    if fates.has_vmalloc:
        assert fates.lost["lost_vmalloc"] >= 18 and fates.live["held_vmalloc"] == 20
    else:
        assert "ruled out by --no-kprobes" in fates.stderr
        assert kernel.in_tracefs("ls events").split().count("vmalloc") == 0
        records = [leak for leak in leaks.find(fates.stdout, "lost_vmalloc")
                   if "get_vm_area" in site(leak)]
        assert sum(leak.objects for leak in records if leak.verdict == "unreachable") >= 18, \
            [leak.notes for leak in records]


def test_nothing_else_is_unreachable(fates):
    assert [leak for leak in unreachable(fates.stdout) if not leak.through("lost_vmalloc")
            and not site(leak).startswith(("lost_", "hidden_"))] == []
    assert {name: fates.live[name] for name in HELD} == HELD
    assert "incomplete" not in fates.stderr


def test_a_site_that_is_known_to_hide_its_pointers_gets_no_verdict(fates):
    assert (fates.live["nfs_readdir_copy_name"], fates.lost["nfs_readdir_copy_name"]) == (200, 0)


def test_what_was_freed_with_no_event_is_in_no_report(fates):
    assert [leak for leak in leaks.parse(fates.stdout) if site(leak).startswith("freed_")] == []
    assert leaks.find(fates.stdout, "fates_init", certain=False) == []


@pytest.mark.parametrize("name, root", [
    ("held_list", "listed (fates)"),
    ("held_xarray", "array (fates)"),
    ("held_percpu_static", "fixed (fates)"),
    ("held_percpu_area", "percpus (fates)"),
])
def test_the_holder_is_named(fates, name, root):
    [leak] = [leak for leak in leaks.parse(fates.stdout) if site(leak) == name]
    assert leak.notes["held by"].startswith(root)


@pytest.mark.parametrize("file", ["snapshot", "recording"])
def test_a_file_keeps_the_verdicts(fates, file):
    again = harness.run("report", "--fail-on", "unreachable", fates.folder / file, status=23)
    assert count_by_site(unreachable(again.stdout)) == fates.lost
