"""Reading JSON: `id` and `canon`, bad rows, and the forms that files are saved in."""

import bz2
import gzip
import hashlib
import json
import lzma

import pyarrow
import pytest
from data_recipe import ids, random_rows, recipe, text

import canonid

ROWS = [{"q": "café", "n": 1}, {"q": "東京", "n": [2.5, None]}]
CLEAN = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
MANY = random_rows(20_000)


def test_gsm8k_checksum(cli, shared):
    printed = cli("id", shared / "data/gsm8k/train.jsonl")
    assert hashlib.sha256(printed.stdout).hexdigest() == (
        "cd4cafbe7a031ad712314719bb3b4506385e61a424a38987516f5602dc243650"
    )
    assert printed.stderr == b""


@pytest.mark.parametrize("style", [{}, {"indent": 2}, {"indent": 0}, {"separators": ("\n,", "\n:\n")}])
@pytest.mark.parametrize("threads", [1, 5])
def test_many_values_in_any_style(cli, style, threads):
    content = "\n".join(json.dumps(row, **style) for row in MANY)
    assert cli.lines("id", cli.write("a.txt", content), "--threads", threads) == ids(MANY)
    assert cli.lines("canon", input=content.encode()) == [text(row) for row in MANY]


@pytest.mark.parametrize("indent", [None, 1])
def test_an_array_holds_rows_only_when_asked(cli, indent):
    cli.write("a.json", json.dumps(MANY, indent=indent))
    assert cli.lines("id", "a.json") == [recipe(MANY)]
    assert cli.lines("id", "a.json", "--rows") == ids(MANY)
    assert "--rows" in cli.error("id", "a.json", "--key", "q")
    assert json.loads(cli("dedup", "a.json").stdout) == list({recipe(row): row for row in MANY}.values())


def test_a_jsonl_line_is_never_unwrapped(cli):
    assert cli.lines("id", cli.write("a.jsonl", "[1, 2]\n"), "--rows") == [recipe([1, 2])]
    assert cli("dedup", cli.write("b.json", "[1]\n[2]\n[1]\n")).stdout == b"[1]\n[2]\n"
    assert "--format json" in cli.error("dedup", cli.write("c.jsonl", "[\n  1,\n  1\n]\n"))
    assert cli("dedup", "c.jsonl", "--format", "json").stdout == b"[\n  1\n]\n"


@pytest.mark.parametrize("profile", ["content", "digest", "rfc8785"])
def test_profiles(cli, profile):
    rows = [{"é": 1.0, "😀": 1e21, "\uffff": "\x7f"}]
    cli.write("a", rows)
    assert cli.lines("id", "a", "--profile", profile) == canonid.content_ids(rows, profile=profile)
    assert cli.lines("id", "a", "--profile", profile, "-k", "é") == [canonid.content_id(1.0, profile=profile)]
    assert cli.lines("canon", "a", "--profile", profile) == [canonid.content_json(rows[0], profile=profile)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", "\ufeff" + CLEAN),
        ("a.jsonl", CLEAN.replace("\n", "\r\n")),
        ("a.jsonl", "\n \n" + CLEAN.replace("\n", " \n\n\t\n  ")),
        ("a.jsonl", CLEAN.rstrip()),
        ("joined.jsonl", "".join("\ufeff" + line for line in CLEAN.splitlines(keepends=True))),
        ("A.JSONL", CLEAN.encode("utf-16")),
        ("a.jsonl", ("\ufeff" + CLEAN).encode("utf-16-be")),
        ("misnamed.csv", CLEAN),
        ("misnamed.parquet", CLEAN),
        ("a.jsonl.gz", gzip.compress(CLEAN.encode()[:9]) + gzip.compress(CLEAN.encode()[9:])),
        ("no-extension", pyarrow.compress(CLEAN.encode("utf-16"), "zstd", asbytes=True)),
    ],
)
def test_saved_forms(cli, name, content):
    assert cli.lines("id", cli.write(name, content)) == ids(ROWS)
    assert cli.lines("id", input=cli.read(name)) == ids(ROWS)


def test_other_encodings_are_named_and_never_guessed(cli):
    cli.write("a.jsonl", '"a"\n"café"\n'.encode("cp1252"))
    assert all(part in cli.error("id", "a.jsonl") for part in ("line 2", "UTF-8", "--encoding"))
    assert cli.lines("id", "a.jsonl", "--encoding", "latin-1") == ids(["a", "café"])
    assert cli("dedup", "a.jsonl", "--encoding", "cp1252").stdout == cli.read("a.jsonl")
    assert "line 2: the text is not valid Shift_JIS" in cli.error("id", "a.jsonl", "--encoding", "shift_jis")
    assert "--encoding utf-16le" in cli.error("id", input=CLEAN.encode("utf-16-le"))
    assert "line 3" in cli.error("id", input=CLEAN.encode("utf-16") + b"\x00\xd8")


