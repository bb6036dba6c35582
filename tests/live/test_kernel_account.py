# SPDX-License-Identifier: GPL-2.0
"""The account of the kernel's RAM: on this kernel, and on the files of other kernels."""
import json
import os
import re
from pathlib import Path

import jsonschema
import pytest

from support import harness, kernel, kernel_files

SCHEMA = json.loads((harness.ROOT / "Documentation/snapshot.schema.json").read_text())
SAVED = harness.FIXTURES / "kernel-files"
KB, MB, PAGE = 1024, 1 << 20, os.sysconf("SC_PAGESIZE")
ADDRESS = r"(?i)ffff[0-9a-f]{8}"
# In MB. These leave 100 MB that no line explains.
MEMINFO = {"MemTotal": 4000, "MemFree": 2000, "Buffers": 50, "Cached": 950, "SwapCached": 0,
           "Active": 900, "Inactive": 600, "Unevictable": 0, "AnonPages": 500, "Shmem": 200,
           "KReclaimable": 200, "Slab": 300, "SReclaimable": 200, "SUnreclaim": 100,
           "KernelStack": 10, "PageTables": 30, "VmallocUsed": 60, "Percpu": 10}
PARTS = {"free": 2000, "files": 800, "shared": 200, "processes": 500, "slab_reclaimable": 200,
         "slab_unreclaimable": 100, "page_tables": 30, "vmalloc": 60, "percpu": 10, "drivers": 100}
STACKS = f"0x1-0x2 20480 copy_process+0x359/0x1570 pages={10 * MB // PAGE} vmalloc N0=4\n"
SLABINFO = """slabinfo - version: 2.1
# name <active_objs> <num_objs> <objsize> <objperslab> <pagesperslab> : tunables
my_cache 100 210 192 21 1 : tunables 0 0 0 : slabdata 10 10 0
kmalloc-rnd-01-64 10 64 64 64 1 : tunables 0 0 0 : slabdata 1 1 0
kmalloc-64 20 128 64 64 1 : tunables 0 0 0 : slabdata 2 2 0
unused 0 0 80 51 1 : tunables 0 0 0 : slabdata 0 0 0
"""


@pytest.fixture(autouse=True)
def root():
    harness.need_root()


def census(*options, status=0, **how):
    run = harness.run("census", "--kernel", "--json", "out.json", *options, status=status, **how)
    snapshot = json.loads(Path("out.json").read_text())
    jsonschema.validate(snapshot, SCHEMA)
    return run, snapshot["kernel"]


def line_of(meminfo, name):
    return int(re.search(rf"^{name}: +(\d+)", meminfo, re.M)[1]) * KB


def zones(present=4100, managed=4000, on_cpus=()):
    counts = "".join(f"    cpu: {cpu}\n              count: {size * MB // PAGE}\n"
                     for cpu, size in enumerate(on_cpus))
    return (f"Node 0, zone   Normal\n        present  {present * MB // PAGE}\n"
            f"        managed  {managed * MB // PAGE}\n  pagesets\n{counts}")


def planted(lines=(), *options, status=0, mounts=(), **texts):
    """Takes a census of made-up files. A line that is None is left out of meminfo."""
    meminfo = "".join(f"{name}: {size if name == 'HugePages_Total' else f'{size * KB} kB'}\n"
                      for name, size in {**MEMINFO, **dict(lines)}.items() if size is not None)
    texts = {"meminfo": meminfo, "zoneinfo": zones(), "vmstat": "", "vmallocinfo": STACKS,
             "slabinfo": SLABINFO, **texts}
    for name, text in texts.items():
        Path(name).write_text(text)
    files = {f"/proc/{name}": name for name in texts}
    return census(*options, status=status, wrapper=kernel_files.replaced({**files, **dict(mounts)}))


def by_name(users):
    return {user.pop("name"): user for user in users}


@pytest.mark.guest
def test_the_parts_add_up_to_memtotal():
    run, account = census()
    meminfo, parts = Path("/proc/meminfo").read_text(), account["ram"]
    total = line_of(meminfo, "MemTotal")
    assert sum(parts.values()) == total
    assert abs(parts.get("drift", 0)) < total / 50 and parts.get("drivers", 0) < total / 4
    assert sum(cache["bytes"] for cache in account["caches"]) == pytest.approx(
        parts["slab_reclaimable"] + parts["slab_unreclaimable"], rel=0.2)
    assert sum(caller["bytes"] for caller in account["vmalloc"]) == pytest.approx(
        parts["vmalloc"], rel=0.3)
    assert account["counted"] or not harness.IN_GUEST, run.stdout
    assert "stacks" not in parts and by_name(account["caches"])["dentry"]["reclaimable"]
    assert run.stdout.splitlines()[1].endswith("not in /proc/meminfo")
    assert not re.search(ADDRESS, run.stdout + Path("out.json").read_text())


