# SPDX-License-Identifier: GPL-2.0
"""What a run does over time: snapshots, -i, --metrics and --record."""
import json
import os
import re
import resource
import signal
import subprocess
import time
from pathlib import Path

import jsonschema
import pytest

from support import leaks
from support.engines import PRELOAD, unprivileged
from support.harness import ROOT, TIMEOUT, perf_prof, run, spawn, start, wait_until, workload

SCHEMA = json.loads((ROOT / "Documentation/snapshot.schema.json").read_text())


def snapshots(folder="shots"):
    return sorted(Path(folder).glob("*.json"))


def leaked(path, function="leak"):
    return leaks.total(run("report", path).stdout, function)[1]


def finish(tracer, puppet, status=0):
    puppet.finish()
    return tracer.wait(status)


def test_sigusr2_takes_exact_snapshots_that_consume_nothing():
    tracer, puppet = PRELOAD.puppet("--snapshot-dir", "shots/new")
    for count in 1, 2:
        puppet.order("leak 100")
        tracer.send(signal.SIGUSR2)
        wait_until(lambda: len(snapshots("shots/new")) == count)
    finish(tracer, puppet)
    first, second = snapshots("shots/new")
    assert (leaked(first), leaked(second)) == (100, 200)
    assert leaks.total(Path("report").read_text(), "leak") == (9600, 200)
    assert leaks.total(run("diff", first, second).stdout) == (4800, 100)
    jsonschema.validate(json.loads(first.read_text()), SCHEMA)
    assert first.stat().st_mode & 0o777 == 0o600 and str(first) in tracer.stderr
    assert len(os.listdir("shots/new")) == 2


def test_a_storm_of_sigusr2_loses_no_event_and_its_last_signal_is_served():
    tracer, puppet = PRELOAD.puppet()
    for _ in range(20):
        puppet.process.stdin.write(b"churn 20000\n")
        for _ in range(200):
            tracer.send(signal.SIGUSR2)
        puppet.answer()
        puppet.order("leak 1")
    tracer.send(signal.SIGUSR2)
    finish(tracer, puppet)
    assert len(snapshots(".")) < 1000 and leaked(snapshots(".")[-1]) == 20
    counts = json.loads(snapshots(".")[-1].read_text())["counts"]
    assert counts["freed"] >= 400000 and counts["lost_frees"] == counts["lost_allocations"] == 0


@pytest.mark.parametrize("name", ["SIGUSR1", "SIGUSR2"])
def test_a_signal_that_comes_as_the_command_ends_is_served(name):
    """strace sends it as the command is reaped, which is after the loop has read its signals."""
    text = subprocess.check_output(
        ["strace", "-o", "/dev/null", "-e", "trace=wait4", "-e", f"inject=wait4:signal={name}",
         perf_prof(), "heap", "--", workload("heap-puppet.c")],
        input="leak 500\n", text=True)
    assert ("KMEMLEAK STATS" in text) == (name == "SIGUSR1")
    assert [leaked(snapshot) for snapshot in snapshots(".")] == [500] * (name == "SIGUSR2")


def test_a_failed_run_is_as_uncertain_in_its_replay():
    """The tracer runs out of descriptors when the shell starts a process."""
    tracer = start("heap", "--record", "run.rec", "--", "sh", "-c", ": >up; read x; /bin/true",
                   stdin=subprocess.PIPE)
    wait_until(lambda: Path("up").exists() and Path("run.rec").exists())
    tracer.catch_up()
    resource.prlimit(tracer.process.pid, resource.RLIMIT_NOFILE, (3, 3))
    tracer.process.stdin.close()
    assert "tracing has failed" in tracer.wait(1).stderr
    for text in tracer.stdout, run("report", "run.rec").stdout:
        assert "Possibly freed" in text and "Leak of" not in text


@pytest.mark.parametrize("stderr_too", [False, True])
def test_a_blocked_pipe_never_stalls_the_target(stderr_too):
    """The events are many times what the rings and the backlog hold."""
    loop = workload("heap-loop.c")
    tracer = spawn(perf_prof(), "heap", "-vv", "--max-memory", "16M", "--", "sh", "-c",
                   f"{loop} 500000 >/dev/null; touch done", stdout=subprocess.PIPE,
                   stderr=subprocess.STDOUT if stderr_too else subprocess.PIPE, text=True)
    wait_until(Path("done").exists)
    said = "".join(filter(None, tracer.communicate(timeout=TIMEOUT)))
    left_out = int(re.search(r"(\d+) events were not printed", said)[1])
    assert 1000000 <= left_out + len(re.findall(r": (alloc|free) 0x", said)) < 1001000
    assert tracer.returncode == 0


