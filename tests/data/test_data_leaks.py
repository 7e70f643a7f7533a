"""`canonid leaks`, from the shell and from Python."""

import json

import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest
import text_reference as reference

import canonid

QUESTION = "A baker sells 12 loaves each morning and 7 each evening. How many loaves does she sell in a week?"
EDITED = QUESTION.replace("12", "15")
OTHER = "Name the longest river that flows through more than five countries."
TEST = [{"q": OTHER, "a": "Danube"}, {"q": QUESTION, "a": "133"}]


def chat(text):
    return {"messages": [{"role": "user", "content": text}]}


def lines_of(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_reports_the_best_training_row_and_writes_the_others(cli):
    train = [chat("Hello"), chat(EDITED), chat(f"Solve:\n{QUESTION.upper()}\nAnswer:"), chat(QUESTION), {"n": 1}]
    files = cli.write("test.jsonl", TEST), cli.write("train.jsonl", train)
    done = cli("leaks", *files, "--key", "q", "-o", "clean.jsonl", "--dropped", "why.jsonl", status=1)
    excerpt = '"A baker sells 12 loaves each morning and 7 each evening. How many loaves does she ..."'
    assert done.stdout.decode() == f"test.jsonl:2\ttrain.jsonl:3\tverbatim\t100%\t{excerpt}\n"
    assert b"leaked: 1 of 2 test rows (50.0%)" in done.stderr and b"paraphrases" in done.stderr
    assert cli.rows("clean.jsonl") == [train[0], train[4]]
    assert [(one["line"], one["matched"]["line"], one["match"], one["share"]) for one in cli.rows("why.jsonl")] == [
        (2, 2, "edited", 0.8),
        (3, 2, "verbatim", 1),
        (4, 2, "verbatim", 1),
    ]
    assert cli.lines("leaks", "test.jsonl", "clean.jsonl", "--key", "q") == []


def test_a_folder_of_benchmarks_with_other_field_names_and_pairs(cli):
    (cli.folder / "suite").mkdir()
    cli.write("suite/a.jsonl", [{"q": "Hi there"}, {"q": "..."}, {"q": OTHER}])
    cli.write("suite/b.csv", f"premise,claim\n{OTHER[::-1]},{QUESTION}\n")
    keys, train = ["-k", "q", "-k", "premise", "-k", "claim"], json.dumps([EDITED, "oh, hi there"]).encode()
    found, summary = cli.report("leaks", "suite", "-", *keys, input=train, status=1)
    assert [(one["test"]["file"], one["key"], one["covered"], one["words"]) for one in found] == [
        ("suite/b.csv", "$.claim", 16, 20)
    ]
    assert found[0]["excerpt"].startswith("loaves each morning")
    assert [(file["rows"], file["leaked"]) for file in summary["files"]] == [(3, 0), (1, 1)]
    assert (summary["short"], summary["without_words"]) == (1, 1)
    assert b"suite/b.csv: 1 of 1 row (100.0%)" in cli("leaks", "suite", "-", *keys, input=train, status=1).stderr


def test_against_key_and_ignore_narrow_the_search(cli):
    files = cli.write("test.jsonl", TEST), cli.write("train.jsonl", [{"text": "Hello", "source": QUESTION}])
    cli("leaks", *files, "-k", "q", status=1)
    cli("leaks", *files, "-k", "q", "--against-key", "text")
    cli("leaks", *files, "-k", "q", "--ignore", "source")


@pytest.mark.parametrize(
    "row",
    [
        json.dumps({"cell": json.dumps([{"content": "问:\n小明有十二个苹果,吃了三个"}])}),
        '{"score": NaN, "text": "小明有十二个苹果。吃了三个。"}',
    ],
)
def test_text_is_found_in_json_cells_and_beside_nan(cli, row):
    files = cli.write("test.jsonl", ["小明有十二个苹果,吃了三个。"]), cli.write("train.jsonl", row)
    assert "verbatim" in cli.lines("leaks", *files, status=1)[0]


@pytest.mark.parametrize(
    ("test", "train", "flags", "message"),
    [
        (TEST, [chat("a")], [], 'with --key; the fields with text are "a", "q"'),
        ([{"question": OTHER}], [chat("a")], ["-k", "questoin"], "did you mean question?"),
        ([{"q": 5}], [chat("a")], ["-k", "q"], "line 1, at $.q: the key holds no text"),
        ([{"q": ""}], [chat("a")], ["-k", "q"], "no word in any row"),
        (TEST, [chat("a")], ["-k", "q", "-k", "qq"], "no test row has text at the key $.qq"),
        ([{"q": "a", "m": [{"c": "b"}, {}]}], [chat("a")], ["-k", "q", "-k", "m[*].c"], "$.m[1].c"),
        (TEST, [{"ids": [1, 2]}], ["-k", "q"], "token IDs"),
        (TEST, [{"t": None}], ["-k", "q", "--against-key", "t"], "the key holds no text"),
        (TEST, [chat("a")], ["-k", "q", "-o", "test.jsonl"], "would overwrite an input"),
        (TEST, [chat("a")], ["-k", "q", "-o", "-"], "standard output has the leaked rows"),
        (TEST, '{"t": "a"}\n{"t":', ["-k", "q"], "train.jsonl: line 2"),
    ],
)
def test_refuses_where_no_leak_would_mean_nothing(cli, test, train, flags, message):
    files = cli.write("test.jsonl", test), cli.write("train.jsonl", train)
    assert message in cli.error("leaks", *files, *flags, "--dropped", "why.jsonl")
    assert not (cli.folder / "why.jsonl").exists()


def test_an_excerpt_cannot_control_the_terminal(cli):
    rows = cli.write("rows.jsonl", ["one\x1b[2J two\tthree\u202e four\nfive"])
    [line] = cli.lines("leaks", rows, rows, status=1)
    assert line.count("\t") == 4 and line.replace("\t", "").isprintable()


def test_binary_values_are_counted(cli):
    pyarrow.parquet.write_table(pyarrow.table({"id": ["a"], "text": [QUESTION.encode()]}), cli.folder / "train.parquet")
    assert b"binary values" in cli("leaks", cli.write("test.jsonl", TEST), "train.parquet", "-k", "q").stderr


@pytest.mark.parametrize("kind", [pandas.DataFrame, polars.DataFrame, pyarrow.Table.from_pylist])
def test_python_gives_back_the_callers_tables(kind):
    test, train = kind(TEST), kind([{"text": EDITED}, {"text": "Hello"}])
    found = canonid.leaks(test, train, key="q")
    assert found and type(found.leaked) is type(found.clean) is type(test)
    assert pyarrow.table(found.leaked)["a"].to_pylist() == ["133"]
    assert pyarrow.table(found.clean)["text"].to_pylist() == ["Hello"]
    assert not canonid.leaks(test, found.clean, key="q")


def test_python_on_paths_agrees_with_the_command(cli):
    test, train = (cli.folder / cli.write(*file) for file in [("a.jsonl", TEST), ("b.jsonl", [chat(EDITED), "b c"])])
    found = canonid.leaks(test, [train], key="q", ngram=6, output=cli.folder / "clean.jsonl")
    assert (found.findings, found.summary) == cli.report("leaks", test, train, "-k", "q", "--ngram", 6, status=1)
    assert found.clean is None and cli.rows("clean.jsonl") == ["b c"]
    with pytest.raises(ValueError, match="at least 1"):
        canonid.leaks(test, train, key="q", ngram=0)


@pytest.mark.parametrize("ngram", [None, 13])
def test_agrees_with_the_reference_on_real_data_however_it_is_sharded(cli, shared, ngram):
    data = shared / "data"
    bbh = [row["input"] for path in sorted(data.glob("bbh/*.json")) for row in json.loads(path.read_text())["examples"]]
    tests = bbh[::24] + [row["question"] for row in lines_of(data / "gsm8k/test.jsonl")[:200]]
    train = bbh[1::12] + [row["input"] for row in lines_of(data / "gsm-hard/gsmhardv2.jsonl")] + bbh[:480:48]
    expected = reference.leaks(list(map(reference.row, tests)), list(map(reference.training_row, train)), ngram)

    def best(leaks):
        row = max(leaks, key=lambda row: (leaks[row][0], 0 if ngram else leaks[row][1], -row))
        return row, *leaks[row]

    (cli.folder / "train").mkdir()
    for start in range(0, len(train), 500):
        cli.write(f"train/{start:04}.jsonl", train[start : start + 500])
    flags = ["--threads", 3, "--dropped", "why.jsonl", *(["--ngram", ngram] if ngram else [])]
    found, _ = cli.report("leaks", cli.write("test.jsonl", tests), "train", *flags, status=1)

    def number(place):
        return int(place["file"][6:10]) + place["line"] - 1

    assert [
        (one["test"]["line"] - 1, number(one["train"]), one["match"] == "verbatim", one["share"]) for one in found
    ] == [(test, *best(leaks)) for test, leaks in enumerate(expected) if leaks]
    reasons = {
        row: (test, leak[1]) for test, leaks in reversed(list(enumerate(expected))) for row, leak in leaks.items()
    }
    assert {number(one): (one["matched"]["line"] - 1, one["share"]) for one in cli.rows("why.jsonl")} == reasons


@pytest.mark.parametrize(
    ("test", "train", "against_key", "counts"),
    [
        ("gsm8k/train.jsonl", "chat/chat_train.jsonl", None, {"train_rows": 449, "train_rows_with_leaks": 449}),
        ("gsm8k/test.jsonl", "gsm-hard/gsmhardv2.jsonl", "input", {"test_rows": 1319, "leaked": 1318}),
        ("gsm8k/test.jsonl", "gsm8k/train.jsonl", None, {"leaked": 4}),
    ],
)
def test_known_leaks_of_gsm8k(shared, test, train, against_key, counts):
    found = canonid.leaks(shared / "data" / test, shared / "data" / train, key="question", against_key=against_key)
    assert counts.items() <= found.summary.items()


def test_partitioned_training_rows_are_searched_but_not_written_without_their_column(cli):
    (cli.folder / "train/lang=en").mkdir(parents=True)
    pyarrow.parquet.write_table(pyarrow.table({"text": ["Hello", EDITED]}), cli.folder / "train/lang=en/0.parquet")
    command = ["leaks", cli.write("test.jsonl", TEST), "train", "-k", "q"]
    assert "train/lang=en/0.parquet#2\tedited" in cli.lines(*command, status=1)[0]
    assert "would be lost" in cli.error(*command, "-o", "clean.parquet")
