"""A made-up value that fits a function's return annotation, and depends on nothing but the call's key."""

import collections.abc
import dataclasses
import datetime
import decimal
import enum
import json
import pathlib
import sys
import types
import typing
import uuid
from collections.abc import Callable, Iterable
from typing import Any

from ..errors import StoreError
from ..introspect import annotations_of
from ..keys.ownership import full_name
from ..native import digest_of, stub_for_schema

_DEEP = 4
"""From this depth on, containers are empty and options are None, so that recursive types end."""
_LENGTH = 2
_EPOCH = datetime.datetime(2000, 1, 1, tzinfo=datetime.timezone.utc)


def _marked(key: str) -> str:
    return f"[canonid stub {key[:12]}]"


def _number(key: str) -> int:
    return int(key[:8], 16)


_SIMPLE: dict[Any, Callable[[str], Any]] = {
    None: lambda _: None,
    type(None): lambda _: None,
    str: _marked,
    Any: _marked,
    object: _marked,
    bytes: lambda key: _marked(key).encode(),
    bool: lambda key: bool(_number(key) % 2),
    int: lambda key: _number(key) % 100,
    float: lambda key: _number(key) / 2**32,
    decimal.Decimal: lambda key: decimal.Decimal(_number(key) % 100),
    uuid.UUID: lambda key: uuid.UUID(key[:32], version=4),
    pathlib.Path: lambda key: pathlib.Path(f"canonid-stub-{key[:12]}"),
    datetime.datetime: lambda key: _EPOCH + datetime.timedelta(seconds=_number(key) % 10**8),
    datetime.date: lambda key: _EPOCH.date() + datetime.timedelta(days=_number(key) % 1000),
    datetime.timedelta: lambda key: datetime.timedelta(seconds=_number(key) % 1000),
}


def for_function(function: Any, key: str, known_classes: Iterable[type]) -> Any:
    advice = f"{full_name(function)} has no stored answer, and stub mode cannot make one up"
    annotations = annotations_of(function)
    if "return" not in annotations:
        raise StoreError(f"{advice}: give it a return annotation, or pass stub= to the decorator")
    local = {cls.__name__: cls for cls in known_classes if "<locals>" in cls.__qualname__}
    try:
        holder = types.SimpleNamespace(__annotations__={"return": annotations["return"]})
        hint = typing.get_type_hints(holder, getattr(function, "__globals__", {}), local, include_extras=True)["return"]
        return _Maker(local).value(hint, key, 0)
    except Exception as problem:
        raise StoreError(f"{advice} from its return annotation ({problem}): pass stub= to the decorator") from problem


@dataclasses.dataclass
class _Maker:
    local_classes: dict[str, type]

    def value(self, hint: Any, key: str, depth: int) -> Any:
        origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)

        def part(hint: Any, name: object) -> Any:
            return self.value(hint, digest_of(key, name), depth + 1)

        if hasattr(hint, "model_json_schema") or (origin is typing.Annotated and "pydantic" in sys.modules):
            return _validated(hint, key)
        if origin in _SIMPLE:
            return _SIMPLE[origin](key)
        if origin is typing.Literal:
            return arguments[_number(key) % len(arguments)]
        if origin in (typing.Union, types.UnionType):
            if depth >= _DEEP and type(None) in arguments:
                return None
            return part(next(one for one in arguments if one is not type(None)), "member")
        if origin is typing.Annotated or not isinstance(origin, type):
            # Annotated, Required, NewType and aliases all stand for another type.
            inner = getattr(hint, "__supertype__", None) or getattr(hint, "__value__", None) or (*arguments, Any)[0]
            return self.value(inner, key, depth + 1)
        if issubclass(origin, enum.Enum):
            return list(origin)[_number(key) % len(origin)]
        if (fields := _field_names(origin)) is not None:
            hints = typing.get_type_hints(origin, None, self.local_classes or None, include_extras=True)
            return origin(**{spelling: part(hints.get(name, Any), name) for name, spelling in fields.items()})
        count = 0 if depth >= _DEEP else _LENGTH
        if origin is tuple and arguments and arguments[-1] is not ...:
            return tuple(part(one, index) for index, one in enumerate(arguments))
        if issubclass(origin, collections.abc.Mapping):
            keys, values = (*arguments, str, str)[:2] if origin is not collections.Counter else (str, int)
            made = {part(keys, ["key", index]): part(values, index) for index in range(count)}
            return made if origin.__module__ == "collections.abc" else _filled(origin, made)
        members = [part((*arguments, str)[0], index) for index in range(count)]
        if origin in (list, tuple, set, frozenset, collections.deque):
            return origin(members)
        if origin.__module__ == "collections.abc" and issubclass(list, origin):
            return members
        raise TypeError(f"{full_name(origin)} is not a data type")


def _filled(cls: Any, items: dict[Any, Any]) -> Any:
    mapping = cls()
    mapping.update(items)
    return mapping


def _field_names(cls: Any) -> dict[str, str] | None:
    """For a record type, each field with the name that its constructor takes."""
    if dataclasses.is_dataclass(cls):
        return {field.name: field.name for field in dataclasses.fields(cls) if field.init}
    if hasattr(cls, "__attrs_attrs__"):
        return {field.name: field.alias for field in cls.__attrs_attrs__ if field.init}
    if hasattr(cls, "__required_keys__"):
        return {name: name for name in annotations_of(cls)}
    names = getattr(cls, "_fields", None) or getattr(cls, "__struct_fields__", None)
    return None if names is None else {name: name for name in names}


def _validated(hint: Any, key: str) -> Any:
    """pydantic's constraints are in its JSON schema, which the proxy's stub knows how to meet."""
    adapter = sys.modules["pydantic"].TypeAdapter(hint)
    return adapter.validate_json(stub_for_schema(json.dumps(adapter.json_schema()), key))
