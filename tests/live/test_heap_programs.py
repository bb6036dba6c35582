# SPDX-License-Identifier: GPL-2.0
"""Real programs behave under the preload engine as they do without it, and valgrind agrees."""
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import harness, leaks, redis
from support.engines import PRELOAD as engine
from support.harness import WORKLOADS, workload

PYTHON = """
import decimal, json, sqlite3, subprocess, sys, threading
threads = [threading.Thread(target=lambda: json.dumps(list(range(9999)))) for _ in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(sqlite3.connect(":memory:").execute("select 6 * 7").fetchall(), decimal.Decimal(1) / 7)
print(subprocess.run(["echo", "child"], capture_output=True))
sys.exit(3)
"""

GIT = """
export GIT_AUTHOR_DATE='2020-01-01 00:00Z' GIT_COMMITTER_DATE='2020-01-01 00:00Z'
rm -rf repository && git init -q -b main repository && cd repository && seq 9999 > numbers &&
git add . && git -c user.name=test -c user.email=test@invalid commit -q -m first &&
git gc -q && git log --stat && git grep -c 77 && git show no-such-commit
"""

PROGRAMS = {
    "python3": lambda: [sys.executable, "-c", PYTHON],
    "git": lambda: ["sh", "-c", GIT],
    "g++": lambda: ["g++", "-O2", "-S", "-o", "-", WORKLOADS / "heap-new.cc"],
    "rust": lambda: [workload("heap-rust.rs")],
}


def everything_live():
    """The (bytes, objects) of report.json, with the runtimes' own blocks."""
    report = json.loads(Path("report.json").read_text())
    parts = report["rows"] + report["suppressed"]
    return sum(part["bytes"] for part in parts), sum(part["objects"] for part in parts)


def is_whole(leak):
    """Whether the stack goes down to the start of its thread, or as deep as stacks are taken."""
    return (len(leak.frames) > 256 or leak.through("__libc_start_main")
            or re.search(r"/(ld-linux|libc\.so)", leak.frames[-1]))


@pytest.mark.parametrize("name", ["python3", "git", "g++",
                                  pytest.param("rust", marks=pytest.mark.extended)])
def test_output_and_status_are_the_same(name):
    command = PROGRAMS[name]()
    alone = subprocess.run(command, capture_output=True, text=True)
    traced = engine.run("-q", "-o", "report", "--", *command, status=alone.returncode)
    assert (traced.stdout, traced.stderr) == (alone.stdout, alone.stderr) and alone.stdout
    found = leaks.parse(Path("report").read_text())
    assert found and [leak.frames for leak in found if not is_whole(leak)] == []


def test_redis_under_load():
    run = engine.start("-o", "report", "--", *redis.COMMAND)
    redis.await_ready()
    assert len(redis.benchmark(20000)) == 2
    redis.ask("debug", "leak", "x" * 5000)
    assert redis.ask("get", "counter:__rand_int__") == ""
    assert redis.ask("dbsize") == "1" and redis.ask("bgsave") == "Background saving started"
    harness.wait_until(lambda: "rdb_bgsave_in_progress:0" in redis.ask("info", "persistence"))
    assert "rdb_last_bgsave_status:ok" in redis.ask("info", "persistence")
    redis.ask("shutdown", "nosave")
    run.wait()
    [leak] = leaks.find(Path("report").read_text(), "debugCommand")
    assert leak.objects == 1 and 5000 < leak.bytes < 5100 and leak.through("main")


@pytest.mark.extended
@pytest.mark.parametrize("command, threads", [
    (lambda: [sys.executable, "-S", "-c", "import json; print(json.dumps([1] * 99))"], 0),
    (lambda: [shutil.which("git"), "hash-object", WORKLOADS / "planted.c"], 0),
    (PROGRAMS["rust"], 1)], ids=["python3", "git", "rust"])
def test_valgrind_agrees(command, threads):
    settings = {"PYTHONHASHSEED": "0", "LC_ALL": "C", "DEBUGINFOD_URLS": ""}
    # Either tool adds some of these, and setenv() copies the whole list.
    settings |= {"GLIBCPP_FORCE_NEW": "1", "GLIBCXX_FORCE_NEW": "1", "LD_LIBRARY_PATH": "/none",
                 "G_SLICE": "always-malloc", "PERF_PROF_PRELOAD": ""}
    valgrind = subprocess.run(["valgrind", "--run-libc-freeres=no", "--run-cxx-freeres=no",
                               "--undef-value-errors=no", "--read-inline-info=no", *command()],
                              capture_output=True, text=True, env={**os.environ, **settings})
    figures = re.search(r"in use at exit: ([\d,]+) bytes in ([\d,]+) blocks", valgrind.stderr)
    size, objects = (int(figure.replace(",", "")) for figure in figures.groups())
    engine.run("-o", "report", "--json", "report.json", "--", *command(), env=settings,
               stdout=subprocess.PIPE)
    # The library's thread-local variables take one more slot in each new thread's table.
    assert everything_live() == (size + 16 * threads, objects)


@pytest.mark.extended
@pytest.mark.parametrize("tests, status", [("clean", 0), ("lose_cycle", 23)])
def test_the_manuals_recipe_for_cargo_test(tests, status):
    harness.need(shutil.which("cargo"), "cargo")
    page = (harness.ROOT / "Documentation/heap-ci.md").read_text()
    [recipe] = re.findall(r"^```bash\n(.*?cargo test.*?)\n```", page, re.M | re.S)
    Path("src").mkdir()
    shutil.copy(WORKLOADS / "scan-tests.rs", "src/lib.rs")
    Path("Cargo.toml").write_text('[package]\nname = "planted"\nversion = "0.1.0"\n'
                                  'edition = "2021"\n')
    settings = {"PATH": f"{harness.perf_prof().parent}:{os.environ['PATH']}",
                "CARGO_NET_OFFLINE": "true", "CARGO_TARGET_DIR": "target", "DEBUGINFOD_URLS": ""}
    run = subprocess.run(["bash", "-ec", f"{recipe} {tests}"], input="", capture_output=True,
                         text=True, env={**os.environ, **settings})
    assert run.returncode == status, run.stderr
    assert "test result: ok" in run.stdout and ("lose_cycle" in run.stdout) == bool(status)
