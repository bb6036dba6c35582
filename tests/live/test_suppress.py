# SPDX-License-Identifier: GPL-2.0
"""Suppressions hide what they hide under LeakSanitizer and under valgrind."""
import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import harness, leaks
from support.engines import INJECT, PRELOAD, each_engine, only_x86_64
from support.harness import workload

# The sizes that suppress-cases.cc leaves.
VENDOR, ALIAS, COPY, ZEROED, RESIZED, ALIGNED, KEPT, THREAD, NEW, INLINED = (
    1 << bit for bit in range(10))
ALL = 2 * INLINED - 1

PATTERNS = {
    "libvendor.so.2": VENDOR,
    "libvendor-2.4": VENDOR,
    "other_name_of_the_same": ALIAS,
    "^lose_by_alias$": ALIAS,
    "__strdup": COPY,
    "__interceptor_calloc": ZEROED,
    "shop::Cart::*": NEW | INLINED,
    "^other_name_of_the_same*lose": 0,
}

# The lines of an entry that follow Memcheck:Leak.
ENTRIES = {
    "fun:malloc fun:vendor_start": VENDOR,
    "fun:malloc obj:*/libvendor-2.4.so": VENDOR,
    "fun:malloc obj:libvendor-2.4.so": 0,
    "fun:malloc obj:*/libvendor.so.2": 0,
    "obj:*/vgpreload_memcheck-*.so fun:lose_?eroed": ZEROED,
    "fun:vendor_start": 0,
    "fun:malloc fun:vendor": 0,
    "fun:malloc fun:main": 0,
    "fun:malloc fun:lose_zeroed": 0,
    "fun:malloc fun:lose_resized": 0,
    "fun:malloc fun:[l]ose_by_alias": 0,
    "fun:malloc fun:other_name_of_the_same": 0,
    "fun:malloc fun:__strdup": 0,
    "fun:malloc fun:strdup fun:lose_copy": COPY,
    "fun:*alloc fun:lose_* fun:main": ALIAS | ZEROED | RESIZED,
    "... fun:lose_* ... fun:main ...": ALIAS | COPY | ZEROED | RESIZED | ALIGNED,
    "... fun:posix_memalign": ALIGNED,
    "fun:_Znam fun:_ZN4shop4Cart4fillEi fun:_ZN4shop9check_outEv": NEW,
    "fun:_Znwm ... fun:main": 0,
    "... fun:shop::*": 0,
    "fun:malloc fun:add fun:_ZN4shop*": INLINED,
    "fun:malloc fun:_ZN4shop9check_outEv": 0,
    "fun:malloc src:suppress-vendor.c": VENDOR,
    "fun:malloc src:suppress-vendor.c:8": VENDOR,
    "fun:malloc src:suppress-vendor.c:7": 0,
    "fun:malloc fun:lose_in_thread fun:start_thread fun:clone": THREAD,
    "match-leak-kinds:reachable fun:malloc fun:* fun:main": KEPT,
    "match-leak-kinds:definite fun:malloc fun:* fun:main": VENDOR | ALIAS,
    "match-leak-kinds:possible,indirect ... fun:lose_*": 0,
    "match-leak-kinds:none ... fun:main": 0,
}


def entry(lines):
    return "\n".join(["{", "name", "Memcheck:Leak", *lines.split(), "}", ""])


@functools.cache
def vendor():
    """The library has three names: of its file, its soname, and the one that it is loaded by."""
    folder = harness.scratch_folder()
    shutil.copy(workload("suppress-vendor.c", "-shared", "-fPIC", "-Wl,-soname,libvendor.so.2"),
                folder / "libvendor-2.4.so")
    for name in "libvendor.so.2", "plugin.so":
        (folder / name).symlink_to("libvendor-2.4.so")
    return folder


def cases(*flags, loaded_as="plugin.so"):
    return workload("suppress-cases.cc", *flags), vendor() / loaded_as


def hidden(report):
    return ALL - leaks.total(report)[0]


def hidden_live(text, engine=PRELOAD):
    Path("rules").write_text(text)
    return hidden(engine.run("--scan", "--suppress", "rules", "--", *cases()).stdout)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_matches_every_name_of_a_function_or_library(pattern):
    assert hidden_live(f"leak:{pattern}\n") == PATTERNS[pattern]


@pytest.mark.parametrize("lines", ENTRIES)
def test_an_entry_for_valgrind_hides_its_stacks_and_no_others(lines):
    assert hidden_live(entry(lines)) == ENTRIES[lines]


@each_engine
def test_every_engine_gives_the_names_that_suppressions_need(engine):
    text = "leak:libvendor.so\nleak:__strdup\n" + entry("fun:_Znam fun:_ZN4shop4Cart4fillEi")
    assert hidden_live(text, engine) == VENDOR | COPY | NEW


