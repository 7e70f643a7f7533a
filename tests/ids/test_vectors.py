"""Fixed answers, through every way in."""

import hashlib
import json
import subprocess

import generate
import pytest
import reference

import canonid

from .support import PROFILES, recipe, sha256

VECTORS = json.loads(generate.VECTORS.read_text())
GSM8K_CHECKSUM = "cd4cafbe7a031ad712314719bb3b4506385e61a424a38987516f5602dc243650"

each_profile = pytest.mark.parametrize("profile", PROFILES)


def test_the_vectors_are_those_that_the_reference_generates():
    assert generate.VECTORS.read_text() == generate.render(), "run python spec/generate.py"


@each_profile
@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["name"])
def test_as_text_and_as_a_value(vector, profile):
    source, expected = vector["json"], vector[profile]
    for text in (source, source.encode(), bytearray(source.encode())):
        if expected is None:
            with pytest.raises(ValueError, match=r"line \d+, column \d+"):
                canonid.content_id_json(text, profile=profile)
        else:
            assert canonid.content_id_json(text, profile=profile) == expected["id"]
    if expected is None:
        return
    value = reference.parse(source, profile)
    assert canonid.content_json(value, profile=profile) == expected["text"]
    assert canonid.content_id(value, profile=profile) == expected["id"]
    if profile == "digest":
        assert (canonid.canonical_json(value), canonid.digest_of(value)) == (expected["text"], expected["id"])


@each_profile
def test_as_a_batch(profile):
    accepted = [vector for vector in VECTORS if vector[profile]]
    values = [reference.parse(vector["json"], profile) for vector in accepted] * 300
    expected = [vector[profile]["id"] for vector in accepted] * 300
    for batch in (values, tuple(values), iter(values)):
        assert canonid.content_ids(batch, profile=profile) == expected


@each_profile
def test_through_the_command(profile, command, tmp_path):
    accepted = [vector for vector in VECTORS if vector[profile]]
    files = [tmp_path / f"{number}.jsonl" for number in range(len(accepted))]
    for file, vector in zip(files, accepted, strict=True):
        file.write_bytes(vector["json"].encode())
    for job, field in (("id", "id"), ("canon", "text")):
        output = subprocess.check_output([*command, job, "--profile", profile, *files]).decode()
        assert output.split("\n") == [*(vector[profile][field] for vector in accepted), ""]


@pytest.mark.parametrize("vector", [v for v in VECTORS if v["content"] is None], ids=lambda vector: vector["name"])
def test_the_command_refuses_with_file_and_line(vector, command, tmp_path):
    (tmp_path / "bad.jsonl").write_text(f"0\n{vector['json']}\n")
    done = subprocess.run([*command, "id", "bad.jsonl"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert "bad.jsonl: line 2" in done.stderr


def test_the_contracts_examples():
    assert canonid.content_id([1.0, 0.00001, 1e16, -0.0, 2**64]).startswith("4bd15d1ed773884dfe6e09291c704c99")
    assert canonid.digest_of({"b": 1, "a": "é"}).startswith("9a793dfc01c29b48c5bfa31e63949c4d")
    assert canonid.digest_of("a", "b") == sha256('"a"\x1f"b"\x1f') != canonid.digest_of(["a", "b"])
    assert canonid.digest_of() == sha256("")


def test_known_pitfalls(command):
    keys = {"\U0001f600": 1, "\uffff": 2}
    assert canonid.content_json(keys) == '{"\uffff":2,"\U0001f600":1}'
    assert canonid.content_json(keys, profile="rfc8785") == '{"\U0001f600":1,"\uffff":2}'
    assert canonid.content_id_json("[1.0,0.00001,1e16,-0.0,-0,1E2]") == sha256("[1.0,1e-05,1e+16,-0.0,0,100.0]")
    assert canonid.content_id_json("9007199254740992") != canonid.content_id_json("9007199254740993")
    rows = [r'"\ud83d"', r'"\ude00"', '"after"']
    output = subprocess.check_output([*command, "id"], input="\n".join(rows), text=True)
    assert output.split() == canonid.content_ids(map(json.loads, rows)) == list(map(sha256, rows))


def test_gsm8k(shared, command):
    file = shared / "data/gsm8k/train.jsonl"
    output = subprocess.check_output([*command, "id", file])
    assert hashlib.sha256(output).hexdigest() == GSM8K_CHECKSUM
    assert canonid.content_ids(list(map(json.loads, file.read_bytes().splitlines()))) == output.decode().split()


def test_real_text_in_many_scripts(shared):
    lines = [line for file in (shared / "data/xcopa").glob("*.jsonl") for line in file.read_bytes().splitlines()]
    rows = list(map(json.loads, lines))
    assert len(rows) > 1000
    assert canonid.content_ids(rows) == list(map(canonid.content_id_json, lines)) == [sha256(recipe(r)) for r in rows]


def test_json_test_suite(shared):
    files = list((shared / "data/JSONTestSuite/test_parsing").iterdir())
    assert len(files) > 300
    for file in files:
        try:
            found = canonid.content_id_json(file.read_bytes())
        except ValueError:
            assert not file.name.startswith("y_") or "duplicated_key" in file.name, file.name
        else:
            assert not file.name.startswith("n_") and "duplicated_key" not in file.name, file.name
            assert found == sha256(recipe(json.loads(file.read_bytes()))), file.name
