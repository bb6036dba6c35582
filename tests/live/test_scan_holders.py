# SPDX-License-Identifier: GPL-2.0
"""`held by:` names the root of each stack's reachable blocks, and the path from it."""
import re
import subprocess
from pathlib import Path

import pytest

from support import engines, harness, leaks, redis
from support.engines import PRELOAD, UPROBE
from support.harness import workload

ROOTS = {
    "log_in": r"sessions \(scan-holders\)",
    "queue_request": r"state\.backlog\.head \(scan-holders\)",
    "enrol": r"users \(scan-holders\)",
    "upload": r"state\.uploads \(scan-holders\)",
    "remember_in_thread": "thread-local storage",
    "remember_in_frame": r"the stack of thread \d+",
}


def holders(report, function):
    found = [leak.notes.get("held by", "") for leak in leaks.parse(report)
             if re.search(rf" {function}\b", "\n".join(leak.frames))]
    assert found
    return found


def assert_roots(report):
    for function, root in ROOTS.items():
        for holder in holders(report, function):
            assert re.match(root + " > ", holder), function


def launch(engine, program, *options):
    Path("orders").write_text("once\n")
    with open("orders") as orders:
        return engine.run("--scan", *options, "--", program, stdin=orders).stdout


@pytest.mark.parametrize("engine, allocator", [(PRELOAD, "glibc"), (PRELOAD, "jemalloc"),
                                               (UPROBE, "glibc")],
                         ids=["preload", "jemalloc", "uprobe"])
def test_every_kind_of_root(engine, allocator):
    report = launch(engine, workload("scan-holders.cc", *engines.linking(allocator)))
    assert_roots(report)
    assert holders(report, "queue_request")[0].endswith("(scan-holders) > push x200")


@engines.each_attaching
def test_paths_lead_through_memory_from_before_the_attach(engine):
    puppet = harness.Puppet(workload("scan-holders.cc"))
    for _ in range(10):
        puppet.order("more")
    run = engine.start("--scan", "-p", puppet.pid)
    puppet.order("more")
    report = run.stop().stdout
    assert_roots(report)
    assert "(scan-holders) > blocks of 56 B" in holders(report, "upload")[0]


def test_files_keep_the_holders():
    live = launch(PRELOAD, workload("scan-holders.cc"), "--record", "recording", "--json", "json")
    for file in "recording", "json":
        report = harness.run("report", file).stdout
        assert all(holders(report, function) == holders(live, function) for function in ROOTS)


def test_a_stripped_program_gives_addresses_and_its_debug_file_gives_names():
    program = workload("scan-holders.cc")
    Path("debug").mkdir()
    subprocess.run(["objcopy", "--only-keep-debug", program, "debug/scan-holders.debug"],
                   check=True)
    subprocess.run(["strip", program, "-o", "scan-holders"], check=True)
    assert re.search(r"held by: the global at 0x\w+ \(scan-holders\) > ",
                     launch(PRELOAD, "./scan-holders"))
    assert_roots(launch(PRELOAD, "./scan-holders", "--debug-dir", "debug"))


@engines.each_attaching
def test_new_hashes_of_an_attached_redis_are_held_by_server(engine):
    def add_hashes(first, last):
        script = f"for i = {first}, {last} do redis.call('hset', 'key' .. i, 'field', i) end"
        redis.ask("eval", script, "0")

    server = harness.spawn(*redis.COMMAND)
    redis.await_ready()
    add_hashes(1, 20000)
    run = engine.start("--scan", "-o", "report", "-p", server.pid)
    for first in range(20001, 22000, 100):
        add_hashes(first, first + 99)
    assert redis.ask("dbsize") == "22000"
    run.stop()
    new = [leak for leak in leaks.find(Path("report").read_text(), "hsetCommand")
           if leak.objects >= 1900]
    assert len(new) >= 3
    assert all(re.match(r"server\S* \(redis-", leak.notes["held by"]) for leak in new)
