"""Data set jobs on Python values and Arrow tables, on the same code as the command."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Protocol, TypeAlias, TypeVar

from canonid._native import data as _native

_Row = TypeVar("_Row")

# One path, or several.
Paths: TypeAlias = str | Iterable[str]
Ratios: TypeAlias = Mapping[str, float]

DEFAULT_SALT: str = _native.DEFAULT_SALT


class Table(Protocol):
    """Anything with the Arrow stream interface: a PyArrow table, a Polars or pandas frame, a DuckDB relation."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class Column(Protocol):
    """An Arrow string column, which `pyarrow.array`, `polars.Series` and `pandas.Series.from_arrow` take as it is."""

    def __arrow_c_array__(self, requested_schema: Any = None) -> tuple[object, object]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> str: ...
    def to_pylist(self) -> list[str]: ...


def assign_split(key: object, *, ratios: Ratios, salt: str = DEFAULT_SALT) -> str:
    """The name of the pile for this key. It depends on nothing but the arguments.

    The piles are laid out in the order of `ratios`, so that order is part of the split.
    """
    pile: str = _splitter(tuple(ratios.items()), salt).assign(key)
    return pile


def dedup(
    rows: Iterable[_Row],
    key: Paths | Callable[[_Row], object] | None = None,
    *,
    ignore: Paths = (),
    normalize: Paths = (),
) -> Iterator[_Row]:
    """Yields each key's first row, in order, holding only the keys' IDs.

    `key` is a path, several paths, or a function of the row; the default is the whole row. With a function,
    `ignore` and `normalize` apply to what it returns.
    """
    if hasattr(type(rows), "columns") and hasattr(rows, "__arrow_c_stream__"):
        raise TypeError("a table iterates over its columns; pass its rows, or drop the repeats of row_ids(table)")
    if callable(key):
        return _firsts(rows, key, _native.Seen(_key(None, ignore, normalize)))
    return _firsts(rows, None, _native.Seen(_key(key, ignore, normalize)))


def row_ids(table: Table, key: Paths | None = None, *, ignore: Paths = (), normalize: Paths = ()) -> Column:
    """The content ID of each row's key, in hex. The default key is the whole row."""
    return _column(table, _key(key, ignore, normalize), None)


def row_splits(
    table: Table,
    key: Paths | None = None,
    *,
    ratios: Ratios,
    salt: str = DEFAULT_SALT,
    ignore: Paths = (),
    normalize: Paths = (),
) -> Column:
    """The name of each row's pile: what `assign_split` gives for its key."""
    return _column(table, _key(key, ignore, normalize), _splitter(tuple(ratios.items()), salt))


def as_list(items: Paths) -> list[str]:
    return [items] if isinstance(items, str) else list(items)


def key_paths(key: Paths | None) -> list[str] | None:
    if isinstance(key, set | frozenset):
        raise TypeError("pass the key's paths as a list: their order is part of the key, and a set has none")
    paths = None if key is None else as_list(key)
    if paths == []:
        raise ValueError("key names no path; pass None for the whole row")
    return paths


def _key(key: Paths | None, ignore: Paths, normalize: Paths) -> object:
    return _native.Key(key_paths(key) or [], as_list(ignore), ",".join(as_list(normalize)))


@functools.lru_cache(maxsize=64)
def _splitter(piles: tuple[tuple[str, float], ...], salt: str) -> Any:
    return _native.Splitter(piles, salt)


def _firsts(rows: Iterable[_Row], key: Callable[[_Row], object] | None, seen: Any) -> Iterator[_Row]:
    is_first = seen.insert
    yield from filter(is_first if key is None else lambda row: is_first(key(row)), rows)
    seen.finish()


def _column(table: Table, key: object, splitter: object) -> Column:
    if not hasattr(table, "__arrow_c_stream__"):
        raise TypeError(
            f"expected a table with the Arrow stream interface, not {type(table).__name__}; "
            "collect a lazy frame first, and use content_ids for Python values"
        )
    column: Column = _native.column(table.__arrow_c_stream__(), key, splitter)
    return column
