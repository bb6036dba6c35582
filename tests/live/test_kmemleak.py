# SPDX-License-Identifier: GPL-2.0
"""The kmemleak monitor on the running kernel, with planted objects."""
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support import harness, kernel, leaks
from support.kernel import ALLOC, FREE, KMALLOC, eventfds

pytestmark = pytest.mark.alone


@pytest.fixture(autouse=True)
def root():
    harness.need_root()


def planter(churn, keep):
    return [harness.workload("eventfds.c"), churn, keep, 60]


def trace(puppet, *orders, words=KMALLOC, status=0):
    run = harness.start(*words, "-p", puppet.pid)
    for order in orders:
        puppet.order(order)
    return run.stop(status)


def test_the_planted_leak_is_exact_system_wide():
    run = harness.start(*KMALLOC, "--flame-graph", "out")
    harness.spawn(*planter(1000, 100)).wait()
    assert eventfds(run.stop().stdout) == (6400, 100)
    assert re.search(r";do_eventfd;\w*kmalloc\w* 6400$", Path("out.folded").read_text(), re.M)
    assert "do_eventfd" in Path("out.svg").read_text()


@pytest.mark.guest
def test_the_planted_leak_is_exact_under_a_shell_and_keeps_its_user_frames():
    run = harness.run(*KMALLOC, "--", "sh", "-c", " ".join(map(str, planter(1000, 100))))
    assert eventfds(run.stdout) == (6400, 100)
    assert re.match(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6} \nKMEMLEAK STATS:\n"
                    r"TOTAL alloc \d+ free \d+\n\nLEAKED BYTES REPORT:\n", run.stdout)
    [frames] = [leak.frames for leak in leaks.find(run.stdout, "do_eventfd") if leak.bytes == 6400]
    assert any(re.fullmatch(r"ffff\w{12} do_eventfd\+0x\w+ \(\[kernel.kallsyms\]\)", frame)
               for frame in frames)
    assert any(re.search(r" eventfd\+0x\w+ \(/.*libc\.so\.6\)", frame) for frame in frames)


def test_an_attached_run_ends_with_its_process():
    shell = harness.Puppet("sh")
    run = harness.start(*KMALLOC, "-p", shell.pid)
    shell.process.stdin.write(f"exec {' '.join(map(str, planter(1000, 100)))}\n".encode())
    assert eventfds(run.wait().stdout) == (6400, 100)


def test_threads_and_children_born_later_count_and_strangers_do_not():
    puppet, stranger = kernel.puppet(), kernel.puppet()
    run = harness.start(*KMALLOC, "-p", puppet.pid)
    for order in ["keep 1", "thread 10", "child 100"]:
        puppet.order(order)
    stranger.order("keep 1000")
    assert eventfds(run.stop().stdout) == (111 * 64, 111)


def test_a_thread_can_be_the_target():
    puppet = kernel.puppet()
    run = harness.start(*KMALLOC, "-t", puppet.pid)
    puppet.order("keep 100")
    assert eventfds(run.stop().stdout) == (6400, 100)


@pytest.mark.parametrize("how", [["-C", "0"], ["--alloc", ALLOC + "cpus=0/"]])
def test_cpus_narrow_the_allocations_and_never_the_frees(how):
    harness.need({0, 1} <= os.sched_getaffinity(0), "two CPUs")
    puppet = kernel.puppet()
    words = KMALLOC if how[0] == "-C" else ["kmemleak", "--free", FREE]
    run = harness.start(*words, *how, "-p", puppet.pid)
    os.sched_setaffinity(puppet.pid, {0})
    puppet.order("keep 150")
    os.sched_setaffinity(puppet.pid, {1})
    puppet.order("release 50")
    puppet.order("keep 1000")
    assert eventfds(run.stop().stdout, certain=None) == (6400, 100)


