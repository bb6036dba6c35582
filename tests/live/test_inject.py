# SPDX-License-Identifier: GPL-2.0
"""What only the inject engine does, and what it must never do to a process."""
import json
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from support import harness, injection, leaks
from support.engines import ALLOCATORS, INJECT as engine, UPROBE, linking, only_x86_64, unprivileged
from support.harness import Puppet, workload
from support.injection import Busy, changed_files

pytestmark = only_x86_64
TEN_BLOCKS = (10010, 10)
FEW_PAGES = 256 << 10
SYS_SOCKETPAIR, SYS_FUTEX, SYS_REBOOT, SYS_PROCESS_VM_READV = 53, 202, 169, 310


def server(*orders, program=None, **options):
    """Attaching to a process that is not our child takes root, under Yama."""
    harness.need_root()
    Path("empty").mkdir(exist_ok=True)
    puppet = Puppet(program or workload("inject-cases.c"), **options)
    for order in "hello", *orders:
        puppet.order(order)
    return puppet


def traced(puppet, *orders, options=(), status=0):
    """Attaches with a gate that only missing evidence trips, and gives the orders."""
    run = engine.start("-p", puppet.pid, "--fail-over", "1G", *options)
    for order in orders:
        assert puppet.order(order) == "ok"
    return run.stop(status)


def declined(puppet):
    """Returns the message, once it is sure that the process is as it was."""
    before = injection.descriptors(puppet.pid)
    message = engine.run("-p", puppet.pid, status=1).stderr
    assert puppet.order("leak") == "ok" and injection.descriptors(puppet.pid) == before
    assert "--engine uprobe" in message and not injection.our_room(puppet.pid)
    return message


def test_every_way_to_the_allocator_is_seen():
    report = traced(server(), f"every_way {injection.plugin()}").stdout
    found = [leak for leak in leaks.find(report, "every_way") if not leak.through("dlopen")]
    assert sorted((leak.bytes, leak.objects) for leak in found) == [
        (10 * size, 10) for size in (1001, 1002, 1003, 1005, 1007, 1009)]
    assert leaks.find(report, "plugin_get")[0].through("main")


@pytest.mark.parametrize("order", ["user", "chroot", "noexec", "mdwe", "no_tsc", "crowd",
                                   "nofile 8", f"filter {SYS_REBOOT}", "address_space 200",
                                   "data 200", "lock current", f"filter {SYS_PROCESS_VM_READV}"])
def test_a_process_that_has_shut_itself_in(order):
    puppet = server(order)
    [leak] = leaks.find(traced(puppet, "leak").stdout, "leak")
    assert (leak.bytes, leak.objects) == TEN_BLOCKS and leak.through("main")
    assert puppet.order("leak") == "ok"


@pytest.mark.parametrize("order, reason", [
    ("nofile 3", "descriptors"), ("nofile 6", "descriptors"), ("strict", "strict mode"),
    ("address_space 60", "address space"), ("data 60", "limit on data"), ("lock future", "locks"),
    (f"filter {SYS_SOCKETPAIR}", "socketpair()"), (f"filter {SYS_FUTEX}", "futex()")])
def test_what_is_not_safe_is_declined_and_left_unharmed(order, reason):
    puppet = server(order)
    assert reason in declined(puppet) and not changed_files(puppet.pid)


@pytest.mark.parametrize("order, status", [
    ("no_tsc", 0), (f"filter {SYS_REBOOT}", 0), ("strict", 24), (f"filter {SYS_FUTEX}", 24)])
def test_a_process_may_shut_itself_in_while_it_is_traced(order, status):
    puppet = server()
    run = traced(puppet, "leak", order, "churn 100000", "leak", status=status)
    assert leaks.total(run.stdout, "leak", certain=not status)[1] == (10 if status else 20)
    assert ("seccomp" in run.stderr) == bool(status) and not changed_files(puppet.pid)


# Debian builds mimalloc as C, so its operator new aborts where the others throw.
@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc"])
def test_an_exception_passes_through_operator_new_and_its_handler_runs_once(allocator):
    puppet = server(program=workload("inject-throws.cc", *linking(allocator)))
    [leak] = leaks.find(traced(puppet, "go").stdout, "leak")
    assert (leak.bytes, leak.objects, leak.frames[0]) == (*TEN_BLOCKS, "operator new")


