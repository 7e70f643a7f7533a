"""Looking inside objects and classes without running their code."""

import gc
import inspect
import sys
import typing
from types import BuiltinFunctionType, MemberDescriptorType
from typing import Any

from .native import MISSING

SCALARS = (str, int, float, bool, bytes, type(None))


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
    return next(base for base in cls.__mro__ if type(vars(base).get("__new__")) is BuiltinFunctionType)


def is_declared(cls: type) -> bool:
    markers = ("__dataclass_fields__", "__pydantic_fields__", "__attrs_attrs__", "__struct_fields__")
    return any(marker in vars(base) for base in cls.__mro__ for marker in markers)


def class_attribute(cls: type, name: str) -> Any:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), MISSING)


def stored_attribute(value: object, name: str) -> Any:
    """An entry of the instance dict, a slot or a pydantic model's private attribute, or MISSING."""
    try:
        if type(slot := class_attribute(type(value), name)) is MemberDescriptorType:
            return slot.__get__(value)
        state = instance_dict(value) or {}
        return state[name] if name in state else object.__getattribute__(value, "__pydantic_private__")[name]
    except (AttributeError, KeyError, TypeError):
        return MISSING


def annotations_of(annotated: Any) -> dict[str, Any]:
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(annotated, format=annotationlib.Format.FORWARDREF)
    return inspect.get_annotations(annotated)
