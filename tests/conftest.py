# SPDX-License-Identifier: GPL-2.0
"""What every test gets: a folder of its own, and no process left behind."""
import fcntl
import os
import signal
from pathlib import Path

import pytest

from support import harness
from support.harness import IN_GUEST


@pytest.fixture(autouse=True)
def work_folder(monkeypatch):
    """Runs the test in an empty folder that user nobody may write to as well."""
    folder = harness.scratch_folder()
    monkeypatch.chdir(folder)
    yield folder
    harness.end_processes()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    """Keeps the other worker waiting for a test that must run alone."""
    with open(__file__) as lock:
        if "PYTEST_XDIST_WORKER" in os.environ:
            fcntl.flock(lock, fcntl.LOCK_EX if item.get_closest_marker("alone") else fcntl.LOCK_SH)
        yield


@pytest.fixture
def second_cpu():
    """The switch of CPU 1, which only a guest's test may touch."""
    switch = Path("/sys/devices/system/cpu/cpu1/online")
    assert IN_GUEST
    yield switch
    switch.write_text("1")


@pytest.fixture
def cgroup():
    """The folder of a new memory cgroup, which only a guest's test may make."""
    assert IN_GUEST
    folder = Path("/sys/fs/cgroup") / harness.scratch_folder().name
    (folder.parent / "cgroup.subtree_control").write_text("+memory")
    folder.mkdir()
    yield folder
    harness.end_processes()
    harness.wait_until(lambda: "populated 0" in (folder / "cgroup.events").read_text())
    folder.rmdir()


def pytest_configure():
    """nohup and a shell's & ignore these. Unlike that, a handler is not inherited across exec."""
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(config, items):
    """What disturbs the kernel is left to make test-guest, and to a guest that can do it."""
    def fits(item):
        if "second_cpu" in item.fixturenames:
            return IN_GUEST and os.cpu_count() > 1
        return IN_GUEST or item.path.parent.name != "guest"

    config.hook.pytest_deselected(items=[item for item in items if not fits(item)])
    items[:] = sorted(filter(fits, items), key=lambda item: not item.get_closest_marker("first"))


def pytest_unconfigure(config):
    """Closes with one plain line, which .ci/run adds up."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if not reporter or config.option.collectonly or hasattr(config, "workerinput"):
        return

    def count(*outcomes):
        return sum(len(reporter.stats.get(outcome, [])) for outcome in outcomes)

    failed = count("failed", "error")
    line = f"{count('passed')} passed, {failed} failed, {count('skipped')} skipped"
    print(line)
    if "PERF_PROF_TALLY" in os.environ:
        with open(os.environ["PERF_PROF_TALLY"], "a") as tally:
            print(line, file=tally)
