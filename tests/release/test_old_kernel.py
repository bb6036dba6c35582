# SPDX-License-Identifier: GPL-2.0
"""The portable archive runs every preset on Debian 11's kernel, which is Linux 5.10."""
import os
import re
import subprocess

import pytest

from support import building, harness, kernel, leaks

pytestmark = pytest.mark.extended

PLANTED = {
    "slab": "{eventfds} 200 100 600",
    # The pages of ramfs cannot be moved, and those of tmpfs can.
    "pages": "mount -t ramfs none /mnt && head -c 4M /dev/zero | tee /mnt/pages >/dev/shm/pages",
    "percpu": "mkdir $(seq -f /sys/fs/cgroup/planted-%g 20)",
    "vmalloc": "for i in $(seq 20); do sleep 600 & done",
    "probes": "{eventfds} 20 10 600",
}
OWN_EVENTS = {"probes": "--alloc kretprobe:alloc_empty_file//ptr=retval/size=1/stack/ "
                        "--free kprobe:__fput//ptr=arg1/"}


@pytest.fixture(scope="module")
def reports():
    """Boots once, and returns what each run printed."""
    program, eventfds = building.portable() / "bin/perf-prof", harness.workload("eventfds.c")
    script = "uname -r\n" + "\n".join(
        f"echo @@{name}; {program} kmemleak {OWN_EVENTS.get(name, '--preset ' + name)} "
        f"-- sh -c '{work}'"
        for name, work in PLANTED.items()).format(eventfds=eventfds)
    printed = subprocess.check_output([harness.ROOT / "tests/guest/boot", "5.10", "sh", "-ec",
                                       script], text=True,
                                      env={**os.environ, "GUEST_OPTIONS": "possible_cpus=3"})
    print(printed)
    assert printed.startswith("5.10.")
    return dict(re.findall(r"^@@(\w+)\n(.*?)(?=^@@|\Z)", printed, re.M | re.S))


def test_slab_has_its_kprobes(reports):
    assert kernel.eventfds(reports["slab"])[1] == 100
    assert "without kprobes" not in reports["slab"]


def test_pages(reports):
    assert leaks.total(reports["pages"], "simple_write_begin") == (4 << 20, 1024)
    assert not leaks.find(reports["pages"], "shmem_alloc_page")


def test_percpu_counts_every_possible_cpu(reports):
    """A cgroup has two per-CPU counters of 8 bytes: its own, and that of its BPF programs."""
    counters = leaks.find(reports["percpu"], "percpu_ref_init")
    assert sorted((leak.through("cgroup_bpf_inherit"), leak.bytes, leak.objects)
                  for leak in counters) == [(False, 20 * 8 * 3, 20), (True, 20 * 8 * 3, 20)]


def test_vmalloc(reports):
    """Each CPU keeps two stacks of threads that have ended, for the next ones."""
    size, count = leaks.total(reports["vmalloc"], "copy_process")
    assert 18 <= count <= 22 and size == count * (16 << 10)


def test_a_return_probe_has_its_callers_stack(reports):
    [leak] = leaks.find(reports["probes"], "do_eventfd")
    assert leak.objects == 10 and " alloc_file+" in leak.frames[0]


def test_taking_a_stack_does_not_count_as_a_missed_call(reports):
    assert " missed " not in reports["vmalloc"] + reports["probes"]
