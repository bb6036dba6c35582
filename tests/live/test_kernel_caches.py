# SPDX-License-Identifier: GPL-2.0
"""From a slab cache to its stacks, and frees that come late or unseen."""
import collections
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support import harness, kernel, leaks

pytestmark = pytest.mark.alone


@pytest.fixture(autouse=True)
def root():
    harness.need_root()


def slabinfo_name(cache):
    """The name under which slabtop shows a cache, which may have been merged into another."""
    folder = Path("/sys/kernel/slab")
    names = [line.split()[0] for line in Path("/proc/slabinfo").read_text().splitlines()[2:]]
    [name] = [name for name in names if (folder / name).resolve() == (folder / cache).resolve()]
    return name


def size_class(size, *families):
    """The first of these families that the kernel has."""
    return next(name for family in families
                if (Path("/sys/kernel/slab") / (name := f"{family}-{size}")).exists())


def cache_of(text, objects, *functions):
    """What the report says of the cache of the one call path that has these innermost functions.

    A path may have several stacks: open() tries again from another line if a mount comes or goes.
    """
    counts = collections.Counter()
    for leak in leaks.find(text, certain=None):
        if any(f" {function}" in leak.frames[0] for function in functions):
            path = tuple(re.findall(r" (\S+)\+0x", "\n".join(leak.frames)))
            counts[path, leak.notes["cache"]] += leak.objects
    [cache] = [cache for (_, cache), count in counts.items() if count == objects]
    return cache


@pytest.mark.guest
def test_each_stack_has_its_cache_and_a_recording_says_the_same():
    puppet = kernel.puppet()
    run = harness.start("kmemleak", "--record", "rec", "--json", "snapshot", "-p", puppet.pid)
    # Older kernels name a cache only in a free.
    for order in ["keep 302", "release 1", "files 3002", "messages 53", "release 1"]:
        puppet.order(order)
    text = run.stop().stdout
    assert cache_of(text, 301, "do_eventfd") == "kmalloc-64, unreclaimable"
    assert cache_of(text, 301, "__d_alloc") == "dentry, reclaimable"
    assert cache_of(text, 3001, "alloc_empty_file", "__alloc_file") == \
        f"{slabinfo_name('filp')}, unreclaimable"
    assert cache_of(text, 53, "load_msg", "alloc_msg") == \
        f"{size_class(192, 'msg_msg', 'kmalloc-cg')}, unreclaimable"
    assert harness.run("report", "rec").stdout == text
    assert re.search(rf"^ +[\d.]+ [KM]B +[-+]?[\d.]+ \w+  {slabinfo_name('filp')}, unreclaimable$",
                     harness.run("report", "--by", "cache", "snapshot").stdout, re.M)


def test_slabinfo_shows_growth_that_was_not_traced():
    traced, stranger = kernel.puppet(), kernel.puppet()
    run = harness.start("kmemleak", "--json", "snapshot", "-p", traced.pid)
    traced.order("keep 1")
    stranger.order("files 10000")
    run.stop()
    [files] = [cache for cache in json.loads(Path("snapshot").read_text())["caches"]
               if cache["name"] == slabinfo_name("filp")]
    assert files["after"] - files["before"] > 10000 * 192 // 2


@pytest.mark.parametrize("words, verdict", [((), "retained"), (("leak",), "growing")])
def test_a_cache_that_only_turns_over_is_not_growing(words, verdict):
    puppet = harness.Puppet(harness.workload("kernel-turnover.c"), *words)
    assert puppet.answer() == "full"
    text = harness.run("kmemleak", "-p", puppet.pid, "-m", "1024", "--duration", "2500ms").stdout
    [areas] = [leak for leak in leaks.find(text, "mmap_region", certain=None) if leak.objects > 3000
               and leak.notes["cache"].startswith(slabinfo_name("vm_area_struct"))]
    assert areas.verdict == verdict


def test_a_run_with_alloc_is_split_by_cache_only_under_verdict():
    for options, notes in [([], {}), (["--verdict"], {"cache": "kmalloc-64, unreclaimable"})]:
        puppet = kernel.puppet()
        run = harness.start(*kernel.KMALLOC, *options, "-p", puppet.pid)
        puppet.order("keep 10")
        [leak] = [leak for leak in leaks.find(run.stop().stdout, "do_eventfd") if leak.bytes == 640]
        assert {name: note for name, note in leak.notes.items() if name == "cache"} == notes


