# SPDX-License-Identifier: GPL-2.0
"""heap --scan finds what is lost, accuses nothing else, and leaves the target as it was."""
import json
import os
import re
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from support import engines, harness, leaks, redis
from support.harness import wait_until, workload
from support.scanning import lost

PRELOAD, UPROBE = engines.PRELOAD, engines.Engine("uprobe", privileged=True)
each_engine = pytest.mark.parametrize(
    "engine", [PRELOAD, UPROBE] + [engines.INJECT] * engines.HAS_INJECT,
    ids=lambda engine: engine.name)
GATE = ("--fail-on", "unreachable")


def cases(allocator="glibc"):
    return workload("scan-cases.c", *engines.linking(allocator))


def unreachable(report):
    return [leak for leak in leaks.parse(report) if leak.verdict == "unreachable"]


def total_lost():
    found = unreachable(Path("report").read_text())
    return sum(leak.bytes for leak in found), sum(leak.objects for leak in found)


def states(pid):
    return {stat.read_text().rpartition(") ")[2][0]
            for stat in Path(f"/proc/{pid}/task").glob("*/stat")}


class Session:
    """A workload that has done its work under a scanning perf-prof, and waits."""

    def __init__(self, engine, *command, options=(), **more):
        options = ("--scan", "-o", "report", "--snapshot-dir", "snapshots", *options)
        if engine is UPROBE:
            self.puppet = harness.Puppet(*command, **more)
            self.puppet.order("hello")
            self.run = engine.start(*options, "-p", self.puppet.pid)
        else:
            self.run = engine.start(*options, "--", *command, stdin=subprocess.PIPE,
                                    stdout=subprocess.PIPE, bufsize=0, **more)
            self.puppet = engines.LaunchedPuppet(self.run.process)
        self.pid = self.puppet.pid
        self.puppet.order("work")
        self.puppet.order("wait for it")

    def snapshot(self):
        """Takes one, and returns its report."""
        before = set(Path("snapshots").glob("*.json"))
        self.run.send(signal.SIGUSR2)
        wait_until(lambda: set(Path("snapshots").glob("*.json")) - before, "a snapshot")
        [new] = set(Path("snapshots").glob("*.json")) - before
        return harness.run("report", new).stdout

    def report(self, status=0):
        self.run.stop(status)
        return Path("report").read_text()

    def is_alive(self):
        return int(self.puppet.order("still there?")) == self.pid


def assert_planted(report):
    [leak] = unreachable(report)
    assert leak.through("lose_block") and leak == leaks.parse(report)[0]
    assert leaks.find(report, "grow_list")
    return leak


@pytest.mark.guest
@each_engine
def test_planted_when_launched(engine):
    run = engine.run("--scan", *GATE, "--", workload("planted.c"), 20, status=23)
    assert assert_planted(run.stdout).objects == 20
    assert re.search(r"scanning process \d+ \(\S+\) at its exit: expect a pause of .* MB",
                     run.stderr)


def test_planted_when_attached():
    target = harness.spawn(workload("planted.c"), 100000, 100)
    wait_until(lambda: "libc" in Path(f"/proc/{target.pid}/maps").read_text())
    run = UPROBE.run("--scan", "-N", 20000, "-p", target.pid)
    assert assert_planted(run.stdout).objects >= 8 and target.poll() is None


def test_needs_no_privilege():
    script = f"{cases()} one; ({cases()} one; true) | cat"
    run = PRELOAD.run("--scan", "--", "sh", "-c", script, **engines.unprivileged())
    assert lost(run.stdout)["lose_block"] == 2 and "cannot scan" not in run.stderr


@each_engine
@pytest.mark.parametrize("size", [48, 0], ids=["alike", "mixed"])
@pytest.mark.parametrize("allocator, least", [("glibc", 980), ("jemalloc", 900)])
def test_finds_most_of_a_thousand(engine, allocator, least, size):
    found = lost(Session(engine, cases(allocator), "wait", "thousand", size).report())
    assert list(found) == ["lose_block"] and least <= found["lose_block"] <= 1000