@pytest.fixture
def cgroup():
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = ([m[1] for m in mounts if m[2] == "cgroup" and "perf_event" in m[3]] +
             [m[1] for m in mounts if m[2] == "cgroup2"])
    harness.need(roots, "a cgroup hierarchy")
    folder = Path(roots[0]) / f"perf-prof-test-{os.getpid()}"
    folder.mkdir()
    yield folder
    harness.end_processes()
    folder.rmdir()


@pytest.mark.parametrize("spelling", ["{path}", "{name}", "perf-prof-t.*-{pid}"])
def test_a_cgroup_can_be_the_target(cgroup, spelling):
    inside, outside = kernel.puppet(), kernel.puppet()
    (cgroup / "cgroup.procs").write_text(str(inside.pid))
    name = spelling.format(path=cgroup, name=cgroup.name, pid=os.getpid())
    run = harness.start(*KMALLOC, "--cgroups", name)
    inside.order("keep 100")
    outside.order("keep 7")
    assert eventfds(run.stop().stdout) == (6400, 100)


def test_a_million_pairs_lose_nothing_and_leave_nothing():
    run = harness.run(*KMALLOC, "--", *planter(1000000, 0))
    assert "lost" not in run.stderr
    assert int(re.search(r"TOTAL alloc (\d+)", run.stdout)[1]) >= 1000000
    assert eventfds(run.stdout, certain=None) == (0, 0)


def lose_events(*options):
    """Stops the tracer under load, while 300 of 400 objects are freed."""
    puppet = kernel.puppet()
    run = harness.start(*KMALLOC, "-m", 64, *options, "-p", puppet.pid)
    puppet.order("keep 400")
    run.catch_up()
    run.send(signal.SIGSTOP)
    for cpu in os.sched_getaffinity(0):
        os.sched_setaffinity(puppet.pid, {cpu})
        puppet.order("churn 20000")
    puppet.order("release 300")
    run.send(signal.SIGCONT)
    harness.wait_until(lambda: "lost" in run.stderr)
    run.catch_up()
    assert run.stdout.count("ALLOC LIST") == 2
    return puppet, run


@pytest.mark.guest
def test_loss_makes_no_leak_and_hides_none():
    puppet, run = lose_events("--fail-over", "1K")
    puppet.order("keep 5")
    run.stop(status=24)
    assert re.search(r"^kmemleak: lost \d+ events on CPU #\d+$", run.stderr, re.M)
    assert eventfds(run.stdout) == (5 * 64, 5)
    assert 100 <= eventfds(run.stdout, certain=False)[1] <= 402


def test_objects_that_lived_through_a_loss_still_match():
    puppet, run = lose_events()
    before = int(re.findall(r"ALLOC LIST num (\d+)", run.stdout)[-1])
    puppet.order("release 100")
    assert eventfds(run.stop().stdout, certain=None)[1] <= before - 100


def test_reclaim_reports_early_and_forgets():
    puppet, run = lose_events("--on-loss", "reclaim")
    puppet.order("keep 5")
    reports = run.stop().stdout.split("KMEMLEAK STATS:\nTOTAL")
    assert "Report memory leaks in advance due to lost" in reports[0]
    assert eventfds(reports[1])[1] in (400, 401)
    assert eventfds(reports[-1], certain=None) == (5 * 64, 5)


def test_sigusr1_prints_the_statistics_and_consumes_nothing():
    puppet = kernel.puppet()
    alloc = 'kmem:kmalloc/ksymbol(call_site)=="do_eventfd"/stack/'
    run = harness.start("kmemleak", "--alloc", alloc, "--free", FREE, "-p", puppet.pid)
    puppet.order("keep 100")
    run.send(signal.SIGUSR1)
    harness.wait_until(lambda: run.stdout.endswith("\n\n"))
    assert re.fullmatch(r"[-\d]+ [:.\d]+ \nKMEMLEAK STATS:\nALLOC LIST num 100 mem 6400\n"
                        r"FREE LIST  num \d+ mem \d+\nTOTAL alloc 100 free \d+\n\n", run.stdout)
    assert eventfds(run.stop().stdout) == (6400, 100)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_other_signals_end_the_run_with_a_report_too(ending):
    puppet = kernel.puppet()
    run = harness.start(*KMALLOC, "-p", puppet.pid)
    puppet.order("keep 100")
    run.send(ending)
    assert eventfds(run.wait().stdout) == (6400, 100)


