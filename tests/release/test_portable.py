# SPDX-License-Identifier: GPL-2.0
"""The portable archive works where there is no compiler, no library, or only an old glibc."""
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import building, harness, kernel, leaks, service


def in_root(root, *command):
    """Runs the archive's perf-prof in a root that gets nothing more than /proc, /sys and /dev."""
    harness.need_root()
    shutil.copytree(building.portable(), root / "opt/perf-prof", dirs_exist_ok=True)
    mounts = "for f in proc sys dev; do mkdir -p $f; mount --rbind /$f $f; done"
    return subprocess.check_output(
        ["unshare", "-m", "sh", "-ec", f'{mounts}; exec chroot . "$@"', "sh",
         "/opt/perf-prof/bin/perf-prof", *map(str, command)], cwd=root, text=True)


def test_the_library_needs_nothing_newer_than_glibc_2_28():
    needs = subprocess.check_output(["readelf", "-V", harness.BUILD / "libperf-prof-preload.so"],
                                    text=True).partition("Version needs")[2]
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", needs)) <= 28


@pytest.mark.extended
def test_it_finds_both_leaks_in_a_root_that_has_only_busybox():
    root = Path.cwd()
    Path("bin").mkdir()
    shutil.copy("/bin/busybox", "bin/sh")
    for source in "planted.c", "eventfds.c":
        shutil.copy(harness.workload(source, "-static"), root)
    assert leaks.total(in_root(root, "heap", "--", "/planted"), "lose_block") == (4800, 100)
    text = in_root(root, *kernel.KMALLOC, "--", "/bin/sh", "-c", "/eventfds 0 100 5")
    assert kernel.eventfds(text) == (6400, 100)


@pytest.mark.extended
def test_its_service_needs_no_library():
    in_root(Path.cwd(), "watch", "--name", service.new_name(), "--listen", "127.0.0.1:0",
            "--duration", "100ms")
    assert Path("var/lib/perf-prof").is_dir()


@pytest.mark.extended
def test_it_traces_a_program_of_debian_11():
    """Its perl keeps each string until it exits."""
    harness.need_root()
    root = Path.cwd() / "bullseye"
    subprocess.run([harness.ROOT / "tests/release/debian-root", "bullseye", root, "--foreign"],
                   check=True)
    script = 'push @kept, "x" x (70000 + $_ % 1) for 1..100; require POSIX; POSIX::_exit(0)'
    text = in_root(root, "heap", "--engine", "preload", "--", "/usr/bin/perl", "-e", script)
    sizes = [leak.bytes // leak.objects for leak in leaks.find(text, "Perl_sv_grow")
             if leak.objects in (100, 101)]
    assert any(70000 <= size < 90000 for size in sizes), text[:3000]
    assert "libc-2.31.so" in text
