# SPDX-License-Identifier: GPL-2.0
"""The preload engine sees every way into an allocator, or says that it cannot."""
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import harness, leaks
from support.engines import ALLOCATORS, PRELOAD as engine, linking, unprivileged
from support.harness import workload

SHARED = ("-shared", "-fPIC", "-fno-builtin")
each_binding = pytest.mark.parametrize("binding", [
    ("-Wl,-z,lazy",), ("-Wl,-z,now,-z,relro",), ("-fno-plt",), ("-fno-pie", "-no-pie")],
    ids=["lazy", "now", "no-plt", "no-pie"])


def sizes(run, function="entries"):
    return sorted(leak.bytes for leak in leaks.find(run.stdout, function))


@each_binding
def test_mimallocs_own_interface(binding):
    run = engine.run("--", workload("heap-entries.c", "-DMIMALLOC", *binding, "-lmimalloc"))
    assert sizes(run) == [2, 3, 5, *range(101, 110)]


def test_tcmallocs_own_interface():
    run = engine.run("--", workload("heap-entries.c", "-DTCMALLOC", *linking("tcmalloc")))
    assert sizes(run) == [101, 102, 103]


@pytest.mark.parametrize("table", ["gnu", "sysv"])
def test_an_allocators_own_strdup_and_sized_frees(table):
    allocator = workload("heap-modern.c", *SHARED, f"-Wl,--hash-style={table}")
    run = engine.run("--", workload("heap-entries.c", "-fno-builtin", allocator), "eleven char")
    assert sizes(run) == [3, 12]


@pytest.mark.parametrize("library", ["libc.so.6", ALLOCATORS["mimalloc"]])
def test_functions_that_are_looked_up_by_name(library):
    assert sizes(engine.run("--", workload("heap-entries.c", "-DOPENED"), library)) == [101]


def test_ctypes_frees_through_a_handle_of_libc():
    script = """if True:
        import ctypes
        copy, free = ctypes.CDLL(None).strdup, ctypes.CDLL("libc.so.6").free
        copy.restype, free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
        for block in [copy(b"x" * 9999) for _ in range(10)][3:]:
            free(block)"""
    report = engine.run("--", sys.executable, "-S", "-c", script).stdout
    assert leaks.total(report, "ffi_call") == (30000, 3)


def test_an_allocator_that_is_preloaded_ahead_of_us():
    script = f'LD_PRELOAD={ALLOCATORS["jemalloc"]}:$LD_PRELOAD exec "$0" 1'
    run = engine.run("--", "sh", "-c", script, workload("planted.c"))
    assert leaks.total(run.stdout, "fill_cache") == (4096000, 1000)


def test_a_program_finds_no_allocator_that_is_not_there():
    engine.run("--", workload("heap-entries.c", "-DPROBING"), "tc_malloc")


def test_a_function_that_only_shares_a_name_is_left_alone():
    library = workload("heap-modern.c", *SHARED, "-DNAMESAKE")
    assert not sizes(engine.run("--", workload("heap-entries.c", "-DNAMESAKE", library)))


@pytest.mark.parametrize("how", ["deep", "deep-lazy"])
def test_a_deeply_bound_library_is_traced(how):
    plugin = workload("heap-bypass.c", "-DPLUGIN", *SHARED)
    run = engine.run("--fail-over", "111", "--", workload("heap-bypass.c"), plugin, how)
    assert leaks.total(run.stdout) == leaks.total(run.stdout, "give") == (111, 1)


@pytest.mark.parametrize("command, why", [
    (lambda: [workload("heap-bypass.c", "-DOWN_FREE")], "free() or a realloc() of its own"),
    (lambda: [workload("heap-entries.c", "-DMIMALLOC", "-lmimalloc"), "destroy"], "whole heap"),
    (lambda: [workload("heap-bypass.c"),
              workload("heap-bypass.c", "-DPLUGIN", "-nostartfiles", *SHARED), "deep"],
     "straight to the allocator"),
    (lambda: [workload("heap-bypass.c"), workload("heap-bypass.c", "-DPLUGIN", *SHARED),
              "namespace"], "dlmopen")], ids=["own-free", "destroy", "no-start-up", "dlmopen"])
def test_calls_that_may_bypass_us_accuse_nothing(command, why):
    run = engine.run("--fail-over", "0", "--", *command(), status=24)
    assert why in run.stderr and leaks.total(run.stdout) == (0, 0)


@pytest.mark.parametrize("flags", [(), ("-nostartfiles",)])
def test_a_library_that_is_deleted_before_its_first_call_has_names(flags):
    plugin = Path(shutil.copy(workload("heap-bypass.c", "-DPLUGIN", *flags, *SHARED), "gone.so"))
    os.chmod(plugin, 0o755)
    run = engine.run("--", workload("heap-bypass.c"), plugin.resolve(), "delete", **unprivileged())
    assert leaks.total(run.stdout, "give") == (111, 1) and not plugin.exists()


@pytest.mark.parametrize("flags", [(), ("-s",)])
def test_a_mimalloc_in_the_program_counts_only_once_it_is_used(flags):
    program = workload("heap-idle-mimalloc.c", *flags)
    engine.run("--fail-over", "0", "--", program)
    run = engine.run("--fail-over", "0", "--", program, "use", status=24)
    assert "allocator linked in" in run.stderr


def test_the_table_has_every_function_of_mimalloc_that_returns_a_block():
    table = (harness.ROOT / "lib/allocators/allocator_api.c").read_text()
    header = subprocess.check_output(["cc", "-E", "-include", "mimalloc.h", "-xc", os.devnull])
    names = set(re.findall(r"(?:void|char|short) *\* *mi_(\w+)\(", header.decode()))
    assert len(names) > 60
    assert {name for name in names if not re.search(f'"(mi_)?{name}"', table)} <= {"arena_area"}
