"""Writes a starting corpus for each target under corpus/: `python fuzz/seed.py`."""

import json
from pathlib import Path

HERE = Path(__file__).resolve().parent
TEXTS = [vector["json"] for vector in json.loads((HERE.parent / "spec/vectors.json").read_text())]
# Long enough for the scanner's runs of numbers, its decoding of escapes and its memory of key orders.
LONG_VALUES = [
    [index / 7 - 1 for index in range(24)],
    [index**3 - 100 for index in range(40)],
    "é東😀\n" * 12,
    [{f"a_shared_start_{index * 5 % 7}": index for index in range(7)}] * 3,
]
PATHS = ["$", "a", "z.y[*].b", "[2]", '$["\\n"]', "[*][*]"]
# Long enough for the vector path, with what stops it: escapes, other scripts and marks.
SENTENCES = [
    'She said "2+2=4",\n\tand C:\\users\\new held_it: [OK]? ' * 2,
    r"A line\nand a \"quote\", a \\ and \u0001 and \ud800 in the inside of a JSON string",
    "Straße ﬁn… 東京タワー、ｶﾞ ไทย soft\u00adware cafe\u0301 \u1100\u1161 ﷺ 😀 and then a block of plain words",
]

SCHEMA = {
    "type": "object",
    "$defs": {"n": {"type": "integer", "minimum": 1, "maximum": 5}},
    "properties": {
        "b": {"type": "array", "items": {"$ref": "#/$defs/n"}, "minItems": 2},
        "a": {"anyOf": [{"enum": ["x"]}, {"type": "string", "format": "date", "minLength": 3}]},
    },
    "required": ["a", "b"],
}
CHAT = {"model": "m", "messages": [{"role": "user", "content": "sk-0123456789abcdef"}], "temperature": 0, "n": 2}
BODIES = {
    "v1/chat/completions": {**CHAT, "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}},
    "v1/messages": {**CHAT, "stream": True, "tools": [{"name": "t", "input_schema": SCHEMA, "authorization": "k"}]},
    "v1/responses": {"model": "m", "input": "q", "text": {"format": {"type": "json_schema", "schema": SCHEMA}}},
    "v1/embeddings?key=k&api-version=1": {"input": ["a", "b"], "dimensions": 8, "encoding_format": "base64"},
}
HEAD = "authorization: Bearer sk-0123456789abcdef\nx-route: a\nignore: messages[*].role"
UPLOAD = (
    "v1/files\ncontent-type: multipart/form-data; boundary=B\n\n"
    '--B\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\nbytes\r\n'
    '--B\r\nContent-Disposition: form-data; name="temperature"\r\n\r\n0\r\n--B--\r\n'
)

SEEDS = {
    "json_text": [*TEXTS, *map(json.dumps, LONG_VALUES)],
    "paths": [f"{path}\n{text}" for path in PATHS for text in TEXTS[:8]],
    "words": SENTENCES,
    "request_key": [UPLOAD, *(f"{target}\n{HEAD}\n\n{json.dumps(body)}" for target, body in BODIES.items())],
}

for target, seeds in SEEDS.items():
    folder = HERE / "corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number}").write_bytes(seed.encode())
