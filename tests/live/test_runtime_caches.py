# SPDX-License-Identifier: GPL-2.0
"""The caches of libc, libstdc++ and Rust fail no gate, and what they hand out is the user's."""
import shutil
import signal

import pytest

from support import harness, leaks
from support.engines import INJECT, PRELOAD, UPROBE, each_attaching, linking, only_x86_64
from support.harness import workload

GATE = ("--fail-over", 0)
RESULTS = """malloc strdup asprintf fopen opendir regcomp getaddrinfo getifaddrs iconv_open
    newlocale string locale setenv""".split()


def program():
    return workload("runtime-caches.cc")


def test_the_caches_pass_the_gate():
    PRELOAD.run(*GATE, "--", program(), "exit")


@pytest.mark.parametrize("function", RESULTS)
def test_a_lost_result_fails_the_gate(function):
    report = PRELOAD.run(*GATE, "--", program(), "exit", function, status=23).stdout
    assert all("lose_result" in "".join(leak.frames) for leak in leaks.parse(report))


@only_x86_64
def test_a_static_programs_caches_are_known_by_their_names():
    static = workload("runtime-static.c", "-static")
    INJECT.run(*GATE, "--", static)
    assert leaks.total(INJECT.run(*GATE, "--", static, "lost", status=23).stdout) == (5, 1)


def attach(engine, *arguments, options=(), status=0):
    """Traces all of the work of a process that has used its runtime before."""
    puppet = harness.Puppet(program(), "wait", *arguments)
    puppet.order("start")
    run = engine.start(*GATE, *options, "-p", puppet.pid)
    puppet.order("work")
    return run.stop(status).stdout


@each_attaching
def test_caches_that_hang_from_older_blocks_pass_the_gate(engine):
    attach(engine)


@each_attaching
@pytest.mark.parametrize("function", ["getaddrinfo", "iconv_open", "locale"])
def test_older_blocks_hide_no_lost_result(engine, function):
    assert "lose_result" in attach(engine, function, status=23)


@pytest.mark.parametrize("interval", ["1", "64", "1K", "32K"])
def test_the_caches_pass_the_gate_under_sampling(interval):
    PRELOAD.run(*GATE, "--sample", interval, "--", program(), "exit")


@only_x86_64
def test_sampled_caches_pass_the_gate_when_attached():
    attach(INJECT, options=("--sample", 256))


@pytest.mark.parametrize("function", RESULTS)
def test_a_sampled_lost_result_fails_the_gate(function):
    report = PRELOAD.run(*GATE, "--sample", 1, "--", program(), "exit", function, status=23).stdout
    assert all("lose_result" in "".join(leak.frames) for leak in leaks.parse(report))


def test_a_few_samples_of_a_great_many_blocks_are_no_cache():
    PRELOAD.run(*GATE, "--sample", 512, "--", program(), "exit", "setenv", status=23)


def test_sampling_another_allocator_leaves_the_caches_in_doubt():
    other = workload("runtime-caches.cc", *linking("jemalloc"))
    run = PRELOAD.run(*GATE, "--sample", 64, "--", other, "exit", status=24)
    assert "may be caches" in run.stderr


def test_the_caches_of_a_killed_process_unsettle_the_gate_then_and_later():
    run = PRELOAD.run(*GATE, "--record", "recording", "--json", "snapshot", "--", program(),
                      "crash", status=128 + signal.SIGKILL)
    assert "may be caches" in run.stderr
    for files in ["recording"], ["snapshot"], ["snapshot", "snapshot"]:
        assert "may be caches" in harness.run("report", *files, *GATE, status=24).stderr


@pytest.mark.parametrize("function", [name for name in RESULTS if name != "locale"])
def test_a_killed_process_still_fails_for_a_lost_result(function):
    PRELOAD.run(*GATE, "--", program(), "crash", function, status=23)


@pytest.mark.extended
@pytest.mark.parametrize("engine, options, end, status", [
    (PRELOAD, ("--sample", 1), [], 0), (PRELOAD, ("--sample", 100), [], 0), (UPROBE, (), [], 0),
    (PRELOAD, (), ["crash"], 128 + signal.SIGABRT)], ids=["all", "sampled", "uprobe", "crash"])
def test_rusts_caches_fail_no_gate(engine, options, end, status):
    harness.need(shutil.which("rustc"), "rustc")
    command = (*GATE, *options, "--", workload("runtime-caches.rs"), *end)
    engine.run(*command, status=status)
    if 100 not in options:
        engine.run(*command, "leak", status=23)


@pytest.mark.extended
def test_a_stripped_rust_program_fails_only_for_what_is_lost():
    harness.need(shutil.which("rustc"), "rustc")
    command = ("--scan", *GATE, "--", workload("runtime-caches.rs", "-Cstrip=symbols"))
    assert "no symbols" in PRELOAD.run(*command, status=24).stderr
    PRELOAD.run(*command, "leak", status=23)
