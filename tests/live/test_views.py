"""The views and the gate on a running program, whose leaks are planted."""
import csv
import os
import pty
import re
import shutil
import subprocess
from datetime import datetime, timezone
from pathlib import Path

from support import harness, leaks


def heap(*options, program=None, rounds=10, **more):
    return harness.run("heap", *options, "--", program or harness.workload("planted.c"), rounds,
                       **more)


def test_every_view_of_one_run_agrees():
    began = datetime.now(timezone.utc)
    text = heap("--comm", "--flame-graph", "out", "--csv", "out.csv", "--json", "out.json").stdout
    size, count = leaks.total(text)
    assert leaks.find(text, "grow_list")[0].notes["comms"] == "planted(2000/10)"
    assert sum(map(int, re.findall(r"\d+$", Path("out.folded").read_text(), re.M))) == size
    assert harness.run("report", "out.json", "--comm").stdout == text

    objects = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert (sum(int(item["size"]) for item in objects), len(objects)) == (size, count)
    times = [datetime.fromisoformat(item["time"].replace("Z", "+00:00")) for item in objects]
    assert times == sorted(times) and abs((times[0] - began).total_seconds()) < harness.TIMEOUT
    assert objects[0]["thread"] == "planted" and "fill_cache (planted.c:" in objects[0]["stack"]


def test_the_time_of_a_peak_leads_to_its_objects():
    text = heap("--at", "peak", "--record", "run.rec").stdout
    moment = re.search(r"\(--at (\w+)\)", text)[1]
    table = harness.run("report", "run.rec", "--at", moment, "--csv", "-").stdout
    sizes = [int(item["size"]) for item in csv.DictReader(table.splitlines())]
    assert 8 << 20 in sizes and (sum(sizes), len(sizes)) == leaks.total(text)


def test_than_leaves_out_the_young_and_says_so():
    text = heap("--than", "1h", "--json", "old.json").stdout
    assert leaks.parse(text) == []
    assert "NOTE: objects younger than 1.0 h are left out" in text
    assert harness.run("report", "old.json").stdout == text


def test_a_baseline_outlives_a_rebuild():
    heap("--json", "old.json")
    rebuilt = harness.workload("planted.c", "-O1")
    heap("--baseline", "old.json", program=rebuilt)
    text = heap("--baseline", "old.json", program=rebuilt, rounds=13, status=23).stdout
    assert [(leak.bytes, leak.objects) for leak in leaks.parse(leaks.since_baseline(text))] == [
        (600, 3), (144, 3)]


def test_the_gate_speaks_before_a_failed_command():
    script = ["sh", "-c", f"{harness.workload('planted.c')}; exit 7"]
    harness.run("heap", "--fail-over", "1M", "--", *script, status=23)
    harness.run("heap", "--fail-over", "1G", "--", *script, status=7)


def test_metrics_pass_promtool_whatever_the_names():
    harness.need(shutil.which("promtool"), "promtool")
    program = shutil.copy(harness.workload("planted.c"), os.fsdecode(b'./a"} 1\n\\\xff'))
    heap("--metrics", "out.prom", program=program)
    text = Path("out.prom").read_text()
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    assert re.search(r'^perf_prof_owner_live_bytes{.*owner="grow_list".*} 2000$', text, re.M)


def test_colour_is_for_terminals_that_want_it():
    def on_terminal(**variables):
        ours, theirs = pty.openpty()
        heap("--top", 1, "--style", "leak", stdout=theirs, env={"TERM": "xterm", **variables})
        os.close(theirs)
        with open(ours, "rb", buffering=0) as screen:
            return screen.readline() + screen.readline()

    assert b"\x1b[1mLeak of" in on_terminal()
    assert b"\nLeak of" in on_terminal(NO_COLOR="1")