@pytest.mark.guest
@pytest.mark.extended
def test_three_slow_leaks_rank_above_all_that_find_leaves():
    """The new process has nothing in the caches yet, even if /usr has."""
    puppet = kernel.puppet()
    run = harness.start("kmemleak", "-a", "--comm")
    find = harness.spawn("find", f"/proc/{puppet.pid}", "/usr", "-size", "+1000G",
                         stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    puppet.order("slowly 50")
    find.kill()
    find.wait()
    rows = leaks.find(run.stop().stdout, certain=None)
    left_by_find = [rank for rank, leak in enumerate(rows)
                    if re.fullmatch(r"find\([\d/]+\)", leak.notes.get("comms", ""))]
    assert any("dentry, reclaimable" == rows[rank].notes["cache"] for rank in left_by_find)
    for function, cache in [("do_eventfd", "kmalloc-64"), ("path_openat", "filp"),
                            ("ksys_mmap_pgoff", "vm_area_struct")]:
        [rank] = [rank for rank, leak in enumerate(rows) if leak.through(function)
                  and re.search(r"kernel-puppet\(\d+/50\)", leak.notes.get("comms", ""))
                  and leak.notes["cache"] == f"{slabinfo_name(cache)}, unreclaimable"]
        assert rank < left_by_find[0], run.stdout


def test_a_program_that_does_nothing_leaks_no_maple_nodes():
    text = harness.run("kmemleak", "--", "true").stdout
    assert "TOTAL alloc" in text
    assert not [leak for leak in leaks.find(text) if "maple_node" in leak.notes["cache"]]


def test_a_site_that_frees_both_ways_is_no_leak_and_an_ordinary_one_is():
    puppet = kernel.puppet()
    run = harness.start("kmemleak", "--no-kprobes", "-p", puppet.pid)
    puppet.order("options 3")
    puppet.order("files 20")
    text = run.stop().stdout
    assert leaks.total(text, "ip_options_get") == (0, 0)
    assert leaks.total(text, "ip_options_get", certain=False)[1] > 0
    assert any(leak.objects == 20 for leak in leaks.find(text, "path_openat"))


def test_settle_watches_frees_after_the_end():
    puppet = kernel.puppet()
    run = harness.start(*kernel.KMALLOC, "--settle", "1h", "-p", puppet.pid)
    puppet.order("keep 100")
    run.send(signal.SIGINT)
    with pytest.raises(subprocess.TimeoutExpired):
        run.process.wait(1.5)
    puppet.order("release 60")
    assert kernel.eventfds(run.stop().stdout) == (40 * 64, 40)


@pytest.mark.extended
def test_settle_keeps_the_verdict_of_what_was_growing():
    puppet = kernel.puppet()
    run = harness.start("kmemleak", "--record", "rec", "--settle", "4s", "-p", puppet.pid)
    puppet.order("slowly 30")
    [leak] = [leak for leak in leaks.find(run.stop().stdout, "do_eventfd")
              if leak.notes["cache"].startswith("kmalloc-64")]
    assert (leak.objects, leak.verdict) == (30, "growing")
    assert harness.run("report", "rec").stdout == run.stdout


def test_frees_that_are_still_coming_are_told_of_and_make_their_stack_uncertain():
    """The target leaves a child, which goes on closing its files and never closes its eventfds."""
    shell = harness.Puppet("sh")
    run = harness.start("kmemleak", "--record", "rec", "-p", shell.pid)
    os.mkfifo("orders")
    shell.order(f"{harness.workload('kernel-puppet.c')} <orders >answers & echo started")
    with open("orders", "w", buffering=1) as orders:
        orders.write("keep 100\nfiles 10000\n")
        harness.wait_until(lambda: Path("answers").exists()
                           and Path("answers").read_text().count("done") == 2)
        orders.write("trickle 10000\n")
        shell.process.stdin.close()
        run.wait()
    assert re.search(r"frees were still coming.*\n.*--settle 10s", run.stderr)
    assert kernel.eventfds(run.stdout) == (6400, 100)
    files = max(leaks.find(run.stdout, "path_openat", certain=None), key=lambda leak: leak.bytes)
    assert not files.certain and "deferred frees" in files.notes["reason"]
    assert harness.run("report", "rec").stdout == run.stdout


def test_network_namespaces_that_were_left_are_not_growing():
    Path("orders").write_text("namespaces 10\n")
    with open("orders") as orders:
        run = harness.run("kmemleak", "--fail-on", "growing", "--",
                          harness.workload("kernel-puppet.c"), stdin=orders, status=None)
    assert int(re.search(r"TOTAL alloc (\d+)", run.stdout)[1]) > 1000
    assert run.status in (0, 24), run.stdout
