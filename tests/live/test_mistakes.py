# SPDX-License-Identifier: GPL-2.0
"""A mistake gets one message that points at it and offers what exists, before any tracing."""
import os
from pathlib import Path

import pytest

from support import harness
from support.kernel import FREE, KMALLOC


def alloc(text):
    return ["kmemleak", "--alloc", text, "--free", FREE]


@pytest.mark.parametrize("words, status, hints", [
    (["kmemlek"], 2, ["did you mean kmemleak?"]),
    ([*KMALLOC, "--flame-grap=x", "--durtion", "1"], 2, ["--durtion", "did you mean --duration?"]),
    ([*KMALLOC, "--fail"], 2, ["--fail-over", "--fail-on"]),
    ([*KMALLOC, "--duration", "soon"], 2, ["10s", '"soon"']),
    ([*KMALLOC, "--stacks", "some"], 2, ["all adaptive"]),
    ([*KMALLOC, "--tsc"], 2, ["--tsc is not supported"]),
    ([*KMALLOC, "--sampling-limit", "5"], 2, ["--sampling-limit is not supported"]),
    ([*KMALLOC, "--perfeval-cpus", "0"], 2, ["--perfeval-cpus is not supported"]),
    ([*KMALLOC, "--preset", "slab"], 2, ["either"]),
    ([*KMALLOC, "--watermark", "101"], 2, ["0 to 100"]),
    ([*KMALLOC, "-C", "4000"], 2, ["CPU 4000 is not online", "those that are: 0"]),
    ([*KMALLOC, "-C", "1-"], 2, ["such as 1,4-6"]),
    ([*KMALLOC, "-p", "1"], 2, ["more than one kind of target"]),
    ([*KMALLOC, "--at", "1s", "--comm"], 2, ["--duration"]),
    ([*KMALLOC, "--flame-graph", "no/such/folder"], 1, ["no/such/folder", "make its folder"]),
    (["kmemleak", "--preset", "slub"], 2, ["slab pages percpu vmalloc"]),
    (["kmemleak", "--alloc", "kmem:kmalloc"], 2, ["--free is missing"]),
    (alloc("kmalloc"), 2, ["sys:name", "perf-prof list"]),
    (alloc("kmem:kmaloc"), 2, ["no event kmem:kmaloc", "did you mean kmem:kmalloc?"]),
    (alloc("slab:kmem_cache_alloc"), 2, ["did you mean kmem:kmem_cache_alloc?"]),
    (alloc("kmem:kmalloc_node,kmem:kmem_cache_alloc"), 2, ["no event kmem:kmalloc_node"]),
    (alloc("kmem:nothing_like_any"), 2, ["that system has: kfree kmalloc"]),
    (alloc("kmem:kmalloc//size=bytes/"), 2,
     ['kmem:kmalloc has no field "bytes" (in size=bytes)\n  its fields: call_site ptr bytes_req']),
    (alloc("kmem:kmalloc//sise=1/"), 2, ["did you mean size?", "\n  " + " " * 14 + "^"]),
    (alloc("kmem:kmalloc/ptr=ptr/"), 2, ["the filter comes first"]),
    (alloc("kmem:kmalloc/byte>1/"), 2, ['no field "byte" (in the filter byte>1)']),
    (alloc("kmem:kmalloc//size=1+/"), 2, ["size=1+\n" + " " * 9 + "^"]),
    (alloc("kmem:kmalloc//size=(1/"), 2, ["never closed"]),
    (alloc("kmem:kmalloc//max-stack=60000/"), 1, ["perf_event_max_stack"]),
    (alloc("kmem:mm_page_alloc"), 2, ["its fields: pfn", "ptr=FIELD"]),
], ids=lambda value: value[-1] if isinstance(value, list) else "")
def test_a_mistake_is_refused_before_the_command_runs(words, status, hints):
    harness.need_root()
    run = harness.run(*words, "-q", "--", "touch", "ran", status=status)
    assert run.stdout == "" and run.stderr.count("perf-prof: ") == 1, run.stderr
    assert all(hint in run.stderr for hint in hints), run.stderr
    assert not Path("ran").exists()


@pytest.mark.parametrize("words, status, hint", [
    (["-p", "4194303"], 1, "there is no process 4194303"),
    (["-t", "4194303"], 1, "there is no thread 4194303"),
    (["-p", "redis"], 2, "list of numbers"),
    (["--cgroups", "no-such-group"], 2, 'matches "no-such-group"'),
    (["--", "no-such-program"], 1, "cannot run no-such-program"),
])
def test_a_target_that_does_not_exist_is_named(words, status, hint):
    harness.need_root()
    run = harness.run(*KMALLOC, *words, status=status)
    assert hint in run.stderr and run.stdout == ""


@pytest.mark.parametrize("words", [KMALLOC, ["kmemleak"], ["list"]], ids=lambda words: words[-1])
def test_missing_rights_are_named_as_such(words):
    run = harness.run(*words, status=1, **(harness.AS_NOBODY if os.geteuid() == 0 else {}))
    assert "no right to" in run.stderr and "CAP_" in run.stderr and "no event" not in run.stderr


def test_root_without_capabilities_is_told_which_it_needs():
    """As in a container that has tracefs bound into it."""
    harness.need_root()
    paranoia = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    harness.need(paranoia > 0, "a kernel that keeps perf events for the privileged")
    script = ("mount -t tracefs none /sys/kernel/tracing 2>/dev/null; "
              'exec setpriv --bounding-set=-all --inh-caps=-all "$@"')
    run = harness.run(*KMALLOC, status=1, wrapper=["unshare", "-m", "sh", "-c", script, "sh"])
    paranoid = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    assert ("CAP_SYS_ADMIN" if paranoid > 2 else "CAP_PERFMON") in run.stderr
    assert "perf_event_paranoid" in run.stderr


@pytest.mark.guest
def test_the_doctor_checks_everything_and_has_a_fix_for_each_fault():
    harness.need_root()
    for options, status in [({}, 0), (harness.AS_NOBODY, 1)]:
        lines = harness.run("doctor", status=status, **options).stdout.splitlines()
        checks = {line.split()[1]: i for i, line in enumerate(lines)
                  if line.startswith(("ok", "limited", "broken"))}
        assert set(checks) >= {"rights", "tracefs", "kprobes", "uprobes", "memlock",
                               "kptr_restrict", "lockdown"}
        assert all(lines[i].startswith("ok") or "fix:" in lines[i + 1] for i in checks.values())
        assert lines[checks["rights"]].startswith("broken" if status else "ok")
