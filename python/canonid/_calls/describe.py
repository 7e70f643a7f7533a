"""Describing a value that a function reads, and noting the user's code that is found in it.

Whatever is looked at goes through a `Watch`, which later tells quickly whether the description still holds.
"""

import contextlib
import contextvars
import functools
import gc
import logging
import operator
import os
import re
import sys
import types
import typing
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

from .bytecode import reads_of, template_attributes
from .native import MISSING, Watch, digest_of, is_credential
from .ownership import Ownership, full_name, library_name

SCALARS = (str, int, float, bool, bytes, type(None))
LAZY_IMPORT = getattr(types, "LazyImportType", None)
_CONTAINERS = (dict, list, tuple, set, frozenset, deque)
_DEEPEST = 100
# A decorator's other dicts are as likely to be its caches.
_SETTINGS = re.compile("kwargs|params|options|config|settings")


class Inert:
    """An object that decides no answer, so that a cached function may use it freely."""


class Scope(NamedTuple):
    """The options of the cached function that a piece of code was reached from."""

    ignore: frozenset[str] = frozenset()
    version: Any = None


class Place(NamedTuple):
    """Where a value was found."""

    path: str
    scope: Scope
    is_strict: bool
    """Whether a value that cannot be identified is an error. Otherwise it counts by its type."""
    seen: dict[int, tuple[int, object]]
    depth: int = 0

    def under(self, step: str) -> "Place":
        return self._replace(path=self.path + step, depth=self.depth + 1)


class Unidentifiable(Exception):
    def __init__(self, path: str, problem: str, kind: type[Exception] = TypeError) -> None:
        self.path, self.problem, self.kind = path, problem, kind


def is_opaque(description: object) -> bool:
    return isinstance(description, list) and description[0] == "opaque"


def class_dict(cls: type) -> dict[str, Any]:
    """The dict behind a class's read-only view."""
    return typing.cast(dict[str, Any], gc.get_referents(vars(cls))[0])


def instance_dict(value: object) -> dict[str, Any] | None:
    try:
        state = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return None
    return state if type(state) is dict else None


def slots_of(cls: type) -> dict[str, MemberDescriptorType]:
    declaring = (base for base in reversed(cls.__mro__) if "__slots__" in vars(base))
    return {name: slot for base in declaring for name, slot in vars(base).items() if type(slot) is MemberDescriptorType}


def native_base(cls: type) -> type:
    """The nearest base that is written in C."""
    is_native = (type(vars(base).get("__new__")) is BuiltinFunctionType for base in cls.__mro__)
    return next(base for base, native in zip(cls.__mro__, is_native, strict=True) if native)


def is_declared(cls: type) -> bool:
    markers = ("__dataclass_fields__", "__pydantic_fields__", "__attrs_attrs__", "__struct_fields__")
    return any(marker in vars(base) for base in cls.__mro__ for marker in markers)


def class_attribute(cls: type, name: str) -> Any:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), MISSING)


def _serialized_digest(value: object) -> str:
    """The pickle is only hashed: it is never stored or loaded."""
    import pickle

    return digest_of(pickle.dumps(value, protocol=5))


