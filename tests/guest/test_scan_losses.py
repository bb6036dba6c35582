# SPDX-License-Identifier: GPL-2.0
"""The README's gate on what drivers lose most: sk_buffs, pages, workers' objects and references."""
import json
import re
import subprocess
import time
from pathlib import Path

import pytest

from support import harness, leaks
from support.kernel_scan import GATE, MODULES, NEW_9P_REQUEST, REPEATS, unreachable

pytestmark = pytest.mark.guest

LOSSES = MODULES / "losses/losses.ko"
GO = Path("/sys/module/losses/parameters/go")
COUNT = 40
# The sessions outnumber all else that the module keeps, so they are told first.
SESSIONS = 3 * COUNT
# A stale word may hide a few.
MOST = 0.8
LOST = {"plain": "slab", "skb": "slab", "jumbo": "slab", "worker": "slab", "page": "pages",
        "dma": "pages", "kobject": "slab"}
KEPT = {"descriptor": "pages", "listed": "pages", "physical": "pages", "exact": "pages",
        "mapped": "pages", "queued": "slab", "session": "slab"}
# These come with no event. Each has the name of its finding, and its space.
UNTRACED = {"bulk": ("losses-", "slab"), "bulk-page": ("pages]", "pages"),
            "movable": ("pages]", "pages"), "pool-page": ("pages of a page_pool]", "pages"),
            "users-page": ("user pages with no owner]", "pages")}


def orders(*kinds):
    return "; ".join([*(f"echo {kind} {COUNT} >{GO}" for kind in kinds), NEW_9P_REQUEST])


def objects(found, function, space):
    return sum(leak.objects for leak in found if leak.through(function) and leak.space == space)


def untraced(found, name, space):
    return [leak for leak in found if f"[untraced {name}" in leak.frames[0] and leak.space == space]


def headings(snapshot, status):
    """The functions that head the findings on the screen."""
    screen = harness.run("report", "--fail-on", "unreachable", "--style", "brief", "--top", 99,
                         snapshot, status=status).stdout
    return set(re.findall(r"^unreachable  .*?\)  (\[?\w+)", screen, re.M))


def run_until_removal(*command):
    """Keeps the modules until the tracer has their symbols, however slow the machine."""
    run = harness.start(*GATE, "--json", "snapshot", "--", *command, stdin=subprocess.PIPE)
    harness.wait_until(lambda: "removing" in run.stdout or run.process.poll() is not None)
    run.catch_up()
    run.process.stdin.close()
    return run.wait(None)


@pytest.fixture(scope="module", params=REPEATS)
def losses():
    folder = harness.scratch_folder()
    kinds = [*KEPT, "kept-bulk", "kept-pages", "session", "session", *LOST, *UNTRACED]
    script = f"insmod {LOSSES}; {orders(*kinds)}; ! rmmod losses 2>/dev/null"
    try:
        run = harness.run(*GATE, "--json", "snapshot", "--record", "recording", "--", "sh", "-ec",
                          script, cwd=folder, status=23)
    finally:
        GO.write_text(f"unpin {SESSIONS}")
        subprocess.run(["rmmod", "losses"], check=True)
    run.folder, run.headings = folder, headings(folder / "snapshot", 23)
    return run


@pytest.mark.parametrize("kind, space", LOST.items())
def test_each_kind_of_loss_is_found_and_named(losses, kind, space):
    assert objects(unreachable(losses.stdout), f"lose_{kind}", space) >= MOST * COUNT
    assert f"lose_{kind}" in losses.headings


@pytest.mark.parametrize("kind, space", KEPT.items())
def test_what_is_kept_is_live_and_no_leak(losses, kind, space):
    assert objects(leaks.find(losses.stdout), f"keep_{kind}", space) >= COUNT
    assert objects(unreachable(losses.stdout), f"keep_{kind}", space) == 0


def test_what_is_lost_with_no_event_is_found_under_its_cache(losses):
    [leak] = untraced(unreachable(losses.stdout), *UNTRACED["bulk"])
    assert MOST * COUNT <= leak.objects <= COUNT and leak.notes["cache"].startswith("losses-")
    assert "came with no event" in leak.notes["note"]


