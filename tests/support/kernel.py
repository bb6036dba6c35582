# SPDX-License-Identifier: GPL-2.0
"""What the tests of the kmemleak monitor share."""
import re
import subprocess
from pathlib import Path

from support import harness, leaks

ALLOC = "kmem:kmalloc//ptr=ptr/size=bytes_alloc/stack/"
FREE = "kmem:kfree//ptr=ptr/"
KMALLOC = ["kmemleak", "--alloc", ALLOC, "--free", FREE, "-g"]
CLEAN_WORK = ["tcp-reset", "udp", "unix", "epoll", "exec", "tmpfs", "pipe", "timer", "mmap",
              "writev", "poll"]


def puppet(**options):
    """A kernel-puppet that has finished starting up."""
    started = harness.Puppet(harness.workload("kernel-puppet.c"), **options)
    started.order("churn 1")
    return started


def eventfds(text, certain=True):
    """(bytes, objects) of the eventfd contexts, without what else do_eventfd's callees make."""
    found = [leak for leak in leaks.find(text, "do_eventfd", certain)
             if leak.frames and " do_eventfd+" in next(
                 frame for frame in leak.frames if "kmalloc" not in frame)]
    return sum(leak.bytes for leak in found), sum(leak.objects for leak in found)


def clean_work(rounds, execs=None):
    """A command that runs each workload that leaks nothing. An exec is by far the slowest."""
    program, counts = harness.workload("clean-work.c"), {"exec": execs or rounds}
    return ["sh", "-c", "; ".join(f"{program} {name} {counts.get(name, rounds)}"
                                  for name in CLEAN_WORK)]


def in_tracefs(script):
    """Runs a shell script in a private mount of tracefs, and returns what it printed."""
    mount = "mount -t tracefs none /sys/kernel/tracing 2>/dev/null; cd /sys/kernel/tracing"
    return subprocess.run(["unshare", "-m", "sh", "-c", f"{mount} && {script}"], check=True,
                          capture_output=True, text=True).stdout


def objects_and_memory(run):
    """How many objects a running monitor holds, and its resident bytes apart from the rings."""
    run.catch_up()
    status = Path(f"/proc/{run.process.pid}/status").read_text()
    return (int(re.findall(r"ALLOC LIST num (\d+)", run.stdout)[-1]),
            1024 * int(re.search(r"RssAnon:\s+(\d+)", status)[1]))
