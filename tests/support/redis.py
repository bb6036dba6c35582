# SPDX-License-Identifier: GPL-2.0
"""A redis server on a socket in the current folder, and load for it."""
import subprocess

from .harness import wait_until

SOCKET = "redis.sock"
COMMAND = ["redis-server", "--port", "0", "--unixsocket", SOCKET, "--save", "", "--logfile",
           "redis.log", "--enable-debug-command", "yes"]


def ask(*words):
    return subprocess.run(["redis-cli", "-s", SOCKET, *words], capture_output=True,
                          text=True).stdout.strip()


def await_ready():
    wait_until(lambda: ask("ping") == "PONG", "redis")


def benchmark(requests, *options):
    """The requests a second of SET, and of GET."""
    table = subprocess.run(["redis-benchmark", "-s", SOCKET, "-t", "set,get", "-n", str(requests),
                            "--csv", *options], capture_output=True, text=True, check=True).stdout
    return [float(line.split(",")[1].strip('"')) for line in table.splitlines()[1:]]
