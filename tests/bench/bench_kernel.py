# SPDX-License-Identifier: GPL-2.0
"""What tracing the kernel costs the workload and us, beside the null reader and perf."""
import os
import re
import signal
import subprocess
import time
from dataclasses import dataclass

from support import harness, kernel, measure

PAIRS = 1500000
PEER = os.environ.get("PEER")


@dataclass
class Result:
    work: float  # the workload's time
    cpu: float = 0  # the tracer's
    lost: int = 0


def churn():
    """A command that prints its own time, so that a tracer's start and end do not count."""
    return [harness.workload("eventfds.c"), str(PAIRS), "0"]


def mix():
    one = kernel.clean_work(3000)[2]
    each = " ".join(f"taskset -c {cpu} sh -c '{one}' &" for cpu in os.sched_getaffinity(0))
    return ["sh", "-c", f's=$(date +%s%N); {each} wait; echo "$(($(date +%s%N) - s)) ns" >&2']


def time_of(text):
    return float(re.search(r"^(\d+) ns", text, re.M)[1])


def run_work(command):
    return time_of(subprocess.run(command, check=True, capture_output=True, text=True).stderr)


def lost_in(text):
    return sum(int(count) for count in re.findall(r"lost (\d+) events", text))


def finish(process):
    """Waits for a process, and returns its CPU time."""
    usage = os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime


def system_wide(work, *options, command=kernel.KMALLOC):
    run = harness.start(*command, *options)
    elapsed = run_work(work)
    run.send(signal.SIGINT)
    return Result(elapsed, finish(run.process), lost_in(run.stderr))


def launched(work):
    run = harness.run(*kernel.KMALLOC, "--", *work)
    return Result(time_of(run.stderr), lost=lost_in(run.stderr))


def foreign(work, *command):
    """Another system-wide tracer. It gets two seconds to start, and a tracefs of its own."""
    mount = 'mount -t tracefs none /sys/kernel/tracing 2>/dev/null; exec "$@"'
    with open("log", "w+") as log:
        tracer = harness.spawn("unshare", "-m", "sh", "-c", mount, "sh", *command,
                               stdout=subprocess.DEVNULL, stderr=log)
        time.sleep(2)
        elapsed = run_work(work) if work else 0
        os.kill(tracer.pid, signal.SIGINT if work else 0)
        cpu = finish(tracer)
        log.seek(0)
        return Result(elapsed, cpu, lost_in(log.read()))


def perf(work):
    result = foreign(work, "perf", "record", "-a", "-g", "-m", "16M", "-e", "kmem:kmalloc",
                     "-e", "kmem:kfree")
    result.cpu += foreign(None, "perf", "kmem", "stat", "--slab", "--caller").cpu
    os.remove("perf.data")
    return result


def default_command(title, work, at_most=None):
    """Plain kmemleak traces the slab preset."""
    results = measure.interleave({
        "untraced": lambda: run_work(work),
        "exact": lambda: system_wide(work, command=["kmemleak"]).work,
        "adaptive": lambda: system_wide(work, "--stacks", "adaptive", command=["kmemleak"]).work,
    })
    untraced, exact, adaptive = results.values()
    measure.ratio(f"{title}: kmemleak, over untraced", exact, untraced)
    measure.ratio(f"{title}: kmemleak --stacks adaptive, over untraced", adaptive, untraced)
    measure.show(f"{title}: what adaptive adds, over what exact tracing adds",
                 [(a - u) / (e - u) for u, e, a in zip(untraced, exact, adaptive)], at_most=at_most)


def compare(title, work, targets):
    contenders = {
        "untraced": lambda: Result(run_work(work)),
        "null": lambda: Result(run_work([harness.BUILD / "tests/bench/null-reader", *work])),
        "perf": lambda: perf(work),
        "ours": lambda: system_wide(work),
        "launched": lambda: launched(work),
        "adaptive": lambda: system_wide(work, "--stacks", "adaptive"),
    }
    if PEER:
        contenders["peer"] = lambda: foreign(work, PEER, *kernel.KMALLOC)
    results = measure.interleave(contenders)

    def ratio(text, field, ours, theirs):
        values = [[getattr(result, field) for result in results[name]] for name in (ours, theirs)]
        measure.ratio(f"{title}: {text}", *values, at_most=targets.get((field, ours, theirs)))

    ratio("null reader, over untraced", "work", "null", "untraced")
    ratio("perf record -g, over the null reader", "work", "perf", "null")
    ratio("system-wide, over the null reader", "work", "ours", "null")
    ratio("launched, with user frames, over the null reader", "work", "launched", "null")
    ratio("--stacks adaptive, over the null reader", "work", "adaptive", "null")
    ratio("our CPU time, over perf record plus perf kmem", "cpu", "ours", "perf")
    if PEER:
        ratio("the peer, over the null reader", "work", "peer", "null")
        ratio("our CPU time, over the peer's", "cpu", "ours", "peer")
        measure.show(f"{title}: events that the peer lost", [r.lost for r in results["peer"]])
    lost = sum(r.lost for name in ("ours", "launched", "adaptive") for r in results[name])
    measure.show(f"{title}: events that we lost, in all runs", [lost], at_most=0)


def bytes_per_object():
    """The tracer's growth from 100,000 to 1,000,000 live objects, held by many processes."""
    each = 10000
    puppets = [kernel.puppet() for _ in range(1000000 // each)]
    run = harness.start(*kernel.KMALLOC, "-p", ",".join(str(puppet.pid) for puppet in puppets))
    points = []
    for group in (puppets[:10], puppets[10:]):
        for puppet in group:
            puppet.order(f"keep {each}")
        points.append(kernel.objects_and_memory(run))
    harness.end_processes()
    return (points[1][1] - points[0][1]) / (points[1][0] - points[0][0])


def main():
    os.chdir(harness.scratch_folder())
    default_command("churn", churn(), at_most=0.7)
    default_command("mix", mix())
    compare("churn", churn(), {("work", "ours", "null"): 0.9, ("work", "adaptive", "null"): 0.7,
                               ("cpu", "ours", "perf"): 0.05})
    compare("mix", mix(), {})
    measure.show("bytes of our memory for a live object", [bytes_per_object()], at_most=72)