@pytest.mark.guest
@pytest.mark.parametrize("alloc, free, function, least", [
    ("kmem:kmem_cache_alloc//ptr=ptr/size=bytes_alloc/stack/,kmem:kmem_cache_alloc_node//ptr=ptr/",
     "kmem:kmem_cache_free//ptr=ptr/", "alloc_empty_file", 2000),
    ("kmem:kmalloc//ptr=ptr/size=bytes_alloc/,kmem:kmalloc_node//ptr=ptr/size=bytes_alloc/",
     FREE, "do_eventfd", 2000),
    ("kmem:mm_page_alloc//ptr=pfn/size=4096<<order/stack/", "kmem:mm_page_free//ptr=pfn/", None, 1),
    ("percpu:percpu_alloc_percpu//ptr=ptr/size=size/stack/", "percpu:percpu_free_percpu//ptr=ptr/",
     "ioctx_alloc", 5),
    ("kmem:kmall*", "kmem:k*free", "do_eventfd", 2000),
], ids=["cache", "node", "pages", "percpu", "wildcards"])
def test_the_usual_command_lines_work(alloc, free, function, least):
    run = trace(kernel.puppet(), "keep 2000", "child 1", "aio 5",
                words=["kmemleak", "--alloc", alloc, "--free", free, "-g", "--order", "--order-mem",
                       "64M", "--monotonic", "-m", 500, "--watermark", 50])
    size, objects = leaks.total(run.stdout, function, certain=None)
    assert objects >= least and size > 0
    assert "pfn" not in alloc or size % 4096 == 0
    assert ("skipping" in run.stderr) == ("_node" in alloc)


@pytest.mark.parametrize("condition, objects", [
    ("bytes_alloc==64", 100), ("bytes_alloc>64", 0), ("bytes_req<bytes_alloc", 100),
    ("bytes_req==bytes_alloc", 0), ('comm_get(_pid)~"kernel-p*" && _cpu>=0', 100),
    ('strncmp(ksymbol(call_site),"do_evens",7)', 0),
])
def test_filters_work_in_the_kernel_and_in_us(condition, objects):
    words = ["kmemleak", "--alloc", f"kmem:kmalloc/{condition}/stack/", "--free", FREE]
    assert eventfds(trace(kernel.puppet(), "keep 100", words=words).stdout)[1] == objects


def test_without_stacks_objects_are_grouped_by_call_site():
    words = ["kmemleak", "--alloc", "kmem:kmalloc", "--free", FREE]
    run = trace(kernel.puppet(), "keep 100", words=words)
    [leak] = leaks.find(run.stdout, "do_eventfd")
    assert (leak.bytes, leak.objects, len(leak.frames)) == (6400, 100, 1)


def test_max_stack_cuts_the_stacks():
    words = ["kmemleak", "--alloc", "kmem:kmalloc//max-stack=2/", "--free", FREE]
    [leak] = leaks.find(trace(kernel.puppet(), "keep 100", words=words).stdout, "do_eventfd")
    assert (leak.objects, len(leak.frames)) == (100, 2)


def test_without_a_size_each_object_is_listed_in_time_order():
    words = ["kmemleak", "--alloc", "syscalls:sys_exit_eventfd2//ptr=ret/alias=opened/",
             "--free", "syscalls:sys_enter_close/_pid=={pid}/ptr=fd/"]
    puppet = kernel.puppet()
    run = trace(puppet, "keep 7", "release 3",
                words=[word.format(pid=puppet.pid) for word in words])
    assert "KMEMLEAK REPORT: 4\n" in run.stdout
    line = rf"^ +kernel-puppet +{puppet.pid} \S{{4}} \[\d{{3}}\] [\d.]+: opened: (\w+)$"
    assert re.findall(line, run.stdout, re.M) == ["0x3", "0x4", "0x5", "0x6"]


