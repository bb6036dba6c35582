# SPDX-License-Identifier: GPL-2.0
"""A census of gcore's core file is that of the process. The kernel's are in tests/guest."""
import gzip
import os
import random
import re
import resource
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from support import cores, harness
from support.cores import Census

SEED = harness.ROOT / "tests/fuzz/seeds/read_core/static-glibc"


@pytest.fixture(autouse=True)
def gcore():
    harness.need(shutil.which("gcore"), "gcore")
    yield
    for core in Path().glob("gcore.*"):
        core.unlink()


def live_and_core(*case, **options):
    puppet = cores.start(*case, **options)
    live = Census("-p", puppet.pid)
    assert 490 <= live.lost <= 500 and sorted(live.held.values()) == [300, 2000], live.text
    assert any(root.startswith("kept ") for root in live.held)
    return live, cores.by_gcore(puppet.pid)


def refusal(*arguments, **options):
    run = harness.run("census", *arguments, status=1, **options)
    assert not run.stdout
    return run.stderr


@pytest.mark.parametrize("allocator, flags", [
    ("glibc", []), ("glibc", ["-static"]), ("jemalloc", ["-ljemalloc"])])
def test_a_core_has_the_blocks_the_verdicts_and_the_holders_of_its_process(allocator, flags):
    live, core = live_and_core(program=harness.workload("core-cases.c", *flags))
    census = Census(core)
    assert census.answer() == live.answer()
    assert census.facts["allocator"] == allocator and not census.facts["estimated"]
    assert 2800 <= census.facts["blocks"] <= 2810
    assert "not found" not in census.notes


def test_a_round_number_holds_only_what_nothing_else_does():
    """The heap of a static program lies low, among the sizes and limits in its globals."""
    puppet = cores.start("number", program=harness.workload("core-cases.c", "-static"))
    census = Census("-p", puppet.pid, "--top", "10")
    assert census.held["kept (core-cases)"] == 2000, census.text
    assert "by limit" not in census.text and "by aligned " in census.text, census.text


def test_a_mapped_file_counts_only_where_it_was_written_to():
    Path("data").write_bytes(random.Random(0).randbytes(4 << 20))
    live, core = live_and_core("file", "data")
    assert core.stat().st_size > 4 << 20
    counted, resident = Census(core).facts["resident"], live.facts["resident"]
    assert 0 <= sum(resident.values()) - resident["files"] - sum(counted.values()) <= 64 << 10


def test_a_packed_or_piped_core_is_read_and_leaves_no_file():
    live, core = live_and_core()
    os.mkdir("room")
    environment = {**os.environ, "TMPDIR": "room"}
    subprocess.run(["zstd", "-q1", core, "-o", "packed"], check=True)
    assert Census("packed", env=environment).answer() == live.answer()
    pipe = harness.spawn("cat", core, stdout=subprocess.PIPE).stdout
    assert Census("-", stdin=pipe, env=environment).answer() == live.answer()
    assert os.listdir("room") == []


def test_a_core_of_nearly_nothing_but_zeros_is_no_bomb():
    zeros = subprocess.check_output(["zstd", "-q"], input=bytes(16 << 20))
    Path("packed").write_bytes(subprocess.check_output(["zstd", "-qc", SEED]) + zeros * 66)
    assert Census("packed", status=None).totals == Census(SEED, status=None).totals


def test_a_lack_of_room_to_unpack_is_named():
    Path("packed").write_bytes(gzip.compress(SEED.read_bytes()))
    assert "set TMPDIR" in refusal("packed", env={**os.environ, "TMPDIR": "absent"})
    assert re.search(r"no room in \S+ to unpack packed.*\n.*set TMPDIR", refusal(
        "packed", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))))


@pytest.mark.parametrize("flags", [[], ["-static"], ["-ljemalloc"]])
def test_more_segments_than_the_elf_header_can_count_are_read(flags):
    """The kernel gives such a core no list of files."""
    live, core = live_and_core(program=harness.workload("core-cases.c", *flags))
    cores.drop_file_note(core)
    cores.add_reservations(core, 70000)
    assert Census(core).answer() == live.answer()


def test_a_core_that_has_lost_its_notes_is_refused():
    core = cores.by_gcore(cores.start().pid)
    [notes] = [each for each in cores.segments(core) if each.type == cores.PT_NOTE]
    assert notes.offset > core.stat().st_size / 2
    places = random.Random(1)
    ends = [notes.offset + places.randrange(notes.file_size), 100, 30,
            *(places.randrange(notes.offset) for _ in range(5))]
    for end in sorted(ends, reverse=True):
        os.truncate(core, end)
        assert "is truncated or damaged" in refusal(core)


def test_a_core_that_has_lost_memory_gives_what_it_has():
    """The seed has its notes first, as the kernel's cores do."""
    whole = SEED.read_bytes()
    Path("cut").write_bytes(whole[:-100])
    census = cores.assert_incomplete("cut", "truncated, and lacks 4.0 KB of its 16.0 KB")
    assert census.facts["blocks"] == Census(SEED, status=None).facts["blocks"] > 0
    Path("cut").write_bytes(gzip.compress(whole[:-4096]) + gzip.compress(whole[-4096:])[:12])
    cores.assert_incomplete("cut", "lacks 4.0 KB .* its gzip data is cut short")


