# SPDX-License-Identifier: GPL-2.0
"""The manual says what the program does: its examples run, and it has every option."""
import re
import shutil
from pathlib import Path

import pytest

from support import harness, manual
from support.manual import MANUAL_PAGE, PAGES, README

BESIDE_README = [harness.ROOT / name for name in ("CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md")]
COMMANDS = ["kmemleak", "heap", "trace", "census", "watch", "report", "diff", "list", "doctor"]


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text))


def examples_of(page):
    """Those that build the project are run by "make test-fresh", and some need a guest."""
    return [block for block in manual.blocks(page, "" if page == MANUAL_PAGE else "sh")
            if not re.search(r"^(sudo )?make\b", block, re.M) and not manual.needs_guest(block)]


def options_of(command):
    text = harness.run(command, "--help").stdout
    return options_in("\n".join(re.findall(r"^  (?:-\w,|   ) \S+", text, re.M)))


def test_the_manual_page_has_every_command_and_option_and_no_other():
    page = MANUAL_PAGE.read_text().partition("# EXAMPLES")[0]
    assert re.findall(r"^  (\w+) ", harness.run("--help").stdout, re.M) == COMMANDS
    helped = set()
    for command in COMMANDS:
        assert f"*perf-prof {command}*" in page
        text = harness.run(command, "--help").stdout
        helped |= options_of(command)
        assert all(f"*{short}*, *{long}*" in page
                   for short, long in re.findall(r"^  (-\w), (\S+)", text, re.M))
    assert helped - options_in(page) == set()
    ignored = options_in(re.search(r"(.*)\n\tAccepted, with no effect", page)[1])
    harness.run("kmemleak", "--order", "--order-mem", "1M", "--monotonic", "--help")
    assert ignored == {"--order", "--order-mem", "--monotonic"}
    for option in options_in(page) - helped - ignored:
        assert "is not supported" in harness.run("kmemleak", option, "1", status=2).stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_completed(command):
    offered = harness.run("--complete", command, "--").stdout.splitlines()
    assert {line.split("\t")[0] for line in offered} >= options_of(command) >= {"--help"}


@pytest.mark.parametrize("typed, values", [
    ("heap --engine", {"preload", "uprobe", "inject"}), ("report --by", {"cache", "process"}),
    ("report --style", {"brief"}), ("report --junit", {":files"}),
])
def test_the_values_of_options_are_completed(typed, values):
    assert set(harness.run("--complete", *typed.split(), "").stdout.split()) >= values


@pytest.mark.parametrize("page", PAGES + BESIDE_README, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
    assert page == README or f"]({page.relative_to(harness.ROOT)}" in README.read_text()


@pytest.fixture
def users_folder():
    """What the examples take for granted."""
    environment = manual.install(f"{harness.workload('eventfds.c')} 1000 0")
    shutil.copy(harness.workload("planted.c"), "program")
    Path("server").symlink_to("program")
    Path("tests").symlink_to(harness.ROOT / "tests")
    Path("build/debug").mkdir(parents=True)
    server = harness.spawn("./program", 100000, 20)
    return {**environment, "PID": str(server.pid)}


@pytest.mark.extended
@pytest.mark.parametrize("page", [page for page in [*PAGES, MANUAL_PAGE] if examples_of(page)],
                         ids=lambda page: page.name)
def test_the_examples_run(page, users_folder):
    """A gate may trip, since the program leaks on purpose."""
    harness.need_root()
    for example in examples_of(page):
        gated = re.search("--fail-|--baseline", example)
        manual.run(example, users_folder, (0, 23) if gated else (0,))
