# SPDX-License-Identifier: GPL-2.0
"""Attaches again and again, and kills or stops half of the tracers at a random step of their work.

INJECT_SOAK is the number of attaches over all targets (200), and INJECT_SEED picks other steps.
"""
import functools
import os
import random
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import harness, injection, redis
from support.engines import linking, only_x86_64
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


class Blocked(Puppet):
    """One call of harm-calls.c, which has to last through every attach."""
    faults = {}

    def __init__(self, kind):
        super().__init__("nice", harness.workload("harm-calls.c"), kind, 3600000)
        assert self.answer() == "ready"

    def await_work(self):
        assert self.process.poll() is None

    def is_disturbed(self):
        return bool(select.select([self.process.stdout], [], [], 0.01)[0])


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
    "coroutines": lambda: Answering(injection.astray(), injection.plugin(), 0),
    "new-handler": lambda: Answering(harness.workload("inject-throws.cc", *linking("jemalloc"))),
    "crowd": lambda: Answering(harness.workload("harm-cases.c"), "crowd", 1),
    **{kind: functools.partial(Blocked, kind)
       for kind in ("timed-socket", "wait-all", "ring-wait", "ring-timeout", "writev")},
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


def is_held(pid):
    def is_traced(thread):
        try:
            return "TracerPid:\t0" not in (thread / "status").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return False

    return any(map(is_traced, Path(f"/proc/{pid}/task").iterdir()))


def is_left_alone(pid):
    """The guardian of a killed tracer has done its work."""
    return (injection.our_room(pid) < 1 << 20 and
            not injection.changed_files(pid, ["libc.so", "ld-linux", "inject-busy"]))


@pytest.mark.parametrize("name", TARGETS)
def test_the_target_works_on_whenever_the_tracer_ends(name):
    harness.need_root()
    pairs = -(-int(os.environ.get("INJECT_SOAK", 200)) // (2 * len(TARGETS)))
    choices = random.Random(f"{name} {os.environ.get('INJECT_SEED', 0)}")
    target = TARGETS[name]()
    state, room, kills = lasting_state(target.pid), None, 0

    def attach(step=0, number=signal.SIGKILL):
        # Naming every stack would take most of the time, so most runs record few.
        options = () if step or choices.random() < 0.05 else ("--sample", "1G")
        run = harness.Run("heap", "--engine", "inject", "-p", target.pid, "--duration", "2ms",
                          *options, env={**os.environ, **injection.at_step(step, number)})
        # The target must work on although the tracer stays stopped.
        if number == signal.SIGSTOP:
            os.waitid(os.P_PID, run.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            harness.wait_until(lambda: not is_held(target.pid), f"the watchdog after {step}")
            target.await_work()
            run.send(signal.SIGCONT)
        assert run.wait(None).status in (0, -number), run.stderr
        target.await_work()
        harness.wait_until(lambda: is_left_alone(target.pid) and lasting_state(target.pid) == state,
                           f"the state after {step}")
        return run

    steps = injection.steps_of(attach())
    for pair in range(pairs):
        if pair % 3 == 2:
            attach(choices.randint(1, steps), signal.SIGSTOP)
        else:
            while attach(choices.randint(1, steps)).status == 0:
                pass
            kills += 1
            # A call is mended right after its thread has stopped. A kill can come in between.
            if isinstance(target, Blocked) and target.is_disturbed():
                target.process.kill()
                target, room = TARGETS[name](), None
        attach()
        assert not (isinstance(target, Blocked) and target.is_disturbed())
        room = room or injection.our_room(target.pid)
        assert injection.our_room(target.pid) == room
    faults = dict(target.faults)
    # A running target may unload a library while its code is being compared.
    os.kill(target.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, target.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    assert not injection.changed_files(target.pid)
    os.kill(target.pid, signal.SIGCONT)
    assert faults.pop("interrupted", 0) <= (kills if "epoll" in name else 0) and not faults
