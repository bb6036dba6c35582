# SPDX-License-Identifier: GPL-2.0
"""The screen of a census, the difference of two, and every other view of them."""
import gzip
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest

from support import harness, profiles
from support.browser import chromium
from support.census import LOST, UNKNOWN
from support.profiles import HOSTILE, SECOND, frame, row

MB = 1 << 20
SCHEMA = json.loads((harness.ROOT / "Documentation/snapshot.schema.json").read_text())
TRAITS = ("sizes", "counts", "scans", "verdicts", "holder_paths")
PARTS = {"in_use": 100 * MB, "free": 10 * MB, "overhead": 5 * MB, "stacks": 8192, "other": 0,
         "shared": 0, "files": 0}
FILES = ("--json", "out.json", "--html", "out.html", "--flame-graph", "out", "--pprof", "out.pb.gz",
         "--call-graph-file", "out.dot", "--junit", "out.xml")
GROWTH = ("--fail-on", "growing")
STOP = {"incomplete": True, "missing": ["stop"],
        "warnings": [{"text": "the process ran\n  give --max-pause 4s"}]}


def held(path, size, objects=1, *, verdict="retained", **more):
    """`path` starts at the root. A later step that starts with a capital is a type."""
    root, *steps = path.split(" > ") if isinstance(path, str) else path
    frames = [frame(name, "/srv/shop" if name[0].isupper() else None) for name in steps]
    if verdict == "retained":
        more["evidence"] = {"too_short": True}
    return row([*reversed(frames), frame(root, None)], size, objects, verdict=verdict, **more)


def lost(path, size, objects=1, **evidence):
    if " > " in path:
        evidence["indirect"] = {"bytes": size, "objects": objects}
    return held(f"{LOST} > {path}", size, objects, verdict="unreachable", evidence=evidence)


HELD = [held("sessions (shop) > blocks of 72 B", 7 * MB, 100000),
        held("sessions (shop) > blocks of 72 B > Session", 7 * MB, 100000),
        held("sessions (shop) > blocks of 72 B > Session > blocks of 312 B", 30 * MB, 100000),
        held("app (shop) > Order", 20 * MB, 50000),
        held("stdout (libc.so.6) > blocks of 4104 B", 4104)]
LEAKS = [lost("Request", MB, 10000), lost("Request > texts of 392 B", 3 * MB, 10000)]


def write(name, rows, *, parts=(), account=(), at=0, target="/srv/shop", **more):
    account = {"allocator": "glibc", "resident": {**PARTS, **dict(parts)}, "blocks": 370001,
               "bytes": 100 * MB, "allocated": 105 * MB, "estimated": False, "pid": 4711,
               **dict(account)}
    return profiles.write(
        name, rows, traits=TRAITS, counts={"allocations": 0}, time_ns=str(at * SECOND),
        origin={"tool": "census", "target": target}, **more,
        census={key: value for key, value in account.items() if value is not None})


def screen(rows, *options, status=0, **census):
    return harness.run("report", write("in.json", rows, **census), *options, status=status).stdout


def diff(before, after, *options, status=0, earlier=(), **later):
    return harness.run("diff", write("a.json", before, **dict(earlier)),
                       write("b.json", after, at=20, **later), *options, status=status).stdout


def gate(before, after, status, *options, earlier=(), **later):
    """A baseline and a difference must agree."""
    diff(before, after, *options, status=status, earlier=earlier, **later)
    return harness.run("report", "b.json", "--baseline", "a.json", *options, status=status)


def lines(text, word):
    return [line for line in text.splitlines() if line.startswith(word)]


def test_the_screen_has_the_account_the_lost_groups_and_the_holders():
    assert screen(HELD + LEAKS) == (
        "115.0 MB resident in /srv/shop (glibc)\n"
        "   100.0 MB  in use, in 370,001 blocks\n"
        "    10.0 MB  free, and kept by the allocator\n"
        "     5.0 MB  the allocator's overhead\n"
        "\n"
        "unreachable  4.0 MB in 10,000 Request, and the blocks that they point to\n"
        "       3.0 MB  10,000 texts of 392 B\n"
        "\n"
        "held  44.0 MB by sessions (shop)\n"
        "      37.0 MB  100,000 Session, which hold 30.0 MB in blocks of 312 B\n"
        "       7.0 MB  100,000 blocks of 72 B\n"
        "\n"
        "held  20.0 MB by app (shop)\n"
        "      20.0 MB  50,000 Order\n"
        "\n"
        "The rest: 4.0 KB under 1 other root; --top 3 shows more.\n"
        "\n"
        "For the stacks of what is still growing or being lost: "
        "perf-prof heap -p 4711 --sample 512K\n")


