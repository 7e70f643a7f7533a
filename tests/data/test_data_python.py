"""The jobs from Python, which must agree with the command."""

import json
import os
import signal
import threading

import duckdb
import pandas
import polars
import pyarrow as pa
import pytest
from data_recipe import ids, pile

import canonid

RATIOS = {"train": 80, "dev": 20}
ROWS = [{"q": f"q{n % 5000}", "n": n, "label": n % 3} for n in range(9000)]


def dataset(rows):
    datasets = pytest.importorskip("datasets")
    return datasets.Dataset.from_list([rows[0], *rows[::-1]]).select(range(len(rows), 0, -1))


KINDS = {
    "arrow": (lambda rows: pa.Table.from_batches(pa.Table.from_pylist(rows).to_batches(777)), pa.Table.to_pylist),
    "batch": (pa.RecordBatch.from_pylist, pa.RecordBatch.to_pylist),
    "pandas": (lambda rows: pandas.DataFrame(rows, index=[7] * len(rows)), lambda frame: frame.to_dict("records")),
    "polars": (polars.DataFrame, polars.DataFrame.to_dicts),
    "datasets": (dataset, list),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_table_gives_its_own_kind(cli, kind):
    make, as_list = KINDS[kind]
    table, path = make(ROWS), cli.folder / cli.write("old.jsonl", ROWS[:10])

    def rows(result):
        assert type(result) is type(table)
        return as_list(result)

    assert canonid.row_ids(table).to_pylist() == ids(ROWS)
    assert rows(canonid.dedup(table, "q")) == ROWS[:5000]
    assert rows(canonid.dedup(table, "q", against=[path, make(ROWS[10:20])])) == ROWS[20:5000]
    assert rows(canonid.dedup(table, against=table)) == []
    piles = canonid.split(table, "q", ratios=RATIOS)
    assert {name: rows(part) for name, part in piles.items()} == {
        name: [row for row in ROWS if pile(row["q"], RATIOS) == name] for name in RATIOS
    }
    drawn, _ = cli.report("sample", cli.write("a.jsonl", ROWS), "-k", "q", "-n", 5, "--per", "label")
    assert rows(canonid.sample_rows(table, 5, "q", per="label")) == drawn
    assert rows(canonid.overlap(table, path, "q")) == ROWS[:10] + ROWS[5000:5010]
    new = [{**ROWS[1], "label": 9}, *ROWS[2:], {"q": "", "n": -1, "label": 0}]
    changes = canonid.diff(table, make(new), "n")
    assert [rows(changes.removed), rows(changes.changed), rows(changes.added)] == [ROWS[:1], new[:1], new[-1:]]
    assert changes.summary["paths"] == {"$.label": 1} and changes and not canonid.diff(table, table)


def test_a_query_or_a_reader_gives_an_arrow_table():
    table = pa.Table.from_pylist(ROWS)
    for source in (duckdb.from_arrow(table), table.to_reader()):
        assert canonid.dedup(source, "q") == table[:5000]


@pytest.mark.parametrize("kind", [pa.string_view(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())])
def test_any_layout_of_strings_comes_back(kind):
    table = pa.table({"q": pa.array(["a", "a", "b"], kind)})
    kept = canonid.dedup(table)
    assert (kept.schema, kept["q"].to_pylist()) == (table.schema, ["a", "b"])
    assert canonid.dedup(table[:0]).schema == table.schema


def test_pandas_keeps_its_index_and_types_and_takes_a_column():
    frame = pandas.DataFrame({"q": pandas.Categorical(["a", "a", "b"]), "n": [1, None, object()]}, index=[5, 6, 7])
    pandas.testing.assert_frame_equal(canonid.dedup(frame, "q"), frame.loc[[5, 7]])
    del frame["n"]
    frame["split"] = canonid.row_splits(frame, "q", ratios=RATIOS)
    frame["id"] = canonid.row_ids(frame, "q")
    assert frame["split"].tolist() == [pile(key, RATIOS) for key in "aab"] and frame["id"].tolist() == ids("aab")


def test_a_saved_data_set(cli):
    datasets = pytest.importorskip("datasets")
    parts = {"test": dataset(ROWS[:10]), "train": dataset(ROWS[5:100])}
    datasets.DatasetDict(parts).save_to_disk(cli.folder / "d", num_shards={"test": 1, "train": 3})
    datasets.load_from_disk(cli.folder / "d/train").filter(lambda row: row["n"] % 2)
    assert cli.lines("id", "d") == ids(ROWS[:10] + ROWS[5:100])
    cli("dedup", "d", "-o", "all.arrow")
    assert list(datasets.Dataset.from_file(str(cli.folder / "all.arrow"))) == ROWS[:100]
    with pytest.raises(TypeError, match="several tables"):
        canonid.dedup(datasets.DatasetDict(parts))


def test_paths_give_what_the_command_prints(cli, monkeypatch):
    monkeypatch.chdir(cli.folder)
    a, b = cli.write("a.jsonl", ROWS), cli.write("b.json", json.dumps({"rows": ROWS[:3]}))
    inside = ["--rows-at", "rows[*]"]
    summary = canonid.dedup(cli.folder / a, "q", against=b, rows_at="rows[*]", output="out", dropped="dropped")
    assert (cli.rows("out"), summary) == cli.report("dedup", a, "-k", "q", "--against", b, *inside)
    assert len(cli.rows("dropped")) == 4003
    summary = canonid.sample_rows([a, a], 3, output="out", salt="s")
    assert (cli.rows("out"), summary) == cli.report("sample", a, a, "-n", 3, "--salt", "s")
    summary = canonid.split("a.*", ratios=RATIOS, out_dir="piles")
    assert summary == cli.report("split", "a.*", "--ratios", "train=80,dev=20", "--out-dir", "piles")[1]
    assert canonid.overlap(a, b, rows_at="rows[*]") == cli.report("overlap", a, b, *inside, status=1)[0]
    changes = canonid.diff(b, a, rows_at="rows[*]")
    assert (changes.findings, changes.summary) == cli.report("diff", b, a, *inside, status=1)
    assert (changes.added, changes.removed) == (changes.findings, [])


def test_mistakes_are_named(cli):
    path, table = cli.folder / cli.write("a.jsonl", ROWS[:2]), pa.Table.from_pylist(ROWS[:2])
    for error, cause, call in [
        (TypeError, "pass output=", lambda: canonid.dedup("a.jsonl")),
        (TypeError, "pass out_dir=", lambda: canonid.split(path, ratios=RATIOS)),
        (TypeError, "leave out output=", lambda: canonid.dedup(table, output=path)),
        (TypeError, "against=", lambda: canonid.dedup(ROWS, against=path)),
        (TypeError, "not a function", lambda: canonid.dedup(table, len)),
        (TypeError, "a table, a path", lambda: canonid.overlap(ROWS, path)),
        (TypeError, "'normalise'", lambda: canonid.overlap(path, path, normalise="case")),
        (TypeError, "lazy frame", lambda: canonid.split(polars.LazyFrame(ROWS), ratios=RATIOS)),
        (TypeError, "lazy frame", lambda: canonid.dedup(polars.LazyFrame(ROWS))),
        (FileNotFoundError, "missing.jsonl", lambda: canonid.overlap(table, "missing.jsonl")),
        (
            ValueError,
            r"<a>: row 1, at \$.lable.*did you mean label",
            lambda: canonid.overlap(table, table, "lable", against_key="q"),
        ),
        (ValueError, "never match", lambda: canonid.overlap(table, path, "q", against_key="n")),
    ]:
        with pytest.raises(error, match=cause):
            call()


def test_ctrl_c_stops_a_job_and_leaves_no_output(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.jsonl")

    def feed():
        with pytest.raises(BrokenPipeError), open(pipe, "wb", buffering=0) as file:
            file.write(b"1\n" * 100_000)
            os.kill(os.getpid(), signal.SIGUSR1)
            while True:
                file.write(b"1\n" * 1000)

    before, feeder = signal.signal(signal.SIGUSR1, signal.default_int_handler), threading.Thread(target=feed)
    feeder.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            canonid.dedup(pipe, output=tmp_path / "out")
    finally:
        feeder.join()
        signal.signal(signal.SIGUSR1, before)
    assert os.listdir(tmp_path) == ["pipe.jsonl"]
