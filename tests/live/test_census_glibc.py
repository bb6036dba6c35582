# SPDX-License-Identifier: GPL-2.0
"""A census finds just the blocks that glibc's malloc has handed out, and agrees with its totals."""
import json
import os

import pytest

from support import harness
from support.releases import each_release

SOURCE = "census-arenas.c"
THREADS = 4
# libc keeps a vector for each thread. A static program has five more blocks, and two of libgcc 14.
MAX_BLOCKS_OF_LIBC = THREADS + 7

SHAPES = ["sbrk remap heaps ended lookalike decoy", "wall trim", "fork", "fork respawn"]
TUNABLES = ["hugetlb=2", "mmap_threshold=0", "perturb=5", "tcache_max=3000000", "arena_max=1"]


def totals_of(line):
    return {name: int(value) for name, value in (word.split("=") for word in line.split())}


def blocks_beyond(planted):
    """Checks a census against the allocator's total. Returns how many blocks are libc's."""
    path = harness.scratch_folder() / "census.json"
    harness.run("census", "-p", planted["pid"], "--json", path, "--fail-on", "unreachable")
    census = json.loads(path.read_text())["census"]
    assert census["allocator"] == "glibc" and not census["estimated"]
    assert census["allocated"] == planted["allocated"]
    return census["blocks"] - planted["blocks"]


def check_census(program, shape, threads=THREADS, tunable=None):
    """What is left beyond the planted blocks is the same once they have all been freed."""
    tunables = {"GLIBC_TUNABLES": f"glibc.malloc.{tunable}"} if tunable else {}
    target = harness.Puppet(program, threads, 8000, *shape.split(), env=os.environ | tunables)
    full = totals_of(target.answer())
    assert full["blocks"] > threads * 6000
    of_libc = blocks_beyond(full)
    assert 0 <= of_libc <= MAX_BLOCKS_OF_LIBC
    assert blocks_beyond(totals_of(target.order("free"))) == of_libc
    return of_libc


def test_a_program_with_one_thread_has_only_its_own_blocks():
    assert check_census(harness.workload(SOURCE), "lookalike", threads=1) == 0


@pytest.mark.parametrize("shape", SHAPES)
def test_the_blocks_of_several_arenas_are_exact(shape):
    check_census(harness.workload(SOURCE), shape)


@pytest.mark.parametrize("shape", SHAPES[:2])
def test_a_static_and_stripped_program_needs_no_symbols(shape):
    check_census(harness.workload(SOURCE, "-static", "-s"), shape)


def test_heaps_of_huge_pages_are_found():
    check_census(harness.workload(SOURCE), "remap heaps", tunable="hugetlb=2")


@pytest.mark.extended
@each_release
@pytest.mark.parametrize("shape", SHAPES)
def test_each_release_gives_exact_blocks(release, shape):
    check_census(release.workload(SOURCE), shape)


@pytest.mark.extended
@each_release
@pytest.mark.parametrize("tunable", TUNABLES)
def test_each_release_gives_exact_blocks_when_it_is_tuned(release, tunable):
    check_census(release.workload(SOURCE), "remap heaps", tunable=tunable)
