# SPDX-License-Identifier: GPL-2.0
"""Each fault ends in a right report or a clear message, and leaves no harm and no probe behind."""
import os
import re
import resource
import stat
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import harness, kernel, leaks


@dataclass
class Monitor:
    name: str
    words: list
    attaches: bool = True

    def planted(self, text, certain=True):
        """How many of the objects that storm.c plants are in a report."""
        if self.name == "kmemleak":
            return kernel.eventfds(text, certain)[1]
        return leaks.total(text, "plant", certain)[1]


MONITORS = [Monitor("kmemleak", kernel.KMALLOC), Monitor("preload", ["heap"], attaches=False),
            Monitor("uprobe", ["heap", "--engine", "uprobe"])]
each_monitor = pytest.mark.parametrize("monitor", MONITORS, ids=lambda monitor: monitor.name)
each_attaching = pytest.mark.parametrize("monitor", [m for m in MONITORS if m.attaches],
                                         ids=lambda monitor: monitor.name)


@pytest.fixture(autouse=True)
def no_probe_is_left(monkeypatch):
    harness.need_root()
    runs, begin = [], harness.Run.__init__

    def remember(run, *arguments, **options):
        begin(run, *arguments, **options)
        runs.append(run)

    monkeypatch.setattr(harness.Run, "__init__", remember)
    yield
    probes = kernel.in_tracefs("cat dynamic_events")
    assert not any(f"perf_prof_{run.process.pid}_" in probes for run in runs)


def storm(threads=0, forks=0, *more):
    return [harness.workload("storm.c"), threads, forks, *more]


def waiting(monitor, *options, threads=0, forks=0):
    """A tracer on a storm that has yet to plant anything, and the function that lets it."""
    if monitor.attaches:
        puppet = harness.Puppet(*storm(threads, forks, "wait"))
        puppet.answer()
        run = harness.start(*monitor.words, *options, "-p", puppet.pid)
        return run, lambda: (puppet.order("go"), puppet.process.wait()) == ("done", 0)
    run = harness.start(*monitor.words, *options, "--", *storm(threads, forks, "wait"),
                        stdin=subprocess.PIPE)
    return run, lambda: bool(run.process.communicate(b"go\n")) and "done" in run.stdout


@each_monitor
def test_a_full_disk_fails_the_run_and_keeps_the_earlier_file(monitor):
    Path("disk").mkdir()
    script = ('mount -t tmpfs -o size=8k none disk && echo earlier >disk/page.html && "$@"; '
              'status=$?; cp -r disk after; exit $status')
    run = harness.run(*monitor.words, "--html", "disk/page.html", "--json", "whole.json", "--",
                      *storm(), status=1, wrapper=["unshare", "-m", "sh", "-c", script, "sh"])
    assert "disk/page.html: No space left on device" in run.stderr
    assert [(path.name, path.read_text()) for path in Path("after").iterdir()] == [
        ("page.html", "earlier\n")]
    assert monitor.planted(run.stdout) == 100
    assert monitor.planted(harness.run("report", "whole.json").stdout) == 100


@each_monitor
def test_a_closed_pipe_is_a_message_and_the_files_are_still_written(monitor):
    reading, writing = os.pipe()
    os.close(reading)
    run = harness.run(*monitor.words, "--json", "whole.json", "--", "sh", "-c", 'exec "$@" >said',
                      "sh", *storm(), stdout=writing, status=1)
    os.close(writing)
    assert "cannot write stdout: Broken pipe" in run.stderr
    assert Path("said").read_text() == "done\n"
    assert monitor.planted(harness.run("report", "whole.json").stdout) == 100


