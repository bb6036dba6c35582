# SPDX-License-Identifier: GPL-2.0
"""census --kernel on a kernel with known losses.

These tests have a guest to themselves, and run in order: the first ones need a kernel that has lost
nothing, and what the later ones lose stays lost.
"""
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support import harness, kernel
from support.census import LOST, UNKNOWN, Census
from support.kernel_scan import MODULES, REPEATS

pytestmark = pytest.mark.guest

GATE = ["--kernel", "--fail-on", "unreachable"]
OLD_LEAKS = MODULES / "old-leaks"
DRIVERS = ["veth", "nf_tables", "ext4", "dummy", "tun", "loop", "zram"]
# Each of the 100 lost areas has two records in the slab.
LOST_OBJECTS = 95000 + 200
# The driver's devices may have been lost before, and the lost files lead to their credentials.
# Four more areas are lost early.
MOST_LOST_OBJECTS = LOST_OBJECTS + 200 + 10 + 8
LOAD = "while :; do for name in udp unix pipe tmpfs exec; do {} $name 20; done; sleep 0.1; done"


def lost(census, start="", space=None):
    """The number of lost objects whose labels start so."""
    return sum(row["objects"] for row, path in census.paths()
               if path[0] == LOST and path[-1].startswith(start) and space in (None, row["space"]))


def losses(census):
    return [(row["objects"], path[1:]) for row, path in census.paths() if path[0] == LOST]


def held(census, root, start):
    return sum(row["objects"] for row, path in census.paths()
               if path[0] == root and path[-1].startswith(start))


def census_under_load(*arguments, **options):
    """With a second CPU, the kernel is kept busy as it is read."""
    if os.cpu_count() > 1:
        harness.spawn("nice", "sh", "-c", LOAD.format(harness.workload("clean-work.c")),
                      cwd=harness.scratch_folder())
    try:
        return Census(*arguments, **options)
    finally:
        harness.end_processes()


def assert_clean(census):
    assert (census.run.status, losses(census), census.missing) == (0, [], []), census.run.stderr
    assert census.under(UNKNOWN) < 64
    assert sum(census.roots_of("kernfs_node_cache").values()) > 100


@pytest.mark.parametrize("repeat", REPEATS)
def test_an_idle_kernel_passes(repeat):
    assert_clean(Census(*GATE, status=None))


@pytest.mark.parametrize("repeat", REPEATS)
def test_a_kernel_passes_while_its_drivers_work(repeat):
    drivers = [DRIVERS[(2 * repeat + i) % len(DRIVERS)] for i in range(2)]
    script = "; ".join(f"{harness.WORKLOADS}/use-driver {name}" for name in drivers)
    work = [harness.spawn("sh", "-ec", script, stdin=subprocess.DEVNULL),
            harness.spawn(*kernel.clean_work(20), cwd=harness.scratch_folder())]
    assert_clean(Census(*GATE, status=None))
    while any(process.poll() is None for process in work):
        assert_clean(Census(*GATE, status=None))
    assert [process.returncode for process in work] == [0, 0]


def test_ctrl_c_ends_it_and_leaves_no_file():
    run = harness.Run("census", "--kernel", "-v", "--json", "census.json")
    harness.wait_until(lambda: "types and symbols" in run.stderr)
    run.send(signal.SIGINT)
    run.wait(-signal.SIGINT)
    assert (run.stdout, list(Path().iterdir())) == ("", [])


@pytest.fixture(scope="module")
def small_losses():
    """A driver that is gone has lost 200 devices, and a module that is here has lost 5 objects.

    The devices still point to their freed disks. The held pages take the place of those, so that
    no later loss lies there.
    """
    subprocess.run(["insmod", MODULES / "drivers/brd_leaky.ko", "rd_nr=200"], check=True)
    subprocess.run(["rmmod", "brd_leaky"], check=True)
    subprocess.run(["insmod", OLD_LEAKS / "held_pages.ko"], check=True)
    subprocess.run(["insmod", OLD_LEAKS / "crowd.ko", "hidden=5"], check=True)
    census = census_under_load(*GATE, status=23)
    subprocess.run(["rmmod", "crowd"], check=True)
    return census


