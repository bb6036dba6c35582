# SPDX-License-Identifier: GPL-2.0
"""kmemleak --sample, on a module whose megabytes have a known fate."""
import ctypes
import json
import math
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support import harness, leaks
from support.kernel_scan import MODULES, REPEATS

pytestmark = pytest.mark.guest

RUN = "/sys/module/sampled/parameters/run"
KB, MB = 1 << 10, 1 << 20
SMALL = 16 * KB  # an interval at which a few megabytes give hundreds of samples
SAMPLE = ("kmemleak", "--style", "leak", "--sample")
FREED = ["by_kfree_rcu", "by_call_rcu", "by_worker", "by_bulk", "all_in_bulk", "churn_pages"]
# The space of each leak, the size of its objects, and the part of them that stays.
LEAKED = {"leak": ("slab", 256, 1), "leak_large": ("slab", 32 * KB, 1),
          "leak_cached": ("slab", 320, 1), "leak_in_bulk": ("slab", 320, 1),
          "leak_pages": ("pages", 32 * KB, 1), "leak_quarters": ("pages", 32 * KB, 1 / 4),
          "leak_bulk_pages": ("pages", 4 * KB, 1), "leak_charged_pages": ("pages", 4 * KB, 1)}
PLANTED = 8000 * KB


def script(*names, size=PLANTED):
    return "; ".join(f"echo {name} {size // KB} >{RUN}" for name in names)


def plant(name, size=PLANTED):
    Path(RUN).write_text(f"{name} {size // KB}")


@pytest.fixture(scope="module", autouse=True)
def module():
    subprocess.run(["insmod", MODULES / "sampled/sampled.ko"], check=True)
    yield
    subprocess.run(["rmmod", "sampled"], check=True)


@pytest.fixture(autouse=True)
def released():
    yield
    plant("release")


def own(text, name, space=None, certain=True):
    """The blocks that a scenario has allocated itself, without the slabs beneath them."""
    return [leak for leak in leaks.find(text, f"sampled_{name}", certain, space)
            if "([sampled])" in leak.frames[0]]


def bytes_of(text, name, space=None):
    return sum(leak.bytes for leak in own(text, name, space))


def about(size, interval=SMALL):
    """Five standard errors are passed by chance once in a million times."""
    return pytest.approx(size, abs=5 * math.sqrt(size * interval))


def test_a_leak_is_estimated_and_comes_first_beside_ten_times_as_much_churn():
    errors = []
    for _ in REPEATS:
        run = harness.run(*SAMPLE, "512K", "--json", "leak.json", "-a", "--", "sh", "-c",
                          script("leak_in_churn", size=64 * MB))
        first = leaks.parse(run.stdout)[0]
        assert first.certain and "sampled_leak_in_churn" in first.frames[0]
        assert first.bytes == about(64 * MB, 512 * KB)
        assert first.bytes / first.objects == pytest.approx(256, rel=0.01)
        assert not leaks.find(run.stdout, "sampled_churn", None)
        brief = harness.run("report", "leak.json", "--style", "brief").stdout
        assert re.search(r"sampled_\w+", brief)[0] == "sampled_leak_in_churn"
        assert "estimates" in brief
        errors.append(first.bytes / (64 * MB) - 1)
        plant("release")
    print("errors:", *(f"{error:+.1%}" for error in errors))
    assert sum(abs(error) > 0.25 for error in errors) <= math.ceil(len(errors) / 10)


@pytest.fixture(scope="module")
def everything(module):
    folder = harness.scratch_folder()
    run = harness.run(*SAMPLE, SMALL, "--preset", "slab,pages", "-a", "--record", "run.rec",
                      "--json", "run.json", "--metrics", "run.prom", "--", "sh", "-c",
                      script(*LEAKED, "leak_movable_pages", *FREED, "wait") + "; "
                      + script("leak_in_timer", size=MB), cwd=folder)
    run.folder = folder
    return run


@pytest.mark.parametrize("name", LEAKED)
def test_each_kind_of_leak_is_estimated_without_bias(everything, name):
    space, size, kept = LEAKED[name]
    found = own(everything.stdout, name, space)
    total = sum(leak.bytes for leak in found)
    assert total == about(PLANTED * kept, SMALL if kept == 1 else 2 * size)
    assert total / sum(leak.objects for leak in found) == pytest.approx(size, rel=0.15)
    assert not own(everything.stdout, name, space, certain=False)


