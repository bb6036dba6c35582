# SPDX-License-Identifier: GPL-2.0
"""The rules of Documentation/design.md that can be checked."""
import collections
import re
import subprocess

from support import harness

# From the bottom up: a folder may include only those before it.
FOLDERS = """
    include
    lib/util lib/proc
    lib/seccomp lib/abi
    lib/model lib/growth lib/matcher
    lib/analysis/suppressions lib/analysis/census lib/analysis lib/analysis/findings
    lib/spec
    lib/arch lib/elf lib/symbols lib/symbols/kernel lib/code lib/allocators
    lib/perf lib/probes
    lib/ptrace
    lib/sources lib/sources/events lib/sources/bpf lib/sources/heap lib/sources/rings
    lib/sources/uprobe lib/sources/preload lib/sources/inject
    lib/codec
    lib/scan lib/scan/image lib/scan/core
    lib/scan/finders lib/scan/finders/glibc lib/scan/finders/jemalloc
    lib/scan/process lib/scan/traced
    lib/scan/kernel/sites lib/scan/kernel lib/scan/census
    lib/scan/kernel/census lib/scan/kernel/account lib/scan/kernel/inspector
    lib/formats lib/readers
    lib/reports lib/reports/text lib/reports/census lib/reports/page
    agent agent/preload agent/inject agent/bpf
    src/cli src/output src/run
    src/leaks monitors
    src/watch src/watch/http src/watch/tracer src/watch/supervisor
    src/commands src""".split()
TOPS = ["agent", "include", "lib", "monitors", "src"]
SOURCES = [path.relative_to(harness.ROOT) for top in TOPS
           for path in (harness.ROOT / top).rglob("*.[ch]")]


def text_of(source):
    return (harness.ROOT / source).read_text()


def includes():
    """Pairs of a source's folder and the folder of a header that it includes."""
    for source in SOURCES:
        for name in re.findall(r'^#include "(.*)"', text_of(source), re.M):
            header = next(path for folder in (source.parent, "include", "lib", "src", ".")
                          if (path := harness.ROOT / folder / name).exists())
            yield str(source.parent), str(header.resolve().parent.relative_to(harness.ROOT))


def repeated(names):
    return [name for name, count in collections.Counter(names).items() if count > 1]


def test_no_folders_include_each_other_in_a_circle():
    pairs = set(includes())
    assert len(pairs) > 50
    assert [pair for pair in pairs if FOLDERS.index(pair[1]) > FOLDERS.index(pair[0])] == []


def test_the_agent_includes_nothing_but_contracts_and_tables():
    used = {home for folder, home in includes() if folder.startswith("agent")}
    assert {home for home in used if not home.startswith("agent")} <= {
        "include", "lib/util", "lib/abi", "lib/seccomp", "lib/elf", "lib/allocators"}


def test_no_folder_has_more_than_30_files():
    for folder in {source.parent for source in SOURCES}:
        assert sum(path.is_file() for path in (harness.ROOT / folder).iterdir()) <= 30, folder


def test_no_two_files_share_a_name():
    assert len(SOURCES) > 100 and repeated(source.name for source in SOURCES) == []


def test_no_tag_is_defined_twice():
    tags = [tag for source in SOURCES
            for tag in re.findall(r"\b(?:struct|union|enum) (\w+) \{", text_of(source))]
    assert len(tags) > 100 and repeated(tags) == []


def test_nothing_under_lib_prints_or_exits():
    needed = subprocess.check_output(["nm", "-u", harness.BUILD / "libperf-prof.a"], text=True)
    assert "malloc" in needed.split()
    forbidden = {"stderr", "stdout", "printf", "puts", "perror", "exit", "abort"}
    assert not forbidden & set(needed.split())


def test_each_source_file_names_its_licence():
    sources = [path for folder in ["agent", "include", "lib", "monitors", "src", "tests"]
               for path in (harness.ROOT / folder).rglob("*")
               if path.suffix in (".c", ".h", ".cc", ".py", ".js", ".mk", ".inc")
               and "fixtures" not in path.parts and path.stat().st_size]
    assert len(sources) > 1000
    assert [path for path in sources
            if "SPDX-License-Identifier: GPL-2.0" not in path.read_text()[:100]] == []