def test_a_driver_with_a_free_deleted_is_the_first_finding(small_losses):
    screen = small_losses.run.stdout
    first = re.search(r"^unreachable .*", screen, re.M)[0]
    assert 190 <= int(re.search(r" in (\d+) objects of kmalloc-", first)[1]) <= 200, screen


def test_no_page_is_accused_that_is_held_in_some_way(small_losses):
    assert [(row["objects"], path) for row, path in small_losses.paths()
            if row["space"] == "pages" and path[0] in (LOST, UNKNOWN)] == []


@pytest.mark.parametrize("way", ["page", "tail", "address", "interior", "lru", "sg", "xarray",
                                 "pool", "pin", "coherent", "dma", "entry", "exact", "vmap",
                                 "split", "link"])
def test_pages_that_are_held_have_their_holders(small_losses, way):
    """Some go to a stale word, or to a page before them that may be the start of a split block."""
    count = {"exact": 800, "split": 1600, "link": 20}.get(way, 200)
    assert held(small_losses, f"by_{way} (held_pages)", "pages") > count / 2


def test_a_small_loss_counts_if_it_points_to_a_module(small_losses):
    assert 1 <= lost(small_losses, "kmalloc-64: crowd_greet [crowd]") <= 5
    assert lost(small_losses) <= 205, losses(small_losses)


@pytest.fixture(scope="module")
def old_leaks():
    cgroup = Path("/sys/fs/cgroup/leaker")
    (cgroup.parent / "cgroup.subtree_control").write_text("+memory")
    cgroup.mkdir()
    subprocess.run(["sh", "-ec", f"echo $$ >{cgroup}/cgroup.procs; cd {OLD_LEAKS}; "
                    "insmod early_areas.ko; rmmod early_areas; "
                    "insmod old_objects.ko; insmod old_pages.ko"], check=True)


@pytest.fixture(scope="module", params=REPEATS)
def old(old_leaks):
    return census_under_load(*GATE, "--top", "30", status=23)


def test_old_objects_are_found(old):
    requests = lost(old, "kmalloc-128: old_request_ops, request_done [old_objects]")
    assert 19600 <= requests <= 20000
    assert 900 <= lost(old, "kmalloc-32: pair_parted") <= 1000
    found = lost(old, space="slab")
    lists = [(row["objects"], path) for row, path in old.paths() if row["objects"] > 5000]
    assert 0.98 * LOST_OBJECTS <= found, str(lists)
    assert found <= MOST_LOST_OBJECTS
    assert 98 <= lost(old, "vmalloc: from lost_area [old_objects]") <= 100
    assert old.missing == []


def test_old_objects_are_not_held_by_the_records_of_freed_areas(old):
    """A vm_struct is as large as an object of the ring, so the ring reuses their places."""
    assert old.roots_of("kmalloc-96").get("single", 0) < 5000


def test_old_objects_that_are_held_have_their_holders(old):
    assert held(old, "sessions (old_objects)", "kmalloc-96") == 20000
    handles = old.roots_of("kmalloc-64: handle_closed [old_objects]")
    assert sum(handles.values()) == 5000
    assert max(handles, key=handles.get) == "handles (old_objects)"
    assert not {LOST, UNKNOWN} & set(handles)
    assert held(old, "the page cache of NFS directories", "kmalloc-64") >= 450
    assert held(old, "areas (old_objects)", "vmalloc: from held_area") == 100


def test_old_areas_of_code_that_is_gone_are_put_down_to_no_module(old):
    assert 3 <= sum(count for count, path in losses(old) if path == ["vmalloc"]) <= 4, losses(old)


