"""Parquet and Arrow files as other programs write them."""

import datetime
import json
import subprocess
import sys

import duckdb
import numpy
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from data_recipe import ids

import canonid

ROWS = [{"q": f"é{n % 7000} " + "x" * (n % 300), "n": n, "tags": ["a"] * (n % 3)} for n in range(21_000)]


def from_duckdb(cli, query, name="a.parquet"):
    duckdb.sql(f"copy ({query}) to '{cli.folder / name}'")
    return name


def in_duckdb(cli, name):
    relation = duckdb.sql(f"from '{cli.folder / name}'")
    return relation.types, duckdb.sql("select columns(*)::varchar from relation").fetchall()


def test_intervals_keep_their_months(cli):
    spans = ["1 month", "1 year", "2 years", "3 days", "600 hours"]
    values = ", ".join(f"(interval '{span}')" for span in spans)
    query = f"select v, [v, null] as vs from (values {values}) t(v)"
    from_duckdb(cli, query)
    assert cli.lines("canon", "a.parquet", "-k", "v")[1:4] == [
        f"<interval:{text}/0>" for text in ("12/0", "24/0", "0/3")
    ]
    assert cli.lines("id", "a.parquet") == canonid.row_ids(duckdb.sql(query)).to_pylist()
    cli("dedup", "a.parquet", "a.parquet", "-o", "b.parquet")
    assert in_duckdb(cli, "b.parquet") == in_duckdb(cli, "a.parquet")
    assert cli.lines("id", "b.parquet") == cli.lines("id", "a.parquet")


def test_nanoseconds_under_the_metadata_of_spark(cli):
    table = pa.table({"at": pa.array([1_704_067_200_000_000_001], pa.timestamp("ns"))})
    pq.write_table(table.replace_schema_metadata({"org.apache.spark.version": "3.5"}), cli.folder / "a.parquet")
    assert cli.lines("canon", "a.parquet", "-k", "at") == ["<timestamp:1704067200.000000001>"]
    cli("dedup", "a.parquet", "-o", "b.parquet")
    assert pq.read_table(cli.folder / "b.parquet") == table


@pytest.mark.parametrize("stores_schema", [False, True])
def test_int96_of_any_year(cli, stores_schema):
    times = [
        datetime.datetime(9999, 12, 31, 1, 2, 3, 4),
        None,
        datetime.datetime(1, 1, 1),
        datetime.datetime(2024, 5, 6),
    ]
    table = pa.table({"at": times, "ats": [[at] for at in times]})
    pq.write_table(table, cli.folder / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=stores_schema)
    cli("dedup", "a.parquet", "a.parquet", "-o", "b.parquet")
    assert cli.lines("id", "a.parquet") == cli.lines("id", "b.parquet") == canonid.row_ids(table).to_pylist()
    assert pq.read_table(cli.folder / "b.parquet", coerce_int96_timestamp_unit="us").to_pylist() == table.to_pylist()


def test_variants_have_the_ids_of_their_values(cli):
    values = [{"b": 1, "a": "x"}, {"a": "y", "b": [2.5, None]}, {"a": 7, "c": {"d": True}}, "text", [1, {"a": 2}], 300]
    for name, part in [("all", values), ("objects", values[:3]), ("lists", values[4:5]), ("text", values[3:4])]:
        query = f"select unnest({[json.dumps(value) for value in part]})::json::variant as v"
        from_duckdb(cli, query, f"{name}.parquet")
        assert cli.lines("id", f"{name}.parquet", "-k", "v") == ids(part)
        assert canonid.row_ids(duckdb.sql(query), "v").to_pylist() == ids(part)
        cli("dedup", f"{name}.parquet", f"{name}.parquet", "-o", "out.parquet")
        assert in_duckdb(cli, "out.parquet") == in_duckdb(cli, f"{name}.parquet")