@pytest.mark.alone
def test_a_difference_shows_the_cache_that_grew():
    hidden = kernel_files.replaced({})
    puppet = kernel.puppet()
    harness.run("census", "--kernel", "--json", "before.json", wrapper=hidden)
    puppet.order("files 15000")
    run, _ = census("--baseline", "before.json", "--fail-on", "growing", status=24, wrapper=hidden)
    [grown] = re.findall(r"^ +\+[\d.]+ MB  filp\b.*, \+([\d,]+) objects$", run.stdout, re.M)
    assert int(grown.replace(",", "")) > 12000


@pytest.mark.parametrize("folder", sorted(path.name for path in SAVED.iterdir()))
def test_the_saved_files_of_a_kernel_are_explained(folder):
    harness.need(PAGE == 4096, "pages of 4 KB")
    texts = {path.name: path.read_text() for path in (SAVED / folder).iterdir()}
    run, account = planted(**texts)
    parts, total = account["ram"], line_of(texts["meminfo"], "MemTotal")
    assert sum(parts.values()) == total and "cannot be trusted" not in run.stdout
    assert 0 < parts["drivers"] < total / 50
    assert parts["free_on_cpus"] == PAGE * sum(map(int, re.findall(r"count: +(\d+)",
                                                                   texts["zoneinfo"])))
    assert sum(caller["bytes"] for caller in account["vmalloc"]) == PAGE * sum(
        map(int, re.findall(r"pages=(\d+)", texts["vmallocinfo"])))
    slabs = re.findall(r"(\d+) : tunables .* slabdata +\d+ +(\d+)", texts["slabinfo"])
    assert sum(cache["bytes"] for cache in account["caches"] if cache["name"] != "kmalloc-large") \
        == PAGE * sum(int(pages) * int(count) for pages, count in slabs)


def pages(**sizes):
    return "".join(f"{name} {size * MB // PAGE}\n" for name, size in sizes.items())