@pytest.mark.parametrize("name", [*FREED, "leak_movable_pages"])
def test_what_is_freed_in_any_way_or_is_movable_leaves_no_finding(everything, name):
    assert not own(everything.stdout, name, certain=None)


def test_nothing_is_lost_and_only_samples_leave_the_kernel(everything):
    assert "lost" not in everything.stderr and "blind spot" not in everything.stderr
    allocations, frees = map(int, re.search(r"TOTAL alloc (\d+) free (\d+)",
                                            everything.stdout).groups())
    assert 2000 < frees < allocations < 30000


def test_each_cache_has_its_name_without_a_free(everything):
    for name, cache in [("leak", "kmalloc-256"), ("leak_large", "kmalloc-large"),
                        ("leak_cached", "sampled_cache"), ("leak_in_bulk", "sampled_cache")]:
        assert {leak.notes["cache"] for leak in own(everything.stdout, name, "slab")} == {
            f"{cache}, unreclaimable"}


def test_stacks_have_none_of_our_frames_and_end_at_an_interrupt(everything):
    assert not [frame for leak in leaks.find(everything.stdout, "sampled_leak_in_bulk")
                for frame in leak.frames if "bpf" in frame or "[unknown]" in frame]
    found = own(everything.stdout, "timer", "slab")
    assert sum(leak.bytes for leak in found) == about(MB)
    assert not any(leak.through("do_idle") for leak in found)


def test_the_files_hold_the_same_estimates(everything):
    for name in "run.rec", "run.json":
        again = harness.run("report", everything.folder / name, "--style", "leak").stdout
        for leak in "leak", "leak_quarters":
            assert bytes_of(again, leak) == bytes_of(everything.stdout, leak)
    assert f'"sample_interval":{SMALL}' in json.dumps(
        json.loads((everything.folder / "run.json").read_text()), separators=",:")
    assert re.search(rf"sample_interval_bytes.* {SMALL}$",
                     (everything.folder / "run.prom").read_text(), re.M)


def shell(*wrapper):
    """A puppet that runs each order as a command."""
    puppet = harness.Puppet(*wrapper, "sh", "-c", 'while read -r line; do eval "$line"; echo; done')
    puppet.order(":")
    return puppet


def assert_only_the_target_counts(run, *insiders):
    """Each insider leaks by itself and in a child. We leak too, and free what they have not."""
    for insider in insiders:
        insider.order(script("leak_large", size=MB))
    plant("release")
    plant("leak_twin", 2 * MB)
    for insider in insiders:
        insider.order(f"{script('leak', size=2 * MB)}; ({script('leak_cached', size=2 * MB)})")
    text = run.stop().stdout
    assert bytes_of(text, "leak") == about(2 * MB * len(insiders))
    assert bytes_of(text, "leak_cached") == about(2 * MB * len(insiders))
    assert not own(text, "leak_twin", certain=None) and not own(text, "leak_large", certain=None)
    return text


@pytest.mark.parametrize("option", ["-p", "-t"])
def test_a_task_counts_with_its_children_and_has_user_frames(option):
    insider = shell()
    text = assert_only_the_target_counts(harness.start(*SAMPLE, SMALL, option, insider.pid),
                                         insider)
    assert all("libc.so" in " ".join(leak.frames) for leak in own(text, "leak"))


def test_cgroups_count_with_those_below_them(cgroup):
    folders = [cgroup / "a", cgroup / "b", cgroup / "b/below"]
    for folder in folders:
        folder.mkdir()
    insiders = [shell(*harness.entering(folder)) for folder in folders[::2]]
    run = harness.start(*SAMPLE, SMALL, "--cgroups", f"{folders[0]},{folders[1]}")
    assert_only_the_target_counts(run, *insiders)
    harness.end_processes()
    for folder in reversed(folders):
        folder.rmdir()


def test_only_the_chosen_cpu_counts(second_cpu):
    allowed = os.sched_getaffinity(0)
    insider = shell("taskset", "-c", "1")
    run = harness.start(*SAMPLE, SMALL, "-C", "1")
    os.sched_setaffinity(0, {0})
    try:
        assert_only_the_target_counts(run, insider)
    finally:
        os.sched_setaffinity(0, allowed)


