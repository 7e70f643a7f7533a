import shlex
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def walk_through(work, example):
    tools = work.folder / "bin"
    tools.mkdir()
    for name, program in [("canonid", work.command), ("python", [sys.executable])]:
        (tools / name).write_text(f'#!/bin/sh\nexec {shlex.join(program)} "$@"\n')
        (tools / name).chmod(0o700)
    env = {**work.env, "PATH": f"{tools}:{work.env['PATH']}"}
    script = EXAMPLES / example / "walkthrough.sh"
    done = subprocess.run(["sh", script], env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_the_judge(work):
    done = walk_through(work, "judge")
    assert "0 hits, 3 calls" in done.stderr
    assert "3 hits, 0 calls" in done.stderr
    assert "\nparity: 3 match" in done.stdout
    assert done.stdout.count("$.body.messages[0].content: value") == 3
    assert "NOT parity: 0 match, 3 differ in request" in done.stdout


def test_the_shadow(work):
    done = walk_through(work, "shadow")
    assert "(withheld)\n  $.body.amount: value 80 -> 50" in done.stdout
    assert done.stdout.count("1 x /tickets/") == 4
