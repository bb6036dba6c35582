"""What every test gets: a folder of its own, and no process left behind."""
import os

import pytest

from support import harness


@pytest.fixture(autouse=True)
def work_folder(monkeypatch):
    """Runs the test in an empty folder that user nobody may write to as well."""
    folder = harness.scratch_folder()
    monkeypatch.chdir(folder)
    yield folder
    harness.end_processes()


def pytest_unconfigure(config):
    """Closes with one plain line, which .ci/run adds up."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if not reporter or config.option.collectonly:
        return

    def count(*outcomes):
        return sum(len(reporter.stats.get(outcome, [])) for outcome in outcomes)

    failed = count("failed", "error")
    line = f"{count('passed')} passed, {failed} failed, {count('skipped')} skipped"
    print(line)
    if "PERF_PROF_TALLY" in os.environ:
        with open(os.environ["PERF_PROF_TALLY"], "a") as tally:
            print(line, file=tally)
