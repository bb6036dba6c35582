# SPDX-License-Identifier: GPL-2.0
"""What only the uprobe engine does: attach, find a linked-in allocator, and leave no trace."""
import fcntl
import json
import os
import pty
import re
import select
import shutil
import signal
import subprocess
import termios
from pathlib import Path

import pytest

from support import harness, leaks, redis
from support.engines import (ENGINES, UPROBE as engine, each_attaching, linking, only_x86_64,
                             unprivileged)
from support.harness import Puppet, workload

JEMALLOC = ("-Wl,-u,mallocx", "-l:libjemalloc_pic.a", "-lm", "-lstdc++")


def server(*flags, program=None):
    puppet = Puppet(program or workload("uprobe-cases.c", *flags))
    puppet.order("hello")
    return puppet


def traced(puppet, *orders, options=()):
    """Attaches, gives the orders, and returns the finished run."""
    run = engine.start("-p", puppet.pid, *options)
    for order in orders:
        puppet.order(order)
    return run.stop()


def changed_code(pid):
    """How many bytes of a process's C library differ from the file's."""
    line = next(line for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
                if "r-xp" in line and "libc.so" in line).split()
    start, end = (int(address, 16) for address in line[0].split("-"))
    with open(f"/proc/{pid}/mem", "rb") as memory, open(line[-1], "rb") as file:
        mapped = os.pread(memory.fileno(), end - start, start)
        stored = os.pread(file.fileno(), end - start, int(line[2], 16))
    return 0 if mapped == stored else sum(a != b for a, b in zip(mapped, stored))


def definitions():
    script = "mount -t tracefs none /sys/kernel/tracing; cat /sys/kernel/tracing/uprobe_events"
    return subprocess.run(["unshare", "--mount", "sh", "-c", script], capture_output=True,
                          text=True, check=True).stdout


def probes_of(pids):
    text = definitions()
    return [pid for pid in pids if f"perf_prof_{pid}_" in text]


def test_a_running_redis_shows_its_keys_under_their_commands():
    process = harness.spawn(*redis.COMMAND)
    redis.await_ready()
    run = engine.start("-p", process.pid)
    orders = "".join(f"sadd set{i} member\nhset hash{i} field value\n" for i in range(300))
    subprocess.run(["redis-cli", "-s", redis.SOCKET], input=orders.encode(), check=True,
                   capture_output=True)
    run.stop()
    assert "found jemalloc in" in run.stderr and "not traced" not in run.stderr
    for command in "saddCommand", "hsetCommand":
        assert leaks.total(run.stdout, command)[1] >= 900
        assert all(leak.through("main") for leak in leaks.find(run.stdout, command))
    assert redis.ask("dbsize") == "600"


@pytest.mark.parametrize("prefix", ["", "je_", "_rjem_"])
def test_jemalloc_linked_in(prefix):
    names = "malloc calloc realloc free mallocx rallocx xallocx dallocx sdallocx".split()
    renames = [f"--redefine-sym={name}={prefix}{name}" for name in names if prefix]
    program = workload("heap-mallocx.c", "-Wl,--exclude-libs,ALL", *JEMALLOC)
    subprocess.run(["objcopy", *renames, program, "program"], check=True)
    run = engine.run("--", "./program")
    assert re.search("found jemalloc in .*/program", run.stderr)
    assert sorted((leak.bytes, leak.frames[0]) for leak in leaks.find(run.stdout, "extended")) == [
        (7, "mallocx"), (40, "xallocx"), (100, "mallocx"), (2000, "rallocx")]


@pytest.mark.extended
def test_rust_with_jemalloc_linked_in():
    program = workload("uprobe-jemalloc.rs", "-C", "link-arg=-lm")
    report = engine.run("--", program).stdout
    assert leaks.total(report, "uprobe_jemalloc::work") == (15000, 11)
    assert leaks.total(report, "rallocx") == (5000, 1)


