# SPDX-License-Identifier: GPL-2.0
"""Holders, slab caches, processes and the memory account, in the text."""
import re

import pytest

from support import harness, leaks
from support.profiles import HEAP, frame, process, row, step, write

MB = 1 << 20
CACHES = [{"name": "dentry", "reclaimable": True, "before": MB, "after": 11 * MB},
          {"name": "filp", "before": MB, "after": 8 * MB},
          {"name": "kmalloc-64", "before": 0, "after": 6400},
          {"name": "idle", "before": MB, "after": MB}]
SLAB = [row("d_alloc", 9 * MB, space="slab", cache="dentry", reclaimable=True),
        row("a", 4096, space="slab", cache="kmalloc-64"),
        row("b", 2048, space="slab", cache="kmalloc-64"), row("c", 8, space="slab")]


def report(rows, *options, **snapshot):
    return harness.run("report", write("in.json", rows, **snapshot), *options).stdout


def notes(text, label):
    return [leak.notes.get(label) for leak in leaks.parse(text)]


def test_a_holder_is_a_root_and_the_owners_on_the_path():
    path = [step(), step("malloc < std::_Hashtable<int>::grow() < log_in(int)", 2000),
            step(label="kmalloc-64", blocks=3), step("malloc < log_in(int) < main")]
    rows = [row("a", 100, held_by="sessions (server)", held={"bytes": 99, "objects": 1}, path=path),
            row("b", 50, held_by="the stack of thread 7", held={"bytes": 30, "objects": 1}),
            row("c", 1, held_by="list", path=[step("link" * 15)] * 16)]
    first, second, third = notes(report(rows), "held by")
    assert first == "sessions (server) > older memory > log_in x2000 > kmalloc-64 x3 > log_in"
    assert second == "the stack of thread 7 (60% of these)"
    assert third.endswith("link > ...")


def test_a_run_with_alloc_shows_the_notes_only_under_verdict():
    rows, old = [row("a", 1, space="custom", cache="filp")], ["sizes", "counts", "times", "stats"]
    assert notes(report(rows, traits=old), "cache") == [None]
    assert notes(report(rows, "--verdict", traits=old), "cache") == ["filp, unreclaimable"]


def test_by_cache_shows_growth_that_was_not_traced():
    lines = report(SLAB, "--by", "cache", caches=CACHES).splitlines()
    assert [" ".join(line.split()) for line in lines[2:7]] == [
        "traced slabinfo", "0 B +7.0 MB filp, unreclaimable",
        "6.0 KB +6.2 KB kmalloc-64, unreclaimable", "8 B - [unknown]",
        "9.0 MB +10.0 MB dentry, reclaimable"]
    assert "filp" in report([], "--by", "cache", caches=CACHES, spaces=["slab"])
    assert re.search(r"^CACHES: .*\n +7.0 MB  filp, of which 0 B is traced\n\Z",
                     report(SLAB, caches=CACHES), re.M)


def test_folded_text_has_no_frame_for_a_cache():
    assert report(SLAB[:1], "--flame-graph", "-") == f"d_alloc {9 * MB}\n"


def test_what_ended_processes_left_is_told_unless_it_is_just_the_command():
    def left(name, size, processes):
        return row(name, size, ended={"bytes": size, "objects": 1}, ended_processes=processes)

    text = report([left("backend", 10223616, 40), row("postmaster", 9)])
    assert notes(text, "ended") == [
        "10223616 bytes of these were left by 40 processes that have ended", None]
    assert "NOTE: 9.8 MB of the heap was left by processes that have ended" in text
    assert "ended" not in report([left("a", 5, 1), left("b", 6, 1)])


def test_by_process_keeps_two_runs_of_one_program_apart():
    rows = [row("a", 30, 2, processes=[process(7, "t -x", 20), process(8, "t -x", 10, ended=True)]),
            row("b", 45, 2, processes=[process(7, "t -x", 40)])]
    text = report(rows, "--by", "process", traits=[*HEAP, "processes"])
    assert [line.strip() for line in text.splitlines()[2:]] == [
        "60 B  pid 7: t -x", "10 B  pid 8 (ended): t -x", "5 B  [unknown]"]


def test_the_memory_account_splits_what_is_not_explained():
    memory = {"before": 120 * MB, "traced": 100 << 10, "stacks": 15 * MB, "stack_mappings": 150,
              "allocator": 4 * MB, "shared": 200 << 10}
    assert report([], memory=memory) == (
        "No block that was allocated since we attached is still live.\n"
        "MEMORY: resident size grew by 19.3 MB; traced blocks explain 100.0 KB\n"
        "   15.0 MB  thread stacks (150 more mappings)\n"
        "    4.0 MB  free memory that the allocator keeps, or blocks that we cannot see\n"
        "  200.0 KB  shared memory\n"
        "  120.0 MB was resident before we attached, and is not traced; "
        "see perf-prof census -p PID\n"
        "  hint: a thread keeps its stack until it is joined or detached\n")


@pytest.mark.parametrize("before, grown, shown", [
    (300, 20, True), (300, 400, False), (9, 3, False)])
def test_memory_that_is_mostly_older_than_the_trace_points_to_the_census(before, grown, shown):
    text = report([], memory={"before": before * MB, "anonymous": grown * MB})
    assert "resident before we attached" in text and ("perf-prof census -p PID" in text) == shown


@pytest.mark.parametrize("memory, shown", [
    ({"traced": 100 * MB, "allocator": 3 * MB}, False), ({"files": 9 * MB, "stacks": MB}, False),
    ({"traced": 90 * MB, "allocator": -80 * MB}, False), ({"before": 900 * MB}, False),
    ({"traced": 90 * MB, "allocator": -90 * MB, "shared": 30 * MB}, True),
    ({"files": 90 * MB}, True), ({"allocator": 3 * MB}, True)], ids=str)
def test_the_memory_account_is_shown_when_the_rest_is_large(memory, shown):
    assert ("\nMEMORY: " in report([row("a", 1)], memory=memory)) == shown


def test_the_hint_about_mapped_files_names_them():
    text = report([row("a", 1)], memory={"anonymous": 76 * MB, "files": 40 * MB})
    assert "  hint: the kernel can reclaim the pages of the mapped files\n" in text


@pytest.mark.parametrize("module, hint", [("/usr/lib/libpython3.11.so", "PYTHONMALLOC=malloc"),
                                          ("/usr/bin/app", "--mmap")])
def test_the_memory_account_hints_at_the_way_on(module, hint):
    assert re.search(f"hint: .*{hint}", report([row([frame("f", module)], 1)],
                                               memory={"anonymous": 195 * MB}))
