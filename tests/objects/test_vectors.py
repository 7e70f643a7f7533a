"""The tagged format against its golden vectors, and the outside corpus of hard cases."""

import json
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import golden
import pytest

from canonid import canonical_json, digest_of

# One vector a line, kept as text: parsing it would lose what is being checked.
LINES = (Path(__file__).parents[2] / "spec" / "object_vectors.json").read_text().splitlines()[1:-1]
VECTORS = {json.loads(name): text for name, text in (line.rstrip(",").split(": ", 1) for line in LINES)}


@pytest.mark.parametrize("name", VECTORS)
def test_vector(name):
    if name not in golden.VALUES and golden.MISSING:
        pytest.skip(f"needs one of {golden.MISSING}")
    assert canonical_json(golden.VALUES[name]) == VECTORS[name]
    assert digest_of(golden.VALUES[name]) == sha256(VECTORS[name].encode() + b"\x1f").hexdigest()


def test_every_value_has_a_vector():
    assert golden.VALUES.keys() <= VECTORS.keys()


def test_no_vector_can_be_forged_from_plain_json():
    for text in VECTORS.values():
        for _ in range(3):
            text, forged = canonical_json(json.loads(text)), text
            assert text != forged


def test_corpus(shared):
    score = shared / "objects" / "score.py"
    command = [sys.executable, "-B", score, "canonid:digest_of", "--canonical", "canonid:canonical_json"]
    headline, *findings = subprocess.check_output(command, text=True).splitlines()
    assert "'ok'" in headline
    assert [line for line in findings if not line.startswith("- skip:")] == []
