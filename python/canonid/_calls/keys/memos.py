"""Places that keep what is made on first use: a lazy client, a loader's cache, a `cached_property`.

What a cached call has put there does not count, or a run of hits, which puts nothing there, would have other keys. The
code that made it counts, and so does what that code read. Anything else in such a place counts by its state: what the
program put there itself, and what has changed since it was made.
"""

import ast
import contextlib
import functools
import gc
from collections import deque
from collections.abc import Callable
from types import CodeType
from typing import Any

from ..introspect import SCALARS
from ..native import MISSING, Watch
from .source import definition

_ALONE = object()
"""The key of the one entry in a place that is no dict."""
_COLLECTORS = frozenset({"list", "dict", "set", "deque", "Counter", "defaultdict", "OrderedDict"})
_MOST_MEMOS = 4096
_MOST_MAKERS = 256
_MEMOS: dict[tuple[int, str], "Memo"] = {}


@functools.lru_cache(maxsize=4096)
def fills(code: CodeType) -> dict[str, bool]:
    """The variables, and the attributes of `self` as `.name`, that code fills in on first use; and which are dicts.

    What is made must depend on no argument other than the key that it is kept under.
    """
    if (function := definition(code)) is None:
        return {}
    parameters = {one.arg for one in ast.walk(function.args) if isinstance(one, ast.arg)} - {"self"}
    tested = {place for node in ast.walk(function) for place in _tested(node)}
    found = {}
    for store in (one for one in ast.walk(function) if isinstance(one, ast.Assign) and not _starts_empty(one.value)):
        for target in (one for one in store.targets if ast.unparse(one) in tested):
            key = {one.id for one in ast.walk(target) if isinstance(one, ast.Name)}
            name = ast.unparse(target.value if isinstance(target, ast.Subscript) else target)
            is_fresh = f"len({name})" not in ast.unparse(store.value) and _is_stored_once(function, target)
            name = name.removeprefix("self") if name.startswith("self.") else name
            if (
                name not in code.co_varnames
                and name.removeprefix(".").isidentifier()
                and parameters <= key
                and is_fresh
            ):
                found[name] = isinstance(target, ast.Subscript)
    return found


def _tested(node: ast.AST) -> list[str]:
    """The places that a statement fills in only where it finds them empty."""
    match node:
        case ast.Assign(value=ast.BoolOp(ast.Or(), [place, *_])):
            return [ast.unparse(place)]
        case ast.Try([ast.Return(ast.Subscript() as place)], [ast.ExceptHandler(ast.Name("KeyError"))]):
            return [ast.unparse(place)]
        case ast.If(ast.Compare(_, [ast.In() | ast.IsNot()]), [ast.Return(ast.expr() as place)]):
            return [ast.unparse(place)]
        case ast.If(test, body):
            stores = (one for statement in body for one in ast.walk(statement) if isinstance(one, ast.Assign))
            return [place for one in stores for place in map(ast.unparse, one.targets) if place == _found_empty(test)]
    return []


def _found_empty(test: ast.expr) -> str | None:
    match test:
        case ast.UnaryOp(ast.Not(), ast.Call(ast.Name("hasattr"), [owner, ast.Constant(str(name))])):
            return f"{ast.unparse(owner)}.{name}"
        case ast.UnaryOp(ast.Not(), place) | ast.Compare(place, [ast.Is()], [ast.Constant(None)]):
            return ast.unparse(place)
        case ast.Compare(key, [ast.NotIn()], [place]):
            return ast.unparse(ast.Subscript(place, key))
    return None


def _is_stored_once(function: ast.AST, target: ast.expr) -> bool:
    return not any(
        isinstance(one, ast.AugAssign) and ast.unparse(one.target) == ast.unparse(target) for one in ast.walk(function)
    )


def only_starts_a_collection(code: CodeType) -> bool:
    function = definition(code)
    returned = [one.value for one in ast.walk(function) if isinstance(one, ast.Return)] if function else []
    return any(one and not isinstance(one, ast.Constant) and _starts_empty(one) for one in returned[-1:])


def _starts_empty(value: ast.expr) -> bool:
    """Whether this is a flag, a counter or a collection that calls will go on to change."""
    if isinstance(value, ast.Call):
        return ast.unparse(value.func).rpartition(".")[2] in _COLLECTORS and not value.args
    return isinstance(value, ast.Constant) or ast.unparse(value) in ("[]", "{}")


