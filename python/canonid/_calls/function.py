"""One cached function. Rust answers a hit; this class prepares it, and sees a miss through."""

import contextlib
import functools
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from inspect import Parameter
from typing import Any

from . import explanation, parameters, samples
from .errors import ReplayMiss, UnstableKeyWarning, UnstorableResult
from .explanation import Explanation
from .keys import libraries
from .keys.code import Scope
from .keys.fingerprint import Fingerprint, Options, innermost
from .keys.guide import Guide
from .keys.ownership import full_name, module_name
from .native import (
    MISSING,
    SEES_NATIVE_READS,
    Call,
    Coverage,
    Encoded,
    Engine,
    Run,
    Signature,
    canonical_json,
    digest_of,
)
from .reads import hooks, trace
from .reads.conditions import Conditions, Unsteady
from .results import stubs
from .results.objects import Results
from .version_1 import OldFingerprint

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
_LISTED_READS = 32
_START_PROCESSES = frozenset({"ProcessPoolExecutor", "Process", "fork", "Parallel"})


class Function:
    def __init__(
        self,
        target: Callable[..., Any],
        store: object,
        run: Run,
        *,
        ignore: frozenset[str],
        version: object,
        depends_on: tuple[Any, ...] | None,
        stub: Callable[[str], Any] | None,
    ) -> None:
        self._target, self._inner, self._run, self._stub = target, innermost(target), run, stub
        self._store = store  # Its run lasts as long as any of its functions.
        self._name = _name(self._inner, is_versioned=version is not None)
        self._ignore, self._has_dependencies = ignore, depends_on is not None
        self._parameters = {one.name: one for one in parameters.parameters_of(target, ignore)}
        self._ignored_arguments = frozenset(name for name in ignore if parameters.root_of(name) in self._parameters)
        scope = Scope(ignore - self._ignored_arguments, None if version is None else digest_of(version))
        self.options = Options(scope, depends_on or ())
        self._guide = Guide(self._name, self._inner)
        self._is_ignore_checked = False
        self._reported: set[str] = set()
        self._first_miss: tuple[Call, list[str] | None] | None = None
        self._has_hit_old = False
        self.engine = Engine(self._name, run, self, self._guide, samples.MEMBER.get)

    def signature(self) -> Signature:
        """For the engine, at the first call and whenever the defaults have been replaced."""
        return parameters.signature(self._target, self._inner, self._ignore)

    def misfit(self, positional: tuple[Any, ...], keywords: dict[str, Any]) -> Signature:
        """For the engine, when a call does not fit. That is an error, unless a decorator changes the arguments."""
        if self._target is self._inner:
            try:
                parameters.python_signature(self._target).bind(*positional, **keywords)
            except TypeError as error:
                raise TypeError(f"{self._name}(): {error}") from None
        return parameters.loose_signature(self._ignore)

    def coverage(self, named: list[Any], finished: list[type], code: list[Any]) -> Coverage:
        """For the engine, at the first call and whenever something that the function reads has changed."""
        fingerprint = self._fingerprint(Fingerprint).build(named, finished, code)
        self._check_ignore(fingerprint)
        self._check_reads_can_be_seen(fingerprint)
        conditions = Conditions(self._target, fingerprint, self._ignore, self.options.scope.version is not None)
        results = Results(fingerprint, getattr(self._inner, "__globals__", {}))
        return Coverage(self._members(fingerprint.entries), fingerprint.watch, results, conditions)

    def _fingerprint(self, kind: type[Fingerprint], *, explains: bool = False) -> Any:
        return kind(self._target, self._guide, self.options, self._ignored_arguments, explains=explains)

    def _members(self, digests: dict[str, str]) -> str:
        """The request's text after the arguments."""
        entries = list(digests.items())
        # A replay miss can name each listed read, but each makes every request longer.
        listed = {label: digest[:32] for label, digest in entries[:_LISTED_READS]}
        if rest := dict(entries[_LISTED_READS:]):
            listed["other reads"] = digest_of(rest)[:32]
        return "," + canonical_json({"function": self._name, "reads": listed})[1:-1]

    def _check_ignore(self, fingerprint: Fingerprint) -> None:
        scope, is_open = (
            self.options.scope,
            any(one.ignored_parts and one.kind == Parameter.VAR_KEYWORD for one in self._parameters.values()),
        )
        if self._is_ignore_checked or is_open or scope.version is not None:
            return
        known = {*self._parameters, *getattr(self._inner, "__globals__", ()), *fingerprint.packages}
        known |= set(map(parameters.root_of, fingerprint.spellings.values()))
        for name in sorted(scope.ignore - fingerprint.ignored):
            if parameters.root_of(name) not in known and not name.startswith("file:"):
                import difflib

                hint = "".join(f"; did you mean {close!r}?" for close in difflib.get_close_matches(name, known, 1))
                # A name in capitals may be that of an environment variable, which only the call will show.
                if name not in os.environ and (hint or not name.isupper()):
                    problem = f"{self._name} has no argument, closure variable or global {name!r} to ignore"
                    raise ValueError(problem + (hint or "; a file is given as a Path"))
        self._is_ignore_checked = True

    def _check_reads_can_be_seen(self, fingerprint: Fingerprint) -> None:
        names, packages = fingerprint.library_names | fingerprint.attributes, fingerprint.used_packages
        has_workers = bool(names & _START_PROCESSES) or ("Pool" in names and "multiprocessing" in packages)
        has_native = not SEES_NATIVE_READS and bool(packages & libraries.NATIVE_READERS)
        if (has_workers or has_native) and fingerprint.may_read and not self._has_dependencies:
            where = "in other processes" if has_workers else "through a native library"
            raise TypeError(
                f"cannot cache {self._name}: it may read files {where}, where that cannot be seen; name them with "
                "depends_on=[Path(...)], or pass depends_on=[] to ignore what is read there"
            )

    @contextlib.contextmanager
    def calling(self, call: Call, arguments: Arguments) -> Iterator[list[Any]]:
        """Holds the claim while the function runs, and stores the result that is put in the list."""
        conditions, results = call.coverage.conditions, []  # type: ignore[var-annotated]
        fingerprint = conditions.fingerprint
        try:
            if self._first_miss is None:
                closest = explanation.closest(call)
                self._first_miss = call, closest and closest[1]
            hooks.install()
            trace.watch_native_libraries()
            memos = [*fingerprint.memos]
            for keeper in (*call.keepers, *fingerprint.keepers):
                memos += fingerprint.loaders.of_attributes(keeper, Scope(self._ignore))
            done = trace.Trace(fingerprint.code, fingerprint.cached, memos)
            try:
                with done:
                    yield results
            finally:
                # A caller that catches this call's exception has still acted on what it read.
                try:
                    reads = conditions.reads_of(call, done)
                except OSError as error:
                    reads, done.problem = {}, f"its reads could not be followed ({error.strerror})"
            self._commit(call, arguments, results[0], done, reads)
        except BaseException as error:
            if call.is_claimed:
                # The function's own exception matters more than a failure to log it.
                with contextlib.suppress(Exception):
                    call.settle("failed", error=type(error).__name__)
            raise
        finally:
            call.release()

    def _commit(self, call: Call, arguments: Arguments, result: Any, done: trace.Trace, reads: Any) -> None:
        conditions, unsteady = call.coverage.conditions, None
        try:
            encoded = call.encode(result)
            try:
                self._check_unchanged(call, arguments, done)
                observed = conditions.observed(call, reads, encoded)
                rest = conditions.text(observed) if observed else conditions.declared_text
                call.settle("called", encoded, rest)
                for memo in done.filled():
                    memo.on_change.append(functools.partial(call.forget, call.opening + rest))
            except Unsteady as problem:
                unsteady = problem
                call.settle("undigested", encoded)
        except Exception as problem:
            if call.is_claimed:
                with contextlib.suppress(Exception):
                    call.settle("undigested", error=UnstorableResult.__name__)
            message = f"the result of {self._name} cannot be stored: {problem}; it is in this error's `result`"
            raise UnstorableResult(message, result) from problem
        if unsteady and (reason := unsteady.args[0]) not in self._reported:
            self._reported.add(reason)
            remedy = "".join(
                f"; if that does not affect the answer, pass ignore=[{names}]" for names in unsteady.args[1:]
            )
            message = f"a call to {self._name} was not stored, since {explanation.printable(reason)}{remedy}"
            warnings.warn(message, UnstableKeyWarning, stacklevel=5)

    def _check_unchanged(self, call: Call, arguments: Arguments, done: trace.Trace) -> None:
        """A hit would not make the change. If something else made it, the answer may be that for either value."""
        if done.problem:
            raise Unsteady(done.problem)
        try:
            later = self.engine.describe(*arguments)
        except (TypeError, ValueError) as refusal:
            names = [getattr(refusal, "path", "a value")]
        else:
            before, after = call.coverage.conditions, later.coverage.conditions
            if (call.key, call.opening, before.declared_text) == (later.key, later.opening, after.declared_text):
                return
            names = sorted({*call.changes(later), *_changed(before.fingerprint, after.fingerprint)})
        raise Unsteady(f"{', '.join(names)} changed while it ran", ", ".join(map(repr, names)))

    def old_result(self, call: Call, arguments: Arguments) -> Any:
        """The result that format version 1 recorded for a call, or MISSING."""
        old = self._fingerprint(OldFingerprint) if self._has_old_recordings else None
        if not (key := old and self._old_key(old, arguments)) or not (found := call.version_1_result(key)):
            return MISSING
        conditions = call.coverage.conditions
        call.settle("hit", found[1], conditions.text(conditions.assumed(old.servers())))
        call.forget("", key)
        self._has_hit_old = True
        return found[0]

    @functools.cached_property
    def _has_old_recordings(self) -> bool:
        return self._run.has_version_1(self._name)

    def _old_key(self, old: OldFingerprint, arguments: Arguments) -> str | None:
        bound, receivers = self.engine.bind(*arguments), []
        for name, value in list(bound.items()):
            parameter = self._parameters.get(name)
            if name == "**" or (parameter and parameter.kind == Parameter.VAR_KEYWORD):
                bound[name] = {key: one for key, one in value.items() if key not in self._ignore}
            if name in self._ignore:
                del bound[name]
                receivers += (
                    [value if isinstance(value, type) else type(value)] if parameter and parameter.is_receiver else []
                )
        return old.key(bound, receivers, lambda built: self._members(built.entries) + samples.MEMBER.get())

    def absent(self, call: Call) -> Any:
        """What a miss gives in the modes that never call."""
        if self._run.mode == "replay":
            nearest, closest = call.miss(), explanation.closest(call)
            reason = call.outdated or (closest and f"it differs at {explanation.listed(closest[1])}")
            raise ReplayMiss(f"the recording of {self._name} is out of date: {reason}" if reason else nearest)
        try:
            if self._stub is not None:
                return self._stub(call.key)
            return stubs.for_function(self._inner, call.key, call.coverage.conditions.fingerprint.classes.values())
        except Exception as error:
            call.settle("failed", error=type(error).__name__)
            raise

    def stubbed(self, call: Call, result: Any) -> Any:
        encoded: Encoded | None = None
        with contextlib.suppress(Exception):  # It is only logged, never given again.
            encoded = call.encode(result)
        call.settle("undigested" if encoded is None else "stubbed", encoded)
        return result

    def explain(self, /, *positional: Any, **keywords: Any) -> Explanation:
        """What the key of this call covers and leaves out, and how the call differs from the nearest recording."""
        call = self.engine.describe(positional, keywords, explains=True)
        covered = call.coverage.conditions.fingerprint
        left_out = dict.fromkeys(sorted(self._ignore & self._parameters.keys()), "ignored") | dict(call.left_out)
        left_out |= self._fingerprint(Fingerprint, explains=True).build().left_out | covered.left_out
        names = [f"argument {name}" for name in self.engine.bind(positional, keywords) if name not in left_out]
        names += [label for label in (*covered.entries, *covered.declared) if label != "function"]
        conditions, differences = explanation.closest(call) or explanation.nearest(call) or (None, [])
        is_recorded = (conditions is not None and not differences) or bool(
            self._old_recording(call, (positional, keywords))
        )
        reads = explanation.reads_in(conditions or "")
        return Explanation(
            self._name, call.key, is_recorded, names, left_out, reads, [] if is_recorded else differences
        )

    def forget(self, /, *positional: Any, **keywords: Any) -> bool:
        """Drops the recording that would answer this call, so that it is made again. Returns whether there was one."""
        call = self.engine.describe(positional, keywords)
        answering = [(one, call.key) for one in call.recorded() if not explanation.against(call, one)]
        answering += [("", key)] if (key := self._old_recording(call, (positional, keywords))) else []
        for conditions, key in answering:
            call.forget(conditions, key)
        return bool(answering)

    def _old_recording(self, call: Call, arguments: Arguments) -> str | None:
        key = self._old_key(self._fingerprint(OldFingerprint), arguments) if self._has_old_recordings else None
        return key if key and "" in call.recorded(key) else None

    def report_misses(self) -> None:
        """At the end of a run, says why a function that has recordings never hit."""
        if self._first_miss is None or self.engine.has_hit or self._has_hit_old or self._run.mode == "record":
            return
        (call, differences), self._first_miss = self._first_miss, None
        differences = differences or (explanation.nearest(call, is_earlier=True) or ("", []))[1]
        if differences:
            print(
                f"canonid: {explanation.printable(self._name)} has recordings, and none answered this run; its first "
                f"call differs from the nearest at {explanation.listed(differences)}",
                file=sys.stderr,
            )


def _changed(before: Fingerprint, after: Fingerprint) -> set[str]:
    old, new = before.entries | before.declared, after.entries | after.declared
    labels = {label for label in old.keys() | new.keys() if old.get(label) != new.get(label)}
    spellings = before.spellings | after.spellings
    return {spellings[label] for label in labels & spellings.keys()} or labels


def _name(function: Any, *, is_versioned: bool) -> str:
    """With `version=` the source is not in the key, so the file keeps two scripts' functions apart."""
    script = getattr(function, "__globals__", {}).get("__file__")
    if is_versioned and script and module_name(function) == "__main__":
        return f"{os.path.splitext(os.path.basename(script))[0]}.{function.__qualname__}"
    return full_name(function)
