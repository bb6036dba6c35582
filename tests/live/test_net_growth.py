# SPDX-License-Identifier: GPL-2.0
"""Growth is net growth; idle time is no evidence; growth in no stack is a finding."""
import json
import re
import socket
import subprocess
import time
from pathlib import Path

import pytest

from support import harness, leaks, redis
from support.engines import INJECT, PRELOAD, UPROBE, each_allocator, linking, only_x86_64

GATE = ("--fail-on", "growing")
VIEWS = [pytest.param(INJECT, (), id="exact", marks=only_x86_64),
         pytest.param(INJECT, ("--sample", "16K"), id="sampled", marks=only_x86_64),
         pytest.param(UPROBE, (), id="uprobe")]
each_view = pytest.mark.parametrize("engine, options", VIEWS)
# What a warm heap does, and the function that must then be growing.
HEAPS = {"": None, "fifo": None, "resize": None, "thread": None, "leak": "grow_list",
         "fifo leak": "grow_list", "release leak": "grow_list"}


def attach(engine, words, *options, allocator="glibc"):
    program = harness.workload("warm-heap.c", *linking(allocator))
    puppet = harness.Puppet(program, *words.split())
    assert puppet.answer() == "full"
    return engine.start("-p", puppet.pid, "--duration", "3s", *GATE, *options)


def growing(report):
    return {leak.frames[1].split()[1].partition("+")[0] for leak in leaks.parse(report)
            if leak.verdict == "growing"}


def assert_verdicts(engine, options, heaps, allocator="glibc"):
    runs = {words: attach(engine, words, *options, allocator=allocator) for words in heaps}
    assert {words: (run.wait(None).status, growing(run.stdout)) for words, run in runs.items()} == {
        words: (23, {HEAPS[words]}) if HEAPS[words] else (0, set()) for words in heaps}


@each_view
def test_a_full_cache_is_not_growing_and_a_leak_beside_it_is(engine, options):
    assert_verdicts(engine, options, HEAPS)


@pytest.mark.extended
@each_view
@each_allocator
def test_that_holds_with_every_allocator(engine, options, allocator):
    assert_verdicts(engine, options, ["fifo", "leak", "release leak"], allocator)


@only_x86_64
def test_metrics_snapshots_and_replays_have_the_same_verdicts():
    report = attach(INJECT, "leak", "--sample", "16K", "--record", "rec", "--json", "json",
                    "--metrics", "metrics").wait(23).stdout
    assert harness.run("report", "rec").stdout == harness.run("report", "json").stdout == report
    [cache] = leaks.find(report, "replace")
    assert cache.notes["verdict"].startswith("retained, no net growth")
    [leak] = leaks.find(report, "grow_list")
    gauges = re.findall(r'^perf_prof_live_bytes\{.*verdict="growing".*\} (\d+)$',
                        Path("metrics").read_text(), re.M)
    assert sum(map(int, gauges)) == leak.bytes


def test_idle_time_and_a_scan_do_not_end_a_leak():
    command = ["--", harness.workload("warm-heap.c"), "leak", "pause"]
    for run in [PRELOAD.start(*GATE, *scan, *command) for scan in [(), ("--scan",)]]:
        assert growing(run.wait(23).stdout) == {"grow_list"}


@only_x86_64
def test_growth_in_no_stack_is_a_finding_that_no_gate_on_growth_passes():
    run = attach(INJECT, "mapping", "--sample", "16K", "--style", "brief", "--json", "json",
                 "--record", "rec", "--metrics", "metrics").wait(24)
    assert re.search(r"^1 finding.*\n\ngrowing .* \[no stack\]\n"
                     r" +mostly other anonymous mappings\n +--mmap traces", run.stdout, re.M)
    assert json.loads(Path("json").read_text())["untraced_growth"]["part"] == "anonymous"
    assert re.search(r'untraced_growth_bytes\{.*part="anonymous"\} [1-9]',
                     Path("metrics").read_text())
    for saved in "json", "rec":
        assert "growing, in no stack: " in harness.run("report", saved, *GATE, status=24).stdout
    harness.run("report", "json", *GATE, "--fail-over", "1G")


@pytest.mark.extended
@only_x86_64
def test_a_growing_javascript_heap_is_named_with_the_way_on():
    node = harness.Puppet("node", "-e", """
        const map = new Map();
        setInterval(() => {
            for (let k = 0; k < 300; k++) map.set(map.size, {a: new Array(60).fill(k)});
        }, 10);
        setTimeout(() => console.log("warm"), 1500);""")
    node.answer()
    run = INJECT.run("-p", node.pid, "--sample", "512K", "--duration", "6s", "--style", "brief",
                     *GATE, status=None)
    assert run.status in (23, 24)
    assert "mostly other anonymous mappings\n    the JavaScript heap" in run.stdout


def load_scripts(tracer):
    """Gives redis a stream of new scripts, for as long as it is traced."""
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(redis.SOCKET)
        for number in range(10 ** 9):
            client.sendall(b'EVAL "return %d" 0\r\n' % number)
            client.recv(100)
            if number % 200 == 0:
                time.sleep(0.01)
                if tracer.process.poll() is not None:
                    return


@pytest.mark.extended
@only_x86_64
@pytest.mark.parametrize("options", [(), ("--sample", "512K")], ids=["exact", "sampled"])
def test_a_full_redis_has_no_finding_until_it_is_given_new_scripts(options):
    keys, value = 500000, "x" * 200
    server = harness.spawn(*redis.COMMAND)
    redis.await_ready()
    subprocess.run(["redis-cli", "-s", redis.SOCKET, "--pipe"], text=True, check=True,
                   input="".join(f"SET key:{key:012} {value}\r\n" for key in range(keys)),
                   stdout=subprocess.DEVNULL)
    harness.spawn("redis-benchmark", "-s", redis.SOCKET, "-t", "set", "-n", 10 ** 9, "-r", keys,
                  "-d", len(value), "-c", 4, stdout=subprocess.DEVNULL)
    watch = ("-p", server.pid, "--duration", "12s", *GATE, *options)
    assert leaks.total(INJECT.run(*watch).stdout)[0] > 5 << 20
    tracer = INJECT.start(*watch)
    load_scripts(tracer)
    found = leaks.parse(tracer.wait(23).stdout)
    values = max(leaks.find(tracer.stdout, "processMultibulkBuffer"), key=lambda leak: leak.bytes)
    assert found[0].verdict == "growing" and values.verdict == "retained"
    # The scripts come as inline commands, and redis keeps the text that it has parsed.
    assert not found[0].through("processMultibulkBuffer")
    assert "growing" in [leak.verdict for leak in found if leak.through("evalGenericCommand")]
