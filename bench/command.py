"""`canonid id` beside its peers and its floors.

    cargo build --release && python bench/command.py [standard] [real] [wide] [document] [formats] [growth]

Ours is timed as a whole process. The peers run inside this one, so their start-up is free. Every runner reads a
cached file and writes its IDs to /dev/null. Set CANONID_BACKEND=avx2 to turn AVX-512 off.
"""

import csv
import gzip
import hashlib
import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import duckdb
import orjson
import pyarrow
import pyarrow.parquet
import zstandard
from files import canonid, lines, megabytes, repeated, scratch, standard_file, write_once
from harness import BINARY, STANDARD_SHAPES, peak_memory, print_table, race, summary
from shapes import REAL_SHAPES, WIDE_SHAPES

Runners = dict[str, Callable[[], object]]
Row = list[object]

ROUNDS = 3
HEADER = ["Input", "MB", "canonid id, MB/s", "Fastest peer", "MB/s", "Ratio", "Floor", "MB/s"]


def recipe(record: Any) -> str:
    text = json.dumps(record, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode()).hexdigest()


def orjson_loop(records: Iterable[Any]) -> None:
    dumps, sha256, sort = orjson.dumps, hashlib.sha256, orjson.OPT_SORT_KEYS
    with open(os.devnull, "w") as out:
        for record in records:
            out.write(sha256(dumps(record, option=sort)).hexdigest() + "\n")


def duckdb_ids(text: str, source: str) -> None:
    duckdb.sql(f"copy (select sha256({text}) from {source}) to '{os.devnull}' (header false, use_tmp_file false)")


def jsonl_peers(path: Path, opener: Callable[[], IO[bytes]] | None = None, longest: int = 0) -> Runners:
    def loop() -> None:
        with opener() if opener else path.open("rb") as file:
            orjson_loop(map(orjson.loads, file))

    # A larger limit than the default slows DuckDB down, so it gets one only where it needs it.
    limit = f", maximum_object_size={longest + 1}" if longest > 2**24 else ""
    source = f"read_ndjson_objects('{path}'{limit})"
    return {"DuckDB": lambda: duckdb_ids("json_normalize(json)", source), "orjson": loop}


def hash_floor(*arguments: object) -> Runners:
    canonid("canon", *arguments, output=scratch("canonical"))
    text = scratch("canonical").read_bytes()
    return {"SHA-256": lambda: hashlib.sha256(text)}


def check(path: Path, records: Iterable[Any], *flags: str) -> None:
    """Compares a sample of our IDs with the json.dumps recipe."""
    canonid("id", path, *flags, output=scratch("ids"))
    with scratch("ids").open() as ids:
        compared = [(recipe(record), next(ids).strip()) for _, record in zip(range(2000), records, strict=False)]
    assert compared and all(expected == found for expected, found in compared), path


def measure(name: str, size: int, arguments: list[object], peers: Runners, floor: Runners, rounds: int = ROUNDS) -> Row:
    times = race({"ours": lambda: canonid("id", *arguments), **peers, **floor}, rounds)
    peer, [floor_name] = min(peers, key=times.__getitem__), floor
    ours, theirs, least = (megabytes(size / times[runner]) for runner in ("ours", peer, floor_name))
    return [name, megabytes(size), ours, peer, theirs, times[peer] / times["ours"], floor_name, least]


def measure_jsonl(name: str, path: Path, rounds: int = ROUNDS) -> Row:
    with path.open("rb") as file:
        longest = max(map(len, file))
        file.seek(0)
        check(path, map(json.loads, file))
    return measure(name, path.stat().st_size, [path], jsonl_peers(path, longest=longest), hash_floor(path), rounds)


def table(title: str, rows: Iterable[Row]) -> None:
    ratios = []

    def shown(row: Row) -> Row:
        ratios.append(row[5])
        return [*row[:5], f"{row[5]:.1f}x", *row[6:]]

    print_table(title, HEADER, map(shown, rows))
    print(f"\n{summary(ratios)}")


def shape_file(name: str, make: Callable[[], list[Any]], ensure_ascii: bool = True) -> Path:
    def pieces() -> Iterator[bytes]:
        yield from lines(make(), ensure_ascii)

    return write_once("".join(filter(str.isalnum, name)) + ".jsonl", pieces())


def about_60_megabytes(path: Path) -> Path:
    return repeated(path, max(1, round(60e6 / path.stat().st_size)))


def standard() -> None:
    table("`canonid id`, standard shapes", (measure_jsonl(shape, standard_file(shape)) for shape in STANDARD_SHAPES))


def real() -> None:
    paths = {name: about_60_megabytes(shape_file(name, make, ensure_ascii=False)) for name, make in REAL_SHAPES.items()}
    table("`canonid id`, real data, repeated", (measure_jsonl(name, path) for name, path in paths.items()))


def wide_files() -> dict[str, Path]:
    paths = {name: shape_file(name, make) for name, make in WIDE_SHAPES.items() if name != "CJK"}
    paths["CJK, escaped"] = shape_file("CJK escaped", WIDE_SHAPES["CJK"])
    paths["CJK, raw"] = shape_file("CJK raw", WIDE_SHAPES["CJK"], ensure_ascii=False)
    return paths


