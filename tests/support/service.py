# SPDX-License-Identifier: GPL-2.0
"""Runs "perf-prof watch", and servers with names that no other process has."""
import http.client
import json
import re
import secrets
import shutil
import time
import urllib.parse
from pathlib import Path

from . import harness


def new_name():
    return f"w{secrets.token_hex(5)}"


def start_server(name, *words, flags=(), wrapper=(), **options):
    """Returns once it is ready. `said` has what it has printed before."""
    program = Path.cwd() / name
    if not program.exists():
        shutil.copy(harness.workload("service-server.c", *flags), program)
    server = harness.Puppet(*wrapper, program, *words, **options)
    server.said = list(iter(server.answer, "ready"))
    return server


def children_of(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def has_ended(pid):
    try:
        return "\nState:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def wait_for(condition, what):
    """Asks less often than the service allows, and returns the answer."""
    deadline = time.monotonic() + harness.TIMEOUT / 3
    while not (answer := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)
    return answer


def parse_metrics(text):
    """Returns a list of (name, labels, value)."""
    return [(name, {key: re.sub(r"\\(.)", r"\1", value)
                    for key, value in re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)},
             float(number))
            for name, labels, number in re.findall(r"^perf_prof_(\w+)\{(.*)\} (\S+)$", text, re.M)]


class Operator:
    """Looks at a service, whose `port`, `state` folder and `stderr` a subclass gives."""

    def request(self, path, method="GET", headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=harness.TIMEOUT)
        connection.request(method, path, headers=headers or {})
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response

    def get(self, path, **query):
        response = self.request(f"{path}?{urllib.parse.urlencode(query)}" if query else path)
        assert response.status == 200, response.body
        return response.body

    def metric(self, name, **labels):
        """The sum of the series that have these labels, or None if there are none."""
        values = [value for known, its, value in parse_metrics(self.get("/metrics").decode())
                  if known == name and labels.items() <= its.items()]
        return sum(values) if values else None

    def await_metric(self, name, at_least=1, **labels):
        try:
            wait_for(lambda: (self.metric(name, **labels) or 0) >= at_least, f"{name} {labels}")
        except AssertionError as failure:
            raise AssertionError(f"{failure}\n{self.stderr}") from None
        return self

    def await_state(self, target, state):
        return self.await_metric("target_state", target=target, state=state)

    def await_leak(self, target, size=0):
        """A verdict may come and go while the leak is small, so a test can ask for a size."""
        self.await_metric("owner_live_bytes", max(size, 1), target=target, owner="lose_request")
        return self.await_metric("owner_growth_bytes_per_second", target=target,
                                 owner="lose_request")

    def snapshots(self, target, ending=""):
        return sorted((self.state / target).glob(f"perf-prof-*{ending}.json"))


class Service(harness.Run, Operator):
    QUICK = ("-i", "200", "--sample", "64K")

    def __init__(self, *arguments, state="state", pace=QUICK, **options):
        super().__init__("watch", "--listen", "127.0.0.1:0", "--state-dir", state, *pace,
                         *arguments, **options)
        self.state = Path(state)
        harness.wait_until(lambda: "serving" in self.stderr or self.process.poll() is not None)
        serving = re.search(r"serving http://127.0.0.1:(\d+)/", self.stderr)
        assert serving, self.stderr
        self.port = int(serving[1])
        self.address = f"127.0.0.1:{self.port}"

    def helpers(self, name):
        return [pid for pid in children_of(self.process.pid)
                if Path(f"/proc/{pid}/comm").read_text() == f"{name}\n"]


def endings_of(snapshot):
    return json.loads(snapshot.read_text()).get("endings", [])


def findings_of(snapshot):
    return harness.run("report", snapshot, "--style", "brief").stdout
