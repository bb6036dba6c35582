"""--name, --unit, --container and --cgroups, for heap and census."""
import json
import os
import re
from pathlib import Path

import pytest

from support import harness
from support.census import LOST, Census
from support.servers import made_up_name, program_called, server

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


@pytest.mark.parametrize("command", ["census"])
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