@pytest.mark.extended
def test_rust_with_jemalloc_linked_in_is_attached_to_and_launched():
    program = workload("inject-linked.rs", "-C", "lto", "-C", "link-arg=-lm")
    Path("orders").write_text("go\n")
    with open("orders") as orders:
        launched = harness.run("heap", "--", program, stdin=orders, **unprivileged())
    for run in traced(server(program=program), "go"), launched:
        assert leaks.total(run.stdout, "inject_linked::leak") == TEN_BLOCKS


@pytest.mark.parametrize("compiler, flags", [
    ("cc", ("-static",)), ("cc", ("-static-pie",)), ("musl-gcc", ()), ("musl-gcc", ("-static",))])
def test_what_cannot_be_preloaded_is_launched_by_default_and_without_root(compiler, flags):
    program = workload("planted.c", *flags, compiler=compiler)
    run = harness.run("heap", "--scan", "--fail-on", "unreachable", "--", program, 3, status=23,
                      **unprivileged())
    for function, total in ("fill_cache", (4096000, 1000)), ("lose_block", (144, 3)):
        assert leaks.total(run.stdout, function) == total
        assert leaks.find(run.stdout, function)[0].through("main")


def test_a_static_program_may_map_memory_before_it_has_a_thread_pointer():
    """glibc does, for its copy of a long list of tunables."""
    run = engine.run("--mmap", "--", workload("planted.c", "-static"), 3,
                     env={"GLIBC_TUNABLES": "glibc.malloc.check=0:" * 500})
    assert leaks.total(run.stdout, "lose_block") == (144, 3)


def test_a_program_without_an_allocator_to_find_is_refused_before_it_runs():
    subprocess.run(["strip", "-o", "program", workload("planted.c", "-static")], check=True)
    assert "no symbol for malloc" in engine.run("--", "./program", status=1).stderr
    run = engine.run("--fail-over", "1G", "--", "sh", "-c", "./program 1; true", status=24)
    assert re.search("program is not traced.*no symbol for malloc", run.stderr)


def test_a_sanitizer_is_left_alone():
    program = workload("inject-cases.c", "-fsanitize=address")
    run = harness.run("heap", "--", program, status=1)
    assert "sanitizer" in run.stderr and "tracing started" not in run.stderr
    assert "sanitizer" in declined(server(program=program))


def test_a_32_bit_program_is_refused_before_it_runs():
    Path("start.s").write_text(".globl _start\n_start: ud2\n")
    subprocess.run("as --32 -o start.o start.s && ld -m elf_i386 -o program start.o", shell=True,
                   check=True)
    assert "another kind of processor" in harness.run("heap", "--", "./program", status=1).stderr


def test_a_setuid_program_keeps_its_rights_and_is_named():
    harness.need_root()
    harness.need(not os.statvfs(".").f_flag & os.ST_NOSUID, "setuid in the scratch folder")
    Path(shutil.copy(shutil.which("id"), "id")).chmod(0o4755)
    run = engine.run("--fail-over", "1G", "-o", "report", "--", "sh", "-c", "./id -u; true",
                     status=24, **harness.AS_NOBODY)
    assert run.stdout == "0\n" and "gains privileges" in run.stderr


def library_of(allocator):
    return subprocess.check_output(["cc", f"-print-file-name={ALLOCATORS[allocator]}"],
                                   text=True).strip()


@pytest.mark.parametrize("allocator", ["tcmalloc", "mimalloc"])
def test_an_allocator_that_is_loaded_later_is_patched_before_it_runs(allocator):
    puppet = server()
    report = traced(puppet, f"load {library_of(allocator)}").stdout
    assert [(leak.bytes, leak.objects) for leak in leaks.find(report, "load")
            if not leak.through("dlopen")] == [TEN_BLOCKS]
    assert not changed_files(puppet.pid)


@pytest.mark.parametrize("order", ["fork", "pid_namespace"])
def test_a_forked_child_is_followed(order):
    [leak] = leaks.find(traced(server(), order).stdout, "in_child")
    assert (leak.bytes, leak.objects) == TEN_BLOCKS


