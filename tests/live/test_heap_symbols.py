# SPDX-License-Identifier: GPL-2.0
"""Stacks and their names, with every engine."""
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import leaks
from support.engines import UPROBE, each_engine, unprivileged
from support.harness import WORKLOADS, need_root, wait_until, workload

pytestmark = each_engine


def place(source, remark):
    """The file:line of the line that carries this comment."""
    lines = (WORKLOADS / source).read_text().splitlines()
    return f"{source}:{next(i for i, line in enumerate(lines, 1) if f'/* {remark} */' in line)}"


def has(frame, function, where=""):
    return re.search(rf"(?<!\S){re.escape(function)}(?![\w:]).*{where}(?!\d)", frame)


def plugin(name, size):
    built = workload("heap-plugin.c", "-shared", "-fPIC", f"-DNAME={name}", f"-DSIZE={size}")
    return shutil.copy(built, Path.cwd() / f"{name}.so")


def largest(run):
    return max(leaks.parse(run.stdout), key=lambda leak: leak.bytes)


def split(program, debug_file, *stripping):
    """Leaves a stripped ./program, and its debug info in a file."""
    Path(debug_file).parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["objcopy", "--only-keep-debug", program, debug_file], check=True)
    subprocess.run(["objcopy", "--strip-all", *stripping, program, "program"], check=True)


def skip_unless_waited_for(engine):
    if engine is UPROBE:
        pytest.skip("the file is gone within a millisecond; test_uprobe.py has this case, slower")


def build_id(program):
    notes = subprocess.run(["readelf", "-n", program], capture_output=True, text=True).stdout
    return re.search(r"Build ID: (\w+)", notes)[1]


@pytest.mark.parametrize("compiler, flags", [
    ("c++", ()), ("c++", ("-no-pie", "-gdwarf-4", "-gz")), ("c++", ("-gsplit-dwarf",)),
    ("clang++", ("-std=c++17", "-fsized-deallocation"))])
def test_new_shows_its_caller_once_with_inlined_calls(engine, compiler, flags):
    report = engine.run("--", workload("heap-new.cc", *flags, compiler=compiler)).stdout
    [leak] = leaks.find(report, "shop::make()")
    assert "operator new" in leak.frames[0]
    assert re.search(f"inlined.*{place('heap-new.cc', 'the inlined call')}", leak.frames[1])
    assert has(leak.frames[2], "shop::make()", place("heap-new.cc", "its caller"))
    assert has(leak.frames[3], "main")
    assert "libperf-prof" not in report


def test_tail_calls_and_last_instructions(engine):
    first, second = leaks.parse(engine.case("last_calls").stdout)
    assert (first.bytes, second.bytes) == (22, 11)
    assert has(first.frames[2], "ends_in_a_call", place("heap-cases.c", "the last instruction"))
    assert has(second.frames[1], "last_calls", place("heap-cases.c", "the tail call"))


def test_realigned_frames_reach_main(engine):
    [leak] = leaks.parse(engine.case("deep", 3).stdout)
    assert sum(bool(has(frame, "recurse")) for frame in leak.frames) == 4
    assert leak.through("main")


def test_libraries_that_were_unloaded_and_deleted_keep_their_names(engine):
    skip_unless_waited_for(engine)
    rights = {} if engine.privileged else unprivileged()
    report = engine.case("plugins", plugin("leak_one", 100), plugin("leak_two", 101),
                         **rights).stdout
    for name, size in ("leak_one", 100), ("leak_two", 101):
        [leak] = leaks.find(report, name)
        assert leak.bytes == size and f"{name}.so" in leak.frames[1] and leak.through("main")


def test_a_constructors_leak_is_not_taken_for_the_loaders(engine):
    assert leaks.total(engine.case("plugins", plugin("leak_one", 100)).stdout) == (109, 2)


