# SPDX-License-Identifier: GPL-2.0
"""A census of the kernel's core file is that of the process. Only a guest may set core_pattern."""
import os
import random
import subprocess
from pathlib import Path

import pytest

from support import cores, harness
from support.cores import Census

pytestmark = pytest.mark.guest


@pytest.fixture(autouse=True)
def plain_pattern():
    assert harness.IN_GUEST
    setting = Path("/proc/sys/kernel/core_pattern")
    before = setting.read_text()
    setting.write_text("core")
    yield
    setting.write_text(before)


def test_the_core_has_the_answer_of_its_process_until_it_is_truncated():
    puppet = cores.start()
    live = Census("-p", puppet.pid)
    core = cores.by_kernel(puppet.process)
    assert live.lost and Census(core).answer() == live.answer()
    subprocess.run(["zstd", "-q1", core, "-o", "packed"], check=True)
    assert Census("packed").answer() == live.answer()

    first = min(each.offset for each in cores.segments(core) if each.type == cores.PT_LOAD)
    for end in sorted(random.Random(1).sample(range(first, core.stat().st_size), 3), reverse=True):
        os.truncate(core, end)
        cores.assert_incomplete(core, "the core is truncated, and lacks")
    os.truncate(core, 2000)
    assert "is truncated or damaged" in harness.run("census", core, status=1).stderr


def test_over_65535_mappings_are_read_though_the_kernel_then_lists_no_files():
    setting = Path("/proc/sys/vm/max_map_count")
    before = setting.read_text()
    setting.write_text("100000")
    try:
        puppet = cores.start("many")
    finally:
        setting.write_text(before)
    core = cores.by_kernel(puppet.process)
    with open(core, "rb") as file:
        assert file.read(58)[56:] == b"\xff\xff"
    census = Census(core)
    assert 2800 <= census.facts["blocks"] <= 2810 and 490 <= census.lost <= 500
    assert census.held["kept (core-cases)"] == 2000
    os.truncate(core, core.stat().st_size - 8192)
    cores.assert_incomplete(core, "the core is truncated, and lacks")


def test_memory_that_the_kernel_leaves_out_accuses_no_block():
    cores.assert_incomplete(cores.by_kernel(cores.start("dontdump").process),
                            "leaves out 1.0 MB of writable memory")


def test_a_filter_that_leaves_out_the_heap_is_named():
    puppet = cores.start()
    Path(f"/proc/{puppet.pid}/coredump_filter").write_text("0x32")
    cores.assert_incomplete(cores.by_kernel(puppet.process), "coredump_filter")
