# SPDX-License-Identifier: GPL-2.0
"""The files that other tools open, checked by those tools."""
import csv
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import harness, profiles
from support.profiles import HOSTILE, frame, row, write

SVG = "{http://www.w3.org/2000/svg}"


def tool(*command):
    harness.need(shutil.which(command[0]), command[0])
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def pprof_top(*options):
    """The total, and each function's flat and cumulative figures."""
    text = tool("go", "tool", "pprof", "-top", "-nodefraction=0", "-unit=B", *options, "out.pb")
    lines = re.findall(r"^ *(-?\d+)B? +\S+% +\S+% +(-?\d+)B? +\S+% +(.*)$", text, re.M)
    return (int(re.search(r"of (\d+)B? total", text)[1]),
            {name: (int(flat), int(below)) for flat, below, name in lines})


def svg_texts(path):
    return [element.text for element in ElementTree.parse(path).iter(f"{SVG}text")]


def test_folded_text_keeps_spaces_and_doubts_apart():
    rows = [row([frame("f", inlined=["in"], offset=offset), "main"], 10, space="slab")
            for offset in (1, 2)]
    rows += [row("f < main", 7, space="slab", doubt="loss"), row([], 4096, space="pages")]
    harness.run("report", write("in.json", rows), "--flame-graph", "out")
    assert Path("out.folded").read_text() == (
        "[slab];main;f;in 20\n[slab];[possibly freed];main;f 7\n[pages];[unknown] 4096\n")


def test_without_sizes_objects_are_the_weight():
    write("in.json", [row("f", 0, 3)], traits=["counts"])
    assert harness.run("report", "in.json", "--flame-graph", "-").stdout == "f 3\n"


def test_the_still_flame_graph_is_to_scale():
    harness.run("report", write("in.json", [row("a < main", 300), row("b < main", 100)]),
                "--flame-graph", "out")
    boxes = ElementTree.parse("out.svg").find(f"{SVG}g")
    widths = [float(rect.get("width")) + 1 for rect in boxes.iter(f"{SVG}rect")]
    assert [text.text for text in boxes.iter(f"{SVG}text")] == ["all", "main", "a", "b"]
    assert [width / widths[0] for width in widths] == pytest.approx([1, 1, 0.75, 0.25])


@pytest.mark.extended
def test_pprof_agrees_on_the_totals():
    ever = {"bytes": 5000, "objects": 50}
    write("in.json", [row([frame("f", file="a.c", line=3, inlined=["in"]), "main"], 300, 3,
                          verdict="growing", allocated=ever),
                      row([frame(None, offset=0x20), "main"], 40),
                      row("dead < main", 0, 0, allocated=ever), row("maybe", 9, doubt="loss")])
    harness.run("report", "in.json", "--pprof", "out.pb")
    assert pprof_top() == (340, {"in (inline)": (300, 300), "f": (0, 300), "app+0x20": (40, 40),
                                 "main": (0, 340)})
    assert pprof_top("-inuse_objects")[0] == 4
    assert pprof_top("-alloc_space")[0] == 10000
    assert pprof_top("-sample_index=uncertain_space") == (9, {"maybe": (9, 9)})
    assert pprof_top("-tagfocus=verdict=growing")[1]["main"] == (0, 300)


@pytest.mark.extended
def test_pprof_takes_many_stacks_and_differences():
    rows = profiles.crowd(10000)
    harness.run("report", write("in.json", rows), "--pprof", "out.pb")
    assert pprof_top()[0] == sum(item["bytes"] for item in rows)
    harness.run("diff", write("a.json", [row("f", 50)]), write("b.json", [row("g", 8)]),
                "--pprof", "out.pb")
    assert pprof_top()[1] == {"f": (-50, -50), "g": (8, 8)}


def call_graph(rows):
    text = harness.run("report", write("in.json", rows), "--call-graph-file", "-").stdout
    nodes = dict(re.findall(r'^(n\w+) \[label="(.*?)",', text, re.M))
    name = {node: label.split("\\n")[0] for node, label in nodes.items()}
    edges = re.findall(r'^(\w+) -> (\w+) \[label=" (.*?)"(.*)', text, re.M)
    return ({name[node]: label.split("\\n")[1:] for node, label in nodes.items()},
            {(name[a], name[b]): (size, "dashed" in rest) for a, b, size, rest in edges})


