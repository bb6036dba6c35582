# SPDX-License-Identifier: GPL-2.0
"""Ways in which a tracer could crash a program, stall it, or change how it ends."""
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support import harness, injection, leaks
from support.engines import INJECT, PRELOAD, UPROBE, each_engine, only_x86_64
from support.harness import Puppet, wait_until, workload
from support.injection import changed_files

TEN_BLOCKS = (10010, 10)
each_agent = pytest.mark.parametrize("engine", [PRELOAD, pytest.param(INJECT, marks=only_x86_64)],
                                     ids=lambda engine: engine.name)


def cases():
    return workload("harm-cases.c")


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def children_of(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@only_x86_64
@each_agent
def test_no_stack_makes_the_unwinder_fault(engine):
    engine.run("--no-scan", "-o", "report", "--", injection.astray(), injection.plugin(), 10000)


@only_x86_64
@each_agent
def test_the_first_unload_of_a_library_does_not_make_it_fault(engine):
    for _ in range(20):
        engine.run("--no-scan", "-o", "report", "--", injection.astray(), injection.plugin(), 300)


@only_x86_64
def test_a_thread_id_and_the_pointer_after_it_are_not_taken_for_a_stack():
    harness.need_root()
    # An id of a little over a page passes for the start of a stack that reaches up to that pointer.
    script = """while ((${!:-0} < 4200)); do : & wait; done
                sleep 1000 | "$2" "$3" 0 &
                sleep 0.5
                for _ in {1..30}; do "$1" heap -p $! --duration 30ms -o report || exit; done
                kill $!"""
    subprocess.run(["unshare", "--pid", "--fork", "--mount-proc", "bash", "-c", script, "bash",
                    harness.perf_prof(), injection.astray(), injection.plugin()], check=True)


@each_agent
def test_a_coroutine_has_its_whole_stack(engine):
    [leak] = leaks.find(engine.run("--", cases(), "coroutine").stdout, "descend")
    assert sum(" descend+" in frame for frame in leak.frames) == 6
    assert leak.through("coroutine_entry")


@each_engine
def test_other_threads_notice_nothing_of_the_scan_at_exit(engine):
    run = engine.run("--scan", "--", cases(), "exit", status=5)
    [leak] = leaks.find(run.stdout, "lose")
    assert (leak.bytes, leak.objects) == TEN_BLOCKS and "unreachable" in run.stdout


@each_agent
def test_they_notice_nothing_without_a_scan_either(engine):
    engine.run("--no-scan", "--", cases(), "exit", status=5)


@each_engine
def test_an_exit_handler_of_any_thread_may_start_another_program(engine):
    engine.run("--scan", "--", cases(), "exec", status=7)


@each_agent
def test_a_timer_does_not_fire_during_the_scan_at_exit(engine):
    assert "unreachable" in engine.run("--", cases(), "alarm", status=5).stdout


def test_the_fork_of_a_large_process_is_scanned_only_on_request():
    run = PRELOAD.run("--", cases(), "fork")
    assert "only --scan copies" in run.stderr and leaks.total(run.stdout, "lose") == TEN_BLOCKS
    PRELOAD.run("--fail-on", "unreachable", "--", cases(), "fork", status=23)


class Container:
    """perf-prof and its command in a pid namespace of their own."""

    def __init__(self, *options, init=()):
        harness.need_root()
        self.run = harness.Run("heap", "-o", "report", *options, "--", cases(), "service",
                               wrapper=("unshare", "--pid", "--fork", "--mount-proc", *init),
                               stdout=subprocess.PIPE, bufsize=0)
        assert self.answer() == "ready"
        [self.first] = children_of(self.run.process.pid)

    def answer(self):
        return Puppet.answer(self.run)

    def stop(self, status=7):
        os.kill(self.first, signal.SIGTERM)
        assert [self.answer(), self.answer()] == [str(int(signal.SIGTERM)), "saved"]
        self.run.wait(status)


def test_as_a_first_process_we_pass_signals_on_and_reap_orphans():
    container = Container()
    for number in signal.SIGHUP, signal.SIGUSR1, signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH:
        os.kill(container.first, number)
        assert container.answer() == str(int(number))
    container.stop()
    assert leaks.total(Path("report").read_text(), "lose") == TEN_BLOCKS


def test_a_failed_gate_is_the_status_of_the_container():
    Container("--fail-on", "unreachable").stop(23)


@pytest.mark.parametrize("killed", [False, True], ids=["duration", "killed"])
def test_the_command_of_a_container_outlives_the_tracer(killed):
    container = Container(*() if killed else ("--duration", "1s"))
    [tracer] = children_of(container.first)
    if killed:
        os.kill(tracer, signal.SIGKILL)
    wait_until(lambda: tracer not in children_of(container.first))
    container.stop()


def test_under_the_small_init_of_a_runtime_the_command_gets_its_signal():
    shutil.copy("/bin/dash", "docker-init")
    script = '"$@" & trap "kill $!" TERM; wait $!; wait $!'
    Container(init=("./docker-init", "-c", script, "init")).stop()


def in_vfork():
    """Returns a run that is attached to a process, one of whose threads is then in vfork()."""
    harness.need_root()
    puppet = Puppet(cases(), "vfork")
    wait_until(lambda: "libc.so" in Path(f"/proc/{puppet.pid}/maps").read_text())
    run = INJECT.start("-p", puppet.pid)
    puppet.order("begin")
    wait_until(lambda: "D" in map(state_of, os.listdir(f"/proc/{puppet.pid}/task")))
    return run, puppet


def times_stopped(puppet):
    status = Path(f"/proc/{puppet.pid}/status").read_text()
    return int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", status)[1])


@only_x86_64
def test_a_thread_in_vfork_is_waited_for_while_the_others_run():
    run, puppet = in_vfork()
    wait_until(lambda: state_of(puppet.pid) == "S")
    before = times_stopped(puppet)
    run.send(signal.SIGINT)
    with pytest.raises(subprocess.TimeoutExpired):
        run.process.wait(1)
    assert times_stopped(puppet) == before
    Path("go").touch()
    run.wait()
    assert not changed_files(puppet.pid)


@only_x86_64
@pytest.mark.extended
def test_patches_that_must_stay_fail_the_run_and_go_later():
    run, puppet = in_vfork()
    run.stop(1)
    assert re.search("keeps our patches.*vfork", run.stderr) and changed_files(puppet.pid)
    Path("go").touch()
    wait_until(lambda: not changed_files(puppet.pid), "the guardian")
    assert puppet.order("hello") == "ok"


@each_engine
def test_a_stop_of_ours_does_not_outlast_a_scan(engine):
    run, puppet = engine.puppet("--scan", "--snapshot-every", "10ms")
    puppet.order("hold 100")

    def caught_in_a_scan():
        run.send(signal.SIGSTOP)
        os.waitid(os.P_PID, run.process.pid, os.WSTOPPED | os.WCONTINUED)
        return state_of(puppet.pid) == "t" or run.send(signal.SIGCONT)

    wait_until(caught_in_a_scan)
    assert int(puppet.order("hello")) == puppet.pid


def test_a_stop_of_ours_does_not_hold_a_preloaded_command_for_good():
    run, puppet = PRELOAD.puppet("--fail-over", "1G")
    run.send(signal.SIGSTOP)
    for order in "churn 1000000", "fork":
        puppet.order(order)
    puppet.finish()
    run.wait()


# A long search of the path lets the Ctrl-Z arrive before the exec.
@pytest.mark.parametrize("misses", [0, 50000])
def test_ctrl_z_stops_us_together_with_the_command(misses):
    # The kernel ignores Ctrl-Z in a group that has no parent in its session.
    job = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:], process_group=0))"
    program = workload("heap-puppet.c")
    run = harness.start("heap", "-o", "report", "--", program.name,
                        env={"PATH": "x:" * misses + str(program.parent)},
                        wrapper=("/usr/bin/python3", "-c", job), stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE, bufsize=0)
    [tracer] = children_of(run.process.pid)
    try:
        os.killpg(tracer, signal.SIGTSTP)
        wait_until(lambda: state_of(tracer) == "T")
        with pytest.raises(subprocess.TimeoutExpired):
            run.process.wait(2)
        assert state_of(tracer) == "T"
    finally:
        os.killpg(tracer, signal.SIGCONT)
    run.process.stdin.close()
    run.wait()


