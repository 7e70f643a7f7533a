"""What has no ID, and what the refusal says."""

import collections
import datetime
import decimal
import functools
import itertools

import pytest

import canonid

from .support import PROFILES, recipe, sha256

SECRET = "hunter2"


class Twin(str):
    """A key that a dict keeps apart from the same text."""

    __hash__ = object.__hash__


def subclass(base, method, result):
    return type("Lying", (base,), {method: lambda self: result(self)})


def nested(levels, wrap=lambda inner: [inner]):
    return functools.reduce(lambda inner, _: wrap(inner), range(levels), 0)


NOT_JSON = [{SECRET}, SECRET.encode(), datetime.date(2020, 1, 1), decimal.Decimal(1), 1j, range(2), object()]
LIARS = [
    subclass(dict, "items", lambda _: [("a", 2)])(a=1),
    subclass(dict, "items", lambda _: [("a", 2)])(),
    subclass(dict, "items", lambda _: [])(a=1),
    subclass(dict, "items", lambda _: itertools.repeat(("a", 1)))(a=1),
    subclass(list, "__iter__", reversed)([1, 2]),
    subclass(list, "__iter__", lambda _: itertools.repeat(1))([1]),
    subclass(tuple, "__iter__", lambda _: 1 / 0)([1]),
]
JSON_ONLY = ("content", "rfc8785")

REFUSALS = [
    *((TypeError, "keys must be strings", {key: SECRET}, JSON_ONLY) for key in (1, 1.5, None, True, (1,), b"a")),
    (TypeError, "keys must be strings", {"1": "a", 1: "a"}, JSON_ONLY),
    *((TypeError, f"{type(value).__name__}.*digest_of", value, JSON_ONLY) for value in NOT_JSON),
    *((TypeError, "Lying overrides", value, JSON_ONLY) for value in LIARS),
    *((ValueError, "NaN or Infinity", float(word), PROFILES) for word in ("nan", "inf", "-inf")),
    (ValueError, '"twice"', {"twice": SECRET, Twin("twice"): 2}, JSON_ONLY),
    (ValueError, "surrogate", SECRET + "\ud83d\ude00", PROFILES),
    (ValueError, "surrogate", SECRET + "\ude00", ("rfc8785",)),
    *((ValueError, "4300 digits", value, PROFILES) for value in (10**4300, -(10**4300), 1 << 50_000_000)),
    *((ValueError, r"2\^53", value, ("rfc8785",)) for value in (2**53, -(2**53), 10**20)),
]


@pytest.mark.parametrize(("error", "words", "value", "profiles"), REFUSALS, ids=range(len(REFUSALS)))
def test_a_refusal_names_the_path_and_shows_no_value(error, words, value, profiles):
    whole = {"before": SECRET, "outer": [0, {"a.b": value}]}
    calls = (canonid.content_id, canonid.content_json, lambda whole, **named: canonid.content_ids([1, whole], **named))
    for profile, call in itertools.product(profiles, calls):
        with pytest.raises(error, match=words) as caught:
            call(whole, profile=profile)
        assert caught.value.path == '$.outer[1]["a.b"]'
        assert caught.value.path in str(caught.value) and SECRET not in str(caught.value)
        assert canonid.content_json({"b": [1], "a": {}}, profile=profile) == '{"a":{},"b":[1]}'


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("wrap", [lambda inner: [inner], lambda inner: {"z": inner, "a": 0}, lambda inner: (inner,)])
def test_depth(wrap, profile):
    assert len(canonid.content_id(nested(canonid.MAX_DEPTH, wrap), profile=profile)) == 64
    cycle = []
    cycle.append(wrap(cycle))
    for value in (nested(101, wrap), nested(5000, wrap), cycle):
        with pytest.raises(ValueError, match="nested more than 100 levels") as caught:
            canonid.content_id(value, profile=profile)
        assert len(str(caught.value)) < 250


def test_the_longest_integers_are_exact():
    for value in (10**4300 - 1, 1 - 10**4300):
        assert canonid.content_id(value) == sha256(recipe(value))


def test_a_batch_names_the_refused_item():
    with pytest.raises(ValueError, match="item 90000") as caught:
        canonid.content_ids([{"a": "x" * 50}] * 90_000 + [float("nan")])
    assert caught.value.index == 90_000


def test_an_error_of_the_iterable_is_passed_on():
    with pytest.raises(ZeroDivisionError):
        canonid.content_ids(1 // number for number in range(50_000, -1, -1))


@pytest.mark.parametrize(
    ("source", "words", "path"),
    [
        ('{"a": [\n  1e400]}', "line 2, column 3.*NaN or Infinity", "$.a[0]"),
        ('{"é": {"a": 1, "\\u0061": 2}}', '"a" occurs twice', "$.é"),
        ('["é", ]', "line 1, column 7", "$[1]"),
        (b'\n["caf\xe9"]', "line 2, column 6.*UTF-8", "$"),
        ("{}".encode("utf-16"), "line 1, column 1.*UTF-8", "$"),
        ("[" * 1_000_000, "nested more than 100 levels", "$[0][0][0][0][0][0][...][0][0][0][0][0][0]"),
        ('\n["\ud83d", x]', "line 2, column 7", "$[1]"),
        ('\n["\\\ud83d"]', "line 2, column 3.*backslash", "$[0]"),
        ('\n[0, "\ud83d\ude00"]', "line 2, column 7.*surrogate pair", "$[1]"),
    ],
    ids=range(9),
)
def test_refused_text(source, words, path):
    with pytest.raises(ValueError, match=words) as caught:
        canonid.content_id_json(source)
    assert caught.value.path == path


def test_wrong_arguments():
    with pytest.raises(ValueError, match="rfc8785"):
        canonid.content_id(1, profile="jcs")
    with pytest.raises(TypeError, match="use content_id"):
        canonid.content_id_json({"a": 1})
    for one_value in ({"a": 1}, collections.UserDict(a=1), "text", b"text", bytearray(b"text")):
        with pytest.raises(TypeError, match="use content_id"):
            canonid.content_ids(one_value)
    for call in (canonid.content_id, lambda: canonid.content_id(1, "digest"), lambda: canonid.content_id(1, other=2)):
        with pytest.raises(TypeError):
            call()


@pytest.mark.parametrize(("package", "table"), [("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "table")])
def test_a_table_is_not_taken_for_a_list_of_its_columns(package, table):
    with pytest.raises(TypeError, match="use row_ids"):
        canonid.content_ids(getattr(pytest.importorskip(package), table)({"a": [1, 2]}))


def test_a_column_is_a_list_of_its_values():
    assert canonid.content_ids(pytest.importorskip("pandas").Series(["a", "b"])) == canonid.content_ids(["a", "b"])


def test_a_refusal_inside_a_run_of_numbers_names_its_index():
    for filler, index in itertools.product((0.5, 7), range(40)):
        with pytest.raises(ValueError) as caught:
            canonid.content_id([filler] * index + [float("inf")] + [filler] * 20)
        assert caught.value.path == f"$[{index}]"
