"""Python values and text against `json.dumps` and `json.loads`."""

import collections
import ctypes
import enum
import itertools
import json
import sys

import pytest

import canonid

from .support import PROFILES, recipe, run_python, sha256


@pytest.mark.parametrize("backend", ["portable", "avx2", "avx512"])
def test_seeded_values_on_each_back_end(backend):
    if run_python("print(canonid.BACKEND)", CANONID_BACKEND=backend) != backend:
        pytest.skip(f"this processor cannot run {backend}")
    code = (
        f"from ids import properties; properties.check_values({backend!r}); properties.check_key_caches(); print('ok')"
    )
    assert run_python(code, CANONID_BACKEND=backend) == "ok"


def disguised(base, *arguments):
    """An instance of a subclass whose methods lie, in the ways that `json.dumps` does not ask."""
    lies = dict.fromkeys(["__repr__", "__str__", "__int__", "__float__", "__getitem__"], lambda *_: "lie")
    return type("Disguised", (base,), lies)(*arguments)


def reordered():
    ordered = collections.OrderedDict(b=1, a=2, c=3)
    ordered.move_to_end("b")
    return ordered


class HonestList(list):
    def __iter__(self):
        return iter(self[:])


class HonestDict(dict):
    def items(self):
        return reversed(list(super().items()))


Colour = enum.Enum("Colour", {"RED": "red"}, type=str)


@pytest.mark.parametrize(
    "value",
    [
        (1, (2, ())),
        collections.namedtuple("Point", "y x")(1, 2),
        reordered(),
        collections.defaultdict(list, b=[], a=[1]),
        collections.Counter("banana"),
        enum.IntEnum("Level", "LOW HIGH").HIGH,
        enum.IntFlag("Bits", "A B")(3),
        {Colour.RED: Colour.RED},
        disguised(str, "é東"),
        {disguised(str, "b"): 1, "a": 2},
        disguised(int, 7),
        disguised(int, -(2**80)),
        disguised(float, 1e-7),
        disguised(list, [1, 2]),
        disguised(dict, {"b": 1, "a": 2}),
        HonestList([1, [2]]),
        HonestDict(a=1, b=HonestDict(c=2)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_subclasses_count_as_json_dumps_counts_them(value):
    assert canonid.content_json([value]) == recipe([value])
    assert canonid.content_ids([value]) == [canonid.content_id(value)] == [sha256(recipe(value))]


def test_numpy_floats_and_strings():
    numpy = pytest.importorskip("numpy")
    assert canonid.content_json([numpy.float64(0.1), numpy.str_("é")]) == '[0.1,"é"]'
    for value in (numpy.int64(1), numpy.float32(1), numpy.bool_(True), numpy.zeros(1)):
        with pytest.raises(TypeError, match="numpy"):
            canonid.content_id(value)


def test_raw_surrogates_in_json_text_count_as_json_loads_counts_them():
    pieces = ["\ud83d", "\ude00", r"\ud83d", r"\uDE00", "\\\\", "\\", "ud83d", "é"]
    for parts in itertools.product(pieces, repeat=3):
        source = f'"{"".join(parts)}"'
        try:
            expected = canonid.content_id(json.loads(source))
        except ValueError:
            with pytest.raises(ValueError):
                canonid.content_id_json(source)
        else:
            assert canonid.content_id_json(source) == expected, ascii(source)


@pytest.mark.parametrize("word", ["é", "東京", "😀"])
def test_no_utf8_copy_is_left_on_a_string(word):
    text, source = word * 100, f'"{word * 100}"'
    sizes = sys.getsizeof(text), sys.getsizeof(source)
    for profile in PROFILES:
        canonid.content_ids([{text: text}], profile=profile)
        canonid.content_json({text: text}, profile=profile)
        canonid.content_id_json(source, profile=profile)
    canonid.normalize_text(text)
    assert (sys.getsizeof(text), sys.getsizeof(source)) == sizes


@pytest.mark.parametrize("word", ["é", "東京", "😀"])
def test_a_string_counts_the_same_once_it_has_a_utf8_copy(word):
    text = f'{word}"\n' * 40
    value, size = {text: [text], word: 1}, sys.getsizeof(text)
    before = [canonid.content_id(value, profile=profile) for profile in PROFILES]
    ctypes.pythonapi.PyUnicode_AsUTF8(ctypes.py_object(text))
    assert sys.getsizeof(text) > size
    assert [canonid.content_id(value, profile=profile) for profile in PROFILES] == before
    assert canonid.content_json(value) == recipe(value)


@pytest.mark.parametrize("count", [3, 5000])
def test_dicts_with_and_without_gaps(count):
    value = {f"k{index * 7 % count}": [index] for index in range(count)}
    assert canonid.content_json(value) == recipe(value)
    del value["k1"]
    assert canonid.content_json(value) == recipe(value)


@pytest.mark.parametrize("odd", [[1.5, 2], [1.5, 0.0], [1.5, 2.5, 3.5], [1.5], (1.5, 2.5), 1.5, [1e300, 1.5]], ids=str)
def test_an_odd_element_at_each_place_among_pairs_of_floats(odd):
    for place in range(10):
        pairs = [[index + 0.1, -index / 7 - 1] for index in range(10)]
        pairs[place] = odd
        assert canonid.content_json(pairs) == recipe(pairs)
        assert canonid.digest_of(pairs) == sha256(f"[{','.join(map(canonid.canonical_json, pairs))}]\x1f")


def test_pairs_of_floats_count_toward_the_depth_limit():
    value = [[1.5, 2.5]] * 4
    for _ in range(canonid.MAX_DEPTH - 2):
        value = [value]
    assert canonid.content_json(value) == recipe(value)
    with pytest.raises(ValueError, match="nested"):
        canonid.content_id([value])


@pytest.mark.parametrize("other", ["x", "é\x85", "\u2028\ufeff", "\ud83d", "\ud83d\ude00", "😀"], ids=ascii)
def test_normalize_text_changes_only_line_ends(other):
    assert canonid.normalize_text(f" {other}\r\n\r\r\n{other}\n\r") == f" {other}\n\n\n{other}\n\n"


def test_strings_are_never_changed_on_the_way_in():
    assert len(set(canonid.content_ids(["a\r\n", "a\n", "a", "A", "\u00e9", "e\u0301"]))) == 6
