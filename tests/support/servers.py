"""Servers with names that no other process has, so that a choice finds nothing else."""
import secrets
import shutil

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
