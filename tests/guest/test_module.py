# SPDX-License-Identifier: GPL-2.0
"""A real driver with known leaks, loaded after the tracer starts and removed before it ends."""
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support import harness, kernel, leaks

pytestmark = pytest.mark.guest

LEAKY = os.environ.get("LEAKY_KO", "")
RUN = "echo 1 >/sys/module/leaky/parameters/run"
FREED = ["listed", "by_rcu", "by_bulk", "by_cache_bulk", "by_work", "large_freed", "by_batch"]


def exercise(**counts):
    parameters = " ".join(f"{name}={count}" for name, count in counts.items())
    return f"insmod {LEAKY} {parameters} && {RUN} && rmmod leaky"


@pytest.fixture(scope="module")
def everything():
    script = exercise(leak=100, large=10, virt=10, pages=10, per_cpu=20, at_init=7,
                      **dict.fromkeys(FREED, 100))
    return harness.run("kmemleak", "--preset", "slab,pages,percpu,vmalloc",
                       "--debug-dir", Path(LEAKY).parent, "--", "sh", "-c", script)


def owned_by(text, function, space=None, certain=True):
    """What a function allocated itself, without what the allocator needed on its behalf."""
    found = [leak for leak in leaks.find(text, function, certain, space)
             if "([leaky])" in next(frame for frame in leak.frames if "(inlined)" not in frame)]
    return sum(leak.bytes for leak in found), sum(leak.objects for leak in found), len(found)


@pytest.mark.parametrize("function, space, size, count", [
    ("leaky_leak", "slab", 256, 100),
    ("leaky_at_init", "slab", 256, 7),
    ("leaky_large", "slab", 32768, 10),
    ("leaky_virt", "vmalloc", 65536, 10),
    ("leaky_pages", "pages", 16384, 10),
])
def test_each_leak_is_exact_and_has_one_stack(everything, function, space, size, count):
    assert owned_by(everything.stdout, function, space) == (size * count, count, 1)


def test_percpu_areas_count_for_every_cpu(everything):
    """Newer kernels add their own bookkeeping to the size."""
    size, count, stacks = owned_by(everything.stdout, "leaky_per_cpu", "percpu")
    assert (count, stacks) == (20, 1)
    assert size - 20 * 64 * os.cpu_count() in (0, 20 * 128)


@pytest.mark.parametrize("scenario", FREED)
def test_what_was_freed_is_in_no_report(everything, scenario):
    assert owned_by(everything.stdout, f"leaky_{scenario}", "slab", certain=None) == (0, 0, 0)


def test_frames_of_a_module_have_source_lines(everything):
    source = (harness.WORKLOADS / "leaky/leaky.c").read_text().splitlines()
    line = next(i for i, text in enumerate(source, 1) if text.startswith("SCENARIO(leak,"))
    frames = leaks.find(everything.stdout, "leaky_leak", space="slab")[0].frames
    assert any(re.search(rf"leaky_leak\+0x.*leaky\.c:{line}$", frame) for frame in frames), frames


def test_a_batch_too_long_to_show_is_uncertain_and_no_leak():
    run = harness.run("kmemleak", "--", "sh", "-c", exercise(by_batch=1000, leak=5))
    assert owned_by(run.stdout, "leaky_by_batch") == (0, 0, 0)
    assert 0 < owned_by(run.stdout, "leaky_by_batch", certain=False)[1] <= 1000 - 128
    assert owned_by(run.stdout, "leaky_leak") == (5 * 256, 5, 1)


def test_a_module_loaded_three_times_has_one_stack():
    script = " && ".join([exercise(leak=10)] * 3)
    run = harness.run(*kernel.KMALLOC, "--", "sh", "-c", script)
    assert leaks.total(run.stdout, "leaky_leak")[1] >= 30
    own = [leak for leak in leaks.find(run.stdout, "leaky_leak") if "leaky_leak" in leak.frames[1]]
    assert [leak.objects for leak in own] == [30]


@pytest.fixture
def loaded():
    subprocess.run(["insmod", LEAKY, "pool=40"], check=True)
    yield
    subprocess.run(["rmmod", "leaky"], check=True)


POOL = ["kmemleak", "--alloc", "kretprobe:leaky_pool_get//ptr=retval/size=arg2/stack/",
        "--free", "kprobe:leaky_pool_put//ptr=arg2/"]


def test_kprobes_trace_a_drivers_own_pool(loaded):
    run = harness.run(*POOL, "--", "sh", "-c", RUN)
    assert [(leak.bytes, leak.objects) for leak in leaks.parse(run.stdout)] == [(20 * 24, 20)]
    assert "leaky_pool" in leaks.parse(run.stdout)[0].frames[0]
    assert kernel.in_tracefs("cat kprobe_events") == ""


def test_a_return_probe_filters_on_its_entrys_arguments(loaded):
    words = [word.replace("get//", "get/arg2 != 24/") for word in POOL]
    assert leaks.parse(harness.run(*words, "--", "sh", "-c", RUN).stdout) == []


