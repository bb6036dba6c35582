# SPDX-License-Identifier: GPL-2.0
"""Writes snapshots with planted answers, for tests of the views."""
import json
import random
from pathlib import Path

SECOND = 10 ** 9
HEAP = ("sizes", "counts", "times", "comms", "verdicts")
KERNEL = "[kernel.kallsyms]"

# Each would run, break out or vanish in some file that took it as it is.
HOSTILE = [
    "</script><script>document.title='owned'</script>",
    "<img src=x onerror=\"document.title='owned'\">",
    "]]><script>document.title='owned'</script><!--",
    "\"];owned[label=\"x\\",
    "\\N &amp; \\l &#x41;",
    "=cmd|' /C calc'!A0",
    "$(touch owned) `touch owned`",
    "\x1b]0;owned\x07\x1b[2J\x9b",
    "two\nLeak of 9 bytes in 9 objects allocated from:",
    "semi;colon 7",
    "日本語 \u2028 \uffff %s%n",
    "long" * 10000,
]


def frame(function=None, module="/usr/bin/app", *, offset=0, address=0, displacement=0, file=None,
          line=0, inlined=(), build_id=None):
    lines = [{"function": name} for name in inlined] + [{"function": function}] * bool(function)
    if file:
        lines = [{**entry, "file": file, "line": line} for entry in lines]
    return {"lines": lines, "module": (module, build_id), "offset": hex(offset),
            "address": hex(address), "displacement": hex(displacement)}


def row(stack, size, objects=1, *, verdict="retained", space="heap", **more):
    """`stack` is innermost first: frames, or "malloc < main"."""
    frames = stack.split(" < ") if isinstance(stack, str) else stack
    return {"bytes": size, "objects": objects, "verdicts": [verdict] if verdict else [],
            "space": space, **more,
            "stack": [frame(item) if isinstance(item, str) else item for item in frames]}


def step(stack=None, blocks=1, **more):
    """Of a holder's path."""
    frames = {"stack": row(stack, 0)["stack"], "space": "heap"} if stack else {}
    return {"blocks": blocks, **frames, **more}


def process(pid, arguments, size, objects=1, **more):
    return {"pid": pid, "arguments": arguments, "bytes": size, "objects": objects, **more}


def write(path, rows, *, traits=HEAP, spaces=None, counts=(), origin=(), **more):
    frames, modules = {}, {}

    def number(item):
        item = dict(item)
        module = item.pop("module")
        if module[0]:
            item["module"] = modules.setdefault(module, len(modules))
        return frames.setdefault(json.dumps(item), len(frames))

    def numbered(item):
        parts = {"stack": number, "path": numbered}
        return {name: [parts[name](part) for part in value] if name in parts else value
                for name, value in item.items()}

    rows = [numbered(item) for item in rows]
    totals = dict.fromkeys(["freed", "replaced", "evicted", "ended", "live", "frees",
                            "unmatched_frees", "lost_allocations", "lost_frees"], 0)
    Path(path).write_text(json.dumps({
        "format": "perf-prof-snapshot", "version": 1, "moment": "end",
        "time_ns": str(600 * SECOND), **more,
        "origin": {"tool": "heap", "traits": list(traits), "wall_offset_ns": str(10 ** 18),
                   "spaces": spaces or sorted({item["space"] for item in rows} or {"heap"}),
                   **dict(origin)},
        "counts": {"allocations": 1000, **totals, **dict(counts)},
        "rows": rows,
        "frames": [json.loads(text) for text in frames],
        "modules": [{"path": name, **({"build_id": build} if build else {})}
                    for name, build in modules],
    }))
    return path


def hostile(path):
    """Every hostile name as a function, a file, a module, a thread, and so on."""
    rows = [row([frame(name, name, file=name, line=1), "main"], 100,
                comms=[{"comm": name, "bytes": 100, "objects": 1}],
                processes=[process(7, name, 100)], held_by=name,
                path=[step([name]), step(label=name)]) for name in HOSTILE]
    return write(path, rows, origin={"target": HOSTILE[0], "host": HOSTILE[1]},
                 traits=[*HEAP, "processes"], warnings=[{"text": name} for name in HOSTILE],
                 suppressed=[{"pattern": HOSTILE[2], "bytes": 1, "objects": 1}])


def crowd(count, seed=1):
    """So many different stacks, of the shape and the skew of a real program's."""
    chance, stacks = random.Random(seed), set()
    while len(stacks) < count:
        calls, at = ["main"], 1
        for depth in range(chance.randint(3, 18)):
            at = (at * 3 + min(int(chance.expovariate(0.9)), 8)) % 61
            calls.append(f"layer{depth}_step{at}")
        stacks.add(("malloc", *reversed(calls)))
    return [row(stack, 16 * int(chance.paretovariate(1.2) * 4), chance.randint(1, 4))
            for stack in sorted(stacks)]
