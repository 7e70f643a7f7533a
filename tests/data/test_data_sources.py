"""Folders, patterns, rows inside documents, and inputs of several formats."""

import gzip
import json
import os
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data_recipe import ids, random_rows, recipe

ROWS = [{"q": f"q{n}", "a": str(n)} for n in range(12)]
SQUAD = {
    "version": "1",
    "data": [
        {"title": "t", "paragraphs": [{"context": "c", "qas": ROWS[at : at + 3]} for at in (n, n + 3)]} for n in (0, 6)
    ],
}


def tree(cli, files):
    for name, content in files.items():
        (cli.folder / name).parent.mkdir(parents=True, exist_ok=True)
        cli.write(name, content)


def test_a_folder_is_its_data_files_in_order(cli):
    data = {"d/a/part-00000": ROWS[:2], "d/b.JSONL": ROWS[2:4], "d/c.csv.gz": gzip.compress(b"q,a\nq4,4\n")}
    other = ["README.md", "LICENSE.txt", "_SUCCESS", ".b.jsonl.crc", "SHA256SUMS", "dataset_info.json", ".git/x.json"]
    tree(cli, dict(reversed(data.items())) | {f"d/{name}": "{}" for name in [*other, "state.json", "cache-1.arrow"]})
    done = cli("id", "d")
    assert done.stdout.decode().split() == ids(ROWS[:5]) and b"read 3 files: d/a/part-00000, " in done.stderr
    assert cli.lines("id", "d/*") == cli.lines("id", "d/**/*") == ids(ROWS[:5])
    found, summary = cli.report("overlap", "d/[bc].*", "d", status=1)
    assert [row["b"] for row in found][1:] == [{"file": "d/b.JSONL", "line": 2}, {"file": "d/c.csv.gz", "line": 2}]
    assert summary["files_read"][2:] == list(data) and "d/_SUCCESS" in summary["files_skipped"]
    assert cli.lines("diff", "d", "d/*.*", status=1) == ["removed\td/a/part-00000:1", "removed\td/a/part-00000:2"]
    assert cli.report("dedup", cli.write("new[1].jsonl", ROWS[4:6]), "--against", "d")[0] == ROWS[5:6]


@pytest.mark.parametrize(
    ("files", "source", "cause"),
    [
        (["README.md"], "d", "no data file"),
        (["a.jsonl"], "d/*.csv", "no data file"),
        (["a.jsonl", "b.txt"], "d", "b.txt: its name does not say"),
        (["a.jsonl", "notices.jsonl.xz"], "d", "unpack it"),
        (["a.jsonl", "_delta_log/0.json"], "d", "deleted rows"),
        (["lang=en/a.jsonl"], "d", '"lang" is in the name of a folder'),
        (["a.jsonl", "out.jsonl"], "d", "among the files that are read"),
    ],
)
def test_a_folder_that_would_be_misread(cli, files, source, cause):
    tree(cli, {f"d/{name}": ROWS for name in files})
    assert cause in cli.error("dedup", source, "-o", "d/out.jsonl")


def test_a_pattern_may_ask_for_any_extension(cli):
    tree(cli, {"d/a.log": ROWS[:1], "d/b.jsonl": ROWS[1:2], "d/README.log": "text"})
    assert (cli.lines("id", "d/*.log"), cli.lines("id", "d/*")) == (ids(ROWS[:1]), ids(ROWS[1:2]))


def test_a_partitioned_folder_can_be_matched_by_key(cli):
    tree(cli, {"d/lang=en/a.jsonl": ROWS[:1], "d/lang=de/a.jsonl": ROWS[1:2]})
    assert cli.lines("id", "d", "-k", "q") == ids(["q1", "q0"])
    assert cli.lines("id", "d/**/*.jsonl") == ids(ROWS[1::-1])


