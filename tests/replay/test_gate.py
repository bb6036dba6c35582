# SPDX-License-Identifier: GPL-2.0
"""The gate's exit statuses, and the differences and merges that it can rest on."""
from pathlib import Path

import pytest

from support import harness, leaks, profiles
from support.profiles import HEAP, frame, row, write

ANY, OVER_100, GROWING = ["--fail-over", 0], ["--fail-over", 100], ["--fail-on", "growing"]
SCANNED = {"traits": [*HEAP, "scans"]}

CASES = {
    "no gate": (0, [], [row("a", 999)], {"incomplete": True}),
    "clean": (0, ANY, [], {}),
    "at the limit": (0, OVER_100, [row("a", 60), row("b", 40)], {}),
    "over the limit": (23, OVER_100, [row("a", 60), row("b", 41)], {}),
    "an object of no bytes": (23, ANY, [row("a", 0)], {}),
    "no sizes": (23, ANY, [row("a", 0, 3)], {"traits": ["counts"]}),
    "a size with no sizes": (2, OVER_100, [row("a", 0, 3)], {"traits": ["counts"]}),
    "sums that would wrap": (23, OVER_100, [row(name, str(2 ** 62)) for name in "abcd"], {}),
    "spaces apart": (0, OVER_100, [row("a", 90, space="slab"), row("a", 90, space="pages")], {}),
    "a later space": (23, OVER_100, [row("a", 900, space="slab", doubt="loss"),
                                     row("a", 101, space="pages")], {}),
    "fail-on alone": (23, ["--fail-on", "retained"], [row("a", 1)], {}),
    "a weaker verdict": (0, GROWING, [row("a", 999)], {}),
    "the verdict": (23, GROWING, [row("a", 1, verdict="growing")], {}),
    "a stronger verdict": (23, GROWING, [row("a", 1, verdict="unreachable")], SCANNED),
    "growing but reachable": (0, ["--fail-on", "unreachable"], [row("a", 1, verdict="growing")],
                              SCANNED),
    "no scan": (2, ["--fail-on", "unreachable"], [row("a", 1)], {}),
    "verdicts that were not shown": (23, GROWING, [row("a", 1, verdict="growing")],
                                     {"traits": ["sizes", "times", "stats"]}),
    "no verdicts": (2, GROWING, [row("a", 1, verdict=None)], {"traits": ["sizes"]}),
    "doubt could tip it": (24, OVER_100, [row("a", 60), row("b", 41, doubt="loss")], {}),
    "doubt could not": (0, OVER_100, [row("a", 60), row("b", 40, doubt="unseen")], {}),
    "doubt never judged": (24, GROWING, [row("a", 1, doubt="loss", verdict=None)], {}),
    "never judged": (24, GROWING, [row("a", 1, verdict=None)], {}),
    "grew until idle": (24, GROWING, [row("a", 1, evidence={"open": "idle"})], {}),
    "grows in no stack": (24, GROWING, [row("a", 1)], {"untraced_growth": {"bytes": 1 << 24}}),
    "not all was scanned": (24, ["--fail-on", "unreachable"], [row("a", 1)],
                            {**SCANNED, "unscanned": True}),
    "which a gate on growth can bear": (0, GROWING, [row("a", 1)], {**SCANNED, "unscanned": True}),
    "too short for growth": (24, GROWING, [row("a", 1, evidence={"too_short": True})], {}),
    "long enough for a scan": (0, ["--fail-on", "unreachable"],
                               [row("a", 1, evidence={"too_short": True})], SCANNED),
    "reachable growth": (0, ["--fail-on", "unreachable", *OVER_100],
                         [row("a", 999, 9, verdict="unreachable",
                              evidence={"reachable": {"bytes": 899, "objects": 8}})],
                         {**SCANNED, "difference": True}),
    "lost allocations": (24, OVER_100, [], {"counts": {"lost_allocations": 1}}),
    "lost frees alone": (0, OVER_100, [], {"counts": {"lost_frees": 1}}),
    "leaks despite loss": (23, ANY, [row("a", 1)], {"counts": {"lost_allocations": 1}}),
    "incomplete": (24, ANY, [], {"incomplete": True}),
    "saw nothing": (24, ANY, [], {"counts": {"allocations": 0}}),
    "saw only frees": (0, ANY, [], {"counts": {"allocations": 0, "frees": 1}}),
    "saw only the system's frees": (24, ANY, [], {"counts": {"allocations": 0, "frees": 1},
                                                  "traits": [*HEAP, "stats"]}),
    "doubt hides the scan": (24, ["--fail-on", "unreachable"], [row("a", 1, doubt="loss")],
                             SCANNED),
}


