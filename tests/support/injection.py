# SPDX-License-Identifier: GPL-2.0
"""What the inject engine's tests look at in a process, and targets that notice harm."""
import mmap
import os
import re
import signal
import struct
import subprocess
from pathlib import Path

from . import harness
from .harness import workload

FAULTS = ["bad block", "interrupted", "bad errno", "bad mask", "bad register", "short sleep"]


def plugin():
    return workload("inject-plugin.c", "-shared", "-fPIC")


def astray():
    return workload("harm-stacks.c", "-iquote", harness.ROOT / "lib")


def other_build():
    """perf-prof with an agent of another name, which is a hash of the agent's file."""
    program = harness.perf_prof().read_bytes()
    agent = (harness.BUILD / "agent/inject/agent.elf").read_bytes()
    assert program.count(agent) == 1 and b"hook_malloc" in agent
    other = harness.scratch_folder() / "perf-prof"
    other.write_bytes(program.replace(agent, agent.replace(b"hook_malloc", b"hook_mallok")))
    other.chmod(0o755)
    return other


def kill_with_guardian(tracer):
    """As the end of a whole cgroup would."""
    children = Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children").read_text().split()
    for pid in *map(int, children), tracer.pid:
        os.kill(pid, signal.SIGKILL)
    assert tracer.wait() == -signal.SIGKILL


def at_step(step=0, number=signal.SIGKILL):
    """The environment in which perf-prof sends itself a signal before that step of its work."""
    return {"LD_PRELOAD": str(workload("inject-steps.c", "-shared", "-fPIC")), "STEP": str(step),
            "STEP_SIGNAL": str(int(number))}


def steps_of(run):
    return int(run.stderr.rsplit("steps: ", 1)[1])


def mappings(pid):
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        span, access, offset, _, _, *path = line.split(maxsplit=5)
        start, end = (int(address, 16) for address in span.split("-"))
        yield start, end, access, int(offset, 16), "".join(path)


def changed_files(pid, names=("",)):
    """The files whose code in this process is not as they have it, to the end of the page."""
    changed = set()
    with open(f"/proc/{pid}/mem", "rb") as memory:
        for start, end, access, offset, path in mappings(pid):
            if access != "r-xp" or not os.path.isfile(path) or not any(n in path for n in names):
                continue
            with open(path, "rb") as file:
                stored = os.pread(file.fileno(), end - start, offset).ljust(end - start, b"\0")
            if os.pread(memory.fileno(), end - start, start) != stored:
                changed.add(Path(path).name)
    return changed


def our_room(pid):
    """The bytes of address space that bear our name."""
    return sum(end - start for start, end, *_, path in mappings(pid)
               if path.startswith("/memfd:perf-prof"))


def ring_kilobytes(pid):
    """What is resident of the memory that the process shares with the tracer."""
    return sum(map(int, re.findall(r" rw-s .*/memfd:perf-prof.*\n(?:.*\n)*?Rss: +(\d+)",
                                   Path(f"/proc/{pid}/smaps").read_text())))


def descriptors(pid):
    return sorted(os.listdir(f"/proc/{pid}/fd"))


class Busy:
    """A run of inject-busy.c."""

    def __init__(self, mode, *arguments, flags=(), compiler=None):
        self.mode, self.threads = mode, 3 + len(arguments) if mode == "churn" else 1
        with open(harness.scratch_folder() / "counters", "w+b") as file:
            file.truncate(80)
            self.counters = mmap.mmap(file.fileno(), 80)
        self.process = harness.spawn("nice", workload("inject-busy.c", *flags, compiler=compiler),
                                     file.name, mode, *arguments, stdin=subprocess.PIPE, bufsize=0)
        self.pid = self.process.pid
        harness.wait_until(lambda: all(self._read()[:self.threads]), "the first heartbeat")

    def _read(self):
        return struct.unpack("10Q", self.counters)

    @property
    def faults(self):
        return {name: count for name, count in zip(FAULTS, self._read()[4:]) if count}

    def await_work(self):
        """Every thread goes round once more."""
        before = self._read()[:self.threads]
        if self.mode == "suspend":
            self.process.send_signal(signal.SIGUSR1)
        elif self.mode in ("epoll", "timed-epoll", "read"):
            self.process.stdin.write(b"x")

        def has_worked():
            assert self.process.poll() is None, f"the target ended with {self.process.returncode}"
            return all(now > then for now, then in zip(self._read(), before))

        harness.wait_until(has_worked, "the target to work")
