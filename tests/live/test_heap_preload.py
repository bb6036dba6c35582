# SPDX-License-Identifier: GPL-2.0
"""What is peculiar to the preload engine."""
import math
import os
import platform
import re
import resource
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from support import harness, leaks
from support.engines import PRELOAD as engine, unprivileged
from support.harness import need, need_root, wait_until, workload

LIBRARY = "libperf-prof-preload.so"


def static():
    return workload("planted.c", "-static")


@pytest.mark.parametrize("flags, compiler, why", [
    (("-static",), None, "statically linked"), (("-static-pie",), None, "statically linked"),
    ((), "musl-gcc", "musl"), (("-fsanitize=address",), None, "sanitizer")])
def test_a_program_that_cannot_load_the_library_is_refused(flags, compiler, why):
    run = engine.run("--", workload("planted.c", *flags, compiler=compiler), status=1)
    assert why in run.stderr and "--engine uprobe" in run.stderr and not run.stdout


def test_a_setuid_program_is_refused():
    need_root()
    need(not os.statvfs(".").f_flag & os.ST_NOSUID, "a folder that honours setuid")
    Path(shutil.copy(workload("planted.c"), "program")).chmod(0o4755)
    run = engine.run("--", "./program", status=1, **unprivileged())
    assert "setuid" in run.stderr and "--engine uprobe" in run.stderr


@pytest.mark.parametrize("command, why", [
    (lambda: ["sh", "-c", f"exec {static()} 1"], "statically linked"),
    (lambda: ["sh", "-c", f"{static()} 1; true"], "statically linked"),
    (lambda: [workload("heap-cases.c"), "spawn", static(), "1"], "statically linked"),
    (lambda: ["env", "-i", workload("planted.c"), "1"], "did not load the library"),
    (lambda: [workload("heap-own-malloc.c")], "allocator linked in")])
def test_what_goes_untraced_leaves_the_gate_unsettled(command, why):
    run = engine.run("--fail-over", "1G", "--", *command(), status=24)
    assert why in run.stderr and "--engine uprobe" in run.stderr


def test_a_block_that_overtakes_the_realloc_which_freed_it_stays_live():
    allocator = workload("heap-handover.c", "-DALLOCATOR", "-shared", "-fPIC")
    report = engine.run("--", workload("heap-handover.c", allocator)).stdout
    assert leaks.total(report, "overtake") == (2000 * 77, 2000)
    assert leaks.total(report, "resize") == (0, 0)


def test_a_stripped_allocator_leaves_the_gate_unsettled():
    program = workload("heap-mallocx.c", "-s", "-Wl,--exclude-libs,ALL,-u,mallocx",
                       "-l:libjemalloc_pic.a", "-lm", "-lstdc++")
    run = engine.run("--fail-over", "1G", "--", program, status=24)
    assert "allocator linked in" in run.stderr


def test_a_preloaded_allocator_stays_in_use():
    run = engine.run("--", workload("heap-cases.c"), "leak_and_exit",
                     env={"LD_PRELOAD": "libjemalloc.so.2", "MALLOC_CONF": "confirm_conf:true"})
    assert "<jemalloc>" in run.stderr and leaks.total(run.stdout) == (77, 1)


def test_a_c_program_opens_a_library_in_cxx():
    library = shutil.copy(workload("heap-new.cc", "-shared", "-fPIC"), Path.cwd())
    run = engine.case("plugins", library)
    assert run.stdout.startswith("caught\n")
    assert leaks.total(run.stdout) == (261, 9)


def test_the_target_keeps_its_errno():
    engine.case("keeps_errno")


def test_the_target_has_all_its_descriptors_and_may_close_them():
    assert leaks.total(engine.case("closes_descriptors").stdout) == (100000, 50000)


def test_a_stack_goes_on_through_a_signal_handler():
    need(platform.machine() == "x86_64", "unwind tables for signal frames")
    [leak] = leaks.parse(engine.case("in_signal_handler").stdout)
    assert leak.through("handler") and leak.through("in_signal_handler") and leak.through("main")


def escape(case, *flags, options=(), **more):
    return engine.run(*options, "--", workload("heap-escapes.c", *flags), case, **more)


@pytest.mark.parametrize("case", ["jump_out_of_malloc", "handler_inside_malloc", "many_time_outs"])
def test_a_signal_inside_the_allocator_hides_nothing(case):
    need(platform.machine() == "x86_64", "unwind tables for signal frames")
    allocator = workload("heap-escapes.c", "-DALLOCATOR", "-shared", "-fPIC", "-fno-builtin")
    assert leaks.total(escape(case, allocator).stdout, "leak") == (100000, 100)


