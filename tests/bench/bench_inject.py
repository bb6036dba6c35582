"""What the inject engine costs a saturated redis, beside heaptrack -p.

Each contender has a server of its own, and they take turns at short bursts of load, so that a
change in the machine's speed meets all of them.
"""
import contextlib
import functools
import json
import os
import signal
import socket
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import engines, harness, measure, redis

LOAD = ("-P", "16", "-r", "100000")
SAMPLE = ("--sample", "512K")


@contextlib.contextmanager
def inside(folder):
    before = Path.cwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


class Server:
    def __init__(self):
        self.folder = harness.scratch_folder()
        with inside(self.folder):
            self.pid = harness.spawn(*redis.COMMAND).pid
            redis.await_ready()
            redis.benchmark(100000, *LOAD)

    def cpu_time(self):
        return sum(int(path.read_text().split()[0])
                   for path in Path(f"/proc/{self.pid}/task").glob("*/schedstat"))

    def burst(self, requests):
        """The time that the same requests take: on the clock, and of the server's CPU."""
        with inside(self.folder):
            before = self.cpu_time()
            rates = redis.benchmark(requests, *LOAD)
        return {"clock": sum(1 / rate for rate in rates), "cpu": self.cpu_time() - before}

    def inject(self, *options):
        with inside(self.folder):
            return engines.INJECT.start("-p", self.pid, "--json", "report.json", *options)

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
        with socket.socket(socket.AF_UNIX) as client, ThreadPoolExecutor() as pool:
            client.connect(path)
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


def compare_with_heaptrack():
    servers = {name: Server() for name in ("untraced", "heaptrack", "every stack")}
    theirs, ours = servers["heaptrack"], servers["every stack"]
    their_pause, _ = theirs.longest_wait(theirs.heaptrack)
    our_pause, run = ours.longest_wait(ours.inject)
    ratio = take_turns(servers, 6, 50000)
    run.stop()
    counts = json.loads((ours.folder / "report.json").read_text())["counts"]
    assert counts["allocations"] > 6 * 50000
    return {"their pause": their_pause, "our pause": our_pause,
            "lost": counts["lost_allocations"] + counts["lost_frees"],
            "over heaptrack": ratio("clock", "heaptrack", "every stack"),
            "over untraced": ratio("clock", "untraced", "every stack"),
            **{name: ratio("cpu", name, "untraced") for name in ("heaptrack", "every stack")}}


def compare_small_costs():
    """Servers and load share one CPU. Otherwise their placement hides a few percent."""
    servers = {name: Server() for name in ("untraced", "sampled", "detached", "killed")}
    runs = {name: server.inject(*SAMPLE) for name, server in servers.items() if name != "untraced"}
    runs["detached"].stop()
    runs["killed"].send(signal.SIGKILL)
    runs["killed"].wait(-signal.SIGKILL)
    cpus = os.sched_getaffinity(0)
    try:
        for pid in 0, *(server.pid for server in servers.values()):
            os.sched_setaffinity(pid, {max(cpus)})
        ratio = take_turns(servers, 24, 8000)
    finally:
        os.sched_setaffinity(0, cpus)
    return {name: ratio("cpu", name, "untraced") for name in runs}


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
                               ("killed", "after we are killed", 1.02)):
        measure.show(f"server CPU for an operation, {title} / untraced", of[name], at_most=limit)
    measure.show("ms that a client waits while heaptrack -p attaches", of["their pause"])
    measure.show("ms that it waits while we attach", of["our pause"])
    measure.ratio("our pause / that of heaptrack -p", of["our pause"], of["their pause"],
                  at_most=0.1)