def test_variants_of_types_that_json_lacks(cli):
    row = "{'d': date '1969-12-31', 't': time '01:02:03.5', 'at': timestamp '1960-01-01 00:00:00.25', 'n': 1.50, "
    row += (
        "'z': timestamptz '2020-01-01 00:00:00+00', 'b': 'ab'::blob, 'u': uuid '00000000-0000-0000-0000-000000000007'}"
    )
    expected = canonid.row_ids(duckdb.sql(f"set arrow_lossless_conversion = true; select {row} as v")).to_pylist()
    duckdb.sql("reset arrow_lossless_conversion")
    assert canonid.row_ids(duckdb.sql(f"select {row}::variant as v")).to_pylist() == expected
    assert cli.lines("id", from_duckdb(cli, f"select {row}::variant as v")) == expected


def test_annotations_are_kept(cli):
    query = "select 'POINT(1 2)'::geometry as g, ['12:00:00+00'::timetz] as t, '{}'::json as j, 'a'::enum('a') as e"
    duckdb.sql(f"copy ({query}) to '{cli.folder / 'a.parquet'}' (geoparquet_version 'V2')")
    cli("dedup", "a.parquet", "-o", "b.parquet")
    before, after = (pq.ParquetFile(cli.folder / name).schema for name in ("a.parquet", "b.parquet"))
    assert [str(column.logical_type) for column in after] == [str(column.logical_type) for column in before]
    assert "Geometry" in str(after) and in_duckdb(cli, "b.parquet") == in_duckdb(cli, "a.parquet")


def test_ranked_categories_get_no_other_ranks(cli):
    ranked = pa.DictionaryArray.from_arrays([1, 0], ["low", "high"], ordered=True)
    pq.write_table(pa.table({"v": ranked}), cli.folder / "a.parquet")
    cli("dedup", "a.parquet", "-o", "b.parquet")
    column = pq.read_table(cli.folder / "b.parquet")["v"]
    assert column.to_pylist() == ["high", "low"] and not column.type.ordered


def test_bool8_as_the_values_of_a_dictionary(cli):
    flags = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 2], "int8"))
    column = pa.DictionaryArray.from_arrays([1, 0, None], flags)
    table = pa.table({"v": column, "vs": pa.ListArray.from_arrays([0, 1, 3, 3], column)})
    rows = [{"v": True, "vs": [True]}, {"v": False, "vs": [False, None]}, {"v": None, "vs": []}]
    assert canonid.row_ids(table).to_pylist() == ids(rows)
    assert canonid.row_ids(table.slice(1)).to_pylist() == ids(rows[1:])


def peak_megabytes(cli, *arguments):
    probe = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    probe += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    line = [sys.executable, "-c", probe, *cli.line(*arguments, "--threads", 2)]
    return int(subprocess.check_output(line, cwd=cli.folder)) >> (20 if sys.platform == "darwin" else 10)


def test_a_wide_table_gets_few_row_groups(cli):
    table = pa.table({f"c{n}": numpy.arange(200) + n for n in range(3000)})
    pq.write_table(table, cli.folder / "a.parquet")
    assert peak_megabytes(cli, "dedup", "a.parquet", "-o", "b.parquet") < 200
    assert pq.ParquetFile(cli.folder / "b.parquet").num_row_groups == 1
    assert pq.read_table(cli.folder / "b.parquet") == table


def test_a_repeated_long_string_is_held_once(cli):
    texts = pa.DictionaryArray.from_arrays([n % 4 for n in range(1500)], [letter * 200_000 for letter in "abcd"])
    pq.write_table(pa.table({"text": texts}), cli.folder / "a.parquet", store_schema=False)
    assert peak_megabytes(cli, "dedup", "a.parquet", "-o", "b.parquet") < 120
    assert pq.read_table(cli.folder / "b.parquet").num_rows == 4


