# SPDX-License-Identifier: GPL-2.0
"""kmemleak --cache traces some slab caches, and no others."""
import collections
import json
import signal
from pathlib import Path

import pytest

from support import harness, kernel, kernel_files, leaks

pytestmark = pytest.mark.alone
CACHES = Path("/sys/kernel/slab")


@pytest.fixture(autouse=True)
def root():
    harness.need_root()


def names_of(cache):
    """Every name of a cache that may have been merged."""
    return {path.name for path in CACHES.iterdir() if path.resolve() == (CACHES / cache).resolve()}


def traced(*caches, orders, options=(), **how):
    """The run, its snapshot, and its live objects by cache."""
    puppet = kernel.puppet()
    run = harness.start("kmemleak", *(f"--cache={name}" for name in caches), "--json", "out.json",
                        "--record", "rec", "-p", puppet.pid, *options, **how)
    for order in orders:
        puppet.order(order)
    run.stop()
    snapshot, live = json.loads(Path("out.json").read_text()), collections.Counter()
    for row in snapshot["rows"]:
        live[row["cache"]] += row["objects"]
    return run, snapshot, +live


@pytest.mark.guest
def test_only_the_chosen_caches_are_traced():
    # Older kernels name a cache only in a free.
    run, snapshot, live = traced("filp", "kmalloc-64", orders=[
        "keep 302", "release 1", "files 1002", "messages 53", "slowly 3", "release 1"])
    [files] = set(live) - {"kmalloc-64"}
    assert files in names_of("filp") and live[files] == 301 + 1001 + 7
    assert kernel.eventfds(run.stdout) == (304 * 64, 304)
    assert {cache["name"] for cache in snapshot["caches"]} <= {files, "kmalloc-64"}
    assert snapshot["origin"]["target"].endswith(", in filp and kmalloc-64")
    assert harness.run("report", "rec").stdout == run.stdout


@pytest.mark.guest
def test_a_size_class_is_told_from_others_of_its_size():
    [family] = [name for name in ["msg_msg-192", "kmalloc-cg-192"] if (CACHES / name).exists()][:1]
    assert traced(family, orders=["messages 53", "keep 20"])[2][family] >= 53
    run, _, live = traced("kmalloc-192", orders=["messages 53", "keep 20"])
    assert set(live) <= {"kmalloc-192"} and not leaks.find(run.stdout, "load_msg", None)


@pytest.mark.guest
def test_a_cache_is_told_from_its_twin():
    """On older kernels, the events of these and of the buffers for paths are alike."""
    _, snapshot, live = traced("biovec-max", orders=["files 500"])
    assert not live and snapshot["counts"]["allocations"] < 20


def test_the_kernel_leaves_out_the_allocations_of_other_caches():
    """The smallest ring overflows while the tracer is stopped, and would lose thousands."""
    puppet = kernel.puppet()
    run = harness.start("kmemleak", "--cache", "kmalloc-large", "--json", "out.json", "-m", 16,
                        "-p", puppet.pid)
    run.send(signal.SIGSTOP)
    puppet.order("files 5000")
    run.send(signal.SIGCONT)
    run.stop()
    assert json.loads(Path("out.json").read_text())["counts"]["lost_allocations"] < 100


@pytest.mark.guest
def test_any_name_of_a_merged_cache_will_do():
    """The puppet's files, or its child, are in one of these. Some kernels merge none."""
    wrapper, names = [], max(map(names_of, ["anon_vma_chain", "pid", "filp"]), key=len)
    if len(names) < 3:
        Path("slab/:0000256").mkdir(parents=True)
        for name in ["filp", "my_files", "others"]:
            Path("slab", name).symlink_to(":0000256")
        wrapper = kernel_files.replaced({str(CACHES): "slab"})
        names = {"filp", "my_files", "others"}
    listed = {line.split()[0] for line in Path("/proc/slabinfo").read_text().splitlines()}
    [shown], alias = names & listed, min(name for name in names - listed if name[0] != ":")
    run, _, live = traced(alias, orders=["files 100", "child 1", "release 1"], wrapper=wrapper)
    assert f"they are shown as {shown}, which also stands for:" in run.stderr
    assert all(name in run.stderr for name in names if name[0] != ":")
    assert live and all(shown in name.split(" or ") for name in live)


@pytest.mark.parametrize("options, told", [
    (("--cache", "dentri"), 'no slab cache "dentri"\n  did you mean dentry?'),
    (("--cache", "dentry", "--preset", "pages"), "add slab to --preset"),
    (("--cache", "dentry", "--alloc", kernel.ALLOC, "--free", kernel.FREE), "the slab preset")])
def test_what_cannot_be_served_is_refused(options, told):
    assert told in harness.run("kmemleak", *options, "--", "true", status=2).stderr


def test_the_names_of_caches_are_completed():
    assert "dentry\t" in harness.run("--complete", "kmemleak", "--cache", "den").stdout
