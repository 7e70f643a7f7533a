"""A cached function's parameters, as the engine binds them."""

import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

from .native import Signature, Watch


class Parameter(NamedTuple):
    name: str
    kind: int
    default: tuple[Any, ...] = ()
    is_ignored: bool = False
    ignored_parts: tuple[str, ...] = ()
    is_receiver: bool = False


def python_signature(target: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        import annotationlib

        return inspect.signature(target, annotation_format=annotationlib.Format.FORWARDREF)
    return inspect.signature(target)


def root_of(path: str) -> str:
    return path.partition(".")[0].partition("[")[0]


def parameters_of(target: Callable[..., Any], ignore: frozenset[str]) -> list[Parameter]:
    found = []
    for index, (name, parameter) in enumerate(python_signature(target).parameters.items()):
        default = ("left out", parameter.default) if _may_supply(target, name) else parameter.default
        parts = [one.removeprefix(name) for one in sorted(ignore - {name}) if root_of(one) == name]
        parts += _keyword_paths(ignore) if parameter.kind is parameter.VAR_KEYWORD else []
        defaults = () if parameter.default is parameter.empty else (default,)
        is_receiver = index == 0 and name in ("self", "cls")
        found.append(Parameter(name, parameter.kind, defaults, name in ignore, tuple(parts), is_receiver))
    return found


def signature(target: Callable[..., Any], inner: Any, ignore: frozenset[str]) -> Signature:
    """It holds until the defaults are replaced."""
    watch = Watch()
    if type(inner) is FunctionType:
        watch.attribute(inner, "__code__")
        watch.attribute(inner, "__defaults__")
        if keyword_defaults := watch.attribute(inner, "__kwdefaults__"):
            watch.entries(keyword_defaults)
    return Signature(parameters_of(target, ignore), watch)


def loose_signature(ignore: frozenset[str]) -> Signature:
    """For a decorator that changes the arguments."""
    keywords = Parameter("**", inspect.Parameter.VAR_KEYWORD, ignored_parts=tuple(_keyword_paths(ignore)))
    return Signature([Parameter("*", inspect.Parameter.VAR_POSITIONAL), keywords], Watch())


def _keyword_paths(ignore: frozenset[str]) -> list[str]:
    return sorted(one for one in ignore if root_of(one).isidentifier())


def _may_supply(wrapper: Any, parameter: str) -> bool:
    """Whether a decorator may fill in an argument, so that leaving it out differs from passing the default."""
    if not hasattr(wrapper, "__wrapped__"):
        return False
    if type(wrapper) is FunctionType:
        code = wrapper.__code__
        constants = [one for each in code.co_consts for one in (each if type(each) is tuple else [each])]
        if (
            parameter in (*code.co_varnames, *(one for one in constants if type(one) is str))
            or "setdefault" in code.co_names
        ):
            return True
    return _may_supply(wrapper.__wrapped__, parameter)
