"""No Python function of the user's runs during a digest, whether it ends in a result or a refusal."""

import builtins
import collections
import contextlib
import datetime as dt
import decimal
import fractions
import functools
import gc
import io
import pathlib
import sys
import types

import pytest

from canonid import canonical_json, digest_of, explain

CALLS = []
HOOKS = ["__getattribute__", "__repr__", "__str__", "__eq__", "__hash__", "__iter__", "__len__", "__bool__"]
HOOKS += ["__getitem__", "__reduce_ex__", "__index__", "__float__", "__call__", "items", "keys", "utcoffset"]


def watched(base, meta=type):
    def hook(name):
        def method(*arguments, **keywords):
            CALLS.append(name)
            return getattr(base, name)(*arguments, **keywords)

        return method

    names = [name for name in HOOKS if any(vars(owner).get(name) for owner in base.__mro__)]
    return meta("Watched", (base,), {name: hook(name) for name in names})


def calls_during_digests(value):
    CALLS.clear()
    for job in (digest_of, canonical_json, lambda value: explain(value, [value], show_values=True)):
        with contextlib.suppress(TypeError, ValueError):
            job(value)
    return CALLS


BASES = [
    (str, "a"),
    (int, 10**30),
    (float, 1),
    (complex, 1),
    (bytearray, b"a"),
    (tuple, "a"),
    (frozenset, "a"),
    (collections.OrderedDict, {"a": 1}),
    (collections.defaultdict, list),
    (collections.deque, "a"),
    (decimal.Decimal, 1),
    (fractions.Fraction, 1),
    (dt.timedelta, 1),
    (dt.time, 1),
    (functools.partial, len),
    (io.BytesIO, b"a"),
    (pathlib.PureWindowsPath, "a"),
    (OSError, 1),
]


@pytest.mark.parametrize(("base", "argument"), BASES)
def test_overridden_methods_do_not_run(base, argument):
    assert calls_during_digests(watched(base)(argument)) == []


@pytest.mark.parametrize(
    "wrap",
    [
        lambda key: {key: 1, "b": float("nan")},
        lambda key: {key, 1},
        lambda key: collections.OrderedDict({key: 1, "b": 2}),
        lambda key: types.MappingProxyType(watched(dict)({key: 1})),
        lambda key: types.SimpleNamespace(**{key: 1}),
        lambda key: pathlib.PurePath(key),
        lambda key: dt.time(tzinfo=watched(dt.tzinfo)()),
        lambda key: type("Odd", (), {"__module__": key, "__doc__": key}),
    ],
)
def test_keys_and_members_are_not_hashed_or_compared(wrap):
    assert calls_during_digests(wrap(watched(str)("a"))) == []


def test_a_metaclass_is_not_asked():
    cls = watched(object, meta=watched(type))
    instance = cls()
    instance.x = 1
    assert calls_during_digests([instance, cls, list[cls], cls.mro]) == []


def test_an_import_hook_is_not_called(monkeypatch):
    value, original = watched(fractions.Fraction)(1), builtins.__import__
    monkeypatch.setattr(builtins, "__import__", lambda *arguments: (CALLS.append("import"), original(*arguments))[1])
    assert list(calls_during_digests(value)) == []


def test_garbage_is_not_collected_in_the_walk():
    class Garbage:
        def __del__(self):
            CALLS.append("__del__")

    values = [decimal.Decimal(n) for n in range(5000)] + [pathlib.PurePath("a")] * 5000
    gc.collect()
    garbage = Garbage()
    garbage.cycle = garbage
    del garbage
    CALLS.clear()
    digest_of(values)
    assert CALLS == []
    assert gc.isenabled()
    gc.collect()


LAZY = {"type X = note()": (3, 12), "def X(a: note()): ...": (3, 14), "class X: a: list[note()]": (3, 14)}
LAZY |= {"def X(): ...\nX.__annotate__ = note": (3, 14), "class X: a: calls.append(1)": (3, 14)}


@pytest.mark.parametrize("source", [source for source, version in LAZY.items() if sys.version_info >= version])
def test_a_lazy_annotation_that_needs_user_code_is_refused(load, source):
    module = load(f"calls = []\ndef note(*_): calls.append(1); return {{}}\n{source}")
    with pytest.raises(TypeError, match="without running your code"):
        digest_of(module.X)
    assert module.calls == []
    assert sys.getprofile() is None