@pytest.mark.parametrize("engine", [PRELOAD, pytest.param(INJECT, marks=only_x86_64)],
                         ids=["preload", "inject"])
def test_a_pattern_matches_the_path_that_a_library_was_loaded_by(engine):
    assert hidden_live("leak:/plugin.so$\n", engine) == VENDOR


def test_a_recording_and_a_snapshot_keep_every_name():
    PRELOAD.run("--scan", "--record", "recording", "--json", "snapshot", "--", *cases())
    texts = {"leak:plugin.so": VENDOR,
             **{f"leak:{pattern}": sizes for pattern, sizes in PATTERNS.items()},
             **{entry(lines): sizes for lines, sizes in ENTRIES.items()}}
    for text, sizes in texts.items():
        Path("rules").write_text(text)
        for file in "recording", "snapshot":
            assert hidden(harness.run("report", file, "--suppress", "rules").stdout) == sizes, text


PARENT_ALONE = "match-leak-kinds:definite fun:calloc fun:new_parent"
# The entries, the arguments of suppress-shapes.c, and whether a leak is left.
SHAPES = [
    (["match-leak-kinds:definite ... fun:build"], [], False),
    (["match-leak-kinds:definite ... fun:build"], ["cycle"], False),
    (["match-leak-kinds:indirect ... fun:build"], [], True),
    (["match-leak-kinds:indirect ... fun:build"], ["cycle"], True),
    (["match-leak-kinds:reachable ... fun:build"], [], True),
    (["fun:calloc fun:new_child"], [], True),
    (["fun:calloc fun:new_child"], ["cycle"], True),
    ([PARENT_ALONE, "match-leak-kinds:indirect fun:calloc fun:new_child"], [], False),
]


@pytest.mark.parametrize("entries, arguments, fails", SHAPES)
def test_lost_blocks_that_point_to_each_other_have_valgrinds_kinds(entries, arguments, fails):
    Path("rules").write_text("".join(map(entry, entries)))
    PRELOAD.run("--scan", "--fail-over", 0, "--suppress", "rules", "--",
                workload("suppress-shapes.c"), *arguments, status=23 * fails)


def test_what_a_suppressed_leak_points_to_is_not_unreachable():
    Path("rules").write_text(entry(PARENT_ALONE))
    gate = ("--scan", "--fail-on", "unreachable", "--suppress", "rules", "--")
    report = PRELOAD.run(*gate, workload("suppress-shapes.c")).stdout
    assert "held by: a suppressed block" in report


def valgrind(*words):
    harness.need(shutil.which("valgrind"), "valgrind")
    return subprocess.run(["valgrind", "--leak-check=full", "--error-exitcode=23", *words],
                          capture_output=True, text=True, timeout=harness.TIMEOUT)


@pytest.mark.extended
def test_valgrind_agrees_on_each_entry():
    for lines, wanted in ENTRIES.items():
        Path("rules").write_text(entry(lines))
        log = valgrind("--suppressions=rules", "--show-leak-kinds=all", *cases()).stderr
        own = re.findall(r"== ([\d,]+) bytes in 1 blocks are .*\n(?:==\d+==    .*\n){1,2}?"
                         r".*\(suppress-", log)
        shown = {int(size.replace(",", "")) for size in own}
        assert ALL - sum(size for size in shown if size.bit_count() == 1) == wanted, lines


@pytest.mark.extended
def test_valgrind_agrees_on_each_shape():
    for entries, arguments, fails in [*SHAPES, ([PARENT_ALONE], [], False)]:
        Path("rules").write_text("".join(map(entry, entries)))
        result = valgrind("--suppressions=rules", workload("suppress-shapes.c"), *arguments)
        assert result.returncode == 23 * fails, (entries, arguments)


@pytest.mark.extended
def test_valgrinds_log_of_generated_entries_hides_everything():
    valgrind("--gen-suppressions=all", "--show-leak-kinds=all", "--log-file=log", *cases())
    PRELOAD.run("--scan", "--fail-over", 0, "--suppress", "log", "--", *cases())


@pytest.mark.extended
def test_leak_sanitizer_hides_no_more():
    """It knows one name for each function and library, so it may hide less."""
    options = "suppressions=rules:fast_unwind_on_malloc=0:use_stacks=0:use_registers=0"
    agreed = 0
    for pattern, wanted in PATTERNS.items():
        Path("rules").write_text(f"leak:{pattern}\n")
        log = subprocess.run(cases("-fsanitize=leak", loaded_as="libvendor.so.2"),
                             env={**os.environ, "LSAN_OPTIONS": options}, capture_output=True,
                             text=True, timeout=harness.TIMEOUT).stderr
        theirs = ALL - KEPT - sum(map(int, re.findall(r"Direct leak of (\d+) ", log)))
        assert theirs in (0, wanted), pattern
        agreed |= theirs
    assert agreed & VENDOR and agreed & COPY and agreed & NEW
