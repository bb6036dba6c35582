"""Attaches again and again, and kills half of the tracers at a random step of their work.

INJECT_SOAK is the number of attaches over all targets (200), and INJECT_SEED picks other steps.
"""
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import harness, injection, redis
from support.engines import INJECT as engine, linking, only_x86_64
from support.harness import Puppet
from support.injection import Busy

pytestmark = [pytest.mark.extended, only_x86_64]

PYTHON = """
import hashlib, os, sys, threading, time, zlib

def work(text):
    expected = hashlib.sha1(text).digest()
    while hashlib.sha1(zlib.decompress(zlib.compress(text))).digest() == expected:
        time.sleep(0.001)
    os._exit(1)

for size in 1, 10, 100:
    threading.Thread(target=work, args=(b"words " * 200 * size,), daemon=True).start()
for line in sys.stdin:
    print("ok", flush=True)
"""

# Most steps of the tracer then serve a fork or an exec.
SHELL = """
while [ "$(/bin/echo word)" = word ]; do
    if read -t 0; then read && echo ok; fi
done
"""


class Answering(Puppet):
    faults = {}

    def __init__(self, *command):
        super().__init__("nice", *command)
        self.await_work()

    def await_work(self):
        assert self.order("hello") == "ok"


class LoadedRedis:
    faults = {}

    def __init__(self):
        self.pid = harness.spawn("nice", *redis.COMMAND).pid
        redis.await_ready()
        assert redis.ask("set", "kept", "value") == "OK"
        self.load = harness.spawn("nice", "redis-benchmark", "-s", redis.SOCKET, "-l", "-q", "-c",
                                  4, "-P", 16, "-r", 1000, "-t", "set,get,sadd",
                                  stdout=subprocess.DEVNULL)

    def await_work(self):
        assert redis.ask("get", "kept") == "value" and self.load.poll() is None


TARGETS = {
    "churn": lambda: Busy("churn", injection.plugin()),
    "churn-jemalloc": lambda: Busy("churn", flags=linking("jemalloc")),
    "churn-static-musl": lambda: Busy("churn", flags=("-static",), compiler="musl-gcc"),
    "compute": lambda: Busy("compute"),
    "handler-locked": lambda: Busy("handler", 2000),
    "handler-at-entries": lambda: Busy("handler", 16),
    "epoll": lambda: Busy("epoll"),
    "timed-epoll": lambda: Busy("timed-epoll"),
    "read": lambda: Busy("read"),
    "sleep": lambda: Busy("sleep"),
    "suspend": lambda: Busy("suspend"),
    "redis": LoadedRedis,
    "jvm": lambda: Answering("java", "-Xmx64m", harness.WORKLOADS / "inject-Busy.java"),
    "python": lambda: Answering(sys.executable, "-c", PYTHON),
    "shell": lambda: Answering("bash", "-c", SHELL),
}


def lasting_state(pid):
    """What must come back to how it was. A server's sockets come and go, but none is ours."""
    def target_of(name):
        try:
            return os.readlink(f"/proc/{pid}/fd/{name}")
        except FileNotFoundError:
            return ""

    status = Path(f"/proc/{pid}/status").read_text().splitlines()
    sockets = map(str.split, Path(f"/proc/{pid}/net/unix").read_text().splitlines())
    datagrams = {f"socket:[{words[6]}]" for words in sockets if words[4] == "0002"}
    return ([target for target in map(target_of, injection.descriptors(pid))
             if "memfd" in target or target in datagrams],
            [line for line in status if line.startswith(("TracerPid", "SigIgn"))],
            # Only we block every signal.
            "SigBlk:\tfffffffffffbfeff" in status)


@pytest.mark.parametrize("name", TARGETS)
def test_the_target_works_on_whenever_the_tracer_ends(name):
    harness.need_root()
    pairs = -(-int(os.environ.get("INJECT_SOAK", 200)) // (2 * len(TARGETS)))
    choices = random.Random(f"{name} {os.environ.get('INJECT_SEED', 0)}")
    target = TARGETS[name]()
    state, room, kills = lasting_state(target.pid), None, 0

    def attach(step, status):
        # Naming every stack would take most of the time, so most runs record few.
        options = () if step or choices.random() < 0.05 else ("--sample", "1G")
        run = engine.run("-p", target.pid, "--duration", "2ms", *options, status=status,
                         env=injection.at_step(step))
        assert run.status in (0, -signal.SIGKILL), run.stderr
        target.await_work()
        harness.wait_until(lambda: lasting_state(target.pid) == state, f"the state after {step}")
        return run

    steps = injection.steps_of(attach(0, 0))
    for _ in range(pairs):
        while attach(choices.randint(1, steps), None).status == 0:
            pass
        kills += 1
        attach(0, 0)
        assert not injection.changed_files(target.pid, ["libc.so", "ld-linux", "inject-busy"])
        room = room or injection.our_room(target.pid)
        assert injection.our_room(target.pid) == room
    assert not injection.changed_files(target.pid)

    # Any stop ends a timed epoll_wait(). One with no limit is restarted, unless we die just before.
    excused = {"epoll": kills, "timed-epoll": float("inf")}.get(name, 0)
    faults = dict(target.faults)
    assert faults.pop("interrupted", 0) <= excused and not faults