def without_addresses(report):
    return sorted((leak.bytes, leak.objects, [re.sub(r"^[0-9a-f]{16} ", "", frame)
                                              for frame in leak.frames])
                  for leak in leaks.parse(report))


@pytest.mark.guest
@pytest.mark.parametrize("source, arguments", [("planted.c", ["3"]), ("heap-new.cc", [])])
def test_all_engines_give_the_same_report(source, arguments):
    flags = engine.pacing if source.endswith(".c") else ()
    first, *others = (without_addresses(each.run("--", workload(source, *flags), *arguments).stdout)
                      for each in ENGINES)
    assert others == [first] * len(others) and len(first) >= 4


@pytest.mark.parametrize("compiler, flags, allocator", [
    ("cc", ("-static",), "glibc"), ("cc", ("-static-pie",), "glibc"),
    ("musl-gcc", (), "musl"), ("musl-gcc", ("-static",), "musl")])
def test_static_and_musl_programs(compiler, flags, allocator):
    run = engine.run("--", workload("planted.c", *flags, compiler=compiler), 3)
    assert f"found {allocator} in" in run.stderr
    for function, total in ("fill_cache", (4096000, 1000)), ("churn", (65536, 64)):
        assert leaks.total(run.stdout, function) == total
        assert leaks.find(run.stdout, function)[0].through("main")


def test_a_scripts_interpreter_is_probed_before_it_runs():
    Path("script").write_text(f"#!{workload('heap-mallocx.c', *linking('jemalloc'))}\n")
    Path("script").chmod(0o755)
    assert leaks.total(engine.run("--fail-over", "1M", "--", "./script").stdout) == (2147, 4)


def test_a_stripped_static_program_is_refused_unless_it_has_a_debug_file():
    program = workload("planted.c", "-static")
    subprocess.run(["objcopy", "--only-keep-debug", program, "debug"], check=True)
    subprocess.run(["objcopy", "--strip-all", "--add-gnu-debuglink=debug", program, "program"],
                   check=True)
    assert leaks.total(engine.run("--", "./program", 1).stdout, "fill_cache") == (4096000, 1000)
    Path("debug").unlink()
    assert "no symbol for malloc" in engine.run("--", "./program", status=1).stderr


def test_a_stripped_allocator_gives_no_clean_report():
    program = workload("heap-mallocx.c", "-Wl,--exclude-libs,ALL", *JEMALLOC)
    subprocess.run(["strip", "-o", "program", program], check=True)
    run = engine.run("--fail-over", "1M", "--", "./program", status=24)
    assert "has an allocator linked in, and no symbols" in run.stderr


@pytest.mark.extended
def test_a_pure_go_program_is_refused():
    Path("main.go").write_text('package main\nfunc main() { println("ran") }\n')
    subprocess.run(["go", "build", "-o", "program", "main.go"], check=True,
                   env={**os.environ, "GOCACHE": str(Path.cwd() / "cache"), "GOPROXY": "off"})
    run = engine.run("--", "./program", status=1)
    assert "is a Go program" in run.stderr and "ran\n" not in run.stderr
    run = harness.run("kmemleak", "--alloc", 'uretprobe:runtime.mallocgc@"./program"//ptr=retval/',
                      "--free", "kmem:kfree", "--", "./program", status=2)
    assert "Go moves its stacks" in run.stderr


def test_an_allocator_that_comes_later_is_probed_from_then_on_with_a_warning():
    program = workload("uprobe-cases.c", "-static")
    run = engine.start("--fail-over", "1G", "--", "sh", "-c", f"exec {program}",
                       stdin=subprocess.PIPE, bufsize=0)
    harness.wait_until(lambda: "probed only after it began" in run.stderr)
    run.catch_up()
    run.process.stdin.write(b"leak 10\n")
    run.process.stdin.close()
    assert leaks.total(run.wait(24).stdout, "leak") == (480, 10)