def test_a_spawned_program_is_traced_from_its_first_instruction():
    shutil.copy(workload("planted.c"), "planted")
    puppet = server(env={"PATH": f"/no/such:{Path.cwd()}"})
    assert leaks.total(traced(puppet, "spawn planted").stdout, "fill_cache") == (4096000, 1000)


def test_an_exec_by_any_thread_is_followed():
    puppet = server()
    report = traced(puppet, "leak", "exec_in_thread", "leak").stdout
    assert leaks.total(report, "leak") == TEN_BLOCKS
    assert not changed_files(puppet.pid)


def test_an_exec_that_libc_has_not_made_is_followed_late_and_said():
    puppet = server()
    run = engine.start("-p", puppet.pid, "--fail-over", "1G", "--metrics", "out.prom")
    puppet.order("exec_behind_libc")
    run.catch_up()
    puppet.order("leak")
    assert leaks.total(run.stop(24).stdout, "leak") == TEN_BLOCKS
    assert "whose first allocations we missed" in run.stderr
    assert re.search(r"^perf_prof_incomplete.* 0$", Path("out.prom").read_text(), re.M)


def test_a_child_that_libc_has_not_started_is_named():
    run = traced(server(), "spawn_behind_libc", "leak", status=24)
    assert re.search(r"started without libc are not traced: \d+ \(inject-cases\)", run.stderr)


def test_a_short_child_that_libc_has_not_started_is_noticed():
    run = traced(server(), "leak", "run_behind_libc /bin/true", status=24)
    assert "started without libc" in run.stderr


def test_such_a_child_is_noticed_at_the_exit_of_a_command_too():
    Path("orders").write_text("run_behind_libc /bin/true\n")
    with open("orders") as orders:
        run = engine.run("--fail-over", "1G", "--", workload("inject-cases.c"), stdin=orders,
                         status=24)
    assert "started without libc" in run.stderr


def test_a_filter_that_libc_has_not_set_ends_the_tracing():
    puppet = server()
    run = engine.start("-p", puppet.pid, "--fail-over", "1G")
    puppet.order("leak"), puppet.order(f"filter_behind_libc {SYS_FUTEX}")
    harness.wait_until(lambda: "seccomp filter without libc" in run.stderr)
    assert puppet.order("churn 100000") == "ok"
    run.stop(24)


def test_a_thread_that_reuses_a_thread_pointer_has_its_own_id():
    puppet = server(stderr=subprocess.PIPE)
    traced(puppet, "threads", options=["--csv", "objects.csv"])
    header, *rows = [line.split(",") for line in Path("objects.csv").read_text().splitlines()]
    assert ({row[header.index("tid")] for row in rows if row[header.index("size")] == "77"}
            == {puppet.process.stderr.readline().decode().strip() for _ in range(10)})


def test_detaching_restores_the_code_and_gives_back_the_rings():
    puppet = server()
    run = engine.start("-p", puppet.pid)
    puppet.order("churn 100000")
    puppet.order("silent_child")
    child = int(Path(f"/proc/{puppet.pid}/task/{puppet.pid}/children").read_text())
    assert "libc.so.6" in changed_files(puppet.pid) & changed_files(child)
    assert injection.ring_kilobytes(puppet.pid) > 400
    run.stop()
    assert not changed_files(puppet.pid) and not changed_files(child)
    assert injection.ring_kilobytes(puppet.pid) <= 32
    assert max(injection.our_room(puppet.pid), injection.our_room(child)) < FEW_PAGES
    assert puppet.order("lock_as_nobody") == "ok"


def test_a_process_that_locks_its_memory_is_left_first():
    puppet = server()
    run = traced(puppet, "leak", "lock_as_nobody", "churn 100000", status=24)
    assert "locks all of its memory" in run.stderr and not changed_files(puppet.pid)
    assert leaks.total(run.stdout, "leak", certain=False) == TEN_BLOCKS


