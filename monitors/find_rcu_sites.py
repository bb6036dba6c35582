#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Lists the kernel functions that allocate what kfree_rcu() frees, from kernel source trees.

    monitors/find_rcu_sites.py TREE... >monitors/rcu_sites.inc

It reads the source as text: it finds each struct that is passed to kfree_rcu(), and each function
that assigns a new object to a pointer to that struct. A static function with one caller is
usually inlined, so its line goes on with that caller, and with the caller's.
"""
import re
import sys
from collections import defaultdict
from pathlib import Path

FOLDERS = ["block", "crypto", "fs", "io_uring", "ipc", "kernel", "lib", "mm", "net", "security",
           "virt"]
DRIVERS = ["drivers/net/*.c", "drivers/net/*vlan/*.c", "drivers/net/bonding/*.c"]
MAX_CHAIN = 4
FUNCTION = re.compile(r"^((?:\w[^;{}#]*?)??)\b(\w+)\(([^;{}]*)\)\s*\n\{\n(.*?)^\}", re.M | re.S)
FREE = re.compile(r"\bkv?free_rcu(?:_mightsleep)?\(\s*([^,;]*?\w)\)?\s*(?:,|\);)")
ALLOCATION = re.compile(r"(\w+)\s*=\s*(?:\([^()]*\)\s*)?(kv?[mzc]alloc\w*|kv?memdup\w*|krealloc"
                        r"|kmem_cache_z?alloc\w*|sock_kmalloc|sock_kmemdup)\(")


def functions_of(text):
    """{name: (is static, its parameters and body)}, by the names that kallsyms has."""
    found = {}
    for head, name, parameters, body in FUNCTION.findall(text):
        if name.startswith("SYSCALL_DEFINE"):
            name = "__do_sys_" + parameters.split(",")[0].strip()
        found[name] = ("static" in head, f"{parameters};{body}")
    return found


def struct_of(variable, *texts):
    pattern = re.compile(rf"struct\s+(\w+)\s+(?:__rcu\s+)?(?:\*\s*\w+[^;,(){{}}]*,\s*)*\*\s*"
                         rf"(?:const\s+)?{variable}\b")
    return next((found[1] for text in texts if (found := pattern.search(text))), None)


def chain_of(name, functions):
    chain = [name]
    while len(chain) < MAX_CHAIN and functions[chain[-1]][0]:
        call = re.compile(rf"\b{chain[-1]}\(")
        callers = [caller for caller, (_, body) in functions.items() for _ in call.findall(body)]
        if len(callers) != 1 or callers[0] in chain:
            break
        chain += callers
    return " ".join(chain)


def sites_of(tree):
    paths = [path for pattern in [f"{folder}/**/*.c" for folder in FOLDERS] + DRIVERS
             for path in tree.glob(pattern) if "test" not in path.name]
    headers = list(tree.glob("include/**/*.h"))
    texts = {path: re.sub(r"/\*.*?\*/", "", path.read_text(errors="replace"), flags=re.S)
             for path in paths + headers}
    public = {name for path in headers
              for name in re.findall(r"^struct (\w+) \{", texts[path], re.M)}
    freed = defaultdict(set)  # the folders that free each struct
    for path, text in texts.items():
        for _, body in functions_of(text).values() if "free_rcu" in text else []:
            for argument in FREE.findall(body):
                variable = re.findall(r"\w+", argument)[-1]
                freed[struct_of(variable, body, *[text] * (argument != variable))].add(path.parent)
    freed.pop(None, None)
    for path in paths:
        wanted = {name for name, folders in freed.items()
                  if name in public or path.parent in folders}
        if wanted.isdisjoint(re.findall(r"struct (\w+)", texts[path])):
            continue
        functions = functions_of(texts[path])
        for name, (_, body) in functions.items():
            for variable, allocator in ALLOCATION.findall(body):
                if struct_of(variable, body) in wanted and "test_" not in name:
                    yield ("kmem_cache_alloc" if "cache" in allocator else "kmalloc",
                           chain_of(name, functions))


trees = [Path(name) for name in sys.argv[1:]]
print("/* SPDX-License-Identifier: GPL-2.0 */")
print(f"/* Made by find_rcu_sites.py from {', '.join(tree.name for tree in trees)}. */")
for event, chain in sorted({site for tree in trees for site in sites_of(tree)}):
    print(f'{{ "{event}", "{chain}" }},')
