# SPDX-License-Identifier: GPL-2.0
"""--name, --unit, --container and --cgroups, for heap and census."""
import json
import os
import signal
from pathlib import Path

import pytest

from support import harness
from support.census import LOST, Census
from support.engines import only_x86_64
from support.servers import live_bytes, made_up_name, program_called, server

PATIENT = ("--max-pause", "10min")


def test_a_census_adds_up_the_processes_of_a_server():
    name = made_up_name()
    master = server(program_called(name))
    master.order("keep 300")
    worker = master.order("worker")
    alone = Census("-p", master.pid, *PATIENT)
    both = Census("--name", name[:-1] + "?", *PATIENT)
    assert f"{name} is processes {master.pid} ({name}), {worker} ({name})" in both.run.stderr
    assert both.json["origin"]["target"] == name and f"resident in {name} " in both.run.stdout
    assert both.under(f"kept ({name})") == 2 * alone.under(f"kept ({name})") == 600
    assert not both.missing and not both.under(LOST)


@only_x86_64
@pytest.mark.parametrize("by_pid", [False, True])
def test_a_server_keeps_its_name_over_a_restart(by_pid):
    name = made_up_name() + "-longer-than-a-comm"
    program = program_called(name)
    bystander = server(program_called(name + "2"))
    for _ in range(2):
        chosen = server(program)
        tracer = harness.start("heap", *(("-p", chosen.pid) if by_pid else ("--name", name)),
                               "--json", "out.json", "--metrics", "out.prom")
        chosen.order("leak 10 1000")
        bystander.order("leak 10 1000")
        chosen.process.send_signal(signal.SIGKILL)
        tracer.wait()
        assert live_bytes("out.json", "leak") == 10000
        assert json.loads(Path("out.json").read_text())["origin"]["target"] == name
        assert f'_incomplete{{tool="heap",target="{name}"}} 0' in Path("out.prom").read_text()


@only_x86_64
def test_the_workers_of_a_chosen_server_are_traced():
    name = made_up_name()
    master = server(program_called(name))
    master.order("worker")
    tracer = harness.start("heap", "--name", name, "--fail-on", "retained")
    master.order("stacks 1")
    assert "not traced" not in tracer.stop().stderr


@only_x86_64
def test_a_chosen_process_that_is_declined_costs_only_its_own_evidence():
    name = made_up_name()
    server(program_called(name + "-a", "-static", "-s"))
    chosen = server(program_called(name + "-b"))
    tracer = harness.start("heap", "--name", name + "-*", "--fail-on", "retained")
    chosen.order("stacks 1")
    assert f"{name}-a is not traced in full" in tracer.stop(status=24).stderr


@only_x86_64
def test_a_server_is_followed_when_it_makes_itself_a_daemon():
    name = made_up_name()
    chosen = server(program_called(name))
    tracer = harness.start("heap", "--name", name, "--json", "out.json")
    daemon = int(chosen.order("daemon"))
    chosen.process.wait()
    tracer.catch_up()
    chosen.order("leak 10 1000")
    os.kill(daemon, signal.SIGKILL)
    tracer.wait()
    assert live_bytes("out.json", "leak") == 10000
    assert not json.loads(Path("out.json").read_text()).get("missing")


@only_x86_64
def test_a_child_that_ended_before_the_attach_is_no_blind_spot():
    name = made_up_name()
    chosen = server(program_called(name))
    chosen.order("zombie")
    tracer = harness.start("heap", "--name", name, "--fail-on", "retained")
    tracer.catch_up()
    chosen.order("dismiss")
    chosen.order("stacks 1")
    tracer.stop()


def test_a_perf_prof_is_never_chosen():
    name = made_up_name()
    Path(name).symlink_to(harness.perf_prof())
    waiting = harness.spawn(f"./{name}", "report", "-", stdin=-1)
    harness.wait_until(lambda: Path(f"/proc/{waiting.pid}/comm").read_text() == name + "\n")
    assert "matches no running process" in harness.run("census", "--name", name, status=1).stderr


@pytest.mark.parametrize("words", [("-p", "4194303"), ("--", "true")])
def test_a_choice_goes_with_no_other_target(words):
    harness.run("heap", "--name", "zq-nothing", *words, status=2)


@pytest.mark.parametrize("command", ["census", "heap"])
@pytest.mark.parametrize("option, value, status, message", [
    ("--name", "zq-nothing*", 1, "--name zq-nothing* matches no running process"),
    ("--unit", "zq-nothing", 1, "--unit zq-nothing matches no running process"),
    ("--container", "0" * 40, 1, f"--container {'0' * 40} matches no running process"),
    ("--cgroups", "zq-nothing", 1, "--cgroups zq-nothing matches no running process"),
    ("--container", "web", 2, "the start of a container's id"),
    ("--cgroups", "zq-a,,zq-b", 2, "empty name"),
    ("--name", "", 2, "--name is empty")])
def test_a_choice_that_finds_nothing_says_so(command, option, value, status, message):
    assert message in harness.run(command, option, value, status=status).stderr