def test_the_timer_keeps_the_first_and_the_latest_and_spares_other_files():
    Path("shots").mkdir()
    earlier = Path("shots/perf-prof-20200101T000000.000000Z.json")
    earlier.touch()
    tracer, puppet = PRELOAD.puppet("--snapshot-dir", "shots", "--snapshot-every", "20ms",
                                    "--snapshot-keep", "3")
    wait_until(lambda: tracer.stderr.count("wrote the snapshot") >= 6)
    puppet.order("leak 7")
    written = re.findall(r"wrote the snapshot (\S+)", finish(tracer, puppet).stderr)
    assert written == sorted(written)
    assert snapshots() == [earlier, *map(Path, [written[0], *written[-2:]])]
    assert leaked(written[-1]) == 7


def test_growth_takes_a_snapshot_and_a_sawtooth_does_not():
    tracer, puppet = PRELOAD.puppet("--snapshot-dir", "shots", "--snapshot-on-growth", "1M")

    def settle(order):
        puppet.order(order)
        seen = Path("report").read_text().count("STATS") if Path("report").exists() else 0
        tracer.send(signal.SIGUSR1)
        wait_until(lambda: Path("report").exists()
                   and Path("report").read_text().count("STATS") > seen)

    settle("hold 20000")
    assert not snapshots()
    settle("hold 20000")
    wait_until(snapshots)
    for order in ["release", "hold 40000"] * 3:
        settle(order)
    assert len(snapshots()) == 1
    puppet.order("leak 25000")
    wait_until(lambda: len(snapshots()) == 2)
    finish(tracer, puppet)
    assert leaked(snapshots()[0], "hold") >= 32000 and len(snapshots()) == 3


def test_a_folder_that_goes_away_is_told_of_once_and_costs_only_snapshots():
    tracer, puppet = PRELOAD.puppet("--snapshot-dir", "shots", "--snapshot-every", "10ms")
    os.rename("shots", "moved")
    wait_until(lambda: "cannot write" in tracer.stderr)
    puppet.order("leak 5")
    assert finish(tracer, puppet, status=1).stderr.count("cannot write") == 1
    assert leaks.total(Path("report").read_text(), "leak") == (240, 5)


def test_the_interval_prints_the_top_growers():
    tracer = PRELOAD.start("-i", "100", "--", workload("planted.c"), "1000000", "5")
    wanted = re.compile(r"TOP GROWERS: .* live; 2 stacks are growing\n"
                        r"    \+.*B an hour, \d+ bytes in \d+ objects: grow_list < main.*\n"
                        r"    \+.*B an hour, \d+ bytes in \d+ objects: lose_block < main.*\n\n")
    wait_until(lambda: wanted.search(tracer.stdout), "the growers")


@pytest.mark.extended
def test_metrics_are_current_and_pass_promtool():
    def live_objects():
        text = Path("leaks.prom").read_text() if Path("leaks.prom").exists() else ""
        return sum(map(int, re.findall(r"^perf_prof_live_objects\S* (\d+)", text, re.MULTILINE)))

    tracer, puppet = PRELOAD.puppet("--metrics", "leaks.prom", "-i", "50")
    puppet.order("leak 1000")
    wait_until(lambda: live_objects() == 1000)
    with open("leaks.prom") as metrics:
        subprocess.run(["promtool", "check", "metrics"], stdin=metrics, check=True)
    puppet.order("leak 1")
    finish(tracer, puppet)
    assert live_objects() == 1001


@pytest.mark.parametrize("shown", [[], ["--at", "peak"], ["--comm", "--than", "20ms"], ["-v"],
                                   ["--by", "owner"]], ids=" ".join)
