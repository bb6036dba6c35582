# SPDX-License-Identifier: GPL-2.0
"""--measure on live runs, and on the files that they write."""
import gzip
import json
import re
from pathlib import Path

import jsonschema
import pytest

from support import engines, harness, kernel, leaks
from support.engines import PRELOAD, each_engine

MEASURES = ["allocations", "allocated", "temporary"]


def program(rounds):
    return [harness.workload("churn-cases.c"), rounds]


def heap(measure, *options, rounds=2000, **more):
    return PRELOAD.run("--measure", measure, *options, "--", *program(rounds), **more)


def first_owner(text):
    return re.search(r"^\S.*  (format_line|read_file|make_\w+)  .*", text, re.M)[0]


def test_the_most_calls_come_first():
    text = heap("allocations", "--style", "brief", rounds=200000).stdout
    assert re.fullmatch(r"200,000 allocations  format_line  churn-cases.c:\d+", first_owner(text))
    assert "12.2 MB in 200,000 objects, 100% temporary\n    lifetime: usually " in text
    assert "Nothing is left" not in text


def test_the_most_bytes_come_first():
    text = heap("allocated", "--style", "brief").stdout
    assert first_owner(text).startswith("95.4 MB in 10 allocations  read_file")


@each_engine
def test_each_thread_has_its_own_temporaries(engine):
    text = engine.run("--measure", "temporary", "--",
                      harness.workload("churn-cases.c", *engine.pacing), 400).stdout
    assert [leaks.total(text, name) for name in ("format_line", "make_value", "make_key")] == [
        (400 * 64, 400), (100 * 8, 100), (0, 0)]
    assert leaks.total(text, "lose_block") == (0, 0)


def test_each_stack_has_its_usual_lifetime():
    text = heap("allocations").stdout
    [held], [lost] = leaks.find(text, "hold_request"), leaks.find(text, "lose_block")
    value, unit = re.fullmatch(r"usually ([\d.]+) (ms|s)", held.notes["lifetime"]).groups()
    assert unit == "s" or float(value) >= 19.9
    assert lost.notes == {"lifetime": "not freed"}


def assert_estimates(report):
    """Each estimate rests on over 1,500 samples, so a fifth is eight standard deviations."""
    allocated, temporary = report("allocations"), report("temporary")
    assert leaks.total(allocated, "format_line") == pytest.approx((200000 * 64, 200000), 0.2)
    assert leaks.total(allocated, "make_key") == pytest.approx((50000 * 200, 50000), 0.2)
    assert leaks.total(allocated, "read_file") == (10 ** 8, 10)
    assert leaks.total(temporary, "format_line") == leaks.total(allocated, "format_line")
    # The allocation that follows a key is hardly ever sampled.
    assert leaks.total(temporary, "make_key") == (0, 0)


def replayed(measure):
    return harness.run("report", "run.rec", "--measure", measure).stdout


def test_samples_are_weighted_and_know_of_the_allocations_between_them():
    PRELOAD.run("--sample", "4K", "--record", "run.rec", "--", *program(200000))
    assert_estimates(replayed)


@engines.only_x86_64
def test_samples_of_a_running_process_are_too():
    puppet = harness.Puppet(*program(0))
    puppet.order(0)
    run = engines.INJECT.start("--sample", "4K", "--record", "run.rec", "-p", puppet.pid)
    puppet.order(200000)
    run.stop()
    assert_estimates(replayed)


def test_a_recording_and_a_snapshot_give_what_the_run_gave():
    live = heap("temporary", "--record", "run.rec", "--json", "run.json").stdout
    assert replayed("temporary") == live
    for measure in MEASURES:
        assert harness.run("report", "run.json", "--measure", measure).stdout == replayed(measure)
    assert leaks.total(harness.run("report", "run.json").stdout, "lose_block") == (77, 1)
    schema = json.loads((harness.ROOT / "Documentation/snapshot.schema.json").read_text())
    jsonschema.validate(json.loads(Path("run.json").read_text()), schema)


@pytest.mark.parametrize("measure, weight, words, default", [
    ("allocations", 500, "500 allocations", b"alloc_objects"),
    ("allocated", 100000, "97.7 KB", b"alloc_space"), ("temporary", 0, "", b"temporary_objects")])
def test_the_pictures_are_drawn_by_the_measure(measure, weight, words, default):
    heap(measure, "--flame-graph", "out", "--call-graph-file", "out.dot", "--pprof", "out.gz")
    folded = re.findall(r";make_key;malloc (\d+)$", Path("out.folded").read_text(), re.M)
    assert sum(map(int, folded)) == weight
    assert "not freed" not in Path("out.svg").read_text().partition("<script")[0]
    assert measure == "allocated" or words in Path("out.dot").read_text()
    assert default in gzip.decompress(Path("out.gz").read_bytes())


def test_differences_and_sums_keep_the_counts():
    heap("allocations", "--json", "many.json", rounds=4000)
    PRELOAD.run("--record", "few.rec", "--", *program(1000))
    for measure in MEASURES:
        text = harness.run("diff", "many.json", "few.rec", "--measure", measure).stdout
        assert leaks.total(text, "format_line") == (-3000 * 64, -3000)
        assert not leaks.find(text, "read_file")
        assert leaks.parse(text)[0].through("make_key" if measure == "allocated" else "format_line")
        text = harness.run("report", "many.json", "few.rec", "--measure", measure).stdout
        assert leaks.total(text, "format_line") == (5000 * 64, 5000)
    text = harness.run("diff", "many.json", "few.rec", "--measure", "allocations", "--style",
                       "brief", "--flame-graph", "out", "--json", "diff.json").stdout
    assert first_owner(text).startswith("-3,000 allocations  format_line")
    assert ";make_key;malloc 1000 250\n" in Path("out.folded").read_text()
    again = harness.run("report", "diff.json", "--measure", "temporary").stdout
    assert leaks.total(again, "make_value") == (-750 * 8, -750)


def test_the_gate_still_judges_leaks_and_shows_them():
    text = heap("allocations", "--fail-on", "unreachable", status=23).stdout
    assert re.search(r"Total of .*the gate judges what is left.*Leak of 77 bytes", text, re.S)
    assert "Leak of" not in heap("allocated", "--fail-over", "1M").stdout


def test_patterns_apply_to_stacks_with_nothing_live():
    Path("known").write_text("leak:^format_line$\n")
    text = heap("allocations", "--suppress", "known").stdout
    assert not leaks.find(text, "format_line") and leaks.find(text, "make_key")
    assert "128000 bytes in 2000 objects  leak:^format_line$" in text
    text = heap("allocations", "--only", "make_*", "--by", "owner").stdout
    assert "total: 1,000 allocations" in text and " 500 allocations  churn-cases: make_key" in text


def test_a_peak_has_the_counts_up_to_then():
    text = heap("temporary", "--at", "peak").stdout
    assert leaks.total(text, "make_value") == (500 * 8, 500)
    assert not leaks.find(text, "hold_request")


@pytest.mark.alone
@pytest.mark.parametrize("words", [["kmemleak", "--preset", "slab"], kernel.KMALLOC[:-1]])
def test_the_kernel_is_measured(words):
    harness.need_root()
    puppet = kernel.puppet()
    run = harness.start(*words, "--measure", "allocations", "-p", puppet.pid)
    puppet.order("churn 300")
    text = run.stop().stdout
    assert kernel.eventfds(text) == (300 * 64, 300)
    assert "lifetime: usually " in text