@pytest.mark.parametrize("threads", [1, 5])
def test_shards_are_read_side_by_side_and_reported_in_order(cli, threads):
    rows = [{"n": n, "v": value} for n, value in enumerate(random_rows(30_000))]
    for at in range(3):
        cli.write(f"{at}.jsonl.gz", gzip.compress(cli.read(cli.write("shard", rows[10_000 * at :][:10_000])), 1))
    assert cli.lines("id", "*.gz", "--threads", threads) == ids(rows)
    cli("dedup", "?.jsonl.gz", "1.jsonl.gz", "-o", "out.jsonl.gz", "--threads", threads)
    # One member: this reads no further.
    assert zlib.decompress(cli.read("out.jsonl.gz"), 31) == cli.read(cli.write("all", rows))
    cli.write("bad.jsonl", "{")
    done = cli("id", "0.jsonl.gz", "bad.jsonl", "2.jsonl.gz", "--threads", threads, status=2)
    assert done.stdout.decode().split() == ids(rows[:10_000]) and b"bad.jsonl: line 1" in done.stderr


@pytest.mark.parametrize(
    ("document", "path"),
    [
        ({"canary": 'a "quoted" ] \\', "examples": ROWS, "after": [1, {"examples": 2}]}, "examples[*]"),
        (SQUAD, "data[*].paragraphs[*].qas[*]"),
        ({f"id{n}": row for n, row in enumerate(ROWS)}, "[*]"),
        ({"result": {"a b": ROWS}}, 'result["a b"][*]'),
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_rows_inside_a_document(cli, document, path, indent):
    cli.write("a.json", json.dumps(document, indent=indent))
    assert cli.lines("id", "a.json") == [recipe(document)]
    for job in (["dedup"], ["overlap", "a.json"], ["split", "--ratios", "a=1", "--out-dir", "."], ["dedup", "-k", "q"]):
        message = cli.error(*job, "a.json")
        assert "--rows-at " in message and f"'{path}'" in message
    assert cli.lines("id", "a.json", "--rows-at", path) == ids(ROWS)
    assert cli.lines("dedup", "--rows-at", path, input=cli.read("a.json")) == [json.dumps(row) for row in ROWS]
    found = cli.lines("overlap", "a.json", cli.write("b.jsonl", ROWS[2:4]), "--rows-at", path, status=1)
    assert found == ["a.json#3\tb.jsonl:1", "a.json#4\tb.jsonl:2"]
    assert cli.report("dedup", "a.json", "--format", "jsonl", "-o", "out")[1]["rows"] == 1


@pytest.mark.parametrize("indent", [None, 1])
def test_rows_of_any_kind_inside_several_documents(cli, indent):
    rows = random_rows(20_000)
    documents = [{"skip": rows[:5000], "rows": part} for part in (rows[:15_000], [], rows[15_000:])]
    cli.write("a.json", "\n".join(json.dumps(document, indent=indent) for document in documents))
    assert cli.lines("id", "a.json", "--rows-at", "rows[*]") == ids(rows)


@pytest.mark.parametrize(
    ("text", "path", "cause"),
    [
        ('{"data": [1]}', "rows[*]", 'missing; the fields here are "data"'),
        ('{"data": [1]}', "data", "needs a [*]"),
        ('{"data": 1}', "data[*]", "cannot hold"),
        ('{"data": [1], "data": [2]}', "data[*]", "twice"),
        ('{"data": [{"a": [1]},\n{}]}', "data[*].a[*]", "line 2: --rows-at leads to $.data[*].a, which is missing"),
        ('{"data": [1, 2', "data[*]", "ends before"),
        ('{"data": [1, 2]', "data[*]", "ends before"),
        ('{"data": [1,]}', "data[*]", "no comma"),
        ('{"data": [{} {}]}', "data[*]", "expected ,"),
        ('{"data": [1, [2\n3]]}', "data[*]", "row 2"),
        ('{"a": 1}\n{"a": 2}', "data[*]", "no input"),
    ],
)
def test_a_wrong_path_or_a_broken_document(cli, text, path, cause):
    assert cause in cli.error("dedup", cli.write("a.json", text), "--rows-at", path)


def test_a_document_is_not_replaced_by_its_rows(cli):
    assert "overwrite" in cli.error("dedup", cli.write("a.json", '{"a": [1]}'), "--rows-at", "a[*]", "-o", "a.json")


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("a.jsonl", {"choices": ROWS}),
        ("a.json", {"messages": [{"role": "user", "content": "x"}] * 9}),
        ("a.json", {"problem": "x" * 999, "choices": ROWS[:4]}),
        ("a", {"choices": ROWS[:4]}),
    ],
)
def test_a_file_may_have_one_row(cli, name, row):
    assert cli.report("dedup", cli.write(name, [row]))[0] == [row]


