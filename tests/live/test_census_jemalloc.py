# SPDX-License-Identifier: GPL-2.0
"""A census of jemalloc's heap agrees with jemalloc's own totals, and with planted counts."""
import json
import os
import re
import struct
import subprocess
from pathlib import Path

import pytest

from support import redis
from support.harness import Puppet, run, spawn, wait_until, workload
from support.releases import TESTING, each_release

SHARED = ("-Wl,--no-as-needed", "-ljemalloc")
# A weak reference to mallctl() takes nothing from an archive.
STRIPPED = ("-s", "-Wl,-u,mallctl", "-l:libjemalloc_pic.a", "-lm")
# In a static program, these functions, which are never called, would bring glibc's malloc().
STATIC = (*STRIPPED, "-static", *(f"-Wl,--wrap={name},--defsym=__wrap_{name}=abort"
                                  for name in ("mallinfo2", "malloc_trim")))
# libc and the C++ runtime hold a few blocks of their own, and libc some for each thread.
MOST_OF_LIBC = 30
PLANTED_LEAKS = 330
ALIGNED_SIZE = 18 * os.sysconf("SC_PAGE_SIZE")

SETTINGS = ["tcache:false", "bin_shards:1-160:4", "cache_oblivious:false", "retain:false",
            "metadata_thp:always", "slab_sizes:1-4096:17", "lg_tcache_max:10", "lg_tcache_max:20",
            "dss:primary", "san_guard_small:3,san_guard_large:2"]
FEATURES = ["explicit", "explicit fork", "disabled", "hooks destroyed"]


def census(pid):
    """The account, with the number of blocks that were called lost."""
    run("census", "-p", pid, "--json", "census.json")
    profile = json.loads(Path("census.json").read_text())
    lost = sum(row["objects"] for row in profile["rows"] if "unreachable" in row["verdicts"])
    return {**profile["census"], "lost": lost}


def launch(program, *words, settings=""):
    """Starts a workload, whose threads have an arena each."""
    environment = {**os.environ, "MALLOC_CONF": ",".join(filter(None, ["narenas:4", settings]))}
    return Puppet(program, *words, env=environment)


def idle_jemalloc():
    """An object with all of jemalloc, which starts up, and offers no symbol to the program."""
    subprocess.run(["cc", "-r", "-o", "idle.o", "-u", "mallctl", "-l:libjemalloc_pic.a"],
                   check=True)
    subprocess.run(["objcopy", "--keep-global-symbol=none", "idle.o"], check=True)
    return Path("idle.o").resolve()


def numbers(line):
    return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", line)}


def exact_census(told, lost=0):
    found = census(told["pid"])
    assert found["allocator"] == "jemalloc" and not found["estimated"]
    assert found["allocated"] == told["allocated"]
    assert found["lost"] == lost
    return found


def check_counts(target):
    """The blocks that the program frees must be just those that the next census lacks."""
    told = numbers(target.answer())
    full = exact_census(told)
    emptied = exact_census(numbers(target.order("")))
    assert full["blocks"] - emptied["blocks"] == told["blocks"] > 0
    assert emptied["blocks"] <= MOST_OF_LIBC


@pytest.mark.parametrize("flags", [SHARED, STRIPPED, STATIC], ids=["shared", "stripped", "static"])
def test_counts_are_exact_in_several_arenas(flags):
    check_counts(launch(workload("census-arenas.c", *flags), 4, 3000, "ended", "remap"))


@pytest.mark.parametrize("words", FEATURES)
def test_counts_are_exact_with_a_feature(words):
    check_counts(launch(workload("census-jemalloc.c", *SHARED), *words.split()))


@pytest.mark.parametrize("flags", [SHARED, STRIPPED], ids=["shared", "stripped"])
def test_no_pointer_of_jemallocs_hides_a_lost_block(flags):
    target = launch(workload("census-jemalloc.c", *flags), "explicit", "hooks", "lose")
    exact_census(numbers(target.answer()), lost=PLANTED_LEAKS)


