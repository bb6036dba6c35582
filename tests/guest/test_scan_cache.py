# SPDX-License-Identifier: GPL-2.0
"""kmemleak --scan judges only the caches that --cache has chosen."""
import subprocess

import pytest

from support import harness, leaks
from support.kernel_scan import MODULES, count_by_site, unreachable

pytestmark = pytest.mark.guest


def test_a_scan_finds_the_lost_objects_of_one_cache():
    """The gate implies the scan."""
    try:
        run = harness.run("kmemleak", "--fail-on", "unreachable", "--cache", "kmalloc-256", "--",
                          "insmod", MODULES / "fates/fates.ko", status=23)
    finally:
        subprocess.run(["rmmod", "fates"], check=True)
    lost = count_by_site(unreachable(run.stdout))
    assert lost["lost_kmalloc"] >= 190 and not [site for site in lost if site.startswith("held_")]
    assert {leak.notes["cache"] for leak in leaks.parse(run.stdout)} == {
        "kmalloc-256, unreclaimable"}