def test_verbose_lists_objects_and_twice_prints_events():
    run = trace(kernel.puppet(), "keep 3", "release 1", words=[*KMALLOC, "-vv"])
    events, report = run.stdout.split("KMEMLEAK REPORT:")
    assert events.count("kmem:kmalloc: call_site=do_eventfd+0x") == 3 and "kmem:kfree: " in events
    assert report.count("kmem:kmalloc: call_site=do_eventfd+0x") == 2


def test_than_keeps_only_old_objects_and_comm_names_their_threads():
    run = trace(kernel.puppet(), "keep 100", words=[*KMALLOC, "--than", "1h"])
    assert eventfds(run.stdout) == (0, 0)
    run = trace(kernel.puppet(), "keep 100", words=[*KMALLOC, "--than", "1ms", "--comm"])
    assert "    comms: kernel-puppet(6400/100)\n" in run.stdout


def test_exit_n_and_duration_end_the_run_and_leave_the_command_alone():
    run = harness.run(*KMALLOC, "-N", 50, "--", *planter(100000, 0))
    assert int(re.search(r"TOTAL alloc (\d+)", run.stdout)[1]) <= 50
    run = harness.run(*KMALLOC, "--duration", "200ms", "--", "sleep", 600)
    os.kill(int(re.search(r"sleep \(pid (\d+)\) is no longer traced", run.stderr)[1]), 0)


def test_help_shows_the_command_and_the_formats():
    run = harness.run("kmemleak", "--alloc", "kmem:kmalloc", "--free", "kmem:kfree", "help")
    assert run.stdout.startswith("perf-prof kmemleak --alloc 'kmem:kmalloc//ptr=ptr/[size=EXPR/]")
    assert "bytes_alloc;" in run.stdout and "name: kfree" in run.stdout


def test_list_takes_a_word_or_a_glob_and_no_mount_is_left():
    mounts = Path("/proc/mounts").read_text().count("tracefs")
    assert "kmem:kmalloc" in harness.run("list").stdout.splitlines()
    assert harness.run("list", "kmem:kf*").stdout == "kmem:kfree\n"
    assert "skb:kfree_skb" in harness.run("list", "kfree").stdout
    run = harness.run(*KMALLOC, "-q", "-o", "report", "--", "grep", "-c", "tracefs", "/proc/mounts",
                      status=None)
    assert (int(run.stdout), run.stderr) == (mounts, "")


def test_clean_work_leaves_little_under_the_slab_preset():
    run = harness.run("kmemleak", "--", *kernel.clean_work(2000, execs=300))
    print(run.stdout)
    assert "lost" not in run.stderr
    assert leaks.total(run.stdout)[0] < 16 << 10


def test_a_burst_that_rcu_frees_is_no_leak_though_no_address_is_reused():
    run = trace(kernel.puppet(), "timers 500", "keep 100", words=["kmemleak", "--record", "rec"])
    assert eventfds(run.stdout) == (6400, 100)
    assert not [leak for leak in leaks.find(run.stdout) if "timerfd_create" in leak.frames[0]]
    assert harness.run("report", "rec").stdout == run.stdout


def test_open_epoll_sets_amid_closed_ones_are_in_the_report():
    run = trace(kernel.puppet(), "epolls 500", words=["kmemleak"])
    sets = [leak for leak in leaks.find(run.stdout, certain=None)
            if re.search(r" (ep_alloc|do_epoll_create)\b", leak.frames[0])]
    certain, uncertain = (sum(leak.objects for leak in sets if leak.certain == kind)
                          for kind in (True, False))
    if "without kprobes" in run.stderr:
        assert certain == 0 and 500 <= uncertain <= 5000
    else:
        assert (certain, uncertain) == (500, 0) and "blind spot" not in run.stderr


