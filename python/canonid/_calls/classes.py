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

from .describe import SCALARS, Describer, Place, class_dict, instance_dict, is_declared
from .native import digest_of
from .ownership import full_name, is_generated, library_name, module_name

CONSTRUCTORS = ("__init__", "__new__")
# Bases from these packages call only the methods that they define or that are registered with them.
_PLAIN_BASES = re.compile(r"(abc|builtins|collections|enum|msgspec|pydantic|typing|typing_extensions)\b")
# What Python and libraries keep in a class. It differs between versions, or follows from the class's shape.
_BOOKKEEPING = re.compile(
    r"__(annotat\w+|(attrs|dataclass|pydantic)_\w+|del|init_subclass|module|signature)__"
    r"|_abc_impl|_is_(runtime_)?protocol"
)


def annotations_of(annotated: Any) -> dict[str, Any]:
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(annotated, format=annotationlib.Format.FORWARDREF)
    return inspect.get_annotations(annotated)


class OwnClass:
    def __init__(self, cls: type, describer: Describer) -> None:
        self.cls, self._describer = cls, describer
        lineage = describer.watch.attribute(cls, "__mro__")
        self.bases = [base for base in lineage if describer.ownership.has_class(base)]
        """The class itself, and those of its bases that are the user's."""
        self._library_bases = [base for base in lineage if base not in self.bases]
        self._is_in_framework = not all(_PLAIN_BASES.match(module_name(base)) for base in self._library_bases)
        self._validators: set[str] = set()
        if decorators := vars(cls).get("__pydantic_decorators__"):
            self._validators.update(*(getattr(decorators, kind.name) for kind in dataclasses.fields(decorators)))

    def shape(self, place: Place) -> list[object]:
        """The bases and, for a record or an enum, what it declares."""
        library_bases = [library_name(base) for base in self.cls.__bases__ if base in self._library_bases]
        shape: list[object] = [[full_name(base) for base in self.bases], library_bases]
        if is_declared(self.cls) or issubclass(self.cls, enum.Enum | tuple | dict):
            try:
                shape.append(digest_of(self.cls))
            except (TypeError, ValueError):
                shape.append(self._describer.describe(self._declarations(), place))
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
        return is_override or name in self._validators or self._is_in_framework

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
                    self._describer.watch.digest(value)

    def _declarations(self) -> list[object]:
        """What a class's digest would have covered, for a class that has none."""
        if issubclass(self.cls, enum.Enum):
            return [[name, member._value_] for name, member in self.cls.__members__.items()]
        parts = ("default", "description", "title", "alias", "examples", "metadata", "json_schema_extra")
        fields = {name: [getattr(field, part, None) for part in parts] for name, field in self._fields().items()}
        defaults = [getattr(self.cls, name, None) for name in ("_field_defaults", "__struct_defaults__")]
        return [fields, defaults, None if dataclasses.is_dataclass(self.cls) else self.cls.__doc__]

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