@pytest.mark.parametrize("case", CASES)
def test_status(case):
    status, options, rows, snapshot = CASES[case]
    result = harness.run("report", write("in.json", rows, **snapshot), *options, status=status)
    assert bool(result.stderr) == bool(status)


def test_a_capture_whose_leaks_are_all_suppressed_is_clean():
    Path("in").write_text("main;keep 100\n")
    Path("s").write_text("leak:keep\n")
    harness.run("report", "in", *ANY, status=23)
    harness.run("report", "in", *ANY, "--suppress", "s")
    harness.run("report", "in", "--baseline", "in", "--suppress", "s")


def test_a_past_moment_has_no_verdict_for_a_gate_to_hold_on():
    recording = harness.FIXTURES / "version-1/planted.rec"
    assert "under a second" in harness.run("report", recording, *GROWING, status=24).stderr
    harness.run("report", recording.with_suffix(".json"), *GROWING, status=23)
    assert "only totals" in harness.run("report", recording, *GROWING, "--at", "peak",
                                        status=2).stderr
    harness.run("report", recording, "--at", "peak", "--json", "peak.json")
    harness.run("report", "peak.json", *GROWING, status=24)


def test_a_gate_on_unreachable_names_both_scans():
    said = harness.run("report", write("in.json", []), "--fail-on", "unreachable", status=2).stderr
    assert "heap --scan" in said and "kmemleak --scan" in said


def test_a_gate_that_holds_on_samples_says_so():
    write("in.json", [], origin={"sample_interval": 1 << 19})
    assert "up to 1.5 MB" in harness.run("report", "in.json", *ANY).stderr


@pytest.mark.parametrize("replacing, hidden", [(0, "8.0 MB"), (100, "12.0 MB")])
def test_a_sampled_gate_on_growth_names_the_leak_that_could_hide(replacing, hidden):
    cache = row("put", 12 << 20, verdict="retained", evidence={"replacing_percent": replacing})
    write("in.json", [cache], origin={"sample_interval": 1 << 19})
    assert f"up to {hidden}" in harness.run("report", "in.json", "--fail-on", "growing").stderr


def test_a_baseline_excuses_old_leaks_but_a_mended_one_pays_for_nothing():
    write("old.json", [row("known", 1000), row("mended", 500)])
    write("new.json", [row("known", 1000), row("fresh", 200)])
    harness.run("report", "old.json", "--baseline", "old.json")
    harness.run("report", "new.json", "--baseline", "old.json", "--fail-over", 200)
    text = harness.run("report", "new.json", "--baseline", "old.json", "--json", "next.json",
                       status=23).stdout
    assert leaks.total(text) == (1200, 2)
    assert [leak.bytes for leak in leaks.parse(leaks.since_baseline(text))] == [200, -500]
    harness.run("report", "new.json", "--baseline", "next.json")


def test_a_baseline_does_not_hide_missing_evidence():
    write("old.json", [row("known", 1000), row("maybe", 70, doubt="loss")])
    for status, rows, snapshot in [(24, [], {"counts": {"allocations": 0}}),
                                   (24, [], {"counts": {"lost_allocations": 1}}),
                                   (24, [row("new", 1, doubt="loss")], {}),
                                   (0, [row("maybe", 70)], {}), (23, [row("maybe", 71)], {})]:
        harness.run("report", write("new.json", rows, **snapshot), "--baseline", "old.json",
                    status=status)


def test_a_baseline_that_cannot_serve_is_refused():
    write("new.json", [row("a", 1)])
    write("counts.json", [row("a", 0)], traits=["counts"])
    write("slab.json", [row("a", 1, space="slab")])
    Path("log").write_text("malloc: 0x10, bytes: 4\n 0x1 : f+0x1/0x2 [/a]\n")
    for name, status, words in [("none", 1, "--json"), ("counts.json", 2, "no sizes"),
                                ("log", 2, "log of events"), ("slab.json", 2, "another kind")]:
        assert words in harness.run("report", "new.json", "--baseline", name, status=status).stderr


def changes(before, after):
    text = harness.run("diff", write("a.json", before), write("b.json", after)).stdout
    return [(leak.bytes, leak.frames[0]) for leak in leaks.parse(text)]


def at(function, offset, build, base=0, **more):
    return frame(function, offset=offset, address=base and base + offset, build_id=build,
                 displacement=offset % 0x100, **more)


