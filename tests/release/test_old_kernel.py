"""The portable archive runs every preset on Debian 11's kernel, which is Linux 5.10."""
import re
import subprocess

import pytest

from support import building, harness, kernel, leaks

pytestmark = pytest.mark.extended

PLANTED = {
    "slab": "{eventfds} 200 100 600",
    "pages": "head -c 4M /dev/zero >/dev/shm/pages",
    "percpu": "mkdir $(seq -f /sys/fs/cgroup/planted-%g 20)",
    "vmalloc": "for i in $(seq 20); do sleep 600 & done",
}


@pytest.fixture(scope="module")
def reports():
    """Boots once, and returns what each preset printed."""
    program, eventfds = building.portable() / "bin/perf-prof", harness.workload("eventfds.c")
    script = "uname -r\n" + "\n".join(
        f"echo @@{name}; {program} kmemleak --preset {name} -- sh -c '{work}'"
        for name, work in PLANTED.items()).format(eventfds=eventfds)
    printed = subprocess.check_output([harness.ROOT / "tests/guest/boot", "5.10", "sh", "-ec",
                                       script], text=True)
    print(printed)
    assert printed.startswith("5.10.")
    return dict(re.findall(r"^@@(\w+)\n(.*?)(?=^@@|\Z)", printed, re.M | re.S))


def test_slab_has_its_kprobes(reports):
    assert kernel.eventfds(reports["slab"])[1] == 100
    assert "without kprobes" not in reports["slab"]


def test_pages(reports):
    assert leaks.total(reports["pages"], "shmem_alloc_page") == (4 << 20, 1024)


def test_percpu(reports):
    assert leaks.total(reports["percpu"], "percpu_ref_init")[1] == 20


def test_vmalloc(reports):
    """Each CPU keeps two stacks of threads that have ended, for the next ones."""
    size, count = leaks.total(reports["vmalloc"], "copy_process")
    assert 18 <= count <= 22 and size == count * (16 << 10)
