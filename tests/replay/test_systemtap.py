# SPDX-License-Identifier: GPL-2.0
"""SystemTap malloc logs."""
import collections
import random

import pytest

from support import leaks
from support.captures import content, frames, report, total

SERVER = content("systemtap/server.log").decode()


def malloc(address, size, *functions):
    return f"malloc: {address:#x}, bytes: {size}\n" + "".join(
        f" 0x4000 : {function}+0x1/0x10 [/bin/app]\n" for function in functions)


def test_every_form_of_frame():
    run = report(content("systemtap/frame-forms.log"))
    assert run.stderr == ""
    assert [frame.lstrip("0") for frame in frames(run, "full")] == [
        "401010 full+0x10 (/opt/my app/server)",
        "401120 no_module+0x20",
        "4012f4 [unknown] (/usr/bin/server+0x2f4)",
        "401300 [unknown]",
        "401440 with_line+0x40 (/usr/bin/server) at src/list.c:12",
        "401550 line_only+0x50 at src/my list.c:13",
        "4016f8 [unknown] (/usr/bin/server+0x6f8) at src/main.c:14",
        "401760 guessed+0x60 (/usr/lib/libstdc++.so.6)",
        "401800 [unknown]",
    ]
    assert [frame.lstrip("0") for frame in frames(run, "free_list_grow")] == [
        "malloc+0x4 (libc.so.6)",
        "free_list_grow+0x14",
        "401900 [unknown] (server+0x900)",
        "401a00 [unknown]",
        "cut_in_module+0x24",
    ]
    assert frames(run, "cut_in_name") == ["cut_in_name+0x4 (server)"]
    assert total(run, "[no stack]") == (100, 1)
    assert total(run, "cut_before_record") == (0, 0)


def test_names_are_demangled_and_failures_are_no_objects():
    run = report(SERVER)
    assert total(run, "Cache::add()") == (1000, 1)
    assert total(run, "make_node") == (128, 2)
    assert len(leaks.parse(run.stdout)) == 2
    assert "verdict" not in run.stdout


def test_the_peak():
    assert total(report(SERVER, "--at", "peak")) == (91064, 3)


def test_a_free_may_follow_its_malloc_directly_or_have_a_stack():
    run = report("malloc: 0x10, bytes: 8\nfree: 0x10\n 0x1 : drop+0x1/0x2\n" + malloc(32, 5, "f"))
    assert (total(run), len(frames(run, "f")), run.stderr) == ((5, 1), 1, "")


def test_an_early_free_does_not_release_a_later_block():
    assert total(report("free: 0x10\n" + malloc(16, 8, "f"))) == (8, 1)


@pytest.mark.parametrize("warning", [
    "WARNING: Number of errors: 0, skipped probes: 12",
    "WARNING: There were 3 transport failures.",
    "ERROR: Skipped too many probes, check MAXSKIPPED or try again with stap -t for more details.",
    "WARNING: There were 7 lost messages",
])
def test_what_was_live_when_events_were_lost_is_uncertain(warning):
    log = malloc(16, 8, "before") + warning + "\n" + malloc(32, 4, "after")
    run = report(log, "--fail-over", "4", status=24)
    assert (total(run, certain=False), total(run)) == ((8, 1), (4, 1))
    assert "lost events (line 3)" in run.stderr


def test_a_warning_of_no_loss_changes_nothing():
    run = report(SERVER + "WARNING: Number of errors: 1, skipped probes: 0\n")
    assert run.stdout == report(SERVER).stdout


def test_warnings_inside_a_repeated_stack_count_each_time():
    noisy = "".join(malloc(16 * i, 1, "f") + "WARNING: odd\n" for i in (1, 2, 3, 4))
    assert "skipped 4 unknown lines; the first is line 3" in report(noisy).stderr
    lossy = "".join(malloc(16 * i, 1, "f") + "WARNING: 1 lost\n" for i in (1, 2, 3))
    assert total(report(lossy + "free: 0x0\n"), certain=False) == (3, 3)


def test_a_damaged_record_is_named_and_lends_nobody_its_frames():
    log = SERVER * 3 + "malloc: 0x7f3a1c, byt\n 0x1 : stray+0x1/0x2\n"
    run = report(log, "--fail-over", "1M", status=24)
    assert f"1 damaged record, line {log.count(chr(10)) - 1}: malloc: 0x7f3a1c, byt" in run.stderr
    assert (total(run), total(run, "stray")) == ((1128, 3), (0, 0))


@pytest.mark.parametrize("seed", range(3))
def test_random_logs_agree_with_a_dictionary(seed):
    chance = random.Random(seed)
    stacks = [[f"site{i}", *chance.choices("abcdef", k=chance.randrange(12))] for i in range(40)]
    live, log = {}, []
    for _ in range(20000):
        address = 16 * chance.randrange(1, 500)
        if chance.random() < 0.5:
            log.append(f"free: {address:#x}\n")
            live.pop(address, None)
        else:
            live[address] = chance.randrange(1, 1000), chance.choice(stacks)
            log.append(malloc(address, live[address][0], *live[address][1]))
    expected = collections.Counter()
    for size, stack in live.values():
        expected[tuple(stack)] += size
    found = {tuple(frame.split()[1].partition("+")[0] for frame in leak.frames): leak.bytes
             for leak in leaks.parse(report("".join(log)).stdout)}
    assert found == expected


def test_the_customary_summary():
    lines = report(SERVER, "--style", "size-count").stdout.splitlines()
    assert [line for line in lines if line.startswith("size:")] == [
        "size:  1000  count:  1", "size:  128  count:  2"]