@each_engine
@pytest.mark.parametrize("library, profile, hidden_by", [
    ("tcmalloc_minimal_debug", "", "debug build"),
    ("tcmalloc", "profile", "heap profiler"),
    ("tcmalloc", "", None),
    ("tcmalloc_minimal", "profile", None),
])
def test_an_allocator_that_points_to_every_block_gives_no_clean_result(engine, library, profile,
                                                                       hidden_by):
    program = workload("planted.c", "-Wl,--no-as-needed", f"-l:lib{library}.so.4")
    run = engine.run("--scan", *GATE, "--", program, 20, status=24 if hidden_by else 23,
                     env={**os.environ, "HEAPPROFILE": profile})
    assert re.findall("tcmalloc's (.*) points to every block", run.stderr) == \
        [hidden_by] * bool(hidden_by)


@each_engine
def test_tells_direct_from_indirect_and_splits_a_stack(engine):
    report = engine.run("--scan", "--", cases(), "shapes").stdout
    assert lost(report) == {"lose_list": 10, "lose_ring": 2, "lose_every_other": 50,
                            "lose_elements": 300, "lose_block": 1}
    [chain] = leaks.find(report, "lose_list")
    assert "576 bytes in 9 objects only from other lost objects" in chain.notes["verdict"]
    halves = leaks.find(report, "lose_every_other")
    assert [(half.verdict, half.objects) for half in halves] == [("unreachable", 50),
                                                                 ("retained", 50)]


@each_engine
@pytest.mark.parametrize("case, count", [("one", 1), ("none", 0), ("threads", 4), ("headless", 1),
                                         ("execing", 1), ("forking", 4), ("remapped", 0),
                                         ("coroutine", 0), ("orphan", 1), ("adjoining 0", 1),
                                         ("adjoining 1", 1), ("aligning", 20)])
def test_scans_at_every_kind_of_exit(engine, case, count):
    run = engine.run("--scan", *GATE, "--", cases(), *case.split(), status=23 if count else 0)
    assert lost(run.stdout) == Counter(lose_block=count) and "cannot scan" not in run.stderr


def test_scans_a_crash_under_uprobes():
    run = UPROBE.run("--scan", "--", cases(), "killed", 6, status=128 + signal.SIGABRT)
    assert lost(run.stdout) == {"lose_block": 1} and "cannot scan" not in run.stderr


@each_engine
@engines.each_allocator
def test_sees_through_every_hiding_place(engine, allocator):
    session = Session(engine, workload("scan-hiding.cc", *engines.linking(allocator)))
    for report in (session.snapshot(), session.snapshot(), session.report()):
        assert list(lost(report)) == ["lose_block"]


@pytest.mark.guest
@each_engine
def test_sees_through_them_at_exit(engine):
    assert list(lost(engine.run("--scan", "--", workload("scan-hiding.cc")).stdout)) == [
        "lose_block"]


@each_engine
@pytest.mark.parametrize("case", ["resizing", "piping", "spawning", "touchy"])
def test_busy_threads_are_neither_accused_nor_harmed(engine, case):
    session = Session(engine, cases(), "wait", case)
    for _ in range(8):
        assert not lost(session.snapshot())
    assert not lost(session.report()) and session.is_alive()
    assert "would not stop" not in session.run.stderr


@each_engine
def test_scans_may_race_with_execs(engine):
    run = engine.run("--scan", *GATE, "--snapshot-every", "10ms", "--", cases(), "restless", 60)
    assert "cannot scan" not in run.stderr


PYTHON = """
import asyncio, decimal, json, os, re, sqlite3, sys, threading
def work():
    kept.append([json.loads(json.dumps({str(n): "x" * n for n in range(700)})), re.compile("a+b")])
kept = []
for number, line in enumerate(sys.stdin):
    if number == 1:
        kept += [sqlite3.connect(":memory:").execute("select 1"), asyncio.new_event_loop()]
        threads = [threading.Thread(target=work) for _ in range(4)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
    print(os.getpid(), flush=True)
"""


@each_engine
@pytest.mark.parametrize("allocator", ["pymalloc", "malloc"])
def test_python_has_nothing_unreachable(engine, allocator):
    session = Session(engine, sys.executable, "-c", PYTHON,
                      env={**os.environ, "PYTHONMALLOC": allocator, "DEBUGINFOD_URLS": ""})
    report = session.report()
    assert not lost(report) and leaks.total(report)[1] > 500
    assert "cannot scan" not in session.run.stderr