SHAPES = {
    "plain": ({}, {}, {}),
    "free pages on CPUs": ({}, {"zoneinfo": zones(on_cpus=[30, 17])},
                           {"free_on_cpus": 47, "drivers": 53}),
    "unaccepted and CMA pages are free": ({"Unaccepted": 1500, "CmaFree": 64}, {}, {}),
    "huge pages of several sizes": ({"HugePages_Total": 10, "Hugepagesize": 2, "Hugetlb": 70}, {},
                                    {"hugetlb": 70, "drivers": 30}),
    "huge pages before 4.16": ({"HugePages_Total": 10, "Hugepagesize": 2}, {},
                               {"hugetlb": 20, "drivers": 80}),
    "zswap and zram": ({"Zswap": 20, "Zswapped": 900}, {"vmstat": pages(nr_zspages=50)},
                       {"zswap": 20, "zram": 30, "drivers": 50}),
    "a swap cache that is partly mapped": ({"SwapCached": 40, "Inactive": 615}, {},
                                           {"processes": 515, "drivers": 85}),
    "pages with no owner": ({"Unevictable": 25}, {}, {"ownerless": 25, "drivers": 75}),
    "a balloon inside MemTotal": ({"Balloon": 80}, {}, {"balloon": 80, "drivers": 20}),
    "a balloon outside it": ({"Balloon": 1000}, {"zoneinfo": zones(present=5200)}, {}),
    "a balloon with no line": ({}, {"vmstat": pages(balloon_inflate=90, balloon_deflate=20)},
                               {"balloon": 70, "drivers": 30}),
    "KVM and GPUs": ({"SecPageTables": 5, "GPUActive": 20, "GPUReclaim": 5, "KReclaimable": 210},
                     {}, {"page_tables": 35, "gpu": 25, "other_reclaimable": 10, "drivers": 60}),
    "4.14, with no VmallocUsed": ({"VmallocUsed": 0, "Percpu": None, "KReclaimable": None}, {},
                                  {"vmalloc": 10, "percpu": 0, "drivers": 160}),
    "stacks outside vmalloc": ({}, {"vmallocinfo": STACKS.replace("copy_process", "other")},
                               {"stacks": 10, "drivers": 90}),
    "counters that overshoot": ({"MemFree": 2103}, {}, {"free": 2103, "drivers": 0, "drift": -3}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_no_page_is_counted_twice(shape):
    lines, texts, changes = SHAPES[shape]
    assert planted(lines, **texts)[1]["ram"] == {
        name: size * MB for name, size in {**PARTS, **changes}.items() if size}


def test_vmalloc_goes_by_function_and_shows_no_address():
    area = "0xffffc90000000000-0xffffc90000005000   20480 "
    run, account = planted(vmallocinfo="".join(area + rest + "\n" for rest in [
        "grow.isra.0+0x1c/0x80 [my_driver] pages=4 vmalloc N0=4",
        "grow+0x99/0x100 [my_driver] pages=600 vmalloc vpages N0=300 N1=300",
        "0xffffffffc0123456 pages=7 vmalloc N0=7",
        "pages=2 vmalloc",
        "map_it+0x1/0x2 phys=0x00000000fed00000 ioremap",
        "unpurged vm_area"]))
    assert by_name(account["vmalloc"]) == {
        "grow [my_driver]": {"bytes": 604 * PAGE, "objects": 2},
        "a module's freed code": {"bytes": 9 * PAGE, "objects": 2}}
    assert "  grow [my_driver], 2 areas\n" in run.stdout
    assert not re.search(ADDRESS, run.stdout + Path("out.json").read_text())


def test_a_merged_cache_has_the_names_that_it_stands_for():
    Path("slab/:0000192").mkdir(parents=True)
    for name in ["my_cache", "bio-192", "key_jar"]:
        Path("slab", name).symlink_to(":0000192")
    run, account = planted(mounts={"/sys/kernel/slab": "slab"})
    assert by_name(account["caches"]) == {
        "kmalloc-large": {"bytes": 300 * MB - 13 * PAGE, "objects": 0},
        "my_cache": {"bytes": 10 * PAGE, "objects": 100, "aliases": "bio-192 key_jar"},
        "kmalloc-64": {"bytes": 3 * PAGE, "objects": 30}}
    assert "  my_cache (also bio-192, key_jar), 100 objects\n" in run.stdout


@pytest.mark.parametrize("files, dying", [
    ({"cgroup.stat": "nr_descendants 9\nnr_dying_descendants 1200\n"}, 1200),
    ({"cgroup.stat": "nr_dying_descendants 3\nnr_dying_subsys_memory 40\n"}, 40),
    ({"memory/release_agent": "", "memory/a/b/tasks": "", "memory/c/tasks": ""}, 496),
    # A container sees only its own part of either tree.
    ({"cgroup.stat": "nr_dying_descendants 0\n", "cgroup.type": "domain\n"}, None),
    ({"memory/tasks": ""}, None)])
def test_dying_cgroups_are_counted(files, dying):
    for name, text in files.items():
        Path("tree", name).parent.mkdir(parents=True, exist_ok=True)
        Path("tree", name).write_text(text)
    run, account = planted(cgroups="#subsys_name\ncpu\t1\t7\t1\nmemory\t4\t500\t1\n",
                           mounts={"/sys/fs/cgroup": "tree"})
    assert account.get("dying_cgroups") == dying
    told = re.findall(r"^Dying cgroups.*: (.*)", run.stdout, re.M)
    assert told == ([f"{dying:,}"] if dying else [])


def test_without_kcore_the_gate_is_unsettled_and_the_rows_are_the_account():
    run, _ = planted({}, "--fail-on", "unreachable", "--flame-graph", "out", status=24)
    assert re.search(r"RAM was not read.*", run.stdout) and "unreachable" not in run.stdout
    assert run.stderr.count("the gate cannot be settled") == 1
    rows = json.loads(Path("out.json").read_text())["rows"]
    for space, size in {"slab": 300, "pages": 100, "vmalloc": 10}.items():
        assert sum(row["bytes"] for row in rows if row["space"] == space) == size * MB


def test_files_that_say_too_little_are_named():
    text = planted(zoneinfo="", slabinfo="", vmallocinfo="")[0].stdout
    assert all(f"/proc/{name} cannot be read" in " ".join(text.split())
               for name in ["zoneinfo", "slabinfo", "vmallocinfo"])
    assert "cannot be trusted" in planted(zoneinfo=zones(66000, 64000))[0].stdout
    run = harness.run("census", "--kernel", status=1,
                      wrapper=kernel_files.replaced({"/proc/meminfo": "/dev/null"}))
    assert "no line MemTotal" in run.stderr


def test_a_user_who_is_not_root_gets_the_account():
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
              "--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    closed = kernel_files.replaced(
        dict.fromkeys(["/proc/slabinfo", "/proc/vmallocinfo"], "/dev/null"))
    run, account = census("--fail-on", "unreachable", status=24, wrapper=[*closed, *nobody])
    assert account["ram"]["slab_unreclaimable"] and "caches" not in account
    assert "only root can" in run.stdout and "sudo" in run.stdout


@pytest.mark.parametrize("options, told", [
    (("--max-pause", "1s"), "the kernel is never stopped"),
    (("-p", "1"), "one process, one core file or the kernel"),
    (("core",), "one process, one core file or the kernel"),
    (("--by", "cache"), "perf-prof kmemleak"),
    (("--fail-on", "growing"), "needs two censuses")])
def test_what_does_not_apply_is_refused(options, told):
    assert told in harness.run("census", "--kernel", *options, status=2).stderr
