"""Refusals and limits, and `register` as their remedy."""

import collections
import dataclasses
import decimal
import io
import pathlib
import random
import threading

import golden
import pytest

from canonid import MAX_DEPTH, canonical_json, content_id, content_ids, dedup, digest_of, register


@dataclasses.dataclass
class Box:
    content: object


class Empty:
    pass


def nested(wrap, depth, value=0):
    for _ in range(depth):
        value = wrap(value)
    return value


def closed():
    with io.BytesIO() as buffer:
        return buffer


@pytest.mark.parametrize(
    ("value", "error", "words"),
    [
        (random.Random(), TypeError, "random.Random keeps state.*visible_only"),
        (threading.Lock(), TypeError, "lock keeps state.*ignore"),
        (iter("private"), TypeError, "iterator keeps state.*reduce"),
        (Empty(), TypeError, "Empty has no state.*register"),
        (lambda: "private", TypeError, "lambda.*partial"),
        (closed(), ValueError, "BytesIO is closed"),
        (complex("nan"), ValueError, "NaN or Infinity"),
        (decimal.Decimal("inf"), ValueError, "NaN or Infinity"),
    ],
)
def test_a_refusal_names_the_path_the_type_and_the_remedy(value, error, words):
    with pytest.raises(error, match=rf"at \$\.job\.content\[1\]: .*{words}") as refusal:
        digest_of({"job": Box(("private", value))})
    assert "private" not in str(refusal.value)


WRAPS = [Box, lambda x: (x,), lambda x: frozenset([x]), lambda x: {1: x}, lambda x: collections.OrderedDict(a=x)]
WRAPS += [lambda x: golden.Point(x, 0), lambda x: collections.deque([x]), lambda x: golden.Settings(a=x)]


@pytest.mark.parametrize("wrap", WRAPS)
def test_tags_do_not_count_as_depth(wrap):
    assert digest_of(nested(wrap, MAX_DEPTH))
    with pytest.raises(ValueError, match="nested more than 100 levels"):
        digest_of(nested(wrap, MAX_DEPTH + 1))


@pytest.mark.parametrize("leaf", [pathlib.PurePath("a"), golden.Metres(1), golden.Role.USER, range(1), b"a", 1j])
def test_a_tagged_scalar_fits_at_the_limit(leaf):
    assert digest_of(nested(lambda x: [x], MAX_DEPTH, leaf))


@pytest.mark.parametrize("wrap", [Box, lambda x: slice(x), lambda x: golden.put(KeyError(), __cause__=KeyError(x))])
def test_deep_values_are_refused_on_a_thread_too(wrap):
    value, errors = nested(wrap, 1000), []
    thread = threading.Thread(target=lambda: errors.append(pytest.raises(ValueError, digest_of, value)))
    thread.start()
    thread.join()
    assert errors[0].match("nested more than")


def test_a_cycle_is_refused():
    box = Box(None)
    box.content = [box, box]
    with pytest.raises(ValueError, match="contains itself"):
        digest_of(box)


@pytest.mark.parametrize("wrap", [lambda x: Box((x, x)), lambda x: slice(x, x), lambda x: {1: x, 2: x}])
def test_sharing_cannot_blow_up_the_work(wrap):
    with pytest.raises(ValueError, match="1 GiB"):
        digest_of(nested(wrap, 45))


def test_ignore_drops_fields_of_exactly_one_class():
    @dataclasses.dataclass
    class Note:
        text: str
        id: int

    class Reply(Note):
        pass

    assert digest_of(Note("a", 1)) != digest_of(Note("a", 2))
    register(Note, ignore=["id"])
    assert digest_of(Note("a", 1)) == digest_of(Note("a", 2)) != digest_of(Note("b", 1))
    assert digest_of(Reply("a", 1)) != digest_of(Reply("a", 2))
    register(Note)
    assert digest_of(Note("a", 1)) != digest_of(Note("a", 2))


def test_name_keeps_a_digest_through_a_rename(load):
    before = digest_of(golden.put(load("class Old: pass").Old(), x=1))
    new = register(load("class New: pass").New, name="application.Old")
    assert digest_of(golden.put(new(), x=1)) == before


def test_visible_only_accepts_what_python_shows():
    class Dice(random.Random):
        pass

    register(Dice, visible_only=True)
    assert digest_of(Dice(1)) == digest_of(Dice(2)) != digest_of(golden.put(Dice(1), sides=6))


def test_visible_only_includes_public_c_fields():
    class Labelled(property):
        pass

    register(Labelled, visible_only=True)
    assert digest_of(Labelled(golden.tool)) != digest_of(Labelled(fset=golden.tool))


def test_reduce_stands_for_the_state():
    class Dice(random.Random):
        pass

    register(Dice, reduce=Dice.getstate)
    assert digest_of(Dice(1)) == digest_of(Dice(1)) != digest_of(Dice(2))
    assert digest_of(Dice(1)) != digest_of(Dice(1).getstate())
    register(Dice, reduce=lambda dice: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        digest_of([Dice()])
    register(Dice, reduce=lambda dice: dice)
    with pytest.raises(ValueError, match="contains itself"):
        digest_of(Dice())


def test_reduce_may_reuse_one_buffer():
    class Page(int):
        pass

    scratch = bytearray(4096)
    register(Page, reduce=lambda page: (scratch.__setitem__(0, page), scratch)[1])
    assert digest_of([Page(1), Page(2)]) != digest_of([Page(1), Page(3)])


def test_reduce_may_empty_what_is_being_read():
    class Greedy:
        pass

    box = Box({"a": Greedy(), "b": ["x" * 99 + str(n) for n in range(3)]})
    register(Greedy, reduce=lambda _: (box.content.clear(), vars(box).clear()))
    assert "x2" in canonical_json(box)


@pytest.mark.parametrize(
    ("cls", "options"),
    [(dict, {}), (Empty, {"ignore": "id"}), (Empty, {"name": ""}), (Empty, {"reduce": len, "ignore": ["a"]})],
)
def test_register_refuses_rules_that_cannot_work(cls, options):
    with pytest.raises((TypeError, ValueError)):
        register(cls, **options)


@pytest.mark.parametrize(("base", "method"), [(dict, "items"), (list, "__iter__")])
@pytest.mark.parametrize("exception", [KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("call", [content_id, content_ids, lambda rows: list(dedup(rows))])
def test_an_interrupt_inside_an_override_is_passed_on(base, method, exception, call):
    def interrupted(_):
        raise exception

    with pytest.raises(exception):
        call([type("Slow", (base,), {method: interrupted})()])
    assert call([base()])
