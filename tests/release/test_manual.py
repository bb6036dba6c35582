"""The manual says what the program does: its examples run, and it has every option."""
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import harness

DOCUMENTATION = harness.ROOT / "Documentation"
PAGES = [harness.ROOT / "README.md", *sorted(DOCUMENTATION.glob("*.md"))]
COMMANDS = ["kmemleak", "heap", "trace", "report", "diff", "list", "doctor"]


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text))


def examples_of(page):
    """Those that build the project are run by "make test-fresh"."""
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.M | re.S)
    return [block for block in blocks if not re.search(r"^(sudo )?make\b", block, re.M)]


def test_the_manual_page_has_every_command_and_option_and_no_other():
    manual = (DOCUMENTATION / "perf-prof.1.scd").read_text()
    assert re.findall(r"^  (\w+) ", harness.run("--help").stdout, re.M) == COMMANDS
    helped = set()
    for command in COMMANDS:
        assert f"*perf-prof {command}*" in manual
        text = harness.run(command, "--help").stdout
        helped |= options_in("\n".join(re.findall(r"^  (?:-\w,|   ) \S+", text, re.M)))
        assert all(f"*{short}*, *{long}*" in manual
                   for short, long in re.findall(r"^  (-\w), (\S+)", text, re.M))
    assert helped - options_in(manual) == set()
    for option in options_in(manual) - helped:
        assert "is not supported" in harness.run("kmemleak", option, "1", status=2).stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
    assert page.name == "README.md" or f"Documentation/{page.name}" in PAGES[0].read_text()


@pytest.fixture
def users_folder():
    """What the examples take for granted."""
    Path("bin").mkdir()
    Path("bin/perf-prof").symlink_to(harness.perf_prof())
    Path("bin/sudo").symlink_to("/usr/bin/env")
    shutil.copy(harness.workload("planted.c"), "program")
    Path("server").symlink_to("program")
    Path("tests").symlink_to(harness.ROOT / "tests")
    Path("test.sh").write_text(f"#!/bin/sh\n{harness.workload('eventfds.c')} 1000 0\n")
    Path("test.sh").chmod(0o755)
    Path("build/debug").mkdir(parents=True)
    server = harness.spawn("./program", 100000, 20)
    return {**os.environ, "PID": str(server.pid), "PATH": f"{Path.cwd()}/bin:{os.environ['PATH']}"}


@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)],
                         ids=lambda page: page.name)
def test_the_examples_run(page, users_folder):
    """A gate may trip, since the program leaks on purpose."""
    harness.need_root()
    for example in examples_of(page):
        with open("said", "w+") as said:
            shell = harness.spawn("bash", "-ec", example, env=users_folder, stderr=said,
                                  stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
            status = shell.wait(harness.TIMEOUT)
        allowed = (0, 23) if re.search("--fail-|--baseline", example) else (0,)
        assert status in allowed, example + Path("said").read_text()