@pytest.mark.parametrize("content", ["", "\n\n", "\ufeff"])
def test_nothing_in_nothing_out(cli, content):
    for name in ("a.jsonl", "a.json", "a.csv"):
        assert cli("id", cli.write(name, content)).stdout == b""


BAD_LINES = [
    (b'{"a": [1, NaN]}', "$.a[1]: NaN or Infinity"),
    (b'{"a": 1, "\\u0061": 2}', "twice"),
    (b'{"a": "\xff"}', "UTF-8"),
    (b"\xff", "UTF-8"),
    (b'{"a": 1} {"a": 2}', "more text follows"),
    (b'{"a": 1},', "no comma between"),
    (b"[" * 101 + b"]" * 101, "nested more than 100 levels"),
    (b"1" * 4301, "4300 digits"),
    (b"// note", "expected a value"),
    *((b'{"a": [1, {"b": "c,"}], "d": 2}'[:length], "malformed JSON") for length in range(1, 31)),
]


def test_bad_lines_are_set_aside_one_by_one(cli):
    good = [{"n": n, "pad": "x" * 9000} for n in range(len(BAD_LINES))]
    pairs = zip(BAD_LINES, good, strict=True)
    cli.write("a.jsonl", b"".join(bad + b"\n" + json.dumps(row).encode() + b"\n" for (bad, _), row in pairs))
    assert cli.lines("id", "a.jsonl", "--rejects", "bad.jsonl") == ids(good)
    for number, (reject, (bad, cause)) in enumerate(zip(cli.rows("bad.jsonl"), BAD_LINES, strict=True)):
        assert (reject["file"], reject["line"]) == ("a.jsonl", 2 * number + 1)
        assert cause in f"{reject['path']}: {reject['error']}"
        assert (reject["text"].encode() if "text" in reject else bytes.fromhex(reject["hex"])) == bad + b"\n"


@pytest.mark.parametrize(("bad", "cause"), [*BAD_LINES[:4], (b'{"a":', "ends before"), (b'{"a": 1,', "ends before")])
def test_a_bad_line_stops_the_command_at_its_own_line(cli, bad, cause):
    before = "".join(json.dumps(row, indent=1) + "\n" for row in MANY)
    done = cli("id", cli.write("a.jsonl", before.encode() + bad + b"\n{}\n{}\n"), status=2)
    assert f"a.jsonl: line {before.count(chr(10)) + 1}, " in done.stderr.decode() and cause in done.stderr.decode()
    assert done.stdout.decode().split() == ids(MANY)


def test_rows_that_are_cut_short_one_after_another(cli):
    cli.write("a.jsonl", '{"a": 1,\n{"a":\n{"a": [\n{"a": 4}\n')
    assert "line 1, " in cli.error("id", "a.jsonl")
    assert cli.lines("id", "a.jsonl", "--rejects", "bad") == [recipe({"a": 4})]
    assert [reject["line"] for reject in cli.rows("bad")] == [1, 2, 3]


def test_a_broken_document_sheds_no_rows(cli):
    cli.write("a.json", '{\n  "a": [\n    NaN,\n    {"b": 2}\n  ]\n}\n7\n')
    assert "line 3, column 5, at $.a[0]" in cli.error("id", "a.json")
    assert cli.lines("id", "a.json", "--rejects", "bad") == [recipe(7)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[1,\n2,\n]", "line 3, row 3"),
        ("[1,\n2", "ends before"),
        ("[1,", "ends before"),
        ("[", "ends before"),
        ("[1\n2]", "expected , or ]"),
        ('[1, "a, 2]', "ends before"),
        ("[1}", "expected , or ]"),
        ("[1] 2", "--format jsonl"),
    ],
)
def test_a_broken_array_cannot_be_set_aside(cli, content, cause):
    assert cause in cli.error("id", cli.write("a", content), "--format", "json", "--rejects", "bad")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("```json\n[1]\n```\n", "Markdown code fence"),
        ("// note\n[1]\n", "no comments"),
        ("[\n  1,\n  /* note */ 2\n]", "no comments"),
        ('{"a": 1}\n# note\n', "no comments"),
        ("[\n  1,\n]", "no comma before"),
        ('[{"a": [1, ]}]', "no comma before"),
        ('1\n{"a": 1,}\n', "no comma before"),
        ("{'a': 1}\n", "json.dumps"),
    ],
)
def test_common_slips_are_named(cli, content, cause):
    assert cause in cli.error("dedup", cli.write("a.json", content))