def test_mixed_sources_share_an_output_of_json_lines(cli):
    typed = [{"z": 1.0, "a": {"y": [2**63, None], "x": "<date:1>"}}]
    schema = pa.schema({"z": "float32", "a": pa.struct({"y": pa.list_(pa.uint64()), "x": pa.string()})})
    pq.write_table(pa.Table.from_pylist(typed, schema), cli.folder / "a.parquet")
    sources = ["a.parquet", cli.write("b.csv", 'q,a\n"é\r\n",007\nq0,0\n'.encode("utf-16"))]
    sources += [cli.write("c.json", json.dumps(ROWS[:3], indent=2)), cli.write("d.jsonl", ROWS[2:4])]
    rows = [*typed, {"q": "é\n", "a": "007"}, *ROWS[:4]]
    cli("dedup", *sources, "-o", "out.jsonl")
    assert cli.rows("out.jsonl") == rows and cli.lines("id", "out.jsonl") == ids(rows)
    assert [list(row) for row in cli.rows("out.jsonl")] == [list(row) for row in rows]
    cli("dedup", *sources, "-o", "out.json")
    assert json.loads(cli.read("out.json")) == rows
    cli("id", *sources[:2], "--add-field", "id", "-o", "out.jsonl")
    assert cli.rows("out.jsonl") == [{**row, "id": recipe(row)} for row in rows[:3]]
    cli("split", *sources[:2], "--ratios", "all=1", "--out-dir", "piles")
    assert cli.rows("piles/all.jsonl") == rows[:3] and os.listdir(cli.folder / "piles") == ["all.jsonl"]
    assert "named .jsonl" in cli.error("dedup", *sources)


@pytest.mark.parametrize(("value", "name"), [(b"x", "binary"), (float("nan"), "NaN")])
def test_what_json_cannot_hold_is_refused(cli, value, name):
    pq.write_table(pa.table({"q": ["a", "b"], "v": [None, [value]]}), cli.folder / "a.parquet")
    message = cli.error("dedup", "a.parquet", "-k", "q", "-o", "out.jsonl")
    assert "row 2, at $.v[0]: JSON cannot hold" in message and name in message


def test_public_benchmarks(cli, shared):
    medical = [shared / f"data/mmlu/{name}_test.csv" for name in ("clinical_knowledge", "college_medicine")]
    assert "--no-header" in cli.error("overlap", *medical)
    assert len(cli.lines("overlap", *medical, "--no-header", status=1)) == 78
    for path in [*(shared / "data/mmlu").glob("*.csv"), *(shared / "data/mgsm").glob("*.tsv")]:
        assert "--no-header" in cli.error("id", path)
    bbh = shared / "data/bbh"
    rows = [row for path in sorted(bbh.glob("*.json")) for row in json.loads(path.read_bytes())["examples"]]
    firsts = {row["input"]: row for row in reversed(rows)}
    assert "--rows-at 'examples[*]'" in cli.error("dedup", bbh)
    _, summary = cli.report("dedup", bbh, "--rows-at", "examples[*]", "--key", "input")
    conflicts = sum(row != firsts[row["input"]] for row in rows)
    assert (summary["rows"], summary["kept"], summary["conflicts"]) == (len(rows), len(firsts), conflicts)
