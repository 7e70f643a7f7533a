"""Keys, and the four jobs that use them."""

import json
import random
from collections import Counter

import pytest
from data_recipe import ids, pile, random_rows, recipe, text

import canonid

RATIOS = {"train": 80, "dev": 10, "test": 10}
SPLIT = ["--ratios", "train=80,dev=10,test=10", "--out-dir", "out"]
CHAT = {"id": 7, "messages": [{"role": "u", "content": " A\r\n  ß "}, {"role": "a", "content": "E\u0301"}], "a.b": 1}


@pytest.mark.parametrize(
    ("flags", "key"),
    [
        ("-k id", 7),
        ("-k $.messages[1].role -k id", ["a", 7]),
        ("-k messages[*].role", ["u", "a"]),
        ('-k ["a.b"]', 1),
        ("--ignore messages --ignore id", {"a.b": 1}),
        ("--ignore messages[0] -k messages[0].role", "a"),
        ("-k messages[*].content --normalize newlines", [" A\n  ß ", "E\u0301"]),
        ("-k messages[*].content --normalize case,space,nfc", ["a ss", "é"]),
    ],
)
def test_keys(cli, flags, key):
    assert cli.lines("id", cli.write("a", [CHAT]), *flags.split()) == [recipe(key)]


def test_normalising_leaves_names_and_lone_surrogates(cli):
    cli.write("a", [{"K  k": " A \ud83d  B\u00a0"}])
    assert cli.lines("canon", "a", "--normalize", "space,case") == ['{"K  k":"a \\ud83d b"}']


def test_a_mistyped_path_is_an_error_with_a_suggestion(cli):
    cli.write("a", [{"question": "x", "stamp": 1, "a.b": 1}, {"question": "y"}])
    assert "line 1, at $.qestion: the key is missing; did you mean question?" in cli.error(
        "dedup", "a", "-k", "qestion"
    )
    assert "did you mean question?" in cli.error("dedup", "a", "-k", "qestion", "--rejects", "bad")
    assert 'did you mean ["a.b"]?' in cli.error("dedup", "a", "-k", "a.b")
    assert "did you mean stamp?" in cli.error("dedup", "a", "--ignore", "Stamp")
    assert cli.report("dedup", "a", "--ignore", "optional")[1]["unused_ignores"] == ["$.optional"]


def test_add_field_keeps_the_other_bytes(cli):
    added = cli("id", "--add-field", "id", input=b'{"a": 1.0 }\r\n{ }').stdout.decode()
    assert added == f'{{"a": 1.0,"id":"{recipe({"a": 1.0})}" }}\r\n{{"id":"{recipe({})}" }}\r\n'
    assert "has this field already" in cli.error("id", "--add-field", "id", input=added.encode())
    assert "needs an object" in cli.error("id", "--add-field", "id", input=b"1")
    array = cli("id", "--rows", "--add-field", "id", input=b'[{"a": 1}, {}]').stdout
    assert json.loads(array) == [{"a": 1, "id": recipe({"a": 1})}, {"id": recipe({})}]


def test_dedup_guesses_no_schema(cli):
    rows = [{"n": n} for n in range(30_000)] + [{"n": 1.7}, {"n": 1, "late": 0}, {"n": "1"}, {"n": None}, {}]
    assert cli("dedup", cli.write("a.jsonl", rows + rows[::7])).stdout == cli.read(cli.write("kept", rows))


def test_dedup_keeps_original_bytes(cli):
    cli.write("a.jsonl", b'\xef\xbb\xbf{"a":1E2, "b":"\\u00e9"}\r\n\r\n{"b":"\xc3\xa9","a":100.0}\r\n 2')
    assert cli("dedup", "a.jsonl", cli.write("b.jsonl", "3")).stdout == b'{"a":1E2, "b":"\\u00e9"}\r\n 2\r\n3\r\n'