def test_presets_keep_their_own_totals_and_start_at_the_caller():
    run = trace(kernel.puppet(), "keep 5000", "child 0",
                words=["kmemleak", "--preset", "slab,pages", "--preset", "percpu"])
    assert {leak.space for leak in leaks.parse(run.stdout)} == {"slab", "pages", "percpu"}
    assert any((leak.objects, leak.space) == (5000, "slab") and " do_eventfd+" in leak.frames[0]
               for leak in leaks.parse(run.stdout))


@pytest.mark.guest
@pytest.mark.parametrize("target", ["process", "system"] if harness.IN_GUEST else ["process"])
def test_adaptive_stacks_count_exactly_and_return_for_survivors(target):
    """The site gains an object all the time, as one does that the whole system shares."""
    puppet = kernel.puppet()
    run = harness.start(*KMALLOC, "--stacks", "adaptive", "--snapshot-dir", "snapshots",
                        *(["-p", puppet.pid] if target == "process" else []))
    kept = 0

    def survivors():
        nonlocal kept
        count = len(list(Path("snapshots").glob("*.json")))
        puppet.order("keep 1")
        kept += 1
        run.send(signal.SIGUSR2)
        harness.wait_until(lambda: len(list(Path("snapshots").glob("*.json"))) > count)
        text = harness.run("report", max(Path("snapshots").glob("*.json"))).stdout
        return {len(leak.frames) > 1: leak.objects for leak in leaks.find(text, "do_eventfd")
                if leak.bytes == 64 * leak.objects}

    def site_is_quiet():
        puppet.order("churn 20000" if harness.IN_GUEST else "churn 300000")
        return False in survivors()

    harness.wait_until(site_is_quiet, "the site to lose its stacks")
    stacked = survivors().get(True, 0)
    harness.wait_until(lambda: puppet.order("churn 5000") and survivors().get(True, 0) > stacked,
                       "the site to get its stacks back")
    assert eventfds(run.stop().stdout, certain=None) == (64 * kept, kept)
    assert "adaptive" in run.stdout and "lost" not in run.stderr


def test_at_the_memory_cap_totals_stay_whole_and_nothing_freed_is_a_leak():
    puppets = [kernel.puppet() for _ in range(4)]
    run = harness.start(*KMALLOC, "--max-memory", "1M", "-p", ",".join(str(p.pid) for p in puppets))
    for puppet in puppets:
        puppet.order("keep 10000")
    puppets[0].order("release 10000")
    run.stop()
    assert "--max-memory" in run.stderr
    assert eventfds(run.stdout)[1] <= 30000 <= eventfds(run.stdout, certain=None)[1] <= 40000


def test_the_gate_gives_every_status():
    Path("rules").write_text("leak:do_eventfd\nleak:nothing_like_it\n")
    leak = ["--", *planter(0, 10000)]
    gate = [*KMALLOC, "--fail-over", "512K"]
    harness.run(*gate, "--", "true", status=0)
    harness.run(*gate, "-o", "/dev/full", "--", "true", status=1)
    harness.run(*gate, "--fail-on", "nonsense", "--", "true", status=2)
    harness.run(*gate, *leak, status=23)
    harness.run(*gate, "--", "sh", "-c", " ".join(map(str, leak[1:])) + "; exit 7", status=23)
    harness.run("kmemleak", "--alloc", "kmem:kmalloc/bytes_req==1234567/", "--free",
                "kmem:kfree/call_site==1/", "--no-kprobes", "--fail-over", 0, "--", "true",
                status=24)
    harness.run(*gate, "--", "sh", "-c", "exit 7", status=7)
    harness.run(*gate, "--", "sh", "-c", "kill -KILL $$", status=128 + 9)
    run = harness.run(*gate, "--suppress", "rules", *leak, status=0)
    assert re.search(r" in 10\d\d\d objects  leak:do_eventfd\n", run.stdout)
    assert "0 bytes in 0 objects  leak:nothing_like_it" in run.stdout