@each_engine
def test_redis_under_load(engine):
    options = ("--scan", "-o", "report")
    if engine is PRELOAD:
        run = engine.start(*options, "--", *redis.COMMAND)
        redis.await_ready()
    else:
        server = harness.spawn(*redis.COMMAND)
        redis.await_ready()
        run = engine.start(*options, "-p", server.pid)
    harness.spawn("redis-benchmark", "-s", redis.SOCKET, "-t", "set,get,lpush,hset,zadd", "-l",
                  "-n", 2000, "-r", 100000, "-c", 10, stdout=subprocess.DEVNULL)
    wait_until(lambda: int(redis.ask("dbsize")) > 1000, "keys")
    redis.ask("-r", "1000", "debug", "leak", "x" * 100)
    run.stop()
    report = Path("report").read_text()
    found = unreachable(report)
    assert [leak.frames for leak in found if not leak.through("debugCommand")] == []
    assert 900 <= sum(leak.objects for leak in found) <= 1000 and redis.ask("ping") == "PONG"


@each_engine
@pytest.mark.parametrize("source, arguments", [
    ("planted.c", ["20"]), ("scan-cases.c", ["shapes"]), ("scan-cases.c", ["thousand"]),
    ("scan-cases.c", ["threads"]), ("scan-cases.c", ["none"]), ("heap-new.cc", [])])
def test_leak_sanitizer_agrees(engine, source, arguments):
    theirs = subprocess.run([workload(source, "-fsanitize=leak"), *arguments], text=True,
                            capture_output=True,
                            env={"LSAN_OPTIONS": "use_stacks=0:allocator_may_return_null=1"}).stderr
    assert "fatal error" not in theirs
    expected = Counter()
    for kind, size, count in re.findall(r"(\w+) leak of (\d+) byte\(s\) in (\d+) object", theirs):
        expected.update({"bytes": int(size), "objects": int(count),
                         "indirect": int(count) * (kind == "Indirect")})
    ours = Counter()
    for leak in unreachable(engine.run("--scan", "--", workload(source), *arguments).stdout):
        indirect = re.search(r"(\d+) objects only from", leak.notes["verdict"])
        ours.update({"bytes": leak.bytes, "objects": leak.objects,
                     "indirect": int(indirect[1]) if indirect else 0})
    assert ours == expected


@pytest.mark.parametrize("command", [["sort", __file__], ["git", "hash-object", __file__]],
                         ids=lambda command: command[0])
def test_leak_sanitizer_agrees_on_real_programs(command):
    settings = {"LC_ALL": "C", "LSAN_OPTIONS": "use_stacks=0:log_path=lsan"}
    subprocess.run(command, stdout=subprocess.DEVNULL,
                   env={**os.environ, **settings, "LD_PRELOAD": "liblsan.so.0"})
    theirs = "".join(log.read_text() for log in Path().glob("lsan.*"))
    summary = re.search(r"(\d+) byte\(s\) leaked in (\d+) allocation", theirs)
    assert summary or not theirs
    PRELOAD.run("--scan", "-o", "report", "--", *command, env=settings)
    assert total_lost() == (tuple(map(int, summary.groups())) if summary else (0, 0))


@pytest.mark.extended
def test_valgrind_agrees_on_perl():
    command = ["perl", "-e", "1"]
    theirs = subprocess.run(["valgrind", "--undef-value-errors=no", "--leak-check=summary",
                             *command], capture_output=True, text=True,
                            env={**os.environ, "DEBUGINFOD_URLS": ""}).stderr.replace(",", "")
    direct, indirect = re.findall(r"(?:definitely|indirectly) lost: (\d+) bytes in (\d+)", theirs)
    PRELOAD.run("--scan", "-o", "report", "--", *command)
    # Usually the same, but where the blocks land decides whether a stale pointer hides a few.
    size, objects = (int(a) + int(b) for a, b in zip(direct, indirect))
    assert total_lost()[0] <= size and objects / 2 < total_lost()[1] <= objects


