"""The caches of libc, libstdc++ and Rust fail no gate, and what they hand out is the user's."""
import pytest

from support import harness, leaks
from support.engines import INJECT, PRELOAD, each_attaching, only_x86_64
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