def test_a_mount_namespace_has_its_own_symbols(engine):
    skip_unless_waited_for(engine)
    need_root()
    shutil.copy(workload("planted.c"), "program")
    script = f"mount --bind {workload('heap-cases.c')} program && exec ./program leak_and_exit"
    report = engine.run("--", "unshare", "--mount", "sh", "-c", script).stdout
    assert leaks.total(report, "leak_and_exit") == (77, 1)


def test_a_stripped_program_shows_module_and_offset(engine):
    program = workload("planted.c")
    split(program, "elsewhere/debug")
    leak = largest(engine.run("--", "./program", "1"))
    offset = int(re.search(r"program\+0x(\w+)", leak.frames[1])[1], 16)
    names = subprocess.run(["addr2line", "-fe", program, hex(offset - 1)], capture_output=True)
    assert names.stdout.startswith(b"fill_cache\n")
    assert leak.through("__libc_start_main")


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)])
@pytest.mark.parametrize("debug_file", ["linked.dbg", ".debug/linked.dbg"])
def test_a_debug_link(engine, debug_file, flags):
    split(workload("planted.c", *flags), debug_file, f"--add-gnu-debuglink={debug_file}")
    assert has(largest(engine.run("--", "./program", "1")).frames[1], "fill_cache",
               r"planted.c:\d+")


def test_a_build_id_folder(engine):
    identity = build_id(workload("planted.c"))
    split(workload("planted.c"), f"symbols/.build-id/{identity[:2]}/{identity[2:]}.debug")
    assert leaks.find(engine.run("--debug-dir", "symbols", "--", "./program", "1").stdout,
                      "fill_cache")


@pytest.mark.parametrize("packing", ["zlib", "zstd"])
@pytest.mark.parametrize("separate", [False, True])
def test_compressed_debug_sections(engine, packing, separate):
    split(workload("planted.c"), "linked.dbg")
    packed = ["objcopy", f"--compress-debug-sections={packing}"]
    subprocess.run([*packed, workload("planted.c"), "linked.dbg" if separate else "program"],
                   check=True)
    if separate:
        subprocess.run(["objcopy", "--add-gnu-debuglink=linked.dbg", "program"], check=True)
    assert has(largest(engine.run("--", "./program", "1")).frames[1], "fill_cache",
               r"planted.c:\d+")


def test_compressed_debug_sections_that_are_damaged_give_a_note(engine):
    packed = workload("planted.c", "-Wl,--compress-debug-sections=zstd")
    Path(shutil.copy(packed, "program")).write_bytes(
        packed.read_bytes().replace(b"\x28\xb5\x2f\xfd", b"oops"))
    run = engine.run("--", "./program", "1")
    assert leaks.find(run.stdout, "fill_cache") and "compressed debug sections" in run.stderr


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)])
def test_a_debug_file_of_another_build_is_refused(engine, flags):
    split(workload("planted.c", *flags), "linked.dbg", "--add-gnu-debuglink=linked.dbg")
    shutil.copy(workload("planted.c", "-O1", *flags), "linked.dbg")
    run = engine.run("--", "./program", "1")
    assert leaks.total(run.stdout)[1] == 1066 and "fill_cache" not in run.stdout
    assert "linked.dbg is not used, since it belongs to another build" in run.stderr


def test_a_program_that_is_overwritten_gets_no_strangers_names(engine):
    shutil.copy(workload("planted.c"), "program")
    script = (f"./program 1 && touch ran && read -r go && cat {workload('heap-cases.c')} > program"
              " && ./program leak_and_exit")
    run = engine.start("--", "sh", "-c", script, stdin=subprocess.PIPE)
    wait_until(Path("ran").exists)
    run.catch_up()
    run.process.communicate(b"go\n")
    run.wait()
    assert leaks.total(run.stdout, "leak_and_exit") == (77, 1)
    assert "program+0x" in largest(run).frames[1]
    assert "has been overwritten" in run.stderr


@pytest.mark.extended
def test_rust_names(engine):
    [leak] = leaks.parse(engine.run("--", workload("heap-rust.rs")).stdout)
    assert leak.bytes == 1000 and leak.through("heap_rust::cache::forget_buffer")
