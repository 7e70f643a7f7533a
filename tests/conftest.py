import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data beside the checkout. CI requires it; elsewhere its tests are skipped."""
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        if os.environ.get("CANONID_REQUIRE_DATA"):
            pytest.fail(f"{folder} is missing")
        pytest.skip("needs the outside data sets")
    return folder


@pytest.fixture(scope="session")
def command():
    """The wheel's `canonid` command, as the start of an argument list."""
    return [sys.executable, "-m", "canonid"]
