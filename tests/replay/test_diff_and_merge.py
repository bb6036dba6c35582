# SPDX-License-Identifier: GPL-2.0
"""`diff`, and `report` with several files."""
import gzip

import pytest

from support import harness, leaks, pftrace, profiles
from support.captures import ANSWERS, FOLDER, content, report, save, total

BEFORE, AFTER = FOLDER / "folded/before.folded", FOLDER / "folded/after.folded"
SERVER, MEMLOG = FOLDER / "systemtap/server.log", FOLDER / "memlog/app.memlog"


def test_changes_are_signed_and_the_largest_growth_comes_first():
    run = harness.run("diff", BEFORE, AFTER)
    assert [(leak.frames[0], leak.bytes) for leak in leaks.parse(run.stdout)] == [
        ("make_node", 5760), ("log_line", 50), ("load_config", -300)]
    assert run.stdout == report(content("folded/difference.folded")).stdout


@pytest.mark.parametrize("name", [name for name in ANSWERS if "difference" not in name])
def test_a_capture_equals_its_own_snapshot(name):
    direct = harness.run("report", FOLDER / name, "--json", "snapshot.json")
    with open("snapshot.json", "rb") as snapshot:
        assert report(gzip.compress(snapshot.read())).stdout == direct.stdout
    assert "Nothing changed" in harness.run("diff", FOLDER / name, "snapshot.json").stdout


def test_stacks_match_across_address_randomisation():
    moved = SERVER.read_text().replace("0x55d0c", "0x56aa1").replace("bytes: 64", "bytes: 100")
    [leak] = leaks.parse(harness.run("diff", SERVER, save(moved)).stdout)
    assert (leak.bytes, leak.objects, leak.through("make_node")) == (72, 0, True)


def scanned(name, **objects):
    """One stack, with so many objects of 10 bytes under each verdict."""
    rows = [profiles.row("make < main", 10 * count, count, verdict=verdict)
            for verdict, count in objects.items()]
    return profiles.write(name, rows, traits=[*profiles.HEAP, "scans"])


@pytest.mark.parametrize("before, after, change, verdict, lost", [
    ({"retained": 5}, {"unreachable": 8}, 3, "unreachable", 3),
    ({"unreachable": 4, "retained": 1}, {"unreachable": 9}, 4, "unreachable", 4),
    ({"unreachable": 5}, {"unreachable": 7, "retained": 1}, 3, "unreachable", 2),
    ({"unreachable": 5}, {"unreachable": 5, "growing": 9}, 9, "growing", 0),
    ({"unreachable": 5}, {"growing": 6}, 1, "growing", 0),
])
def test_a_stack_whose_verdict_changes_is_one_stack(before, after, change, verdict, lost):
    files = scanned("before", **before), scanned("after", **after)
    [leak] = leaks.parse(harness.run("diff", *files).stdout)
    assert (leak.objects, leak.verdict) == (change, verdict)
    gate = ["report", "after", "--baseline", "before"]
    for options, count in ([], change), (["--fail-on", "unreachable"], lost):
        harness.run(*gate, *options, "--fail-over", 10 * count)
        harness.run(*gate, *options, "--fail-over", max(10 * count - 1, 0), status=23 * (count > 0))


def test_a_new_verdict_alone_is_no_change():
    files = scanned("before", retained=3, unreachable=2), scanned("after", unreachable=5)
    assert "Nothing changed" in harness.run("diff", *files, "--fail-over", 0).stdout
    harness.run("report", "after", "--baseline", "before")


def test_pprof_has_the_time_of_the_snapshot():
    harness.run("report", scanned("snapshot", retained=1), "--pprof", "heap.pb.gz")
    with gzip.open("heap.pb.gz") as profile:
        assert pftrace.message({9: 10 ** 18 + 600 * profiles.SECOND}) in profile.read()


def test_the_gate_counts_growth():
    harness.run("diff", BEFORE, AFTER, "--fail-over", "5809", status=23)
    harness.run("diff", BEFORE, AFTER, "--fail-over", "5810")


def test_a_side_that_is_cut_short_settles_no_gate():
    cut = save(SERVER.read_text() + "malloc: 0x1")
    harness.run("diff", SERVER, cut, "--fail-over", "0", status=24)


def test_each_side_is_taken_at_the_moment_asked_for():
    larger = save(SERVER.read_text().replace("90000", "95000"))
    assert total(harness.run("diff", SERVER, larger, "--at", "peak"), "spike") == (5000, 0)
    assert total(harness.run("report", MEMLOG, MEMLOG, "--at", "1.5s")) == (8000192, 6)


def test_files_add_up_though_their_addresses_collide():
    with open(SERVER) as stdin:
        run = harness.run("report", SERVER, "-", FOLDER / "systemtap/server.log.gz", stdin=stdin)
    assert (total(run), len(leaks.parse(run.stdout))) == ((3 * 1128, 9), 2)


def test_our_folded_output_reads_back():
    harness.run("diff", BEFORE, AFTER, "--flame-graph", "change")
    assert total(harness.run("report", "change.folded"))[0] == 5510
    harness.run("report", SERVER, "--flame-graph", "server")
    assert "Nothing changed" in harness.run("diff", SERVER, "server.folded").stdout


@pytest.mark.parametrize("arguments, status, cause", [
    (["diff", BEFORE], 2, "two files"),
    (["diff", BEFORE, "missing"], 1, "cannot read missing"),
    (["diff", BEFORE, FOLDER / "folded/difference.folded"], 1, "a difference already"),
    (["diff", "-", "-"], 2, "only once"),
    (["diff", SERVER, SERVER, "--csv", "out.csv"], 2, "one capture"),
    (["report", SERVER, BEFORE, "--at", "peak"], 2, "--at peak needs history"),
    (["report", SERVER, "--at", "5s"], 2, "needs times"),
    (["report", SERVER, "--at", "peak-rss"], 2, "needs resident sizes"),
    (["report", SERVER, "--fail-on", "growing"], 2, "needs verdicts"),
    (["report", BEFORE, "--csv", "out.csv"], 2, "needs single objects"),
])
def test_what_the_files_cannot_serve_is_refused(arguments, status, cause):
    with open(SERVER) as stdin:
        run = harness.run(*arguments, status=status, stdin=stdin)
    assert cause in run.stderr and run.stdout == ""


def test_a_snapshot_has_no_other_moment():
    harness.run("report", MEMLOG, "--json", "peak.json")
    for moment in ["end", "peak", "1s"]:
        assert "--at" in harness.run("report", "peak.json", "--at", moment, status=2).stderr


def test_objects_past_the_memory_cap_are_uncertain_and_not_lost():
    log = "".join(f"malloc: {16 * i:#x}, bytes: 8\n 0x1\n" for i in range(1, 100001))
    run = report(log, "--max-memory", "2M")
    assert total(run, certain=None) == (800000, 100000)
    assert total(run, certain=False)[1] > 0
