# SPDX-License-Identifier: GPL-2.0
"""The examples of the README and the manual page that need a scan of the kernel, or kprobes."""
import pytest

from support import manual

pytestmark = pytest.mark.guest
EXAMPLES = [example for example in manual.blocks(manual.README, "console")
            + manual.blocks(manual.MANUAL_PAGE, "") if manual.needs_guest(example)]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.split("\n")[0])
def test_a_clean_driver_passes(example):
    manual.run(example, manual.install("modprobe dummy && rmmod dummy"))
