"""The decorator. Rust answers a hit; this module prepares it, and makes the call on a miss."""

import contextlib
import functools
import inspect
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from . import samples, stubs
from .describe import Scope, Unidentifiable, class_attribute, instance_dict
from .errors import ReplayMiss, UnstableKeyWarning, UnstorableResult
from .fingerprint import CACHED, Fingerprint, innermost
from .native import Call, Encoded, Engine, Reads, Run, Signature, Watch, canonical_json, digest_of
from .ownership import full_name, module_name
from .results import Results

_LISTED_READS = 32
_CALLS_UNDER_WAY: ContextVar[tuple[Call, ...]] = ContextVar("canonid.calls", default=())


class Options(NamedTuple):
    ignore: frozenset[str]
    version: object
    stub: Callable[[str], Any] | None


class Parameter(NamedTuple):
    name: str
    kind: int
    default: tuple[Any, ...] = ()
    is_ignored: bool = False
    is_partly_ignored: bool = False
    is_receiver: bool = False


class Origin(NamedTuple):
    """What a `Reads` was made from."""

    arguments: list[tuple[str, Any]]
    met: list[Any]
    fingerprint: Fingerprint


def decorate(target: Any, store: object, run: Run, options: Options) -> Any:
    def again(function: Any) -> Any:
        return decorate(function, store, run, options)

    # Taking these apart makes what they hold ordinary arguments, which `ignore` can name.
    if isinstance(target, classmethod | staticmethod):
        return type(target)(again(target.__func__))
    if isinstance(target, MethodType):
        return MethodType(again(target.__func__), target.__self__)
    if isinstance(target, functools.partial):
        return functools.partial(again(target.func), *target.args, **target.keywords)
    if not callable(target):
        raise TypeError(f"cached takes a function, not {type(target).__name__}; its options are given by keyword")
    call = class_attribute(type(target), "__call__")
    if type(call) is FunctionType and not hasattr(target, "__wrapped__"):
        return MethodType(again(call), target)
    if inspect.isgeneratorfunction(target) or inspect.isasyncgenfunction(target):
        raise TypeError(f"{full_name(target)} is a generator, which cannot be stored; return a list instead")
    function = Function(target, store, run, options)
    wrapper = function.async_wrapper() if inspect.iscoroutinefunction(target) else function.sync_wrapper()
    CACHED[functools.update_wrapper(wrapper, target)] = function.scope
    return wrapper