def write(table, path):
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=4000)
    elif path.suffix == ".feather":
        pyarrow.feather.write_feather(table, path, compression="lz4", chunksize=4000)
    else:
        with pa.ipc.new_stream(path, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as stream:
            stream.write_table(table)


def read(path):
    readers = {".parquet": pq.read_table, ".feather": pyarrow.feather.read_table}
    return readers.get(path.suffix, lambda path: pa.ipc.open_stream(path).read_all())(path)


@pytest.mark.parametrize("suffix", ["parquet", "feather", "arrow"])
def test_shards_that_differ_only_in_layout_are_merged(cli, suffix):
    layouts = [
        (pa.string(), pa.list_(pa.string())),
        (pa.large_string(), pa.large_list(pa.field("element", pa.large_string(), nullable=False))),
        (pa.dictionary(pa.int32(), pa.string()), pa.list_(pa.string_view())),
    ]
    for at, (text, tags) in enumerate(layouts):
        schema = pa.schema({"q": text, "n": pa.int64(), "tags": tags})
        write(pa.Table.from_pylist(ROWS[7000 * at :][:7000], schema), cli.folder / f"{at}.{suffix}")
    assert cli.lines("id", f"?.{suffix}", "--threads", 3) == ids(ROWS)
    cli("dedup", f"?.{suffix}", f"1.{suffix}", "-o", f"out.{suffix}")
    assert read(cli.folder / f"out.{suffix}").to_pylist() == ROWS


@pytest.mark.parametrize("suffix", ["parquet", "feather", "arrow"])
def test_a_table_file_keeps_its_schema(cli, suffix):
    columns = {
        "q": pa.array(["a", "b", "a", None], pa.string_view()),
        "label": pa.array(list("xyxy")).dictionary_encode(),
    }
    columns["vector"] = pa.array([[1, 2], [3, 4], [1, 2], [5, 6]], pa.list_(pa.float32(), 2))
    write(pa.table(columns, metadata={"source": "test"}), cli.folder / f"a.{suffix}")
    table = read(cli.folder / f"a.{suffix}")
    assert cli.lines("id", input=cli.read(f"a.{suffix}")) == ids(table.to_pylist())
    cli("dedup", f"a.{suffix}", "-o", f"b.{suffix}")
    kept = read(cli.folder / f"b.{suffix}")
    assert kept.schema.equals(table.schema) and kept.schema.metadata == {b"source": b"test"}
    assert kept.to_pylist() == [table.to_pylist()[row] for row in (0, 1, 3)]
    assert "cannot be read as" in cli.error("id", cli.write(f"cut.{suffix}", cli.read(f"a.{suffix}")[:-40]))


def test_row_groups_are_written_in_order_by_any_number_of_threads(cli):
    table = pa.table({"n": range(3000), "text": [f"{n} " * 1500 for n in range(3000)]})
    pq.write_table(table, cli.folder / "a.parquet", row_group_size=200)
    for threads in (1, 4):
        cli("dedup", "a.parquet", "-k", "n", "-o", f"{threads}.parquet", "--threads", threads)
    assert cli.read("1.parquet") == cli.read("4.parquet") and pq.read_table(cli.folder / "4.parquet") == table
    assert pq.ParquetFile(cli.folder / "4.parquet").num_row_groups > 2


def has_non_finite(column):
    return pa.types.is_floating(column.type) and not numpy.isfinite(column.drop_null().to_numpy()).all()


def test_the_files_of_many_writers(shared, tmp_path):
    """NaN has no ID, so the rows are told apart by a key that is made of all the other columns."""
    for path in sorted((shared / "data/parquet").glob("*.parquet")):
        if path.name == "dict-page-offset-zero.parquet":
            # Its footer has a list where the format has a number.
            with pytest.raises(ValueError, match="cannot be read as Parquet"):
                canonid.diff(path, path)
            continue
        table = pq.ParquetFile(path, coerce_int96_timestamp_unit="us").read()
        has_nan = [name for name in table.column_names if has_non_finite(table[name])]
        settings = {"ignore": [json.dumps([name]) for name in has_nan]}
        canonid.split(path, ratios={"all": 1}, out_dir=tmp_path, **settings)
        copy = pq.ParquetFile(tmp_path / "all.parquet", coerce_int96_timestamp_unit="us").read()
        assert len(copy) == len(table), path.name
        assert copy.schema.names == table.schema.names, path.name
        for name in table.column_names:
            same = (
                repr(copy[name].to_pylist()) == repr(table[name].to_pylist())
                if name in has_nan
                else copy[name] == table[name]
            )
            assert same, (path.name, name)
        assert not canonid.diff(path, tmp_path / "all.parquet", **settings), path.name
        # PyArrow gives Spark's instants no time zone.
        assert bool(canonid.diff(path, table, **settings)) == (path.name == "int96_from_spark.parquet"), path.name