def test_extents_that_cannot_be_told_from_blocks_give_an_estimate():
    target = launch(workload("census-arenas.c", *SHARED), 2, 1000, settings="hpa:true")
    told = numbers(target.answer())
    found = census(told["pid"])
    assert found["allocator"] == "jemalloc" and found["estimated"]
    assert found["blocks"] >= told["blocks"] and not found["lost"]


def test_a_jemalloc_that_has_never_been_used_is_not_named():
    program = workload("census-arenas.c", idle_jemalloc(), "-lm")
    told = numbers(launch(program, 2, 1000).answer())
    found = census(told["pid"])
    assert found["allocator"] == "glibc" and not found["estimated"]
    assert found["allocated"] == told["allocated"]


@pytest.mark.extended
@each_release
def test_counts_are_exact_on_each_release(release):
    program = release.workload("census-arenas.c", allocator="jemalloc")
    for settings in ["", *SETTINGS]:
        check_counts(launch(program, 4, 3000, "ended", "remap", settings=settings))


@pytest.mark.extended
@each_release
def test_features_on_each_release(release):
    program = release.workload("census-jemalloc.c", "-idirafter", "/usr/include",
                               allocator="jemalloc")
    for words in FEATURES:
        check_counts(launch(program, *words.split()))
    exact_census(numbers(launch(program, "explicit", "hooks", "lose").answer()), lost=PLANTED_LEAKS)


@pytest.mark.extended
@each_release
@pytest.mark.parametrize("padded", ["true", "false"])
def test_a_block_has_its_size_when_no_extent_shows_the_padding(release, padded):
    program = release.workload("census-jemalloc.c", "-idirafter", "/usr/include",
                               allocator="jemalloc")
    check_counts(launch(program, "aligned", settings=f"tcache:false,cache_oblivious:{padded}"))


def wipe_words(pid, value):
    """Zeroes each word with this value in the anonymous memory of a process."""
    word = re.escape(struct.pack("Q", value))
    maps = Path(f"/proc/{pid}/maps").read_text()
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        for bounds in re.findall(r"(?m)^(\w+)-(\w+) rw-p \w+ 00:00 0 *$", maps):
            start, end = (int(bound, 16) for bound in bounds)
            for found in re.finditer(word, os.pread(memory.fileno(), end - start, start)):
                os.pwrite(memory.fileno(), bytes(8), start + found.start())


@pytest.mark.extended
def test_padding_that_the_statistics_do_not_show_either_gives_an_estimate():
    program = TESTING.workload("census-jemalloc.c", "-idirafter", "/usr/include",
                               allocator="jemalloc")
    target = launch(program, "aligned", settings="tcache:false")
    target.answer()
    told = numbers(target.order(""))
    wipe_words(told["pid"], ALIGNED_SIZE)
    found = census(told["pid"])
    assert found["estimated"] and found["allocated"] >= told["allocated"]
    assert "pads large blocks" in Path("census.json").read_text()


@pytest.mark.extended
@each_release
def test_blocks_that_the_profiler_has_sampled_are_counted(release):
    program = release.workload("census-arenas.c", allocator="jemalloc")
    told = numbers(launch(program, 4, 3000, settings="prof:true,lg_prof_sample:12").answer())
    assert exact_census(told)["blocks"] >= told["blocks"]


@pytest.mark.extended
def test_the_total_is_that_of_redis():
    server = spawn(*redis.COMMAND)
    redis.await_ready()
    assert redis.ask("debug", "populate", "100000") == "OK"

    def agrees():
        """Redis asks jemalloc ten times a second, and allocates for each client in between."""
        found = census(server.pid)
        assert found["allocator"] == "jemalloc" and found["blocks"] > 300000
        told = int(re.search(r"allocator_allocated:(\d+)", redis.ask("info", "memory"))[1])
        return not found["estimated"] and found["allocated"] == told

    wait_until(agrees, "a census with the total that redis tells")
