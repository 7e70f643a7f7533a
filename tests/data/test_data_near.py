"""`canonid dedup --near`, from the shell and from Python."""

import gzip
import json

import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest
import text_reference as reference

import canonid


def words(start, end):
    return " ".join(f"w{number}" for number in range(start, end))


# Each of the first three is 18/22 like the next, and the third only 16/24 like the first.
CHAIN = [{"text": text} for text in (words(0, 24), words(2, 26), words(4, 28), words(4, 28).upper() + "!", "w1 w2")]


def verdicts(cli, *arguments, **options):
    cli("dedup", "--near", *arguments, "--dropped", "why.jsonl", **options)
    return {one["line"] - 1: (one["matched"]["line"] - 1, one["similarity"]) for one in cli.rows("why.jsonl")}


def test_a_dropped_row_drops_no_other(cli):
    assert verdicts(cli, cli.write("rows.jsonl", CHAIN), "-o", "out.jsonl") == {1: (0, 18 / 22), 3: (2, 1)}
    assert [one["same_words"] for one in cli.rows("why.jsonl")] == [False, True]
    assert cli.rows("out.jsonl") == [CHAIN[0], CHAIN[2], CHAIN[4]]
    assert verdicts(cli, "rows.jsonl", "--similarity", 0.6) == {1: (0, 18 / 22), 2: (0, 16 / 24), 3: (0, 16 / 24)}


def test_pipes_compression_parquet_and_writing_in_place(cli):
    text = cli.read(cli.write("rows.jsonl", CHAIN))
    kept = cli("dedup", "--near", input=gzip.compress(text)).stdout
    cli("dedup", "--near", "rows.jsonl", "-o", "rows.jsonl")
    assert cli.read("rows.jsonl") == kept and kept.count(b"\n") == 3
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(CHAIN), cli.folder / "rows.parquet", row_group_size=2)
    cli("dedup", "--near", "rows.parquet", "-k", "text", "-o", "out.parquet")
    assert pyarrow.parquet.read_table(cli.folder / "out.parquet").to_pylist() == cli.rows("rows.jsonl")


def test_against_an_import_whose_own_twins_all_count(cli):
    old = cli.write("old.csv", f"body\n{words(0, 24)}\n{words(2, 26)}\n")
    flags = ["-k", "text", "--against", old, "--against-key", "body", "--dropped", "why.jsonl"]
    kept, summary = cli.report("dedup", "--near", cli.write("new.jsonl", CHAIN[2:]), *flags)
    assert kept == CHAIN[4:] and summary["already_imported"] == 2
    assert cli.rows("why.jsonl")[0]["matched"] == {"file": "old.csv", "line": 3}


def test_templates_are_discounted_and_counted(cli):
    rows = cli.write("rows.jsonl", [f"{words(0, 100)} q{number} a{number}" for number in range(30)])
    _, summary = cli.report("dedup", "--near", rows)
    assert (summary["dropped"], summary["templated"]) == (0, 30)
    assert b"--no-templates" in cli("dedup", "--near", rows).stderr
    assert len(cli.lines("dedup", "--near", "--no-templates", rows)) == 1


def test_short_values_keep_rows_apart(cli):
    prompt = "You are a helpful assistant"
    rows = [[prompt, "Hi there"], [prompt, "Why?"], ["add", 1], ["add", 2], ["?"], ["!"], [""]]
    assert verdicts(cli, cli.write("rows.jsonl", [*rows, ["ADD", 2], ["!"]])) == {7: (3, 1), 8: (5, 1)}


def test_bad_rows_stop_the_job_or_are_set_aside_once(cli):
    rows = cli.write("rows.jsonl", '{"t": "a b"}\n{"t": null}\n{"t":\n{"t": "A, b"}\n{"t": "c", "n": NaN}\n')
    assert "line 2, at $.t: the key holds no text" in cli.error("dedup", "--near", rows, "-k", "t")
    assert verdicts(cli, rows, "-k", "t", "--rejects", "bad.jsonl", "-o", "out.jsonl") == {3: (0, 1)}
    assert [one["line"] for one in cli.rows("bad.jsonl")] == [2, 3]
    assert cli.read("out.jsonl") == b'{"t": "a b"}\n{"t": "c", "n": NaN}\n'


@pytest.mark.parametrize(
    "flags", [["--near", "--similarity", "0"], ["--near", "--similarity", "80"], ["--no-templates"]]
)
def test_bad_flags(cli, flags):
    assert flags[-2:][0] in cli.error("dedup", *flags)


@pytest.mark.parametrize("kind", [pandas.DataFrame, polars.DataFrame, pyarrow.Table.from_pylist])
def test_python_gives_back_the_callers_table(kind):
    table = kind(CHAIN)
    kept = canonid.dedup(table, "text", near=True)
    assert type(kept) is type(table) and pyarrow.table(kept)["text"].to_pylist() == [row["text"] for row in CHAIN[::2]]
    assert len(canonid.dedup(table, "text", near=True, similarity=0.9, against=kind(CHAIN[4:]))) == 3


def test_python_refuses_settings_that_would_do_nothing():
    with pytest.raises(TypeError, match="near=True"):
        canonid.dedup(pyarrow.Table.from_pylist(CHAIN), similarity=0.9)
    with pytest.raises(TypeError, match="not for an iterable"):
        canonid.dedup(CHAIN, near=True)
    with pytest.raises(ValueError, match="at most 1"):
        canonid.dedup(pyarrow.Table.from_pylist(CHAIN), near=True, similarity=80)


@pytest.mark.parametrize(("similarity", "templates"), [(0.8, True), (0.4, True), (0.7, False)])
def test_agrees_with_the_reference_on_real_data(cli, shared, similarity, templates):
    def column(name, field):
        return [json.loads(line)[field] for line in (shared / "data" / name).read_bytes().splitlines()[:400]]

    texts = column("gsm8k/test.jsonl", "question") + column("gsm-hard/gsmhardv2.jsonl", "input")
    texts += [
        text for language in ("zh", "th", "ta", "vi") for text in column(f"xcopa/val.{language}.jsonl", "premise")
    ]
    for path in sorted(shared.glob("data/bbh/*.json")):
        texts += [row["input"] for row in json.loads(path.read_text())["examples"][:25]]
    expected = reference.near(list(map(reference.row, texts)), similarity, templates)
    flags = ["--similarity", similarity, *([] if templates else ["--no-templates"])]
    assert len(expected) > 50 and verdicts(cli, cli.write("rows.jsonl", texts), *flags) == expected