def test_the_demo_finds_its_leak_as_root_and_falls_back_without():
    folder = harness.perf_prof().parent
    path = harness.scratch_folder()
    for tool in ["awk", "grep", "cc", "as", "ld"]:
        (path / tool).symlink_to(f"/usr/bin/{tool}")
    subprocess.run(["cp", "-r", "--parents", "tests/demo", "tests/workloads", Path.cwd()],
                   cwd=harness.ROOT, check=True)
    demo = ["tests/demo", folder]
    assert "6400 bytes in 100 objects." in subprocess.check_output(demo, text=True)
    text = subprocess.check_output(demo, text=True, env={"PATH": str(path)}, **harness.AS_NOBODY)
    assert "cannot be traced here" in text and "4800 bytes in 100 objects." in text


@pytest.mark.parametrize("flags, callers", [
    (["-fomit-frame-pointer", "-DSTALE"], []),
    (["-fno-omit-frame-pointer"], ["leak_all", "main"]),
], ids=["stale", "kept"])
def test_user_frames_end_where_frame_pointers_do(flags, callers):
    puppet = harness.Puppet(harness.workload("kernel-stale-frames.c", *flags))
    puppet.order("warm")
    run = harness.start(*KMALLOC, "-p", puppet.pid)
    assert puppet.order("leak") == "120"
    [leak] = [leak for leak in leaks.find(run.stop().stdout, "do_eventfd")
              if " do_eventfd+" in leak.frames[1]]
    assert leak.objects == 120 and leak.through("eventfd")
    assert [name for name in ["leak_all", "main"] if leak.through(name)] == callers


def test_e_names_the_allocations_and_then_the_frees():
    words = ["kmemleak", "-e", ALLOC, "-e", FREE]
    assert eventfds(trace(kernel.puppet(), "keep 5", "release 2", words=words).stdout) == (192, 3)
    assert "--alloc 'kmem:kmalloc" in harness.run("kmemleak", "-e", "kmem:kmalloc", "help").stdout
    assert "--free is missing" in harness.run("kmemleak", "-e", ALLOC, status=2).stderr
    assert "twice at most" in harness.run(*words, "--free", FREE, status=2).stderr


def test_a_stack_on_a_free_is_printed_under_vv_and_otherwise_told_of():
    words = ["kmemleak", "--alloc", ALLOC, "--free", "kmem:kfree/_pid=={pid}/stack/"]
    for verbosity in [], ["-vv"]:
        puppet = kernel.puppet()
        run = trace(puppet, "churn 1", words=[w.format(pid=puppet.pid) for w in words + verbosity])
        assert ("only -vv prints" in run.stderr) == (not verbosity)
        assert bool(re.search(r"kmem:kfree: .*\n(    .*\n)*    .* __fput\+", run.stdout)) == \
            bool(verbosity)


def test_other_tasks_frees_do_not_use_up_exit_n():
    puppet, stranger = kernel.puppet(), kernel.puppet()
    run = harness.start(*KMALLOC, "-N", 6, "-p", puppet.pid)
    stranger.order("churn 100")
    run.catch_up()
    puppet.order("keep 10")
    assert eventfds(run.wait().stdout) == (6 * 64, 6)


def test_pids_may_be_separated_as_pidof_and_pgrep_do():
    puppets = [kernel.puppet() for _ in range(3)]
    run = harness.start(*KMALLOC, "-p", " {} {}\n{}\n".format(*(p.pid for p in puppets)))
    for puppet in puppets:
        puppet.order("keep 1")
    assert eventfds(run.stop().stdout) == (3 * 64, 3)


def test_by_process_names_each_with_its_arguments():
    puppet = harness.Puppet(harness.workload("kernel-puppet.c"), "an", "argument")
    puppet.order("churn 1")
    run = trace(puppet, "keep 100", words=["kmemleak", "--by", "process"])
    assert re.search(rf"pid {puppet.pid}: \S*kernel-puppet an argument$", run.stdout, re.M)