def test_damage_to_the_headers_and_the_notes_never_crashes():
    core = cores.by_gcore(cores.start(program=harness.workload("core-cases.c", "-static")).pid)
    listed = cores.segments(core)
    spans = [(16, 64 + len(listed) * cores.SEGMENT.size)]
    spans += [(each.offset, each.offset + 600) for each in listed if each.type == cores.PT_NOTE]
    chance = random.Random(2)
    for _ in range(12):
        offset = chance.randrange(*chance.choice(spans))
        with open(core, "rb") as file:
            before = os.pread(file.fileno(), 4, offset)
        cores.patch(core, offset, chance.randbytes(4))
        run = harness.run("census", core, status=None)
        assert run.status == 0 or (run.status == 1 and core.name in run.stderr), run.stderr
        cores.patch(core, offset, before)


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
def test_a_rebuilt_program_is_not_used_and_a_moved_one_is_found(flags):
    program = Path(shutil.copy(harness.workload("core-cases.c", *flags), "shop")).resolve()
    live, core = live_and_core(program=program)
    os.rename(program, "original")
    assert f"{program} is not here" in Census(core).notes

    shutil.copy(harness.workload("core-cases.c", *flags, "-Dkept=renamed", "-O1"), program)
    census = Census(core)
    assert re.search(f"{program} is another build.*\n.*--debug-dir", census.notes)
    assert (census.totals, census.lost) == (live.totals, live.lost)
    assert "renamed" not in census.text and "kept " not in "".join(census.held)

    places = ["shop", f".{program}"]
    if not flags:
        build_id = re.search(r"build id (\w+)", census.notes)[1]
        places.append(f".build-id/{build_id[:2]}/{build_id[2:]}")
    for number, place in enumerate(places):
        copy = Path(f"debug{number}", place)
        copy.parent.mkdir(parents=True)
        shutil.copy("original", copy)
        census = Census(core, "--debug-dir", f"debug{number}")
        assert census.answer() == live.answer() and "not found" not in census.notes


def test_a_debug_file_alone_names_the_globals():
    program = Path(shutil.copy(harness.workload("core-cases.c"), "shop")).resolve()
    live, core = live_and_core(program=program)
    os.mkdir("debug")
    subprocess.run(["objcopy", "--only-keep-debug", program, "debug/shop.debug"], check=True)
    program.unlink()
    assert Census(core, "--debug-dir", "debug").answer() == live.answer()


def test_the_blocks_are_found_without_the_file_of_libc():
    libc = subprocess.check_output(["cc", "-print-file-name=libc.so.6"], text=True).strip()
    copy = Path(shutil.copy(libc, ".")).resolve()
    live, core = live_and_core(env={**os.environ, "LD_LIBRARY_PATH": "."})
    copy.unlink()
    census = Census(core)
    assert f"{copy} is not here" in census.notes and census.answer() == live.answer()


def test_a_path_in_a_core_stays_text_and_only_a_regular_file_is_opened():
    name = "a\x1b[2J\nb"
    Path("crafted").write_bytes(SEED.read_bytes().replace(b"/opt/shop", f"/.{name}".encode()))
    os.makedirs("debug")
    os.mkfifo(Path("debug", f".{name}"))
    census = Census("crafted", "--debug-dir", "debug", status=None)
    assert r"/.a\x1b[2J\x0ab is not here" in census.notes
    assert "\x1b" not in census.notes + census.text


@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_memory_that_gcore_leaves_out_accuses_no_block(flags):
    puppet = cores.start("dontdump", program=harness.workload("core-cases.c", *flags))
    live = Census("-p", puppet.pid)
    cores.assert_incomplete(cores.by_gcore(puppet.pid), "MADV_DONTDUMP")
    assert Census(cores.by_gcore(puppet.pid, "-a")).lost == live.lost


@pytest.mark.parametrize("mask, reason", [("0x32", "private memory"), ("0x23", "ELF header")])
def test_a_filter_that_leaves_out_too_much_is_named(mask, reason):
    puppet = cores.start()
    Path(f"/proc/{puppet.pid}/coredump_filter").write_text(mask)
    cores.assert_incomplete(cores.by_gcore(puppet.pid), f"{reason}.*\n.*coredump_filter")


def with_header(offset, data):
    whole = SEED.read_bytes()
    return whole[:offset] + data + whole[offset + len(data):]


@pytest.mark.parametrize("content, words", [
    (b"", "is empty"),
    (b'{"format": "perf-prof"}', "use perf-prof report"),
    (b"KDUMP   " + bytes(100), "dump of a kernel"),
    (with_header(64 + 6 * 56, struct.pack("<III12s", 11, 0, 0, b"VMCOREINFO")), "dump of a kernel"),
    (with_header(16, b"\3"), "a program or a library"),
    (with_header(4, b"\1"), "32-bit"),
    (with_header(18, b"\xf3"), "another processor"),
    (with_header(18, b"\xb7"), "read it with perf-prof for arm64"),
    (b"\x04\x22\x4d\x18" + bytes(100), "lz4 -dc FILE | perf-prof census -"),
    (b"\xfd7zXZ" + bytes(100), "xz -dc FILE | perf-prof census -"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_file_that_is_no_core_of_ours_is_refused_with_the_way_out(content, words):
    Path("file").write_bytes(content)
    assert words in refusal("file")
