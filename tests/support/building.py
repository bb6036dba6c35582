# SPDX-License-Identifier: GPL-2.0
"""Runs the project's makefile."""
import functools
import os
import subprocess
import tarfile

from . import harness

# make cannot take a space in a file's name, and the checkout's path may have one.
BUILD = os.path.relpath(harness.BUILD, harness.ROOT)


def make(*words, folder=harness.ROOT):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    return subprocess.run(["make", "-s", f"-j{os.cpu_count()}", "-C", folder, f"BUILD={BUILD}",
                           *words], check=True, env=environment, stdout=subprocess.PIPE,
                          text=True).stdout


@functools.cache
def portable():
    """The folder that the portable archive unpacks to."""
    folder = harness.scratch_folder()
    with tarfile.open(harness.ROOT / make("portable").split()[-1]) as archive:
        archive.extractall(folder)
    [unpacked] = folder.iterdir()
    return unpacked
