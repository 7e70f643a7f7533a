"""A hit gives a fresh value that is the first one in every respect."""

import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import pathlib
import random
import sqlite3
import struct
import sys
import threading
import types
import typing
import uuid
import zlib

import pytest

import canonid


class Colour(enum.Enum):
    RED = object()


class Label(str, enum.Enum):
    GOOD = "good"


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Point(typing.NamedTuple):
    x: int
    y: object


class Text(str):
    pass


@dataclasses.dataclass
class Verdict:
    score: float
    notes: object = None

    def __post_init__(self):
        self.score *= 2


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    value: object


class Plain:
    pass


class Ordered(collections.OrderedDict):
    pass


@pytest.fixture
def twice(store):
    """The results of a miss and of a hit."""

    def twice(value):
        give = store.cached(lambda value, serial: value, ignore=["value"])
        serial = store.summary()["calls"]
        return give(value, serial), give(None, serial)

    return twice


VALUES = [
    *(None, True, 0, -(2**63), 2**63 - 1, 2**64, -(10**400), 1.0, -0.0, 1e300, 5e-324, 0.1, float("-inf"), 1 + 2j),
    *("", 'é"\\\n\0😀', "\ud83d", "\ud83d\ude00", b"\xff", bytearray(b"a"), [], (), {}, set(), frozenset({(1,)})),
    {"b": 1, "a": {"z": (1, [2]), "y": None}},
    {2: "a", 1: "b", (1, 2): None, None: 0, "\udc00": 1},
    {"$canonid": ["tuple", []]},
    {"a": 1, "$canonid": 2},
    *(decimal.Decimal("1.10"), fractions.Fraction(1, 3), uuid.UUID(int=5), pathlib.Path("a/b"), range(1, 9, 2)),
    *(datetime.date(2020, 1, 2), datetime.time(1, 2, fold=1), datetime.timedelta(-1, 2, 3)),
    datetime.datetime(2020, 1, 2, 3, 4, 5, 6, datetime.timezone.utc),
    datetime.datetime(2020, 1, 2, tzinfo=datetime.timezone(datetime.timedelta(hours=2), "X")),
    *(collections.OrderedDict(b=1, a=2), collections.Counter("aab"), collections.defaultdict(list, a=[1])),
    *(collections.deque([1], 3), types.SimpleNamespace(b=1, a=2)),
    *(Colour.RED, Label.GOOD, Access.READ | Access.WRITE, Point(1, Point(2, None)), {Label.GOOD: 1}),
    *(Verdict(1, [Verdict(2)]), Frozen((1,)), {Frozen(1): Frozen(2)}),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: ascii(value)[:30].partition("<object")[0])
def test_a_hit_has_the_same_types_and_order(twice, value):
    first, second = twice(value)
    assert first is value
    assert (type(second), second, repr(second)) == (type(value), value, repr(value))


def test_random_plain_values(twice):
    chance = random.Random(0)

    def make(depth):
        members = [make(depth + 1) for _ in range(chance.randrange(4 - depth))] if depth < 4 else []
        text = "".join(chr(chance.randrange(chance.choice([128, 0x110000]))) for _ in range(chance.randrange(5)))
        number = struct.unpack("d", chance.randbytes(8))[0]
        keyed = {chance.choice([text + str(index), index]): member for index, member in enumerate(members)}
        return chance.choice([members, tuple(members), keyed, text, number, chance.getrandbits(70) - 2**62, None])

    for _ in range(300):
        first, second = twice(make(0))
        assert ascii(first) == ascii(second)


def test_each_hit_is_fresh(store):
    f = store.cached(lambda: {"list": [Verdict(1, [])]})
    f()["list"][0].notes.append(1)
    f()["list"].clear()
    assert f() == {"list": [Verdict(1, [])]}


