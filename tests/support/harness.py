# SPDX-License-Identifier: GPL-2.0
"""Builds workloads, and runs them and perf-prof."""
import atexit
import functools
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PERF_PROF_BUILD", ROOT / "build"))
FIXTURES = ROOT / "tests/fixtures"
WORKLOADS = ROOT / "tests/workloads"
IN_GUEST = "LEAKY_KO" in os.environ
TIMEOUT = 600 if IN_GUEST else 150
AS_NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}

_processes = []


@functools.cache
def _scratch():
    folder = Path(tempfile.mkdtemp(prefix="perf-prof-tests-"))
    folder.chmod(0o755)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def scratch_folder():
    """A new folder that every user may write to, and that is removed at exit."""
    folder = Path(tempfile.mkdtemp(dir=_scratch()))
    folder.chmod(0o777)
    return folder


@functools.cache
def perf_prof():
    """The program, copied to where user nobody can reach it."""
    folder = scratch_folder()
    for built in [BUILD / "perf-prof", *BUILD.glob("*.so")]:
        shutil.copy(built, folder)
    return folder / "perf-prof"


@functools.cache
def workload(source, *flags, compiler=None):
    """Builds a file of tests/workloads, once for each set of flags, and returns the result."""
    source = WORKLOADS / source
    program = scratch_folder() / source.stem
    usual = {".c": ["cc", "-O2", "-g", "-pthread", "-D_GNU_SOURCE"],
             ".cc": ["c++", "-O2", "-g", "-pthread"],
             ".rs": ["rustc", "-O", "-g"]}[source.suffix]
    subprocess.run([compiler or usual[0], *usual[1:], "-o", program, source, *flags], check=True)
    return program


def need(condition, what):
    """Skips a test that this machine cannot run. In CI that is a failure."""
    import pytest

    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_root():
    need(os.geteuid() == 0, "root")


def spawn(*command, **options):
    """Starts a process in a group of its own, which is killed when the test ends."""
    process = subprocess.Popen([str(word) for word in command], start_new_session=True, **options)
    _processes.append(process)
    return process


def entering(cgroup):
    """The words that run a command in the cgroup with this folder."""
    return "sh", "-c", f'echo $$ >{cgroup}/cgroup.procs; exec "$@"', "sh"


def end_processes():
    while _processes:
        process = _processes.pop()
        try:
            os.killpg(process.pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
        process.wait()


def wait_until(condition, what="a condition"):
    deadline = time.monotonic() + TIMEOUT / 5
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.01)


class Run:
    """perf-prof in the background. Its output goes to files, so that no pipe can hold it up."""

    def __init__(self, *arguments, wrapper=(), **options):
        self._out, self._err = tempfile.TemporaryFile("a+b"), tempfile.TemporaryFile("a+b")
        options = {"stdin": subprocess.DEVNULL, "stdout": self._out, "stderr": self._err, **options}
        self.process = spawn(*wrapper, perf_prof(), *arguments, **options)

    @staticmethod
    def _text(file):
        size = os.fstat(file.fileno()).st_size
        return os.pread(file.fileno(), size, 0).decode(errors="surrogateescape")

    @property
    def stdout(self):
        return self._text(self._out)

    @property
    def stderr(self):
        return self._text(self._err)

    def started(self):
        """Waits until no event can be missed."""
        wait_until(lambda: "tracing started" in self.stderr or self.process.poll() is not None)
        assert "tracing started" in self.stderr, self.stderr
        return self

    def send(self, number):
        self.process.send_signal(number)

    def catch_up(self):
        """Waits until the tracer has acted on all that has happened."""
        before = self.stdout.count("TOTAL")
        self.send(signal.SIGUSR1)
        wait_until(lambda: self.stdout.count("TOTAL") > before)

    def wait(self, status=0):
        """Waits for the end, and checks the exit status unless that is None."""
        self.status = self.process.wait(TIMEOUT)
        assert status in (None, self.status), f"status {self.status}\n{self.stderr}"
        return self

    def stop(self, status=0):
        self.send(signal.SIGINT)
        return self.wait(status)


def run(*arguments, status=0, **options):
    """Runs perf-prof to its end."""
    return Run(*arguments, **options).wait(status)


def start(*arguments, **options):
    """Starts a monitor, and returns once it is tracing."""
    return Run(*arguments, **options).started()


class Puppet:
    """A workload that takes orders on stdin, and answers each with a line."""

    def __init__(self, *command, **options):
        self.process = spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
                             **options)
        self.pid = self.process.pid

    def answer(self):
        assert select.select([self.process.stdout], [], [], TIMEOUT)[0], "the workload is silent"
        line = self.process.stdout.readline().decode()
        assert line, f"the workload ended with {self.process.wait()}"
        return line.strip()

    def order(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        return self.answer()
