"""A long list is shared out between threads. An iterator never is, so it is the plain twin."""

import collections
import enum
import math

import pytest

import canonid


class Level(enum.IntEnum):
    LOW = 1


def rows(count=20_000):
    return [{"n": n, "text": "é" * (n % 90), "pair": (n / 7, None), f"k{n % 50}": []} for n in range(count)]


@pytest.mark.parametrize("profile", ["content", "digest", "rfc8785"])
@pytest.mark.parametrize("kind", [list, tuple])
def test_ids_come_in_order(profile, kind):
    values = rows()
    assert canonid.content_ids(kind(values), profile=profile) == canonid.content_ids(iter(values), profile=profile)


@pytest.mark.parametrize("every", [7, 9_001])
@pytest.mark.parametrize("odd", [2**70, Level.LOW, collections.OrderedDict(b=1, a=2), [["x" * 2000]] * 1200])
def test_values_that_need_the_interpreter_keep_their_place(odd, every):
    values = rows()
    for index in range(5_000, len(values), every * (500 if isinstance(odd, list) else 1)):
        values[index] = {"odd": odd}
    assert canonid.content_ids(values) == [canonid.content_id(value) for value in values]


@pytest.mark.parametrize(("bad", "error"), [(math.nan, ValueError), ({1: 2}, TypeError), (b"", TypeError)])
def test_the_first_refusal_is_the_one_reported(bad, error):
    values = rows()
    values[12_345] = {"first": bad}
    values[14_000] = {"second": bad}
    with pytest.raises(error) as caught:
        canonid.content_ids(values)
    assert (caught.value.index, caught.value.path) == (12_345, "$.first")
