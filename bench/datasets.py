"""The data set jobs beside their peers.

    cargo build --release && pip install . && python bench/datasets.py [dedup] [jobs] [tables] [calls] [memory]

Commands are timed as whole processes. The peers run inside this one, so their start-up is free. Every runner reads a
cached file and writes a new one.
"""

import hashlib
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb
import orjson
import polars
import pyarrow
from command import recipe
from files import canonid as run
from files import megabytes, scratch, standard_file, write_once
from harness import BINARY, STANDARD_SHAPES, peak_memory, print_table, race, summary
from shapes import standard

import canonid

Row = list[object]

ROUNDS = 3
KEYS = {"tiny": "user", "qa": "question", "chat": "messages", "multilingual": "id", "embedding": "id", "event": "trace"}
RATIOS = {"train": 80, "dev": 10, "test": 10}


def race_to_files(runners: dict[str, Callable[[Path], object]]) -> dict[str, float]:
    """Each run gets a new path, as overwriting a file would time the file system's flush."""
    best = dict.fromkeys(runners, float("inf"))
    for _ in range(ROUNDS):
        for name, runner in runners.items():
            out = scratch(f"out-{name}")
            for old in [*out.glob("*.jsonl")] if out.is_dir() else [out]:
                old.unlink(missing_ok=True)
            best[name] = min(best[name], race({name: lambda runner=runner, out=out: runner(out)}, 1)[name])
    return best


def orjson_dedup(path: Path, out: Path) -> None:
    seen: set[bytes] = set()
    loads, dumps, sha256, sort = orjson.loads, orjson.dumps, hashlib.sha256, orjson.OPT_SORT_KEYS
    with path.open("rb") as source, out.open("wb") as kept:
        for line in source:
            digest = sha256(dumps(loads(line), option=sort)).digest()
            if digest not in seen:
                seen.add(digest)
                kept.write(line)


def dedup() -> None:
    ratios = []

    def row(shape: str) -> Row:
        path = standard_file(shape)
        # These are the peers' fastest forms, which keep neither the rows' order nor their bytes.
        distinct = f"copy (select distinct * from read_ndjson('{path}')) to '{{}}' (format json)"
        times = race_to_files(
            {
                "canonid": lambda out: run("dedup", path, "-o", out),
                "DuckDB": lambda out: duckdb.sql(distinct.format(out)),
                "Polars": lambda out: polars.scan_ndjson(path).unique().sink_ndjson(out),
                "orjson": lambda out: orjson_dedup(path, out),
            }
        )
        assert scratch("out-canonid").read_bytes() == scratch("out-orjson").read_bytes()
        size, (ours, *peers) = path.stat().st_size, times.values()
        ratios.append(min(peers) / ours)
        return [shape, megabytes(size), *(megabytes(size / time) for time in times.values()), f"{ratios[-1]:.1f}x"]

    header = ["Shape", "MB", "canonid dedup, MB/s", "DuckDB", "Polars", "orjson loop", "Ratio to the fastest"]
    print_table("`canonid dedup`", header, map(row, STANDARD_SHAPES))
    print(f"\n{summary(ratios)}")


def revised(path: Path) -> Iterator[bytes]:
    """Of every 20 rows, one is removed and one gains a field."""
    with path.open("rb") as file:
        for number, line in enumerate(file):
            if number % 20:
                yield b'{"checked": true, ' + line[1:] if number % 20 == 10 else line


def jobs() -> None:
    ratios = ",".join(f"{name}={ratio}" for name, ratio in RATIOS.items())

    def row(shape: str, flags: list[str]) -> Row:
        old, other = standard_file(shape), standard_file(shape, seed=1)
        new = write_once(f"{shape}-revised.jsonl", revised(old))
        times = race_to_files(
            {
                "dedup": lambda out: run("dedup", old, "-o", out, *flags),
                "split": lambda out: run("split", old, "--ratios", ratios, "--out-dir", out, *flags),
                "overlap": lambda out: run("overlap", old, other, *flags, output=out),
                "diff": lambda out: run("diff", old, new, *flags, output=out),
            }
        )
        inputs = [[old], [old], [old, other], [old, new]]
        sizes = (sum(path.stat().st_size for path in paths) for paths in inputs)
        base, *speeds = (size / time for size, time in zip(sizes, times.values(), strict=True))
        return [shape, flags[-1] if flags else "whole row", megabytes(base), *(f"{s / base:.2f}" for s in speeds)]

    rows = (row(shape, flags) for shape in STANDARD_SHAPES for flags in ([], ["--key", KEYS[shape]]))
    header = ["Shape", "Key", "dedup, MB/s", "split", "overlap", "diff"]
    print_table("The other jobs' bytes per second, as a share of `dedup`'s", header, rows)


