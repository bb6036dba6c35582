# SPDX-License-Identifier: GPL-2.0
"""Which call owns a stack. The names are as compilers, libraries and the kernel spell them."""
import re

import pytest

from support import harness
from support.profiles import KERNEL, frame, row, write

LIBC = "/usr/lib/x86_64-linux-gnu/libc.so.6"
PYTHON = frame("_PyEval_EvalFrameDefault", "/usr/bin/python3.12")


def kernel(names, module=KERNEL):
    return [frame(name, module) for name in names.split()]


def wrapper(name):
    made = frame(name, file="util.c")
    made["lines"][0]["wrapper"] = True
    return made


def script(name, file=None):
    return frame(name, "[jit]", file=file)


def owner_of(stack, *options, space="heap"):
    text = harness.run("report", write("in.json", [row(stack, 10, space=space)]), "--by", "owner",
                       *options).stdout
    return re.search(r"by owner:\n +10 B  \S+: (.*)", text)[1]


CASES = {
    "a return type": ["void std::vector<int, std::allocator<int> >::_M_realloc_insert<int>(int&&)",
                      "user()"],
    "a standard return type": ["std::vector<int, std::allocator<int> > user<int>(int)", "main"],
    "an operator": ["std::ostream& std::operator<< <std::char_traits<char> >(char const*)", "user"],
    "a local name": [frame("construct<Local>", file="/usr/include/c++/12/bits/alloc.h"), "user"],
    "a nameless frame": [frame(None, "/usr/lib/libstdc++.so.6.0.30", offset=9), "user"],
    "a callback": ["user::{lambda()#1}::operator()() const", "std::function<void ()>::operator()()",
                   "main"],
    "a C++ namespace": ["core::user(int)", "main"],
    "rust": ["hashbrown::raw::RawTable<T,A>::reserve_rehash", "<u8 as core::clone::Clone>::clone",
             "<&mut std::io::Stdout as core::fmt::Write>::write_str", "<[u8]>::to_vec",
             "<std::collections::hash::map::HashMap<K,V,S>>::insert", "app::user"],
    "a rust trait": ["<app::user as core::clone::Clone>::clone", "app::main"],
    "a trait on a primitive": ["<u8 as app::user>::make", "app::main"],
    "a signature": [wrapper("grab"), wrapper("must"), "user"],
    "names": ["ztrymalloc_usable", "g_strdup", "ngx_alloc", "sqlite3Malloc", "user"],
    "a stripped wrapper": [frame(None, offset=9), "zmalloc", "user"],
    "a signature over a name": [frame("user_malloc", file="a.c"), "main"],
    "no parameters": ["user_malloc()", "main"],
    "a nameless owner": [frame(None, "/lib/user", offset=9), "main"],
    "only wrappers": ["zmalloc", "user_calloc"],
    "only libraries": [frame("getpwnam_user", LIBC), "std::thread::_M_run()"],
    "node": [frame("v8::Allocate()", "/usr/bin/node"), script("JS:alloc", "node:buffer"),
             script("JS:user", "/srv/app.js"), script("JS:main", "/srv/app.js")],
    "java": [frame("Unsafe_AllocateMemory0", "/jvm/libjvm.so"), script("Interpreter"),
             script("StubRoutines (1)"), script("void java.nio.DirectByteBuffer.<init>(int)"),
             script("java.lang.String shop.Cart.user(java.lang.String)")],
    "python": [PYTHON, script("py::load", "<frozen importlib._bootstrap>"), PYTHON,
               script("py::decode", "/usr/lib/python3.12/json/decoder.py"), PYTHON,
               script("py::user", "/srv/app.py")],
    "a python package": [PYTHON, script("py::user", "/v/lib/python3.12/site-packages/app.py"),
                         PYTHON, script("py::main", "/srv/main.py")],
    "an extension": [frame("user", "/srv/ext.so"), PYTHON, script("py::main", "/srv/main.py")],
    "an extension that calls its runtime": [PYTHON, frame("user", "/srv/ext.so"), PYTHON,
                                            script("py::main", "/srv/main.py")],
    "a runtime with no script": [frame("user", "/jvm/libjvm.so"), script("Interpreter"), "main"],
}


@pytest.mark.parametrize("case", CASES)
def test_the_owner_is_the_users_code(case):
    assert "user" in owner_of(["malloc", *CASES[case]])


def test_the_kernel_allocates_for_a_module_that_calls_it():
    driver = kernel("xmit", "[mydrv]")
    assert owner_of(kernel("kmalloc_reserve __alloc_skb") + driver, space="slab") == "xmit"
    helpers = kernel("__dev_alloc_pages_noprof __dev_alloc_page_noprof", "[mydrv]")
    assert owner_of(helpers + driver, space="pages") == "xmit"
    assert owner_of(kernel("__d_alloc d_alloc lookup"), space="slab") == "__d_alloc"
    far = kernel("tcp_queue a b c d e f netif_rx") + driver
    assert owner_of(far, space="slab") == "tcp_queue"
    assert owner_of(far, "--only", "mydrv", space="slab") == "xmit"
