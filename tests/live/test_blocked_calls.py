# SPDX-License-Identifier: GPL-2.0
"""A system call that a thread is blocked in goes on through our pauses as if there were none."""
import re
import select
import signal
from pathlib import Path

import pytest

from support import harness
from support.engines import INJECT, UPROBE, only_x86_64
from support.harness import Puppet, wait_until, workload

pytestmark = only_x86_64
TIMED = ["epoll", "epoll-without-libc", "signal-wait", "aio", "masked-aio", "ring-timeout",
         "timed-socket", "timed-connect"]
ENDLESS = ["ring-wait", "ring-submit", "write", "send", "writev", "sendmsg", "sendfile", "wait-all",
           "wait-all-message", "pwritev2", "splice", "low-water", "terminal",
           "timed-socket-in-time", "write-until-reset", "read-until-reset"]
SCANNING = ("--scan", "--snapshot-every", "100ms")


def blocked(kind, *arguments, wrapper=()):
    harness.need_root()
    puppet = Puppet(*wrapper, workload("harm-calls.c"), kind, *arguments)
    assert puppet.answer() == "ready"
    wait_until(lambda: ") S" in Path(f"/proc/{puppet.pid}/stat").read_text())
    return puppet


def await_allocation(puppet):
    """The second thread allocates once between two sleeps."""
    def sleeps():
        return int(re.search(r"^voluntary_ctxt_switches:\s+(\d+)", status.read_text(), re.M)[1])

    status = next(task / "status" for task in Path(f"/proc/{puppet.pid}/task").iterdir()
                  if task.name != str(puppet.pid))
    before = sleeps()
    wait_until(lambda: sleeps() >= before + 4)


def duration(answer):
    assert answer.startswith("ok "), answer
    return int(answer.split()[1])


@pytest.mark.parametrize("kind", TIMED)
def test_a_timeout_runs_out_under_pauses_that_come_more_often_and_not_early(kind):
    puppet = blocked(kind, 1000)
    run = INJECT.start("-p", puppet.pid, *SCANNING)
    assert duration(puppet.answer()) >= 999
    assert len(list(Path().glob("perf-prof-*.json"))) >= 2
    run.stop()


def test_the_timeout_of_a_socket_runs_out_under_one_run_after_another():
    puppet = blocked("timed-socket", 1500)
    for _ in range(20):
        INJECT.run("-p", puppet.pid, "--duration", "100ms")
    assert select.select([puppet.process.stdout], [], [], 0)[0]
    assert duration(puppet.answer()) >= 1499


def test_under_a_filter_that_forbids_our_wait_the_pauses_wait_for_a_timeout_instead():
    puppet = blocked("timed-socket", 1000, wrapper=(workload("harm-profile.c", "-DNO_PPOLL"),))
    run = INJECT.start("-p", puppet.pid, *SCANNING)
    assert duration(puppet.answer()) >= 999
    run.stop()


def test_a_wait_goes_on_with_what_is_left_of_its_timeout():
    def timeout():
        return int(Path(f"/proc/{puppet.pid}/syscall").read_text().split()[4], 16)

    puppet = blocked("epoll", 600000)
    INJECT.run("-p", puppet.pid, "--duration", "500ms")
    wait_until(lambda: ") S" in Path(f"/proc/{puppet.pid}/stat").read_text())
    assert 500000 < timeout() < 599800


@pytest.mark.parametrize("engine", [INJECT, UPROBE], ids=lambda engine: engine.name)
@pytest.mark.parametrize("kind", ENDLESS)
def test_a_call_does_all_of_its_work_after_we_have_gone(kind, engine):
    puppet = blocked(kind)
    run = engine.start("-p", puppet.pid, "--scan", "-v")
    await_allocation(puppet)
    assert "scanned process" in run.stop().stderr
    duration(puppet.order("go on"))


def test_a_handler_still_ends_a_call_that_has_been_continued():
    puppet = blocked("interrupted-write")
    INJECT.run("-p", puppet.pid, "--duration", "1ms")
    wait_until(lambda: ") S" in Path(f"/proc/{puppet.pid}/stat").read_text())
    puppet.process.send_signal(signal.SIGUSR1)
    duration(puppet.answer())


def test_a_thread_whose_call_cannot_be_continued_is_not_stopped():
    puppet = blocked("batch")
    assert "sendmmsg(), which a stop would cut short" in INJECT.run("-p", puppet.pid,
                                                                    status=1).stderr
    run = harness.Run("heap", "--engine", "inject", "-p", puppet.pid)
    duration(puppet.order("go on"))
    run.started().stop()
