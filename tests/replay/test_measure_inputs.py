# SPDX-License-Identifier: GPL-2.0
"""Which captures --measure can rank, and what it says of the others."""
import pytest

from support import harness, leaks
from support.captures import ANSWERS, content, report
from support.pftrace import INTERNED, dump, heap, sample, trace
from support.profiles import row, write

START = {10: 1, 13: 1, 12: INTERNED}
RELEASED = harness.FIXTURES / "version-1"


def refusal(*words):
    run = harness.run(*words, status=2)
    assert run.stdout == ""
    return run.stderr


@pytest.mark.parametrize("measure", ["allocations", "allocated", "temporary"])
def test_a_snapshot_of_live_objects_is_refused(measure):
    said = refusal("report", RELEASED / "planted.json", "--measure", measure)
    assert f"--measure {measure} needs the allocations that were freed" in said
    assert "give --measure to the run" in said
    assert "needs" in refusal("diff", RELEASED / "planted.rec", RELEASED / "planted.json",
                              "--measure", measure)


def test_a_released_recording_is_measured():
    live = leaks.total(harness.run("report", RELEASED / "planted.rec").stdout)
    text = harness.run("report", RELEASED / "planted.rec", "--measure", "allocations").stdout
    assert leaks.total(text)[1] >= live[1] > 0 and "lifetime: " in text


def test_heapprofd_counts_calls_only_if_it_did_not_sample():
    exact = trace(START, dump(heap(sample(1, 500, 500, 5, 5))))
    assert leaks.total(report(exact, "--measure", "allocations").stdout) == (500, 5)
    assert "order of all" in report(exact, "--measure", "temporary", status=2).stderr
    sampled = trace(START, dump(heap(sample(1, 8192, 8192, 2, 2), more={12: 4096})))
    assert leaks.total(report(sampled, "--measure", "allocated").stdout)[0] == 8192
    assert "use --measure allocated" in report(sampled, "--measure", "allocations", status=2).stderr


@pytest.mark.parametrize("tool, served", [("folded", []), ("bcc", []), ("kmemleak", []),
                                          ("systemtap", ["allocations"]),
                                          ("memlog", ["allocations", "temporary"])])
def test_other_tools_serve_what_they_have(tool, served):
    capture = content(next(name for name in ANSWERS if name.startswith(tool)))
    for measure in "allocations", "temporary":
        run = report(capture, "--measure", measure, status=0 if measure in served else 2)
        assert "lifetime" not in run.stdout
        assert measure in served or f"{tool} capture does not have" in run.stderr


@pytest.mark.parametrize("option", ["--than 1s", "--comm", "--by comm", "--by process"])
def test_options_that_need_single_objects_are_refused_before_the_run(option):
    assert "keeps only totals" in refusal("heap", "--measure", "allocated", *option.split(), "--",
                                          "echo", "ran")


def test_a_census_is_refused():
    write("in.json", [row("root", 8)], traits=["sizes", "counts", "holder_paths"])
    assert "cannot go with a census" in refusal("report", "in.json", "--measure", "allocations")


def test_a_lines_lifetime_is_that_of_most_of_its_objects():
    def stack(caller, count, median):
        return row(f"malloc < parse < {caller}", 0, 0, allocated={"bytes": count, "objects": count},
                   lifetime={"freed": count, "unfreed": 0, "median_ns": median})

    rows = [stack("a", 40, 10 ** 9), stack("b", 30, 2 * 10 ** 6), stack("c", 30, 10 ** 6)]
    write("in.json", rows, origin={"measures": ["allocations"]})
    text = harness.run("report", "in.json", "--measure", "allocations", "--style", "brief").stdout
    assert "100 allocations  parse" in text and "lifetime: usually 2.0 ms" in text