def lru_entries(wrapper: Any) -> dict[Any, Any]:
    """A bounded cache shows the collector each key followed by its result, and keeps links in its dict."""
    held = gc.get_referents(wrapper)
    cache = next(one for one in reversed(held) if type(one) is dict and one is not vars(wrapper))
    if wrapper.cache_info().maxsize is None:
        return dict(cache)
    step = 3 if cache and type(next(iter(cache.values()))) is held[3] else 2
    pairs = held[1 : 1 + step * len(cache)]
    return dict(zip(pairs[::step], pairs[1::step], strict=True))


class Memo:
    def __init__(
        self,
        read: Callable[[], Any],
        is_keyed: bool,
        code: CodeType,
        guide: object,
        watch_sources: Callable[[], list[Watch]],
    ) -> None:
        """`watch_sources` gives watches that tell whether `code` would still make the same."""
        self._read, self._is_keyed, self._guide, self._watch_sources = read, is_keyed, guide, watch_sources
        self.code = code
        self.count_uses: Callable[[], int] | None = None
        """How often an entry has been given again, where the place can tell."""
        self.reads: dict[Any, Any] = {}
        """What `code` has read during cached calls."""
        self.on_change: deque[Callable[[], None]] = deque(maxlen=_MOST_MAKERS)
        """Drops each recording whose call made an entry, should a later call show that entries hold state."""
        self.may_be_made = True
        self._made: dict[Any, tuple[Any, Watch]] = {}
        self._given: set[Any] = set()
        self._sources: list[Watch] | None = None
        self._empty: Any = None
        self._calls: list[None] = []
        self._is_checking = False

    def open(self) -> int:
        """Starts a call that may fill it. Returns the number of entries."""
        entries = self._entries()
        if not self._calls:
            self._given = set(self._sort(entries))
        if not entries and not self._is_keyed:
            self._empty = self._read()
            self.reads.clear()
        self._calls.append(None)
        return len(entries)

    def close(self) -> None:
        self._sort(self._entries())
        self._calls.pop()

    def __len__(self) -> int:
        return len(self._entries())

    def given(self) -> Any:
        """The place as it would be if no cached call had been made."""
        entries = self._entries()
        given = self._sort(entries)
        if _ALONE in entries:
            return given.get(_ALONE, self._empty)
        return given if self._is_keyed and type(self._read()) is dict else self._read()

    def version(self) -> str:
        """A text that changes whenever the entries that count do."""
        return "" if self._is_checking else str(list(map(id, self._sort(self._entries()).values())))

    def _entries(self) -> dict[Any, Any]:
        value = self._read()
        if self._is_keyed and type(value) is dict:
            return value.copy()
        return {} if value is None or value is MISSING else {_ALONE: value}

    def _sort(self, entries: dict[Any, Any]) -> dict[Any, Any]:
        """Notes the entries that calls in flight have made, and returns those that count."""
        if not entries or self._is_checking:
            self._made = self._made if entries else {}
            return {}
        self._is_checking = True  # What an entry was made from may lead back here.
        try:
            if not self._made:
                self._sources = None
            is_current = all(watch.holds() for watch in self._sources or ())
            for key, (value, watch) in list(self._made.items()):
                if not (is_current and entries.get(key, MISSING) is value and watch.holds()):
                    del self._made[key]
                    while self.on_change and self._calls and is_current and entries.get(key) is value:
                        self.on_change.pop()()
                    self._given |= {key} & entries.keys()
            for key in entries.keys() - self._made.keys() - self._given if self._calls and self.may_be_made else ():
                self._made[key] = entries[key], self._watching(entries[key])
                self._sources = self._watch_sources() if self._sources is None else self._sources
        finally:
            self._is_checking = False
        return {key: value for key, value in entries.items() if key not in self._made}

    def _watching(self, value: object) -> Watch:
        watch = Watch()
        if type(value) not in SCALARS:
            with contextlib.suppress(TypeError, ValueError):  # Then only its identity is known.
                Watch().digest(self._guide, value, "", [])  # A rule's first look may fill the library's own caches.
                watch.digest(self._guide, value, "", [])
        return watch


def memo(holder: object, name: str, make: Callable[[], Memo]) -> Memo:
    """The memo for a place. It keeps the holder alive, so that the address stays the holder's."""
    found = _MEMOS.pop((id(holder), name), None)
    if len(_MEMOS) >= _MOST_MEMOS:
        del _MEMOS[next(iter(_MEMOS))]  # What the least used one held counts by its state from now on.
    return _MEMOS.setdefault((id(holder), name), make() if found is None else found)


def known(holder: object, name: str) -> Memo | None:
    return _MEMOS.get((id(holder), name))


def given(holder: object, name: str, value: Any) -> Any:
    found = known(holder, name)
    return value if found is None else found.given()