def start_slowly(engine):
    """Returns a run and its command's pid. The long search of the path delays the exec."""
    program = workload("heap-puppet.c")
    run = engine.start("--scan", "-o", "report", "--", program.name, stdin=subprocess.PIPE,
                       env={"PATH": "x:" * 50000 + str(program.parent)})
    return run, children_of(run.process.pid)[0]


@pytest.mark.extended
@each_engine
@pytest.mark.parametrize("signals", [[signal.SIGWINCH], [signal.SIGSTOP, signal.SIGCONT]])
def test_a_signal_before_the_exec_does_not_strand_the_command(engine, signals):
    run, command = start_slowly(engine)
    for number in signals:
        os.kill(command, number)
        wait_until(lambda: number != signal.SIGSTOP or state_of(command) in "Tt")
    run.process.stdin.close()
    run.wait()


def test_we_can_be_ended_while_the_command_is_stopped_before_its_exec():
    run, command = start_slowly(PRELOAD)
    os.kill(command, signal.SIGSTOP)
    run.send(signal.SIGTERM)
    # If the exec has come first, the run ends as any other does.
    assert run.wait(None).status == 0 or "interrupted before" in run.stderr


@only_x86_64
def test_a_probe_of_ours_is_refused_on_a_function_that_is_patched():
    harness.need_root()
    puppet = Puppet(workload("inject-cases.c"))
    puppet.order("hello")
    run = INJECT.start("-p", puppet.pid)
    refused = harness.run("kmemleak", "-p", puppet.pid, "--alloc",
                          'uretprobe:malloc@"libc.so.6"//ptr=retval/size=arg1/', "--free",
                          'uprobe:free@"libc.so.6"//ptr=arg1/', status=1)
    assert "is patched in process" in refused.stderr
    puppet.order("leak")
    assert leaks.total(run.stop().stdout, "leak") == TEN_BLOCKS
    UPROBE.start("-p", puppet.pid).stop()
