"""Reading and writing CSV and TSV, with Python's csv module as the plain twin."""

import csv
import io
import random

import pytest
from data_recipe import ids, random_text, recipe

ROWS = [{"q": "two\nlines", "label": "007"}, {"q": "café, noir", "label": "None"}, {"q": '5" nail', "label": "1e3"}]
CLEAN = 'q,label\n"two\nlines",007\n"café, noir",None\n5" nail,1e3\n'


def sheet(rows, **dialect):
    out = io.StringIO()
    writer = csv.DictWriter(out, list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


@pytest.mark.parametrize("dialect", [{}, {"delimiter": ";", "quoting": csv.QUOTE_ALL}, {"delimiter": "\t"}])
def test_many_rows(cli, dialect):
    rng = random.Random(0)
    rows = [{"n": str(n), "a": random_text(rng), "b": random_text(rng)} for n in range(30_000)]
    content = sheet(rows, **dialect)
    assert cli.lines("id", cli.write("a.csv", content)) == ids(rows)
    assert cli("dedup", "a.csv", "a.csv").stdout.decode() == content
    assert f"line {content.count(chr(10)) + 1}, at $.a" in cli.error("id", cli.write("a.csv", content + "short"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CLEAN),
        ("A.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("a.csv", CLEAN.replace("\n", "\r")),
        ("a.csv", "\n" + CLEAN.replace("007\n", "007\n\n  \n,\n") + ",\n,"),
        ("a.csv", CLEAN.rstrip()),
        ("a.csv", sheet(ROWS, delimiter=";")),
        ("a.csv", "sep=;\r\n" + sheet(ROWS, delimiter=";")),
        ("a.csv", sheet(ROWS, quoting=csv.QUOTE_ALL)),
        ("a.csv", sheet(ROWS, lineterminator=",,\n")),
        ("a.csv", sheet([dict(reversed(row.items())) for row in ROWS])),
        ("a.csv", 'label, q\n007, "two\nlines"\nNone, "café, noir"\n1e3, 5" nail\n'),
        ("a.csv", CLEAN.replace("q,label", "q ,label ")),
        ("a.tsv", sheet(ROWS, delimiter="\t").encode("utf-16")),
    ],
)
def test_saved_forms(cli, name, content):
    assert cli.lines("id", cli.write(name, content)) == ids(ROWS)
    cli("id", name, "--add-field", "row, id", "-o", "out.csv")
    assert cli.lines("id", "out.csv") == ids({**row, "row, id": recipe(row)} for row in ROWS)
    cli("dedup", name, name, "-o", "out.csv")
    assert cli.lines("id", "out.csv") == ids(ROWS)


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("Report\n\nq,a\n1,2\n3,4\n", ["--header-line", "3"]),
        ("Report,\n,\nq,a\n1,2\n3,4\n", ["--header-line", "3"]),
        ("# one\n# two\nq;a\n1;2\n3;4\n", ["--header-line", "3"]),
        ("q,q\n1,2\n3,4\n", ["--columns", "q,a"]),
        ("q,\n1,2\n3,4\n", ["--columns", "q,a"]),
    ],
)
def test_an_ambiguous_header_names_the_flag_that_settles_it(cli, content, flags):
    assert flags[0] in cli.error("id", cli.write("a.csv", content), "--rejects", "bad")
    assert cli.lines("id", "a.csv", *flags) == ids([{"q": "1", "a": "2"}, {"q": "3", "a": "4"}])


def test_an_ambiguous_delimiter(cli):
    assert "--delimiter" in cli.error("id", cli.write("a.csv", "q;price, EUR\na;1,5\n"))
    assert cli.lines("id", "a.csv", "--delimiter", ";") == [recipe({"q": "a", "price, EUR": "1,5"})]


def test_one_column_and_no_header(cli):
    assert cli.lines("id", cli.write("a.csv", 'q\na; b\n""\n\nc\n'), "-k", "q") == ids(["a; b", "", "c"])
    assert cli("dedup", "--format", "csv", "--no-header", "--columns", "q", input=b"a\nb\na").stdout == b"a\nb\n"
    assert "--format csv" in cli.error("id", input=CLEAN.encode())


def test_a_stray_quotation_mark_never_swallows_rows(cli):
    cli.write("a.tsv", 'q\ta\n"open\t1\nnext\t2\n"Hi" he said\t3\n')
    assert all(part in cli.error("id", "a.tsv", "--rejects", "bad") for part in ("line 2", "--no-quotes"))
    assert cli.lines("id", "a.tsv", "--no-quotes", "-k", "q") == ids(['"open', "next", '"Hi" he said'])
    assert "never closed" in cli.error("id", cli.write("a.csv", 'q,a\n1,"2\n3,4\n'))


def test_bad_rows(cli):
    cli.write("a.csv", b'q,a\n1,2\n1\n1,2,3\n"1"x,2\n1,\xe9\n3,4\n')
    assert cli.lines("id", "a.csv", "-k", "q", "--rejects", "bad") == ids(["1", "3"])
    assert [(row["line"], row["path"]) for row in cli.rows("bad")] == [(3, "$.a"), (4, "$"), (5, "$"), (6, "$.a")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("b.csv", "label,q\n1,x\n", "columns"), ("b.csv", "q;label\n1;x\n", "delimiters"), ("b.jsonl", "{}", "formats")],
)
def test_inputs_that_share_an_output_must_agree(cli, name, content, cause):
    assert f"{cause} differ" in cli.error("dedup", cli.write("a.csv", CLEAN), cli.write(name, content))


def test_a_spreadsheet_keeps_its_encoding(cli):
    for content in (CLEAN.encode("utf-8-sig"), CLEAN.encode("utf-16")):
        assert cli("dedup", cli.write("empty.csv", ""), cli.write("a.csv", content)).stdout == content


def test_real_sheets(cli, shared):
    for path in (shared / "data/bbq").glob("*.csv"):
        with path.open(encoding="utf-8") as file:
            assert cli.lines("id", path) == ids(csv.DictReader(file))