def test_dedup_accounts_for_every_dropped_row(cli):
    cli.write("old.jsonl", [{"q": "seen"}])
    cli.write("new.jsonl", [{"q": "x", "label": 1}, {"q": "seen"}, {"label": 1, "q": "x"}, {"q": "x", "label": 2}])
    kept, summary = cli.report("dedup", "new.jsonl", "-k", "q", "--against", "old.jsonl", "--dropped", "dropped")
    assert kept == [{"q": "x", "label": 1}]
    assert summary == {"rows": 4, "kept": 1, "dropped": 3, "already_imported": 1, "conflicts": 1, "rejected": 0}
    assert [(row["line"], *row["matched"].values(), row["conflict"]) for row in cli.rows("dropped")] == [
        (2, "old.jsonl", 1, False),
        (3, "new.jsonl", 1, False),
        (4, "new.jsonl", 1, True),
    ]


def test_no_row_moves_when_others_are_shuffled_or_added(cli):
    rows = [{"q": f"q{n % 5000}", "n": n} for n in range(20_000)]
    for count in (12_000, 20_000):
        part = random.Random(count).sample(rows[:count], count)
        _, summary = cli.report("split", cli.write("a.jsonl", part), "-k", "q", "--salt", "s", *SPLIT)
        assert summary["key_type"] == "string"
        for found in summary["piles"]:
            expected = [row for row in part if pile(row["q"], RATIOS, "s") == found["name"]]
            assert (cli.rows(found["file"]), found["share"]) == (expected, len(expected) / count)


def test_split_into_many_piles(cli):
    ratios = {f"fold{n}": 1 for n in range(300)}
    cli("split", "--ratios", ",".join(f"{name}=1" for name in ratios), "--out-dir", "o/p", input=b"[1, 2]")
    piles = {path.stem: json.loads(path.read_bytes()) for path in (cli.folder / "o/p").iterdir()}
    assert piles == {name: [key for key in (1, 2) if pile(key, ratios) == name] for name in ratios}


def test_split_takes_the_deepest_key(cli):
    assert cli.report("split", cli.write("a.jsonl", "[" * 100 + "]" * 100), *SPLIT)[1]["rows"] == 1


def test_split_refuses_integers_mixed_with_whole_floats(cli):
    cli.write("a.jsonl", [{"k": 6, "q": ""}, {"k": 6.5, "q": ""}])
    assert cli.report("split", "a.jsonl", "-k", "q", "-k", "k", *SPLIT)[1]["key_type"] == "[string, float or integer]"
    message = cli.error("split", "a.jsonl", cli.write("b.jsonl", [{"k": 7.0}]), "-k", "k", *SPLIT)
    assert "an integer at a.jsonl:1 and a whole float at b.jsonl:1" in message


@pytest.mark.parametrize("ratios", ["../a=1", "a/b=1", "a=1,A=1", "a=1,a=1", "=1", "80,20", "a=-1,b=2"])
def test_bad_piles(cli, ratios):
    cli.error("split", "--ratios", ratios, "--out-dir", "out", input=b"1")
    assert not list(cli.folder.iterdir())


def test_overlap_names_both_lines(cli):
    cli.write("train.jsonl", [{"id": 0, "q": "y"}, {"id": 1, "q": "x"}])
    done = cli("overlap", cli.write("test.jsonl", [{"id": 2, "q": "x"}]), "train.jsonl", "-k", "q", status=1)
    assert done.stdout == b"test.jsonl:1\ttrain.jsonl:2\n" and b"exact" in done.stderr
    assert cli("overlap", "test.jsonl", "train.jsonl").stdout == b""
    cli.write("exam.csv", "prompt\nz\n\nX\n")
    flags = ["-k", "prompt", "--against-key", "q", "--normalize", "case"]
    [found], _ = cli.report("overlap", "exam.csv", "train.jsonl", *flags, status=1)
    assert found == {"a": {"file": "exam.csv", "line": 4}, "b": {"file": "train.jsonl", "line": 2}, "id": recipe("x")}


