# SPDX-License-Identifier: GPL-2.0
"""The cross build: its unit tests under qemu-user, and its monitors on Debian's arm64 kernel."""
import re
import shutil
import subprocess

import pytest

from support import harness, kernel, leaks, scanning

BUILT = harness.BUILD / "arm64"
SYSROOT = harness.BUILD / "arm64-root"
# These read another process, which qemu-user cannot. The first runs in the guest. The second reads
# a Python under jemalloc, and the sysroot has neither.
READ_A_PROCESS = {"glibc_finder", "jemalloc_finder"}
UNITS = sorted({source.stem for source in (harness.ROOT / "tests/unit").glob("*.c")}
               - READ_A_PROCESS)
RUNS = {
    "kmalloc": f"/perf-prof {' '.join(kernel.KMALLOC)} -- /eventfds 1000 100 60",
    "presets": "/perf-prof kmemleak --preset slab,pages,percpu,vmalloc -- /eventfds 1000 100 60",
    "kernel": "/perf-prof kmemleak --scan -- /eventfds 1000 100 60",
    "preload": "/perf-prof heap --scan -- /planted",
    "layouts": "for case in dead-frame ended-thread own-stack interrupted signal-stacks headers;"
               " do /perf-prof heap --scan -- /scan-layouts $case; done",
    "uprobe": "/perf-prof heap --engine uprobe -- /planted 10",
    "inject": "/perf-prof heap --engine inject -- /planted 10",
    # An emulated trap is so slow that the default limit may end the trace, if the host is busy.
    "attach": "/planted 100000 50 & sleep 3;"
              " /perf-prof heap --scan --max-overhead 100% --duration 5s -p $!; kill $!",
    "finder": "/glibc_finder; echo status $?",
    "census": "/planted 100000 50 & sleep 3; /perf-prof census --max-pause 1min"
              " --fail-on unreachable -p $!; echo status $?; kill $!",
}
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
%s
poweroff -f
"""


@pytest.mark.parametrize("unit", UNITS)
def test_unit(unit):
    subprocess.run(["qemu-aarch64-static", "-L", SYSROOT, BUILT / "tests/unit" / unit], check=True,
                   cwd=harness.ROOT, timeout=10 * harness.TIMEOUT)


@pytest.fixture(scope="module")
def printed():
    """Boots once, and returns what each of RUNS printed."""
    root = harness.scratch_folder()
    for folder in ["bin", "proc", "sys", "dev", "lib/aarch64-linux-gnu"]:
        (root / folder).mkdir(parents=True)
    for library in SYSROOT.glob("**/lib/aarch64-linux-gnu/*.so*"):
        if library.suffix != ".so":
            shutil.copy(library, root / "lib/aarch64-linux-gnu")
    (root / "lib/ld-linux-aarch64.so.1").symlink_to("aarch64-linux-gnu/ld-linux-aarch64.so.1")
    shutil.copy(next(SYSROOT.glob("**/bin/busybox")), root / "bin")
    for program in [BUILT / "perf-prof", BUILT / "tests/unit/glibc_finder", *BUILT.glob("*.so"),
                    *(harness.workload(source, compiler="aarch64-linux-gnu-gcc")
                      for source in ["planted.c", "eventfds.c", "scan-layouts.c"])]:
        shutil.copy(program, root)
    (root / "init").write_text(INIT % "\n".join(f"echo @@{name}; ({command}) 2>&1 | cat"
                                                for name, command in RUNS.items()))
    (root / "init").chmod(0o755)
    initrd = harness.scratch_folder() / "initrd"
    initrd.write_bytes(subprocess.check_output("find . | cpio -o -H newc --quiet", shell=True,
                                               cwd=root))
    console = subprocess.check_output(
        ["qemu-system-aarch64", "-M", "virt", "-cpu", "cortex-a72", "-smp", "2", "-m", "1024",
         "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
         "-kernel", next(SYSROOT.glob("boot/vmlinuz-*")), "-initrd", initrd,
         "-append", "console=ttyAMA0 quiet panic=-1"],
        stdin=subprocess.DEVNULL, text=True, errors="replace", timeout=10 * harness.TIMEOUT)
    print(console)
    return dict(re.findall(r"^@@(\w+)\n(.*?)(?=^@@|\Z)", console, re.M | re.S))


@pytest.mark.parametrize("run", ["kmalloc", "presets"])
def test_the_kernel_leak_is_exact(printed, run):
    assert kernel.eventfds(printed[run])[1] == 100
    assert "without kprobes" not in printed[run]


def test_a_scan_of_the_kernel_is_refused(printed):
    assert "x86-64" in printed["kernel"] and "tracing started" not in printed["kernel"]


def test_injection_is_declined_for_uprobes(printed):
    assert "x86-64" in printed["inject"] and "--engine uprobe" in printed["inject"]
    assert "tracing started" not in printed["inject"]


@pytest.mark.parametrize("run, rounds", [("preload", 100), ("uprobe", 10)])
def test_the_heap_is_exact_and_its_stacks_reach_main(printed, run, rounds):
    assert leaks.total(printed[run], "lose_block") == (48 * rounds, rounds)
    assert leaks.total(printed[run], "main") == (4096000 + 65536 + 248 * rounds, 1064 + 2 * rounds)


@pytest.mark.parametrize("run", ["preload", "attach"])
def test_a_scan_finds_the_lost_blocks_alone(printed, run):
    lost = [leak for leak in leaks.parse(printed[run]) if leak.verdict == "unreachable"]
    assert lost and all(leak.through("lose_block") for leak in lost)


def test_a_scan_reads_the_stacks_of_threads_and_signals(printed):
    assert "cannot scan" not in printed["layouts"]
    assert scanning.lost(printed["layouts"]) == {"lose_block": 151}


def test_the_finder_of_glibc_passes_its_unit_tests(printed):
    assert "status 0" in printed["finder"]


def test_a_census_finds_lost_blocks(printed):
    assert "status 23" in printed["census"]
