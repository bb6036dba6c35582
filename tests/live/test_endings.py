# SPDX-License-Identifier: GPL-2.0
"""How the target ended."""
import json
import signal
from pathlib import Path

import pytest

from support import harness
from support.harness import Puppet, workload

FILES = ("--style", "brief", "--json", "json", "--record", "rec")
# The order, or a signal; the snapshot's words; the screen's.
ENDS = [("fail", "exit", 3, "exited with status 3"),
        ("hand-over", "exit", 5, "exited with status 5"),
        ("abort", "signal", 6, "was killed by SIGABRT"),
        (signal.SIGKILL, "signal", 9, "was killed by SIGKILL")]


def endings(path="json"):
    return json.loads(Path(path).read_text()).get("endings")


def end(puppet, cause):
    if isinstance(cause, str):
        puppet.process.stdin.write(f"{cause}\n".encode())
    else:
        puppet.process.send_signal(cause)


@pytest.mark.parametrize("order, status, how, code, words", [
    ("leak", 0, "exit", 0, "exited with status 0"), ("fail", 3, "exit", 3, "exited with status 3"),
    ("abort", 134, "signal", 6, "was killed by SIGABRT")])
def test_a_commands_end_is_on_the_screen_and_in_both_files(order, status, how, code, words):
    Path("orders").write_text(f"leak {order}")
    with open("orders") as orders:
        run = harness.run("heap", *FILES, "--", workload("endings.c"), stdin=orders, status=status)
    (ending,) = endings()
    assert (ending["name"], ending["how"], ending["code"]) == ("endings", how, code)
    for text in run.stdout, *(harness.run("report", name, *FILES[:2]).stdout
                              for name in ("json", "rec")):
        assert f"endings (pid {ending['pid']}) {words}" in text
    text = harness.run("report", "json", "--html", "page").stdout
    assert (words in text) == (words in Path("page").read_text()) == (status != 0)


@pytest.mark.guest
@pytest.mark.parametrize("cause, how, code, words", ENDS)
def test_the_end_of_a_process_that_another_has_reaped(cause, how, code, words):
    harness.need_root()
    puppet = Puppet(workload("endings.c"))
    puppet.order("leak")
    run = harness.start("heap", "-p", puppet.pid, "--sample", "64K", *FILES)
    run.send(signal.SIGSTOP)
    end(puppet, cause)
    puppet.process.wait()
    run.send(signal.SIGCONT)
    assert f"endings (pid {puppet.pid}) {words}" in run.wait().stdout
    assert endings() == [{"how": how, "code": code, "pid": puppet.pid, "name": "endings"}]


@pytest.mark.parametrize("engine", ["inject", "uprobe"])
def test_an_end_is_named_after_the_program_that_ran_last(engine):
    """A start script is like this, and so is a service that systemd has only just forked."""
    harness.need_root()
    puppet = Puppet("sh", "-c", 'read order; echo ok; read order; echo ok; exec "$0"',
                    workload("endings.c"))
    puppet.order("start")
    run = harness.start("heap", "-p", puppet.pid, "--engine", engine, *FILES)
    puppet.order("exec")
    puppet.order("leak")
    run.catch_up()
    end(puppet, signal.SIGKILL)
    assert f"endings (pid {puppet.pid}) was killed by SIGKILL" in run.wait().stdout


def test_of_several_processes_only_those_that_ended_are_named():
    harness.need_root()
    puppets = [Puppet(workload("endings.c")) for _ in range(2)]
    for puppet in puppets:
        puppet.order("leak")
    run = harness.start("heap", "-p", f"{puppets[0].pid},{puppets[1].pid}", *FILES)
    end(puppets[1], signal.SIGTERM)
    harness.wait_until(lambda: ") Z " in Path(f"/proc/{puppets[1].pid}/stat").read_text())
    run.stop()
    assert [(one["pid"], one["code"]) for one in endings()] == [(puppets[1].pid, 15)]
    harness.run("report", "json", "rec", "--json", "sum")
    harness.run("diff", "json", "rec", "--json", "difference")
    assert endings("sum") == endings() * 2 and endings("difference") == endings()