def test_an_untraced_object_holds_others_only_if_it_is_held(losses):
    assert objects(unreachable(losses.stdout), "lose_bulk", "slab") >= MOST * COUNT
    assert objects(unreachable(losses.stdout), "keep_bulk", "slab") == 0
    assert objects(leaks.find(losses.stdout), "keep_bulk", "slab") >= COUNT


def test_pages_that_are_lost_with_no_event_are_found(losses):
    """The movable blocks have two pages each."""
    [plain] = untraced(unreachable(losses.stdout), *UNTRACED["movable"])
    doubles = plain.bytes // 4096 - plain.objects
    assert MOST * COUNT <= doubles <= COUNT and MOST * COUNT <= plain.objects - doubles <= COUNT
    [ownerless] = untraced(unreachable(losses.stdout), *UNTRACED["users-page"])
    assert COUNT / 2 <= ownerless.objects <= COUNT


def test_the_cache_of_a_page_pool_hides_no_lost_pages(losses):
    [leak] = untraced(unreachable(losses.stdout), *UNTRACED["pool-page"])
    assert MOST * COUNT <= leak.objects <= COUNT


def test_nothing_else_is_accused(losses):
    assert losses.headings == {f"lose_{kind}" for kind in [*LOST, "bulk"]} | {"[untraced"}
    assert len([leak for leak in unreachable(losses.stdout) if "[untraced" in leak.frames[0]]) == 4


@pytest.mark.parametrize("file", ["snapshot", "recording"])
def test_a_file_keeps_untraced_losses_and_the_device_of_lost_skbs(losses, file):
    again = harness.run("report", *GATE[2:], losses.folder / file, status=23).stdout
    assert unreachable(again) == unreachable(losses.stdout)
    skbs = [leak for leak in unreachable(again) if leak.through("lose_skb")]
    assert "device lo, protocol 0x0806" in [leak.notes.get("contents") for leak in skbs]


def test_a_snapshot_gives_untraced_losses_a_detail_that_version_1_knows(losses):
    rows = json.loads((losses.folder / "snapshot").read_text())["rows"]
    details = {row["detail"] for row in rows if row.get("detail_reason") == "untraced"}
    assert details == {"site-only"}


def test_a_suppression_names_the_cache_of_an_untraced_loss(losses):
    Path("known").write_text("leak:untraced losses-\n")
    run = harness.run("report", *GATE[2:], "--suppress", "known", losses.folder / "snapshot",
                      status=23)
    assert untraced(unreachable(run.stdout), *UNTRACED["bulk"]) == []


@pytest.mark.parametrize("repeat", REPEATS)
def test_without_kprobes_lost_skbs_are_found_and_older_losses_are_not(repeat):
    subprocess.run(["insmod", LOSSES], check=True)
    try:
        subprocess.run(["sh", "-ec", orders("plain", "page", *UNTRACED)], check=True)
        run = harness.run(*GATE, "--no-kprobes", "--", "sh", "-ec", orders("skb", "jumbo", "pin"),
                          status=23)
    finally:
        GO.write_text(f"unpin {COUNT}")
        subprocess.run(["rmmod", "losses"], check=True)
    assert f"module losses has {COUNT} references left" in run.stderr
    found = unreachable(run.stdout)
    [skbs] = untraced(found, "skbuff_head_cache]", "slab")
    assert MOST * 2 * COUNT <= skbs.objects <= 2 * COUNT
    assert "device lo, protocol 0x0806" in skbs.notes["contents"]
    assert objects(found, "lose_jumbo", "slab") >= MOST * COUNT
    assert [leak for leak in found if "[untraced" in leak.frames[0]] == [skbs]


def test_a_pinned_module_is_told_with_what_it_owns(losses):
    assert f"module losses has {SESSIONS} references left" in losses.stderr
    assert f"{SESSIONS} objects (slab) from keep_session, held by sessions (" in losses.stderr
    assert re.search(r"and [\d.]+ [KM]B more, which --only losses lists", losses.stderr)


def is_beside_freed_code():
    page = Path("/sys/module/losses/sections/.text").read_text()[2:15]
    lines = Path("/proc/kallsyms").read_text().splitlines()
    return len({line.split()[-1] for line in lines if line.startswith(page)}) > 1


