"""Taking a result's objects apart, and finding their classes again without importing anything."""

import contextlib
import dataclasses
import enum
import functools
import importlib
import operator
import sys
import types
import typing
from collections.abc import Callable
from typing import Any

from ..errors import OutdatedResult
from ..introspect import class_attribute, class_dict, instance_dict, is_declared, native_base, slots_of
from ..keys.fingerprint import Fingerprint
from ..keys.ownership import HEAP_TYPE, find, full_name, stored_name
from ..native import MISSING, Watch
from . import standard_types, tables

_BUILT_IN_BASES: dict[type, Callable[[Any], Any]] = {
    str: str.__str__,
    int: int.__index__,
    float: float.__float__,
    tuple: lambda value: list(tuple.__iter__(value)),
    list: list.copy,
    dict: lambda value: dict(dict.items(value)),
}
_NAMELESS = {"builtins:NoneType": type(None), "typing:Union": typing.Union, "typing:Any": Any}


class Results:
    """The types that one function's results may hold."""

    def __init__(self, fingerprint: Fingerprint, namespace: dict[str, Any]) -> None:
        self._fingerprint, self._namespace = fingerprint, namespace

    def take_apart(self, value: Any) -> tuple[Any, ...]:
        """A tag and its content, for a value that is not of a plain built-in type."""
        cls = type(value)
        if (parts := standard_types.take_apart(value) or tables.take_apart(value)) is not None:
            return parts
        if (problem := self._problem(cls)) is not None:
            raise TypeError(f"it holds a {full_name(cls)}, which {problem}")
        name = _type_name(cls)
        with contextlib.suppress(OutdatedResult):
            if self._find(name, Watch()) is cls:
                return self._parts(value, name)
        raise TypeError(f"a later run could not find its class {full_name(cls)}; define that at a module's top level")

    def _problem(self, cls: type) -> str | None:
        """Why instances of a class are not rebuilt. A store may name any class, so this is asked on reading too."""
        if hasattr(cls, "__del__"):
            return "has a finalizer"
        if issubclass(cls, enum.Enum):
            return None
        if _is_struct(cls):
            return "has a __post_init__ that would run again" if hasattr(cls, "__post_init__") else None
        base = _storage(cls)
        if base is not object and base not in _BUILT_IN_BASES:
            return "has state that Python does not show"
        if is_declared(cls) or base in (str, int, float) or (base is tuple and hasattr(cls, "_fields")):
            return None
        if not self._fingerprint.ownership.has_class(cls):
            return "is not a data class; return its data instead"
        if class_attribute(cls, "__eq__") is object.__eq__:
            return "equals no copy of itself; make it a dataclass"
        return None

    def _parts(self, value: Any, name: str) -> tuple[Any, ...]:
        cls = type(value)
        if issubclass(cls, enum.Enum):
            return ("enum", name, value._value_ if isinstance(value, enum.Flag) else value._name_)
        if _is_struct(cls):
            fields = {field: getattr(value, field) for field in cls.__struct_fields__}
            return ("struct", name, fields, instance_dict(value) or {})
        state = dict(instance_dict(value) or {})
        for slot, descriptor in slots_of(cls).items():
            if slot in state:
                raise TypeError(f"a {full_name(cls)} has both a slot and an attribute named {slot}")
            with contextlib.suppress(AttributeError):
                state[slot] = descriptor.__get__(value)
        if (base := _storage(cls)) is not object:
            return ("subclass", name, _BUILT_IN_BASES[base](value), state, list(getattr(cls, "_fields", ())))
        if "_attrs_cached_hash" in state:
            state["_attrs_cached_hash"] = None  # A string's hash differs in each process.
        unset = [field for field in _fields(cls) if field not in state]
        return (name, state, unset) if unset else (name, state)

    def layout(self, name: str) -> tuple[Watch, type, tuple[str, ...], dict[str, Any]]:
        """For Rust, which rebuilds the instances."""
        watch = Watch()
        cls = self._class(name, watch)
        if _storage(cls) is not object or issubclass(cls, enum.Enum):
            raise OutdatedResult(f"{name} has become another kind of class")
        return watch, cls, tuple(_fields(cls)), _setters(cls)

    def complete(self, instance: object, state: dict[str, Any], unset: list[str] | None) -> None:
        """Fills in the fields that a class has gained since, as an SDK's response types often do."""
        for name, default in _fields(type(instance)).items():
            if name not in state and name not in (unset or ()):
                if type(default) not in (type(None), bool, int, float, str):
                    raise OutdatedResult(f"{full_name(type(instance))} has gained the field {name}")
                state[name] = default

    def build(self, tag: str, content: Any, rest: list[Any]) -> Any:
        if tag in tables.BUILDERS:
            return tables.BUILDERS[tag](content, *rest)
        if tag not in ("enum", "struct", "subclass"):
            return standard_types.build(tag, content, rest)
        cls: Any = self._class(content, Watch())
        changed = OutdatedResult(f"{full_name(cls)} has changed")
        if tag == "enum":
            if issubclass(cls, enum.Flag) and type(rest[0]) is int:
                return cls(rest[0])
            if not issubclass(cls, enum.Enum) or rest[0] not in cls.__members__:
                raise changed
            return cls.__members__[rest[0]]
        if tag == "struct":
            if not _is_struct(cls) or set(rest[0]) != set(cls.__struct_fields__):
                raise changed
            instance = cls(**rest[0])
        else:
            base: Any = _storage(cls)
            if type(rest[0]) is not (list if base is tuple else base) or rest[2] != list(getattr(cls, "_fields", ())):
                raise changed
            instance = base.__new__(cls, rest[0])
            if base in (list, dict):
                base.__init__(instance, rest[0])
        for attribute, value in rest[1].items():
            if attribute in slots_of(cls):
                slots_of(cls)[attribute].__set__(instance, value)
            else:
                vars(instance)[attribute] = value
        return instance

    def _class(self, name: str, watch: Watch) -> type:
        cls = self._find(name, watch)
        if not isinstance(cls, type) or self._problem(cls) is not None:
            raise OutdatedResult(f"{name!a} is not a data class")
        return cls

    def _find(self, name: str, watch: Watch) -> Any:
        """The loaded type with this name. `origin[argument,argument]` names a generic one."""
        if name in self._fingerprint.classes:
            return self._fingerprint.classes[name]
        origin, _, inside = name.partition("[")
        if inside:
            generic, arguments = self._find(origin, watch), [self._find(one, watch) for one in _split(inside[:-1])]
            if generic is typing.Union:
                return functools.reduce(operator.or_, arguments)
            if generic in (list, dict, set, frozenset, tuple) or _generic_parts(generic) is not None:
                return generic[tuple(arguments)]
            raise OutdatedResult(f"{origin!a} is not generic")
        module, _, qualname = name.partition(":")
        if module not in sys.modules:
            # The function would have imported these itself.
            for imported in sorted(self._fingerprint.library_imports):
                if imported.partition(".")[0] == module.partition(".")[0]:
                    with contextlib.suppress(ImportError):
                        importlib.import_module(imported)
        is_here = (
            self._namespace.get("__name__", "builtins") == module and qualname.partition(".")[0] in self._namespace
        )
        namespace = self._namespace if is_here else instance_dict(sys.modules.get(module)) or {}
        watch.item(namespace, qualname.partition(".")[0])
        found = _NAMELESS.get(name) or find(namespace, qualname)
        if name not in _NAMELESS and not isinstance(found, type | typing.TypeVar):
            raise OutdatedResult(f"the class {name!a} is not loaded")
        return found


