"""The wrappers that `Store.cached` returns."""

import contextlib
import functools
import inspect
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import FunctionType, MethodType
from typing import Any

from .function import Function
from .introspect import class_attribute
from .keys.fingerprint import CACHED
from .keys.ownership import full_name
from .native import MISSING, Call

_CALLS_UNDER_WAY: ContextVar[tuple[Call, ...]] = ContextVar("canonid.calls", default=())


def decorate(target: Any, prepare: Callable[[Any], Function]) -> Any:
    # Taking these apart makes what they hold ordinary arguments, which `ignore` can name.
    if isinstance(target, classmethod | staticmethod):
        return type(target)(decorate(target.__func__, prepare))
    if isinstance(target, MethodType):
        return MethodType(decorate(target.__func__, prepare), target.__self__)
    if isinstance(target, functools.partial):
        inner = decorate(target.func, prepare)
        partial = functools.partial(inner, *target.args, **target.keywords)
        for name in ("explain", "forget"):
            setattr(partial, name, functools.partial(getattr(inner, name), *target.args, **target.keywords))
        return partial
    if not callable(target):
        raise TypeError(f"cached takes a function, not {type(target).__name__}; its options are given by keyword")
    call = class_attribute(type(target), "__call__")
    if type(call) is FunctionType and not hasattr(target, "__wrapped__"):
        return MethodType(decorate(call, prepare), target)
    if inspect.isgeneratorfunction(target) or inspect.isasyncgenfunction(target):
        raise TypeError(f"{full_name(target)} is a generator, which cannot be stored; return a list instead")
    function = prepare(target)
    wrapper = (_async_wrapper if inspect.iscoroutinefunction(target) else _sync_wrapper)(target, function)
    CACHED[functools.update_wrapper(wrapper, target)] = function.options
    vars(wrapper).update(explain=function.explain, forget=function.forget)
    return wrapper


def _sync_wrapper(target: Callable[..., Any], function: Function) -> Callable[..., Any]:
    begin = function.engine.begin

    def cached(*positional: Any, **keywords: Any) -> Any:
        call, waits = begin(positional, keywords), 0
        while type(call) is Call:
            if not call.is_busy and (old := function.old_result(call, (positional, keywords))) is not MISSING:
                return old
            if call.is_claimed:
                with _under_way(call), function.calling(call, (positional, keywords)) as results:
                    results.append(target(*positional, **keywords))
                return results[0]
            if not call.is_busy:
                return function.stubbed(call, function.absent(call))
            if _is_under_way(call):
                return target(*positional, **keywords)
            time.sleep(Call.pause(waits))
            call, waits = begin(positional, keywords), waits + 1
        return call

    return cached


def _async_wrapper(target: Callable[..., Any], function: Function) -> Callable[..., Any]:
    import asyncio

    begin = function.engine.begin

    async def cached(*positional: Any, **keywords: Any) -> Any:
        call, waits = begin(positional, keywords), 0
        while type(call) is Call:
            if not call.is_busy and (old := function.old_result(call, (positional, keywords))) is not MISSING:
                return old
            if call.is_claimed:
                with _under_way(call), function.calling(call, (positional, keywords)) as results:
                    results.append(await target(*positional, **keywords))
                return results[0]
            if not call.is_busy:
                stub = function.absent(call)
                return function.stubbed(call, await stub if inspect.isawaitable(stub) else stub)
            if _is_under_way(call):
                return await target(*positional, **keywords)
            await asyncio.sleep(Call.pause(waits))
            call, waits = begin(positional, keywords), waits + 1
        return call

    return cached


@contextlib.contextmanager
def _under_way(call: Call) -> Iterator[None]:
    token = _CALLS_UNDER_WAY.set((*_CALLS_UNDER_WAY.get(), call))
    try:
        yield
    finally:
        # A coroutine that is collected unfinished is closed in some other context.
        with contextlib.suppress(ValueError):
            _CALLS_UNDER_WAY.reset(token)


def _is_under_way(call: Call) -> bool:
    """Whether the caller is inside this very call, as in a retry by recursion, and would wait for itself."""
    return any(outer.is_claimed and outer.key == call.key for outer in _CALLS_UNDER_WAY.get())
