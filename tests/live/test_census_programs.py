# SPDX-License-Identifier: GPL-2.0
"""Real programs under load are never accused, and what is made to leak in them is found."""
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from support import harness, redis
from support.census import LOST, Census
from support.harness import Puppet, wait_until, workload

pytestmark = pytest.mark.extended
CENSUSES = 20

PERL = r"""
$| = 1; my %table; print "ready\n";
for (my $i = 0; ; $i++) {
    $table{"key" . int rand 20000} = { words => [split //, "value$i"], text => "x" x rand 300 };
    delete $table{"key" . int rand 20000};
}"""
PYTHON = r"""
import itertools, json, random
table = {}
print("ready", flush=True)
for i in itertools.count():
    text = json.dumps({"numbers": list(range(random.randrange(200))), "text": "x" * (i % 3000)})
    table[random.randrange(2000)] = text, json.loads(text)
"""


def script(*command):
    def start(environment):
        puppet = Puppet(*command, env=environment)
        assert puppet.answer() == "ready"
        return puppet.pid
    return start


def redis_server(environment):
    server = harness.spawn(*redis.COMMAND, env=environment)
    redis.await_ready()
    harness.spawn("redis-benchmark", "-s", redis.SOCKET, "-l", "-q", "-r", "50000", "-c", "8", "-t",
                  "set,get,hset,sadd,spop,zadd,zpopmin", stdout=subprocess.DEVNULL)
    wait_until(lambda: int(redis.ask("dbsize")) > 1000, "keys")
    return server.pid


def postgresql_backend(environment):
    """The server listens only on a socket in the current folder, and refuses to run as root."""
    def ask(query):
        return subprocess.run([programs / "psql", *connection, "-Atc", query], text=True,
                              capture_output=True, **user).stdout.strip()

    programs = max(Path("/usr/lib/postgresql").glob("*/bin/postgres"), default=None)
    harness.need(programs, "PostgreSQL")
    programs, user = programs.parent, harness.AS_NOBODY if os.geteuid() == 0 else {}
    connection = ["-h", str(Path.cwd()), "postgres"]
    subprocess.run([programs / "initdb", "--no-sync", "data"], check=True, capture_output=True,
                   **user)
    keeper = workload("keep-environ.c", "-shared", "-fPIC")
    preload = f"{keeper} {environment.get('LD_PRELOAD', '')}"
    harness.spawn(programs / "postgres", "-D", "data", "-h", "", "-k", Path.cwd(), "-F",
                  stderr=subprocess.DEVNULL, env=environment | {"LD_PRELOAD": preload}, **user)
    wait_until(lambda: ask("select 1") == "1", "PostgreSQL")
    subprocess.run([programs / "pgbench", "-iq", *connection], check=True, capture_output=True,
                   **user)
    Path("sort.sql").write_text("select count(distinct md5(aid::text)) from pgbench_accounts "
                                "where aid < 2000")
    harness.spawn(programs / "pgbench", "-T", "600", "-b", "tpcb-like", "-f", "sort.sql",
                  *connection, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **user)
    query = "select pid from pg_stat_activity where query like 'select count(distinct%'"
    pids = []
    wait_until(lambda: pids.extend(ask(query).split()) or pids, "a backend")
    return int(pids[0])


PROGRAMS = {"redis": redis_server, "postgresql": postgresql_backend,
            "perl": script(shutil.which("perl"), "-e", PERL),
            "python": script(sys.executable, "-c", PYTHON)}


def census_of(pid, status):
    return Census("-p", pid, "--max-pause", "10min", "--fail-on", "unreachable", status=status)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_clean_program_under_load_is_never_accused(name):
    pid = PROGRAMS[name]({})
    for _ in range(CENSUSES):
        assert census_of(pid, 0).account["blocks"] > 100


@pytest.mark.parametrize("name", PROGRAMS)
def test_blocks_that_drip_from_a_program_are_found(name):
    def dripped():
        return struct.unpack("Q", Path(f"drips.{pid}").read_bytes())[0]

    pid = PROGRAMS[name]({"LD_PRELOAD": str(workload("census-drip.c", "-shared", "-fPIC")),
                          "DRIP_COUNT": str(Path("drips").resolve())})
    wait_until(lambda: dripped() >= 100, "drips")
    before = dripped()
    census = census_of(pid, 23)
    assert 0.9 * before < census.roots_of("blocks with &dripped")[LOST] == census.under(LOST)
