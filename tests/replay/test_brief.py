# SPDX-License-Identifier: GPL-2.0
"""The brief style."""
import os
import pty
import re
import subprocess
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
        "    lose_block  planted.c:50\n"
        "    main        main.c:3\n"
        "\n"
        "growing  1.5 MB, 94.0 KB a second  log_in(int)  server.cc:22\n"
        "    held by sessions (server) > log_in x2000\n"
        "    log_in  server.cc:22  calls std::vector<>::push_back\n"
        "    main    main.c:3\n"
        "\n"
        "4.0 MB more is live in 2 stacks, with no sign of a leak; --style leak lists them.\n")


def test_a_failed_gate_shows_just_what_failed_it():
    text = brief([*KEPT, GROWING, LOST], "--fail-on", "unreachable", status=23)
    assert text.startswith("1 finding in ./server, watched for 16.0 s; the gate failed\n")
    assert "log_in" not in text and "no sign" not in text
    text = brief(KEPT, "--fail-over", "1M", status=23)
    assert "\nlive  3.0 MB in 1 object  fill_cache" in text and "leak" not in text.lower()


def test_a_gate_that_passes_takes_two_lines_and_one_that_cannot_says_why():
    lines = brief(profiles.crowd(500), "--fail-on", "unreachable").splitlines()
    assert len(lines) == 2 and lines[0].endswith("; the gate passed")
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
    text = brief([left, row("postmaster", 9)], traits=HEAP)
    assert re.findall(r"^live .*  (\w+)  app", text, re.M) == ["postmaster", "backend"]


def test_a_process_that_grows_gets_no_all_clear():
    text = brief(KEPT, "--fail-on", "growing", memory={"stacks": 19 << 20})
    assert "resident size grew by 19.0 MB" in text.splitlines()[0] and "no sign" not in text
    assert "thread stacks" in text


def test_missing_evidence_gets_no_all_clear():
    text = brief([GROWING, *KEPT], incomplete=True, warnings=[{"text": "cannot trace ./a\n  b"}])
    assert text.splitlines()[0].endswith("; evidence is missing") and "no sign" not in text
    assert text.endswith("leaks may be missing\n    cannot trace ./a\n")


def test_a_scan_that_may_have_failed_clears_nothing():
    assert "nothing unreachable" in brief(KEPT)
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
    assert re.search(r"\|- g +app +40 B in 1 object\n +`- main +app +30 B in 1 object\n", text)


def test_what_the_kernel_can_reclaim_is_no_finding():
    rows = [{**GROWING, **row("d_alloc", 9 << 20, verdict="growing", space="slab"),
             "cache": "dentry", "reclaimable": True},
            row("probe", 64, space="slab", verdict="growing", cache="kmalloc-64")]
    assert re.findall("cache: (.*)", brief(rows)) == ["kmalloc-64, unreclaimable"]
    assert "9.0 MB more is live" in brief(rows) and brief(rows[:1]).startswith("No findings")


def test_what_a_healthy_kernel_gains_in_a_few_seconds_is_only_live():
    def screen(function, size, seconds, *options, status=0, target="the whole system", **more):
        evidence = {**GROWING["evidence"], "span_ns": seconds * SECOND}
        rows = [row(function, size, space="slab", verdict="growing", evidence=evidence, **more)]
        return brief(rows, *options, status=status, traits=HEAP, origin={"target": target})

    for text in [screen("probe", 288, 2),
                 screen("d_alloc", 1 << 20, 2, cache="dentry", reclaimable=True),
                 screen("security_inode_alloc < ext4_mkdir", 1 << 20, 2, cache="lsm_inode_cache")]:
        assert text.startswith("What is still live") and "\nlive  " in text
    for text in [screen("probe", 4096, 2), screen("probe", 288, 10),
                 screen("probe", 288, 2, target="./test.sh"),
                 screen("probe", 288, 2, "--only", "probe"),
                 screen("probe", 288, 2, "--fail-on", "growing", status=23)]:
        assert text.startswith("1 finding") and "\ngrowing  " in text


def test_a_kernel_gate_that_passes_sums_up_all_spaces_in_one_line():
    rows = [row("module_alloc", 8192, space="vmalloc", verdict="growing"),
            row("probe", 64, space="slab"), row("fill_ring", 4096, space="pages")]
    text = brief(rows, "--fail-on", "unreachable")
    assert text.startswith("No findings") and text.splitlines()[1:] == [
        "Still live: slab 64 B, pages 4.0 KB, vmalloc 8.0 KB; --style leak lists it."]


def test_a_finding_with_no_line_says_how_to_get_one():
    probe = row([frame("probe", "[mydrv]")], 64, space="slab")
    assert "give --debug-dir" in brief([probe], traits=HEAP)
    assert "lines in app, build it with -g" in brief(KEPT, traits=HEAP)


