# SPDX-License-Identifier: GPL-2.0
"""The preload engine follows a command's descendants, or names them, and never harms them."""
import errno
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import harness, leaks
from support.engines import PRELOAD as engine
from support.harness import need_root, workload

WAYS = ["execvp", "execl", "fexecve", "execveat", "syscall", "spawn", "old-spawn", "system",
        "popen"]
LIBRARY = "libperf-prof-preload.so"


def launch(way, program, *arguments, **options):
    return engine.run("--fail-over", "1G", "--", workload("heap-launch.c"), way, program,
                      *arguments, **options)


def local(*flags, compiler=None):
    """A small program, under a relative path."""
    shutil.copy(workload("heap-idle-mimalloc.c", *flags, compiler=compiler), "child")
    return "./child"


def script(text):
    Path("script").write_text(text)
    Path("script").chmod(0o755)
    return "./script"


@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_start_a_program(way):
    assert "not traced" not in launch(way, local()).stderr
    assert "did not load the library" in launch(way, local(), env={"CLEAR": "1"}, status=24).stderr
    assert "./child was not traced: it is static" in launch(way, local("-static"), status=24).stderr
    # Status 24 shows that it has succeeded.
    run = launch(way, local("-fsanitize=address"), status=24)
    assert "sanitizer" in run.stderr and "ASan" not in run.stderr


def test_a_child_in_another_network_namespace_is_missed_aloud():
    need_root()
    assert "could not reach our socket" in launch("offline", local(), status=24).stderr


@pytest.mark.parametrize("child, why", [
    (lambda: local(compiler="musl-gcc"), "musl"),
    (lambda: local("-fsanitize=address", compiler="clang"), "sanitizer"),
    (lambda: script(f"#!{local(compiler='musl-gcc')}\n"), "musl")],
    ids=["musl", "clang-asan", "script"])
def test_a_child_that_cannot_take_the_library_adds_nothing_to_stderr(child, why):
    run = engine.run("--fail-over", "1G", "--", "sh", "-c", f"{child()} 2>errors", status=24)
    assert why in run.stderr and not Path("errors").read_text()


def test_a_static_program_may_start_one_with_asan():
    launcher = workload("heap-launch.c", "-static", "-DSTATIC")
    run = launch("execvp", launcher, "execvp", local("-fsanitize=address"), status=24)
    assert "ASan" not in run.stderr and "failed" not in run.stderr


def test_a_static_program_may_start_one_for_musl():
    launcher = workload("heap-launch.c", "-static", "-DSTATIC")
    shutil.copy(workload("harm-cases.c", compiler="musl-gcc"), "for-musl")
    run = launch("execvp", launcher, "execvp", "./for-musl", "exec", status=7)
    assert "Error" not in run.stderr


def test_a_spared_child_has_the_environment_that_it_would_have_had():
    asan = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True).strip()
    run = engine.run("-o", "report", "--", "sh", "-c", f"LD_PRELOAD=$LD_PRELOAD:{asan} env",
                     env={"LD_PRELOAD": "", "ASAN_OPTIONS": "detect_leaks=0"})
    assert re.findall(".*_PRELOAD=.*", run.stdout) == [f"LD_PRELOAD={asan}"]


def test_a_child_that_cannot_read_the_library():
    need_root()
    Path("private").mkdir(0o700)
    for built in harness.perf_prof(), harness.BUILD / LIBRARY:
        shutil.copy(built, "private")
    run = subprocess.run(["private/perf-prof", "heap", "--fail-over", "1G", "--", "setpriv",
                          "--reuid=65534", "true"], capture_output=True, text=True)
    assert run.returncode == 24 and "cannot read" in run.stderr and "ld.so" not in run.stderr


def test_children_are_spared_after_the_tracer_has_gone():
    child = local(compiler="musl-gcc")
    run = engine.start("-o", "report", "--", "sh", "-c", f"read line; {child}; echo $?",
                       stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    run.stop()
    assert run.process.communicate(b"\n")[0] == b"0\n"


@pytest.mark.parametrize("way", ["spawn", "old-spawn"])
def test_posix_spawn_keeps_its_version(way):
    command = [workload("heap-launch.c"), way, script("exit 7\n")]
    alone = subprocess.run(command).returncode
    assert alone == errno.ENOEXEC or way == "old-spawn"
    engine.run("--", *command, status=alone)


def test_a_descendant_that_ends_with_the_command_is_traced():
    """On a busy machine it may be too late, but it must not pass."""
    run = engine.run("--fail-over", "0", "--", workload("heap-escapes.c"), "brief_daemon",
                     status=None)
    assert (run.status, "still running" in run.stderr) in [(23, False), (24, True)]


def test_a_descendant_that_outlives_the_command_is_accused_only_by_a_scan():
    command = "--fail-over", "0", "--", workload("heap-escapes.c"), "lasting_daemon"
    run = engine.run("--no-scan", *command, stdin=subprocess.PIPE, status=24)
    assert "still running" in run.stderr and leaks.total(run.stdout) == (0, 0)
    engine.run(*command, stdin=subprocess.PIPE, status=23)


def test_a_descendant_that_has_yet_to_connect_is_noticed():
    run = engine.run("--fail-over", "1G", "--", workload("heap-escapes.c"), "silent_daemon",
                     stdin=subprocess.PIPE, status=24)
    assert "a forked process was still running" in run.stderr


@pytest.mark.parametrize("folder", ["with space", "with:colon"])
def test_a_path_that_ld_preload_cannot_hold(folder):
    Path(folder).mkdir()
    for built in harness.perf_prof(), harness.BUILD / LIBRARY:
        shutil.copy(built, folder)
    for _ in range(2):
        report = subprocess.check_output(
            [f"./{folder}/perf-prof", "heap", "--", workload("heap-cases.c"), "leak_and_exit"],
            env={**os.environ, "TMPDIR": os.getcwd()}, text=True)
        assert leaks.total(report) == (77, 1)