def right_or_clear(monitor, run):
    """Returns whether the run gave a report."""
    if run.status == 0 and "was not traced: Cannot allocate memory" in run.stderr:
        assert "done" in run.stdout and "the evidence is incomplete" in run.stdout
        return False
    if run.status == 0:
        assert "done" in run.stdout
        sizes = [leak.objects for leak in leaks.parse(run.stdout) if leak.bytes in (4800, 6400)]
        # A scan tells the latest block, which a variable still holds, from the others.
        sizes.append(sum(leak.objects for leak in leaks.parse(run.stdout)
                         if leak.bytes == 48 * leak.objects and leak.through("plant")))
        assert 100 in sizes, run.stdout + run.stderr
        assert monitor.planted(run.stdout) == 100 or "ulimit" in run.stderr, run.stdout + run.stderr
    else:
        assert run.status == 1 and "ulimit" in run.stderr, f"{run.status}: {run.stderr}"
    return run.status == 0


def unlimited_storm():
    """The limits under test are soft ones, and the workload is spared them."""
    return ["sh", "-c", 'ulimit -Sn 1024; ulimit -Sv unlimited; exec "$@"', "sh", *storm()]


@each_monitor
def test_few_descriptors(monitor):
    outcomes = set()
    for limit in [*range(5, 30, 3), 40, 60, 90, 400 * os.cpu_count()]:
        puppet = harness.Puppet(*storm(0, 0, "wait"))
        puppet.answer()
        target = ["-p", puppet.pid] if monitor.attaches else ["--", "true"]
        run = harness.Run(*monitor.words, *target, wrapper=["prlimit", f"--nofile={limit}"])
        harness.wait_until(lambda: "started" in run.stderr or run.process.poll() is not None)
        assert puppet.order("go") == "done"
        run.wait(None)
        outcomes.add(run.status)
        if run.status or not monitor.attaches:
            assert run.status == 0 or run.status == 1 and "ulimit -n" in run.stderr, run.stderr
        else:
            assert monitor.planted(run.stdout) == 100 or "ulimit -n" in run.stderr, run.stdout
    assert outcomes == {0, 1}


def test_a_failure_in_mid_run_still_gives_what_was_seen():
    puppet = kernel.puppet()
    run = harness.start(*kernel.KMALLOC, "--stacks", "adaptive", "-p", puppet.pid)
    puppet.order("keep 100")
    resource.prlimit(run.process.pid, resource.RLIMIT_NOFILE, (3, 3))
    harness.wait_until(lambda: puppet.order("churn 50000") and run.process.poll() is not None)
    assert "ulimit -n" in run.wait(status=1).stderr
    assert kernel.eventfds(run.stdout) == (0, 0)
    assert kernel.eventfds(run.stdout, certain=False)[1] in (100, 101)


@each_monitor
def test_little_locked_memory(monitor):
    confined = ["prlimit", "--memlock=1048576", "setpriv", "--bounding-set=-ipc_lock"]
    # With these copies the whole burst fits in the small ring, however late the tracer wakes.
    copies = ["--stack-copy", "2K"] if monitor.name == "uprobe" else []
    run = harness.run(*monitor.words, *copies, "--", *storm(), wrapper=confined)
    assert right_or_clear(monitor, run)
    if monitor.name == "kmemleak":
        run = harness.run(*monitor.words, "-m", 65536, "--", *storm(), wrapper=confined, status=1)
        assert "ulimit -l" in run.stderr and "-m" in run.stderr


@each_monitor
def test_little_address_space(monitor):
    def run_within(megabytes):
        def confine():
            resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20, resource.RLIM_INFINITY))

        return harness.run(*monitor.words, "--", *unlimited_storm(), preexec_fn=confine,
                           status=None)

    outcomes = {right_or_clear(monitor, run_within(size))
                for size in (12, 16, 20, 24, 28, 32, 40, 48, 64, 96, 128, 256, 1024)}
    assert outcomes == {True, False}


@each_attaching
def test_a_target_that_dies_while_we_attach(monitor):
    for delay in (0, 0.002, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16):
        puppet = harness.Puppet(*storm(20, 0, "wait"))
        puppet.answer()
        run = harness.Run(*monitor.words, "--fail-over", "1M", "-p", puppet.pid)
        time.sleep(delay)
        puppet.process.kill()
        puppet.process.wait()
        run.wait(None)
        assert run.status in (0, 1, 24), run.stderr
        assert run.status != 1 or str(puppet.pid) in run.stderr, run.stderr
        assert monitor.planted(run.stdout, certain=None) == 0


