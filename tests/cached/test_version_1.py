"""Recordings from format version 1."""

import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PROGRAM = (HERE / "version_1_program.py").read_text()


@pytest.fixture(autouse=True)
def recordings(command, tmp_path, monkeypatch):
    pytest.importorskip("pydantic")
    monkeypatch.delenv("JUDGE_MODEL", raising=False)
    (tmp_path / "prompt.txt").write_text("Grade")
    imported = [*command, "calls", "import", "--store", "calls.db", HERE / "version_1.jsonl"]
    subprocess.run(imported, cwd=tmp_path, check=True, capture_output=True)


def test_they_still_hit_unless_the_function_may_have_read_a_file(script):
    assert script(PROGRAM) == "reads a file"
    assert script(PROGRAM.replace("sk-of-the-time", "sk-a-new-one")) == ""


def test_their_first_hit_gives_them_conditions(script):
    script(PROGRAM)
    assert script(PROGRAM.replace("z=1, y=2", "y=2, z=1").replace("str | int =", "int | str =")) == "plain\ntyped"