def test_the_screen_is_the_default_in_a_file_too():
    screen(HELD, "-o", "out.txt")
    assert Path("out.txt").read_text() == screen(HELD)


def test_top_chooses_how_many_groups_and_roots_are_shown():
    rows = [*HELD, *LEAKS, lost("Reply", 100)]
    text = screen(rows, "--top", 1)
    assert len(lines(text, "held")) == len(lines(text, "unreachable")) == 1
    assert "100 B in 1 other lost group, 20.0 MB under 2 other roots" in text
    text = screen(rows, "--top", 3)
    assert "       4.0 KB  1 block of 4104 B\n" in text and "The rest" not in text


def test_a_crowd_of_roots_and_lost_groups_fits_one_screen():
    rows = [item for i in range(50) for j in range(9)
            for item in (held(f"root{i} (shop) > Type{j}", MB),
                         lost(f"Head{i} > Type{j}", MB))]
    assert len(screen(rows).splitlines()) <= 50


def test_a_lost_list_is_counted_by_its_head():
    rows = [lost("blocks of 32 B", 3200, 100, indirect={"bytes": 3168, "objects": 99})]
    assert ("unreachable  3.1 KB in 1 block of 32 B, and the blocks that it points to\n"
            "       3.1 KB  99 blocks of 32 B\n") in screen(rows)


@pytest.mark.parametrize("rows", [HELD, []])
def test_a_clean_and_exact_census_says_so(rows):
    text = screen(rows, "--fail-on", "unreachable")
    assert "\nNothing is unreachable.\n" in text and "the gate passed" in text
    assert "perf-prof diff" in text


@pytest.mark.parametrize("style", ["brief", "leak"])
def test_missing_evidence_is_told_in_full_and_is_no_all_clear(style):
    rows = [*HELD, held(f"{UNKNOWN} > Request", MB, 9, verdict=None)]
    text = screen(rows, "--style", style, "--fail-on", "unreachable", status=24, **STOP)
    assert "NOTE: the process ran\n      give --max-pause 4s\n" in text
    assert "Nothing" not in text and not lines(text, "unreachable")
    assert "1.0 MB in 9 blocks with no known holder" in text or style == "leak"


def test_a_long_warning_is_wrapped_and_not_cut():
    words = " ".join(f"word{i}" for i in range(100))
    text = screen(HELD, **{**STOP, "warnings": [{"text": words}]})
    assert words in " ".join(text.split()) and max(map(len, text.splitlines())) <= 110


def test_blocks_with_an_excuse_are_only_perhaps_lost():
    rows = [*HELD, lost("Connection", 640, 10, excuse="kernel")]
    text = screen(rows, "--fail-on", "unreachable", status=24)
    assert "perhaps lost  640 B in 10 Connection\n    the kernel may point to them" in text
    assert not lines(text, "unreachable") and "Nothing" not in text
    assert "verdict: unreachable" not in screen(rows, "--style", "leak")


@pytest.mark.parametrize("allocator", [{"allocator": None},
                                       {"allocator": "tcmalloc", "other_allocator": True}])
def test_an_unknown_allocator_has_nothing_free_and_fails_no_gate(allocator):
    text = screen(HELD, "--fail-over", "1M", status=24, parts={"free": 900 * MB},
                  account={**allocator, "estimated": True}, incomplete=True, missing=["records"])
    assert "blocks (an estimate)" in text and "905.0 MB  the rest of the heap" in text
    assert "free" not in text and "Nothing" not in text and "--mmap" not in text


def test_a_core_is_not_resident_and_has_no_pid():
    text = screen(HELD, account={"core": True, "pid": None})
    assert "written in the core of /srv/shop" in text and "resident" not in text
    assert "heap -p PID " in text


@pytest.mark.parametrize("allocator, part, advice", [
    ("glibc", "free", "is free. malloc_trim(0)"), ("jemalloc", "free", "is free. A purge"),
    ("glibc", "other", "--mmap"), ("glibc", "stacks", "never joined")])
def test_the_advice_fits_the_largest_part(allocator, part, advice):
    assert advice in screen(HELD, parts={part: 900 * MB}, account={"allocator": allocator})
    assert advice not in screen(HELD, account={"allocator": allocator})