@pytest.mark.parametrize("flags", [(), ("-DINDIRECT", "-Wl,--version-script=local")])
def test_a_jump_out_of_malloc_hides_no_later_call(flags):
    Path("local").write_text("{ local: *; };")
    report = engine.run("--", workload("uprobe-odd-malloc.c", *flags)).stdout
    assert [(leak.bytes, leak.objects) for leak in leaks.find(report, "jump_out")] == [(77, 1),
                                                                                       (5, 1)]


def test_a_call_in_a_handler_that_has_interrupted_malloc_is_seen_and_so_is_that_one():
    report = engine.run("--", workload("uprobe-odd-malloc.c")).stdout
    assert leaks.total(report, "handler") == (signal.SIGUSR1, 1)
    assert (1003, 1) in [(leak.bytes, leak.objects) for leak in leaks.find(report, "interrupted")]


def test_an_allocators_own_strdup_has_the_size_of_its_string():
    [leak] = leaks.find(engine.run("--", workload("uprobe-odd-malloc.c")).stdout, "copy")
    assert (leak.bytes, leak.frames[0]) == (12, "strdup")


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the workload makes x86-64 code")
def test_a_stack_leads_through_code_that_was_made_at_run_time():
    [leak] = leaks.find(traced(server(), "through_jit 1").stdout, "leak")
    assert leak.through("through_jit") and leak.through("main")


def worker_of(puppet):
    puppet.order("worker 2")
    return int(Path(f"/proc/{puppet.pid}/task/{puppet.pid}/children").read_text())


def work(puppet, worker):
    os.kill(worker, signal.SIGUSR1)
    assert puppet.answer() == "worked"


@each_attaching
def test_a_worker_that_exists_already_is_named_or_with_children_traced(engine):
    puppet = server()
    worker = worker_of(puppet)
    run = engine.start("-p", puppet.pid, "--fail-over", "1M").stop(24)
    assert f"{worker} (uprobe-cases)" in run.stderr and "--children" in run.stderr
    run = engine.start("-p", puppet.pid, "--children", "--fail-over", "1M")
    work(puppet, worker)
    assert leaks.total(run.stop().stdout, "leak") == (96, 2)


@each_attaching
def test_a_descendant_that_outlives_the_target_is_named_and_not_accused(engine):
    puppet = server()
    run = engine.start("-p", puppet.pid, "--fail-over", "0")
    worker = worker_of(puppet)
    work(puppet, worker)
    puppet.process.stdin.close()
    assert leaks.total(run.wait(24).stdout, "leak", certain=False) == (96, 2)
    assert f"{worker} (uprobe-cases)" in run.stderr


@pytest.mark.guest
def test_threads_and_children_born_later_are_followed():
    report = traced(server(), "thread", "child 5", "leak 2").stdout
    assert leaks.total(report, "in_thread") == (300, 1)
    assert leaks.total(report, "run_in_child") == (240, 5)
    assert leaks.total(report, "leak") == (336, 7)


@pytest.mark.guest
def test_a_child_keeps_its_probes_when_its_own_children_exit():
    run = traced(server(), *["grandchildren 3"] * 5)
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 12):
        assert "may have lost its probes" in run.stderr or leaks.total(run.stdout, "leak")[1] == 300
        assert leaks.total(run.stdout, "leak", certain=None)[1] > 0
    else:
        assert leaks.total(run.stdout, "leak") == (14400, 300)


def test_several_processes_and_the_end_of_the_last():
    first, second = server(), server(*linking("jemalloc"))
    run = engine.start("-p", f"{first.pid},{second.pid}")
    for puppet, count in (first, 1), (second, 10):
        puppet.order(f"leak {count}")
        puppet.process.stdin.close()
    assert leaks.total(run.wait().stdout, "leak") == (528, 11)


def test_posix_memalign_into_a_global():
    assert leaks.total(traced(server(), "align_off_stack").stdout, "align_off_stack") == (1234, 1)


def test_a_stack_leads_through_a_signal_handler():
    [leak] = leaks.find(traced(server(), "in_signal").stdout, "handler")
    assert leak.through("in_signal") and leak.through("main")


