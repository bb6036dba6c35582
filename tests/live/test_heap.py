# SPDX-License-Identifier: GPL-2.0
"""What every engine of the heap monitor must get right about allocations."""
import json
import mmap
import os
import re
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from support import leaks
from support.engines import PRELOAD, each_allocator, each_engine, linking, unprivileged
from support.harness import WORKLOADS, need, need_root, scratch_folder, workload

pytestmark = each_engine
PAGE = mmap.PAGESIZE


def called(leak):
    return leak.frames[0].split(maxsplit=1)[-1] if leak.frames[0][0].isdigit() else leak.frames[0]


def counts(path="report.json"):
    return json.loads(Path(path).read_text())["counts"]


@each_allocator
def test_planted_figures_are_exact(engine, allocator):
    program = workload("planted.c", *linking(allocator))
    rights = {} if engine.privileged else unprivileged()
    report = engine.run("--", program, **rights).stdout
    assert leaks.total(report, "fill_cache") == (4096000, 1000)
    assert leaks.total(report, "grow_list") == (20000, 100)
    assert leaks.total(report, "lose_block") == (4800, 100)
    assert leaks.total(report, "churn") == (65536, 64)
    assert leaks.total(report, certain=None) == (4186336, 1264)
    peak = engine.run("--at", "peak", "--", program, **rights).stdout
    assert leaks.total(peak, "spike") == (8388608, 1)
    assert leaks.total(peak, "grow_list") == (10200, 51)


def test_failed_allocations_are_no_objects(engine):
    assert not leaks.parse(engine.case("failures", options=["--mmap", "--fail-over", "0"]).stdout)


def test_the_three_odd_reallocs(engine):
    report = engine.case("reallocs").stdout
    assert {(leak.bytes, leak.objects) for leak in leaks.parse(report)} == {(100, 1), (2000, 1)}


@each_allocator
def test_each_function_is_seen_once_under_its_name(engine, allocator):
    report = engine.run("--", workload("heap-cases.c", *linking(allocator)), "family").stdout
    found = sorted((leak.bytes, called(leak)) for leak in leaks.find(report, "family"))
    # A probe or a patch cannot tell apart two names of one address.
    is_alias = engine is not PRELOAD and allocator in ("glibc", "tcmalloc")
    memalign = "aligned_alloc" if is_alias and (70, "memalign") not in found else "memalign"
    assert found == [(1, "malloc"), (20, "calloc"), (50, "posix_memalign"), (70, memalign),
                     (80, "valloc"), (300, "realloc"), (640, "aligned_alloc"),
                     (4000, "reallocarray"), (4096, "pvalloc")]


def test_an_allocators_own_mmap_is_not_counted(engine):
    report = engine.case("two_threads", options=["--mmap"]).stdout
    assert leaks.total(report, "keep_small") == (800000, 200000)


@pytest.mark.parametrize("threads", [8, 200])
def test_threads_each_leak_their_own_size(engine, threads):
    engine.case("own_sizes", threads, options=["--csv", "objects.csv"])
    header, *rows = [line.split(",") for line in Path("objects.csv").read_text().splitlines()]
    sizes = Counter(int(row[header.index("size")]) for row in rows if "leak_own_size" in str(row))
    assert sizes == {16 * (i + 1): 1000 for i in range(threads)}


def test_threads_free_each_others_blocks(engine):
    run = engine.case("trading", options=["--fail-over", "0"])
    assert not leaks.parse(run.stdout)


def test_an_address_handed_out_during_a_realloc_stays_live(engine):
    report = engine.case("racing_reallocs").stdout
    assert leaks.total(report, "grow_and_keep") == (20000 * 7000, 40000)


def test_a_child_has_its_own_heap_and_an_exec_ends_it(engine):
    report = engine.case("forks").stdout
    assert leaks.total(report, "before_fork") == (1000, 1)
    assert leaks.total(report, "in_child") == (200, 1)
    assert leaks.total(report, "leak") == (77, 1)
    assert leaks.total(report) == (1277, 3)


def test_a_fork_that_libc_does_not_know_of(engine):
    assert leaks.total(engine.case("raw_fork").stdout) == (1200, 2)


def test_forks_while_another_thread_allocates(engine):
    assert leaks.total(engine.case("forks_beside_threads").stdout, "in_child") == (6000, 30)


def test_spawned_programs_are_followed(engine):
    run = engine.case("spawn", workload("heap-cases.c"), "leak_and_exit",
                      options=["--fail-over", "77"])
    assert leaks.total(run.stdout) == (77, 1)


def test_a_failed_exec_keeps_the_heap(engine):
    assert leaks.total(engine.case("failed_exec", options=["--fail-over", "77"]).stdout) == (77, 1)


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL])
def test_a_process_that_dies_has_its_report(engine, number):
    run = engine.case("leak_and_die", int(number), status=128 + number)
    assert leaks.total(run.stdout) == (77, 1)


def test_mappings_are_ranges(engine):
    report = engine.case("mappings", options=["--mmap"]).stdout
    assert leaks.total(report, "holed", space="mmap") == (8 * PAGE, 2)
    assert leaks.total(report, "moved", space="mmap") == (500 * PAGE, 1)
    assert leaks.total(report, space="mmap") == (508 * PAGE, 3)
    assert leaks.total(report, space="heap") == (64 << 20, 1)


def test_mappings_are_left_out_unless_asked_for(engine):
    assert leaks.total(engine.case("mappings").stdout) == (64 << 20, 1)


def test_the_runtimes_blocks_are_suppressed_and_counted(engine):
    program = workload("heap-cases.c", "-Wl,--no-as-needed", "-lstdc++")
    run = engine.run("--fail-over", "0", "--", program, "only_puts")
    assert run.stdout.startswith("hello\n") and not leaks.parse(run.stdout)
    assert re.search(r"\d+ bytes.*stdio buffers", run.stdout)
    assert re.search(r"\d+ bytes.*emergency pool", run.stdout)


