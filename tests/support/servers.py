# SPDX-License-Identifier: GPL-2.0
"""Servers with names that no other process has, so that a choice finds nothing else."""
import json
import secrets
import shutil
from pathlib import Path

from . import harness


def made_up_name():
    return "zq" + secrets.token_hex(4)


def program_called(name, *flags):
    path = harness.scratch_folder() / name
    shutil.copy(harness.workload("long-lived.c", *flags), path)
    return path


def server(program, *arguments, wrapper=()):
    puppet = harness.Puppet(*wrapper, program, *arguments)
    assert puppet.answer() == "ready"
    return puppet


def rows_of(snapshot, function):
    """The rows of a snapshot's file whose stacks have this function."""
    snapshot = json.loads(Path(snapshot).read_text())
    frames = {i for i, frame in enumerate(snapshot["frames"])
              if any(line.get("function") == function for line in frame.get("lines", []))}
    return [row for row in snapshot["rows"] if frames & set(row["stack"])]


def live_bytes(snapshot, function):
    return sum(row["bytes"] for row in rows_of(snapshot, function))
