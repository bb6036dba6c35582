# SPDX-License-Identifier: GPL-2.0
"""Runs each fuzz target briefly, with a fixed seed, starting from tests/fuzz/seeds/TARGET."""
import os
import subprocess
from pathlib import Path

import pytest

from support.harness import BUILD, TIMEOUT

pytestmark = pytest.mark.extended
HERE = Path(__file__).parent
TARGETS = sorted(source.stem for source in HERE.glob("*.c"))
SECONDS = os.environ.get("FUZZ_SECONDS")


@pytest.mark.parametrize("target", TARGETS)
def test_fuzzer_finds_nothing(target, work_folder):
    length = f"-max_total_time={SECONDS}" if SECONDS else "-runs=10000"
    command = [BUILD / "fuzz/tests/fuzz" / target, "-seed=1", "-timeout=25", length,
               f"-artifact_prefix={BUILD}/{target}-", work_folder, *HERE.glob(f"seeds/{target}")]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace",
                            timeout=TIMEOUT + int(SECONDS or 0))
    assert result.returncode == 0 and "DONE" in result.stderr, result.stderr[-6000:]
