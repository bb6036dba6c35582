"""The brief style."""
import os
import pty
import re
from pathlib import Path

import pytest

from support import harness, profiles
from support.profiles import HEAP, SECOND, frame, row, step, write

LIBC = "/usr/lib/x86_64-linux-gnu/libc.so.6"
START = [frame("main", file="main.c", line=3), frame("__libc_start_main", LIBC), "_start"]
VECTOR = ["operator new(unsigned long)", "std::_Vector_base<int, A<int> >::_M_allocate(long)",
          "void std::vector<int, A<int> >::_M_realloc_insert<int>(int&&)",
          "std::vector<int, A<int> >::push_back(int&&)"]
LOST = row(["malloc", frame("lose_block", file="/src/planted.c", line=50), *START], 384000, 8000,
           verdict="unreachable")
GROWING = row([*VECTOR, frame("log_in(int)", file="server.cc", line=22), *START], 3 << 19,
              verdict="growing", held_by="sessions (server)", path=[step("log_in(int)", 2000)],
              evidence={"per_hour": {"bytes": 3600 * 96256, "objects": 1}, "span_ns": 16 * SECOND})
KEPT = [row("fill_cache < main", 3 << 20), row("load < main", 1 << 20)]


def brief(rows, *options, status=0, **snapshot):
    snapshot = {"traits": [*HEAP, "scans"], "time_ns": str(16 * SECOND),
                "origin": {"target": "./server"}, **snapshot}
    return harness.run("report", write("in.json", rows, **snapshot), "--style", "brief", *options,
                       status=status).stdout


def test_findings_open_with_the_users_line():
    assert brief([*KEPT, GROWING, LOST]) == (
        "2 findings in ./server, watched for 16.0 s\n"
        "\n"
        "unreachable  375.0 KB in 8,000 objects  lose_block  planted.c:50\n"
        "    no pointer leads to them\n"
        "    lose_block < main\n"
        "\n"
        "growing  1.5 MB, 94.0 KB a second  log_in(int)  server.cc:22\n"
        "    held by sessions (server) > log_in x2000\n"
        "    [3 frames of std::] < log_in < main\n"
        "\n"
        "4.0 MB more is live in 2 stacks, with no sign of a leak; --style leak lists them.\n")


def test_a_failed_gate_shows_just_what_failed_it():
    text = brief([*KEPT, GROWING, LOST], "--fail-on", "unreachable", status=23)
    assert text.startswith("1 finding in ./server, watched for 16.0 s; the gate failed\n")
    assert "log_in" not in text and "no sign" not in text
    text = brief(KEPT, "--fail-over", "1M", status=23)
    assert "\nlive  3.0 MB in 1 object  fill_cache" in text and "leak" not in text.lower()


def test_a_gate_that_passes_takes_three_lines_and_one_that_cannot_says_why():
    lines = brief(profiles.crowd(500), "--fail-on", "unreachable").splitlines()
    assert len(lines) == 3 and lines[0].endswith("; the gate passed")
    text = brief([row("a", 9, doubt="loss")], "--fail-over", 0, status=24)
    assert "the gate cannot be settled" in text and "may have been freed: they were live" in text


def test_a_baseline_shows_only_what_is_new():
    write("old.json", KEPT)
    text = brief([*KEPT, row("fresh", 64)], "--baseline", "old.json", status=23)
    assert "since the baseline" in text and "\ngrew  +64 B in 1 object  fresh" in text
    assert "fill_cache" not in text


@pytest.mark.parametrize("traits, words", [(HEAP, "--scan tells"), (["sizes"], "cannot tell")])
def test_what_is_merely_live_is_shown_and_not_called_a_leak(traits, words):
    text = brief(KEPT, traits=traits)
    assert text.startswith("What is still live") and "\nlive  3.0 MB" in text and words in text


def test_what_running_processes_hold_comes_before_what_ended_ones_left():
    left = row("backend", 900, ended={"bytes": 900, "objects": 1}, ended_processes=40)
    assert re.findall(r"^live .*  (\w+)  app", brief([left, row("postmaster", 9)]), re.M) == [
        "postmaster", "backend"]


def test_a_process_that_grows_gets_no_all_clear():
    text = brief(KEPT, "--fail-on", "growing", memory={"stacks": 19 << 20})
    assert "resident size grew by 19.0 MB" in text.splitlines()[0] and "no sign" not in text
    assert "thread stacks" in text