def test_pydantic_models_keep_extras_private_attributes_and_what_was_set(load):
    pytest.importorskip("pydantic")
    app = load("""
        import datetime, typing, pydantic
        T = typing.TypeVar("T")
        class Inner(pydantic.BaseModel, frozen=True):
            n: int = pydantic.Field(alias="N")
            @pydantic.field_validator("n")
            def double(cls, n): return n * 2
        class Outer(pydantic.BaseModel, typing.Generic[T], extra="allow"):
            inner: T
            url: pydantic.HttpUrl
            when: datetime.datetime
            unset: int = 0
            _private: str = ""
        @store.cached
        def f():
            made = Outer[list[Inner]](inner=[{"N": 1}], url="http://a.test", when="2020-01-01T00:00+02:00", more=(1,))
            made._private = "p"
            return made
    """)
    first, second = app.f(), app.f()
    assert first is not second and type(first) is type(second) and first == second
    assert (second.inner[0].n, second.more, second._private) == (2, (1,), "p")
    assert second.model_dump_json(exclude_unset=True) == first.model_dump_json(exclude_unset=True)


def test_attrs_msgspec_and_numpy(load, twice):
    numpy, _, _ = (pytest.importorskip(name) for name in ("numpy", "attrs", "msgspec"))
    app = load("import attrs, msgspec\n@attrs.frozen\nclass A: x: int\nclass S(msgspec.Struct): a: A")
    assert twice(app.S(app.A(1)))[1] == app.S(app.A(1))
    for value in (numpy.arange(6, dtype="f4").reshape(2, 3).T, numpy.float64(1.5), numpy.bool_(True), numpy.zeros(0)):
        second = twice(value)[1]
        assert (type(second), second.dtype, second.shape) == (type(value), value.dtype, value.shape)
        assert (second == value).all()


def test_local_classes_that_the_function_can_see(store):
    @dataclasses.dataclass
    class Local:
        value: int

    f = store.cached(lambda: Local(1))
    assert f() == f() == Local(1)
    assert store.summary()["hits"] == 1


def test_a_subclass_keeps_its_attributes(twice):
    text = Text("a")
    text.source = "b"
    second = twice(text)[1]
    assert (type(second), second, second.source) == (Text, "a", "b")


def _cycle():
    value = []
    value.append(value)
    return value


def _hidden_class():
    return dataclasses.make_dataclass("Verdict", ["score"], namespace={"__module__": __name__})(1)


@pytest.mark.parametrize(
    "make",
    [
        object,
        Plain,
        threading.Lock,
        _cycle,
        _hidden_class,
        lambda: iter([]),
        lambda: len,
        lambda: Ordered(a=1),
        KeyError,
    ],
)
def test_a_result_that_cannot_be_stored_comes_with_the_error(store, make):
    value = {"answer": make()}
    give = store.cached(lambda value: value, ignore=["value"])
    with pytest.raises(canonid.UnstorableResult, match="cannot be stored") as error:
        give(value)
    assert error.value.result is value
    assert store.summary()["undigested"] == 1
    assert give(1) == 1


CHANGING = """
    import dataclasses
    @dataclasses.dataclass
    class A:
        x: int
        FIELD
    @store.cached(version=1)
    def f(): return A(*[paid()] * COUNT)
"""


def _changing(load, field="", count=1):
    return load(CHANGING.replace("FIELD", field).replace("COUNT", str(count)))


def test_a_field_added_with_a_default_is_filled_in(load):
    _changing(load).f()
    assert vars(_changing(load, "y: object = None").f()) == {"x": 1, "y": None}


def test_a_result_that_no_longer_fits_its_class_is_computed_again(load):
    _changing(load).f()
    app = _changing(load, "y: int", 2)
    assert app.f() == app.f() == app.A(2, 2)


def test_a_redefined_class_is_the_one_that_a_hit_builds(load):
    app = _changing(load)
    app.f(), app.f()
    exec("@dataclasses.dataclass\nclass A: x: int", vars(app))
    assert app.f() == app.A(1)


def _rewrite(path, body, fix_checksum=True):
    with sqlite3.connect(path) as database:
        key, conditions = database.execute("SELECT key, conditions FROM calls").fetchone()
        database.execute("UPDATE calls SET body = ?", [body])
        if fix_checksum:
            database.execute("UPDATE calls SET checksum = ?", [zlib.crc32(key + bytes(6) + body + conditions.encode())])
    database.close()


def _ask(path, mode):
    with canonid.Store(path, mode) as store:
        return store.cached(lambda: "answer")()


