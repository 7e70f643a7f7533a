"""One value for each rule of the tagged format. `python tests/objects/golden.py` prints their vectors.

The expected texts in spec/object_vectors.json can never change; new ones may be added.
"""

import array
import collections
import collections.abc
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import functools
import importlib.util
import io
import ipaddress
import json
import pathlib
import re
import time
import types
import typing
import uuid
import zoneinfo

T = typing.TypeVar("T", bound=int)
UserId = typing.NewType("UserId", int)
Point = collections.namedtuple("Point", "x y")


class Colour(enum.Enum):
    RED = 1


class Role(str, enum.Enum):  # noqa: UP042
    USER = "user"


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2
    BOTH = 3


class Planet(enum.Enum):
    EARTH = (6, 1)

    def __init__(self, mass, moons):
        self.moons = moons


@dataclasses.dataclass
class Message:
    role: str
    content: "str | None" = None
    tags: list[str] = dataclasses.field(default_factory=list)


class Plain:
    """Settings.

    Indented.
        More so.
    """

    limit: int = 3

    def __init__(self):
        self.size = 1

    def ask(self, question: str, /, *more, top_k: int = 2, **options) -> str:
        """Ask it."""


class Slotted:
    __slots__ = ("a", "b")


class Shadowing(Slotted):
    __slots__ = ("a", "__dict__")


class Metres(float):
    pass


class Failure(OSError):
    pass


class Options(typing.TypedDict, total=False):
    seed: int


class Pair(typing.NamedTuple):
    left: int
    right: int = 0


@dataclasses.dataclass
class Tree:
    children: list["Tree"]
    note: "Message"


class Box(typing.Generic[T]):
    __version__ = 2


