# SPDX-License-Identifier: GPL-2.0
"""What plain heap -p, which injects, costs a saturated redis, beside heaptrack -p.

Each contender has a server of its own, and they take turns at short bursts of load, so that a
change in the machine's speed meets all of them.
"""
import contextlib
import functools
import json
import os
import random
import signal
import socket
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import engines, harness, measure, redis

SAMPLE = ("--sample", "512K")
KEYS = 100000
LOAD = ("-P", "16", "-r", str(KEYS))
# With this many, one client costs the server nearly as little for an operation as the 50 of LOAD.
LONE_PIPELINE = 32
TURNS = 18
SHORT_TURNS = 1000


@contextlib.contextmanager
def inside(folder):
    before = Path.cwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


class Server:
    def __init__(self, program=redis.COMMAND[0]):
        self.folder = harness.scratch_folder()
        with inside(self.folder):
            self.pid = harness.spawn(program, *redis.COMMAND[1:]).pid
            redis.await_ready()
            redis.benchmark(100000, *LOAD)

    def cpu_time(self):
        return sum(int(path.read_text().split()[0])
                   for path in Path(f"/proc/{self.pid}/task").glob("*/schedstat"))

    def connect(self):
        client = socket.socket(socket.AF_UNIX)
        client.connect(str(self.folder / redis.SOCKET))
        return client

    def burst(self, requests):
        """The time that the same requests take: on the clock, and of the server's CPU."""
        with inside(self.folder):
            before = self.cpu_time()
            rates = redis.benchmark(requests, *LOAD)
        return {"clock": sum(1 / rate for rate in rates), "cpu": self.cpu_time() - before}

    def inject(self, *options):
        with inside(self.folder):
            return harness.start("heap", "-p", self.pid, "--json", "report.json", *options)

    def heaptrack(self):
        log = self.folder / "heaptrack.log"
        with open(log, "w") as output:
            harness.spawn("heaptrack", "-o", self.folder / "heaptrack", "-p", self.pid,
                          stdout=output, stderr=output)
        harness.wait_until(lambda: "injection finished" in log.read_text(), "heaptrack")
        assert "heaptrack_inject" in Path(f"/proc/{self.pid}/maps").read_text(), log.read_text()

    def longest_wait(self, action):
        """The longest that a client waits for an answer, in ms, under load and during `action`."""
        path = str(self.folder / redis.SOCKET)
        load = harness.spawn("redis-benchmark", "-s", path, "-l", "-q", "-t", "set,get", *LOAD,
                             stdout=subprocess.DEVNULL)
        longest = 0
        with self.connect() as client, ThreadPoolExecutor() as pool:
            time.sleep(0.1)
            done = pool.submit(action)
            while not done.done():
                start = time.monotonic()
                client.sendall(b"PING\r\n")
                assert client.recv(16) == b"+PONG\r\n"
                longest = max(longest, time.monotonic() - start)
        load.kill()
        load.wait()
        return 1000 * longest, done.result()


def take_turns(servers, turns, requests):
    """Returns a function that gives the median ratio between two servers' bursts."""
    bursts = measure.interleave({name: functools.partial(server.burst, requests)
                                 for name, server in servers.items()}, turns)
    return lambda what, one, other: statistics.median(
        a[what] / b[what] for a, b in zip(bursts[one], bursts[other]))


def pipelines():
    """The commands of redis-benchmark, for one short turn."""
    set_key = b"*3\r\n$3\r\nSET\r\n$16\r\nkey:%012d\r\n$3\r\nxxx\r\n"
    get_key = b"*2\r\n$3\r\nGET\r\n$16\r\nkey:%012d\r\n"
    return [b"".join(command % random.randrange(KEYS) for _ in range(LONE_PIPELINE))
            for command in [set_key] * 8 + [get_key] * 8]


