"""The data set jobs on shards of real text, beside their peers and their floors.

    cargo build --release && python bench/shards.py [ids] [parquet] [gzip] [jsonl]

The text is that of some Debian packages, which the first run fetches with `apt-get download`. The command is timed as a
whole process, and the peers inside this one. A floor is the time that other libraries need just to decode, hash and
encode the same text on all cores, or that `cat` needs for plain text.
"""

import gzip
import hashlib
import os
import random
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import polars
import pyarrow
import pyarrow.parquet
from files import canonid as run
from files import lines, megabytes, scratch
from harness import print_table, race

PACKAGES = ["dict-gcide", "dict-wn", "dict-foldoc", "linux-doc-6.1", "perl-doc", "python3.11-doc"]
SHARDS = 8
ROUNDS = 5
BLOCK_BYTES = 1 << 20

Row = list[object]
Runners = dict[str, Callable[[Path], object]]


def documents() -> Iterator[tuple[str, str]]:
    """The name and text of each dictionary and manual page."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["apt-get", "download", "-qq", *PACKAGES], cwd=folder, check=True)
        for package in sorted(Path(folder).glob("*.deb")):
            with (
                subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as unpack,
                tarfile.open(fileobj=unpack.stdout, mode="r|") as archive,
            ):
                for member in archive:
                    if member.isfile() and member.name.endswith((".dict.dz", ".rst.gz", ".rst.txt", ".pod")):
                        data = archive.extractfile(member).read()
                        text = gzip.decompress(data) if member.name.endswith("z") else data
                        yield member.name, text.decode(errors="replace")


def records() -> list[dict[str, object]]:
    """Passages of about 2 kB, shuffled, and a tenth of them twice."""
    rng, rows = random.Random(0), []
    for name, text in documents():
        start = 0
        while start < len(text):
            end = text.find("\n", start + int(rng.expovariate(1 / 2000))) + 1 or len(text)
            rows.append({"id": len(rows), "source": name, "text": text[start:end]})
            start = end
    rows += rng.sample(rows, len(rows) // 10)
    rng.shuffle(rows)
    return rows


def shards(suffix: str) -> Path:
    """A pattern for the shards in one format."""
    folder = scratch("shards")
    if not folder.exists():
        partial, rows = Path(tempfile.mkdtemp(dir=folder.parent)), records()
        for shard in range(SHARDS):
            table, text = pyarrow.Table.from_pylist(rows[shard::SHARDS]), b"".join(lines(rows[shard::SHARDS], False))
            for codec in ("snappy", "zstd"):
                pyarrow.parquet.write_table(table, partial / f"{shard}.{codec}.parquet", compression=codec)
            (partial / f"{shard}.jsonl").write_bytes(text)
            (partial / f"{shard}.jsonl.gz").write_bytes(gzip.compress(text, 6))
        partial.rename(folder)
    return folder / f"*.{suffix}"


def files(pattern: Path) -> list[Path]:
    return sorted(pattern.parent.glob(pattern.name))


def text_blocks() -> list[bytes]:
    table = pyarrow.parquet.read_table(files(shards("snappy.parquet")), columns=["text"])
    text = "".join(table["text"].to_pylist()).encode()
    return [text[start : start + BLOCK_BYTES] for start in range(0, len(text), BLOCK_BYTES)]


def on_all_cores(work: Callable[[bytes], object], blocks: Sequence[bytes]) -> None:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda block: bool(work(block)), blocks))


def codec_floor(codec: str, compresses: bool) -> Callable[[Path], None]:
    packer = pyarrow.Codec(codec)
    blocks = [packer.compress(block) for block in text_blocks()[:-1]]

    def work(block: bytes) -> object:
        text = packer.decompress(block, BLOCK_BYTES)
        return hashlib.sha256(text), compresses and packer.compress(text)

    return lambda _: on_all_cores(work, blocks)


def measure(job: str, pattern: Path, name: str, runners: Runners) -> Row:
    """Each run writes a new file, as overwriting one would time the file system's flush."""
    best = dict.fromkeys(runners, float("inf"))
    for _ in range(ROUNDS):
        for who, runner in runners.items():
            (out := scratch(f"{who}-{name}")).unlink(missing_ok=True)
            best[who] = min(best[who], race({who: lambda runner=runner, out=out: runner(out)}, 1)[who])
    times = [f"{1000 * best[who]:,.0f}" if who in best else "" for who in ("canonid", "DuckDB", "Polars", "floor")]
    fastest = min(best[who] for who in ("DuckDB", "Polars") if who in best)
    return [
        job,
        megabytes(sum(path.stat().st_size for path in files(pattern))),
        *times,
        f"{fastest / best['canonid']:.1f}x",
    ]


