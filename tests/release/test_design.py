"""The rules of Documentation/design.md that can be checked."""
import re
import subprocess

from support import harness

CONTRACTS = {"include"}
BELOW = {"lib/util": CONTRACTS}
BELOW["lib/core"] = BELOW["lib/spec"] = BELOW["lib/symbols"] = CONTRACTS | {"lib/util"}
BELOW["lib/formats"] = BELOW["lib/core"] | {"lib/core", "lib/symbols"}
BELOW["lib/capture"] = BELOW["lib/formats"] | {"lib/spec"}
BELOW["lib/reports"] = BELOW["lib/formats"] | {"lib/formats"}
BELOW["monitors"] = BELOW["lib/capture"] | {"lib/capture"}
BELOW["src"] = BELOW["monitors"] | {"lib/formats", "lib/reports"}
BELOW["src/preload"] = BELOW["lib/core"]
BELOW["include"] = set()


def test_includes_run_one_way():
    wrong, seen = [], 0
    for top in ["include", "lib", "monitors", "src"]:
        for source in (harness.ROOT / top).rglob("*.[ch]"):
            part = str(source.parent.relative_to(harness.ROOT))
            for name in re.findall(r'^#include "(.*)"', source.read_text(), re.M):
                header = next(path for folder in (part, "include", "lib")
                              if (path := harness.ROOT / folder / name).exists())
                seen += 1
                home = str(header.resolve().parent.relative_to(harness.ROOT))
                if home not in {part} | BELOW[part]:
                    wrong.append(f"{part}/{source.name} includes {name}")
    assert seen > 100 and wrong == []


def test_nothing_under_lib_prints_or_exits():
    needed = subprocess.check_output(["nm", "-u", harness.BUILD / "libperf-prof.a"], text=True)
    assert "malloc" in needed.split()
    forbidden = {"stderr", "stdout", "printf", "puts", "perror", "exit", "abort"}
    assert not forbidden & set(needed.split())
