# SPDX-License-Identifier: GPL-2.0
"""The engines of the heap monitor, for tests that every one of them must pass."""
import os
import subprocess
from dataclasses import dataclass

import pytest

from . import harness


@dataclass(frozen=True)
class Engine:
    name: str
    privileged: bool
    # Flags that build a workload which waits for the tracer. A ring of uprobes holds 25 ms of a
    # busy thread, and a busy host can keep the tracer off its CPU for longer.
    pacing: tuple = ()

    def _command(self, arguments, options):
        if self.privileged or "-p" in arguments:
            harness.need_root()
        # No test may ask a server for debug files.
        environment = {**os.environ, "DEBUGINFOD_URLS": "", **options.pop("env", {})}
        return ("heap", "--engine", self.name, *arguments), {"env": environment, **options}

    def run(self, *arguments, **options):
        words, options = self._command(arguments, options)
        return harness.run(*words, **options)

    def start(self, *arguments, **options):
        words, options = self._command(arguments, options)
        return harness.start(*words, **options)

    def case(self, name, *arguments, options=(), **more):
        """Runs a case of heap-cases.c."""
        program = harness.workload("heap-cases.c", *self.pacing)
        return self.run(*options, "--", program, name, *arguments, **more)

    def puppet(self, *options):
        """Launches heap-puppet.c. Returns the run, with its report in "report", and the puppet."""
        run = self.start("-o", "report", *options, "--", harness.workload("heap-puppet.c"),
                         stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        return run, LaunchedPuppet(run.process)


class LaunchedPuppet(harness.Puppet):
    """A puppet that shares its stdin and stdout with the perf-prof that launched it."""

    def __init__(self, tracer):
        self.process = tracer
        self.pid = int(self.order("hello"))

    def finish(self):
        self.process.stdin.close()


PRELOAD = Engine("preload", privileged=False)
UPROBE = Engine("uprobe", privileged=True,
                pacing=(harness.WORKLOADS / "uprobe-pace.c", "-Wl,--wrap=malloc,--wrap=calloc"))
INJECT = Engine("inject", privileged=False)
HAS_INJECT = os.uname().machine == "x86_64"
ATTACHING = [UPROBE, INJECT] if HAS_INJECT else [UPROBE]
ENGINES = [PRELOAD, *ATTACHING]

only_x86_64 = pytest.mark.skipif(not HAS_INJECT, reason="--engine inject declines elsewhere")
each_engine = pytest.mark.parametrize("engine", ENGINES, ids=lambda engine: engine.name)
each_attaching = pytest.mark.parametrize("engine", ATTACHING, ids=lambda engine: engine.name)

ALLOCATORS = {"glibc": None, "jemalloc": "libjemalloc.so.2",
              "tcmalloc": "libtcmalloc_minimal.so.4", "mimalloc": "libmimalloc.so"}

each_allocator = pytest.mark.parametrize("allocator", ALLOCATORS)


def linking(allocator):
    """The compiler's flags for a program that uses this allocator."""
    library = ALLOCATORS[allocator]
    return ("-Wl,--no-as-needed", f"-l:{library}") if library else ()


def unprivileged():
    """Options for a run with no rights."""
    return harness.AS_NOBODY if os.geteuid() == 0 else {}