def test_the_call_graph_counts_recursion_once_and_drops_the_small():
    leaf = frame("leaf", file="src/a.c", line=7)
    nodes, edges = call_graph([row([leaf, "walk", "walk", "walk", "main"], 900),
                               row([leaf, "rare", frame(None, None, address=9), "main"], 9),
                               row("other < main", 91), row("maybe", 5000, doubt="loss")])
    assert nodes == {"leaf": ["a.c:7", "app", "909 B (90.9%)"], "walk": ["app", "900 B (90.0%)"],
                     "main": ["app", "1000 B (100.0%)"], "other": ["app", "91 B (9.1%)"]}
    assert edges["walk", "walk"] == ("900 B", False) and edges["main", "leaf"] == ("9 B", True)


@pytest.mark.extended
@pytest.mark.parametrize("ending, magic", [("svg", b"<?xml"), ("ps", b"%!PS"), ("PDF", b"%PDF")])
def test_graphviz_draws_with_no_shell(ending, magic):
    harness.need(shutil.which("dot"), "dot")
    name = f"-x $(touch owned); a.{ending}"
    write("in.json", [row("a < b", 5, space="slab"), row("c", 5, space="pages")])
    harness.run("report", "in.json", f"--call-graph-file={name}")
    assert Path(name).read_bytes().startswith(magic) and set(os.listdir()) == {"in.json", name}


@pytest.mark.extended
def test_a_call_graph_of_many_stacks_stays_readable():
    harness.need(shutil.which("dot"), "dot")
    harness.run("report", write("in.json", profiles.crowd(10000)), "--call-graph-file", "out.svg")
    assert 20 < Path("out.svg").read_text().count('class="node"') <= 150


def test_a_missing_graphviz_is_named_before_any_work():
    result = harness.run("report", "never-read", "--call-graph-file", "out.pdf", status=1,
                         env={"PATH": "/nonexistent"})
    assert "package graphviz" in result.stderr and not os.listdir()


@pytest.mark.extended
def test_hostile_names_stay_text():
    harness.need(shutil.which("dot"), "dot")
    harness.run("report", profiles.hostile("in.json"), "--flame-graph", "flame", "--pprof",
                "out.pb", "--call-graph-file", "graph.svg")
    lines = Path("flame.folded").read_text().split("\n")[:-1]
    assert len(lines) == len(HOSTILE) and all(re.fullmatch("main;[^;]* 100", x) for x in lines)
    assert len(list(ElementTree.parse("flame.svg").iter(f"{SVG}script"))) == 1
    assert set(HOSTILE[:7]) <= set(svg_texts("graph.svg"))
    total, functions = pprof_top()
    assert total == 100 * len(HOSTILE) and "\x1b" not in "".join(functions)


@pytest.mark.extended
def test_every_file_of_an_empty_profile_opens():
    harness.need(shutil.which("dot"), "dot")
    harness.run("report", write("in.json", []), "--flame-graph", "flame", "--pprof", "out.pb",
                "--call-graph-file", "graph.svg")
    assert "0 B live" in svg_texts("flame.svg") and "0 B live" in svg_texts("graph.svg")
    assert "inuse_space" in tool("go", "tool", "pprof", "-raw", "out.pb")


def test_csv_lists_live_objects_and_holds_no_formula():
    Path("log").write_text('malloc: 0x10, bytes: 64\n 0x1 : =1+"a",b+0x1/0x2 [/app]\n'
                           " 0x2 : main+0x1/0x2 at src/m.c:9 [/app]\n"
                           "malloc: 0x20, bytes: 8\n 0x3 : gone+0x1/0x2 [/app]\nfree: 0x20\n"
                           "malloc: 0x30, bytes: 9\n 0x4 : hidden+0x1/0x2 [/app]\n")
    Path("s").write_text("leak:hidden\n")
    text = harness.run("report", "log", "--csv", "-", "--suppress", "s").stdout
    assert [(item["time"], item["address"], item["size"], item["stack"])
            for item in csv.DictReader(text.splitlines())] == [
        ("", "0x10", "64", "'=1+\"a\",b < main (m.c:9)")]