def test_a_cpu_that_comes_online_is_sampled_too(second_cpu):
    second_cpu.write_text("0")
    run = harness.start(*SAMPLE, SMALL)
    second_cpu.write_text("1")
    harness.wait_until(lambda: "CPU 1 has come online" in run.stderr)
    shell("taskset", "-c", "1").order(script("leak", "by_bulk", size=2 * MB))
    text = run.stop().stdout
    assert bytes_of(text, "leak") == about(2 * MB) and not own(text, "by_bulk", certain=None)


def test_a_command_in_a_pid_namespace_is_narrowed_to_one_cache_and_listed():
    in_a_child = script("leak_cached", size=MB)
    run = harness.run(*SAMPLE, SMALL, "--cache", "sampled_cache", "-v", "--", "sh", "-c",
                      script("leak", "leak_twin", size=MB) + f"; ({in_a_child})",
                      wrapper=("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c",
                               '"$@"; exit', "sh"))
    assert {leak.notes["cache"] for leak in leaks.parse(run.stdout)} == {
        "sampled_cache, unreclaimable"}
    assert bytes_of(run.stdout, "leak_cached") == about(MB)
    assert re.search(r" sh +\d+ .*kmem:kmem_cache_alloc: call_site=sampled_leak_cached\S* "
                     r"ptr=0xffff\w+ .*bytes_req=312 bytes_alloc=320 gfp_flags=GFP_KERNEL",
                     run.stdout)


def test_a_full_map_is_a_loss_and_keeps_a_gate_from_passing():
    run = harness.run(*SAMPLE, 1, "--max-memory", "1M", "--cache", "sampled_cache", "--fail-on",
                      "growing", "--", "sh", "-c", script("leak_cached", size=1250 * KB), status=24)
    room = int(re.search(r"map is full with (\d+) samples", run.stderr)[1])
    lost = sum(map(int, re.findall(r"lost (\d+) events", run.stderr)))
    assert leaks.total(run.stdout, "sampled_leak_cached")[1] == room and room + lost == 4000


def test_a_full_ring_is_a_loss_and_makes_no_false_leak():
    run = harness.start(*SAMPLE, SMALL, "-m", 4)
    plant("leak", 200 * KB)
    run.catch_up()
    run.send(signal.SIGSTOP)
    harness.wait_until(lambda: ") T " in Path(f"/proc/{run.process.pid}/stat").read_text())
    plant("leak_cached")
    plant("release")
    run.send(signal.SIGCONT)
    run.stop()
    assert re.search(r"lost \d+ events", run.stderr)
    assert own(run.stdout, "leak_cached", certain=False)
    assert not own(run.stdout, "leak_cached") and not own(run.stdout, "leak")


def bpf_objects():
    """Tells for programs, maps and links whether the kernel has any."""
    call, first_id = ctypes.CDLL(None).syscall, ctypes.create_string_buffer(12)
    return [call(321, command, first_id, 12) == 0 for command in (11, 12, 31)]


def hooks_on(pid, tracepoint):
    return sum(f"tp_name:\t{tracepoint}\n" in info.read_text()
               for info in Path(f"/proc/{pid}/fdinfo").iterdir() if int(info.name) < 100)


def test_another_tracer_sees_every_event_and_a_kill_leaves_nothing():
    sampler = harness.start(*SAMPLE, "512K", "--preset", "slab,pages")
    assert bpf_objects() == [True] * 3
    exact = harness.run("kmemleak", "--alloc", "kmem:kmalloc", "--free", "kmem:kfree", "--", "sh",
                        "-c", script("leak", "churn", "by_kfree_rcu", size=100 * KB))
    assert "lost" not in exact.stderr and "BPF" not in exact.stderr
    assert leaks.total(exact.stdout, "sampled_leak") == (100 * KB, 400)
    for name in "sampled_churn", "sampled_by_kfree_rcu":
        assert not leaks.find(exact.stdout, name, None)
    sampler.send(signal.SIGKILL)
    sampler.wait(-signal.SIGKILL)
    harness.wait_until(lambda: not any(bpf_objects()))


def test_a_slow_leak_grows_while_interrupts_free_beside_it():
    """The kernel skips a program that an interrupt has caught, until its twin has come."""
    run = harness.start(*SAMPLE, "256K", "--metrics", "now.prom")
    harness.wait_until(lambda: plant("by_call_rcu", MB) or hooks_on(run.process.pid, "kfree") == 2)
    for _ in range(20):
        plant("leak", MB)
        plant("by_call_rcu", MB)
        subprocess.run(["sleep", "0.2"], check=True)
    plant("wait")
    [leak] = own(run.stop().stdout, "leak")
    assert leak.verdict == "growing"