def test_stacks_that_outrun_the_copy_are_told_of():
    puppet = server()
    run = traced(puppet, "big_frame")
    assert not leaks.find(run.stdout, "big_frame")[0].through("main")
    assert "--stack-copy" in run.stderr
    run = traced(puppet, "big_frame", options=["--stack-copy", "63K"])
    assert leaks.find(run.stdout, "big_frame")[0].through("main")
    assert "--stack-copy" not in run.stderr


@pytest.mark.guest
def test_stacks_are_whole_at_every_distance_from_the_top_of_the_stack():
    Path("orders").write_text("ladder\n")
    with open("orders") as orders:
        report = engine.run("--", workload("uprobe-cases.c"), stdin=orders).stdout
    rungs = leaks.find(report, "rung")
    assert len(rungs) == 30 and leaks.total(report, "rung") == (15000, 1500)
    assert all(rung.through("main") for rung in rungs)


def test_a_library_that_was_unloaded_and_deleted_keeps_its_names():
    puppet = server()
    built = workload("heap-plugin.c", "-shared", "-fPIC", "-DNAME=leak_one", "-DSIZE=100")
    library = shutil.copy(built, Path.cwd() / "plugin.so")
    run = engine.start("-p", puppet.pid)
    puppet.order(f"load {library}")
    run.catch_up()
    puppet.order(f"unload {library}")
    [leak] = leaks.find(run.stop().stdout, "leak_one")
    assert leak.bytes == 100 and leak.through("main")


def test_a_process_in_a_mount_namespace_has_its_own_allocator_and_symbols():
    harness.need_root()
    shutil.copy(workload("planted.c", "-static"), "program")
    real = workload("uprobe-cases.c", "-static")
    puppet = Puppet("unshare", "--mount", "sh", "-c",
                    f"mount --bind {real} program && exec ./program")
    puppet.order("hello")
    assert leaks.total(traced(puppet, "leak 3").stdout, "leak") == (144, 3)


def test_a_program_that_was_deleted_since_it_started():
    shutil.copy(workload("uprobe-cases.c", "-static"), "a program")
    puppet = server(program="./a program")
    Path("a program").unlink()
    assert leaks.total(traced(puppet, "leak 3").stdout, "leak") == (144, 3)


@pytest.mark.guest
def test_breakpoints_go_into_the_target_alone_and_only_for_the_run():
    target, bystander = server(), server()
    run = engine.start("-p", target.pid)
    assert changed_code(target.pid) and not changed_code(bystander.pid)
    assert not changed_code(server().pid)
    run.stop()
    assert not changed_code(target.pid)


@pytest.mark.extended
def test_fifty_attaches_leave_the_target_alive_and_no_probes():
    puppet, tracers = server(), []
    puppet.order("busy 2")
    os.setpriority(os.PRIO_PGRP, puppet.pid, 10)
    for attach in range(50):
        run = engine.start("-p", puppet.pid)
        tracers.append(run.process.pid)
        run.send(signal.SIGKILL if attach % 2 else signal.SIGINT)
        run.wait(-signal.SIGKILL if attach % 2 else 0)
        puppet.order("hello")
    assert not changed_code(puppet.pid)
    assert set(probes_of(tracers)) <= {tracers[-1]}
    tracers.append(traced(puppet).process.pid)
    assert not probes_of(tracers)


@pytest.mark.guest
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_call_that_is_under_way_returns_after_the_tracer_has_gone(number):
    puppet = Puppet(workload("uprobe-odd-malloc.c"), "wait")
    assert puppet.order("") == "inside"
    run = engine.start("-p", puppet.pid)
    assert [puppet.order(""), puppet.order("")] == ["returned", "inside"]
    assert "[uprobes" in Path(f"/proc/{puppet.pid}/maps").read_text()
    run.send(number)
    run.wait(None)
    assert [puppet.order(""), puppet.order("")] == ["returned", "inside"]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="only there is it a system call")
@pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])
def test_where_a_return_probe_would_kill_the_return_instructions_are_probed(allocator):
    puppet = server(*linking(allocator))
    puppet.order("confine")
    run = engine.start("-p", puppet.pid,
                       env={"LD_PRELOAD": str(workload("uprobe-uname.c", "-shared", "-fPIC"))})
    assert set(re.findall(rf"(.):perf_prof_{run.process.pid}_", definitions())) == {"p"}
    for order in "leak 3", "resize", "align_off_stack":
        puppet.order(order)
    assert [(leak.bytes, leak.frames[0]) for leak in leaks.find(run.stop().stdout, "main")] == [
        (200000, "realloc"), (1234, "posix_memalign"), (144, "malloc")]
    # It ends with a jump to memset(), which is an ifunc.
    assert set(re.findall(r"has returns of (\w+) that cannot", run.stderr)) <= {"calloc"}


def test_attaching_to_busy_threads_invents_no_leaks():
    puppet = server()
    puppet.order("busy 3")
    run = engine.run("-p", puppet.pid, "--duration", "1s", "--json", "report.json")
    assert json.loads(Path("report.json").read_text())["counts"]["allocations"] > 1000
    assert leaks.total(run.stdout)[1] <= 3


def test_past_max_overhead_it_detaches_and_reports():
    puppet = Puppet(workload("uprobe-cases.c", *engine.pacing), env={"TRACER_STAT": "stat"})
    puppet.order("hello")
    run = engine.start("-p", puppet.pid, "--max-overhead", "5%")
    Path("stat").symlink_to(f"/proc/{run.process.pid}/stat")
    puppet.order("leak 4")
    puppet.order("busy 1")
    assert leaks.total(run.wait().stdout, "leak") == (192, 4)
    assert "detaching" in run.stderr and not changed_code(puppet.pid)


@only_x86_64
def test_a_costly_run_says_once_how_to_do_better():
    puppet = server()
    puppet.order("busy 1")
    run = engine.start("-p", puppet.pid)
    harness.wait_until(lambda: "--engine inject" in run.stderr)
    for _ in range(3):
        run.catch_up()
    assert run.stop().stderr.count("--engine inject") == 1


def test_a_quiet_target_stays_under_max_overhead_and_the_status_line_says_so():
    puppet = server()
    ours, theirs = pty.openpty()
    harness.need_root()
    run = harness.Run("heap", "--engine", "uprobe", "-p", puppet.pid, "--max-overhead", "5",
                      stderr=theirs, env={**os.environ, "TERM": "xterm"},
                      preexec_fn=lambda: fcntl.ioctl(2, termios.TIOCSCTTY, 0))
    os.close(theirs)
    shown = b""
    while shown.count(b"overhead 0% (1.0 times slower)") < 2:
        assert select.select([ours], [], [], 30)[0] and len(shown) < 5000, shown
        shown += os.read(ours, 4096)
        puppet.order("leak 1")
    run.stop()
    os.close(ours)
    assert b"detaching" not in shown


def test_without_rights_the_message_names_them():
    """A user who is not root owns the server, and may inject into it."""
    engine = [] if os.geteuid() == 0 else ["--engine", "uprobe"]
    run = harness.run("heap", *engine, "-p", server().pid, status=1, **unprivileged())
    assert "CAP_" in run.stderr


@pytest.mark.parametrize("words, complaint", [
    (["-p", "1", "--engine", "uprobe", "--sample", "1M"], "every call must trap"),
    (["-p", "1", "--stack-copy", "1M"], "at most 63"),
    (["--max-overhead", "5", "--", "true"], "--engine uprobe"),
    (["-p", "1", "--engine", "preload"], "--engine uprobe"),
    (["--children", "--", "true"], "goes with -p")])
def test_options_that_cannot_be_served(words, complaint):
    words = [server().pid if word == "1" else word for word in words]
    assert complaint in harness.run("heap", *words, status=2).stderr
