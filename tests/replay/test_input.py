# SPDX-License-Identifier: GPL-2.0
"""Files as people really hand them over: packed, piped, pasted, cut short, or something else."""
import gzip
import itertools
import json
import lzma
import os
import random
import re
import subprocess
from pathlib import Path

import pytest

from support import harness, profiles
from support.captures import ANSWERS, TEXT_ANSWERS, content, report, save, total

SERVER = content("systemtap/server.log")
FORMATS = ["recording", "snapshot", "heapprofd", "memlog", "kmemleak", "bcc", "systemtap", "folded"]


def zstd(data):
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout


def prefixed(prefix):
    return lambda data: b"".join(prefix + line for line in data.splitlines(True))


def in_two(pack):
    return lambda data: pack(data[:len(data) // 2]) + pack(data[len(data) // 2:])


PACKINGS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "gzip members": in_two(gzip.compress),
    "gzip padded": lambda data: gzip.compress(data) + bytes(512),
    "zstd": zstd,
    "zstd frames": in_two(zstd),
}
SPELLINGS = {
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "CR": lambda data: data.replace(b"\n", b"\r"),
    "BOM": lambda data: b"\xef\xbb\xbf" + data,
    "UTF-16LE": lambda data: ("\ufeff" + data.decode()).encode("utf-16-le"),
    "UTF-16BE in gzip": lambda data: gzip.compress(("\ufeff" + data.decode()).encode("utf-16-be")),
    "blank lines": lambda data: b"\n\n" + data.replace(b"\n", b"\n \t\n"),
    "spaces for tabs": lambda data: data.expandtabs(),
    "no-break spaces": lambda data: data.expandtabs().replace(b" ", "\u00a0".encode()),
    "trailing blanks": lambda data: data.replace(b"\n", b"  \n"),
    "no last newline": lambda data: data[:-1],
    "colours": lambda data: prefixed(b"\x1b[1;32m")(data.replace(b"\n", b"\x1b[0m\n")),
    "indented": prefixed(b"    "),
}
# The lines of a capture get each list's prefixes in turn.
PREFIXES = {
    "mail": [b"> > "],
    "patch": [b"+"],
    "dmesg": [b"<4>[ 9999.999999][ T211] kmemleak: ", b"<4>[10000.000001][T12345] kmemleak: "],
    "dmesg -T": [b"[Fri Dec 25 04:00:00 2026] "],
    "dmesg -H": [b"[Dec25 04:00] ", b"[  +0.000012] ", b"[  +0.000003] "],
    "syslog": [b"Nov 30 23:59:59 host-1 app[12]: ", b"Dec  1 00:00:00 host-1 app[12]: "],
    "CI log": [b"2026-12-25T04:00:00.1234567Z "],
    "journal": [b"[  123.456789] host kernel: "],
    "compose": [b"vm-1  | "],
    "logcat": [b"12-25 04:00:00.123   211   211 W kmemleak: "],
}


@pytest.mark.parametrize("name", ANSWERS)
@pytest.mark.parametrize("packing", PACKINGS)
def test_the_content_tells_packing_and_format(name, packing):
    run = report(PACKINGS[packing](content(name)))
    assert (total(run), run.stderr) == (ANSWERS[name], "")


@pytest.mark.parametrize("name", ANSWERS)
def test_nobody_can_read_it_from_a_pipe(name):
    reader, writer = os.pipe()
    os.write(writer, content(name))
    os.close(writer)
    run = harness.run("report", "-", stdin=reader, **(harness.AS_NOBODY if not os.getuid() else {}))
    os.close(reader)
    assert total(run) == ANSWERS[name]


@pytest.mark.parametrize("name", TEXT_ANSWERS)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_it_reads_as_the_clean_file_does(name, spelling):
    run = report(SPELLINGS[spelling](content(name)))
    assert (run.stdout, run.stderr) == (report(content(name)).stdout, "")


@pytest.mark.parametrize("name", ["kmemleak/report.txt", "bcc/python.txt"])
@pytest.mark.parametrize("log", PREFIXES)
def test_a_record_is_found_whatever_stands_before_it(name, log):
    lines = zip(itertools.cycle(PREFIXES[log]), content(name).splitlines(True))
    run = report(b"".join(prefix + line for prefix, line in lines))
    assert (run.stdout, run.stderr) == (report(content(name)).stdout, "")


@pytest.mark.parametrize("root", ["x^y", "|pipe", ">", "<1>", "[12:00:00]", "kernel: a"])
def test_nothing_is_taken_off_a_folded_stack(root):
    assert f"leaf\n    {root}\n" in report(f"{root};leaf 5\n").stdout


@pytest.mark.parametrize("name", TEXT_ANSWERS)
def test_unknown_lines_are_skipped_and_counted_and_the_first_is_shown(name):
    lines = content(name).splitlines(True)
    run = report(b"My \x1b]0;capture\n" + b"WARNING: the disk is slow [sda]\n".join([*lines, b""]))
    assert run.stdout == report(content(name)).stdout
    assert f"skipped {len(lines) + 1} unknown lines; the first is line 1: My \\x1b]0;" in run.stderr


def test_utf16_keeps_names_whole_across_buffers():
    name = "\u00e9\u4e16\U0001f600"
    run = report(f"main;{name} 1\n".encode("utf-16-le").join([b"\xff\xfe", *[b""] * 100000]))
    assert (total(run, name), run.stderr) == ((100000, 0), "")


def test_utf16_that_is_corrupt_settles_no_gate():
    text = "\ufeffa;b 1\na;\ud800 2\n".encode("utf-16-le", "surrogatepass")
    assert "UTF-16 data is corrupt" in report(text, "--fail-over", "1K", status=24).stderr


def long_log():
    chance = random.Random(1)
    return "".join(f"malloc: {chance.getrandbits(48):#x}, bytes: 1000\n 0x1 : f+0x1/0x2\n"
                   for _ in range(60000)).encode()


@pytest.mark.parametrize("pack", [gzip.compress, zstd])
def test_a_packed_file_that_is_cut_gives_what_was_whole(pack):
    packed = pack(long_log())
    assert total(report(packed)) == (60000000, 60000)
    run = report(packed[:len(packed) * 3 // 4], "--fail-over", "1G", status=24)
    size, count = total(run)
    line = int(re.search(r"stopped after line (\d+)", run.stderr)[1])
    assert 30000 < count == (line + 1) // 2 and size == 1000 * count
    assert "data is cut short" in run.stderr


def test_a_wrong_checksum_is_told():
    packed = bytearray(gzip.compress(SERVER))
    packed[-8] ^= 1
    assert "gzip data is corrupt" in report(packed, "--fail-over", "1G", status=24).stderr


def test_packed_data_with_nothing_whole_is_an_error():
    assert "gzip data is cut short" in report(gzip.compress(SERVER)[:12], status=1).stderr


@pytest.mark.parametrize("tail", [b"malloc: 0x10, by", b"malloc: 0x10, bytes: 40", bytes(4096)],
                         ids=["words", "number", "zeros"])
def test_a_text_that_is_cut_says_where(tail):
    run = report(SERVER + tail)
    assert total(run) == (1128, 3)
    assert "cut short in line 22" in run.stderr and "incomplete" in run.stdout


@pytest.mark.parametrize("data", [b"Dear all,\nplease see page 2\nchapter 3\n", b"\n\n\n",
                                  b"int main(void) { int a; return 0\n}\n", b"a,b\n1,2\n",
                                  random.Random(1).randbytes(100000)], ids=range(5))
def test_an_unknown_file_gets_the_list_of_formats(data):
    run = report(data, status=1)
    assert run.stdout == "" and "is in no format" in run.stderr
    assert re.findall(r"^    (\w+) ", run.stderr, re.M) == FORMATS


@pytest.mark.parametrize("name", FORMATS)
def test_the_wrong_format_is_no_clean_report(name):
    run = report("Dear all,\n", "--input-format", name, status=1)
    assert run.stdout == "" and "capture" in run.stderr


def test_a_format_can_be_named_where_the_content_does_not_tell():
    late = b"booting\n" * 200000 + SERVER
    report(late, status=1)
    assert total(report(late, "--input-format", "systemtap")) == (1128, 3)
    assert "systemtap" in report(late, "--input-format", "stapp", status=2).stderr


def test_what_cannot_be_read_says_why():
    assert "No such file" in harness.run("report", "missing", status=1).stderr
    assert "Is a directory" in harness.run("report", ".", status=1).stderr
    assert "is empty" in report("", status=1).stderr
    assert "xz -dc FILE |" in report(lzma.compress(SERVER), status=1).stderr
    assert "needs a file" in harness.run("report", status=2).stderr


@pytest.mark.parametrize("filler, cause", [(b"x", "line 22 is longer than the limit of 16.0 MB"),
                                           (b"\n", "no record in the 64.0 MB before line")])
def test_a_bomb_is_refused_without_being_unpacked(filler, cause):
    terabyte = zstd(SERVER) + zstd(filler * (128 << 20)) * 8192
    assert cause in report(terabyte, status=1).stderr


def test_a_bomb_of_real_records_is_refused_too():
    record = b"free: 0x10" + b" " * 60000 + b"\n"
    run = report(zstd(record * 1000) * 4000, status=1)
    assert "over 1.0 GB and over 2000 times its size" in run.stderr


def test_packing_upon_packing_is_refused():
    data = SERVER
    for _ in range(4):
        data = gzip.compress(data)
    assert "more than 3 times" in report(data, status=1).stderr


@pytest.mark.parametrize("stack", [
    lambda depth: "f;" * (depth - 1) + "f 8\n",
    lambda depth: "malloc: 0x10, bytes: 8\n" + " 0x1\n" * depth,
    lambda depth: "M: 8 0x10\t0.1 1 1" + "\ta (f+0x1) [0x2 (0x1)]" * depth + "\n",
], ids=["folded", "systemtap", "memlog"])
def test_the_limit_on_depth(stack):
    assert total(report(stack(4096)))[0] == 8
    assert "deeper than the limit of 4096" in report(stack(4097), status=1).stderr


def test_memory_follows_the_live_set_and_not_the_file():
    churn = b"malloc: 0x10, bytes: 8\n 0x1 : f+0x1/0x2 [/bin/app]\nfree: 0x10\n" * 100000
    save(zstd(churn) * 50 + zstd(SERVER))
    run = harness.run("report", "capture", wrapper=["prlimit", f"--data={32 << 20}"])
    assert total(run) == (1128, 3)


def crowded_snapshot():
    """25 MB: one large stack that grows, and 100,000 small ones with frames of their own."""
    rows = [profiles.row("leak < main", 1 << 20, verdict="growing")]
    snapshot = json.loads(Path(profiles.write("capture", rows)).read_text())
    for i in range(100000):
        snapshot["frames"].append({"lines": [{"function": f"function_{i}", "file": f"{i}.c"}],
                                   "module": 0, "offset": hex(i)})
        snapshot["rows"].append({"bytes": 8, "objects": 1, "verdicts": ["retained"],
                                 "space": "heap", "evidence": {"oldest_age_ns": i * 7919},
                                 "stack": [*(2 + i // step for step in range(1, 6)), 1]})
    return json.dumps(snapshot)


CROWDS = {
    "snapshot": crowded_snapshot,
    "folded": lambda: f"main;leak {1 << 20}\n" + "".join(
        f"main;{'outer' * 20}{i};{'inner' * 20}{i} 8\n" for i in range(100000)),
    "systemtap": lambda: f"malloc: 0x8, bytes: {1 << 20}\n 0x1 : leak+0x1/0x2\n" + "".join(
        f"malloc: {16 * i + 16:#x}, bytes: 8\n 0x1 : {'f' * 200}{i}+0x1/0x2\n"
        for i in range(100000)),
}


@pytest.mark.parametrize("kind", CROWDS)
def test_stacks_beyond_the_memory_cap_are_counted_together(kind):
    run = report(CROWDS[kind](), "--max-memory", "32M", wrapper=["prlimit", f"--data={32 << 20}"])
    assert (total(run, certain=None)[0], total(run, "leak")[0]) == ((1 << 20) + 800000, 1 << 20)
    assert "[stacks beyond --max-memory]" in run.stdout


@pytest.mark.parametrize("pack", [bytes, zstd])
def test_a_valid_file_is_never_called_damaged_for_want_of_memory(pack):
    snapshot = Path(profiles.write("capture", profiles.crowd(3000), future=[[]] * 50000))
    save(pack(snapshot.read_bytes()))
    statuses = set()
    for megabytes in [*range(2, 16), 64]:
        run = harness.run("report", "capture", "--max-memory", "1G", status=None,
                          wrapper=["prlimit", f"--data={megabytes << 20}"])
        assert not run.stderr if run.status == 0 else "memory" in run.stderr, run.stderr
        statuses.add(run.status)
    assert statuses == {0, 1}


SNAPSHOT_HEAD = b'{"format": "perf-prof-snapshot", "version": 1, '
ENDLESS = {
    "blanks": (SNAPSHOT_HEAD, b" "),
    "blanks in a list": (SNAPSHOT_HEAD + b'"rows": [', b"\n"),
    "a string": (SNAPSHOT_HEAD + b'"rows": [{"a": "', b"x"),
    "numbers": (SNAPSHOT_HEAD + b'"rows": [', b"0,"),
    "rows": (SNAPSHOT_HEAD + b'"rows": [', b"{},"),
    "long rows": (SNAPSHOT_HEAD + b'"rows": [', b'{"a": "' + b"x" * 100 + b'"},\n'),
    "zeros after gzip": (gzip.compress(SERVER), b"\0"),
    "empty zstd frames": (zstd(SERVER), b"\x50\x2a\x4d\x18\0\0\0\0"),
    "damaged records": (SERVER, b"malloc: " + b"x" * 100 + b"\n"),
    "status lines": (content("bcc/python.txt"), b"Attaching to " + b"x" * 100 + b"\n"),
}


@pytest.mark.extended
@pytest.mark.parametrize("kind", ENDLESS)
def test_an_endless_input_is_refused(kind):
    head, filler = ENDLESS[kind]
    run = harness.Run("report", "-", stdin=subprocess.PIPE, bufsize=0)
    with pytest.raises(BrokenPipeError):
        run.process.stdin.write(head)
        for _ in range(200):
            run.process.stdin.write(filler * ((1 << 20) // len(filler)))
    assert "limit" in run.wait(1).stderr
