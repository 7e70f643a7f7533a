import shlex
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "judge"


def test_the_walk_through(work, command):
    tools = work.folder / "bin"
    tools.mkdir()
    for name, program in [("canonid", command), ("python", [sys.executable])]:
        (tools / name).write_text(f'#!/bin/sh\nexec {shlex.join(program)} "$@"\n')
        (tools / name).chmod(0o700)
    env = {**work.env, "PATH": f"{tools}:{work.env['PATH']}"}
    done = subprocess.run(["sh", EXAMPLE / "walkthrough.sh"], env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "0 hits, 3 calls" in done.stderr
    assert "3 hits, 0 calls" in done.stderr
    assert "\nparity: 3 match" in done.stdout
    assert done.stdout.count("$.body.messages[0].content: value") == 3
    assert "NOT parity: 0 match, 3 differ in request" in done.stdout