def test_an_interpreter_leads_with_types_over_all_roots():
    text = screen([*HELD, held("app (shop) > blocks of 312 B", MB, 5)],
                  account={"interpreter": True})
    assert "sizes:\n      31.0 MB  100,005 blocks of 312 B\n" in text.partition("\nheld")[0]


def test_a_sample_has_types_and_no_holders():
    text = screen([held(f"{UNKNOWN} > Session", MB, 70, verdict=None)], incomplete=True,
                  missing=["room"])
    assert "sizes:\n       1.0 MB  70 Session\n" in text and "did not fit" in text
    assert not lines(text, "held") and "Nothing" not in text


def test_the_sentence_of_the_gate_is_said_once():
    run = harness.run("report", write("in.json", HELD + LEAKS), "--fail-on", "unreachable",
                      status=23)
    assert (run.stdout + run.stderr).count("the limit is") == 1 and "gate failed" in run.stdout


def test_the_list_of_rows_has_words_that_fit():
    text = screen(HELD + LEAKS, "--style", "leak")
    assert ("Held: 20971520 bytes in 50000 objects on this path:\n"
            "    verdict: retained, a pointer leads to them\n"
            "    Order (/srv/shop)\n    app (shop)\n") in text
    assert len(lines(text, "Leak of")) == 2 and not re.search("allocat|watched", text)


@pytest.mark.parametrize("options", [(), ("--style", "leak"), ("--html", "-"), ("--json", "-"),
                                     ("in.json",)])
def test_a_text_sample_is_shown(options):
    rows = [held("names (shop) > texts of 40 B", MB, 9, text_sample="user-with-a-name")]
    assert "user-with-a-name" in screen(rows, *options)


def test_a_file_with_a_text_sample_is_private():
    screen([held("names (shop) > texts of 40 B", MB, text_sample="a-password")], *FILES)
    assert {path.stat().st_mode & 0o77 for path in Path().glob("out.*")} == {0}


GROWN = [*HELD, held("sessions (shop) > ... > Session", 2 * MB, 500)]
MOVED = [held("sessions (shop) > large blocks > blocks of 88 B", 7 * MB, 100001),
         held("sessions (shop) > large blocks > Session", 7 * MB, 100000),
         held("sessions (shop) > ... > blocks of 312 B", 30 * MB, 100000), *HELD[3:]]


def test_a_difference_names_the_holder_that_grew_first():
    after = [*MOVED, GROWN[-1], *LEAKS, lost("Reply", 20480, 40)]
    assert diff(HELD + LEAKS, after, parts={"in_use": 102 * MB}, account={"blocks": 370542}) == (
        "What changed in /srv/shop (glibc), over 20.0 s\n"
        "\n"
        "grew  +2.0 MB, 102.4 KB a second  sessions (shop), from 44.0 MB to 46.0 MB\n"
        "      +7.0 MB  +100,001 blocks of 88 B\n"
        "      +2.0 MB  +500 Session\n"
        "      -7.0 MB  -100,000 blocks of 72 B\n"
        "\n"
        "unreachable  +20.0 KB, 1.0 KB a second, in Reply and what they point to\n"
        "     +20.0 KB  +40 Reply\n"
        "\n"
        "+2.0 MB resident in all\n"
        "    +2.0 MB  in use, in +541 blocks\n"
        "\n"
        "For the stacks of what is still growing or being lost: "
        "perf-prof heap -p 4711 --sample 512K\n")


def test_a_root_that_shrank_follows_those_that_grew():
    text = diff(HELD, GROWN[:3] + GROWN[4:])
    assert re.search(r"^grew .*sessions.*^shrank  -20.0 MB  app", text, re.M | re.S)


@pytest.mark.parametrize("options", [GROWTH, ("--fail-over", "0")])
def test_paths_that_only_moved_fail_no_gate(options):
    assert "Nothing has grown" in gate(HELD + LEAKS, MOVED + LEAKS, 0, *options).stdout


def test_a_gate_counts_the_net_growth_of_each_root():
    after = [*MOVED[:3], GROWN[-1]]
    assert "2097152 bytes" in gate(HELD, after, 23, *GROWTH).stderr
    gate(HELD, after, 0, *GROWTH, "--fail-over", "2M")
    gate(HELD, after, 0, "--fail-on", "unreachable")


