# SPDX-License-Identifier: GPL-2.0
"""kmemleak --sample where it cannot work. A seccomp filter keeps each run from loading BPF."""
import errno
from pathlib import Path

import pytest

from support import harness

HIDE_BTF = ("unshare", "-m", "sh", "-c",
            '[ ! -d /sys/kernel/btf ] || mount -t tmpfs none /sys/kernel/btf; exec "$@"', "sh")
OBSTACLES = {
    "no call": (errno.ENOSYS, (), "no system call bpf()", "CONFIG_BPF_SYSCALL=y"),
    "denied": (errno.EPERM, (), "bpf() is denied", "seccomp"),
    "no BTF": (0, HIDE_BTF, "BTF cannot be read", "CONFIG_DEBUG_INFO_BTF=y"),
    "no rights": (0, ("setpriv", "--bounding-set", "-bpf,-sys_admin"), "no right", "CAP_BPF"),
    "user namespace": (0, ("unshare", "-r"), "user namespace", "root of the machine"),
}


def without_bpf(failure=0):
    return harness.workload("deny-bpf.c"), failure


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_the_run_and_the_doctor_name_the_cause_and_the_way_out(obstacle):
    harness.need_root()
    failure, wrapper, cause, way_out = OBSTACLES[obstacle]
    wrapper = (*wrapper, *without_bpf(failure))
    run = harness.run("kmemleak", "--sample", "512K", "--", "touch", "ran", status=1,
                      wrapper=wrapper)
    assert cause in run.stderr and way_out in run.stderr and "leave --sample out" in run.stderr
    assert not Path("ran").exists()

    lines = harness.run("doctor", status=None, wrapper=wrapper).stdout.splitlines()
    [at] = [i for i, line in enumerate(lines) if line.split()[:2] == ["limited", "bpf"]]
    assert cause in lines[at] and way_out in lines[at + 1]


def test_the_doctor_and_exact_tracing_load_nothing():
    harness.need_root()
    assert " bpf " in harness.run("doctor", wrapper=without_bpf()).stdout
    harness.run("kmemleak", "--", "true", wrapper=without_bpf())


@pytest.mark.parametrize("options, said", [
    ("--sample 512K --scan", "must know every object"),
    ("--sample 512K --alloc kmem:kmalloc --free kmem:kfree", "slab and pages presets"),
    ("--sample 512K --preset slab,vmalloc", "and not vmalloc"),
    ("--sample 512K --stacks adaptive", "leave out --stacks adaptive"),
    ("--sample 512K --refs", "slab and pages presets"),
    ("--sample 2048G", "at most 1024G"),
    ("--sample 0", "--sample"),
])
def test_what_a_sample_cannot_serve_is_a_mistake_in_the_command(options, said):
    run = harness.run("kmemleak", *options.split(), "--", "true", status=2, wrapper=without_bpf())
    assert said in run.stderr