def tables() -> None:
    ratios = []

    def row(shape: str) -> Row:
        records = standard(shape)
        if shape == "event":
            # An Arrow column has one type, and this shape's attributes have several.
            spans = [[{k: str(v) for k, v in span.items()} for span in record["spans"]] for record in records]
            records = [{"trace": record["trace"], "spans": s} for record, s in zip(records, spans, strict=True)]
        table = pyarrow.Table.from_pylist(records)
        assert canonid.row_ids(table).to_pylist() == [recipe(record) for record in table.to_pylist()]
        runners = {
            "ids": lambda: canonid.row_ids(table),
            "splits": lambda: canonid.row_splits(table, ratios=RATIOS),
            "recipe": lambda: [recipe(record) for record in table.to_pylist()],
        }
        times = race(runners, ROUNDS)
        ratios.append(times["recipe"] / times["ids"])
        return [shape, *(f"{len(table) / time:,.0f}" for time in times.values()), f"{ratios[-1]:.0f}x"]

    header = ["Shape", "row_ids, rows/s", "row_splits", "to_pylist, json, hashlib", "Ratio"]
    print_table("Arrow tables", header, map(row, STANDARD_SHAPES))
    print(f"\n{summary(ratios)}")


def calls() -> None:
    def digest(value: object) -> bytes:
        return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).digest()

    def plain_dedup(records: list[dict[str, object]], key: str | None) -> list[object]:
        firsts: dict[bytes, object] = {}
        for record in records:
            firsts.setdefault(digest(record[key] if key else record), record)
        return list(firsts.values())

    def plain_split(key: object) -> str:
        position = int.from_bytes(digest(["split-v1", "v1", key])[:4], "big") / 2**32
        return "train" if position < 0.8 else "dev" if position < 0.9 else "test"

    def row(shape: str) -> Row:
        records, key = standard(shape), KEYS[shape]
        pairs = [
            (lambda: list(canonid.dedup(records)), lambda: plain_dedup(records, None)),
            (lambda: list(canonid.dedup(records, key)), lambda: plain_dedup(records, key)),
            (
                lambda: [canonid.assign_split(record[key], ratios=RATIOS) for record in records],
                lambda: [plain_split(record[key]) for record in records],
            ),
        ]
        assert all(ours() == theirs() for ours, theirs in pairs)
        times = [race({"ours": ours, "theirs": theirs}, ROUNDS) for ours, theirs in pairs]
        return [shape, *(f"{time['theirs'] / time['ours']:.1f}x" for time in times)]

    header = ["Shape", "dedup", "dedup with a key", "assign_split"]
    print_table("Python calls, as a ratio to a loop on orjson and hashlib", header, map(row, STANDARD_SHAPES))


def memory() -> None:
    def row(count: int) -> Row:
        path = write_once(f"distinct-{count}.jsonl", (json.dumps({"n": n}).encode() + b"\n" for n in range(count)))
        cases = [[], ["--key", "n", "--dropped", scratch("dropped.jsonl")]]
        peaks = [peak_memory([BINARY, "dedup", path, *flags]) for flags in cases]
        speed = count / race({"dedup": lambda: run("dedup", path)}, ROUNDS)["dedup"]
        return [f"{count:,}", f"{speed:,.0f}", *(f"{peak / count:.0f}" for peak in peaks)]

    header = ["Distinct rows", "Rows/s", "Bytes per row", "With --key and --dropped"]
    print_table("`canonid dedup`, the whole process's peak memory", header, map(row, (10**6, 10**7)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (dedup, jobs, tables, calls, memory)}
    for name in sys.argv[1:] or parts:
        parts[name]()
