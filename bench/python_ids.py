"""`content_id` and `content_ids` against orjson and msgspec with hashlib: `python bench/python_ids.py [SHAPE...]`."""

import json
import sys
from collections.abc import Callable
from functools import partial
from hashlib import sha256

import msgspec
import orjson
from harness import STANDARD_SHAPES, print_table, race, summary
from shapes import REAL_SHAPES, WIDE_SHAPES, Records, standard

import canonid

HEADER = ["Shape", "Bytes", "Peer, ns", "SHA-256 alone, ns", "`content_id`", "`content_ids`", "`content_id_json`"]


def measure(records: Records) -> tuple[int, float, float, list[float]]:
    recipe = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    texts = [recipe.encode(record).encode() for record in records]
    lines = [json.dumps(record) for record in records]
    content_id, content_id_json = canonid.content_id, canonid.content_id_json
    expected = [sha256(text).hexdigest() for text in texts]
    assert expected == canonid.content_ids(records) == list(map(content_id, records))
    assert expected == list(map(content_id_json, lines))

    dumps, loads, in_order = orjson.dumps, orjson.loads, orjson.OPT_SORT_KEYS
    encode = msgspec.json.Encoder(order="sorted").encode
    best = race(
        {
            "orjson": lambda: [sha256(dumps(record, option=in_order)).hexdigest() for record in records],
            "msgspec": lambda: [sha256(encode(record)).hexdigest() for record in records],
            "parse": lambda: [sha256(dumps(loads(line), option=in_order)).hexdigest() for line in lines],
            "floor": partial(sha256, b"".join(texts)),
            "one": lambda: [content_id(record) for record in records],
            "batch": lambda: canonid.content_ids(records),
            "text": lambda: [content_id_json(line) for line in lines],
        }
    )
    peer, count = min(best["orjson"], best["msgspec"]), len(records)
    ratios = [peer / best["one"], peer / best["batch"], best["parse"] / best["text"]]
    return sum(map(len, texts)) // count, peer / count * 1e9, best["floor"] / count * 1e9, ratios


def report(title: str, shapes: dict[str, Callable[[], Records]]) -> None:
    results = {name: measure(make()) for name, make in shapes.items() if name in sys.argv[1:] or not sys.argv[1:]}
    if not results:
        return
    rows = [
        [name, f"{size:,}", f"{peer:,.0f}", f"{floor:,.0f}", *(f"{ratio:.2f}x" for ratio in ratios)]
        for name, (size, peer, floor, ratios) in results.items()
    ]
    print_table(f"{title} ({canonid.BACKEND})", HEADER, rows)
    for name, ratios in zip(HEADER[4:], zip(*(result[3] for result in results.values()), strict=True), strict=True):
        print(f"\n{name}: {summary(ratios)}")


if __name__ == "__main__":
    report("Standard shapes", {shape: partial(standard, shape) for shape in STANDARD_SHAPES})
    report("Real data", REAL_SHAPES)
    report("Other shapes", WIDE_SHAPES)
