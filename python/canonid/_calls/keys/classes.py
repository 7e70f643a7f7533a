"""Which parts of one of the user's classes can decide an answer."""

import contextlib
import dataclasses
import enum
import functools
import inspect
import re
import sys
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any

from ..introspect import SCALARS, annotations_of, class_dict, instance_dict, is_declared
from ..native import Watch, shape_digest
from .code import Describer, Place
from .ownership import full_name, is_generated, library_name, module_name

CONSTRUCTORS = ("__init__", "__new__")
# Bases from these packages call only the methods that they define or that are registered with them.
_PLAIN_BASES = re.compile(r"(abc|builtins|collections|enum|msgspec|pydantic|typing|typing_extensions)\b")
# What Python and libraries keep in a class. It differs between versions, or follows from the class's shape.
_BOOKKEEPING = re.compile(
    r"__(annotat\w+|(attrs|dataclass|pydantic)_\w+|del|init_subclass|module|signature)__"
    r"|_abc_impl|_is_(runtime_)?protocol"
)
# What a field or a record can be declared with besides its shape, and the methods that such options write.
_OPTIONS = "init repr eq order compare hash unsafe_hash frozen on_setattr eq_key order_key repr_omit_defaults dict"
_WRITTEN_METHODS = ("__eq__", "__lt__", "__le__", "__gt__", "__ge__", "__hash__", "__repr__", "__str__", "__setattr__")