class Describer(ABC):
    """Turns values into plain JSON. A subclass follows the code that turns up."""

    def __init__(self, ownership: Ownership) -> None:
        self.watch = Watch()
        self.ownership = ownership
        self.ignored: set[str] = set()
        self.attributes: set[str] = set()
        """Every attribute name that the reached code, or a template of its, reads from any object."""

    @abstractmethod
    def own_function(self, function: FunctionType, place: Place) -> object: ...

    @abstractmethod
    def own_class(self, cls: type, scope: Scope, *, is_value: bool) -> object: ...

    @abstractmethod
    def own_module(self, module: ModuleType, scope: Scope) -> object: ...

    @abstractmethod
    def cached_function(self, function: FunctionType, place: Place) -> object | None:
        """The description of a wrapper that `Store.cached` made, or None for any other function."""

    def is_ignored(self, scope: Scope, *names: str) -> bool:
        matches = scope.ignore.intersection(names)
        self.ignored |= matches
        return bool(matches)

    def describe(self, value: Any, place: Place) -> object:
        cls = type(value)
        if place.depth > _DEEPEST:
            raise Unidentifiable(place.path, f"is nested more than {_DEEPEST} levels deep", ValueError)
        if value is MISSING:
            return ["unset"]
        if (description := self._code(value, place)) is not None:
            return description
        if issubclass(cls, logging.Logger | logging.LoggerAdapter | Inert) or cls.__module__ == "asyncio.locks":
            return ["opaque", "inert"]
        if cls is str:
            self.attributes.update(template_attributes(value))
        # A rate limiter may have a digest, but one that follows the number of calls in flight.
        is_limiter = class_attribute(cls, "acquire") is not MISSING and not self.ownership.has_class(cls)
        if is_limiter or value is os.environ or value is sys.modules:
            return self._opaque(value, place)
        if not any(name.startswith(place.path + ".") for name in place.scope.ignore):
            try:
                return self.digest(value, place)
            except (TypeError, ValueError) as refusal:
                if "limit of 1 GiB" in str(refusal):
                    raise Unidentifiable(place.path, "is above the limit of 1 GiB", ValueError) from None
        if cls in (float, complex, str, int):
            return [cls.__name__, hex(value) if cls is int else ascii(list(value) if cls is str else value)]
        if id(value) in place.seen:
            return ["again", place.seen[id(value)][0]]
        place.seen[id(value)] = (len(place.seen), value)
        return self._parts(value, place)

    def digest(self, value: object, place: Place) -> object:
        digest, met = self.watch.digest(value)
        return [digest, self.reach(met, place)] if met else digest

    def reach(self, met: list[Any], place: Place) -> list[object]:
        """Follows the functions and classes that a digest covered only by name and shape."""
        lenient = place._replace(is_strict=False)
        found = []
        for one in sorted(met, key=full_name):
            if not isinstance(one, type):
                found.append(self.describe(one, lenient))
            elif self.ownership.has_class(one):
                found.append(self.own_class(one, place.scope, is_value=True))
        return found

    def _code(self, value: Any, place: Place) -> object | None:
        """The description of something that is code rather than data."""
        cls = type(value)
        if cls is FunctionType:
            if (cached := self.cached_function(value, place)) is not None:
                return cached
            if self.ownership.has_function(value):
                return self.own_function(value, place)
            return ["library", library_name(value), *self._library_closure(value, place)]
        if issubclass(cls, type):
            is_own = self.ownership.has_class(value)
            return self.own_class(value, place.scope, is_value=True) if is_own else ["library", library_name(value)]
        if issubclass(cls, ModuleType):
            is_own = self.ownership.has_namespace(vars(value))
            return self.own_module(value, place.scope) if is_own else ["library", vars(value).get("__name__")]
        if cls in (BuiltinFunctionType, types.MethodWrapperType):
            if value.__self__ is None or isinstance(value.__self__, ModuleType):
                return ["library", library_name(value)]
            return ["method", value.__name__, self.describe(value.__self__, place.under(".__self__"))]
        if cls is MethodType:
            receiver = self.describe(value.__self__, place._replace(path="self", depth=place.depth + 1))
            return ["method", self.describe(value.__func__, place.under("")), receiver]
        if cls in (staticmethod, classmethod):
            return [cls.__name__, self.describe(value.__func__, place.under(""))]
        if cls in (property, functools.cached_property):
            return ["property", self.describe(value.fget if cls is property else value.func, place.under(""))]
        if cls is functools.partial:
            parts = {"": value.func, ".args": value.args, ".keywords": value.keywords}
            return ["partial", *(self.describe(part, place.under(step)) for step, part in parts.items())]
        if cls.__module__ in ("typing", "types", "typing_extensions") and typing.get_origin(value) is not None:
            return self.annotation(value, {}, place)
        if cls in (operator.attrgetter, operator.itemgetter, operator.methodcaller):
            return [cls.__name__, self.describe(value.__reduce__(), place.under(""))]
        if cls in (types.MethodDescriptorType, types.WrapperDescriptorType):
            return ["library", value.__qualname__]
        if cls is LAZY_IMPORT:
            return self.describe(value.resolve(), place)
        return None

    def annotation(self, hint: Any, namespace: dict[str, Any], place: Place) -> object:
        """A type hint. The user's classes in it count by their shape."""
        place = place.under("")._replace(is_strict=False)
        hint = getattr(hint, "__forward_arg__", hint) if type(hint).__name__ == "ForwardRef" else hint
        if isinstance(hint, str):
            named = [namespace[name] for name in re.findall(r"[^\W\d]\w*", hint) if name in namespace]
            is_type = [isinstance(one, type) or typing.get_origin(one) for one in named]
            return [
                hint,
                *(self.annotation(one, {}, place) for one, wanted in zip(named, is_type, strict=True) if wanted),
            ]
        if isinstance(hint, list):
            return [self.annotation(member, namespace, place) for member in hint]
        origin, arguments = typing.get_origin(hint), typing.get_args(hint)
        if origin is typing.Literal:
            return ["Literal", self.describe(arguments, place)]
        if origin is typing.Annotated:
            return [self.annotation(arguments[0], namespace, place), self.describe(arguments[1:], place)]
        if origin is not None:
            members = [self.annotation(argument, namespace, place) for argument in arguments]
            if origin in (typing.Union, types.UnionType):
                return ["Union", *sorted(members, key=digest_of)]
            return [self.annotation(origin, namespace, place), *members]
        if hint is None or hint is type(None):
            return None
        if isinstance(hint, type) and self.ownership.has_class(hint):
            return self.own_class(hint, place.scope, is_value=False)
        if type(hint).__name__ == "TypeAliasType" and id(hint) not in place.seen:
            place.seen[id(hint)] = (len(place.seen), hint)
            return self.annotation(hint.__value__, namespace, place)
        return str(getattr(hint, "__name__", type(hint).__name__))

    def _library_closure(self, function: FunctionType, place: Place) -> Iterator[object]:
        """What a library's decorator holds: the user's function, and settings such as a model's name."""
        if id(function) in place.seen:
            return
        place.seen[id(function)] = (len(place.seen), function)
        held = {"__wrapped__": self.watch.item(vars(function), "__wrapped__")}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if name not in reads_of(function.__code__).assigned and not is_credential(name):
                held[name] = self.watch.attribute(cell, "cell_contents")
        lenient = place.under("")._replace(is_strict=False)
        for name, value in held.items():
            if name == "__wrapped__" and value is not MISSING:
                yield self.describe(value, place.under(""))
            elif type(value) in (str, int, float, bool) or (type(value) is dict and _SETTINGS.search(name)):
                yield [name, self.describe(value, lenient)]
            elif value is not held["__wrapped__"]:
                yield from self._own_code_in(value, lenient)

    def _own_code_in(self, value: Any, place: Place) -> Iterator[object]:
        """The user's functions and classes that a library keeps here, alone or in a plain container."""
        members = value.values() if type(value) is dict else value if type(value) in (list, tuple) else [value]
        for member in list(members):
            if type(member) is MethodType:
                member = member.__func__
            if type(member) is FunctionType and (self.ownership.has_function(member) or "__wrapped__" in vars(member)):
                yield self.describe(member, place)
            elif type(member) is types.GenericAlias or (
                issubclass(type(member), type) and self.ownership.has_class(member)
            ):
                yield self.annotation(member, {}, place)

    def _parts(self, value: Any, place: Place) -> object:
        """A value that has no digest as a whole, piece by piece."""
        cls = type(value)
        if cls is types.MappingProxyType:
            return ["view", self.describe(gc.get_referents(value)[0], place.under(""))]
        if cls is contextvars.ContextVar:
            return ["context", self.describe(self.watch.call(functools.partial(value.get, MISSING)), place.under(""))]
        if (table := self._table(value)) is not None:
            return [library_name(cls), table]
        is_own = self.ownership.has_class(cls)
        container = next((base for base in _CONTAINERS if issubclass(cls, base)), None)
        is_settings = is_declared(cls) and not place.is_strict
        if not (is_own or container or is_settings or cls is types.SimpleNamespace):
            return self._opaque(value, place)
        native = native_base(cls)
        is_visible = container or native in (object, types.SimpleNamespace) or is_declared(cls)
        if place.is_strict and not is_visible:
            return self._opaque(value, place)
        parts = [self.own_class(cls, place.scope, is_value=False) if is_own else library_name(cls)]
        if container:
            parts.append(self._members(value, container, place))
        elif native in (str, int, float, bytes):
            parts.append(ascii(native.__repr__(value)))
        for name, part in sorted(self._state(value).items()):
            is_derived = type(class_attribute(cls, name)) is functools.cached_property
            is_private = is_settings and not is_own and (name.startswith("_") or is_credential(name))
            if not (is_derived or is_private or self.is_ignored(place.scope, f"{place.path}.{name}")):
                parts.append([name, self.describe(part, place.under(f".{name}"))])
        return parts

    def _table(self, value: Any) -> Any:
        """A data frame hides its state as a client does, but a function that reads a row depends on it."""
        package = str(type(value).__module__).partition(".")[0]
        if package == "datasets" and "_fingerprint" in (instance_dict(value) or ()):
            return self.watch.attribute(value, "_fingerprint")
        if package in ("pandas", "polars", "pyarrow"):
            with contextlib.suppress(Exception):  # A reader or a writer cannot be serialized.
                return self.watch.call(functools.partial(_serialized_digest, value))
        return None

    def _state(self, value: object) -> dict[str, Any]:
        self.watch.type_of(value)
        slots = slots_of(type(value)).keys() | set(getattr(type(value), "__struct_fields__", ()))
        state = {name: self.watch.attribute(value, name) for name in slots}
        if (own := instance_dict(value)) is not None:
            self.watch.attribute(value, "__dict__")
            state.update((str(name), part) for name, part in self.watch.entries(own))
        return state

    def _members(self, value: Any, container: type, place: Place) -> list[object]:
        if container is dict:
            members: list[object] = []
            for key, member in self.watch.entries(value):
                step = f".{key}" if type(key) is str and key.isidentifier() else f"[{len(members)}]"
                if not self.is_ignored(place.scope, place.path + step):
                    members.append([self.describe(key, place.under(step)), self.describe(member, place.under(step))])
            return members
        elements = self.watch.elements(value)
        if container in (set, frozenset):
            elements.sort(key=lambda element: full_name(element if type(element) is FunctionType else type(element)))
        members = [self.describe(element, place.under(f"[{index}]")) for index, element in enumerate(elements)]
        return sorted(members, key=digest_of) if container in (set, frozenset) else members

    def _opaque(self, value: object, place: Place) -> object:
        """A library's object with hidden state, such as a client or a lock."""
        state = instance_dict(value) or {}
        if place.is_strict and "__wrapped__" not in state:
            raise Unidentifiable(place.path, f"is a {library_name(type(value))}, whose state cannot be digested")
        lenient = place.under("")._replace(is_strict=False)
        # Its dicts and lists are as likely to be caches, and from Python 3.14 annotations are a function.
        held = [
            (name, part)
            for name, part in state.copy().items()
            if type(part) not in (dict, list) and name != "__annotate__"
        ]
        code = []
        for name, part in held:
            if found := list(self._own_code_in(part, lenient)):
                self.watch.item(state, name)
                code.append(found)
        return ["holder", library_name(type(value)), code] if code else ["opaque", library_name(type(value))]