def load_over_freed_code(loaded):
    """A module that is loaded under tracing leaves its init functions in kallsyms."""
    tracer = harness.start("kmemleak", "-o", "/dev/null")
    for other in ["sch_netem", "act_skbmod", "sch_htb", "sch_fq", "sch_tbf", "sch_sfq", "sch_red",
                  "sch_prio", "sch_drr", "sch_qfq", "sch_hfsc", "sch_pie"]:
        subprocess.run(["modprobe", other], check=True)
        loaded.append(other)
        # The kernel frees init code after a grace period, and shows nothing of that.
        time.sleep(0.5)
        subprocess.run(["insmod", LOSSES], check=True)
        if is_beside_freed_code():
            loaded.append("losses")
            break
        subprocess.run(["rmmod", "losses"], check=True)
    tracer.stop()
    assert "losses" in loaded, "no module came to lie on another's init code"


def test_own_tasks_leave_out_workers_and_freed_init_code_names_nothing():
    loaded = []
    try:
        load_over_freed_code(loaded)
        run = harness.run(*GATE, "--own-tasks", "--", "sh", "-ec", orders("plain", "worker"),
                          status=23)
    finally:
        subprocess.run(["rmmod", *loaded], check=True)
    [leak] = unreachable(run.stdout)
    assert re.search(r" lose_plain\+\w+ \(\[losses\]\)", leak.frames[0])
    assert int(re.search(r"(\d+) objects were lost outside", run.stderr)[1]) >= MOST * COUNT


@pytest.mark.parametrize("repeat", REPEATS)
def test_a_deleted_free_of_a_page_or_an_skb_fails_and_is_named(repeat):
    script = f"{harness.WORKLOADS}/use-page-drivers {MODULES}/drivers; {NEW_9P_REQUEST}"
    run = run_until_removal("sh", "-ec", script)
    assert run.status == 23, run.stderr
    for module, space, count in [("brd_pages", "pages", 512), ("null_blk_pages", "pages", 512),
                                 ("aoe_skbs", "slab", 20)]:
        assert objects(unreachable(run.stdout), f"([{module}])", space) >= MOST * count, module
    assert "contents: device lo, protocol 0x88a2" in run.stdout
    named = headings("snapshot", 23)
    expected = [{"brd_insert_page"}, {"null_alloc_page", "null_insert_page"}, {"new_skb"}]
    assert all(named & functions for functions in expected) and named <= set().union(*expected)


@pytest.mark.parametrize("repeat", REPEATS)
def test_those_drivers_and_other_subsystems_pass_in_five_lines(repeat):
    script = f"{harness.WORKLOADS}/use-subsystems; {harness.WORKLOADS}/use-page-drivers"
    maps = harness.workload("kernel-maps.c")
    run = harness.start(*GATE, "--style", "brief", "-o", "screen", "--json", "snapshot", "--",
                        "sh", "-ec", script, stdin=subprocess.PIPE)
    assert harness.Puppet(maps).answer() == "ready"
    run.process.stdin.close()
    run.wait(None)
    screen = Path("screen").read_text()
    assert run.status == 0 and len(screen.splitlines()) <= 5, screen + run.stderr
    assert "blind spot" not in run.stderr
    live = leaks.find(harness.run("report", "snapshot").stdout, space="percpu")
    assert objects(live, "bpf_map_alloc_percpu", "percpu") >= 3 * 64


def test_a_slow_leak_of_pages_ranks_first_beside_a_busy_page_cache():
    drip = f"while :; do echo page 1 >{GO}; sleep 0.5; done"
    fill = "while :; do head -c 1M /dev/zero >>file; sleep 0.2; done"
    subprocess.run(["insmod", LOSSES], check=True)
    try:
        harness.spawn("sh", "-c", drip), harness.spawn("sh", "-c", fill)
        run = harness.run("kmemleak", "--preset", "pages", "--duration", "6s", "--style", "brief")
    finally:
        harness.end_processes()
        subprocess.run(["rmmod", "losses"], check=True)
    assert Path("file").stat().st_size > 1 << 20
    assert " lose_page " in re.search(r"^(growing|live) .*", run.stdout, re.M)[0], run.stdout
