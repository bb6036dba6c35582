# SPDX-License-Identifier: GPL-2.0
"""What is installed and packaged works from outside the checkout."""
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from support import harness, kernel, leaks
from support.building import BUILD, make


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def finds_planted_leaks(program):
    planted = harness.workload("planted.c")
    text = subprocess.check_output([program, "heap", "--", planted], text=True)
    assert leaks.total(text, "lose_block") == (4800, 100)
    harness.need_root()
    text = subprocess.check_output([program, *kernel.KMALLOC, "--", harness.workload("eventfds.c"),
                                    "0", "100", "5"], text=True)
    assert kernel.eventfds(text) == (6400, 100)


@pytest.fixture(scope="module")
def prefix():
    folder = harness.scratch_folder()
    make("install", f"DESTDIR={folder}", "PREFIX=/opt/my tools")
    return folder / "opt/my tools"


def test_the_installed_program_finds_its_library_and_its_leaks(prefix):
    assert files_under(prefix) >= {
        "bin/perf-prof", "lib/perf-prof/libperf-prof-preload.so", "share/man/man1/perf-prof.1",
        "share/man/man7/perf-prof-events.7", "share/bash-completion/completions/perf-prof",
        "share/zsh/site-functions/_perf-prof", "share/doc/perf-prof/Documentation/driver.md",
        "lib/systemd/system/perf-prof-watch.service", "share/perf-prof/alerts.yml",
        "share/doc/perf-prof/CHANGELOG.md", "share/doc/perf-prof/SECURITY.md"}
    finds_planted_leaks(prefix / "bin/perf-prof")


def test_the_manual_pages_render_without_warnings(prefix):
    for page in prefix.glob("share/man/*/*"):
        shown = subprocess.run(["man", "--warnings", "-l", page], capture_output=True, text=True)
        assert "kmemleak" in shown.stdout and shown.stderr == ""


def test_uninstall_leaves_no_file():
    places = [f"DESTDIR={Path.cwd()}/a b"]
    make("install", *places)
    assert "a b/usr/local/bin/perf-prof" in files_under(Path.cwd())
    make("uninstall", *places)
    assert files_under(Path.cwd()) == set()


@pytest.mark.parametrize("shell", ["bash", "zsh"])
@pytest.mark.parametrize("typed, completed", [
    ("kmeml", "kmemleak"),
    ("kmemleak --flame", "kmemleak --flame-graph"),
    ("kmemleak --stacks ad", "kmemleak --stacks adaptive"),
    ("kmemleak --free kmem:kf", "kmemleak --free kmem:kfree"),
    ("report --top 3 capt", "report --top 3 capture.txt"),
    ("heap -q -- whoam", "heap -q -- whoami"),
])
def test_the_shells_complete(prefix, shell, typed, completed):
    """Types into a real shell, whose perf-prof is then made to print its words."""
    if "kmem:" in typed:
        harness.need_root()
    Path("capture.txt").touch()
    Path("share").symlink_to(prefix / "share")
    start, setup = {
        "bash": (["bash", "--norc"], ". /usr/share/bash-completion/bash_completion; "
                 ". share/bash-completion/completions/perf-prof"),
        "zsh": (["zsh", "-f"], "bindkey -e; fpath+=($PWD/share/zsh/site-functions); "
                "autoload compinit; compinit -u -D"),
    }[shell]
    ours, theirs = os.openpty()
    harness.spawn(*start, "-i", stdin=theirs, stdout=theirs, stderr=theirs,
                  env={"PATH": f"{prefix}/bin:/usr/bin:/bin", "TERM": "xterm", "HOME": "."})
    os.write(ours, f"{setup}; touch ready\n".encode())
    harness.wait_until(Path("ready").exists)
    os.write(ours, f"perf-prof {typed}\t\x01>part echo \x05; mv part line\n".encode())
    harness.wait_until(Path("line").exists)
    assert Path("line").read_text().split() == ["perf-prof", *completed.split()]
    os.close(ours)
    os.close(theirs)


@pytest.mark.extended
def test_the_debian_package_has_its_dependencies_and_works():
    package = harness.ROOT / make("deb").split()[-1]
    depends = subprocess.check_output(["dpkg-deb", "-f", package, "Depends"], text=True)
    assert set(re.findall(r"(?:^|, )([\w.+-]+)", depends)) >= {
        "libc6", "libdw1", "libelf1", "libjansson4", "libtraceevent1", "libzstd1", "zlib1g",
        "libmicrohttpd12"}
    subprocess.run(["dpkg-deb", "-e", package, "scripts"], check=True)
    assert files_under(Path("scripts")) == {"control"}, "nothing may enable the service"
    subprocess.run(["dpkg-deb", "-x", package, "root"], check=True)
    finds_planted_leaks(Path.cwd() / "root/usr/bin/perf-prof")