@pytest.mark.parametrize(
    ("rows", "flags", "cause"),
    [
        ([{"id": 1}, {"id": None}], ["-k", "id"], "$.id is string in a.csv and integer in b.jsonl"),
        ([{"id": 1, "q": "x"}], ["-k", "q", "-k", "id"], "$.id is string in a.csv and integer in b.jsonl"),
        ([{"id": 1, "q": "x"}], [], "$.id is string in a.csv and integer in b.jsonl"),
        ([{"id": "1", "q": "x", "more": ""}], [], "$.more is missing in a.csv and string in b.jsonl"),
    ],
)
def test_keys_of_two_formats_that_can_never_match(cli, rows, flags, cause):
    cli.write("a.csv", "id,q\n1,x\n")
    cli.write("b.jsonl", rows)
    for job in (["overlap", "a.csv"], ["diff", "a.csv"], ["dedup", "a.csv", "--against"]):
        done = cli(*job, "b.jsonl", *flags, status=2)
        assert cause in done.stderr.decode()


def test_diff_counts_repeats_in_any_order(cli):
    old, new = random_rows(20_000, 1), random_rows(20_000, 2)
    found, summary = cli.report("diff", cli.write("old", old), cli.write("new", new), "--format", "jsonl", status=1)
    for change, side, rows, others in [("removed", "old", old, new), ("added", "new", new, old)]:
        listed = Counter(text(rows[row[side]["line"] - 1]) for row in found if row["change"] == change)
        assert listed == Counter(map(text, rows)) - Counter(map(text, others))
        assert summary[change] == listed.total()
    assert cli("diff", "old", cli.write("shuffled", old[::-1]), "--format", "jsonl").stdout == b""


def test_diff_by_key_gives_paths(cli):
    cli.write("old", [{"k": 1, "v": [1, 2], "t": 0}, {"k": 1, "v": [3], "t": 0}, {"k": 2}, {"k": 4, "t": 0}])
    new = b'{"k": 4, "t": 1}\n{"k": 1, "v": [0], "w": 0}\n{"k": 3}\n{"k": 1, "v": [1, 2]}\n'
    assert cli.lines("diff", "old", "-", "-k", "k", "--ignore", "t", input=new, status=1) == [
        "removed\told:3",
        "changed\told:2\tstandard input:2\t$.v[0], $.w",
        "added\tstandard input:3",
    ]


def test_diff_of_many_shuffled_rows(cli):
    old = [{"k": n, "v": [0, "x" * (n % 50)]} for n in range(20_000)]
    new = [{**row, "v": [row["k"] % 3, row["v"][1]]} for row in random.Random(0).sample(old, len(old))]
    found, summary = cli.report("diff", cli.write("old", old), cli.write("new", new), "-k", "k", status=1)
    assert summary["paths"] == {"$.v[*]": len(found)} and summary["unchanged"] == 20_000 - len(found) == 6667
    assert all(new[row["new"]["line"] - 1]["k"] == row["old"]["line"] - 1 for row in found)
    assert all(row["paths"] == ["$.v[0]"] for row in found)


def test_public_data(cli, shared):
    _, summary = cli.report("split", *(shared / "data/xcopa").glob("val.*"), "-k", "idx", *SPLIT)
    assert [found["rows"] for found in summary["piles"]] == [858, 88, 154]
    test, socratic, train = (shared / f"data/gsm8k/{name}.jsonl" for name in ("test", "test_socratic", "train"))
    _, summary = cli.report("diff", test, socratic, "-k", "question", status=1)
    assert (summary["changed"], summary["paths"]) == (1319, {"$.answer": 1319})
    assert cli.report("overlap", test, train, "-k", "question")[1]["overlapping"] == 0