class Settings(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


def tool(city: str, unit: typing.Literal["c", "f"] = "c"):
    """Look up the weather."""


class IntBox(Box[int]):
    scorer = staticmethod(tool)


def local_instance():
    class Model:
        temperature = 0.5

    return Model()


def put(value, **attributes):
    for name, attribute in attributes.items():
        setattr(value, name, attribute)
    return value


def shadowing():
    value = put(Shadowing(), a=1, c=3)
    Slotted.a.__set__(value, 2)
    vars(value)["b"] = 4
    return value


VALUES = {
    "tuple": (1, "é"),
    "set": {10, 9, "a"},
    "frozenset": frozenset([(1,)]),
    "keys that are not strings": {1: "a", "1": "b", None: "c"},
    "reserved key": {"$canonid": 1},
    "bytes": b"\x00\xff",
    "64 bytes": bytes(64),
    "65 bytes": bytes(65),
    "bytearray": bytearray(b"a"),
    "memoryview": memoryview(b"abcd")[::2],
    "array": array.array("h", [1, 2]),
    "BytesIO": io.BytesIO(b"a"),
    "named BytesIO": put(io.BytesIO(b"a"), name="a.wav"),
    "complex": 1 - 2j,
    "Decimal": decimal.Decimal("-1.50"),
    "Fraction": fractions.Fraction(1, 3),
    "UUID": uuid.UUID(int=255),
    "POSIX path": pathlib.PurePosixPath("a//b/.", "c"),
    "Windows path": pathlib.PureWindowsPath("C:/a", "b"),
    "Pattern": re.compile("a+", re.I),
    "ip address": ipaddress.ip_address("fe80::1%eth0"),
    "ip network": ipaddress.ip_network("10.0.0.1/32"),
    "ip interface": ipaddress.ip_interface("10.0.0.1/8"),
    "range": range(3),
    "slice": slice(None, 2),
    "date": dt.date(2024, 2, 29),
    "time": dt.time(1, 2, 3, 4, dt.timezone(dt.timedelta(hours=-1), "X")),
    "datetime": dt.datetime(2024, 11, 3, 1, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("America/New_York")),
    "timedelta": dt.timedelta(seconds=-1),
    "struct_time": time.struct_time((2024, 1, 1, 0, 0, 0, 0, 1, 0, "Z", 60)),
    "OrderedDict": collections.OrderedDict(b=1, a=2),
    "defaultdict": collections.defaultdict(list, a=[1]),
    "Counter": collections.Counter("aa"),
    "deque": collections.deque([1], 2),
    "ChainMap": collections.ChainMap({"a": 1}),
    "mappingproxy": types.MappingProxyType({"a": 1}),
    "SimpleNamespace": types.SimpleNamespace(a=1),
    "namedtuple": Point(1, 2),
    "exception": put(Failure(2, "missing", "f"), __cause__=KeyError("k")),
    "partial": functools.partial(min, 1, key=abs),
    "Ellipsis": ...,
    "enum": Colour.RED,
    "str enum": Role.USER,
    "flag": Access(11),
    "enum with attributes": Planet.EARTH,
    "dataclass": Message("user", "hi"),
    "plain object": Plain(),
    "slots": put(Slotted(), a=None),
    "shadowed slots": shadowing(),
    "subclass of a built-in": put(Metres(1.5), exact=True),
    "instance of a local class": local_instance(),
    "library class": pathlib.Path,
    "plain class": Plain,
    "enum class": Access,
    "dataclass class": Tree,
    "TypedDict class": Options,
    "NamedTuple class": Pair,
    "alias": typing.Dict[str, typing.Optional[typing.Any]],  # noqa: UP006, UP045
    "callable alias": collections.abc.Callable[[T], tuple[()]],
    "ParamSpec": typing.ParamSpec("P").args,
    "NewType": UserId,
    "generic class": IntBox,
    "dict that is its own attributes": Settings(a=1),
    "function": tool,
    "standard function": json.dumps,
    "bound method": Plain().ask,
    "native methods": ["a".upper, str.strip, dict.fromkeys],
}


MISSING = [
    package for package in ("attrs", "msgspec", "numpy", "openai", "pydantic") if not importlib.util.find_spec(package)
]

if "pydantic" not in MISSING:
    import pydantic

    class Step(pydantic.BaseModel):
        why: str = pydantic.Field(description="the reason", max_length=9)

    class Answer(pydantic.BaseModel, extra="allow"):
        """Be brief."""

        steps: list[Step] = pydantic.Field(default_factory=lambda: [])
        score: typing.Annotated[int, pydantic.AfterValidator(abs)] | None = None
        _cache: int = 0

        @pydantic.field_validator("score")
        @classmethod
        def check(cls, score):
            return score

    VALUES |= {
        "pydantic model": Answer(score=1, more=2),
        "pydantic URL": pydantic.AnyUrl("https://example.invalid/a"),
        "secret": pydantic.SecretStr("hunter2"),
        "pydantic class": Answer,
    }

if "attrs" not in MISSING:
    import attrs

    @attrs.define
    class Attrs:
        x: int = attrs.field(default=1, converter=int)
        y: list[int] = attrs.Factory(list)

    VALUES |= {
        "attrs instance": Attrs(),
        "attrs class": Attrs,
    }

if "msgspec" not in MISSING:
    import msgspec

    class Struct(msgspec.Struct, rename="camel", tag="s"):
        top_k: typing.Annotated[int, msgspec.Meta(ge=0)] = 1
        stop: list[str] = []

    VALUES |= {
        "msgspec instance": Struct(),
        "msgspec class": Struct,
    }

if "numpy" not in MISSING:
    import numpy as np

    VALUES |= {
        "ndarray": np.arange(6, dtype="<i2").reshape(2, 3).T,
        "record array": np.zeros(1, np.dtype([("a", "u1"), ("b", "<u2", (2,))], align=True)),
        "object array": np.array([1, "a"], object),
        "numpy scalar": np.float32(1),
        "numpy string": np.str_("a"),
        "dtype": np.dtype("<M8[s]"),
    }

if "openai" not in MISSING:
    import openai

    VALUES |= {
        "sentinel": openai.NOT_GIVEN,
    }


if __name__ == "__main__":
    import golden

    import canonid

    vectors = {name: canonid.canonical_json(value) for name, value in golden.VALUES.items()}
    lines = (f" {json.dumps(name)}: {text}" for name, text in vectors.items())
    print("{\n" + ",\n".join(lines) + "\n}")