def test_our_memory_stays_while_a_thread_is_inside_the_allocator():
    harness.need_root()
    puppet = Puppet(workload("uprobe-odd-malloc.c"), "wait")
    harness.wait_until(lambda: "libc.so" in Path(f"/proc/{puppet.pid}/maps").read_text())
    run = engine.start("-p", puppet.pid)
    puppet.process.stdin.write(b"x")
    assert puppet.answer() == "inside"
    assert "a thread is inside the allocator" in run.stop().stderr
    assert not changed_files(puppet.pid) and injection.our_room(puppet.pid) > FEW_PAGES
    puppet.process.stdin.write(b"x")
    assert puppet.answer() == "returned"
    engine.run("-p", puppet.pid, "--duration", "1ms")
    assert injection.our_room(puppet.pid) < FEW_PAGES


def test_attaching_again_takes_no_more_room_and_starts_afresh():
    puppet, sizes = server(), set()
    for options in [], ["--sample", "1"], ["--mmap"], []:
        assert leaks.total(traced(puppet, "leak", options=options).stdout, "leak") == TEN_BLOCKS
        sizes.add(sum(end - start for start, end, *_, path in injection.mappings(puppet.pid)
                      if path != "[heap]"))
    assert len(sizes) == 1


def test_the_patches_do_not_outlive_a_killed_tracer():
    puppet = server()
    run = engine.start("-p", puppet.pid)
    puppet.order("silent_child")
    child = int(Path(f"/proc/{puppet.pid}/task/{puppet.pid}/children").read_text())
    os.killpg(run.process.pid, signal.SIGKILL)
    for pid in puppet.pid, child:
        harness.wait_until(lambda: injection.our_room(pid) < FEW_PAGES, "the guardian")
        assert not changed_files(pid)
    assert puppet.order("leak") == "ok"


@pytest.mark.parametrize("next_engine", [engine, UPROBE], ids=lambda engine: engine.name)
def test_any_build_cleans_up_after_any_other(next_engine):
    puppet = server()
    other = harness.spawn(injection.other_build(), "heap", "-p", puppet.pid)
    harness.wait_until(lambda: "libc.so.6" in changed_files(puppet.pid))
    harness.wait_until(lambda: "TracerPid:\t0" in Path(f"/proc/{puppet.pid}/status").read_text())
    assert "another perf-prof" in next_engine.run("-p", puppet.pid, status=1).stderr
    injection.kill_with_guardian(other)
    assert changed_files(puppet.pid)
    run = next_engine.start("-p", puppet.pid)
    puppet.order("leak")
    assert leaks.total(run.stop().stdout, "leak") == TEN_BLOCKS and not changed_files(puppet.pid)


def test_after_a_kill_of_both_the_rings_are_given_back_and_either_engine_can_attach():
    puppet = server()
    run = engine.start("-p", puppet.pid)
    puppet.order("churn 100000")
    assert injection.ring_kilobytes(puppet.pid) > 400
    injection.kill_with_guardian(run.process)
    puppet.order("churn 100000")
    assert injection.ring_kilobytes(puppet.pid) <= 32 and changed_files(puppet.pid)
    run = UPROBE.start("-p", puppet.pid)
    assert os.sched_getscheduler(run.process.pid) == os.SCHED_OTHER
    puppet.order("leak")
    assert leaks.total(run.stop().stdout, "leak") == TEN_BLOCKS and not changed_files(puppet.pid)
    assert leaks.total(traced(puppet, "leak").stdout, "leak") == TEN_BLOCKS


@pytest.mark.parametrize("first, second, reason", [
    (engine, engine, "another perf-prof"), (UPROBE, engine, "already patched"),
    (engine, UPROBE, "another perf-prof")], ids=["twice", "after-uprobes", "before-uprobes"])
def test_a_second_tracer_is_refused(first, second, reason):
    puppet = server()
    run = first.start("-p", puppet.pid)
    assert reason in second.run("-p", puppet.pid, status=1).stderr
    puppet.order("leak")
    assert leaks.total(run.stop().stdout, "leak") == TEN_BLOCKS


def test_a_server_does_not_wait_for_a_stopped_tracer_and_the_loss_is_counted():
    puppet = server()
    run = engine.start("-p", puppet.pid, "--fail-over", "0", "--json", "report.json")
    puppet.order("leak")
    run.send(signal.SIGSTOP)
    for order in "churn 200000", "fork", f"every_way {injection.plugin()}", "spawn true":
        assert puppet.order(order) == "ok"
    run.send(signal.SIGCONT)
    assert leaks.total(run.stop(24).stdout, "leak", certain=False) == TEN_BLOCKS
    assert json.loads(Path("report.json").read_text())["counts"]["lost_frees"] > 100000


