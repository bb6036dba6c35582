# SPDX-License-Identifier: GPL-2.0
"""The gate as JUnit XML."""
from xml.etree import ElementTree

from support import harness, profiles
from support.profiles import HEAP, HOSTILE, frame, process, row, write

TRACED = {"traits": [*HEAP, "processes", "scans"], "origin": {"target": "ctest"},
          "programs": [{"text": name} for name in ["ctest", "./a", "./b --x", "./clean"]]}
ROWS = [row([frame("lose", file="a.c", line=7), "main"], 60, 3, verdict="unreachable",
            processes=[process(1, "./a", 10), process(2, "./a", 20), process(3, "./b --x", 30)]),
        row("drop", 5, verdict="unreachable", processes=[process(1, "./a", 5)]),
        row("keep", 900, processes=[process(4, "./clean", 900)])]


def junit(path, *options, status=0):
    """The suite's totals, and each case's children by its name."""
    text = harness.run("report", path, "--junit", "-", *options, status=status).stdout
    suite = ElementTree.fromstring(text).find("testsuite")
    return ([int(suite.get(name)) for name in ["tests", "failures", "errors", "skipped"]],
            {case.get("name"): list(case) for case in suite.iter("testcase")})


def test_each_program_is_a_case_with_one_failure_for_all_of_its_stacks():
    totals, cases = junit(write("in.json", ROWS, **TRACED), "--fail-on", "unreachable", status=23)
    assert totals == [4, 2, 0, 0]
    assert {name: [item.get("message") for item in case] for name, case in cases.items()} == {
        "./a": ["unreachable: 30 bytes in 2 objects from lose at a.c:7, "
                "and 5 bytes in 1 objects from 1 more stack"],
        "./b --x": ["unreachable: 30 bytes in 1 objects from lose at a.c:7"],
        "./clean": [], "ctest": []}
    assert cases["./a"][0].tag == "failure" and "    main in app\n" in cases["./a"][0].text
    assert [stack.splitlines()[0] for stack in cases["./a"][0].text.split("\n\n")] == [
        "unreachable: 30 bytes in 2 objects from lose at a.c:7",
        "unreachable: 5 bytes in 1 objects from drop in app"]


def test_no_case_passes_unless_the_gate_does():
    write("in.json", ROWS, **TRACED)
    assert junit("in.json", "--fail-over", "1K")[0] == [4, 0, 0, 0]
    assert junit("in.json")[0] == [4, 0, 0, 4]
    totals, cases = junit(write("in.json", ROWS, incomplete=True, **TRACED), "--fail-over", "1K",
                          status=24)
    assert totals == [4, 0, 4, 0] and "incomplete" in cases["./clean"][0].get("message")


def test_without_processes_the_target_is_the_case():
    write("old.json", [row("known", 9)])
    write("in.json", [row("known", 9), row("fresh", 8)], origin={"target": "./server"})
    totals, cases = junit("in.json", "--baseline", "old.json", status=23)
    assert totals == [1, 1, 0, 0] and "+8 bytes" in cases["./server"][0].get("message")


def test_hostile_names_stay_text():
    totals, cases = junit(profiles.hostile("in.json"), "--fail-over", 0, status=23)
    assert totals[:2] == [len(HOSTILE)] * 2 and set(HOSTILE[:7]) <= set(cases)
