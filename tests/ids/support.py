import hashlib
import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
PROFILES = ("content", "digest", "rfc8785")


def recipe(value, profile="content"):
    """The text of the `json.dumps` recipe, with each lone surrogate escaped so that it can be encoded."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=profile == "digest", allow_nan=False)
    return re.sub("[\ud800-\udfff]", lambda match: f"\\u{ord(match[0]):04x}", text)


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def run_python(code, **variables):
    """Runs code in a new interpreter that has imported canonid, and returns what it printed."""
    paths = [str(TESTS), str(TESTS.parent / "spec"), os.environ.get("PYTHONPATH", "")]
    done = subprocess.run(
        [sys.executable, "-c", "import canonid\n" + textwrap.dedent(code)],
        env=os.environ | variables | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