def test_a_difference_is_signed_and_ranked_by_growth():
    write("a.json", [row("same", 9), row("gone", 50, 5), row("grew", 1000, 10)])
    write("b.json", [row("same", 9), row("new", 70, 7), row("grew", 1010, 11)])
    text = harness.run("diff", "a.json", "b.json", "--flame-graph", "d").stdout
    assert [(leak.bytes, leak.objects) for leak in leaks.parse(text)] == [
        (70, 7), (10, 1), (-50, -5)]
    assert "Change of +70 bytes" in text and "SUMMARY: +30 bytes in +3 objects" in text
    assert Path("d.folded").read_text() == "gone 50 0\ngrew 1000 1010\nnew 0 70\nsame 9 9\n"
    assert harness.run("diff", "a.json", "a.json").stdout == "Nothing changed.\n"


def test_one_build_is_compared_by_call_site_across_restarts():
    before = [row([at("f", 0x110, "aa", 0x5000)], 100), row([at(None, 0x300, "aa", 0x5000)], 7)]
    after = [row([at("f", 0x120, "aa", 0x9000)], 100), row([at(None, 0x300, "aa", 0x9000)], 7)]
    assert [size for size, _ in changes(before, after)] == [100, -100]


def test_a_rebuild_is_compared_by_function():
    before = [row([at("f.isra.0", 0x110, "aa", file="a.c", line=5), at(None, 0x300, "aa")], 100),
              row([at("g::h0123456789abcdef", 0x410, "aa")], 5),
              row([at("in", 0x510, "aa", file="a.c"), at("out", 0x610, "aa", file="a.c")], 3)]
    after = [row([at("f", 0x220, "bb", file="a.c", line=9), at(None, 0x380, "bb")], 130),
             row([at("g::hfedcba9876543210", 0x420, "bb")], 5),
             row([at("out", 0x620, "bb", file="a.c", inlined=["in"])], 3)]
    assert changes(before, after) == [(30, "f+0x20 (/usr/bin/app) at a.c:9")]


def test_dots_in_a_name_are_no_suffix():
    assert len(changes([row("app.coldStart", 5), row("a.part.X", 6)],
                       [row("app.coldStop", 5), row("a.part.Y", 6)])) == 4


def test_call_sites_that_were_added_up_name_no_single_line():
    after = [row([at("f", offset, "bb", file="a.c", line=offset)], 10) for offset in (1, 2)]
    assert changes([row([at("f", 3, "aa")], 5)], after) == [(15, "f (/usr/bin/app) at a.c")]


def test_debug_info_on_one_side_changes_nothing():
    assert changes([row([frame("f")], 5)], [row([frame("f", file="a.c", inlined=["g"])], 5)]) == []


def test_a_snapshot_matches_folded_text_of_ours_and_of_others():
    write("a.json", [row([frame("malloc", "/lib/libc.so.6"), at("f", 1, "aa", inlined=["g"]),
                          at(None, 0x300, "aa"), frame(None, None, address=0x7f001234)], 64)])
    harness.run("report", "a.json", "--flame-graph", "ours")
    assert harness.run("diff", "ours.folded", "a.json").stdout == "Nothing changed.\n"
    Path("theirs").write_text("0x7e555234;app+0x300;f 60\n")
    assert leaks.total(harness.run("diff", "theirs", "a.json").stdout) == (4, 0)


def test_hosts_add_up_and_keep_their_doubts_and_losses():
    def host(number, **more):
        rate = {"per_hour": {"bytes": 1024, "objects": 1}}
        return write(f"{number}.json", [
            row([at("f", 0x100 + number, f"b{number}")], 10, verdict="growing", evidence=rate,
                comms=[{"comm": "w", "bytes": 10, "objects": 1}]),
            row("g", 1, doubt="loss" if number else "none")], **more)

    text = harness.run("report", host(0), host(1), host(2, counts={"lost_frees": 5}),
                       "--comm").stdout
    first = leaks.parse(text)[0]
    assert (first.bytes, first.notes["comms"]) == (30, "w(30/3)")
    assert first.notes["verdict"].startswith("growing, 3.0 KB an hour")
    assert leaks.total(text, "g") == (1, 1) and leaks.total(text, "g", False) == (2, 2)
    assert "5 free events" in text


def test_the_changes_of_many_stacks_add_up():
    before, after = profiles.crowd(2000, seed=1), profiles.crowd(2000, seed=2)
    planted = sum(item["bytes"] for item in after) - sum(item["bytes"] for item in before)
    assert sum(size for size, _ in changes(before, after)) == planted