@pytest.mark.guest
@each_engine
def test_a_stopped_process_stays_stopped(engine):
    session = Session(engine, cases(), "wait", "threads")
    os.kill(session.pid, signal.SIGSTOP)
    wait_until(lambda: states(session.pid) == {"T"})
    assert lost(session.snapshot()) == {"lose_block": 4}
    wait_until(lambda: states(session.pid) == {"T"})
    os.kill(session.pid, signal.SIGCONT)
    assert session.is_alive()


@each_engine
def test_the_target_outlives_our_death_in_a_scan(engine):
    session = Session(engine, cases(), "wait", "big", 100, options=["--snapshot-every", "100ms"])

    def has_stopped():
        """Its own watchdog may resume it at any time."""
        session.run.send(signal.SIGSTOP)
        return os.waitid(os.P_PID, session.run.process.pid, os.WSTOPPED | os.WNOHANG)

    def caught_in_a_scan():
        wait_until(has_stopped)
        return states(session.pid) == {"t"} or session.run.send(signal.SIGCONT)

    wait_until(caught_in_a_scan)
    session.run.send(signal.SIGKILL)
    assert session.is_alive()


def test_a_followed_command_keeps_its_signals_and_status():
    script = "trap 'echo caught' USR1; kill -USR1 $$; sleep 9 & kill $!; wait $!; echo $?; exit 7"
    run = UPROBE.run("--scan", "-o", "report", "--", "sh", "-c", script, status=7)
    assert run.stdout == "caught\n143\n"


@pytest.mark.parametrize("stopped", [False, True], ids=["running", "stopped"])
def test_a_followed_command_is_let_go(stopped):
    run = UPROBE.start("--scan", "-o", "report", "--", cases(), "wait",
                       "threads" if stopped else "touchy",
                       stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    puppet = engines.LaunchedPuppet(run.process)
    puppet.order("work"), puppet.order("wait for it")
    if stopped:
        os.kill(puppet.pid, signal.SIGSTOP)
        wait_until(lambda: states(puppet.pid) == {"t"})
    run.stop()
    if stopped:
        wait_until(lambda: states(puppet.pid) == {"T"})
        os.kill(puppet.pid, signal.SIGCONT)
    assert int(puppet.order("still there?")) == puppet.pid and "cannot scan" not in run.stderr


def assert_unproven(run, cause):
    assert re.search(rf"cannot scan process \d+ \(\S+\): .*{cause}", run.stderr)
    assert "the gate cannot be settled" in run.stderr


def test_denied_ptrace_is_explained():
    run = PRELOAD.run("--scan", *GATE, "--", cases(), "secretive", status=24,
                      **engines.unprivileged())
    assert_unproven(run, "ptrace is denied")
    assert leaks.total(run.stdout) == (48, 1) and not lost(run.stdout)


def test_another_tracer_is_named():
    run = PRELOAD.run("--scan", *GATE, "--", cases(), "debugged", status=24)
    assert_unproven(run, r"process \d+ \(.*\) is tracing it already")


def test_keeps_within_the_memory_cap():
    run = PRELOAD.run("--scan", *GATE, "--max-memory", "20M", "--", cases(), "big", 30, status=24)
    assert_unproven(run, "the cap is 20.0 MB")
    assert leaks.total(run.stdout)[1] == 30 * 256


def test_a_killed_process_leaves_the_gate_unsettled():
    run = PRELOAD.run("--scan", "--json", "report.json", "--", cases(), "killed", 9,
                      status=128 + signal.SIGKILL)
    assert "it ended before its scan" in run.stderr
    assert json.loads(Path("report.json").read_text())["incomplete"]
    harness.run("report", *GATE, "report.json", status=24)


def test_a_recording_keeps_the_verdicts():
    session = Session(PRELOAD, cases(), "wait", "shapes", options=["--record", "recording"])
    live = lost(session.report())
    assert live["lose_list"] == 10
    assert lost(harness.run("report", *GATE, "recording", status=23).stdout) == live


def test_sampling_is_refused():
    assert "--sample" in PRELOAD.run("--scan", "--sample", "1M", "--", "true", status=2).stderr
