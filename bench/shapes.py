"""Benchmark inputs beyond the six standard shapes: real data, and seeded shapes of other kinds."""

import json
import random
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import SHARED, standard_records

Records = list[Any]

STANDARD_COUNTS = {
    "tiny": 200_000,
    "qa": 30_000,
    "chat": 5_000,
    "multilingual": 10_000,
    "embedding": 2_500,
    "event": 12_000,
}


def standard(shape: str, seed: int = 0) -> Records:
    """About 20 MB of a standard shape."""
    return list(standard_records(shape, STANDARD_COUNTS[shape], seed))


def real(pattern: str) -> Callable[[], Records]:
    def load() -> Records:
        paths = sorted((SHARED / "data").glob(pattern))
        if pattern.endswith(".json"):
            return [json.loads(path.read_bytes()) for path in paths]
        return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]

    return load


def source_code() -> Records:
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    texts = [(path.name, path.read_text(encoding="utf-8")) for path in paths]
    return [
        {"path": name, "offset": start, "content": text[start : start + 3000]}
        for name, text in texts
        for start in range(0, len(text), 1000)
    ]


def token_ids() -> Records:
    rng = random.Random("tokens")
    lengths = [rng.randint(64, 1024) for _ in range(4_000)]
    return [{"input_ids": [int(100_000 ** rng.random()) for _ in range(n)], "attention_mask": [1] * n} for n in lengths]


def cjk() -> Records:
    rng = random.Random("cjk")
    alphabet = [chr(0x4E00 + 7 * i) for i in range(2500)] + list("，。、「」123 \n") * 25
    return [{"text": "".join(rng.choices(alphabet, k=rng.randint(100, 900))), "id": i} for i in range(10_000)]


def many_key_sets() -> Records:
    rng = random.Random("keys")
    names = [f"{rng.choice(['user', 'http', 'feature', 'x'])}_{rng.getrandbits(20):x}" for _ in range(500)]
    key_sets = [rng.sample(names, rng.randint(4, 24)) for _ in range(10_000)]
    return [{key: rng.randrange(1000) for key in rng.choice(key_sets)} for _ in range(50_000)]


def million_keys() -> Records:
    rng = random.Random("million")
    return [{f"key_{rng.getrandbits(56):x}": i for i in range(1_000_000)}]


def deep() -> Records:
    rng = random.Random("deep")

    def record() -> Any:
        value: Any = "leaf " * rng.randint(1, 2000)
        for level in range(100):
            value = {"z": rng.randrange(1000), "next": value, "a": f"level {level}"}
        return value

    return [record() for _ in range(1_500)]


REAL_SHAPES: dict[str, Callable[[], Records]] = {
    "GSM8K": real("gsm8k/*.jsonl"),
    "XCOPA": real("xcopa/*.jsonl"),
    "chat training": real("chat/*.jsonl"),
    "MT-Bench": real("mtbench/*.jsonl"),
    "canada.json": real("documents/canada.json"),
    "citm_catalog.json": real("documents/citm_catalog.json"),
}

WIDE_SHAPES: dict[str, Callable[[], Records]] = {
    "source code": source_code,
    "token IDs": token_ids,
    "CJK": cjk,
    "10,000 key sets": many_key_sets,
    "a million keys": million_keys,
    "100 levels": deep,
}