def wide() -> None:
    rows = (measure_jsonl(name, about_60_megabytes(path)) for name, path in wide_files().items())
    table("`canonid id`, other kinds of data", rows)


def as_array(path: Path, times: int = 1) -> Iterator[bytes]:
    rows = path.read_bytes().rstrip().replace(b"\n", b", ")
    yield b"[" + b", ".join([rows] * times) + b"]"


def document() -> None:
    def pieces() -> Iterator[bytes]:
        source = standard_file("chat")
        yield from (b'{"version": 1, "rows": ', *as_array(source, round(500e6 / source.stat().st_size)), b"}\n")

    path = write_once("document.json", pieces())
    table("`canonid id`, one large document", [measure_jsonl("one document", path, rounds=2)])
    print(f"peak memory: {megabytes(peak_memory([BINARY, 'id', path]))} MB")


def format_rows() -> Iterator[Row]:
    source = standard_file("qa")
    text = source.read_bytes()
    records = [json.loads(line) for line in text.splitlines()]

    def drain(opener: Callable[[], IO[bytes]]) -> None:
        with opener() as file:
            while file.read(1 << 18):
                pass

    for name, suffix, pack in [
        ("gzip", "gz", lambda data: gzip.compress(data, 6)),
        ("zstd", "zst", zstandard.compress),
    ]:
        path = write_once(f"qa.jsonl.{suffix}", map(pack, [text]))

        def opener(path: Path = path, name: str = name) -> IO[bytes]:
            return io.BufferedReader(pyarrow.CompressedInputStream(path, name))

        check(path, records)
        floor = {"decompression": lambda opener=opener: drain(opener)}
        yield measure(f"JSONL, {name}", len(text), [path], jsonl_peers(path, opener), floor)

    array = write_once("qa.json", as_array(source))
    check(array, records, "--rows")
    peers = {
        "DuckDB": lambda: duckdb_ids("json_normalize(json)", f"read_json_objects('{array}', format='array')"),
        "orjson": lambda: orjson_loop(orjson.loads(array.read_bytes())),
    }
    yield measure("JSON array", len(text), [array, "--rows"], peers, hash_floor(source))

    for shape in ("qa", "tiny"):
        rows = map(json.loads, standard_file(shape).read_bytes().splitlines())
        cells = [{name: str(value) for name, value in row.items()} for row in rows]
        sheet = scratch(f"{shape}.csv")
        with sheet.open("w", newline="") as file:
            writer = csv.DictWriter(file, sorted(cells[0]))
            writer.writeheader()
            writer.writerows(cells)
        check(sheet, cells)
        peers = {
            "DuckDB": lambda sheet=sheet: duckdb_ids("to_json(t)", f"read_csv('{sheet}', all_varchar=true) t"),
            "orjson": lambda sheet=sheet: orjson_loop(csv.DictReader(sheet.open(newline=""))),
        }
        yield measure(f"CSV, {shape}", sheet.stat().st_size, [sheet], peers, hash_floor(sheet))

    parquet = scratch("qa.parquet")
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), parquet, row_group_size=20_000)
    check(parquet, records)
    peers = {
        "DuckDB": lambda: duckdb_ids("json_normalize(to_json(t))", f"'{parquet}' t"),
        "orjson": lambda: orjson_loop(pyarrow.parquet.read_table(parquet).to_pylist()),
    }
    floor = {"decoding": lambda: pyarrow.parquet.read_table(parquet, use_threads=False)}
    yield measure("Parquet (MB as JSONL)", len(text), [parquet], peers, floor)


def formats() -> None:
    table("`canonid id`, other formats", format_rows())


def growth() -> None:
    def row(name: str, small: Path, large: Path) -> Row:
        times = race({str(path): lambda path=path: canonid("id", path) for path in (small, large)}, ROUNDS)
        cells: Row = [name]
        for path in (small, large):
            size, peak = path.stat().st_size, peak_memory([BINARY, "id", path])
            cells += [megabytes(size), megabytes(size / times[str(path)]), megabytes(peak)]
        return cells

    def keys(count: int) -> Path:
        members = (b'"key_%x": %d, ' % (n * 0x9E3779B97F4A7C15 % 2**56, n) for n in range(count))
        return write_once(f"keys-{count}.json", (piece for part in ([b"{"], members, [b'"": 0}']) for piece in part))

    def array(times: int) -> Path:
        return write_once(f"array-{times}.json", as_array(shape_file("token IDs", WIDE_SHAPES["token IDs"]), times))

    cases = [(shape, standard_file(shape), repeated(standard_file(shape), 10)) for shape in ("tiny", "qa")]
    cases += [("one object's keys", keys(10**6), keys(10**7)), ("one array", array(2), array(20))]
    header = ["Input", "MB", "MB/s", "Peak MB", "Ten times: MB", "MB/s", "Peak MB"]
    print_table("`canonid id`, growth", header, (row(*case) for case in cases))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (standard, real, wide, document, formats, growth)}
    for name in sys.argv[1:] or parts:
        parts[name]()
