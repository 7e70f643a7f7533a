"""Describing a value that a function reads. Rust walks the data, and the code that turns up is described here.

Whatever is looked at goes through a `Watch`, which later tells quickly whether the description still holds.
"""

import functools
import re
import sys
import types
import typing
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from ..native import MISSING, Digest, Watch, digest_of, is_credential
from . import libraries
from .bytecode import template_attributes, uses_of
from .guide import Guide, class_rule
from .ownership import full_name, library_name, package_of

LAZY_IMPORT = getattr(types, "LazyImportType", None)
LRU_CACHE = type(functools.cache(int))
INERT = ["opaque", "inert"]
_DEEPEST = 100
_SETTINGS = re.compile("kwargs|params|options|config|settings")


class Scope(NamedTuple):
    """The options of the cached function that a piece of code was reached from."""

    ignore: frozenset[str] = frozenset()
    version: Any = None


class Place(NamedTuple):
    """Where a value was found."""

    path: str
    scope: Scope
    seen: dict[int, tuple[int, object]]
    is_given: bool = False
    """It came with the cached function's closure, for which `version` does not stand in."""
    depth: int = 0

    def under(self, step: str) -> "Place":
        return self._replace(path=self.path + step, depth=self.depth + 1)

    def apart(self) -> "Place":
        return self._replace(is_given=False, depth=self.depth + 1)

    def ignored_parts(self) -> list[str]:
        parts = (name.removeprefix(self.path) for name in self.scope.ignore if name.startswith(self.path))
        return sorted(part for part in parts if self.path and part.startswith((".", "[")))


