# SPDX-License-Identifier: GPL-2.0
"""The gate beside LeakSanitizer, on generated programs. LEAK_SEED picks other programs."""
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import harness, leak_programs
from support.engines import ALLOCATORS, PRELOAD, linking

SEED = int(os.environ.get("LEAK_SEED", 1))


def build(program, suffix, *flags):
    name, linker = program.name, "g++" if program.compiler.endswith("++") else "gcc"
    if not Path(name).exists():
        Path(name).write_text(program.source)
        subprocess.run([program.compiler, program.level, "-D_GNU_SOURCE", "-w", "-c", name,
                        "-o", name + ".o"], check=True)
    subprocess.run([linker, "-pthread", name + ".o", "-o", name + suffix, *flags], check=True)
    return f"./{name}{suffix}"


def we_find_a_leak(program):
    run = PRELOAD.run("--scan", "--fail-on", "unreachable", "--",
                      build(program, ".plain", *linking(program.allocator)), status=None)
    assert run.status in (0, 23), (program.name, run.stderr)
    return run.status == 23


def sanitizer_finds_a_leak(program):
    said = subprocess.run([build(program, ".lsan", "-fsanitize=leak")], text=True,
                          env={"LSAN_OPTIONS": "symbolize=0"}, capture_output=True,
                          timeout=harness.TIMEOUT).stderr
    assert "fatal error" not in said, (program.name, said)
    return "detected memory leaks" in said


def misjudged(programs, finds_a_leak):
    harness.perf_prof()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return [program for program, found in zip(programs, pool.map(finds_a_leak, programs))
                if found != program.leaks]


@pytest.mark.extended
@pytest.mark.parametrize("count, reuses", [(256, False), (128, True)], ids=["plain", "reusing"])
def test_agrees_with_the_answer_as_often_as_leak_sanitizer(count, reuses):
    programs = list(leak_programs.generate(SEED, count, reuses))
    ours, theirs = misjudged(programs, we_find_a_leak), misjudged(programs, sanitizer_finds_a_leak)
    print(f"right of {count}: perf-prof {count - len(ours)}, LeakSanitizer {count - len(theirs)}")
    for program in ours:
        print(program.name, program.compiler, program.level, *program.source.splitlines()[-7:],
              sep="\n  ")
    assert [program.name for program in ours if not program.leaks] == []
    assert len(ours) <= sum(program.leaks for program in theirs) < count / 4


@pytest.mark.extended
def test_accuses_no_large_clean_program():
    programs = list(leak_programs.generate_large(SEED, 48, ["glibc", *ALLOCATORS]))
    assert [program.name for program in misjudged(programs, we_find_a_leak)] == []