def test_blocks_that_may_have_moved_to_another_root_are_no_sure_growth():
    moved = [*HELD[:3], held("archive (shop) > Order", 20 * MB, 50000), HELD[4]]
    assert "may only have moved" in gate(HELD, moved, 24, *GROWTH).stderr
    gate(HELD, [*moved, held("sessions (shop) > Reply", MB)], 23, *GROWTH)
    gate(HELD, [*HELD, held("archive (shop) > Order", MB)], 23, *GROWTH)


def test_a_leak_that_was_mended_does_not_offset_a_new_one():
    gate(LEAKS, [lost("Reply", 100)], 23, "--fail-on", "unreachable")


def test_blocks_that_had_no_holder_in_the_baseline_are_no_sure_growth():
    sample = [held(f"{UNKNOWN} > Session", 65 * MB, 400000, verdict=None)]
    text = gate(sample, HELD, 24, *GROWTH, earlier={"incomplete": True, "missing": ["room"]}).stdout
    assert not lines(text, "grew") and "Nothing" not in text


def test_another_run_with_other_names_has_no_false_growth_and_no_rate():
    def rows(thread, program, address):
        return [held(f"the stack of thread {thread} > Job", MB),
                held(f"sessions ({program}) > Session", MB),
                held(f"the global at {address} ({program}) > Order", MB)]

    before, after = rows(7, "shop", "0x40"), rows(9, "shop-2", "0x80")
    other = {"target": "/srv/shop-2", "account": {"pid": 9}}
    gate(before, after, 0, *GROWTH, **other)
    text = diff(before, after + [held("the stack of thread 10 > Job", MB)], **other)
    assert lines(text, "grew") == ["grew  +1.0 MB  the stacks of threads, from 1.0 MB to 2.0 MB"]


def test_a_new_root_with_no_symbol_keeps_its_address():
    old, new = (held(f"the global at {at} (shop) > Order", MB) for at in ("0x40", "0x80"))
    assert "the global at 0x80 (shop), from 0 B" in diff([old], [old, new])


def test_censuses_add_up():
    write("a.json", HELD + LEAKS)
    text = harness.run("report", "a.json", write("b.json", HELD, account={"pid": 5})).stdout
    assert text.startswith("230.0 MB resident") and "in 740,002 blocks" in text
    assert "held  88.0 MB by sessions" in text and "unreachable  4.0 MB in 10,000 Request" in text


@pytest.mark.parametrize("command", ["report A B", "diff A B", "report A --baseline B"])
@pytest.mark.parametrize("names", [("census.json", "trace.json"), ("trace.json", "census.json")])
def test_a_census_does_not_mix_with_a_trace(command, names):
    write("census.json", HELD)
    profiles.write("trace.json", [row("malloc < main", 10)])
    run = harness.run(*command.replace("A", names[0]).replace("B", names[1]).split(), status=None)
    assert run.status in (1, 2) and not run.stdout
    assert "a census" in run.stderr and "a trace" in run.stderr


@pytest.mark.parametrize("options", [
    "--by comm", "--by owner", "--by library", "--by process", "--by cache", "--at end",
    "--at peak", "--csv out.csv", "--than 1s", "--comm", "--count 2", "--allocator f",
    "--fail-on growing"])
def test_options_that_do_not_fit_are_refused_before_any_work(options):
    for command in [("report", write("in.json", HELD)), ("census", "no-such-core")]:
        stderr = harness.run(*command, *options.split(), status=2).stderr
        assert re.match(f"perf-prof: {options.split()[0]} .*census.*\n  ", stderr)


@pytest.mark.parametrize("pattern, rest", [("sessions", None), ("^Session$", "7.0 MB")])
def test_a_suppression_hides_a_root_or_a_type_with_what_it_holds(pattern, rest):
    Path("known").write_text(f"leak:{pattern}\nleak:Request\n")
    text = screen(HELD + LEAKS, "--suppress", "known", "--fail-on", "unreachable")
    assert re.findall("held  (.*) by sessions", text) == [rest] * bool(rest)
    assert "--suppress has left out" in text and "Nothing is unreachable" not in text
    gate(HELD, GROWN, 0, "--suppress", "known", *GROWTH)