class Describer(ABC):
    """Turns values into plain JSON. A subclass follows the user's code."""

    def __init__(self, guide: Guide, *, explains: bool) -> None:
        self.watch, self.guide, self.ownership, self._explains = Watch(), guide, guide.ownership, explains
        self.ignored: set[str] = set()
        self.left_out: dict[str, str] = {}
        self.attributes: set[str] = set()
        """Every attribute name that the reached code, or a template of its, reads from any object."""
        self.library_names: set[str] = set()
        self.packages: set[str] = set()
        self.keepers: list[Any] = []

    @abstractmethod
    def own_function(self, function: FunctionType, place: Place) -> object: ...

    @abstractmethod
    def own_class(self, cls: type, scope: Scope, *, is_value: bool) -> object: ...

    @abstractmethod
    def own_module(self, module: ModuleType, scope: Scope) -> object: ...

    @abstractmethod
    def cached_function(self, function: FunctionType, place: Place) -> object | None:
        """The description of a wrapper that `Store.cached` made, or None for any other function."""

    @abstractmethod
    def declare(self, label: str, describe: Callable[[], object]) -> None:
        """Makes something a condition of the recordings, beside the key."""

    @abstractmethod
    def identity(self, marker: object) -> str:
        """A name for an object that has nothing but its identity."""

    @abstractmethod
    def note_memoizer(self, wrapper: Any, function: Any, place: Place) -> None: ...

    @abstractmethod
    def note_chance(self, source: object, place: Place) -> None: ...

    def is_ignored(self, scope: Scope, *names: str) -> bool:
        matches = scope.ignore.intersection(names)
        self.ignored |= matches
        self.left_out.update(dict.fromkeys(matches, "ignored"))
        return bool(matches)

    def describe(self, value: Any, place: Place) -> object:
        if place.depth > _DEEPEST:
            raise self.guide.refusal(place.path, f"is nested more than {_DEEPEST} levels deep", False)
        if value is MISSING:
            return ["unset"]
        if (description := self._code(value, place)) is not None:
            return description
        if class_rule(type(value)).treatment == "inert" or value is sys.modules:
            self.left_out[place.path] = "decides no answer"
            return self.inert(value)
        if type(value) is str:
            self.attributes.update(template_attributes(value))
        return self.data(value, place)

    def inert(self, value: object) -> object:
        return INERT

    def walk(self, value: object, place: Place) -> Digest:
        return self.watch.digest(self.guide, value, place.path, place.ignored_parts(), explains=self._explains)

    def data(self, value: object, place: Place) -> object:
        found = self.walk(value, place)
        self.keepers += found.keepers
        self.left_out.update(found.left_out)
        if found.order:
            self.declare(f"order in {place.path}", lambda: found.order)
        description = [found.hex, self.reach(found.named, found.finished, place)] if found.named else found.hex
        return [description, [self.describe(one, place.under("")) for one in found.code]] if found.code else description

    def reach(self, named: Iterable[Any], finished: Iterable[type], place: Place) -> list[object]:
        """Follows the functions and classes that a walk covered only by name and shape."""
        found = []
        for one in sorted(named, key=full_name):
            if not isinstance(one, type):
                found.append(self.describe(one, place.apart()))
            elif self.ownership.has_class(one):
                found.append(self.own_class(one, place.scope, is_value=not any(one is cls for cls in finished)))
            else:
                self._library(one)
        return found

    def library_module(self, module: ModuleType) -> object:
        name = vars(module).get("__name__")
        self.packages.add(str(name).partition(".")[0])
        return ["library", name]

    def _library(self, named: Any) -> list[object]:
        self.packages.add(package_of(named))
        self.library_names.add(library_name(named).rpartition(".")[2])
        return ["library", library_name(named)]

    def _memoized(self, wrapper: Any, place: Place) -> Any:
        function = self.watch.item(vars(wrapper), "__wrapped__")
        self.note_memoizer(wrapper, function, place)
        if type(function) is not FunctionType or not self.ownership.has_function(function):
            self.declare(f"function in {place.path}", lambda: self.describe(function, place.apart()))
        return function

    def _code(self, value: Any, place: Place) -> object | None:
        """The description of something that is code rather than data."""
        cls = type(value)
        if cls is FunctionType:
            if (cached := self.cached_function(value, place)) is not None:
                return cached
            if self.ownership.has_function(value):
                return self.own_function(value, place)
            return [*self._library(value), *self._library_closure(value, place)]
        if issubclass(cls, type):
            is_own = self.ownership.has_class(value)
            return self.own_class(value, place.scope, is_value=True) if is_own else self._library(value)
        if issubclass(cls, ModuleType):
            is_own = self.ownership.has_namespace(vars(value))
            return self.own_module(value, place.scope) if is_own else self.library_module(value)
        if cls in (BuiltinFunctionType, types.MethodWrapperType):
            if value.__self__ is None or isinstance(value.__self__, ModuleType):
                return self._library(value)
            self.note_chance(value.__self__, place)
            return ["method", value.__name__, self.describe(value.__self__, place.under(".__self__"))]
        if cls is MethodType:
            self.note_chance(value.__self__, place)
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
        if cls in (types.MethodDescriptorType, types.WrapperDescriptorType):
            return ["library", value.__qualname__]
        if class_rule(cls).treatment == "code" and hasattr(cls, "cache_clear"):
            return ["holder", library_name(cls), [list(self._own_code_in(self._memoized(value, place), place.apart()))]]
        if cls is object:
            return ["object", self.identity(value)]
        if cls is LAZY_IMPORT:
            return self.describe(value.resolve(), place)
        return None

    def annotation(self, hint: Any, namespace: dict[str, Any], place: Place) -> object:
        """A type hint. The user's classes in it count by their shape."""
        place = place.apart()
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
                if len(choices := [member for member in members if member is not None]) > 1:
                    self.declare("order of unions", lambda: choices)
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
        is_memoizer = not {"cache", "cache_clear"}.isdisjoint(vars(function))
        wrapped = self._memoized(function, place) if is_memoizer else self.watch.item(vars(function), "__wrapped__")
        if wrapped is not MISSING:
            yield self.describe(wrapped, place.under(""))
        if "dispatch" in vars(function) and (registry := vars(function).get("registry")):
            self.declare(f"cases of {full_name(function)}", lambda: self.describe(registry, place.apart()))
        package = str(function.__globals__.get("__name__")).partition(".")[0]
        # What these hold besides is their cache or their log.
        is_plumbing = is_memoizer or package in sys.stdlib_module_names or package in libraries.OBSERVING_DECORATORS
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if (
                name in uses_of(function.__code__).assigned
                or is_credential(name)
                or (package, name) in libraries.RANDOM_CELLS
            ):
                continue
            value, inside = self.watch.attribute(cell, "cell_contents"), place.apart()._replace(path=place.path or name)
            if type(value) in (str, int, float, bool) or (type(value) is dict and _SETTINGS.search(name)):
                yield [name, self.describe(value, inside)]
            elif value is not wrapped:
                yield from self._own_code_in(value, inside)
                if not is_plumbing and not self.is_ignored(place.scope, inside.path):
                    self.declare(f"{name} in {library_name(function)}", functools.partial(self.describe, value, inside))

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