@pytest.mark.parametrize(
    "name", ["this:s", "builtins:print", "subprocess:Popen", "logging:Logger", "builtins:print[builtins:int]"]
)
@pytest.mark.parametrize("form", ['["NAME",{}]', '["enum","NAME","a"]', '["struct","NAME",{},{}]'])
def test_a_name_in_the_store_is_neither_imported_nor_called(path, capsys, name, form):
    _ask(path, "cache")
    _rewrite(path, b'{"$canonid":%b}' % form.replace("NAME", name).encode())
    with pytest.raises(canonid.ReplayMiss, match="not loaded|not a data class"):
        _ask(path, "replay")
    assert "this" not in sys.modules and capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("body", "fix_checksum"),
    [(b'"other"', False), (b'"cut', True), (b"[" * 100_000, True), (b'{"$canonid":["eval","1"]}', True)],
    ids=["checksum", "cut", "deep", "unknown tag"],
)
def test_a_damaged_entry_is_an_error_and_stays(path, body, fix_checksum):
    _ask(path, "cache")
    _rewrite(path, body, fix_checksum)
    for _ in range(2):
        with pytest.raises(canonid.StoreError, match="damaged"):
            _ask(path, "cache")


def test_on_a_full_disk_the_result_is_in_the_error_and_the_store_stays_whole(script):
    source = """
        import canonid, resource, sys
        store = canonid.Store()
        f = store.cached(lambda size: "x" * size)
        if sys.argv[1] == "full":
            resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
        for size in (1, 400_000, 2):
            try:
                print(len(f(size)))
            except canonid.UnstorableResult as error:
                print("unstored", len(error.result))
        print("hits", store.summary()["hits"])
        try:
            store.close()
        except canonid.StoreError as error:
            print("unfinished" in str(error))
    """
    assert script(source, "full").splitlines() == ["1", "unstored 400000", "2", "hits 0", "True"]
    assert script(source, "free").splitlines() == ["1", "400000", "2", "hits 2"]


TABLES = {
    "pandas": [
        "pd.DataFrame({'a': [1.5, None], 's': ['x', None], 'o': [{'k': 1}, (2,)]}, index=[5, 3])",
        "pd.DataFrame([[1, 2]], columns=['a', 'a']).astype('Int64')",
        "pd.DataFrame({'a': [1, 2], 'b': list('xy'), 'c': [0.5, 1]}).groupby(['a', 'b']).agg(['sum', 'max'])",
        "pd.DataFrame()",
        "pd.Series(list('aba'), dtype=pd.CategoricalDtype(list('bac'), ordered=True), name=('n', 1))",
        "pd.Series([1, 2], pd.date_range('2024-03-31', periods=2, freq='D', tz='Europe/Paris'))",
        "pd.Series(['a', None], dtype='string')",
        "pd.Series([[1], None], dtype=pd.ArrowDtype(pa.list_(pa.int8())))",
        "pd.Series(pd.period_range('2024', periods=2, freq='M'))",
        "pd.cut(pd.Series([1, 5]), [0, 2, 9])",
        "pd.Timestamp('2024-10-27 02:30:00.000000001', tz='UTC').tz_convert('Europe/Paris')",
        "[pd.Timestamp('2020-01-01'), pd.Timedelta(1), pd.NaT, pd.NA]",
    ],
    "polars": [
        "pl.DataFrame({'a': [1.5, None, 2], 's': ['x' * 20, None, 'y'], 'l': [[1], [], None]})[1:]",
        "pl.Series('n', ['b', 'a'], pl.Enum(['b', 'a']))",
    ],
    "pyarrow": ["pa.table({'a': [1, None, 3]}).slice(1)", "pa.array(['a', 'b']).dictionary_encode()"],
}


@pytest.mark.parametrize("source", [source for sources in TABLES.values() for source in sources])
def test_a_table_comes_back_the_same(store, source):
    libraries = {short: pytest.importorskip(name) for short, name in zip(["pd", "pl", "pa"], TABLES, strict=True)}
    cached = store.cached(lambda make: make(), ignore=["make"])
    first, again = cached(lambda: eval(source, libraries)), cached(None)
    assert type(again) is type(first) and canonid.explain(first, again) == []


def test_a_librarys_str_comes_back_as_its_own_class(store):
    markupsafe = pytest.importorskip("markupsafe")
    cached = store.cached(lambda: markupsafe.Markup("<b>"))
    assert [(type(one), one) for one in (cached(), cached())] == [(markupsafe.Markup, "<b>")] * 2