@pytest.mark.parametrize("case", ["strict", "no_futex"])
def test_a_sandbox_that_forbids_tracing_ends_it(case):
    run = escape(case, options=["--fail-over", "0"], status=24)
    assert "seccomp" in run.stderr and leaks.total(run.stdout) == (0, 0)


@pytest.mark.parametrize("case, status", [("no_ptrace", 0), ("no_socket", 24), ("no_tsc", 0)])
def test_other_restrictions_leave_the_process_traced(case, status):
    need(case != "no_tsc" or platform.machine() == "x86_64", "a TSC")
    run = escape(case, options=["--fail-over", "1G"], status=status)
    assert leaks.total(run.stdout, "leak") == (100000, 100)


@pytest.mark.parametrize("rights", [dict, unprivileged])
def test_mlockall_locks_the_program_and_not_the_rings(rights):
    def locked(output):
        return int(re.search(r"VmLck:\s*(\d+)", output)[1])

    need(resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] >= 4 << 20, "4 MB of locked memory")
    alone = subprocess.check_output([workload("heap-escapes.c"), "locked"], text=True, **rights())
    run = escape("locked", **rights())
    assert locked(run.stdout) == pytest.approx(locked(alone), abs=256)
    assert leaks.total(run.stdout, "leak") == (100000, 100)


@pytest.mark.parametrize("flags", [(), ("-no-pie", "-fno-pie")])
def test_a_program_without_an_index_of_its_unwind_tables(flags):
    report = engine.run("--", workload("planted.c", "-Wl,--no-eh-frame-hdr", *flags), "1").stdout
    [leak] = leaks.find(report, "fill_cache")
    assert leak.through("main") and leak.through("__libc_start_main")


def test_code_without_tables_may_have_any_frame_pointer():
    assert leaks.total(escape("stale_frame_pointer").stdout, "leak") == (100000, 100)


def test_a_very_deep_stack_keeps_its_inner_frames():
    [leak] = leaks.parse(engine.case("deep", 2000).stdout)
    assert leak.through("leak") and len(leak.frames) == 257


def test_sampled_totals_are_unbiased_and_marked():
    report = engine.case("sampled", options=["--sample", "4K"]).stdout
    [leak] = leaks.parse(report)
    deviation = 1 / math.sqrt(400000 * 100 / 4096)
    assert "Leak of about" in report
    assert leak.bytes == pytest.approx(40000000, rel=6 * deviation)
    assert leak.objects == pytest.approx(400000, rel=6 * deviation)


def test_sampling_counts_a_new_once():
    report = engine.run("--sample", "1", "--", workload("heap-new.cc")).stdout
    assert sorted(leak.bytes for leak in leaks.parse(report))[-3:] == [32, 65, 129]


def test_more_samples_than_the_target_can_remember_are_still_freed():
    run, puppet = engine.puppet("--sample", "1")
    for order in "hold 100000", "leak 100000", "release":
        puppet.order(order)
    puppet.finish()
    run.wait()
    assert leaks.total(Path("report").read_text()) == (4800000, 100000)


def test_the_peak_of_resident_memory_is_not_the_peak_of_the_heap():
    report = engine.case("resident_peak", options=["--at", "peak-rss"]).stdout
    assert leaks.total(report) == leaks.total(report, "touched") == (64 << 20, 1)


def is_waiting_for_room(pid):
    return "futex" in Path(f"/proc/{pid}/wchan").read_text()


def test_a_full_ring_waits_for_the_tracer_but_not_for_a_dead_one():
    run, puppet = engine.puppet()
    puppet.order("churn 1")
    run.send(signal.SIGSTOP)
    puppet.process.stdin.write(b"churn 1000000\n")
    wait_until(lambda: is_waiting_for_room(puppet.pid))
    run.send(signal.SIGKILL)
    assert int(puppet.answer()) == puppet.pid


def test_a_target_that_overwrites_its_ring_loses_certainty():
    run, puppet = engine.puppet("--fail-over", "0")
    puppet.order("leak 1")
    puppet.order("fork")  # the tracer reads the rings before it answers the child
    run.send(signal.SIGSTOP)
    wait_until(lambda: ") T" in Path(f"/proc/{run.process.pid}/stat").read_text())
    puppet.order("scribble")
    run.send(signal.SIGCONT)
    puppet.finish()
    assert "written over our rings" in run.wait(24).stderr
    assert leaks.total(Path("report").read_text(), "leak", certain=False) == (48, 1)