@pytest.mark.parametrize("chrt, policy", [(("--other", 0), os.SCHED_BATCH),
                                          (("--idle", 0), os.SCHED_IDLE)])
def test_the_tracer_does_not_preempt_the_server_and_keeps_a_chosen_policy(chrt, policy):
    puppet = server()
    run = engine.start("-p", puppet.pid, wrapper=("chrt", *chrt))
    assert os.sched_getscheduler(run.process.pid) == policy
    assert os.sched_getscheduler(puppet.pid) == os.SCHED_OTHER
    run.stop()


def test_a_launched_command_keeps_its_scheduling():
    command = "sh", "-c", "nice; chrt -p $$ | cut -d: -f2"
    untraced = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert engine.run("-o", "report", "--", *command).stdout == untraced


def test_a_tracer_that_is_stopped_while_it_holds_the_target_goes_on():
    puppet = server()
    engine.run("-p", puppet.pid, "--duration", "1ms", env=injection.at_step(20, signal.SIGSTOP))
    assert puppet.order("leak") == "ok"


def test_a_stopped_process_stays_stopped():
    puppet = server()

    def is_stopped():
        return "(stopped)" in Path(f"/proc/{puppet.pid}/status").read_text()

    puppet.process.send_signal(signal.SIGSTOP)
    harness.wait_until(is_stopped)
    run = engine.start("-p", puppet.pid)
    harness.wait_until(is_stopped)
    puppet.process.send_signal(signal.SIGCONT)
    puppet.order("leak")
    assert leaks.total(run.stop().stdout, "leak") == TEN_BLOCKS


@pytest.mark.parametrize("mode", ["epoll", "timed-epoll", "read", "sleep", "suspend"])
def test_a_wait_goes_on_through_an_attach(mode):
    harness.need_root()
    target = Busy(mode)
    run = engine.start("-p", target.pid)
    target.await_work()
    run.stop()
    target.await_work()
    assert not target.faults


def test_attaching_to_busy_threads_invents_no_leaks():
    harness.need_root()
    target = Busy("churn")
    run = engine.start("-p", target.pid, "--json", "report.json")
    for _ in range(20):
        target.await_work()
    run.stop()
    assert json.loads(Path("report.json").read_text())["counts"]["allocations"] > 10000
    assert leaks.total(run.stdout, "churn")[1] <= 3 * 256 and not target.faults


def test_p_chooses_this_engine():
    puppet = server()
    run = harness.start("heap", "-p", puppet.pid)
    assert injection.our_room(puppet.pid)
    puppet.order("leak")
    assert leaks.total(run.stop().stdout, "leak") == TEN_BLOCKS and "uprobes" not in run.stderr


@pytest.mark.parametrize("order", ["lock future", f"filter {SYS_SOCKETPAIR}", "address_space 60"])
def test_where_it_is_declined_p_says_so_and_uses_uprobes(order):
    puppet = server(order)
    run = harness.start("heap", "-p", puppet.pid, "--fail-on", "unreachable")
    puppet.order("leak")
    assert leaks.total(run.stop(23).stdout, "leak") == TEN_BLOCKS
    assert "using uprobes" in run.stderr and not injection.our_room(puppet.pid)
    assert "uprobe" not in harness.run("heap", "-p", puppet.pid, "--sample", "1M",
                                       status=1).stderr.splitlines()[0]


@pytest.mark.parametrize("options, limit", [((), 20), (("--max-overhead", "30%"), 30)])
def test_uprobes_that_we_have_chosen_have_a_limit(options, limit):
    puppet = server("lock future")
    run = harness.start("heap", "-p", puppet.pid, "--fail-over", "1G", *options)
    puppet.process.stdin.write(b"churn 1000000000\n")
    assert f"--max-overhead is {limit}%" in run.wait(24).stderr


def test_a_container_may_forbid_pidfd_getfd():
    run = harness.run("heap", "--", workload("planted.c", "-static"), 3,
                      wrapper=(workload("harm-profile.c"),))
    assert leaks.total(run.stdout, "lose_block") == (144, 3)


