"""The Rust crate against serde_jcs and serde_json_canonicalizer with sha2: `python bench/rust_ids.py`."""

import json
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial

from harness import BINARY, STANDARD_SHAPES, print_table, summary
from shapes import REAL_SHAPES, WIDE_SHAPES, Records, standard

import canonid

HEADER = ["Shape", "Peer, ns", "SHA-256 alone, ns", "`content_id`, ns", "`content_id`", "`content_ids`"]


def measure(name: str, records: Records) -> dict[str, float]:
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
        file.flush()
        command = [BINARY.with_name("canonid-bench"), file.name, *(["structs"] if "structs" in name else [])]
        best = json.loads(subprocess.check_output(command))
    return {**best, "peer": min(best["serde_jcs"], best["canonicalizer"])}


def report(title: str, shapes: dict[str, Callable[[], Records]]) -> None:
    results = {name: measure(name, make()) for name, make in shapes.items()}
    rows = [
        [
            name,
            *(f"{best[column]:,.0f}" for column in ("peer", "floor", "one")),
            *(f"{best['peer'] / best[column]:.1f}x" for column in ("one", "batch")),
        ]
        for name, best in results.items()
    ]
    print_table(f"{title} ({canonid.BACKEND})", HEADER, rows)
    print(f"\n`content_id`: {summary(best['peer'] / best['one'] for best in results.values())}")


if __name__ == "__main__":
    report("Standard shapes", {shape: partial(standard, shape) for shape in STANDARD_SHAPES})
    report("Other inputs", {"qa as structs": partial(standard, "qa"), **REAL_SHAPES, **WIDE_SHAPES})