def test_missing_evidence_gets_no_all_clear():
    text = brief([GROWING, *KEPT], incomplete=True, warnings=[{"text": "cannot trace ./a\n  b"}])
    assert text.splitlines()[0].endswith("; evidence is missing") and "no sign" not in text
    assert text.endswith("leaks may be missing\n    cannot trace ./a\n")


def test_a_scan_that_may_have_failed_clears_nothing():
    assert "none of it unreachable" in brief(KEPT)
    assert "unreachable" not in brief(KEPT, incomplete=True)


def test_a_scan_that_left_a_process_out_is_not_advised_again():
    text = brief(KEPT, unscanned=True)
    assert "The scan left some of it out" in text and "--scan tells" not in text


def test_stacks_of_one_line_are_one_finding_and_a_lost_root_precedes_its_parts():
    def lost(name, line, size, caller="main", **more):
        return row([frame(name, file="a.c", line=line), caller], size, verdict="unreachable",
                   **more)

    part = lost("part", 3, 900, evidence={"indirect": {"bytes": 900, "objects": 1}})
    text = brief([lost("f", 1, 30), lost("f", 1, 40, "g"), lost("f", 2, 50), part])
    assert re.findall(r"unreachable  (\d+) B .*a.c:(\d)", text) == [
        ("70", "1"), ("50", "2"), ("900", "3")]
    assert "2 stacks, such as f < g\n" in text


def test_what_the_kernel_can_reclaim_is_no_finding():
    rows = [{**GROWING, **row("d_alloc", 9 << 20, verdict="growing", space="slab"),
             "cache": "dentry", "reclaimable": True},
            row("probe", 64, space="slab", verdict="growing", cache="kmalloc-64")]
    assert re.findall("cache: (.*)", brief(rows)) == ["kmalloc-64, unreclaimable"]
    assert "9.0 MB more is live" in brief(rows) and "finding" not in brief(rows[:1])


def test_a_kernel_gate_that_passes_sums_up_all_spaces_in_one_line():
    rows = [row("module_alloc", 8192, space="vmalloc", verdict="growing"),
            row("probe", 64, space="slab"), row("fill_ring", 4096, space="pages")]
    text = brief(rows, "--fail-on", "unreachable")
    assert text.startswith("No findings") and text.splitlines()[2:] == [
        "Still live: slab 64 B, pages 4.0 KB, vmalloc 8.0 KB; --style leak lists it."]


def test_a_finding_with_no_line_says_how_to_get_one():
    assert "give --debug-dir" in brief([row([frame("probe", "[mydrv]")], 64, space="slab")])
    assert "lines in app, build it with -g" in brief(KEPT)


def test_many_findings_fit_one_screen_and_no_line_is_too_wide():
    rows = [{**item, "verdicts": ["growing"]} for item in profiles.crowd(2000)]
    text = brief(rows)
    assert len(text.splitlines()) <= 40 and re.search(r"in \d+ more findings; --top \d+", text)
    wide = row([frame("名" * 300, file="registry.cc", line=4812), *["walk"] * 30, *"abcdef" * 9], 9)
    texts = [text, brief([wide]), harness.run("report", profiles.hostile("h.json"), "--style",
                                              "brief", "--top", 20).stdout]
    assert max(len(line) + line.count("名") for line in "".join(texts).splitlines()) <= 160
    assert "...  registry.cc:4812\n" in texts[1] and " < walk x30 < a < b" in texts[1]


def test_it_is_the_default_on_a_terminal_alone():
    def on_terminal(path, *options):
        ours, theirs = pty.openpty()
        harness.run("report", path, *options, stdout=theirs, env={"TERM": "dumb"})
        os.write(theirs, b"\n")
        with open(ours, "rb", buffering=0) as screen, open(theirs, "wb"):
            return screen.readline().decode()

    write("in.json", [LOST])
    write("alloc.json", [row("a", 1, space="custom")], traits=[*HEAP, "stats"],
          origin={"wall_offset_ns": "0"})
    assert on_terminal("in.json").startswith("1 finding")
    assert on_terminal("in.json", "--style", "leak").startswith("LEAKED BYTES")
    assert on_terminal("in.json", "--by", "owner").startswith("net retained")
    assert on_terminal("alloc.json").startswith("KMEMLEAK STATS")
    on_terminal("in.json", "-o", "out")
    assert Path("out").read_text() == harness.run("report", "in.json").stdout
    assert Path("out").read_text().startswith("LEAKED BYTES")