def _is_struct(cls: type) -> bool:
    return "msgspec" in sys.modules and issubclass(cls, sys.modules["msgspec"].Struct)


def _storage(cls: type) -> type:
    """The built-in type that holds an instance's content. OrderedDict has no `__new__` to be found by."""
    native = native_base(cls)
    is_extended = any(base not in (native, object) and not base.__flags__ & HEAP_TYPE for base in cls.__mro__)
    is_extended |= any(base.__module__ == "collections" and base.__name__[0] != "U" for base in cls.__mro__[1:])
    return type if is_extended else native


def _generic_parts(cls: Any) -> dict[str, Any] | None:
    return vars(cls).get("__pydantic_generic_metadata__") if isinstance(cls, type) else None


def _type_name(hint: Any) -> str:
    generic = _generic_parts(hint) or {"origin": typing.get_origin(hint), "args": typing.get_args(hint)}
    if generic["origin"] is not None:
        origin = typing.Union if generic["origin"] is types.UnionType else generic["origin"]
        return f"{_type_name(origin)}[{','.join(map(_type_name, generic['args']))}]"
    return stored_name(hint)


def _split(arguments: str) -> list[str]:
    """Splits at the commas that are outside brackets."""
    parts: list[str] = []
    for piece in arguments.split(","):
        if parts and parts[-1].count("[") > parts[-1].count("]"):
            parts[-1] += "," + piece
        else:
            parts.append(piece)
    return parts


def _fields(cls: Any) -> dict[str, Any]:
    """A class's declared fields and their defaults."""
    if dataclasses.is_dataclass(cls):
        return {field.name: field.default for field in dataclasses.fields(cls)}
    if (attributes := class_attribute(cls, "__attrs_attrs__")) is not MISSING:
        return {field.name: field.default for field in attributes}
    return {name: field.default for name, field in getattr(cls, "__pydantic_fields__", {}).items()}


def _setters(cls: type) -> dict[str, Any]:
    setters = {sys.intern(name): slot.__set__ for name, slot in slots_of(cls).items()}
    holders = (class_dict(base).get("__dict__") for base in cls.__mro__)
    if holder := next((one for one in holders if type(one) is types.GetSetDescriptorType), None):
        setters[sys.intern("__dict__")] = holder.__set__
    return setters
