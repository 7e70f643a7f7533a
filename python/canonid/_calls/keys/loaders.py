"""The memo for each kind of place that a loader keeps things in."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType
from typing import Any

from ..introspect import stored_attribute
from ..native import MISSING, Watch
from . import memos
from .code import LRU_CACHE, Place, Scope
from .guide import Guide, lazy_attributes
from .memos import Memo


class Loaders:
    def __init__(self, guide: Guide, fingerprint: Callable[[FunctionType, Scope], Any]) -> None:
        self._guide, self._fingerprint = guide, fingerprint

    def of_variable(self, loader: FunctionType, holder: Any, name: str, is_keyed: bool, scope: Scope) -> Memo:
        """`holder` is a module's namespace, or a closure's cell."""
        read = functools.partial(_variable_in, holder, name)
        scope = scope._replace(ignore=scope.ignore | {name})
        return memos.memo(holder, name, lambda: self._memo(read, is_keyed, loader, scope))

    def of_attributes(self, instance: object, scope: Scope) -> list[Memo]:
        lazy, found = lazy_attributes(type(instance)), []
        for name, (method, is_keyed) in lazy.items():
            read = functools.partial(stored_attribute, instance, name)
            make = functools.partial(self._memo, read, is_keyed, method, scope, instance, list(lazy))
            found.append(memos.memo(instance, name, make))
        return found

    def of_memoizer(self, wrapper: Any, loader: FunctionType, scope: Scope) -> Memo:
        return memos.memo(wrapper, "", lambda: self._memo_of_memoizer(wrapper, loader, scope))

    def _memo_of_memoizer(self, wrapper: Any, loader: FunctionType, scope: Scope) -> Memo:
        """The entries of a pure function follow from its arguments. Those of a loader, or of a lone getter, do not."""
        is_lru, cache = type(wrapper) is LRU_CACHE, vars(wrapper).get("cache")
        do_entries_count = is_lru or isinstance(cache, Mapping)
        if do_entries_count and inspect.signature(loader).parameters:
            reached = self._fingerprint(loader, scope)
            do_entries_count = reached.may_read or any(uses.variables for uses in reached.uses.values())
        entries = functools.partial(memos.lru_entries, wrapper) if is_lru else functools.partial(dict, cache)
        memo = self._memo(entries if do_entries_count else dict, True, loader, scope)
        memo.count_uses = (lambda: wrapper.cache_info().hits) if is_lru else None
        memo.may_be_made = not memos.only_starts_a_collection(loader.__code__)
        return memo

    def _memo(
        self,
        read: Callable[[], Any],
        is_keyed: bool,
        loader: FunctionType,
        scope: Scope,
        instance: object = None,
        lazy: Iterable[str] = (),
    ) -> Memo:
        def watch_sources() -> list[Watch]:
            try:
                watch = self._fingerprint(loader, scope).watch
                watch.digest(self._guide, instance, "self", [*lazy, *Place("self", scope, {}).ignored_parts()])
            except (TypeError, ValueError):  # The call's own key has refused whatever counts.
                return []
            return [watch]

        return Memo(read, is_keyed, loader.__code__, self._guide, watch_sources)


def _variable_in(holder: Any, name: str) -> Any:
    return holder.get(name, MISSING) if type(holder) is dict else Watch().attribute(holder, "cell_contents")