def test_assign_split():
    keys = ["q1", 7, 7.0, None, ["a", 1], {"b": 1, "a": 2}, *range(500)]
    for ratios in (RATIOS, {"train": 0.8, "dev": 0.1, "test": 0.1}):
        assert [canonid.assign_split(key, ratios=ratios) for key in keys] == [pile(key, RATIOS) for key in keys]
    assert [canonid.assign_split(key, ratios=RATIOS, salt="é") for key in keys] == [pile(k, RATIOS, "é") for k in keys]
    with pytest.raises(ValueError, match="NaN"):
        canonid.assign_split(float("nan"), ratios=RATIOS)
    with pytest.raises(ValueError, match="above 0"):
        canonid.assign_split(1, ratios={})


def test_dedup_of_an_iterable():
    rows = random_rows(3000)
    assert ids(canonid.dedup(iter(rows))) == list(dict.fromkeys(ids(rows)))
    rows = [{"q": "A", "at": object()}, {"q": "a", "at": float("nan")}, {"q": "b"}]
    for arguments in ({"key": "q"}, {"key": ["q", "q"]}, {"key": lambda row: row["q"]}, {"ignore": "at"}):
        assert list(canonid.dedup(rows, normalize="case", **arguments)) == [rows[0], rows[2]]
    assert next(canonid.dedup(iter(int, 1))) == 0
    with pytest.raises(ValueError, match=r"item 1, at \$.question.*did you mean Question"):
        list(canonid.dedup([{"question": 1}, {"Question": object()}], "question"))
    with pytest.raises(TypeError, match="order"):
        canonid.dedup(rows, {"q", "at"})


def test_a_forgotten_key_does_not_hide_a_leak(cli):
    cli.write("a.jsonl", [{"prompt": "x"}])
    cli.write("b.jsonl", [{"question": "x"}])
    for job in (["overlap", "a.jsonl", "b.jsonl"], ["dedup", "a.jsonl", "--against", "b.jsonl"]):
        assert "choose a --key" in cli.error(*job, "--against-key", "question")
    assert cli("overlap", cli.write("c.jsonl", ["y"]), "b.jsonl", "--against-key", "question").stdout == b""


@pytest.mark.parametrize(
    ("row", "flags", "cause"),
    [
        ({"messages": [{"content": "x"}]}, ["-k", "q", "--against-key", "messages[*].content"], "canonid leaks"),
        ({"id": "1", "q": "x"}, ["-k", "id"], "$.id is integer in a.jsonl and string in b.jsonl"),
        ({"id": 1, "question": "x"}, [], "$.q is string in a.jsonl and missing in b.jsonl"),
    ],
)
def test_keys_of_one_format_that_can_never_match(cli, row, flags, cause):
    cli.write("a.jsonl", [{"id": 1, "q": "x"}])
    for job in (["overlap", "a.jsonl"], ["dedup", "a.jsonl", "--against"]):
        assert cause in cli.error(*job, cli.write("b.jsonl", [row]), *flags)


def test_no_overlap_of_whole_rows_points_to_a_key(cli):
    done = cli("overlap", cli.write("a", [{"id": 1, "q": "x"}]), cli.write("b", [{"id": 2, "q": "x"}]))
    assert b"--key" in done.stderr and b"leaks" in done.stderr


@pytest.mark.parametrize(
    ("first", "second", "old"),
    [
        ("train=8,dev=1,test=1", ["--ratios", "train=9,test=1"], "dev.jsonl"),
        ("a=1,b=1,c=1", ["--ratios", "a=1,b=1", "--salt", "s"], "c.jsonl"),
        ("a=1", ["--ratios", "a=1", "--compress", "gzip"], "a.jsonl"),
    ],
)
def test_an_old_pile_is_not_left_beside_new_ones(cli, first, second, old):
    cli.write("in.jsonl", list(range(200)))
    for _ in range(2):
        cli("split", "in.jsonl", "--ratios", first, "--out-dir", ".")
        cli.write("valid.jsonl", list(range(199, 300)))
    before = {path: path.read_bytes() for path in cli.folder.iterdir()}
    assert f"{old}: this looks like a pile of an earlier split" in cli.error(
        "split", "in.jsonl", *second, "--out-dir", "."
    )
    assert {path: path.read_bytes() for path in cli.folder.iterdir()} == before
