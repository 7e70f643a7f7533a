"""`sample`, with a sort of all positions as its plain twin."""

import random

import pytest
from data_recipe import recipe

ROWS = [{"q": f"q{n % 4000}", "n": n, "label": [0, "0", None][n % 3] if n > 4 else "rare"} for n in range(10_000)]


def drawn(rows, count, salt="v1"):
    keys = set(sorted({row["q"] for row in rows}, key=lambda key: recipe(["split-v1", salt, key]))[:count])
    return [row for row in rows if row["q"] in keys]


@pytest.mark.parametrize("count", [0, 1, 50, 5000])
def test_the_lowest_keys_with_all_their_rows(cli, count):
    rows = random.Random(count).sample(ROWS, len(ROWS))
    found, summary = cli.report("sample", cli.write("a.jsonl", rows), "-k", "q", "-n", count)
    assert found == drawn(rows, count)
    assert (summary["keys"], summary["kept"], summary["short"]) == (min(count, 4000), len(found), count > 4000)


def test_for_each_label_from_a_pipe(cli):
    flags = ["-k", "q", "-n", 20, "--per", "label", "--salt", "s"]
    found, summary = cli.report("sample", *flags, input=cli.read(cli.write("a", ROWS)))
    expected = [
        row for label in (0, "0", None, "rare") for row in drawn([r for r in ROWS if r["label"] == label], 20, "s")
    ]
    assert found == sorted(expected, key=lambda row: row["n"])
    assert (summary["keys"], summary["labels"], summary["short"]) == (65, 4, 1)
    assert "did you mean label?" in cli.error("sample", "a", "-n", 1, "--per", "lable")


def test_bad_rows_are_set_aside_once_and_the_header_stays(cli):
    cli.write("a.csv", "q,label\nx,a\nshort\ny,b\n")
    cli("sample", "a.csv", "-n", 1, "--per", "label", "--rejects", "bad", "-o", "a.csv")
    assert cli.read("a.csv") == b"q,label\nx,a\ny,b\n" and len(cli.rows("bad")) == 1
    assert "whole float" in cli.error("sample", "-n", 1, input=b"6\n7.0\n")
