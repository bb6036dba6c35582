# SPDX-License-Identifier: GPL-2.0
"""What the service costs a saturated redis, what 50 idle targets cost it, and its memory over time.

SOAK_SECONDS sets the length of the last part, and PARTS picks some of redis, idle and soak.
"""
import contextlib
import os
import random
import re
import shutil
import time
from pathlib import Path

from bench.bench_inject import Server, inside, take_short_turns
from support import engines, harness, measure
from support.service import Service, children_of, new_name, start_server

IDLE_TARGETS = 50
IDLE_SECONDS = int(os.environ.get("IDLE_SECONDS", 60))
SOAK_SECONDS = int(os.environ.get("SOAK_SECONDS", 600))
SCRAPE_SECONDS = 15
MB = 1 << 20
# Our share of the libraries' pages changes with whatever else runs, so the soak leaves it out.
MEASURES = {"resident size": "Rss", "memory that is no file's": "Pss_Anon|Pss_Shmem"}


def family_of(pid):
    return [pid, *(member for child in children_of(pid) for member in family_of(child))]


def cpu_seconds(service):
    return sum(int(path.read_text().split()[0]) for pid in family_of(service.process.pid)
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def memory(service, lines):
    """These lines of all its processes, and the pages that it has posted, which none maps."""
    pids = family_of(service.process.pid)
    mapped = sum(int(size) for pid in pids
                 for size in re.findall(rf"^(?:{lines}): +(\d+)",
                                        Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M))
    posted = {}
    for path in Path(f"/proc/{pids[0]}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if "memfd" in str(path.readlink()):
                file = path.stat()
                posted[file.st_ino] = file.st_size
    return (mapped << 10) + sum(posted.values())


def scrape(service):
    service.get("/metrics")
    for name in re.findall(r'"__param_target":"(.*?)"', service.get("/targets").decode()):
        service.request(f"/debug/pprof/heap?target={name}")


def redis_round():
    """Equal servers differ by a few percent for life, so each is measured untraced first."""
    name = new_name()
    shutil.copy(shutil.which("redis-server"), name)
    programs = {"untraced": "redis-server", "control": "redis-server", "watched": Path.cwd() / name}
    servers = {role: Server(programs[role]) for role in random.sample(list(programs), 3)}
    before = take_short_turns(servers)
    service = Service("--name", name, pace=()).await_state(name, "traced")
    after = take_short_turns(servers)
    service.await_metric("allocations_total", target=name).stop()
    harness.end_processes()
    return {role: after[role] / before[role] for role in servers}


def redis():
    rounds = [redis_round() for _ in range(measure.ROUNDS)]
    measure.show("redis's CPU time for an operation, under watch / untraced",
                 [ratios["watched"] for ratios in rounds], at_most=1.05)
    measure.show("the same for another untraced redis", [ratios["control"] for ratios in rounds])


def idle():
    name = new_name()
    for number in range(IDLE_TARGETS):
        start_server(f"{name}-{number}")
    service = Service("--name", f"{name}-*", pace=()).await_metric("target_traced", IDLE_TARGETS)
    time.sleep(SCRAPE_SECONDS)
    before, start = cpu_seconds(service), time.monotonic()
    for _ in range(max(IDLE_SECONDS // SCRAPE_SECONDS, 1)):
        scrape(service)
        time.sleep(SCRAPE_SECONDS)
    share = (cpu_seconds(service) - before) / (time.monotonic() - start)
    measure.show(f"percent of a CPU with {IDLE_TARGETS} idle targets, scraped every 15 s",
                 [100 * share], at_most=1)
    measure.show("MB for each, with shared pages divided",
                 [memory(service, "Pss") / MB / IDLE_TARGETS], at_most=15)
    measure.show("MB for each, with shared pages counted in every process",
                 [memory(service, "Rss") / MB / IDLE_TARGETS], at_most=15)
    service.stop()


def soak():
    """Two servers fork for good, one restarts under its name, and one comes with ever new names."""
    def churn_until(end):
        while True:
            passing = [start_server(f"{name}-r", "forks", "cache"),
                       start_server(f"{name}{random.randrange(10000)}", "forks")]
            time.sleep(5)
            scrape(service)
            for server in passing:
                server.process.kill()
                server.process.wait()
            if time.monotonic() >= end:
                break
        harness.wait_until(lambda: len(service.helpers("watch-tracer")) == 2)
        return [memory(service, lines) for lines in MEASURES.values()]

    name = new_name()
    start_server(f"{name}-a", "forks")
    start_server(f"{name}-b", "forks", "cache")
    service, start = Service("--name", f"{name}*", pace=()), time.monotonic()
    early = churn_until(start + SOAK_SECONDS / 5)
    late = churn_until(start + SOAK_SECONDS)
    assert service.metric("target_attaches_total", target=f"{name}-a") == 1
    assert service.metric("target_attaches_total", target=f"{name}-r") > 1
    for title, before, after in zip(MEASURES, early, late):
        measure.show(f"MB of {title} after {SOAK_SECONDS // 5} s of forks and restarts",
                     [before / MB])
        measure.show(f"the same after {SOAK_SECONDS} s, over that", [after / before], at_most=1.1)
    service.stop()


def main():
    if not engines.HAS_INJECT:
        print("  the service traces processes on x86-64 only")
        return
    for part in redis, idle, soak:
        if part.__name__ in os.environ.get("PARTS", part.__name__):
            with inside(harness.scratch_folder()):
                part()
                harness.end_processes()
