"""Keys, IDs and piles for Python values and Arrow tables, on the same code as the command."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol, TypeAlias

from canonid import _tables
from canonid._native import data as _native

# One path, or several.
Paths: TypeAlias = str | Iterable[str]
Ratios: TypeAlias = Mapping[str, float]

DEFAULT_SALT: str = _native.DEFAULT_SALT


class Table(Protocol):
    """Anything with the Arrow stream interface: a PyArrow table, a Polars or pandas frame, a DuckDB relation."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class Column(Protocol):
    """An Arrow string column, which `pyarrow.array`, `polars.Series` and a pandas column take as it is."""

    def __arrow_c_array__(self, requested_schema: Any = None) -> tuple[object, object]: ...
    def __iter__(self) -> Iterator[str]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> str: ...
    def to_pylist(self) -> list[str]: ...


def assign_split(key: object, *, ratios: Ratios, salt: str = DEFAULT_SALT) -> str:
    """The name of the pile for this key. It depends on nothing but the arguments.

    The piles are laid out in the order of `ratios`, so that order is part of the split.
    """
    pile: str = native_splitter(tuple(ratios.items()), salt).assign(key)
    return pile


def row_ids(table: Table, key: Paths | None = None, *, ignore: Paths = (), normalize: Paths = ()) -> Column:
    """The content ID of each row's key, in hex. The default key is the whole row."""
    return _column(table, native_key(key, ignore, normalize), None)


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
    return _column(table, native_key(key, ignore, normalize), native_splitter(tuple(ratios.items()), salt))


def as_list(items: Paths) -> list[str]:
    return [items] if isinstance(items, str) else list(items)


def key_paths(key: Paths | None) -> list[str] | None:
    if isinstance(key, set | frozenset):
        raise TypeError("pass the key's paths as a list: their order is part of the key, and a set has none")
    paths = None if key is None else as_list(key)
    if paths == []:
        raise ValueError("key names no path; pass None for the whole row")
    return paths


def native_key(key: Paths | None, ignore: Paths, normalize: Paths) -> Any:
    return _native.Key(key_paths(key) or [], as_list(ignore), ",".join(as_list(normalize)))


@functools.lru_cache(maxsize=64)
def native_splitter(piles: tuple[tuple[str, float], ...], salt: str) -> Any:
    return _native.Splitter(piles, salt)


def _column(table: Table, key: object, splitter: object) -> Column:
    column: Column = _native.column(_tables.stream(table), key, splitter)
    return column