def test_a_replay_prints_what_the_live_run_printed(shown):
    program = Path("planted")
    program.write_bytes(workload("planted.c").read_bytes())
    program.chmod(0o755)
    live = PRELOAD.run("--record", "run.rec", "--json", "live.json", *shown, "--", "./planted",
                       "30", "2")
    program.unlink()
    assert Path("run.rec").stat().st_mode & 0o777 == 0o600
    Path("run.rec").chmod(0o644)
    shown = [word for word in shown if word != "-v"]
    replay = run("report", "run.rec", "--json", "replay.json", *shown, **unprivileged())
    assert "grow_list" in live.stdout and replay.stdout == live.stdout and not replay.stderr
    assert Path("replay.json").read_text() == Path("live.json").read_text()


def test_a_replay_of_many_processes_prints_what_the_live_run_printed():
    live = PRELOAD.run("--record", "run.rec", "--", "sh", "-c",
                       f"for i in 1 2 3; do {workload('planted.c')} 5; ls / >/dev/null; done")
    assert leaks.total(live.stdout, "grow_list") == (3000, 15)
    assert run("report", "run.rec").stdout == live.stdout


def test_a_program_that_is_replaced_by_its_copy_stays_two_programs_in_the_replay():
    script = f"for i in 1 2; do rm -f copy; cp {workload('planted.c')} copy; ./copy 5; done"
    live = PRELOAD.run("--record", "run.rec", "--json", "live.json", "--", "sh", "-c", script)
    assert run("report", "run.rec").stdout == live.stdout
    change = run("diff", "live.json", "run.rec").stdout
    assert not leaks.parse(change)


def test_a_recording_outlasts_a_killed_tracer():
    tracer, puppet = PRELOAD.puppet("--record", "run.rec")
    puppet.order("leak 42")
    wait_until(lambda: Path("run.rec").exists() and leaked("run.rec") == 42)
    tracer.send(signal.SIGKILL)
    tracer.wait(-signal.SIGKILL)
    assert leaked("run.rec") == 42 and "cut short" in run("report", "run.rec").stderr


def test_a_full_disk_ends_the_recording_and_not_the_run():
    tracer, puppet = PRELOAD.puppet("--record", "run.rec")
    puppet.order("leak 42")
    wait_until(lambda: Path("run.rec").exists() and leaked("run.rec") == 42)
    resource.prlimit(tracer.process.pid, resource.RLIMIT_FSIZE, (20000, 20000))
    while "the recording ends here" not in tracer.stderr:
        puppet.order("churn 100000")
    puppet.order("leak 8")
    assert finish(tracer, puppet, status=1).stderr.count("cannot write run.rec") == 1
    assert leaks.total(Path("report").read_text(), "leak") == (2400, 50)
    assert leaked("run.rec") == 42


def test_a_stuck_disk_leaves_a_gap_in_the_recording_and_none_in_the_run():
    os.mkfifo("pipe")
    tracer, puppet = PRELOAD.puppet("--record", "pipe")
    puppet.order("hold 100")
    deadline = time.monotonic() + 120
    while "some are left out" not in tracer.stderr:
        assert time.monotonic() < deadline
        puppet.order("churn 500000")
    puppet.order("release")
    puppet.finish()
    replay = run("report", "pipe").stdout
    tracer.wait()
    assert not leaks.find(replay, "hold") and not leaks.find(replay, "churn")
    assert not leaks.find(Path("report").read_text(), "hold", None)
    assert "lost" not in tracer.stderr


def test_a_run_that_cannot_start_spares_an_earlier_recording():
    Path("run.rec").write_text("earlier")
    assert PRELOAD.run("--record", "run.rec", "--", "./absent", status=None).status != 0
    assert os.listdir() == ["run.rec"] and Path("run.rec").read_text() == "earlier"


@pytest.mark.parametrize("options, status, complaint", [
    (["--record", "-"], 2, "cannot share stdout"),
    (["--record", "absent/run.rec"], 1, "make its folder first"),
    (["--record", "same", "--metrics", "same"], 2, "its own file"),
    (["--metrics", "absent/leaks.prom"], 1, "make its folder first"),
    (["--snapshot-dir", "/dev/null/shots"], 1, "cannot make the folder"),
    (["--snapshot-dir", ""], 2, "is empty"),
    (["--snapshot-keep", "1"], 2, "at least 2"),
    (["--snapshot-every", "0"], 2, "too small"),
], ids=lambda value: " ".join(value) if isinstance(value, list) else "")
def test_what_cannot_work_is_refused_before_the_command_runs(options, status, complaint):
    assert complaint in PRELOAD.run(*options, "--", "touch", "ran", status=status).stderr
    assert not os.listdir()