def test_many_findings_fit_one_screen_and_no_line_is_too_wide():
    rows = [{**item, "verdicts": ["growing"]} for item in profiles.crowd(2000)]
    text = brief(rows)
    assert len(text.splitlines()) <= 40 and re.search(r"in \d+ more findings; --top \d+", text)
    wide = row([frame("名" * 300, file="registry.cc", line=4812), *["walk"] * 30, *"abcdef" * 9], 9)
    texts = [text, brief([wide], traits=HEAP),
             harness.run("report", profiles.hostile("h.json"), "--style", "brief",
                         "--top", 20).stdout]
    assert max(len(line) + line.count("名") for line in "".join(texts).splitlines()) <= 160
    assert "...  registry.cc:4812\n" in texts[1] and re.search(r"walk .* recursive\n +a ", texts[1])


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


def at(*places):
    """Makes frames of "function:line", all in one file."""
    return [frame(name, file="/src/a.c", line=int(line))
            for name, line in (place.split(":") for place in " ".join(places).split())]


def lost(stack, size, objects=1, **more):
    return row(at(stack) if isinstance(stack, str) else stack, size, objects,
               verdict="unreachable", **more)


def part_of(head, stack, size, objects=1):
    tally = {"bytes": size, "objects": objects}
    return lost(stack, size, objects, evidence={"indirect": tally}, held=tally,
                path=[step(at(head))])


def grows(stack, size, root, *path):
    return row(at(stack), size, verdict="growing", held_by=root,
               held={"bytes": size, "objects": 1}, path=[step(at(one)) for one in (*path, stack)])


def test_a_clean_scan_takes_three_lines():
    ending = {"how": "exit", "code": 0, "pid": 7, "name": "server"}
    assert brief(KEPT, endings=[ending]) == (
        "No findings in ./server, watched for 16.0 s\n"
        "server (pid 7) exited with status 0.\n"
        "The scan found nothing unreachable. 4.0 MB is live in 2 stacks, with no sign of a leak; "
        "--top 5 shows the largest.\n")
    assert "\nlive  3.0 MB" in brief(KEPT, "--top", 5)


def test_what_a_killed_target_held_is_shown_after_its_end():
    lines = brief(KEPT, endings=[{"how": "oom-kill", "code": 9, "pid": 7}]).splitlines()
    assert lines[1] == "the target (pid 7) was killed by the OOM killer (SIGKILL)."
    assert lines[3].startswith("live  3.0 MB")


