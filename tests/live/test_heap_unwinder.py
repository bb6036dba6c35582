# SPDX-License-Identifier: GPL-2.0
"""The preloaded library's unwinder gives the stacks that libgcc's does."""
import subprocess

import pytest

from support.harness import ROOT, workload

SOURCES = ["-iquote", ROOT / "include", "-iquote", ROOT / "lib", "-iquote", ROOT,
           "-idirafter", "/usr/include",
           *(ROOT / "agent" / name for name in ("self_unwind.c", "eh_frame.c", "safe_read.c"))]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flag", ["-O0", "-O2", "-fno-omit-frame-pointer"])
def test_on_this_processor(compiler, flag):
    program = workload("heap-unwinder.c", flag, *SOURCES, compiler=compiler)
    assert subprocess.check_output(program) == b"20000\n"


@pytest.mark.extended
@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-mbranch-protection=standard"])
def test_on_an_emulated_arm64(flag):
    compiler, emulator = "aarch64-linux-gnu-gcc", "qemu-aarch64-static"
    program = workload("heap-unwinder.c", flag, *SOURCES, compiler=compiler)
    command = [emulator, "-cpu", "max,pauth-impdef=on", "-L", "/usr/aarch64-linux-gnu", program]
    assert subprocess.check_output(command) == b"20000\n"
