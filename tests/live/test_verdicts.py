# SPDX-License-Identifier: GPL-2.0
"""Verdicts on real programs with a planted answer: the heap, kernel objects and redis."""
import re
import subprocess
import time
from pathlib import Path

import pytest

from support import leaks, redis
from support.engines import PRELOAD, each_engine
from support.harness import Puppet, need_root, run, start, workload

SITES = ["grow_list", "lose_block", "fill_cache", "churn", "spike"]
EVENTFDS = ["--alloc", "kmem:kmalloc", "--free", "kmem:kfree"]


def ranking(text):
    return [(site, leak.verdict) for leak in leaks.parse(text) for site in SITES
            if leak.through(site)]


@each_engine
def test_planted_leaks_are_growing_and_rank_first(engine):
    result = engine.run("--no-scan", "--record", "run.rec", "--", workload("planted.c"), "100",
                        "15")
    assert ranking(result.stdout) == [("grow_list", "growing"), ("lose_block", "growing"),
                                      ("fill_cache", "retained"), ("churn", "retained")]
    assert ranking(run("report", "run.rec", "--at", "peak").stdout)[0][0] == "spike"


def test_the_gate_on_growth_trips_on_the_leaks_alone():
    command = ["--fail-on", "growing", "--", workload("planted.c"), "100", "15"]
    PRELOAD.run(*command, status=23)
    Path("known").write_text("leak:grow_list\nleak:lose_block\n")
    PRELOAD.run("--suppress", "known", *command)


def test_under_a_second_of_evidence_settles_no_gate_on_growth():
    result = PRELOAD.run("--no-scan", "--fail-on", "growing", "--", workload("growth-cases.cc"),
                         "burst", status=24)
    assert leaks.total(result.stdout, "burst()")[1] == 10000 and "an hour" not in result.stdout


def test_a_block_that_is_resized_is_growing_unless_it_stops_or_starts_again():
    program = workload("growth-cases.cc")
    statuses = {"vector": 23, "two_sites": 23, "warm_up": 0, "sawtooth": 0}
    runs = {case: PRELOAD.start("--fail-on", "growing", "--", program, case) for case in statuses}
    assert {case: tracer.wait(None).status for case, tracer in runs.items()} == statuses


def test_what_short_processes_leave_at_their_exits_is_not_growth():
    script = f"for i in $(seq 40); do {workload('planted.c')} 1 5; done"
    report = PRELOAD.run("--no-scan", "--", "sh", "-c", script).stdout
    assert leaks.total(report, "fill_cache")[1] == 40000
    assert {verdict for _, verdict in ranking(report)} == {"retained"}


def test_one_long_process_does_not_make_it_growth():
    program = workload("planted.c")
    script = f"{program} 1 1500 & for i in $(seq 40); do {program} 1 20; done; wait"
    found = leaks.find(PRELOAD.run("--no-scan", "--", "sh", "-c", script).stdout, "fill_cache")
    assert [(leak.objects, leak.verdict) for leak in found] == [(41000, "retained")]


def trace_planted_kernel(*options):
    need_root()
    puppet = Puppet(workload("planted-kernel.c", "-fno-omit-frame-pointer"), 100, 15)
    tracer = start("kmemleak", "-p", puppet.pid, "-m", "1024", "--record", "run.rec", *options)
    assert puppet.order("go") == "done"
    return tracer.stop()


@pytest.mark.parametrize("options", [[], [*EVENTFDS, "-g", "--verdict"]], ids=["preset", "alloc"])
def test_planted_kernel_objects_get_the_same_verdicts(options):
    report = trace_planted_kernel(*options).stdout
    assert ranking(report)[0] == ("grow_list", "growing")
    verdicts = [(site, leak.verdict, leak.objects) for leak in leaks.parse(report)
                for site in SITES if leak.through(site) and leak.objects >= 64
                and "do_eventfd" in " ".join(leak.frames[:2])]
    assert verdicts == [("grow_list", "growing", 100), ("fill_cache", "retained", 1000),
                        ("churn", "retained", 64)]
    assert run("report", "run.rec").stdout == report
    assert ranking(run("report", "run.rec", "--at", "peak").stdout)[0][0] == "spike"


@pytest.mark.parametrize("options", [[], ["-g", "-v"]], ids=["plain", "listed"])
def test_a_replay_of_the_kernel_prints_what_the_live_run_printed(options):
    report = trace_planted_kernel(*EVENTFDS, *options).stdout
    assert "KMEMLEAK STATS:" in report and ("kmem:kmalloc: call_site=" in report) == bool(options)
    assert run("report", "run.rec").stdout == report


def test_growers_and_snapshots_have_verdicts_although_the_report_has_none():
    report = trace_planted_kernel(*EVENTFDS, "-g", "-i", "100", "--snapshot-every", "1h").stdout
    assert re.search(r"an hour, .* objects: do_eventfd", report) and "verdict:" not in report
    snapshot, = Path().glob("*.json")
    assert ranking(run("report", snapshot).stdout)[0] == ("grow_list", "growing")


def redis_under_load(new_keys):
    """Overwrites 1,000 keys 150,000 times, and adds so many others meanwhile."""
    tracer = PRELOAD.start("-o", "report", "--", *redis.COMMAND)
    redis.await_ready()
    for turn in range(50):
        commands = [f"SET hot:{i % 1000} {'x' * 100}\r\n" for i in range(3000)]
        for i in range(new_keys // 50):
            commands.insert(i * 50, f"SET new:{turn}:{i} {'x' * 100}\r\n")
        subprocess.run(["redis-cli", "-s", redis.SOCKET, "--pipe"], text=True, check=True,
                       input="".join(commands), stdout=subprocess.DEVNULL)
        time.sleep(0.03)  # A verdict needs a second of growth.
    tracer.stop()
    return leaks.parse(Path("report").read_text())


def test_a_redis_that_gains_keys_amid_heavy_traffic_is_growing():
    found = redis_under_load(2500)
    growing = [leak for leak in found if leak.verdict == "growing"]
    assert growing == found[:len(growing)]
    assert sum(leak.objects for leak in growing if leak.through("setGenericCommand")) >= 2 * 3500
    assert sum(leak.bytes for leak in growing) >= 2500 * 100
    assert all(leak.through("readQueryFromClient") for leak in growing)


def test_a_redis_that_only_overwrites_is_not():
    found = redis_under_load(0)
    assert sum(leak.objects for leak in found if leak.through("setGenericCommand")) >= 2 * 1000
    assert {leak.verdict for leak in found} == {"retained"}
