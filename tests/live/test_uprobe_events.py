# SPDX-License-Identifier: GPL-2.0
"""uprobe: and uretprobe: events in kmemleak, on a program's own pool."""
import shutil
import subprocess
from pathlib import Path

import pytest

from support import harness, leaks
from support.harness import Puppet, workload

GET = 'uretprobe:pool_get@"./app"//ptr=retval/size=arg2/stack/'
PUT = 'uprobe:pool_put@"./app"//ptr=arg2/'


@pytest.fixture(autouse=True)
def app(work_folder):
    harness.need_root()
    shutil.copy(workload("uprobe-pool.cc"), "app")


def launched(alloc, free, *options, command=("./app",)):
    Path("orders").write_text("go\n")
    with open("orders") as orders:
        return harness.run("kmemleak", "--alloc", alloc, "--free", free, *options, "--", *command,
                           stdin=orders)


@pytest.mark.guest
def test_a_pool_whose_getter_may_throw():
    report = launched(GET, PUT).stdout
    assert report.startswith("ok\n")
    lost, in_child = leaks.parse(report)
    assert (lost.bytes, lost.objects, in_child.bytes) == (640, 10, 7)
    assert lost.frames[0] == "pool_get" and "lose()" in lost.frames[1] and lost.through("main")
    assert in_child.through("lose_in_child()")


def test_a_running_process_whose_file_has_been_replaced():
    puppet, bystander = Puppet("./app"), Puppet("./app")
    puppet.order("go")
    Path("app").unlink()
    shutil.copy(workload("planted.c"), "app")
    run = harness.start("kmemleak", "--alloc", GET, "--free", PUT, "-p", puppet.pid)
    for each in puppet, bystander, puppet:
        each.order("go")
    assert leaks.total(run.stop().stdout, "lose()") == (1280, 20)
    assert puppet.order("go") == "ok"


def test_a_filter_on_the_arguments_and_a_limit_on_the_stack():
    report = launched('uretprobe:pool_get@"./app"/arg2==64/ptr=retval/size=arg2/stack/max-stack=2/',
                      PUT).stdout
    assert [(leak.bytes, len(leak.frames)) for leak in leaks.parse(report)] == [(640, 2)]


def test_objects_without_a_size_are_listed():
    report = launched('uretprobe:pool_get@"./app"//ptr=retval/', PUT).stdout
    assert "KMEMLEAK REPORT: 11" in report and report.count("retval=0x") == 11


def test_an_entry_can_be_the_allocation():
    report = launched('uprobe:pool_put@"./app"//ptr=arg2/size=1/stack/',
                      'uprobe:pool_borrow@"./app"//ptr=arg1/').stdout
    [leak] = leaks.parse(report)
    assert leak.objects == 1 and "behave()" in leak.frames[1] and leak.through("main")


def test_a_c_function_that_ends_in_another_file_gets_a_return_probe():
    program = workload("heap-cases.c")
    libc = subprocess.run(["cc", "-print-file-name=libc.so.6"], capture_output=True, text=True)
    report = launched(f'uretprobe:tail_call@"{program}"//ptr=retval/size=arg1/stack/',
                      f'uprobe:free@"{libc.stdout.strip()}"//ptr=arg1/',
                      command=(program, "last_calls")).stdout
    [leak] = leaks.parse(report)
    assert leak.bytes == 11 and "last_calls" in leak.frames[1] and leak.through("main")


@pytest.mark.parametrize("alloc, target, complaint", [
    ('uretprobe:pool_borrow@"./app"//ptr=retval/', ["--", "./app"], "may throw"),
    ('uretprobe:pool_gett@"./app"//ptr=retval/', ["--", "./app"], "did you mean pool_get?"),
    ('uretprobe:pool_get@"./none"//ptr=retval/', ["--", "./app"], "cannot open ./none"),
    ('uretprobe:pool_get@"/dev/null"//ptr=retval/', ["--", "./app"], "cannot open /dev/null"),
    (GET, [], "give -p PID or a command"),
    (GET, ["-C", "0", "--", "./app"], "none of -t, -C")])
def test_refusals(alloc, target, complaint):
    run = harness.run("kmemleak", "--alloc", alloc, "--free", PUT, "--duration", "1s", *target,
                      status=2)
    assert complaint in run.stderr and "tracing started" not in run.stderr


def references(*options, get="uprobe:object_get@{app}//ptr=arg1/size=1/stack/", status=0):
    app = f'"{workload("kernel-references.c")}"'
    return harness.run("kmemleak", "--alloc", get.format(app=app), "--free",
                       f"uprobe:object_put@{app}//ptr=$arg1/", *options, "--", app.strip('"'),
                       status=status)


@pytest.mark.parametrize("get", ["uprobe:object_get@{app}//ptr=arg1/size=1/stack/",
                                 "uretprobe:object_get@{app}//ptr=$retval/size=1/stack/"])
def test_refs_keeps_the_get_that_has_no_put(get):
    run = references("--refs", "--record", "rec", get=get)
    [leak] = leaks.parse(run.stdout)
    assert leak.objects == 100 and leak.through("forgetful")
    assert harness.run("report", "rec").stdout == run.stdout


def test_without_refs_a_repeated_address_is_no_clean_run():
    run = references("--fail-over", 0, "--record", "rec", status=24)
    assert "100 allocations were at an address that was still live" in run.stderr
    assert "--refs" in run.stderr
    harness.run("report", "--fail-over", 0, "rec", status=24)


def test_refs_needs_events_and_settle_needs_the_kernel():
    assert "--alloc" in harness.run("kmemleak", "--refs", "--", "true", status=2).stderr
    assert "defers no frees" in references("--settle", 1, status=2).stderr