class Function:
    def __init__(self, target: Callable[..., Any], store: object, run: Run, options: Options) -> None:
        self._target, self._inner, self._options, self._mode = target, innermost(target), options, run.mode
        self._store = store  # Its run lasts as long as any of its functions.
        self._name = _name(self._inner, is_versioned=options.version is not None)
        self._parameters = self._python_signature().parameters
        self._ignored_arguments = frozenset(
            name for name in options.ignore if name.partition(".")[0] in self._parameters
        )
        version = None if options.version is None else digest_of(options.version)
        self.scope = Scope(options.ignore - self._ignored_arguments, version)
        self._defaults: dict[str, Any] = {}
        self._is_ignore_checked = False
        self._reported: set[str] = set()
        self._engine = Engine(self._name, run, self, samples.MEMBER.get)

    def sync_wrapper(self) -> Callable[..., Any]:
        begin = self._engine.begin

        def cached(*positional: Any, **keywords: Any) -> Any:
            call, waits = begin(positional, keywords), 0
            while type(call) is Call:
                if call.is_claimed:
                    with self._calling(call, positional, is_async=False) as finish:
                        return finish(self._target(*positional, **keywords))
                if not call.is_busy:
                    return self._stubbed(call, self._absent(call))
                if _is_under_way(call):
                    return self._target(*positional, **keywords)
                time.sleep(Call.pause(waits))
                call, waits = begin(positional, keywords), waits + 1
            return call

        return cached

    def async_wrapper(self) -> Callable[..., Any]:
        import asyncio

        begin = self._engine.begin

        async def cached(*positional: Any, **keywords: Any) -> Any:
            call, waits = begin(positional, keywords), 0
            while type(call) is Call:
                if call.is_claimed:
                    with self._calling(call, positional, is_async=True) as finish:
                        return finish(await self._target(*positional, **keywords))
                if not call.is_busy:
                    stub = self._absent(call)
                    return self._stubbed(call, await stub if inspect.isawaitable(stub) else stub)
                if _is_under_way(call):
                    return await self._target(*positional, **keywords)
                await asyncio.sleep(Call.pause(waits))
                call, waits = begin(positional, keywords), waits + 1
            return call

        return cached

    def signature(self) -> Signature:
        """For the engine, at the first call and whenever the defaults have been replaced."""
        watch = Watch()
        if type(self._inner) is FunctionType:
            watch.attribute(self._inner, "__code__")
            watch.attribute(self._inner, "__defaults__")
            if keyword_defaults := watch.attribute(self._inner, "__kwdefaults__"):
                watch.entries(keyword_defaults)
        self._parameters, ignore = self._python_signature().parameters, self._options.ignore
        self._defaults = {
            name: ("left out", parameter.default) if _may_supply(self._target, name) else parameter.default
            for name, parameter in self._parameters.items()
            if parameter.default is not parameter.empty
        }
        parameters = [
            Parameter(
                name,
                parameter.kind,
                default=(self._defaults[name],) if name in self._defaults else (),
                is_ignored=name in ignore,
                is_partly_ignored=any(ignored.startswith(f"{name}.") for ignored in ignore),
                is_receiver=index == 0 and name in ("self", "cls"),
            )
            for index, (name, parameter) in enumerate(self._parameters.items())
        ]
        return Signature(parameters, sorted(ignore), watch)

    def misfit(self, positional: tuple[Any, ...], keywords: dict[str, Any]) -> Signature:
        """For the engine, when a call does not fit. That is an error, unless a decorator changes the arguments."""
        if self._target is self._inner:
            try:
                self._python_signature().bind(*positional, **keywords)
            except TypeError as error:
                raise TypeError(f"{self._name}(): {error}") from None
        loose = [Parameter("*", inspect.Parameter.VAR_POSITIONAL), Parameter("**", inspect.Parameter.VAR_KEYWORD)]
        return Signature(loose, sorted(self._options.ignore), Watch())

    def reads(self, arguments: list[tuple[str, Any]], met: list[Any]) -> Reads:
        """For the engine, at the first call and whenever something that the function reads has changed."""
        fingerprint = self._fingerprint(arguments, met)
        self._check_ignore(fingerprint)
        entries = list(fingerprint.entries.items())
        # A replay miss can name each listed read, but each makes every request longer.
        listed = {label: digest[:32] for label, digest in entries[:_LISTED_READS]}
        if rest := dict(entries[_LISTED_READS:]):
            listed["other reads"] = digest_of(rest)[:32]
        members = "," + canonical_json({"function": self._name, "reads": listed})[1:-1]
        results = Results(fingerprint, getattr(self._inner, "__globals__", {}))
        return Reads(members, fingerprint.watch, results, Origin(arguments, met, fingerprint))

    def _python_signature(self) -> inspect.Signature:
        if sys.version_info >= (3, 14):
            import annotationlib

            return inspect.signature(self._target, annotation_format=annotationlib.Format.FORWARDREF)
        return inspect.signature(self._target)

    def _fingerprint(self, arguments: list[tuple[str, Any]], met: list[Any]) -> Fingerprint:
        fingerprint = Fingerprint(self._target, self.scope, self._ignored_arguments)
        defaults = self._defaults
        try:
            # A default such as a sentinel is part of the function, and counts as a global does.
            fingerprint.build([(name, value, value is not defaults.get(name)) for name, value in arguments], met)
        except Unidentifiable as refusal:
            path, spelling = refusal.path, refusal.path.partition("[")[0]
            error = refusal.kind(
                f"cannot cache {self._name}: {path} {refusal.problem}; if it does not affect the answer, pass "
                f"ignore=[{spelling!r}], or else say what identifies it with canonid.register"
            )
            error.path = path  # type: ignore[attr-defined]
            raise error from None
        return fingerprint

    def _check_ignore(self, fingerprint: Fingerprint) -> None:
        is_open = any(parameter.kind is parameter.VAR_KEYWORD for parameter in self._parameters.values())
        if self._is_ignore_checked or is_open or self.scope.version is not None:
            return
        known = {*self._parameters, *getattr(self._inner, "__globals__", ()), *fingerprint.spellings.values()}
        for name in sorted(self.scope.ignore - fingerprint.ignored):
            if name.partition(".")[0] not in known:
                import difflib

                hint = "".join(f"; did you mean {close!r}?" for close in difflib.get_close_matches(name, known, 1))
                raise ValueError(f"{self._name} has no argument, closure variable or global {name!r} to ignore{hint}")
        self._is_ignore_checked = True

    @contextlib.contextmanager
    def _calling(self, call: Call, positional: tuple[Any, ...], *, is_async: bool) -> Iterator[Callable[[Any], Any]]:
        """Holds the claim while the function runs, and gives a function that stores its result."""
        token = _CALLS_UNDER_WAY.set((*_CALLS_UNDER_WAY.get(), call))

        def finish(result: Any) -> Any:
            changed, is_sound = self._changes(call, is_async=is_async)
            self._commit(call, result, is_sound)
            if receiver:
                changed |= {name for name, digest in self._receiver(positional).items() if receiver.get(name) != digest}
            self._report(changed, is_sound)
            return result

        try:
            receiver = self._receiver(positional)
            yield finish
        except BaseException as error:
            if call.is_claimed:
                # The function's own exception matters more than a failure to log it.
                with contextlib.suppress(Exception):
                    call.settle("failed", error=type(error).__name__)
            raise
        finally:
            call.release()
            # A coroutine that is collected unfinished is closed in some other context.
            with contextlib.suppress(ValueError):
                _CALLS_UNDER_WAY.reset(token)

    def _receiver(self, positional: tuple[Any, ...]) -> dict[str, str]:
        """The digests of the attributes of `self`, to tell whether the call changes them."""
        found = {}
        if positional and next(iter(self._parameters), None) == "self" and "self" not in self._ignored_arguments:
            for name, value in list((instance_dict(positional[0]) or {}).items()):
                with contextlib.suppress(TypeError, ValueError):
                    found[f"self.{name}"] = Watch().digest(value)[0]
        return {name: digest for name, digest in found.items() if name not in self._ignored_arguments}

    def _changes(self, call: Call, *, is_async: bool) -> tuple[set[str], bool]:
        """What changed during the call, and whether the result still belongs to the key.

        It does if the call made the change itself. After a change by another thread or task, the function may
        have used the new value.
        """
        if call.reads.watch.holds():
            return set(), True
        is_alone = not is_async and len(sys._current_frames()) == 1
        arguments, met, before = call.reads.origin
        try:
            after = self._fingerprint(arguments, met)
        except (TypeError, ValueError) as refusal:
            return {getattr(refusal, "path", "a value")}, is_alone
        labels = {label for label, digest in before.entries.items() if after.entries.get(label) != digest}
        # A module that only the call could import was missing from the key.
        imports = {label for label in after.entries.keys() - before.entries.keys() if label.startswith("import ")}
        data = labels & before.spellings.keys()
        is_sound = not imports and (is_alone or (data or labels) <= before.written)
        names = {before.spellings.get(label, label) for label in data or labels}
        return (names - self._parameters.keys() if is_sound else names | imports), is_sound

    def _commit(self, call: Call, result: Any, is_sound: bool) -> None:
        try:
            call.settle("called" if is_sound else "undigested", call.encode(result))
        except Exception as problem:
            if call.is_claimed:
                with contextlib.suppress(Exception):
                    call.settle("undigested", error=UnstorableResult.__name__)
            message = f"the result of {self._name} cannot be stored: {problem}; it is in this error's `result`"
            raise UnstorableResult(message, result) from problem

    def _report(self, changed: set[str], is_stored: bool) -> None:
        if not (names := sorted(changed - self._reported)):
            return
        self._reported.update(names)
        effect = "so the same call will miss again" if is_stored else "perhaps not by the call, so it was not stored"
        message = (
            f"{', '.join(names)} changed while {self._name} ran, {effect}; "
            f"if that does not affect the answer, pass ignore={names!r}"
        )
        warnings.warn(message, UnstableKeyWarning, stacklevel=4)

    def _absent(self, call: Call) -> Any:
        """What a miss gives in the modes that never call."""
        if self._mode == "replay":
            nearest = call.miss()
            raise ReplayMiss(
                f"the recording of {self._name} is out of date: {call.outdated}" if call.outdated else nearest
            )
        try:
            if self._options.stub is not None:
                return self._options.stub(call.key)
            return stubs.for_function(self._inner, call.key, call.reads.origin.fingerprint.classes.values())
        except Exception as error:
            call.settle("failed", error=type(error).__name__)
            raise

    def _stubbed(self, call: Call, result: Any) -> Any:
        encoded: Encoded | None = None
        with contextlib.suppress(Exception):  # It is only logged, never given again.
            encoded = call.encode(result)
        call.settle("undigested" if encoded is None else "stubbed", encoded)
        return result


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


def _is_under_way(call: Call) -> bool:
    """Whether the caller is inside this very call, as in a retry by recursion, and would wait for itself."""
    return any(outer.is_claimed and outer.key == call.key for outer in _CALLS_UNDER_WAY.get())


def _name(function: Any, *, is_versioned: bool) -> str:
    """With `version=` the source is not in the key, so the file keeps two scripts' functions apart."""
    script = getattr(function, "__globals__", {}).get("__file__")
    if is_versioned and script and module_name(function) == "__main__":
        return f"{os.path.splitext(os.path.basename(script))[0]}.{function.__qualname__}"
    return full_name(function)