@pytest.mark.extended
def test_the_source_archive_builds_with_clang_and_the_users_flags():
    with tarfile.open(harness.ROOT / make("dist").strip()) as archive:
        archive.extractall()
    [source] = Path.cwd().iterdir()
    assert files_under(source) >= {"CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md",
                                   ".github/workflows/ci.yml"}
    (source / "libperf").symlink_to(harness.BUILD / "libperf")
    make("BUILD=build", "CC=clang", "CFLAGS=-O1 -Werror", "LDFLAGS=-Wl,-rpath,/from/ldflags",
         "LIBPERF_DIR=libperf", folder=source)
    program = (source / "build/perf-prof").read_bytes()
    assert b"clang version" in program and b"/from/ldflags" in program
    finds_planted_leaks(source / "build/perf-prof")


def test_make_names_what_is_missing_and_installs_nothing():
    built = subprocess.run(["make", "-C", harness.ROOT, f"BUILD={Path.cwd()}", "KERNEL_SOURCE="],
                           env={"PATH": os.environ["PATH"], "PKG_CONFIG_LIBDIR": "/nowhere"},
                           capture_output=True, text=True)
    assert built.returncode and "libdw-dev" in built.stderr and "linux-source" in built.stderr
    assert "make setup" in built.stderr


def test_make_names_a_library_that_is_too_old_before_it_compiles():
    Path("libbpf.pc").write_text("Name: libbpf\nDescription: Ubuntu 22.04's\nVersion: 0.5.0\n")
    built = subprocess.run(["make", "-C", harness.ROOT, f"BUILD={Path.cwd()}"], text=True,
                           env={"PATH": os.environ["PATH"], "PKG_CONFIG_PATH": Path.cwd()},
                           capture_output=True)
    assert built.returncode and "needs libbpf 1.0 or later, and this is 0.5.0" in built.stderr
    assert not list(Path.cwd().rglob("*.o"))


@pytest.mark.parametrize("release, command", [
    ("ID=ubuntu\nID_LIKE=debian", "apt-get install -y libtraceevent-dev libelf-dev libdw-dev"),
    ("ID=fedora", "dnf install -y libtraceevent-devel elfutils-libelf-devel elfutils-devel"),
    ("ID=manjaro\nID_LIKE=arch", "pacman -S --needed --noconfirm libtraceevent libelf libbpf"),
])
def test_each_distribution_is_told_its_own_command(release, command):
    Path("os-release").write_text(release)
    built = subprocess.run(["make", "-C", harness.ROOT, f"BUILD={Path.cwd()}"], text=True,
                           env={"PATH": os.environ["PATH"], "PKG_CONFIG_LIBDIR": "/nowhere",
                                "OS_RELEASE": Path.cwd() / "os-release"}, capture_output=True)
    assert command in built.stderr


@pytest.mark.extended
def test_it_builds_with_link_time_optimisation_as_distributions_do():
    make(f"BUILD={Path.cwd()}", "CFLAGS=-O2 -flto=auto", f"LIBPERF_DIR={BUILD}/libperf")
    finds_planted_leaks(Path.cwd() / "perf-prof")


@pytest.mark.extended
@pytest.mark.parametrize("series", ["6.1", "6.12"])
def test_the_demo_runs_with_the_libperf_of(series):
    """Only what sees libperf is compiled again."""
    harness.need_root()
    archive = Path(f"/usr/src/linux-source-{series}.tar.xz")
    if not archive.exists():
        subprocess.run(["apt-get", "download", "-qq", f"linux-source-{series}"], check=True)
        subprocess.run(["dpkg-deb", "-x", *Path.cwd().glob("*.deb"), "."], check=True)
        archive = Path.cwd() / archive.relative_to("/")
    for folder in "agent", "lib", "src", "monitors":
        shutil.copytree(harness.BUILD / folder, f"build/{folder}")
    Path("build/lib/perf/evsel.o").unlink()
    shown = make("demo", f"BUILD={Path.cwd()}/build", f"KERNEL_SOURCE={archive}")
    assert "Found the planted leak: 6400 bytes in 100 objects" in shown
    assert Path("build/libperf/libperf.a").exists()