def test_a_stack_that_was_sent_in_an_overwritten_record_is_sent_again():
    run, puppet = engine.puppet()
    puppet.order("fork")
    run.send(signal.SIGSTOP)
    wait_until(lambda: ") T" in Path(f"/proc/{run.process.pid}/stat").read_text())
    puppet.order("leak 1"), puppet.order("scribble")
    run.send(signal.SIGCONT)
    wait_until(lambda: "written over our rings" in run.stderr)
    puppet.order("leak 10")
    puppet.finish()
    run.wait()
    assert leaks.total(Path("report").read_text(), "leak") == (480, 10)


def test_callers_without_the_token_get_nothing():
    run, puppet = engine.puppet()
    variables = Path(f"/proc/{puppet.pid}/environ").read_text().split("\0")
    name = dict(entry.split("=", 1) for entry in variables if entry)["PERF_PROF_PRELOAD"][:32]
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as silent, \
            socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as caller:
        silent.connect("\0" + name)
        caller.connect("\0" + name)
        caller.send(b"\2" + bytes(311))
        assert caller.recv(1) == b""
        puppet.order("fork")
        puppet.order("leak 2")
    run.stop()
    assert leaks.total(Path("report").read_text()) == (96, 2)


def test_a_program_does_not_wait_for_a_stranger_on_the_tracers_socket():
    name = f"perf-prof-test-{os.getpid():017}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind("\0" + name)
        listener.listen()
        listener.settimeout(harness.TIMEOUT)
        variables = {"LD_PRELOAD": harness.perf_prof().with_name(LIBRARY),
                     "PERF_PROF_PRELOAD": name + "x" * 64}
        puppet = harness.Puppet(workload("heap-puppet.c"), env=variables)
        with listener.accept()[0] as caller, open(os.memfd_create("rings"), "wb") as memory:
            memory.truncate(64 << 20)
            caller.recv(4096)
            socket.send_fds(caller, [b"y" * 32], [memory.fileno()] * 2)
        assert int(puppet.order("churn 100000")) == puppet.pid


def test_a_time_namespace():
    need_root()
    need(Path("/proc/self/timens_offsets").exists(), "time namespaces")
    run = engine.run("--", "unshare", "--fork", "--monotonic", "100000", "--time",
                     workload("planted.c"), "1")
    assert leaks.total(run.stdout, "fill_cache") == (4096000, 1000)


def installed(library_folder):
    Path("bin").mkdir()
    Path(library_folder).mkdir(parents=True)
    shutil.copy(harness.BUILD / LIBRARY, library_folder)
    program = shutil.copy(harness.perf_prof(), "bin")
    return subprocess.run([program, "heap", "--", workload("heap-cases.c"), "leak_and_exit"],
                          capture_output=True, text=True)


def test_the_library_is_found_under_an_installed_prefix():
    assert leaks.total(installed("lib/perf-prof").stdout) == (77, 1)


def test_a_missing_library_is_named():
    run = installed("elsewhere")
    assert run.returncode == 1 and f"cannot find {LIBRARY}" in run.stderr


def test_the_library_needs_only_libc_and_is_harmless_without_a_tracer():
    dynamic = subprocess.run(["readelf", "-d", harness.BUILD / LIBRARY], capture_output=True)
    needed = [line for line in dynamic.stdout.decode().splitlines() if "NEEDED" in line]
    assert all(re.search("libc.so|libdl.so|ld-linux", line) for line in needed)
    symbols = subprocess.check_output(["nm", "-Du", harness.BUILD / LIBRARY], text=True)
    assert max(int(minor) for minor in re.findall(r"@GLIBC_2\.(\d+)", symbols)) <= 28
    subprocess.run([workload("heap-cases.c"), "forks"], check=True,
                   env={"LD_PRELOAD": harness.perf_prof().with_name(LIBRARY)})


@pytest.mark.parametrize("words, message", [([], "either a command or"),
                                            (["-p", "1", "--", "true"], "either a command or"),
                                            (["-p", "1"], "--engine uprobe")])
def test_a_target_that_the_engine_cannot_have(words, message):
    assert message in engine.run(*words, status=2).stderr
