"""`explain`, and seeded properties that tie it and the digest to an independent model of equality."""

import array
import collections
import dataclasses
import datetime as dt
import decimal
import itertools
import json
import random

import golden
import pytest

from canonid import canonical_json, digest_of, explain


@dataclasses.dataclass(eq=False)
class Cell:
    content: object


class Text(str):
    pass


def found(a, b):
    return [(difference.path, difference.kind) for difference in explain(a, b)]


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ({"a": 1, "b": 2}, {"b": 2.0, "c": 1}, [("$.a", "removed"), ("$.b", "type"), ("$.c", "added")]),
        ([Cell((1, 2))], [Cell((1, 3, 4))], [("$[0].content[1]", "value"), ("$[0].content[2]", "added")]),
        ({1, 2}, {2, 3}, [("$[*]", "removed"), ("$[*]", "added")]),
        ({"a": 1}, {"a": 1, 5: 1}, [("$[5]", "added")]),
        (collections.OrderedDict(a=1, b=2), collections.OrderedDict(b=2, a=1), [("$", "value")]),
        (dt.time(1), dt.time(1, tzinfo=dt.timezone.utc), [("$.__tzinfo__", "added")]),
        (array.array("b", [1]), [1], [("$", "type")]),
        (golden.Access.READ, golden.Access.WRITE, [("$", "value")]),
    ],
)
def test_paths_and_kinds(a, b, expected):
    assert found(a, b) == expected


def test_values_show_only_when_asked():
    (hidden,), (shown,) = explain(["yes"], ["no"]), explain(["yes"], ["no"], show_values=True)
    assert (str(hidden), hidden.values) == ("$[0]: value", (None, None))
    assert (str(shown), shown.values) == ('$[0]: value "yes" -> "no"', ('"yes"', '"no"'))


def test_every_pair_of_golden_values_differs():
    for a, b in itertools.product(golden.VALUES.values(), repeat=2):
        assert bool(explain(a, b)) == (a is not b)


LEAVES = [None, True, 1, 1.0, 0.0, -0.0, "1", "", "$canonid", "tuple", "dict", b"1", "31", Text("1"), 1j]
LEAVES += [decimal.Decimal(1), decimal.Decimal("1.0"), dt.date.min, "0001-01-01", golden.Colour.RED]
SEQUENCES, SETS = [list, tuple, collections.deque], [set, frozenset]
MAPPINGS = [dict, collections.OrderedDict, collections.Counter]


def generate(rng, leaves, depth):
    kind = rng.choice([None, None, Cell, *SEQUENCES, *SETS, *MAPPINGS]) if depth else None
    if kind is None:
        return rng.choice(leaves)
    if kind is Cell:
        return Cell(generate(rng, leaves, depth - 1))
    items = [generate(rng, leaves, depth - 1) for _ in range(rng.randrange(3))]
    if kind in SEQUENCES:
        return kind(items)
    keys = [rng.choice([rng.choice(leaves), Cell(item)]) for item in items]
    return kind(keys if kind in SETS else dict(zip(keys, items, strict=True)))


def model(value):
    """Equal exactly when two generated values have the same types and state."""
    kind = type(value)
    if kind is Cell:
        return f"Cell({model(value.content)})"
    if kind not in SEQUENCES + SETS + MAPPINGS:
        return f"{kind.__name__}({value!r})"
    items = [f"{model(key)}: {model(value[key])}" for key in value] if kind in MAPPINGS else list(map(model, value))
    return f"{kind.__name__}({', '.join(items if kind in [*SEQUENCES, collections.OrderedDict] else sorted(items))})"


def sample(seed, count):
    rng = random.Random(seed)
    leaves = rng.sample(LEAVES, 4)
    values = [generate(rng, leaves, rng.randint(1, 3)) for _ in range(count)]
    # The text of a value, read back as plain JSON, is the likeliest thing to be mistaken for it.
    return values + [json.loads(canonical_json(value)) for value in values[: count // 4]]


@pytest.mark.parametrize("seed", range(20))
def test_digests_are_equal_exactly_when_values_are(seed):
    pairs = {(model(value), digest_of(value)) for value in sample(seed, 800)}
    assert len(pairs) == len({state for state, _ in pairs}) == len({digest for _, digest in pairs}) > 100


@pytest.mark.parametrize("seed", range(10))
def test_explain_is_empty_exactly_when_digests_are_equal(seed):
    # Sorting puts equal and nearly equal values side by side.
    for a, b in itertools.pairwise(sorted(sample(seed, 600), key=model)):
        assert (explain(a, b) == []) == (digest_of(a) == digest_of(b))
