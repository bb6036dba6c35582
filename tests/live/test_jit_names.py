# SPDX-License-Identifier: GPL-2.0
"""Names of code that no file holds: compiled at run time, or moved to large pages."""
import functools
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import harness, leaks
from support.engines import ATTACHING, ENGINES, PRELOAD, each_engine
from support.harness import WORKLOADS, Puppet, need, need_root, workload

NODE = ["node", "--perf-basic-prof", "--interpreted-frames-native-stack",
        WORKLOADS / "names-node.js"]


def program(*flags):
    return workload("names-cases.c", "-fno-omit-frame-pointer", *flags)


def snapshots():
    return list(Path().glob("perf-prof-*.json"))


class Target(Puppet):
    """A puppet that the engine launches, or attaches to once `prepare` has run."""

    def __init__(self, engine, *command, options=(), attach=False, prepare=None):
        if attach:
            super().__init__(*command)
        else:
            self.tracer = engine.start("-o", "report", *options, "--", *command, bufsize=0,
                                       stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            self.process = self.tracer.process
        self.pid = int(self.order("pid"))
        self.map = Path(f"/tmp/perf-{self.pid}.map")
        if prepare:
            prepare(self)
        if attach:
            self.tracer = engine.start("-o", "report", *options, "-p", self.pid)

    def catch_up(self):
        """Waits until the tracer has acted on all that has happened."""
        before = len(snapshots())
        self.tracer.send(signal.SIGUSR2)
        harness.wait_until(lambda: len(snapshots()) > before)

    def finish(self):
        self.process.stdin.close()
        self.tracer.wait()
        return Path("report").read_text()


@pytest.fixture
def launch():
    """Makes targets, and removes the maps that they leave in /tmp."""
    targets = []

    def make(*arguments, **options):
        targets.append(Target(*arguments, **options))
        return targets[-1]

    yield make
    for target in targets:
        target.map.unlink(missing_ok=True)


def caller(report, size):
    [leak] = [leak for leak in leaks.parse(report) if leak.bytes == size]
    return leak.frames[1].partition(" ")[2]


def owners(snapshot):
    text = harness.run("report", snapshot, "--by", "owner").stdout
    return " ".join(re.findall(r"^ +[\d.]+ \w?B  \S+: (.*)", text, re.M))


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


@each_engine
def test_an_address_that_is_used_again_has_the_name_of_its_time(launch, engine):
    target = launch(engine, program())
    one, two = target.order("compile 1"), target.order("compile 2")
    target.map.write_text(f"{one} dead\n{one} first\nnot an entry\n{two} dead\n")
    target.order("call 1 101")
    target.catch_up()
    append(target.map, f"{one} later\n{two} JS:*second /my app/main.js:12:3\n{two} unfinis")
    target.order("call 2 102")
    report = target.finish()
    assert caller(report, 101).startswith("first+0x") and caller(report, 101).endswith("([jit])")
    assert caller(report, 102).startswith("JS:second+0x")
    assert caller(report, 102).endswith("at /my app/main.js:12")


@each_engine
def test_a_map_that_is_written_at_exit_names_the_report_and_the_recording(launch, engine):
    target = launch(engine, program(), options=["--record", "run.rec"])
    place = target.order("compile 0")
    target.order("call 0 101")
    target.catch_up()
    assert "[jit]" in snapshots()[0].read_text()
    harness.wait_until(lambda: "[jit]" in harness.run("report", "run.rec").stdout)
    target.map.write_text(f"{place} late\x1b[2J\n")
    assert caller(target.finish(), 101).startswith("late?[2J+0x")
    target.map.unlink()
    assert caller(harness.run("report", "run.rec").stdout, 101).startswith("late?[2J+0x")


def test_a_map_that_is_deleted_keeps_its_names(launch):
    target = launch(PRELOAD, program())
    target.map.write_text(f"{target.order('compile 0')} kept\n")
    target.order("call 0 101")
    target.catch_up()
    target.map.unlink()
    assert caller(target.finish(), 101).startswith("kept+0x")


@each_engine
def test_the_map_is_that_of_the_targets_own_tmp_and_pid(launch, engine):
    need_root()
    shutil.copy(program(), "program")
    Path("tmp").mkdir()
    # The tests' own files lie in /tmp, and must stay within reach.
    script = (f"mkdir -p tmp/{Path.cwd().parent.name} && mount --rbind {Path.cwd().parent} "
              f"tmp/{Path.cwd().parent.name} && mount --rbind tmp /tmp && exec ./program")
    target = launch(engine, "unshare", "--mount", "--pid", "--fork", "sh", "-c", script)
    assert target.pid == 1
    target.map = Path("tmp/perf-1.map")
    place = target.order("compile 0")
    target.order("call 0 101")
    target.catch_up()
    target.map.write_text(f"{place} contained\n")
    assert caller(target.finish(), 101).startswith("contained+0x")


def give_away(path, text):
    need_root()
    path.write_text(text)
    os.chown(path, 65534, 65534)


def backdate(path, text):
    path.write_text(text)
    os.utime(path, (0, time.time() - 3600))


def link(make):
    def plant(path, text):
        Path("secret").write_text(text)
        make(path, Path("secret").resolve())
    return plant


def enlarge(size):
    def plant(path, text):
        path.write_text(text)
        os.truncate(path, size)
    return plant


UNTRUSTED = {
    "symbolic link": (link(Path.symlink_to), "is a link"),
    "hard link": (link(Path.hardlink_to), "is a link"),
    "FIFO": (lambda path, text: os.mkfifo(path), "no regular file"),
    "owner": (give_away, "belongs to another user"),
    "stale": (backdate, "by another process"),
    "huge": (enlarge(1 << 40), "beyond the limit"),
    "holes": (enlarge(1 << 29), "cannot be read as text"),
    "missing": (lambda path, text: None, "--perf-basic-prof"),
}


@pytest.mark.parametrize("kind", UNTRUSTED)
def test_a_map_that_cannot_be_trusted_gives_a_note_and_no_names(launch, kind):
    plant, cause = UNTRUSTED[kind]
    target = launch(PRELOAD, program())
    plant(target.map, f"{target.order('compile 0')} planted\n")
    target.order("call 0 101")
    target.catch_up()
    assert caller(target.finish(), 101).startswith("[unknown] ([jit]")
    assert cause in target.tracer.stderr and str(target.map) in target.tracer.stderr


@pytest.mark.parametrize("engine, attach", [
    *(pytest.param(engine, False, id=engine.name) for engine in ENGINES),
    *(pytest.param(engine, True, id=f"{engine.name}-attached") for engine in ATTACHING)])
class TestLaunchedAndAttached:
    @pytest.mark.parametrize("kind", ["pie", "fixed", "one segment", "library"])
    def test_code_that_was_moved_to_anonymous_memory(self, launch, engine, attach, kind):
        built = program(*{"pie": [], "fixed": ["-no-pie"], "library": ["-shared", "-fPIC"],
                          "one segment": ["-Wl,-z,noseparate-code"]}[kind])
        if kind == "library":
            subprocess.run(["cc", "-o", "program", built], check=True)
            built = "./program"
        target = launch(engine, built, attach=attach, prepare=lambda it: it.order("move"))
        target.order("leak")
        target.catch_up()
        assert leaks.total(target.finish(), "leak_in_file") == (111, 1)

    @pytest.mark.extended
    def test_node(self, launch, engine, attach):
        need(shutil.which("node"), "node")
        target = launch(engine, *NODE, attach=attach, options=["--json", "run.json"])
        target.order("more")
        found = leaks.find(target.finish(), "JS:keepBuffer", certain=None)
        assert sum(leak.bytes for leak in found) >= 777770
        assert any(leak.through("JS:handleRequest") and "names-node.js:5" in str(leak.frames)
                   for leak in found)
        assert "JS:keepBuffer" in owners("run.json")

    @pytest.mark.extended
    def test_java(self, launch, engine, attach):
        target = launch(engine, *java(), attach=attach, options=["--json", "run.json"])
        target.order("more")
        found = leaks.find(target.finish(), "NamesJava.keepBuffer()", certain=None)
        assert sum(leak.bytes for leak in found) >= 777770
        assert any(leak.through("NamesJava.main") for leak in found)
        assert "NamesJava.keepBuffer" in owners("run.json")


@functools.cache
def java():
    need(shutil.which("javac"), "a JDK")
    classes = harness.scratch_folder()
    subprocess.run(["javac", "-d", classes, WORKLOADS / "NamesJava.java"], check=True)
    return ["java", "-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions",
            "-XX:+DumpPerfMapAtExit", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xcomp",
            "-XX:TieredStopAtLevel=1", "-XX:-Inline", "-XX:CompileCommand=quiet",
            "-XX:CompileCommand=compileonly,NamesJava::*", "-cp", classes, "NamesJava"]
