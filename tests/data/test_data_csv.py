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


SENTENCES = [f"The number {n} is the answer to this one, we think." for n in range(30)]


@pytest.mark.parametrize(
    "rows",
    [
        [[text, "yes", "no", "ABCD"[n % 4]] for n, text in enumerate(SENTENCES)],
        [[text, str(n * 7 + 3)] for n, text in enumerate(SENTENCES)],
        [[text, text.upper()] for text in SENTENCES],
        [[text] for text in SENTENCES],
        [["5.1", "3.5", "setosa"], ["4.9", "3.0", "virginica"]],
        [["ham", "Ok"], ["spam", "Win"], ["ham", "See you"]],
        [["1", "2", "3"], ["4", "5", "6"]],
        [["0", "good"], ["1", "bad"]],
        [["2024-01-05", "Ann"], ["2024-01-06", "Bo"]],
    ],
)
def test_a_first_line_that_is_plainly_data(cli, rows):
    with (cli.folder / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    assert "--no-header" in cli.error("dedup", "a.csv")
    assert cli.lines("id", "a.csv", "--no-header") == ids(dict(zip("1234", row, strict=False)) for row in rows)
    assert cli("dedup", "a.csv", "--no-header", "-k", "1", "-k", len(rows[0])).stdout.startswith(cli.read("a.csv")[:9])
    assert len(cli.lines("id", "a.csv", "--header-line", 1)) == len(rows) - 1


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (["Country", "2019", "2020"], lambda n: [f"c{n}", n, 2020]),
        (["2019", "2020"], lambda n: [n, n]),
        (["Country", "1/22/20", "1/23/20"], lambda n: [f"c{n}", n, n]),
        (["drug", "0.5", "1", "10"], lambda n: [f"d{n}", n, n, n]),
        (["", "0", "1"], lambda n: [n, n % 2, n % 2]),
        (["question", "A", "B", "answer"], lambda n: [SENTENCES[n], "AB"[n % 2] if n < 3 else n, f"x{n}", "AB"[n % 2]]),
        (["How did you hear about this course?", "What would you change in it?"], lambda n: [SENTENCES[n]] * 2),
        (["Timestamp", "Tell us about your week in a few words"], lambda n: [f"2024-01-{n + 1}", SENTENCES[n]]),
        (["I enjoy working with my whole team.", "I would recommend this to a friend."], lambda n: ["Agree", n % 5]),
        (["Python", "Rust"], lambda n: ["Python", "Rust" * (n % 2)]),
        (["word"], lambda n: ["word" if n == 3 else f"w{n}"]),
        (["id", "text", "10"], lambda n: [n, SENTENCES[n], n]),
    ],
)
def test_real_headers_pass(cli, header, row):
    rows = [dict(zip(header, map(str, row(n)), strict=True)) for n in range(30)]
    assert len(cli.lines("id", cli.write("a.csv", sheet(rows)))) >= 29


@pytest.mark.parametrize(
    ("encoding", "cell"),
    [
        ("cp932", b"\x87\x9a\x81\xe6\xfa\x5b\xed\x40\xb1\x83\x5c\xf0\x40"),
        ("big5-hkscs", b"\x88\x62\x87\x40\xa2\xcc\xa4\x51\x88\xa5"),
        ("gb18030", b"\x81\x30\x81\x30\xd6\xd0\x80"),
        ("euc-jp", b"\x8f\xb0\xa1\x8e\xb1\xad\xfa"),
    ],
)
def test_characters_with_two_spellings_keep_their_bytes(cli, encoding, cell):
    header, rows = b"n," + cell + b"\r\n", [b"%d,%s\r\n" % (n, cell * (n % 5)) for n in range(20_000)]
    cli.write("a.csv", header + b"".join(row * 2 for row in rows))
    assert cli("dedup", "a.csv", "--encoding", encoding).stdout == header + b"".join(rows)
    added = cli("id", "a.csv", "--encoding", encoding, "--add-field", "id").stdout.splitlines()
    assert [line.rpartition(b",")[0] for line in added] == cli.read("a.csv").splitlines()


def test_ascii_and_latin_1_are_not_windows_1252(cli):
    cli.write("a.csv", b"q\ncaf\xe9\n\x80\n")
    assert "line 2" in cli.error("id", "a.csv", "--encoding", "ascii")
    assert all(part in cli.error("id", "a.csv", "--encoding", "latin-1") for part in ("line 3", "windows-1252"))
    assert cli.lines("id", "a.csv", "--encoding", "windows-1252", "-k", "q") == ids(["café", "€"])