def test_old_objects_of_the_percpu_allocator_are_found(old):
    """The first few fit into the chunk of the kernel's variables, which is not judged."""
    assert 900 <= lost(old, "percpu: of 328 B for each CPU") <= 1000, losses(old)
    assert lost(old, space="percpu") == lost(old, "percpu: of 328 B"), losses(old)
    assert held(old, "counters (old_objects)", "percpu: of 200 B") >= 150
    assert re.search(r"^unreachable .* per-CPU areas, of 328 B", old.run.stdout, re.M)


def test_old_objects_are_held_by_percpu_areas_and_by_unaligned_pointers(old):
    tallies = old.roots_of("kmalloc-64: tally_kept [old_objects]")
    assert sum(tallies.values()) == 400
    assert not {LOST, UNKNOWN} & set(tallies)


def test_old_objects_are_named_by_what_they_share(old):
    heads = {path[0].split(":")[0]: path[0] for count, path in losses(old) if count > 1900}
    assert "parent_timeout [old_objects]; pointing into kmalloc-32" in heads["kmalloc-256"]
    assert re.match(r"filp: null_fops; pointing into .*\bmnt_cache\b", heads["filp"])
    assert "charged to /leaker" in heads["kmalloc-cg-512"]
    assert [heads["kmalloc-256"], "kmalloc-32"] in [path for _, path in losses(old)]


def test_a_merged_cache_has_its_other_names(old):
    folders = {link.name: os.readlink(link) for link in Path("/sys/kernel/slab").iterdir()
               if link.is_symlink()}
    for label in {path[-1] for _, path in losses(old)}:
        cache = label.split(":")[0]
        others = {name for name in folders if folders[name] == folders.get(cache)} - {cache}
        shown = set(label.partition("merged with ")[2].removesuffix(" and others").split())
        assert shown <= others and bool(shown) == bool(others), label


def test_the_data_of_old_objects_is_in_no_output(old):
    assert "secret" not in f"{old.json}{old.run.stdout}{old.run.stderr}"


def test_old_pages_are_found(old):
    assert 0.9 * 5000 <= lost(old, space="pages") <= 5000, losses(old)
    assert 400 <= lost(old, "pages of order 0: of a page_pool") <= 500
    assert 360 <= lost(old, "pages of order 0: on an LRU list, with no owner") <= 400
    assert 900 <= lost(old, "pages of order 2") <= 1000


def test_old_pages_are_not_taken_from_the_split_blocks_among_them(old):
    witnesses = old.roots_of("kmalloc-16: last_page_kept [old_pages]")
    assert sum(witnesses.values()) == 200
    assert not {LOST, UNKNOWN} & set(witnesses)


def test_old_objects_are_judged_in_batches_within_max_memory(old_leaks):
    census = Census(*GATE, "--max-memory", "40M", "--show-text", status=23,
                    wrapper=[harness.workload("peak-memory.c")])
    assert re.search(r"judged in \d+ batches", census.warnings) and census.missing
    assert int(re.search(r"peak: (\d+) KB", census.run.stderr)[1]) <= 40 << 10
    assert 0.98 * 20000 <= lost(census, "kmalloc-128: old_request_ops") <= 20000
    assert lost(census, space="slab") <= MOST_LOST_OBJECTS
    assert "secret-" in str(census.json)


@pytest.fixture(scope="module")
def large(old_leaks):
    Path("/sys/kernel/mm/transparent_hugepage/enabled").write_text("always")
    subprocess.run(["insmod", OLD_LEAKS / "large_blocks.ko"], check=True)
    return Census(*GATE, status=23)


def test_a_large_block_is_not_held_by_stale_references_into_its_middle(large):
    """A number that is the address of its first page still holds one, and round ones are common."""
    assert 64 <= lost(large, "pages of order 8") <= 128, losses(large)
    assert 12 <= lost(large, "pages of order 9: on an LRU list") <= 32, losses(large)


def test_a_lost_mapping_is_accused_with_its_pages(large):
    head = "vmalloc: from lose_mapping [large_blocks]"
    assert 18 <= lost(large, head) <= 20, losses(large)
    assert sum(count for count, path in losses(large)
               if path[0] == head and path[-1].startswith("pages")) >= 16 * 64, losses(large)
