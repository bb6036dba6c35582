"""What can only be tried where the kernel is ours to disturb."""
import os
from pathlib import Path

import pytest

from support import harness, kernel, leaks

pytestmark = pytest.mark.guest


def weight(run):
    return leaks.total(run.stdout, certain=None)[0]


def test_kprobes_remove_nearly_all_that_plain_pairing_leaves():
    """Both tracers watch the same run, so that they differ in nothing else."""
    shell = harness.Puppet("sh")
    command = kernel.clean_work(500)[2]
    shell.order(kernel.clean_work(20)[2] + "; echo warm")
    plain = harness.start("kmemleak", "--no-kprobes", "-p", shell.pid)
    probed = harness.start("kmemleak", "-p", shell.pid)
    shell.order(command + "; echo done")
    left, left_by_plain = weight(probed.stop()), weight(plain.stop())
    print(f"left with kprobes: {left} bytes; without: {left_by_plain}", probed.stdout)
    assert "lost" not in plain.stderr + probed.stderr
    assert left < 0.02 * left_by_plain


def test_with_kprobes_open_epoll_sets_are_exact():
    puppet = kernel.puppet()
    run = harness.start("kmemleak", "-p", puppet.pid)
    puppet.order("epolls 500")
    sets = [leak for leak in leaks.find(run.stop().stdout, "do_epoll_create")
            if "ep_alloc" in leak.frames[0] or "do_epoll_create" in leak.frames[0]]
    assert [leak.objects for leak in sets] == [500]


def test_hidden_kernel_addresses_give_one_hint_and_the_right_total():
    setting = Path("/proc/sys/kernel/kptr_restrict")
    before = setting.read_text()
    setting.write_text("2")
    try:
        run = harness.run(*kernel.KMALLOC, "--", harness.workload("eventfds.c"), 0, 100, 60)
        doctor = harness.run("doctor", status=None)
    finally:
        setting.write_text(before)
    assert run.stderr.count("kptr_restrict") == 1
    assert (6400, 100) in [(leak.bytes, leak.objects) for leak in leaks.find(run.stdout)]
    assert "sysctl kernel.kptr_restrict=1" in doctor.stdout


@pytest.mark.parametrize("online_at_start", [True, False])
def test_a_cpu_that_returns_is_traced_again(second_cpu, online_at_start):
    puppet = kernel.puppet()
    second_cpu.write_text("1" if online_at_start else "0")
    run = harness.start(*kernel.KMALLOC, "-p", puppet.pid)
    second_cpu.write_text("0")
    puppet.order("keep 50")
    second_cpu.write_text("1")
    os.sched_setaffinity(puppet.pid, {1})
    puppet.order("release 50")
    harness.wait_until(lambda: "lost" in run.stderr, "the CPU's return to be noticed")
    puppet.order("keep 400")
    puppet.order("release 300")
    assert kernel.eventfds(run.stop().stdout) == (6400, 100)
    assert "CPU 1 has come online" in run.stderr