@pytest.mark.parametrize("libc_symbols", [True, False])
def test_libcs_own_blocks_are_told_from_what_it_hands_out(engine, libc_symbols):
    wrapper = []
    need(not libc_symbols or Path("/usr/lib/debug/.build-id").exists(), "libc6-dbg")
    if not libc_symbols and Path("/usr/lib/debug").exists():
        need_root()
        wrapper = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none /usr/lib/debug && "$@"', "-"]
    # localtime() ends in a jump to a function that only libc's debug symbols can name.
    case = engine.case("uses_libc", *(["time"] if libc_symbols else []), wrapper=wrapper)
    assert not leaks.parse(case.stdout)
    report = engine.case("leaks_through_libc", wrapper=wrapper).stdout
    assert leaks.total(report, "leaks_through_libc")[1] == 6


@each_allocator
def test_every_form_of_new_and_delete(engine, allocator):
    report = engine.run("--", workload("heap-new.cc", *linking(allocator))).stdout
    found = sorted((leak.bytes, called(leak)) for leak in leaks.find(report, "leak_each_form"))
    expected = [*[(size, "operator new") for size in (1, 2, 4, 8)],
                *[(size, "operator new[]") for size in (16, 32, 65, 129)]]
    if engine is not PRELOAD and allocator in ("tcmalloc", "mimalloc"):
        # These give some forms one address, and a probe or a patch sees only that.
        found, expected = ([(size, name.rstrip("[]")) for size, name in each]
                           for each in (found, expected))
    assert found == expected
    assert leaks.total(report) == (261, 9)


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc"])
def test_a_new_that_throws(engine, allocator):
    run = engine.run("--", workload("heap-new.cc", *linking(allocator)), "throw")
    assert run.stdout.startswith("caught\n")
    assert leaks.total(run.stdout) == (261, 9)


def test_jemallocs_extended_calls(engine):
    report = engine.run("--", workload("heap-mallocx.c", *linking("jemalloc"))).stdout
    found = sorted((leak.bytes, called(leak)) for leak in leaks.parse(report))
    assert found == [(7, "mallocx"), (40, "xallocx"), (100, "mallocx"), (2000, "rallocx")]


def test_coroutines_run_as_they_do_untraced(engine):
    run = engine.case("coroutines")
    assert run.stdout.startswith("done\n")
    assert leaks.total(run.stdout, "coroutine") == (1000, 100)


@pytest.mark.extended
def test_a_go_program_runs_as_it_does_untraced(engine, go_program):
    run = engine.run("--", go_program)
    assert "done\n" in run.stderr
    assert leaks.total(run.stdout, "leak_in_c") == (10000, 400)


def test_a_free_of_an_unknown_address_is_counted(engine):
    run = engine.case("unseen_free", options=["--json", "report.json"])
    assert leaks.total(run.stdout) == (77, 1)
    assert engine is not PRELOAD or counts()["unmatched_frees"] == 1


def test_threads_names(engine):
    report = engine.case("named_thread", options=["--comm"]).stdout
    assert [leak.notes["comms"] for leak in leaks.parse(report)] == ["renamed(20/1)",
                                                                     "heap-cases(1/1)"]


def test_the_gate(engine):
    engine.case("leak_and_exit", options=["--fail-over", "76"], status=23)
    engine.case("leak_and_exit", options=["--fail-over", "77"])
    engine.case("no_such_case", options=["--fail-over", "0"], status=2)


def test_a_baseline_lets_old_leaks_pass(engine):
    program = workload("planted.c")
    engine.run("--json", "main.json", "--", program, "3")
    engine.run("--baseline", "main.json", "--fail-over", "0", "--", program, "3")
    engine.run("--baseline", "main.json", "--fail-over", "0", "--", program, "4", status=23)


def test_a_report_that_cannot_be_written(engine):
    with open("/dev/full", "w") as full:
        run = engine.case("leak_and_exit", stdout=full, status=1)
    assert "No space left" in run.stderr


def test_a_stopped_tracer_invents_no_leaks_and_hides_none(engine):
    run, puppet = engine.puppet()
    puppet.order("hold 300")
    run.send(signal.SIGSTOP)
    puppet.process.stdin.write(b"leak 100\nrelease\nchurn 100000\n")
    time.sleep(1)
    run.send(signal.SIGCONT)
    for _ in range(3):
        puppet.answer()
    puppet.finish()
    run.wait()
    report = Path("report").read_text()
    assert leaks.total(report, "leak", certain=None) == (4800, 100)
    assert not leaks.find(report, "hold")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_target_outlives_the_tracer(engine, number):
    run, puppet = engine.puppet()
    puppet.order("leak 5")
    run.send(number)
    run.wait(None)
    for order in "churn 3000000", "fork":
        assert int(puppet.order(order)) == puppet.pid
    if number == signal.SIGINT:
        assert leaks.total(Path("report").read_text()) == (240, 5)


@pytest.fixture(scope="module")
def go_program():
    folder = scratch_folder()
    subprocess.run(["go", "build", "-o", folder / "program", WORKLOADS / "heap-go.go"], check=True,
                   env={**os.environ, "GOCACHE": str(folder / "cache"), "GOPROXY": "off"})
    return folder / "program"


@pytest.mark.parametrize("flags", [(), ("-s",)], ids=["symbols", "stripped"])
def test_a_program_that_only_mentions_allocators_holds_none(engine, flags):
    run = engine.run("--fail-over", "1M", "--", workload("heap-mentions.c", *flags))
    assert "allocator linked in" not in run.stderr
