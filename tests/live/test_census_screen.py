# SPDX-License-Identifier: GPL-2.0
"""What a user sees of the census of a live server, and what must stay out of it."""
import gzip
import re
from pathlib import Path

import pytest

from support import harness
from support.harness import Puppet, workload

PRIVATE = [b"user-with-a", b"GET /cart", b"a-secret-argument"]
FILES = ("--json", "out.json", "--html", "out.html", "--flame-graph", "out", "--pprof", "out.gz",
         "--call-graph-file", "out.dot", "--junit", "out.xml", "-o", "out.txt")


def shop(*flags):
    puppet = Puppet(workload("census-shop.cc", *flags), 20000, "a-secret-argument")
    assert puppet.answer() == "ready"
    return puppet


def census(puppet, *options, status=0):
    return harness.run("census", "-p", puppet.pid, "--max-pause", "10min", *options, status=status)


def first(text, word):
    return re.search(f"^{word} .*", text, re.M)[0]


@pytest.mark.parametrize("flags, root", [((), "by sessions"), (("-s",), "by the global at 0x")])
def test_the_screen_names_the_holder_the_lost_type_and_the_free_memory(flags, root):
    puppet = shop(*flags)
    text = census(puppet).stdout
    assert root in first(text, "held") and " Request, and" in first(text, "unreachable")
    assert re.search(r" Session, which hold 5\.\d MB in blocks of 312 B", text)
    assert re.search(r"^ +1[89]\.\d MB  free", text, re.M)
    assert f"heap -p {puppet.pid} " in text and len(text.splitlines()) <= 40


def test_two_censuses_name_the_holder_that_grew():
    puppet = shop()
    census(puppet, "--json", "a.json")
    census(puppet, "--baseline", "a.json", "--fail-on", "growing", "--fail-over", "64K")
    puppet.order("grow")
    gated = census(puppet, "--json", "b.json", "--baseline", "a.json", "--fail-on", "growing",
                   "--fail-over", "64K", status=23)
    for text in (gated.stdout, harness.run("diff", "a.json", "b.json").stdout):
        assert re.match(r"grew  \+1\.\d MB, .* sessions", first(text, "grew"))


def test_two_runs_of_one_program_show_no_growth():
    census(shop(), "--json", "a.json")
    census(shop(), "--baseline", "a.json", "--fail-on", "growing", "--fail-over", "64K")


def written_by(puppet, *options):
    run = census(puppet, *FILES, "-v", "--fail-on", "unreachable", *options, status=23)
    files = {path.name: path.read_bytes() for path in Path().glob("out.*")}
    assert len(files) == 8
    return {**files, "out.gz": gzip.decompress(files["out.gz"]), "stderr": run.stderr.encode()}


def test_no_data_of_the_target_is_written_unless_it_is_asked_for():
    puppet = shop()
    assert [name for name, data in written_by(puppet).items()
            if any(text in data for text in PRIVATE)] == []
    shown = written_by(puppet, "--show-text")
    for name in ("out.txt", "out.json", "out.html"):
        assert PRIVATE[0] in shown[name] and PRIVATE[1] in shown[name]