class OwnClass:
    def __init__(self, cls: type, describer: Describer) -> None:
        self.cls, self._describer = cls, describer
        lineage = describer.watch.attribute(cls, "__mro__")
        self.bases = [base for base in lineage if describer.ownership.has_class(base)]
        """The class itself, and those of its bases that are the user's."""
        self._library_bases = [base for base in lineage if base not in self.bases]
        self._is_in_framework = not all(_PLAIN_BASES.match(module_name(base)) for base in self._library_bases)
        self._decorators: dict[str, Any] = {}
        if groups := vars(cls).get("__pydantic_decorators__"):
            for kind in dataclasses.fields(groups):
                self._decorators |= getattr(groups, kind.name)

    def shape(self, place: Place) -> list[object]:
        """The bases and, for a record or an enum, what it declares."""
        library_bases = [library_name(base) for base in self.cls.__bases__ if base in self._library_bases]
        shape: list[object] = [[full_name(base) for base in self.bases], library_bases]
        if is_declared(self.cls) or issubclass(self.cls, enum.Enum | tuple | dict):
            with contextlib.suppress(TypeError, ValueError):
                shape.append(shape_digest(self._describer.guide, self.cls))
            self._describer.declare(f"declarations of {place.path}", lambda: self._declarations(place))
            self._watch_declarations()
            shape.append(self._reached_by_fields(place))
        return shape

    def members(self, base: type) -> dict[str, Any]:
        entries = self._describer.watch.entries(class_dict(base))
        return {name: member for name, member in entries if self._is_written(name, member, base)}

    def is_implicit(self, name: str, member: Any) -> bool:
        """Whether Python or a library may use a member, though none of the user's code names it."""
        if not self._is_own_method(member):
            return self._is_in_framework and not name.startswith("_") and type(member) in SCALARS
        if name.startswith("__"):
            return name not in CONSTRUCTORS
        is_override = any(name in vars(base) for base in self._library_bases)
        return is_override or name in self._decorators or self._is_in_framework

    def is_read_by_name(self, name: str, member: Any) -> bool:
        """Whether a library that the class builds on may look up a member, whatever that holds."""
        return self._is_in_framework and not name.startswith("_") and not is_declared(self.cls)

    def _fields(self) -> dict[str, Any]:
        attributes = {field.name: field for field in getattr(self.cls, "__attrs_attrs__", ())}
        return attributes | getattr(self.cls, "__dataclass_fields__", {}) | getattr(self.cls, "__pydantic_fields__", {})

    def _watch_declarations(self) -> None:
        """A class's digest is too slow to take at each call. What it is made from changes only in these places."""
        for base in self.bases:
            self._describer.watch.entries(class_dict(base))
        parts = ("default", "examples", "json_schema_extra")
        held = [getattr(field, part, None) for field in self._fields().values() for part in parts]
        held += [member._value_ for member in getattr(self.cls, "__members__", {}).values()]
        for value in (*held, vars(self.cls).get("model_config")):
            if type(value) in (dict, list, set):
                with contextlib.suppress(TypeError, ValueError):
                    self._describer.watch.digest(self._describer.guide, value, "", [])

    def _declarations(self, place: Place) -> list[object]:
        """All that the class declares, of which its digest covers only the shape."""
        cls, describer = self.cls, self._describer
        holders = [
            *self._fields().values(),
            vars(cls).get("__dataclass_params__"),
            getattr(cls, "__struct_config__", 0),
        ]
        options = [[getattr(holder, name, None) for name in _OPTIONS.split()] for holder in holders]
        methods = [name for name in _WRITTEN_METHODS if vars(cls).get(name) and not issubclass(cls, enum.Enum)]
        settings = [_settings(decorator.info) for decorator in self._decorators.values()]
        declared: list[Any] = [options, methods, settings, getattr(cls, "__match_args__", None)]
        try:
            # Nothing here is watched: it is too slow to walk at each call.
            found = Watch().digest(describer.guide, [cls, declared], place.path, [])
        except (TypeError, ValueError):
            # Field by field, a refusal names what can be ignored.
            parts = {**self._fields(), **getattr(cls, "__members__", {}), **getattr(cls, "_field_defaults", {})}
            kept = (name for name in parts if not describer.is_ignored(place.scope, f"{place.path}.{name}"))
            declared += [None if dataclasses.is_dataclass(cls) else cls.__doc__, vars(cls).get("model_config")]
            declared += [getattr(cls, "__struct_defaults__", None)]
            described = [[name, describer.describe(parts[name], place.under(f".{name}"))] for name in kept]
            return [describer.describe(declared, place), described]
        functions = [one for one in found.named if type(one) is FunctionType]
        return [found.hex, found.order, [describer.describe(one, place) for one in (*functions, *found.code)]]

    def _reached_by_fields(self, place: Place) -> list[object]:
        """The classes and code that the fields lead to."""
        describer = self._describer
        found: list[object] = []
        for base in self.bases:
            namespace = instance_dict(sys.modules.get(base.__module__)) or {}
            found.extend(
                [name, describer.annotation(hint, namespace, place)] for name, hint in annotations_of(base).items()
            )
        for field in self._fields().values():
            found.append(describer.annotation(getattr(field, "annotation", None), {}, place))
            hooks = [getattr(field, name, None) for name in ("default_factory", "converter", "validator")]
            hooks.append(getattr(field.default, "factory", None))
            found.extend(describer.describe(hook, place) for hook in hooks if type(hook) is FunctionType)
        return found

    def _is_own_method(self, member: Any) -> bool:
        if type(member) in (staticmethod, classmethod):
            member = member.__func__
        elif type(member) in (property, functools.cached_property):
            member = member.fget if type(member) is property else member.func
        if type(member) is not FunctionType and "__wrapped__" not in (instance_dict(member) or ()):
            return False
        functions = (one for one in (member, inspect.unwrap(member)) if type(one) is FunctionType)
        return any(map(self._describer.ownership.has_function, functions))

    def _is_written(self, name: str, member: Any, base: type) -> bool:
        """Whether the user put a member there."""
        if _BOOKKEEPING.fullmatch(name):
            return False
        if self._is_own_method(member):
            function = getattr(member, "__func__", member)
            return not (type(function) is FunctionType and is_generated(function, base))
        if name == "__doc__":
            return type(member) is str and not is_declared(base)
        is_field = type(member) in (GetSetDescriptorType, MemberDescriptorType) or name in getattr(base, "_fields", ())
        is_supplied = name.startswith("__") and hasattr(type(member), "__get__")
        is_supplied |= issubclass(base, tuple) and name in ("_asdict", "_make", "_replace")
        return not (is_field or is_supplied or issubclass(base, enum.Enum))


def _settings(info: Any) -> dict[str, Any]:
    """What a pydantic validator, serializer or computed field was declared with."""
    names = (
        field.name for field in dataclasses.fields(info) if field.name not in ("wrapped_property", "alias_priority")
    )
    return {name: getattr(info, name) for name in names}