def test_inside_a_container_its_profile_need_not_be_read():
    script = """mkfifo orders; "$1" <orders >answers & exec 3>orders; echo hello >&3
                until [ -s answers ]; do sleep 0.01; done
                exec "$2" heap --engine inject -p $! 3>&3"""
    harness.need_root()
    run = harness.start("heap", wrapper=(workload("harm-profile.c"), "sh", "-c", script, "sh",
                                         workload("inject-cases.c")))
    Path("orders").write_text("leak\n")
    harness.wait_until(lambda: Path("answers").read_text() == "ok\nok\n")
    assert leaks.total(run.stop().stdout, "leak") == TEN_BLOCKS


def test_sampling_with_p_chooses_this_engine_and_estimates_the_total():
    puppet = server()
    run = harness.start("heap", "-p", puppet.pid, "--sample", "4K")
    assert injection.our_room(puppet.pid)
    for _ in range(1000):
        puppet.order("leak")
    puppet.order("churn 1000000")
    report = run.stop().stdout
    # 2,200 samples are expected, so 15% is seven standard deviations.
    assert leaks.total(report, "leak")[0] == pytest.approx(10010000, rel=0.15)
    assert not leaks.find(report, "churn")


def test_a_scan_of_a_running_process_finds_what_is_lost():
    puppet = server()
    run = engine.start("-p", puppet.pid, "--scan", "--fail-on", "unreachable")
    puppet.order("leak")
    run.stop(23)
    assert "unreachable" in run.stdout and leaks.total(run.stdout, "leak") == TEN_BLOCKS


NGINX = """
daemon off; pid nginx.pid; error_log error.log; worker_processes 2;
events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    open_file_cache max=1000 inactive=1h;
    open_file_cache_errors on;
    server { listen unix:%s; root .; log_not_found off; }
}
"""


@pytest.mark.extended
@pytest.mark.parametrize("as_pidof", [False, True], ids=["children", "pidof"])
@pytest.mark.parametrize("engine", [engine, UPROBE], ids=lambda engine: engine.name)
def test_the_workers_of_nginx_are_seen_through_a_reload(engine, as_pidof):
    harness.need_root()
    Path("nginx.conf").write_text(NGINX % (Path.cwd() / "socket"))
    master = harness.spawn("/usr/sbin/nginx", "-p", Path.cwd(), "-e", "error.log", "-c",
                           "nginx.conf")

    def workers():
        return set(Path(f"/proc/{master.pid}/task/{master.pid}/children").read_text().split())

    def cache_names(length):
        """A worker keeps the name of each file that it has looked for."""
        for i in range(50):
            with socket.socket(socket.AF_UNIX) as client:
                client.connect("socket")
                client.sendall(f"GET /{i:0{length}} HTTP/1.0\r\n\r\n".encode())
                assert b"404" in client.recv(100)
        return len(f"{Path.cwd()}/./") + length + 1

    harness.wait_until(lambda: len(workers()) == 2)
    old = workers()
    named = [" ".join([*old, str(master.pid)])] if as_pidof else [master.pid, "--children"]
    run = engine.start("-p", *named, "--csv", "objects.csv")
    before = cache_names(150)
    run.send(signal.SIGUSR2)
    harness.wait_until(lambda: list(Path().glob("perf-prof-*.json")), "the snapshot")
    master.send_signal(signal.SIGHUP)
    harness.wait_until(lambda: len(workers()) == 2 and not workers() & old, "the reload")
    after = cache_names(200)
    run.stop()
    snapshot = harness.run("report", min(Path().glob("perf-prof-*.json"))).stdout
    assert (50 * before, 50) in [(leak.bytes, leak.objects) for leak in leaks.parse(snapshot)]
    header, *rows = [line.split(",") for line in Path("objects.csv").read_text().splitlines()]
    freed, owners = ([row[header.index("pid")] for row in rows
                      if row[header.index("size")] == str(size)] for size in (before, after))
    assert not freed and len(owners) == 50 and set(owners) <= workers()
    assert "not traced" not in run.stderr
    assert not any(changed_files(pid) for pid in [master.pid, *workers()])