def test_the_next_run_removes_the_probes_of_a_killed_one():
    killed = harness.start("kmemleak", "-p", kernel.puppet().pid)
    killed.send(signal.SIGKILL)
    killed.wait(-signal.SIGKILL)
    assert "kvfree_call_rcu" in kernel.in_tracefs("cat kprobe_events")
    harness.run("kmemleak", "--", "true")
    assert kernel.in_tracefs("cat kprobe_events") == ""


def test_a_run_leaves_no_records_of_its_probes_in_the_kernel():
    """The outer run sees the records of the inner one's events come and go."""
    inner = f"{harness.perf_prof()} kmemleak -o /dev/null -- true"
    run = harness.run("kmemleak", "--record", "rec", "--", "sh", "-c", inner)
    everything = harness.run("report", "--measure", "allocations", "--style", "leak", "rec").stdout
    record = r"cache: .*\n +\w+ trace_create_new_event\+"
    assert re.search(record, everything) and not re.search(record, run.stdout)


def test_a_function_that_does_not_exist_is_named():
    run = harness.run("kmemleak", "--alloc", "kretprobe:no_such_thing//ptr=retval/",
                      "--free", kernel.FREE, status=2)
    assert "kretprobe:no_such_thing" in run.stderr and "/proc/kallsyms" in run.stderr


def test_a_return_probe_on_a_void_function_has_its_arguments(loaded):
    words = [word.replace("kprobe:leaky_pool_put", "kretprobe:leaky_pool_put") for word in POOL]
    run = harness.run(*words, "--", "sh", "-c", RUN)
    assert [(leak.bytes, leak.objects) for leak in leaks.parse(run.stdout)] == [(20 * 24, 20)]


GATE = ["kmemleak", "-a", "--only", "leaky", "--fail-over", 0]


def test_the_gate_on_one_driver_finds_leaks_through_helpers_and_workers():
    script = exercise(leak=3, printed=5, skb=7, in_work=11)
    text = harness.run(*GATE, "--", "sh", "-c", script, status=23).stdout
    assert leaks.total(text, "leaky_leak")[1] == 3
    assert leaks.total(text, "leaky_printed")[1] == 5
    assert leaks.total(text, "leaky_skb")[1] == 2 * 7
    assert leaks.total(text, "leaky_in_work")[1] == 11
    assert leaks.total(text)[1] == 3 + 5 + 2 * 7 + 11


def test_the_gate_on_one_driver_passes_a_clean_one_and_we_keep_nothing_of_its_sysfs():
    script = exercise(helpers_freed=20, **dict.fromkeys(FREED, 20))
    harness.run(*GATE, "--record", "rec", "--", "sh", "-c", script, status=0)
    everything = harness.run("report", "rec").stdout
    assert leaks.find(everything, "mod_sysfs_setup", certain=None) == []
    assert leaks.find(everything, "__kernfs_new_node", certain=None) == []


def test_modules_that_come_and_go_at_once_keep_their_names():
    """Only on one CPU is the race for the second module's symbols certain to be ours."""
    script = f"modprobe dummy; modprobe tun; insmod {LEAKY} leak=4; {RUN}; rmmod leaky tun dummy"
    run = harness.run("kmemleak", "--", "sh", "-ec", script, wrapper=["taskset", "-c", "0"])
    assert owned_by(run.stdout, "leaky_leak") == (4 * 256, 4, 1)


def test_objects_of_a_modules_new_cache_have_its_name():
    try:
        run = harness.run("kmemleak", "--", "sh", "-ec", f"insmod {LEAKY} cached=6; {RUN}")
    finally:
        subprocess.run(["rmmod", "leaky"], check=True)
    [leak] = [leak for leak in leaks.find(run.stdout, "leaky_cached") if leak.objects == 6]
    assert leak.notes["cache"] == "leaky, unreclaimable"


def test_references_to_a_module_lead_to_who_holds_them():
    """An open tun device has two: one for its file, and one for its socket."""
    subprocess.run(["modprobe", "tun"], check=True)
    shell = harness.Puppet("sh")
    run = harness.start("kmemleak", "--refs", "-a",
                        "--alloc", 'module:module_get/name=="tun"/ptr=1/size=1/stack/',
                        "--free", 'module:module_put/name=="tun"/ptr=1/')
    shell.order("exec 3</dev/net/tun 4</dev/net/tun 5</dev/net/tun 5<&-; echo opened")
    held = leaks.find(run.stop().stdout, "misc_open")
    assert sorted((leak.through("sk_alloc"), leak.objects) for leak in held) == \
        [(False, 2), (True, 2)], run.stdout
    assert leaks.total(run.stdout)[1] == int(Path("/sys/module/tun/refcnt").read_text())
    harness.end_processes()
    subprocess.run(["rmmod", "tun"], check=True)
