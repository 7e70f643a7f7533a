"""Arrow tables and Parquet files."""

import datetime
import hashlib
import random
import signal
import threading
import uuid
from decimal import Decimal

import duckdb
import numpy
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data_recipe import ids, pile, recipe

import canonid

RATIOS = {"train": 80, "dev": 10, "test": 10}
ROWS = [{"q": f"é{n % 7000}", "n": n, "meta": {"tags": ["a"] * (n % 3), "score": n / 7}} for n in range(20_000)]
LISTS = [[1], None, [], [2, None]]
WORDS = ["a", None, "a long text with é and \n", "a"]
BOOL8 = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 1, None, 2], "int8"))
JSON_COLUMNS = [
    pa.nulls(4),
    pa.array([True, None, False, True]),
    *(pa.array([1, None, 127, 0], f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)),
    pa.array([0, 2**64 - 1, 1, 2], "uint64"),
    *(pa.array(numpy.array([0.1, -0.0, 1e-5, 2], f"float{bits}")) for bits in (16, 32, 64)),
    *(pa.array(WORDS, kind) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    pa.array(WORDS).dictionary_encode(),
    pa.array(WORDS).dictionary_encode(null_encoding="encode"),
    pa.array([None] * 4, pa.string()).dictionary_encode(),
    *(pa.array(LISTS, kind(pa.int32())) for kind in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)),
    pa.array([[1, 2], None, [3, 4], [5, 6]], pa.list_(pa.int8(), 2)),
    pa.array([{"b": 1, "a": [{"c": None}]}, None, {"b": 2}, {}]),
    pa.array([[("b", 1), ("a", 2)], None, [], [("c", None)]], pa.map_(pa.string(), pa.int8())),
    pa.RunEndEncodedArray.from_arrays([2, 3, 4], ["a", None, "b"]),
    pa.UnionArray.from_sparse(pa.array([0, 1, 1, 0], "int8"), [pa.array([1, 2, 3, 4]), pa.array(WORDS)]),
    pa.UnionArray.from_dense(
        pa.array([0, 1, 1, 0], "int8"), pa.array([0, 0, 2, 1], "int32"), [pa.array([1, 2]), pa.array(WORDS)]
    ),
    BOOL8,
    pa.MapArray.from_arrays([0, 1, 1, 3, 4], pa.array(WORDS[:1] * 4), BOOL8),
    pa.RunEndEncodedArray.from_arrays([1, 2, 3, 4], BOOL8),
    pa.array(["{}", None, "1", "[]"], pa.json_()),
]
NOON = datetime.datetime(1970, 1, 2, 12)
UNITS = ("s", "ms", "us", "ns")
SPELLINGS = [
    ("<timestamp:129600>", NOON, [pa.timestamp(unit) for unit in UNITS]),
    ("<timestamp:-0.25>", datetime.datetime(1969, 12, 31, 23, 59, 59, 750_000), [pa.timestamp(u) for u in UNITS[1:]]),
    ("<instant:129600>", NOON, [pa.timestamp("s", "UTC"), pa.timestamp("ns", "Asia/Tokyo")]),
    ("<date:1>", NOON.date(), [pa.date32(), pa.date64()]),
    ("<time:43200>", NOON.time(), [pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns")]),
    ("<duration:90>", datetime.timedelta(seconds=90), [pa.duration(unit) for unit in UNITS]),
    ("<decimal:-1.5>", Decimal("-1.5"), [pa.decimal32(3, 1), pa.decimal64(12, 4), pa.decimal256(50, 30)]),
    ("<decimal:100>", Decimal(100), [pa.decimal128(5, 0), pa.decimal128(25, 2)]),
    ("<binary:00ff>", b"\0\xff", [pa.binary(), pa.large_binary(), pa.binary(2), pa.binary_view()]),
    (f"<binary:{'0' * 31}7>", uuid.UUID(int=7).bytes, [pa.uuid()]),
    (f"<binary:sha256:{hashlib.sha256(bytes(65)).hexdigest()}>", bytes(65), [pa.binary()]),
]


@pytest.mark.parametrize("column", JSON_COLUMNS, ids=lambda column: str(column.type))
def test_a_row_has_the_id_of_its_dict(column):
    for table in (pa.table({"v": column}), pa.table({"v": column}).slice(1), pa.table({"v": column}).slice(4)):
        assert canonid.row_ids(table).to_pylist() == ids(table.to_pylist())


@pytest.mark.parametrize(
    ("kind", "common", "rare"),
    [
        ("float32", [0.1, -2.5, 3], [0, -0.0, 1e-5, 1e30]),
        ("float64", [0.1, -2.5, 3], [0, 1e-300, 1e16]),
        ("int32", [0, 7, 99_999_999], [-1, 10**8, 2**31 - 1]),
        ("int64", [0, 7, 99_999_999], [-1, 2**32, 2**32 + 5, -(2**63)]),
    ],
)
def test_long_lists_of_numbers(kind, common, rare):
    rng, item = random.Random(0), pa.type_for_alias(kind)
    lists = [[rng.choice(rare if rng.random() < 0.03 else common) for _ in range(n % 70)] for n in range(700)]
    columns = [pa.array(lists, layout(item)) for layout in (pa.list_, pa.large_list_view)]
    columns += [pa.array(lists[35::70], pa.list_(item, 35)), pa.array([[*row, None] for row in lists], pa.list_(item))]
    for table in (pa.table({"v": column}).slice(2) for column in columns):
        assert canonid.row_ids(table).to_pylist() == ids(table.to_pylist())


def test_nan_in_a_long_list_is_named_by_its_index():
    table = pa.table({"v": [[0.5] * 30, [0.5] * 11 + [float("nan")] + [0.5] * 20]})
    for key in (None, "v"):
        with pytest.raises(ValueError, match=r"item 1, at \$.v\[11\]: NaN"):
            canonid.row_ids(table, key)


@pytest.mark.parametrize(("spelling", "value", "kinds"), SPELLINGS, ids=[case[0][:20] for case in SPELLINGS])
def test_types_that_json_lacks(cli, spelling, value, kinds):
    table = pa.table({f"v{index}": pa.array([value], kind) for index, kind in enumerate(kinds)})
    text = "{" + ",".join(f'"{name}":{spelling}' for name in table.column_names) + "}"
    assert canonid.row_ids(table).to_pylist() == [hashlib.sha256(text.encode()).hexdigest()]
    pq.write_table(table, cli.folder / "a.parquet")
    assert cli.lines("canon", "a.parquet") == [text]
    cli("dedup", "a.parquet", "a.parquet", "-o", "b.parquet")
    assert pq.read_table(cli.folder / "b.parquet") == pq.read_table(cli.folder / "a.parquet")


def test_intervals():
    table = pa.table({"v": pa.array([(1, 2, 3_500_000_000)], pa.month_day_nano_interval())})
    assert canonid.row_ids(table, "v")[0] == hashlib.sha256(b"<interval:1/2/3.5>").hexdigest()


def test_every_library_gives_the_same_ids():
    table = pa.Table.from_pylist(ROWS)
    pieces = pa.Table.from_batches(table.to_batches(777))
    for source in (pieces, polars.DataFrame(ROWS), pandas.DataFrame(ROWS), duckdb.from_arrow(table)):
        assert canonid.row_ids(source).to_pylist() == ids(ROWS)
    column = canonid.row_splits(pieces, ["q", "meta.tags"], ratios=RATIOS, salt="s")
    expected = [pile([row["q"], row["meta"]["tags"]], RATIOS, "s") for row in ROWS]
    assert table.append_column("split", column)["split"].to_pylist() == expected
    assert polars.Series(column).to_list() == pandas.Series.from_arrow(column).tolist() == list(column) == expected
    assert pa.array(column).type == pa.string()


def test_a_filtered_pandas_frame_keeps_its_ids(cli):
    frame = pandas.DataFrame(ROWS[:50]).sample(20, random_state=0)
    frame.to_parquet(cli.folder / "a.parquet")
    assert canonid.row_ids(frame).to_pylist() == cli.lines("id", "a.parquet") == ids(ROWS[n] for n in frame.index)


def test_nan_is_refused_only_in_the_key(cli):
    table = pa.table({"q": ["a", "<nonfinite:NaN>"], "meta": [{"score": 1.0, "n": 1}, {"score": float("nan"), "n": 1}]})
    assert canonid.row_ids(table, "q").to_pylist() == ids(["a", "<nonfinite:NaN>"])
    assert canonid.row_ids(table, "meta", ignore="meta.score").to_pylist() == ids([{"n": 1}] * 2)
    for arguments in ({}, {"key": "meta"}, {"key": ["q", "meta.score"]}, {"ignore": "q"}):
        with pytest.raises(ValueError, match=r"item 1, at \$.meta.score: NaN or Infinity"):
            canonid.row_ids(table, **arguments)
    pq.write_table(table, cli.folder / "a.parquet")
    assert "a.parquet: row 2, at $.meta.score: NaN" in cli.error("id", "a.parquet")
    cli("dedup", "a.parquet", "--rejects", "bad", "-o", "b.parquet")
    assert pq.read_table(cli.folder / "b.parquet") == table[:1] and cli.rows("bad")[0]["row"] == 2


def test_mistakes_are_named():
    table = pa.table({"question": ["a"]})
    with pytest.raises(ValueError, match="did you mean question"):
        canonid.row_ids(table, "qestion")
    with pytest.raises(ValueError, match="twice"):
        canonid.row_ids(pa.table([["a"], ["b"]], names=["q", "q"]))
    with pytest.raises(TypeError, match="not one column"):
        canonid.row_ids(table["question"])
    with pytest.raises(TypeError, match="Arrow stream"):
        canonid.row_ids(ROWS)


def test_a_stream_is_drawn_on_by_the_calling_thread():
    batch, threads = pa.RecordBatch.from_pylist(ROWS), set()

    def batches():
        for _ in range(3):
            threads.add(threading.get_ident())
            yield batch
        raise RuntimeError("the source broke")

    with pytest.raises(OSError, match="the source broke"):
        canonid.row_ids(pa.RecordBatchReader.from_batches(batch.schema, batches()))
    assert threads == {threading.get_ident()}


def test_ctrl_c_stops_a_long_table():
    batch = pa.record_batch({"text": ["x" * 100_000] * 10})
    reader = pa.Table.from_batches([batch] * 50_000).to_reader()
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
            canonid.row_ids(reader)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert reader.read_next_batch() == batch


@pytest.mark.parametrize("compression", ["snappy", "zstd", "gzip", "lz4", "brotli", "none"])
def test_parquet_codecs(cli, compression):
    pq.write_table(pa.Table.from_pylist(ROWS[:9]), cli.folder / "a", compression=compression)
    assert cli.lines("id", input=cli("dedup", "a").stdout) == ids(ROWS[:9])


def test_jobs_on_parquet(cli):
    table = pa.Table.from_pylist(ROWS, metadata={"source": "test"})
    pq.write_table(table, cli.folder / "a.parquet", row_group_size=3000)
    assert cli.lines("id", "a.parquet", "-k", "meta.score") == ids(row["meta"]["score"] for row in ROWS)
    cli("dedup", "a.parquet", "-k", "q", "-o", "b.parquet")
    assert pq.read_table(cli.folder / "b.parquet").equals(pq.read_table(cli.folder / "a.parquet")[:7000])
    assert pq.read_schema(cli.folder / "b.parquet").metadata[b"source"] == b"test"
    cli("split", "a.parquet", "-k", "n", "--ratios", "train=80,dev=10,test=10", "--out-dir", ".")
    assert pq.read_table(cli.folder / "dev.parquet").to_pylist() == [r for r in ROWS if pile(r["n"], RATIOS) == "dev"]
    cli("id", "b.parquet", "--add-field", "id", "-o", "c.parquet")
    assert pq.read_table(cli.folder / "c.parquet").to_pylist() == [{**row, "id": recipe(row)} for row in ROWS[:7000]]
    assert cli.lines("diff", "a.parquet", cli.write("a.jsonl", ROWS[:-1]), status=1) == ["removed\ta.parquet#20000"]


def test_parquet_files_that_do_not_fit_together(cli):
    pq.write_table(pa.table({"n": [1]}), cli.folder / "a.parquet")
    pq.write_table(pa.table({"n": [1.0]}), cli.folder / "b.parquet")
    assert "column types differ" in cli.error("dedup", "a.parquet", "b.parquet")
    assert "can never match" in cli.error("overlap", "b.parquet", cli.write("c.jsonl", [{"n": 1}]))
    assert "cannot be read as Parquet" in cli.error("id", cli.write("cut.parquet", cli.read("a.parquet")[:-9]))
