"""Values that differ never share a digest, and using a value does not change it."""

import abc
import collections
import copy
import dataclasses
import datetime as dt
import decimal
import enum
import functools
import gc
import io
import ipaddress
import itertools
import json
import pathlib
import subprocess
import sys
import weakref

import golden
import pytest
from golden import put

from canonid import canonical_json, digest_of, register


class Holder:
    def __init__(self, **attributes):
        vars(self).update(attributes)

    @functools.cached_property
    def answer(self):
        return 42


class TwoErrors(KeyError, OSError):
    pass


class Unit:
    __slots__ = ("unit",)


class AddressWithUnit(ipaddress._IPAddressBase, Unit):
    pass


def local(**attributes):
    class Local:
        pass

    return put(put(Local, **attributes)(), x=1)


VARIED = {
    "nested tuple": lambda n: (0, [(n,)]),
    "key type": lambda n: {(1, "1")[n]: 0},
    "end of long bytes": lambda n: bytes(5000) + bytes([n]),
    "position in a buffer": lambda n: (buffer := io.BytesIO(b"ab"), buffer.seek(n))[0],
    "order of an OrderedDict": lambda n: collections.OrderedDict(sorted({"a": 1, "b": 2}.items(), reverse=n)),
    "bound of a deque": lambda n: collections.deque([], n),
    "sign of a decimal zero": lambda n: decimal.Decimal(("0", "-0")[n]),
    "name of a zone": lambda n: dt.timezone(dt.timedelta(0), "AB"[n]),
    "scope of an address": lambda n: ipaddress.ip_address(f"fe80::1%{n}"),
    "unset or None": lambda n: put(Unit(), unit=None) if n else Unit(),
    "file name of an error": lambda n: OSError(2, "missing", str(n)),
    "field of an error's second base": lambda n: put(TwoErrors(), filename=n),
    "characters written": lambda n: put(BlockingIOError(), characters_written=n),
    "slot of a mixin": lambda n: put(AddressWithUnit(), _ip=1, unit=n),
    "cached property of a plain class": lambda n: put(Holder(x=1), answer=n),
    "attribute of a local class": lambda n: local(temperature=n),
    "dunder of a local class": lambda n: local(__tablename__=str(n)),
    "function on a local class": lambda n: local(scorer=staticmethod((golden.tool, put)[n])),
    "class made by type": lambda n: put(type("Holder", (), {"n": n})(), x=1),
    "class made by ABCMeta": lambda n: put(abc.ABCMeta("Made", (), {"n": n})(), x=1),
    "class made by make_dataclass": lambda n: dataclasses.make_dataclass("Made", ["x"], namespace={"n": n})(1),
    "dict that is its own attributes": lambda n: golden.Settings(a=n),
}


@pytest.mark.parametrize("make", VARIED.values(), ids=VARIED)
def test_a_small_difference_counts(make):
    assert digest_of(make(0)) == digest_of(make(0)) != digest_of(make(1))


@pytest.mark.skipif(sys.version_info < (3, 15), reason="tuples could not have slots before")
def test_slots_of_a_tuple_count():
    cls = type("Tagged", (tuple,), {"__slots__": ["unit"]})
    for length in range(4):
        assert '{"unit":"m"}' in canonical_json(put(cls(range(length)), unit="m"))


def test_parts_keep_their_boundaries():
    digests = [digest_of(), digest_of(()), digest_of(1, 2), digest_of((1, 2)), digest_of([1, 2]), digest_of(12)]
    assert len(set(digests)) == len(digests)


@pytest.mark.parametrize(
    ("value", "use"),
    [
        (pathlib.Path("a", "b.txt"), lambda path: (path.suffix, path.parents[0], hash(path), path.exists())),
        (ipaddress.ip_interface("10.1.2.3/8"), lambda address: (address.hostmask, address.network.num_addresses)),
        (golden.Access.READ, lambda flag: ~flag),
        (golden.Plain, lambda cls: (copy.copy(cls()), cls.__annotations__)),
        (golden.tool, lambda function: (function.__annotations__, vars(function))),
    ],
)
def test_use_does_not_change_a_digest(value, use):
    before = digest_of(value)
    use(value)
    assert digest_of(value) == before


def test_a_posix_path_is_spelled_as_str_spells_it():
    pieces = ["", ".", "/", "//", "///", "a", "a/", "/é", "//a//./b", "../.a", "\udc80"]
    for chosen in itertools.product(pieces, repeat=3):
        path = pathlib.PurePosixPath(*chosen)
        assert canonical_json(path).endswith(f'["path",{json.dumps(str(path))}]}}}}]}}')


def test_the_fast_path_for_enums_agrees_with_the_general_one():
    for base, value in [(enum.Enum, (1, [2])), (enum.IntEnum, 10**30), (str, "é"), (float, 0.5)]:
        cls = base("E", {"A": value}) if issubclass(base, enum.Enum) else enum.Enum("E", {"A": value}, type=base)
        fast = canonical_json(cls.A)
        register(cls, ignore=["no such field"])
        assert canonical_json(cls.A) == fast


def test_a_decimal_ignores_the_context():
    before = digest_of(decimal.Decimal("1.2345e30"))
    with decimal.localcontext(decimal.Context(prec=2, capitals=0)):
        assert digest_of(decimal.Decimal("1.2345e30")) == before


def test_a_class_cannot_borrow_a_known_name():
    fake = type("Decimal", (), {"__module__": "decimal"})
    assert canonical_json(put(fake(), x=1)) == '{"$canonid":["decimal:Decimal",{"x":1}]}'


def test_a_spawned_main_module_keeps_its_name(load):
    source = "class Job:\n def __init__(self): self.x = 1"
    assert '"__main__:Job"' in canonical_json(load(source, "__mp_main__").Job())


def test_a_class_changed_after_first_use_is_read_again():
    value = local(n=1)
    cls, seen = type(value), {digest_of(value)}
    for name, changed in [("n", 2), ("m", 0), ("__qualname__", "f.<locals>.Other"), ("__module__", "elsewhere")]:
        setattr(cls, name, changed)
        seen.add(digest_of(value))
    value.__class__ = Holder
    assert len(seen | {digest_of(value)}) == 6


def test_classes_are_not_kept_alive():
    value = local(n=1)
    register(type(value), ignore=["y"])
    digest_of(value, type(value))
    reference = weakref.ref(type(value))
    del value
    gc.collect()
    assert reference() is None


def test_a_new_class_at_an_old_address_gets_its_own_plan():
    for number in range(30):
        cls = type(f"C{number}", (), {"__slots__": [f"s{n}" for n in range(number % 3 + 1)]})
        assert canonical_json(put(cls(), s0=1)).endswith(f':C{number}",{{"s0":1}}]}}')
        del cls
        gc.collect(0)


def test_an_enum_alias_is_its_member():
    size = enum.Enum("Size", {"BIG": 1, "LARGE": 1})
    assert digest_of(size.BIG) == digest_of(size.LARGE) != digest_of(1)


def test_no_optional_package_is_imported():
    script = "import sys, canonid; before = set(sys.modules); canonid.digest_of({1}, int, len, OSError())"
    subprocess.run([sys.executable, "-c", script + "; assert set(sys.modules) == before"], check=True)