def test_rules_for_call_stacks_hide_nothing():
    Path("known").write_text("{\nall\nMemcheck:Leak\n...\nobj:*\n}\n")
    rows = [*LEAKS, held("_IO_file_doallocate > malloc", MB)]
    run = harness.run("report", write("in.json", rows), "--suppress", "known", "--fail-on",
                      "unreachable", status=23)
    assert "hide nothing in a census" in run.stderr and "by _IO_file_doallocate" in run.stdout


def test_only_keeps_a_root_or_a_type():
    text = screen(HELD + LEAKS, "--only", "Order", "--fail-on", "unreachable")
    assert lines(text, "held") == ["held  20.0 MB by app (shop)"]
    assert "paths are left out" in text and "Nothing is unreachable" not in text
    text = screen(HELD, "--only", "Ordre", "--fail-on", "unreachable", status=24)
    assert "no type or root matched --only Ordre" in text and "Nothing" not in text


@pytest.mark.parametrize("command", ["report b.json", "report a.json b.json", "diff a.json b.json"])
def test_a_snapshot_fits_the_schema_and_gives_the_same_screen(command):
    write("a.json", HELD)
    write("b.json", [*MOVED, GROWN[-1], lost("Connection", 64, excuse="kernel")], at=20, **STOP)
    text = harness.run(*command.split(), *FILES).stdout
    jsonschema.validate(json.loads(Path("out.json").read_text()), SCHEMA)
    assert harness.run("report", "out.json").stdout == text


def test_the_files_go_by_holder():
    screen(HELD + LEAKS, *FILES, "--fail-on", "unreachable", status=23)
    assert f"sessions (shop);blocks of 72 B;Session {7 * MB}\n" in Path("out.folded").read_text()
    assert b"sessions (shop)" in gzip.decompress(Path("out.pb.gz").read_bytes())
    for name in ("out.svg", "out.dot", "out.html"):
        text = Path(name).read_text()
        assert "by holder" in text and "Session" in text and "was not freed" not in text
    assert "free, and kept by the allocator" in Path("out.html").read_text()
    failure, = ElementTree.parse("out.xml").iter("failure")
    assert [stack.splitlines()[0] for stack in failure.text.split("\n\n")] == [
        f"unreachable: {3 * MB} bytes in 10000 objects: texts of 392 B under {LOST}",
        f"unreachable: {MB} bytes in 10000 objects: Request under {LOST}"]


def write_hostile(name):
    names = [*HOSTILE, "x\nunreachable  9 B", "x\nheld  9 B"]
    rows = [item for text in names
            for item in (held([text, text, f"T{text}"], 100, text_sample=text),
                         held([LOST, text], 100, verdict="unreachable"))]
    write(name, rows, target=HOSTILE[7], account={"allocator": HOSTILE[7]},
          warnings=[{"text": text} for text in names])
    return len(names)


def test_names_stay_text():
    count = write_hostile("in.json")
    text = harness.run("report", "in.json", "--top", 99, *FILES, "--fail-over", 0, status=23).stdout
    assert len(lines(text, "held")) == len(lines(text, "unreachable")) == count
    assert "\x1b" not in text and not lines(text, "Leak of")
    ElementTree.parse("out.xml"), ElementTree.parse("out.svg")
    assert "<img" not in Path("out.html").read_text()


def test_odd_paths_and_extreme_numbers_are_shown():
    most = str(2 ** 63 - 1)
    rows = [row([], 5), row([frame()], 5), row([frame(), frame()], most, most),
            held(LOST, 5, verdict="unreachable"), held("a > B", most), held("a > C", most)]
    assert lines(screen(rows, *FILES, parts=dict.fromkeys(PARTS, most)), "held")
    assert lines(diff(HELD, rows, *FILES), "grew")


@pytest.mark.extended
def test_the_page_has_the_account_and_the_holders():
    with chromium() as browser:
        screen(HELD + LEAKS, "--html", "out.html")
        browser.open("out.html")
        assert browser.texts("#account td")[:2] == ["100.0 MB", "in use, in 370,001 blocks"]
        assert browser.texts("#holders td")[3:6] == ["44.0 MB", "300,000", "sessions (shop)"]
        assert not re.search("Stacks|stacks|freed|caller", browser.find("body").text)
        diff(HELD, [*MOVED[1:], HELD[0], GROWN[-1]], "--html", "out.html")
        browser.open("out.html")
        assert browser.texts("#findings .name")[0] == "Session"
        write_hostile("in.json")
        harness.run("report", "in.json", "--html", "out.html")
        browser.open("out.html")
        assert "owned" not in browser.driver.title
