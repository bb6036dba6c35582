# SPDX-License-Identifier: GPL-2.0
"""The screen of a kernel's census, the difference of two, and every other view of them."""
import gzip
import json
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest

from support import harness, profiles
from support.census import LOST, UNKNOWN
from support.profiles import HOSTILE, SECOND, frame, row

MB = 1 << 20
SCHEMA = json.loads((harness.ROOT / "Documentation/snapshot.schema.json").read_text())
TRAITS = ("sizes", "counts", "scans", "verdicts", "holder_paths")
RAM = {"free_on_cpus": 47 * MB, "drivers": 91 * MB, "slab_unreclaimable": 60 * MB,
       "slab_reclaimable": 40 * MB, "vmalloc": 20 * MB, "percpu": 8192, "files": 766 * MB - 8192,
       "free": 1024 * MB}
CACHES = [{"name": "dentry", "bytes": 40 * MB, "objects": 200000, "reclaimable": True},
          {"name": "filp", "bytes": 5 * MB, "objects": 20000, "aliases": "a b c d e"}]
CALLERS = [{"name": "lost_area [old]", "bytes": 6 * MB, "objects": 100}]
FILES = ("--json", "out.json", "--html", "out.html", "--flame-graph", "out", "--pprof", "out.pb.gz",
         "--call-graph-file", "out.dot", "--junit", "out.xml")
GATE = ("--fail-on", "unreachable")
OPS = "kmalloc-128: old_request_ops [old]; pointing into dentry; charged to /leaker"


def group(root, label, size, objects, space="slab", verdict="retained"):
    return row([frame(label, None), frame(root, None)], size, objects, space=space, verdict=verdict)


def lost(label, size, objects, space="slab"):
    return group(LOST, label, size, objects, space, "unreachable")


