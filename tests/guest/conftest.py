"""The tests in this folder load modules and change kernel settings, so they run only in a guest."""
import os
from pathlib import Path

import pytest


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.guest)
            item.add_marker(pytest.mark.skipif("LEAKY_KO" not in os.environ,
                                               reason="runs under make test-guest"))
