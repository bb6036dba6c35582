"""The caches of libc, libstdc++ and Rust fail no gate, and what they hand out is the user's."""
import pytest

from support import leaks
from support.engines import INJECT, PRELOAD, only_x86_64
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