HELD = [group("sessions [old]", "kmalloc-96", 2 * MB, 20000)]
OBJECTS = lost(OPS, 5 * MB // 2, 19945)
PAGES = lost("pages of order 0", 2 * MB, 512, "pages")
AREAS = lost("vmalloc: from lost_area [old]", MB, 1, "vmalloc")


def write(name, rows, *, ram=(), at=0, account=(), **more):
    account = {"ram": {**RAM, **dict(ram)}, "counted": True, "caches": CACHES, "vmalloc": CALLERS,
               "dying_cgroups": 1200, "dying_cgroups_known": True, **dict(account)}
    return profiles.write(name, rows, traits=TRAITS, spaces=["slab", "pages", "vmalloc"],
                          counts={"allocations": 0}, time_ns=str(at * SECOND), kernel=account,
                          origin={"tool": "census", "target": "Linux 6.1.0"}, **more)


def screen(rows, *options, status=0, **census):
    return harness.run("report", write("in.json", rows, **census), *options, status=status).stdout


def test_the_screen_opens_with_what_meminfo_leaves_out_and_ends_with_a_trace():
    assert screen([*HELD, OBJECTS, PAGES, AREAS]) == """\
2.0 GB of RAM in Linux 6.1.0
   138.0 MB  not in /proc/meminfo
      91.0 MB  pages that drivers took
      47.0 MB  free pages on the CPUs' own lists
   120.0 MB  the kernel's own
      60.0 MB  slab, unreclaimable
      40.0 MB  slab, reclaimable
      20.0 MB  vmalloc
     1.7 GB  the rest
       1.0 GB  free
     766.0 MB  the page cache

The largest slab caches:
     5.0 MB  filp (also a, b, c and 2 more), 20,000 objects
    40.0 MB  dentry, 200,000 objects, reclaimable

The largest callers of vmalloc:
     6.0 MB  lost_area [old], 100 areas

Dying cgroups, which were removed and are still referred to: 1,200

unreachable  2.5 MB in 19,945 objects of kmalloc-128, which point to old_request_ops [old]
    (pointing into dentry; charged to /leaker)

unreachable  2.0 MB in 512 pages of order 0
    no pointer to these pages was found, which is no proof: an IOMMU can hide the only reference

unreachable  1.0 MB in 1 vmalloc area, from lost_area [old]

held  2.0 MB by sessions [old]
       2.0 MB  20,000 objects of kmalloc-96

For the stacks of what is still being lost: perf-prof kmemleak --cache kmalloc-128 \
--scan --duration 60s
"""


@pytest.mark.parametrize("finding, options", [
    (PAGES, "--preset pages"), (AREAS, "--preset vmalloc"),
    (lost("$(touch owned)", MB, 1), "--by cache")])
def test_the_trace_fits_the_first_finding(finding, options):
    assert screen([finding, lost("filp", 4096, 16)]).endswith(
        f"kmemleak {options} --scan --duration 60s\n")


def test_the_few_objects_that_a_kernel_loses_at_boot_pass_the_gate():
    few = group(UNKNOWN, "kmalloc-128", 512, 4)
    text = screen([*HELD, few], *GATE)
    assert "\nunreachable" not in text and "512 B in 4 objects with no known holder" in text
    assert "as little as a kernel loses at boot" in text and "Nothing is unreachable" not in text
    assert "Nothing is unreachable." in screen(HELD, *GATE)


def test_the_gate_counts_what_is_not_suppressed_or_in_the_baseline():
    screen([*HELD, OBJECTS], *GATE, status=23)
    Path("known").write_text("leak:old_request_ops\n")
    assert "--suppress has left out 2.5 MB in 19,945 objects" in screen(
        [*HELD, OBJECTS], *GATE, "--suppress", "known")
    screen([OBJECTS, PAGES], *GATE, "--suppress", "known", status=23)
    write("base.json", [OBJECTS])
    screen([OBJECTS], *GATE, "--baseline", "base.json")
    screen([OBJECTS, AREAS], *GATE, "--baseline", "base.json", status=23)


def test_a_difference_has_the_changes_of_the_account_and_of_the_groups():
    caches = [CACHES[0], {**CACHES[1], "bytes": 15 * MB, "objects": 60000}]
    text = harness.run(
        "diff", write("a.json", [*HELD, OBJECTS]),
        write("b.json", [group("sessions [old]", "kmalloc-96", 5 * MB, 50000),
                         lost(OPS, 7 * MB // 2, 28137)], at=20,
              ram={"slab_unreclaimable": 70 * MB, "free": 1014 * MB},
              account={"caches": caches, "dying_cgroups": 1300}),
        "--json", "out.json", "--fail-on", "growing", status=23).stdout
    for line in ["What changed in Linux 6.1.0, over 20.0 s", "+10.0 MB  slab, unreclaimable\n",
                 "+10.0 MB  filp (also a, b, c and 2 more), +40,000 objects\n",
                 "referred to: +100\n", "\ngrew  +3.0 MB", "\nunreachable  +1.0 MB",
                 "in objects of kmalloc-128, which"]:
        assert line in text
    assert "  dentry, " not in text and "callers of vmalloc" not in text
    jsonschema.validate(json.loads(Path("out.json").read_text()), SCHEMA)
    assert harness.run("report", "out.json").stdout == text.replace("; the gate failed", "")


def test_what_one_side_did_not_see_has_not_grown():
    write("a.json", [], incomplete=True, missing=["ram"],
          account={"counted": False, "caches": [], "vmalloc": [], "dying_cgroups_known": False})
    text = harness.run("diff", "a.json", write("b.json", [*HELD, OBJECTS], at=60),
                       "--fail-on", "growing", status=24).stdout
    assert not any(word in text for word in ["filp", "grew", "unreachable", "Dying"])


def test_several_kernels_add_up():
    text = harness.run("report", write("a.json", [OBJECTS]), write("b.json", [OBJECTS])).stdout
    assert text.startswith("4.0 GB of RAM") and "10.0 MB  filp" in text and "39,890 objects" in text


def test_every_file_has_the_findings():
    screen([*HELD, OBJECTS, PAGES], *FILES, *GATE, status=23)
    snapshot = json.loads(Path("out.json").read_text())
    jsonschema.validate(snapshot, SCHEMA)
    assert snapshot["kernel"] == json.loads(Path("in.json").read_text())["kernel"]
    page = Path("out.html").read_text()
    assert all(text in page for text in ["pages that drivers took", "filp (also a, b", "lost_area",
                                         "which is no proof", "Dying cgroups"])
    failure, = ElementTree.parse("out.xml").iter("failure")
    headlines = [stack.splitlines()[0] for stack in failure.text.split("\n\n")]
    assert len(headlines) == 2 and any(OPS in headline for headline in headlines)
    pictures = "".join(path.read_text() for path in Path().glob("out*.svg"))
    profile = b"".join(gzip.decompress(path.read_bytes()) for path in Path().glob("out*.pb.gz"))
    for label in ["old_request_ops", "pages of order 0"]:
        assert label in pictures and label.encode() in profile


def test_names_from_outside_stay_text():
    users = [{"name": name, "aliases": name, "bytes": MB, "objects": 1} for name in HOSTILE]
    text = screen([lost(name, MB, 1) for name in HOSTILE], "--top", 20, *FILES,
                  account={"caches": users, "vmalloc": users})
    assert "\x1b" not in text and "\nLeak of" not in text
    assert "<script>document.title" not in Path("out.html").read_text()


def test_a_kernels_census_is_not_mixed_with_a_processs():
    write("kernel.json", HELD)
    profiles.write("process.json", [row("Order < app", 100)], traits=TRAITS)
    for command in ["diff", "report"]:
        run = harness.run(command, "kernel.json", "process.json", status=1)
        assert "kernel.json is a census of a kernel, and process.json of a process" in run.stderr
    run = harness.run("report", "kernel.json", "--baseline", "process.json", status=2)
    assert "another kind of memory" in run.stderr