def test_of_many_targets_those_that_ended_badly_are_named():
    endings = [{"how": "exit", "code": pid // 9, "pid": pid, "name": "w"} for pid in range(1, 10)]
    assert brief(KEPT, endings=endings).splitlines()[1:3] == [
        "w (pid 9) exited with status 1.", "8 more targets exited with status 0."]


@pytest.mark.parametrize("style", ["brief", "leak"])
@pytest.mark.parametrize("facts", [{"memory": {"before": 300 << 20}},
                                   {"origin": {"sample_interval": 1 << 19}}])
def test_nothing_is_left_is_said_only_if_every_block_was_traced(style, facts):
    assert "Nothing is left allocated." in brief([], "--style", style)
    text = brief([], "--style", style, **facts)
    assert "Nothing is left" not in text and "is still live." in text


@pytest.mark.parametrize("size, words", [(1 << 20, "too few samples to rule growth out"),
                                         (100 << 20, "no sign of growth")])
def test_a_few_samples_are_no_evidence_against_growth(size, words):
    text = brief([row("fill_cache < main", size, verdict="retained")], "--style", "leak",
                 origin={"sample_interval": 1 << 19}, traits=HEAP)
    assert f"verdict: retained, {words}" in text


def test_nothing_is_left_is_not_said_above_suppressed_blocks():
    Path("lines").write_text("leak:main\n")
    text = brief(KEPT, "--suppress", "lines")
    assert "Nothing is left" not in text and "All that is still live is suppressed." in text


def test_the_gate_speaks_of_one_object_and_the_page_says_that_it_failed():
    text = brief([lost("new:1 main:9", 8)], "--fail-on", "unreachable", "--html", "page.html",
                 "-o", "out.txt", status=23) + Path("out.txt").read_text()
    assert "8 bytes in 1 object (heap) that is unreachable" in text
    assert '"title":"Memory that was not freed; the gate failed"' in Path("page.html").read_text()


def test_a_process_has_its_part_of_every_stack_of_a_finding():
    load = "new:1 load:5 main:9"
    rows = [{**lost(load, 640), "processes": [profiles.process(7, "./a", 640)]},
            {**part_of(load, "field:2 main:9", 100),
             "processes": [profiles.process(7, "./a", 100)]}]
    assert "processes: 7 ./a (740 B)" in brief(rows)


def test_a_small_second_bug_shows_however_far_out_the_stacks_part():
    shared = " ".join(f"layer{depth}:{depth + 1}" for depth in range(40))
    rows = [lost(f"{shared} load:100 main:1", 1 << 30), lost(f"{shared} merge:200 main:2", 1)]
    text = brief(rows)
    assert re.search(r"layer39 +a.c:40 +through \d+ more frames\n +\|- load +a.c:100 +1.0 GB", text)
    assert re.search(r"`- merge +a.c:200 +1 B in 1 object", text)


def test_recursion_makes_no_branches_and_hides_no_function():
    rows = [lost("new:1 " + "value:2 array:3 " * depth + "main:9", 8) for depth in range(1, 30)]
    assert "|-" not in brief(rows)
    assert "faulty" in brief([lost("new:1 eval:2 faulty:3 eval:2 main:9", 8)])


def test_branches_that_do_not_fit_are_summed_up_and_top_shows_more():
    rows = [lost(f"new:1 caller{n}:{n + 2} main:1", 100 - n) for n in range(50)]
    text = brief(rows)
    more, size = re.search(r"`- (\d+) more places, with (.*) in", text).groups()
    assert text.count("|- caller") + int(more) == 50 and len(text.splitlines()) <= 40
    assert size == f"{sum(range(51, 51 + int(more))) / 1024:.1f} KB"
    assert brief(rows, "--top", 1).count("- caller") == 50


def test_a_deep_stack_keeps_its_test():
    layers = " ".join(f"layer{depth}:1" for depth in range(60))
    text = brief([lost(f"new{n}:1 {layers} test_{n}:5 main:{n + 1}", 9) for n in range(3)])
    assert len(re.findall(r"test_\d +a.c:5 +through", text)) == 3


def test_a_system_library_is_passed_for_the_users_line():
    def inside(name):
        return frame(name, "/usr/lib/x86_64-linux-gnu/libtls.so.3")

    rows = [lost([inside(f"part{n}"), inside("tls_new"), *at("serve:7 main:1")], 9 + n)
            for n in range(9)]
    text = brief(rows)
    assert text.startswith("1 finding") and "9 objects  serve  a.c:7\n" in text
    assert "allocated in part8 of libtls.so.3" in text and "a.c:7  calls tls_new" in text
    assert brief(rows, "--only", "libtls").startswith("9 findings")


def test_what_one_root_holds_is_one_finding_under_the_line_that_fills_it():
    table = "insert:1 main:9"
    rows = [grows(f"field{n}:{n + 10} main:9", 1000 + n, "sessions (app)", table) for n in range(8)]
    text = brief([*rows, grows(table, 64, "sessions (app)"),
                  grows("log:2 main:8", 5, "lines (app)")])
    assert re.findall(r"^growing  (\S+ \S+),.*  (\w+)  a.c", text, re.M) == [
        ("7.9 KB", "insert"), ("5 B", "log")]
    assert all(re.search(rf"- field{n} +a.c:{n + 10} ", text) for n in range(8))


def test_two_containers_on_one_stack_or_of_one_constructor_stay_apart():
    stack = "the stack of thread 7"
    assert brief([grows("map:1", 9, stack), grows("key:2", 9, stack, "map:1"),
                  grows("list:3", 9, stack)]).startswith("2 findings")
    assert brief([grows("new:1 f:2", 9, "a (app)"),
                  grows("new:1 g:3", 9, "b (app)")]).startswith("2 findings")


def test_the_parts_of_a_lost_structure_count_for_its_head():
    load, merge = "new:1 load:5 main:9", "new:1 merge:6 main:9"
    text = brief([lost(load, 10), lost(merge, 20),
                  *(part_of(load, f"field{n}:2 main:9", 100) for n in range(9))])
    assert text.startswith("1 finding") and "930 B in 11 objects  new  a.c:1" in text
    assert "no pointer leads to 2 of them, which hold the other 9" in text and "field" not in text
    assert re.search(r"\|- load +a.c:5 +910 B in 10 objects", text)


def test_a_lost_cycle_is_one_finding_that_shows_all_its_lines():
    node, other = "node:1 main:9", "other:3 main:8"
    text = brief([part_of(node, node, 50), part_of(node, "link:2 main:9", 9),
                  part_of(other, other, 7)])
    assert text.startswith("2 findings") and re.search(r"`- link +a.c:2 +9 B", text)


@pytest.mark.parametrize("status, doubt", [(23, "none"), (24, "loss")])
def test_the_gates_sentence_is_seen_once(status, doubt):
    command = ("report", write("in.json", [row("a", 9, doubt=doubt)]), "--style", "brief",
               "--fail-over", 0)
    together = harness.run(*command, status=status, stderr=subprocess.STDOUT).stdout
    assert together.count("and the limit is") == 1
    apart = harness.run(*command, "-o", "out", status=status).stderr
    assert apart.count("and the limit is") == Path("out").read_text().count("and the limit is") == 1


def test_whoever_calls_a_deep_constructor_from_another_file_is_shown():
    def stack(n):
        inside = [frame(f"inner{n}_{depth}", file="lib.c", line=depth + 1) for depth in range(12)]
        return [*inside, frame(f"bug{n}", file="user.c", line=7),
                *at(*(f"outer{depth}:1" for depth in range(12)), "main:1")]

    assert len(re.findall(r"bug\d +user.c:7", brief([lost(stack(n), 9) for n in range(4)]))) == 4
