# SPDX-License-Identifier: GPL-2.0
"""Where a command could destroy a file, hang, or pass a gate that it has no evidence for."""
import fcntl
import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from support import harness, kernel, profiles

INPUTS = {"in.folded": "main;f 1\n", "old": "main;f 1\n", "rules": "leak:g\n"}


@pytest.mark.parametrize("command", [
    "report in.folded -o in.folded",
    "report in.folded --flame-graph in",
    "report old link --json ./in.folded",
    "diff old in.folded --html here/old",
    "report - --pprof in.folded",
    "report in.folded --baseline old --json old",
    "report in.folded --suppress rules -o rules",
    "heap --baseline old --record old -- true",
    "heap --suppress rules --metrics rules -- true",
    "heap -o program -- ./program",
])
def test_no_output_destroys_an_input(command):
    for name, text in INPUTS.items():
        Path(name).write_text(text)
    Path("link").symlink_to("in.folded")
    Path("here").symlink_to(".")
    shutil.copy("/bin/true", "program")
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    with open("in.folded") as stdin:
        assert "would destroy" in harness.run(*command.split(), stdin=stdin, status=2).stderr
    assert before == {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize("options", [
    "--json x --html ./x", "--json x -o here/x", "--record x --json x", "--metrics x -o x",
    "--record x --metrics ./x", "--json - --csv /dev/fd/1", "--json redirected",
])
def test_no_two_outputs_share_a_file(options):
    Path("here").symlink_to(".")
    with open("redirected", "w") as out:
        run = harness.run("heap", *options.split(), "--", "touch", "ran", stdout=out, status=2)
    assert "both go to" in run.stderr
    assert sorted(os.listdir()) == ["here", "redirected"]


def test_outputs_may_share_dev_null_and_a_name_in_two_folders():
    Path("other").mkdir()
    harness.run("heap", "-o", "/dev/null", "--csv", "/dev/null", "--json", "true", "--html",
                "other/true", "--", "true")
    assert Path("true").stat().st_size and Path("other/true").stat().st_size


@pytest.mark.parametrize("number", [3, 4])
def test_a_descriptor_that_was_not_given_is_not_one_of_ours(number):
    run = harness.run("heap", "-o", "text", "--record", f"/dev/fd/{number}", "--", "touch", "ran",
                      status=1)
    assert "Bad file descriptor" in run.stderr and not os.listdir()


def test_a_pipe_with_no_reader_can_be_interrupted():
    os.mkfifo("pipe")
    run = harness.Run("heap", "-o", "pipe", "--", "true")
    waits_in = Path(f"/proc/{run.process.pid}/wchan")
    harness.wait_until(lambda: re.search("partner|fifo|pipe", waits_in.read_text()))
    run.send(signal.SIGTERM)
    run.wait(-signal.SIGTERM)


def test_a_signal_during_start_up_launches_nothing():
    def be_signalled():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        signal.raise_signal(signal.SIGTERM)

    run = harness.run("heap", "--", "touch", "ran", preexec_fn=be_signalled, status=1)
    assert "interrupted before touch was launched" in run.stderr and not os.listdir()


def state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def freeze(run):
    run.send(signal.SIGSTOP)
    harness.wait_until(lambda: state(run.process.pid) == "T")


def test_a_command_that_our_signal_has_ended_has_not_failed_and_is_not_left_running():
    os.mkfifo("pid")
    run = harness.start("heap", "--", "sh", "-c", "echo $$ >pid; read line <pid")
    command = int(Path("pid").read_text())
    freeze(run)
    os.killpg(run.process.pid, signal.SIGTERM)
    harness.wait_until(lambda: state(command) == "Z")
    run.send(signal.SIGCONT)
    assert "left to run" not in run.wait(0).stderr


def test_a_command_that_fails_while_frees_are_awaited_has_failed():
    harness.need_root()
    run = harness.run(*kernel.KMALLOC, "--duration", "50ms", "--", "sh", "-c", "sleep 0.1; exit 3",
                      status=None)
    assert run.status == (0 if "left to run" in run.stderr else 3)


def test_statistics_on_a_stuck_stdout_do_not_stop_the_tracing():
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    os.mkfifo("go")
    run = harness.start("heap", "--", "sh", "-c", "echo $$ >go; read line <go", stdout=writer)
    os.close(writer)
    command = Path("/proc", Path("go").read_text().strip())
    for _ in range(5):
        run.send(signal.SIGUSR1)
        time.sleep(0.05)
    Path("go").write_text("\n")
    harness.wait_until(lambda: not command.exists(), "the tracing thread to reap the command")
    with open(reader) as text:
        assert "ALLOC LIST" in text.read()
    run.wait()


@pytest.mark.parametrize("options", [
    "--at peak --fail-on growing", "--at 1ms --fail-on growing",
    "--at peak-rss --scan --fail-on unreachable", "--at 1ms --scan --fail-on unreachable",
])
def test_no_gate_rests_on_the_verdicts_of_a_past_moment(options):
    assert "--at" in harness.run("heap", *options.split(), "--", "true", status=2).stderr


def test_a_filter_that_matches_nothing_settles_no_gate():
    harness.need_root()
    gate = ["kmemleak", "--alloc", "kmem:kmalloc/bytes_req==1234567/", "--free", kernel.FREE]
    profiles.write("old.json", [], spaces=["slab"])
    for option in ["--fail-over=0", "--baseline=old.json"]:
        run = harness.run(*gate, option, "--", "true", status=24)
        assert re.search(r"TOTAL alloc 0 free [1-9]", run.stdout)


def test_the_recording_of_a_run_that_reclaims_holds_every_event():
    harness.need_root()
    first, *others = os.sched_getaffinity(0)
    harness.need(others, "two CPUs")
    puppet = kernel.puppet()
    run = harness.start(*kernel.KMALLOC, "-p", puppet.pid, "-m", 16, "--on-loss", "reclaim",
                        "--record", "run.rec")
    freeze(run)
    for cpu, order in (first, "churn 20000"), (others[0], "keep 7"):
        os.sched_setaffinity(puppet.pid, {cpu})
        puppet.order(order)
    run.send(signal.SIGCONT)
    assert "in advance due to lost" in run.stop().stdout

    def events(text):
        return sum(map(int, re.findall(r"TOTAL alloc (\d+) free (\d+)", text)[-1]))

    replay = harness.run("report", "run.rec").stdout
    assert events(replay) > events(run.stdout)
    assert kernel.eventfds(replay)[1] <= 7
