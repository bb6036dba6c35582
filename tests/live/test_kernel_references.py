# SPDX-License-Identifier: GPL-2.0
"""Reference counts and file descriptors in the kernel, by the recipes of kernel-growth.md."""
import re
from pathlib import Path

import pytest

from support import harness, kernel, leaks


@pytest.fixture(autouse=True)
def root():
    harness.need_root()


@pytest.mark.guest
def test_open_files_are_counted_whichever_call_made_them():
    puppet = kernel.puppet()
    run = harness.start("kmemleak", "-p", puppet.pid, "--only", "^alloc_empty_file$")
    for order in ["files 50", "keep 7", "release 2"]:
        puppet.order(order)
    files = [leak for leak in leaks.find(run.stop().stdout)
             if re.search(r" (alloc_empty_file|__alloc_file)\b", leak.frames[0])]
    assert [(leak.objects, leak.through("do_eventfd")) for leak in files] == \
        [(50, False), (5, True)]


def test_uprobes_give_the_whole_stack_of_a_descriptor():
    puppet = kernel.puppet()
    libc = re.search(r"/.*/libc\.so.*", Path(f"/proc/{puppet.pid}/maps").read_text())[0]
    run = harness.start(
        "kmemleak", "-p", puppet.pid,
        "--alloc", f'uretprobe:open@"{libc}"/(int)retval>=0/ptr=(int)retval+1/size=1/stack/',
        "--free", f'uprobe:close@"{libc}"//ptr=(int)arg1+1/')
    puppet.order("files 50")
    puppet.order("release 5")
    [leak] = leaks.parse(run.stop().stdout)
    assert leak.objects == 45 and leak.through("keep_files") and leak.through("main")


@pytest.mark.parametrize("strangers_puts, status", [(0, 0), (2, 24)])
def test_a_put_from_outside_the_target_is_no_clean_run(strangers_puts, status):
    """Here each eventfd is a reference to one object."""
    puppet, stranger = kernel.puppet(), kernel.puppet()
    ours = f"_pid=={puppet.pid}||_pid=={stranger.pid}"
    run = harness.start("kmemleak", "--refs", "--fail-over", 0, "--record", "rec", "-p", puppet.pid,
                        "--alloc", "syscalls:sys_exit_eventfd2//ptr=1/size=1/",
                        "--free", f"syscalls:sys_enter_close/{ours}/ptr=1/")
    puppet.order("keep 5")
    puppet.order(f"release {5 - strangers_puts}")
    stranger.order("churn 2")
    run.stop(status)
    assert ("2 references were dropped by tasks whose gets" in run.stderr) == bool(strangers_puts)
    harness.run("report", "--fail-over", 0, "rec", status=status)
