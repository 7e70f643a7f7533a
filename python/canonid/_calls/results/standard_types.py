"""The types of the standard library, numpy and pydantic that a result may hold. Subclasses are not among them."""

import base64
import builtins
import datetime
import decimal
import fractions
import importlib
import ipaddress
import pathlib
import sys
import uuid
import zoneinfo
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from ..errors import OutdatedResult

_FACTORIES = (None, list, dict, set, int, float, str, bool, tuple)


def _text(data: bytes | bytearray) -> str:
    return base64.b64encode(data).decode()


def _clock(value: datetime.datetime | datetime.time) -> list[Any]:
    return [value.replace(tzinfo=None).isoformat(), value.tzinfo, value.fold]


def _factory(value: "defaultdict[Any, Any]") -> str | None:
    if value.default_factory not in _FACTORIES:
        raise TypeError("it holds a defaultdict whose factory is not a built-in type; return a dict")
    return value.default_factory and value.default_factory.__name__


def _zone(value: zoneinfo.ZoneInfo) -> list[Any]:
    if value.key is None:
        raise TypeError("it holds a time zone without a name")
    return [value.key]


def _defaultdict(items: dict[Any, Any], factory: str | None) -> "defaultdict[Any, Any]":
    return defaultdict(_FACTORIES[_FACTORIES.index(factory and vars(builtins)[factory])], items)


_BY_TEXT = (
    decimal.Decimal,
    fractions.Fraction,
    uuid.UUID,
    pathlib.PosixPath,
    pathlib.PurePosixPath,
    pathlib.PureWindowsPath,
    ipaddress.IPv4Address,
    ipaddress.IPv6Address,
    ipaddress.IPv4Network,
    ipaddress.IPv6Network,
)
# For each type: its parts, and the value from those parts. Plain JSON holds most ints, floats and strings.
_CODECS: dict[type, tuple[Callable[[Any], list[Any]], Callable[..., Any]]] = {
    **{cls: (lambda value: [str(value)], cls) for cls in _BY_TEXT},
    int: (lambda value: [hex(value)], lambda digits: int(digits, 16)),
    float: (lambda value: [repr(value)], float),
    str: (
        lambda value: [_text(value.encode("utf-8", "surrogatepass"))],
        lambda text: base64.b64decode(text).decode("utf-8", "surrogatepass"),
    ),
    bytes: (lambda value: [_text(value)], base64.b64decode),
    bytearray: (lambda value: [_text(value)], lambda text: bytearray(base64.b64decode(text))),
    complex: (lambda value: [value.real, value.imag], complex),
    range: (lambda value: [value.start, value.stop, value.step], range),
    datetime.date: (lambda value: [value.isoformat()], datetime.date.fromisoformat),
    datetime.datetime: (
        _clock,
        lambda text, zone, fold: datetime.datetime.fromisoformat(text).replace(tzinfo=zone, fold=fold),
    ),
    datetime.time: (_clock, lambda text, zone, fold: datetime.time.fromisoformat(text).replace(tzinfo=zone, fold=fold)),
    datetime.timedelta: (lambda value: [value.days, value.seconds, value.microseconds], datetime.timedelta),
    datetime.timezone: (lambda value: list(value.__getinitargs__()), datetime.timezone),
    zoneinfo.ZoneInfo: (_zone, zoneinfo.ZoneInfo),
    OrderedDict: (lambda value: [list(map(list, value.items()))], OrderedDict),
    Counter: (lambda value: [dict(value)], Counter),
    defaultdict: (lambda value: [dict(value), _factory(value)], _defaultdict),
    deque: (lambda value: [list(value), value.maxlen], deque),
    SimpleNamespace: (lambda value: [vars(value)], lambda state: SimpleNamespace(**state)),
}
_BUILDERS = {cls.__name__: builder for cls, (_, builder) in _CODECS.items()}
_URL_MODULES = {"pydantic.networks": "pydantic.networks", "pydantic_core._pydantic_core": "pydantic_core"}


def take_apart(value: Any) -> tuple[Any, ...] | None:
    cls = type(value)
    if cls in _CODECS:
        if cls in (OrderedDict, Counter) and vars(value):
            raise TypeError(f"it holds a {cls.__name__} with attributes of its own")
        return (cls.__name__, *_CODECS[cls][0](value))
    if (numpy := sys.modules.get("numpy")) and (cls is numpy.ndarray or isinstance(value, numpy.generic)):
        if value.dtype.kind == "O" and cls is numpy.ndarray:
            return ("numpy objects", list(value.flat), list(value.shape))
        if value.dtype.kind not in "biufcmMSU":
            raise TypeError(f"it holds a numpy array of {value.dtype.name}; convert it with tolist()")
        shape = list(value.shape) if cls is numpy.ndarray else None
        return ("numpy", _text(value.tobytes()), value.dtype.str, shape)
    if (cls.__module__, cls.__name__) == ("dspy.primitives.prediction", "Prediction"):
        completions = value.completions and dict(value.completions.items())
        return ("Prediction", dict(value.items()), completions or None, value.get_lm_usage())
    if cls.__module__ in _URL_MODULES and cls.__name__.endswith("Url"):
        return ("Url", str(value), _URL_MODULES[cls.__module__], cls.__name__)
    if cls.__module__ in _URL_MODULES and cls.__name__ == "TzInfo":
        return ("TzInfo", int(value.utcoffset(None).total_seconds()))
    return None


def build(tag: str, content: Any, rest: list[Any]) -> Any:
    if tag == "numpy":
        numpy, (dtype, shape) = _loaded("numpy"), rest
        array = numpy.frombuffer(base64.b64decode(content), dtype).copy()
        return array[0] if shape is None else array.reshape(shape)
    if tag == "numpy objects":
        return _loaded("numpy").fromiter(content, object, len(content)).reshape(rest[0])
    if tag == "Prediction":
        module = _loaded("dspy.primitives.prediction")
        prediction = module.Prediction.from_completions(rest[0]) if rest[0] else module.Prediction()
        prediction._store = content
        prediction.set_lm_usage(rest[1])
        return prediction
    if tag == "Url" and rest[0] in _URL_MODULES.values() and rest[1].endswith("Url"):
        return vars(_loaded(rest[0]))[rest[1]](content)
    if tag == "TzInfo":
        return _loaded("pydantic_core").TzInfo(content)
    return _BUILDERS[tag](content, *rest)


def _loaded(module: str) -> Any:
    if module == "numpy":  # A frame holds arrays, and may be all that the program has seen of numpy.
        return importlib.import_module(module)
    if module not in sys.modules:
        raise OutdatedResult(f"{module} is not loaded")
    return sys.modules[module]