def check_rows(name: str) -> None:
    counts = {
        duckdb.sql(f"select count(*) from '{scratch(f'{who}-{name}')}'").fetchall()[0]
        for who in ("canonid", "DuckDB", "Polars")
    }
    assert len(counts) == 1


def ids() -> Iterator[Row]:
    for codec in ("snappy", "zstd"):
        pattern = shards(f"{codec}.parquet")
        # This hashes the bare text, with none of the work that an ID needs.
        query = f"copy (select sha256(text) from '{pattern}') to '{{}}' (format csv, header false)"
        runners: Runners = {
            "canonid": lambda out, pattern=pattern: run("id", pattern, "--key", "text", "-o", out),
            "DuckDB": lambda out, query=query: duckdb.sql(query.format(out)),
            "floor": codec_floor(codec, compresses=False),
        }
        yield measure(f"`id --key text`, Parquet with {codec}", pattern, "ids", runners)
        assert scratch("canonid-ids").stat().st_size == scratch("DuckDB-ids").stat().st_size


def parquet() -> Iterator[Row]:
    for codec, level in (("snappy", None), ("zstd", 1)):
        pattern = shards(f"{codec}.parquet")
        options = f"format parquet, compression {codec}" + (f", compression_level {level}" if level else "")
        query = f"copy (select distinct * from '{pattern}') to '{{}}' ({options})"
        unique = polars.scan_parquet(pattern).unique()
        runners: Runners = {
            "canonid": lambda out, pattern=pattern: run("dedup", pattern, "-o", out),
            "DuckDB": lambda out, query=query: duckdb.sql(query.format(out)),
            "Polars": lambda out, unique=unique, codec=codec, level=level: unique.sink_parquet(
                out, compression=codec, compression_level=level
            ),
            "floor": codec_floor(codec, compresses=True),
        }
        yield measure(f"`dedup`, Parquet to Parquet, {codec}", pattern, "out.parquet", runners)
        check_rows("out.parquet")


def json_lines(suffix: str, floor: Callable[[Path], object], **packing: object) -> Row:
    pattern = shards(suffix)
    runners: Runners = {
        "canonid": lambda out: run("dedup", pattern, "-o", out),
        "DuckDB": lambda out: duckdb.sql(
            f"copy (select distinct * from read_ndjson('{pattern}')) to '{out}' (format json)"
        ),
        "Polars": lambda out: polars.scan_ndjson(pattern).unique().sink_ndjson(out, **packing),
        "floor": floor,
    }
    row = measure(
        "`dedup`, gzip to gzip, level 6" if packing else "`dedup`, plain JSONL", pattern, f"out.{suffix}", runners
    )
    check_rows(f"out.{suffix}")
    return row


def gzipped() -> Iterator[Row]:
    from zlib_ng import gzip_ng

    blocks = [path.read_bytes() for path in files(shards("jsonl.gz"))]

    def work(block: bytes) -> object:
        text = memoryview(gzip_ng.decompress(block))
        # One row in eleven is a repeat.
        return hashlib.sha256(text), gzip_ng.compress(text[: len(text) * 10 // 11], 6)

    yield json_lines("jsonl.gz", lambda _: on_all_cores(work, blocks), compression="gzip", compression_level=6)


def jsonl() -> Iterator[Row]:
    def copy(out: Path) -> None:
        with out.open("wb") as file:
            subprocess.run(["cat", *files(shards("jsonl"))], stdout=file, check=True)

    yield json_lines("jsonl", copy)


if __name__ == "__main__":
    parts = {"ids": ids, "parquet": parquet, "gzip": gzipped, "jsonl": jsonl}
    header = ["Job", "MB stored", "canonid, ms", "DuckDB", "Polars", "Floor", "Ratio to the fastest"]
    print_table(f"{SHARDS} shards of text", header, (row for name in sys.argv[1:] or parts for row in parts[name]()))