@contextlib.contextmanager
def on_one_cpu(servers):
    cpus = os.sched_getaffinity(0)
    pids = [0, *(server.pid for server in servers.values())]
    try:
        for pid in pids:
            os.sched_setaffinity(pid, {max(cpus)})
        yield
    finally:
        for pid in pids:
            os.sched_setaffinity(pid, cpus)


def take_short_turns(servers):
    """Returns each server's CPU time over that of the untraced one.

    A turn takes a millisecond, and servers and load share one CPU. Otherwise their placement and
    the machine's changes of speed would hide a few percent.
    """
    def turn(server, client, load):
        before = server.cpu_time()
        for pipeline in load:
            client.sendall(pipeline)
            client.recv(4096)
        return server.cpu_time() - before

    with on_one_cpu(servers), contextlib.ExitStack() as stack:
        clients = {name: stack.enter_context(server.connect()) for name, server in servers.items()}
        ratios, names = {name: [] for name in servers}, list(servers)
        for _ in range(SHORT_TURNS):
            load = pipelines()
            times = {name: turn(servers[name], clients[name], load)
                     for name in random.sample(names, len(names))}
            for name in names:
                ratios[name].append(times[name] / times["untraced"])
    return {name: statistics.median(values) for name, values in ratios.items()}


def compare_with_heaptrack():
    servers = {name: Server() for name in ("untraced", "heaptrack", "every stack")}
    theirs, ours = servers["heaptrack"], servers["every stack"]
    their_pause, _ = theirs.longest_wait(theirs.heaptrack)
    our_pause, run = ours.longest_wait(ours.inject)
    ratio = take_turns(servers, TURNS, 50000)
    run.stop()
    counts = json.loads((ours.folder / "report.json").read_text())["counts"]
    assert counts["allocations"] > TURNS * 50000
    return {"their pause": their_pause, "our pause": our_pause,
            "lost": counts["lost_allocations"] + counts["lost_frees"],
            "over heaptrack": ratio("clock", "heaptrack", "every stack"),
            "over untraced": ratio("clock", "untraced", "every stack"),
            **{name: ratio("cpu", name, "untraced") for name in ("heaptrack", "every stack")}}


def compare_small_costs():
    """Equal servers differ by a few percent for life, so each is measured untraced first."""
    traced = ["sampled", "detached", "killed"]
    names = ["untraced", "control", *traced]
    servers = {name: Server() for name in random.sample(names, len(names))}
    before = take_short_turns(servers)
    runs = {name: servers[name].inject(*SAMPLE) for name in traced}
    runs["detached"].stop()
    runs["killed"].send(signal.SIGKILL)
    runs["killed"].wait(-signal.SIGKILL)
    after = take_short_turns(servers)
    return {name: after[name] / before[name] for name in names}


def run_round():
    result = {}
    for compare in compare_with_heaptrack, compare_small_costs:
        result.update(compare())
        harness.end_processes()
    return result


def main():
    if not engines.HAS_INJECT:
        print("  the engine is for x86-64 only")
        return
    rounds = [run_round() for _ in range(measure.ROUNDS)]
    of = {name: [result[name] for result in rounds] for name in rounds[0]}
    measure.show("throughput with every stack / untraced", of["over untraced"])
    measure.show("throughput with every stack / under heaptrack -p", of["over heaptrack"],
                 at_least=1.4)
    measure.show("events lost in all rounds", [sum(of["lost"])], at_most=0)
    for name, title, limit in (("heaptrack", "under heaptrack -p", None),
                               ("every stack", "with every stack", None),
                               ("sampled", "with --sample 512K", 1.05),
                               ("detached", "after we detach", 1.02),
                               ("killed", "after we are killed", 1.02),
                               ("control", "of a second untraced server", None)):
        measure.show(f"server CPU for an operation, {title} / untraced", of[name], at_most=limit)
    measure.show("ms that a client waits while heaptrack -p attaches", of["their pause"])
    measure.show("ms that it waits while we attach", of["our pause"])
    measure.ratio("our pause / that of heaptrack -p", of["our pause"], of["their pause"],
                  at_most=0.1)
