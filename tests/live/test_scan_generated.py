"""The gate beside LeakSanitizer, on generated programs. LEAK_SEED picks other programs."""
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import harness, leak_programs
from support.engines import PRELOAD

PROGRAMS = 256


def verdicts(program):
    """Whether perf-prof finds a leak, and whether LeakSanitizer does."""
    name, linker = program.name, "g++" if program.compiler.endswith("++") else "gcc"
    Path(name).write_text(program.source)
    compiler = [program.compiler, program.level, "-D_GNU_SOURCE"]
    for command in ([*compiler, "-c", name, "-o", name + ".o"],
                    [linker, "-pthread", name + ".o", "-o", name + ".plain"],
                    [linker, "-pthread", "-fsanitize=leak", name + ".o", "-o", name + ".lsan"]):
        subprocess.run(command, check=True)
    ours = PRELOAD.run("--scan", "--fail-on", "unreachable", "--", f"./{name}.plain", status=None)
    theirs = subprocess.run([f"./{name}.lsan"], env={"LSAN_OPTIONS": "symbolize=0"}, text=True,
                            capture_output=True, timeout=harness.TIMEOUT).stderr
    assert ours.status in (0, 23) and "fatal error" not in theirs, (name, ours.stderr, theirs)
    return ours.status == 23, "detected memory leaks" in theirs


@pytest.mark.extended
def test_agrees_with_the_answer_as_often_as_leak_sanitizer():
    programs = list(leak_programs.generate(int(os.environ.get("LEAK_SEED", 1)), PROGRAMS))
    harness.perf_prof()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(verdicts, programs))
    ours, theirs = ([program for program, found in zip(programs, tool) if found != program.leaks]
                    for tool in zip(*results))
    print(f"right of {PROGRAMS}: perf-prof {PROGRAMS - len(ours)}, "
          f"LeakSanitizer {PROGRAMS - len(theirs)}")
    for program in ours:
        print(program.name, program.compiler, program.level, *program.source.splitlines()[-6:],
              sep="\n  ")
    assert [program.name for program in ours if not program.leaks] == []
    assert len(ours) <= len(theirs) < PROGRAMS / 4