@each_monitor
def test_a_fork_storm(monitor):
    run = harness.run(*monitor.words, "--", *storm(0, 2000))
    assert "done" in run.stdout and monitor.planted(run.stdout) == 100
    assert monitor.name == "kmemleak" or not leaks.find(run.stdout, "fork_and_leave_nothing", None)


@each_monitor
def test_a_thousand_threads_born_under_us(monitor):
    run = harness.run(*monitor.words, "--", *storm(1000), wrapper=["prlimit", "--nofile=4096:"])
    assert "done" in run.stdout and monitor.planted(run.stdout) == 1100


@each_attaching
def test_a_thousand_threads_that_were_there_before(monitor):
    run, go = waiting(monitor, threads=1000)
    assert go()
    assert monitor.planted(run.wait().stdout) == 1100


@each_monitor
def test_a_storm_of_signals(monitor):
    run, go = waiting(monitor, "--snapshot-dir", "snapshots", "--snapshot-keep", 5, forks=200)
    harness.spawn("sh", "-c", "while kill -USR1 $0 && kill -USR2 $0; do :; done 2>/dev/null",
                  run.process.pid)
    harness.wait_until(lambda: len(list(Path("snapshots").glob("*.json"))) >= 4)
    assert go()
    assert monitor.planted(run.wait().stdout) == 100
    snapshots = list(Path("snapshots").iterdir())
    assert len(snapshots) <= 5
    for snapshot in snapshots:
        harness.run("report", snapshot)


@each_attaching
def test_two_tracers_on_one_process(monitor):
    puppet = harness.Puppet(*storm(0, 0, "wait"))
    puppet.answer()
    runs = [harness.start(*monitor.words, "-p", puppet.pid) for _ in range(3)]
    runs.pop(1).stop()
    assert puppet.order("go") == "done"
    assert [monitor.planted(run.wait().stdout) for run in runs] == [100, 100]


@each_monitor
def test_a_tracer_under_a_tracer(monitor):
    outer = harness.run("kmemleak", "-o", "outer", "--", harness.perf_prof(), *monitor.words, "--",
                        *storm())
    assert monitor.planted(outer.stdout) == 100
    assert kernel.eventfds(Path("outer").read_text())[1] == 100


@pytest.mark.parametrize("option, name", [
    ("-o", "out"), ("--json", "out"), ("--record", "out"), ("--metrics", "out"), ("--csv", "out"),
    ("--html", "out"), ("--pprof", "out"), ("--flame-graph", "out.svg"),
    ("--call-graph-file", "out.svg"),
])
def test_no_output_follows_a_planted_symlink(option, name):
    Path("precious").write_text("precious\n")
    value = "out" if option == "--flame-graph" else name
    harness.run("heap", option, value, "--", "sh", "-c", f"ln -sf precious {name}", status=None)
    assert Path("precious").read_text() == "precious\n"
    Path(name).unlink(missing_ok=True)
    Path(name).symlink_to("precious")
    assert "symbolic link" in harness.run("heap", option, value, "--", "true", status=1).stderr
    assert Path("precious").read_text() == "precious\n"


@each_monitor
def test_files_that_hold_addresses_are_private(monitor):
    harness.run(*monitor.words, "--record", "recording", "--snapshot-every", "1h", "--json", "json",
                "--", *storm(), umask=0)
    modes = {re.sub(r".*\.json", "snapshot", path.name): stat.S_IMODE(path.stat().st_mode)
             for path in Path().iterdir()}
    assert modes == {"recording": 0o600, "snapshot": 0o600, "json": 0o600}


@pytest.mark.guest
@each_monitor
def test_a_cpu_that_goes_offline_and_returns(monitor, second_cpu):
    run, go = waiting(monitor, threads=4)
    second_cpu.write_text("0")
    second_cpu.write_text("1")
    run.catch_up()
    assert go()
    assert monitor.planted(run.wait().stdout) == 104
