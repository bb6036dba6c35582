# SPDX-License-Identifier: GPL-2.0
"""What kmemleak --scan does when it cannot read the kernel, or knows only part of it."""
from pathlib import Path

import pytest

from support import harness
from support.kernel_scan import GATE

pytestmark = pytest.mark.guest

BTF = Path("/sys/kernel/btf/vmlinux")


def after(mount):
    """A wrapper that runs perf-prof with one more mount, which only it sees."""
    return ["unshare", "--mount", "sh", "-c", f'mount {mount} && exec "$@"', "sh"]


def without_name(name):
    """A wrapper under which the kernel's BTF has another name in place of this one."""
    old, types = f"\0{name}\0".encode(), BTF.read_bytes()
    assert old in types
    Path("btf").write_bytes(types.replace(old, old.upper()))
    return after(f"--bind btf {BTF}")


@pytest.mark.parametrize("wrapper, cause, way_out", [
    (lambda: after(f"-t tmpfs none {BTF.parent}"), "no BTF", "CONFIG_DEBUG_INFO_BTF"),
    (lambda: after("--bind /dev/null /proc/kcore"), "does not describe", "container"),
    (lambda: ["setpriv", "--bounding-set", "-sys_rawio"], "/proc/kcore", "CAP_SYS_RAWIO"),
    (lambda: without_name("red_left_pad"), "kmem_cache.red_left_pad", "CONFIG_SLUB"),
], ids=["no-btf", "masked", "no-right", "unknown-slab"])
def test_it_is_refused_before_tracing(wrapper, cause, way_out):
    run = harness.run(*GATE, "--", "touch", "ran", wrapper=wrapper(), status=1)
    assert cause in run.stderr and way_out in run.stderr
    assert "tracing started" not in run.stderr and not Path("ran").exists()


def test_an_unknown_layout_is_named_and_gives_no_clean_result():
    run = harness.run(*GATE, "--", "true", wrapper=without_name("bound_map"), status=24)
    assert "may miss leaks" in run.stderr and "pcpu_chunk.bound_map" in run.stderr
    assert "verdict: unreachable" not in run.stdout


def test_a_cap_that_leaves_no_room_gives_no_clean_result():
    run = harness.run(*GATE, "--max-memory", "4M", "--", "sh", "-c", ": >file", status=24)
    assert "raise --max-memory" in run.stderr


def test_the_doctor_finds_the_kernel_readable():
    lines = harness.run("doctor").stdout.splitlines()
    assert ["ok", "kcore"] in [line.split()[:2] for line in lines]
