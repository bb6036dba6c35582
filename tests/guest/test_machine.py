# SPDX-License-Identifier: GPL-2.0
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
    command = kernel.clean_work(500, execs=20)[2]
    shell.order(kernel.clean_work(20, execs=2)[2] + "; echo warm")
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


def bpf_on(event):
    return harness.Puppet(harness.workload("kernel-bpf.c"),
                          kernel.in_tracefs(f"cat events/kmem/{event}/id").strip())


def test_a_bpf_program_that_hides_allocations_keeps_the_gate_from_passing():
    puppet, bpf = kernel.puppet(), bpf_on("kmalloc")
    run = harness.start("kmemleak", "--fail-over", "1M", "--record", "rec", "-p", puppet.pid)
    bpf.order("attach")
    puppet.order("keep 100")
    run.stop(status=24)
    assert kernel.eventfds(run.stdout, certain=None)[0] != 6400
    assert run.stderr.count("a BPF program is attached to kmem:kmalloc,") == 1
    harness.run("report", "--fail-over", "1M", "rec", status=24)


def test_a_bpf_program_that_hides_frees_makes_no_leak_and_ends_with_itself():
    puppet, bpf = kernel.puppet(), bpf_on("kfree")
    bpf.order("attach")
    run = harness.start(*kernel.KMALLOC, "-p", puppet.pid)
    puppet.order("keep 100")
    puppet.order("release 100")
    run.catch_up()
    bpf.order("detach")
    run.catch_up()
    puppet.order("keep 5")
    assert kernel.eventfds(run.stop().stdout) == (5 * 64, 5)
    assert kernel.eventfds(run.stdout, certain=False)[1] >= 95


def test_at_paranoid_3_the_advice_is_the_capability_that_works():
    assert Path("/proc/sys/kernel/perf_event_paranoid").read_text() == "3\n"

    def with_capability(name, status):
        capabilities = f"+{name},+dac_read_search"
        script = ('mount -t tracefs none /sys/kernel/tracing 2>/dev/null; exec setpriv '
                  f'--reuid 65534 --inh-caps {capabilities} --ambient-caps {capabilities} "$@"')
        return harness.run("kmemleak", "--alloc", "kmem:kmalloc", "--free", "kmem:kfree", "--",
                           "true", wrapper=["unshare", "-m", "sh", "-c", script, "sh"],
                           status=status).stderr

    refusal = with_capability("perfmon", 1)
    assert "CAP_SYS_ADMIN" in refusal and "CAP_PERFMON" not in refusal
    assert "tracing started" in with_capability("sys_admin", 0)
