# SPDX-License-Identifier: GPL-2.0
"""The C libraries and allocators of several Debian releases, unpacked under the build folder."""
import functools
import os
import shutil
import subprocess
from dataclasses import dataclass

import pytest

from . import harness

TRIPLET = f"{os.uname().machine}-linux-gnu"


@dataclass(frozen=True)
class Release:
    suite: str

    @property
    @functools.cache
    def root(self):
        folder = harness.BUILD / "releases" / self.suite
        harness.need(shutil.which("apt-get"), "apt-get")
        subprocess.run([harness.ROOT / "tests/support/unpack-release", self.suite, folder],
                       check=True)
        # The path of the build folder may have characters that a search path cannot.
        link = harness.scratch_folder() / self.suite
        link.symlink_to(folder.resolve() / "root")
        return link

    def library(self, pattern):
        """The path of a library; or None."""
        return next((path for top in ("lib", "usr/lib")
                     for path in sorted((self.root / top / TRIPLET).glob(pattern))), None)

    def flags(self, allocator="glibc"):
        """The compiler's flags for a C program that runs on this release's libraries."""
        libraries = [self.root / top / TRIPLET for top in ("lib", "usr/lib")]
        linked = [] if allocator == "glibc" else [self.library(f"lib{allocator}.so.?")]
        return (f"--sysroot={self.root}", f"-B{libraries[1]}",
                *(f"-L{folder}" for folder in libraries),
                f"-Wl,--dynamic-linker={self.library('ld-linux*')},--disable-new-dtags",
                *(f"-Wl,-rpath,{folder}" for folder in libraries), "-Wl,--no-as-needed", *linked)

    def workload(self, source, *flags, allocator="glibc"):
        return harness.workload(source, *flags, *self.flags(allocator))


# Debian 11, 12 and 13, and what will follow them.
RELEASES = [Release(suite) for suite in ("bullseye", "bookworm", "trixie", "testing")]
BULLSEYE, BOOKWORM, TRIXIE, TESTING = RELEASES

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.suite)