@pytest.mark.parametrize("content", ["```json\n[\n  1,\n  1\n]\n```\n", "Here it is:\n[1, 1]", "[1, 1]\n// end"])
def test_an_array_among_other_text_is_not_taken_for_one_row(cli, content):
    assert "one array among other text" in cli.error("dedup", cli.write("a.json", content), "--rejects", "bad")
    assert json.loads(cli("dedup", "a.json", "--rejects", "bad", "--format", "jsonl").stdout) == [1, 1]
    assert cli.lines("id", "a.json", "--rejects", "bad") == [recipe([1, 1])]


def test_bad_rows_of_an_array(cli):
    cli.write("a.json", b'[\n {"a": 1},\n {"a":\n  NaN},\n {"a": "\xff"},\n {"b": 3},\n {"a": 2}\n]')
    assert "line 4, column 3, row 2, at $.a" in cli.error("dedup", "a.json")
    assert cli("dedup", "a.json", "-k", "a", "--rejects", "bad").stdout == b'[\n {"a": 1},\n {"a": 2}\n]\n'
    assert [(reject["line"], reject["row"]) for reject in cli.rows("bad")] == [(3, 2), (5, 3), (6, 4)]


def test_half_an_emoji_harms_no_other_row(cli):
    assert cli.lines("id", input=b'"\\ud83d"\n1\n') == [canonid.content_id("\ud83d"), recipe(1)]


def test_a_row_larger_than_a_chunk(cli):
    rows = [1, {"rows": MANY, "text": "x" * 2_000_000}, 2]
    for indent in (None, 1):
        assert cli.lines("id", input="\n".join(json.dumps(row, indent=indent) for row in rows).encode()) == ids(rows)


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: pyarrow.compress(data, "zstd", asbytes=True)])
def test_a_cut_off_archive_is_an_error(cli, pack):
    assert "a.jsonl: " in cli.error("dedup", cli.write("a.jsonl", pack(CLEAN.encode())[:-3]))


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress])
def test_other_compressions_are_named(cli, pack):
    assert "bzip2 or xz" in cli.error("id", cli.write("a.csv", pack(CLEAN.encode())))
    assert "bzip2 or xz" in cli.error("id", input=cli.read("a.csv"))


def test_each_row_is_answered_as_it_arrives(cli):
    with cli.start("id") as process:
        for row in ROWS:
            process.stdin.write(json.dumps(row).encode() + b"\n")
            process.stdin.flush()
            assert process.stdout.readline().decode().strip() == recipe(row)
        process.stdin.close()


def test_names_cannot_control_the_terminal(cli):
    assert "\x1b" not in cli.error("id", cli.write("\x1b[2J.jsonl", [{"\x1b[2J": 1}]), "-k", "q")


def test_a_path_with_half_an_emoji_selects_no_other_field(cli):
    cli.write("a.jsonl", [{chr(0xD83D): 1, "\ufffd": 2, "😀": 3}])
    for flag in ("--key", "--ignore"):
        assert "lone surrogate" in cli.error("canon", "a.jsonl", flag, r'["\ud83d"]')
    assert cli.lines("canon", "a.jsonl", "-k", r'["\ufffd"]', "-k", r'["\ud83d\ude00"]') == ["[2,3]"]


def test_zeros_after_gzip(cli):
    assert cli.lines("id", input=2 * (gzip.compress(CLEAN.encode()) + bytes(70_000))) == ids(ROWS * 2)
    cli.error("id", input=gzip.compress(CLEAN.encode()) + b"\0\0more")


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_nan_is_refused_only_in_the_key(cli, name):
    scores = [float("nan"), float("nan"), [float("inf"), "NaN", -float("inf")], "<nonfinite:NaN>"]
    rows = [{"s": score, "q": 'NaN "'} for score in scores]
    cli.write(name, rows if name == "a.jsonl" else json.dumps(rows, indent=1).replace("-Infinity", "-1e999"))
    assert cli.lines("id", name, "--rows", "--ignore", "s") == ids([{"q": 'NaN "'}] * 4)
    assert cli.report("dedup", name, "-k", "q", "-o", "out")[1]["conflicts"] == 2
    assert b"NaN," in cli.read("out")
    for flags in ([], ["-k", "s"], ["--ignore", "q"], ["--normalize", "case"]):
        assert "at $.s: NaN or Infinity" in cli.error("dedup", name, *flags)


def test_nan_hides_no_other_fault(cli):
    bad = [
        '{"s": NaN, NaN: 1, "q": 1}',
        '{"s": NaN, "q": nan}',
        '{"s": NaN, "q": 1} 2',
        '{"s": NaN, "q": 1',
        '{"s": NaN}',
    ]
    cli.write("a.jsonl", "".join(f'{line}\n{{"q": 0, "s": NaN}}\n' for line in bad))
    assert cli.lines("id", "a.jsonl", "-k", "q", "--rejects", "bad") == ids([0] * len(bad))
    assert [reject["text"] for reject in cli.rows("bad")] == [f"{line}\n" for line in bad]
