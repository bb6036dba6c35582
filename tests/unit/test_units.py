# SPDX-License-Identifier: GPL-2.0
"""Runs each C unit test, as built and under ASan and UBSan."""
import subprocess
from pathlib import Path

import pytest

from support.harness import BUILD, ROOT, TIMEOUT

UNITS = sorted(source.stem for source in Path(__file__).parent.glob("*.c"))


@pytest.mark.parametrize("build", [
    pytest.param(".", id="plain"), pytest.param("sanitized", marks=pytest.mark.extended)])
@pytest.mark.parametrize("unit", UNITS)
def test_unit(unit, build):
    result = subprocess.run([BUILD / build / "tests/unit" / unit], cwd=ROOT, timeout=TIMEOUT,
                            capture_output=True, text=True, errors="replace")
    assert result.returncode == 0 and "[  PASSED  ]" in result.stderr, result.stdout + result.stderr
