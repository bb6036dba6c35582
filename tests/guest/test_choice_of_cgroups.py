# SPDX-License-Identifier: GPL-2.0
"""--unit, --container and --cgroups, on cgroups that are named as systemd and the runtimes do."""
import json
import shutil
from pathlib import Path

import pytest

from support import harness
from support.servers import live_bytes, program_called, server

pytestmark = pytest.mark.guest
CONTAINER, OTHER = "3f4e1b7c9a0d" + "a" * 52, "9c8b7a6d5e4f" + "b" * 52
POD = "kubepods-pod7d0c1e52_9b3a_4f6e_8a21_5c4b3d2e1f00.slice"
PLACES = {"unit": "system.slice/shop.service", "instance": "system.slice/shop@eu.service",
          "docker": f"system.slice/docker-{CONTAINER}.scope", "plain": "jobs/night",
          "pod": f"kubepods.slice/{POD}/cri-containerd-{OTHER}.scope"}


@pytest.fixture
def servers():
    program, started = program_called("shop"), {}
    for kind, path in PLACES.items():
        folder = Path("/sys/fs/cgroup", path)
        folder.mkdir(parents=True, exist_ok=True)
        started[kind] = server(program, wrapper=harness.entering(folder))
    return started


def found_by(*choice):
    """Lists the targets of a choice. A file that cannot be written ends the run at once."""
    told = harness.run("heap", *choice, "--metrics", "no/such/folder",
                       status=1).stderr
    return dict((name, int(pid)) for name, _, _, pid, _ in
                (line.split()[1:] for line in told.splitlines() if " is process " in line))


def test_each_kind_of_choice_finds_and_names_its_servers(servers):
    pids = {kind: puppet.pid for kind, puppet in servers.items()}
    assert found_by("--unit", "shop") == {"shop.service": pids["unit"]}
    assert found_by("--unit", "shop@*", "--container", CONTAINER[:5], "--cgroups", "jo.s") == {
        "shop@eu.service": pids["instance"], CONTAINER[:12]: pids["docker"],
        "jobs/night": pids["plain"]}
    assert found_by("--cgroups", "/sys/fs/cgroup/kubepods.slice/") == {
        "shop@pod-7d0c1e52": pids["pod"]}
    assert found_by("--name", "shop") == {
        "shop": pids["unit"], "shop@eu": pids["instance"], f"shop@{CONTAINER[:12]}": pids["docker"],
        "shop-2": pids["plain"], "shop@pod-7d0c1e52": pids["pod"]}
    assert "matches no running" in harness.run("census", "--name", "kthreadd", status=1).stderr

    tracer = harness.start("heap", "--unit", "shop.service", "--json", "out.json",
                           wrapper=harness.entering(Path("/sys/fs/cgroup", PLACES["unit"])))
    for puppet in servers.values():
        puppet.order("leak 10 1000")
    tracer.stop()
    assert live_bytes("out.json", "leak") == 10000
    assert json.loads(Path("out.json").read_text())["origin"]["target"] == "shop.service"


@pytest.fixture
def unit_files():
    folders = [Path("/run/systemd", name) for name in ("system", "generator.late")]
    for folder in folders:
        folder.mkdir(parents=True)
    yield folders
    shutil.rmtree("/run/systemd")


def test_a_unit_is_found_by_its_aliases(servers, unit_files):
    first, last = unit_files
    for folder, name, target in [
            (first, "store.service", last / "shop.service"),
            (last, "market.service", "../system/store.service"),
            (first, "store@.service", "shop@.service"),
            (first, "branch@eu.service", "shop@.service"),
            (first, "linked.service", Path.cwd() / "shop.service"),
            (first, "masked.service", "/dev/null"), (last, "masked.service", "shop.service"),
            (last, "overridden.service", "shop.service"),
            (first, "hen.service", "egg.service"), (first, "egg.service", "hen.service")]:
        (folder / name).symlink_to(target)
    (first / "overridden.service").touch()
    for alias, kind in [("store", "unit"), ("market", "unit"), ("store@eu", "instance"),
                        ("branch@eu", "instance")]:
        assert found_by("--unit", alias) == {f"{alias}.service": servers[kind].pid}
    for name in "linked", "masked", "overridden", "hen", "store@us":
        assert found_by("--unit", name) == {}
