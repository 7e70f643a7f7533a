"""The command's jobs, on paths and on tables.

Paths are files, folders or patterns; their rows go to a file, and the call returns the summary that `--json` prints.
A table is left as it is, and the call returns some of its rows as a table of the same kind.
"""

import dataclasses
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, TypeVar, cast, overload

from canonid import _tables
from canonid._data import DEFAULT_SALT, Paths, Ratios, Table, as_list, key_paths, native_key, native_splitter
from canonid._native import data as _native

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Row = TypeVar("_Row")
_Table = TypeVar("_Table", bound=Table)

File: TypeAlias = str | os.PathLike[str]
Files: TypeAlias = File | Sequence[File]
Summary: TypeAlias = dict[str, Any]


class Settings(TypedDict, total=False):
    """What every job takes. Each is the command's flag of that name."""

    ignore: Paths
    normalize: Paths
    format: str | None
    rows_at: str | None
    encoding: str | None
    delimiter: str | None
    header_line: int | None
    columns: Sequence[str] | None
    no_header: bool
    no_quotes: bool
    rejects: File | None
    threads: int | None


def native_job(key: Paths | None, settings: Settings) -> Any:
    for name in settings.keys() - Settings.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {name!r}")
    made = native_key(key, settings.get("ignore", ()), settings.get("normalize", ()))
    return _native.Job(made, {**dict.fromkeys(Settings.__optional_keys__), **settings})


def key_columns(settings: Settings, key: Paths | None, *more: str | None) -> list[str] | None:
    """The columns of a table that these paths lead into, unless the job needs whole rows."""
    if key is None or settings.get("rejects"):
        return None
    columns: list[str] | None = native_key(
        [*as_list(key), *filter(None, more)], settings.get("ignore", ()), ()
    ).fields()
    return columns


def _is_file(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


class Input:
    """Paths or a table, as a job takes it. Messages and places call a table `<name>`."""

    def __init__(self, rows: Any, name: str, columns: list[str] | None = None) -> None:
        self.table: Any = None
        if _is_file(rows) or (isinstance(rows, Iterable) and not isinstance(rows, dict) and not _has_stream(rows)):
            paths = [rows] if _is_file(rows) else list(rows)
            if not paths or not all(map(_is_file, paths)):
                raise TypeError(f"{name} must be a table, a path or a list of paths")
            self.source = _native.Source.paths([os.fsdecode(path) for path in paths])
        else:
            self.table = _tables.held(rows)
            self.source = _native.Source.table(f"<{name}>", _tables.stream(_tables.narrowed(self.table, columns)))

    def destination(self, argument: str, path: File | None, compress: str | None) -> tuple[File | None, str | None]:
        if self.table is None and path is None:
            raise TypeError(f"the rows of files are written to a file; pass {argument}=")
        if self.table is not None and (path, compress) != (None, None):
            raise TypeError(f"the rows of a table are returned; leave out {argument}= and compress=")
        return path, compress

    def result(self, report: str | bytes, mask: object) -> Any:
        """The table's marked rows, or else the report."""
        return json.loads(report) if self.table is None else _tables.rows_of(self.table, mask)


def _has_stream(value: object) -> bool:
    return _tables.is_table(value) or hasattr(type(value), "__arrow_c_stream__")


def inputs(rows: Any, name: str, columns: list[str] | None = None) -> list[Input]:
    """Nothing, one input, or a list of paths and tables."""
    several = [] if rows is None else rows if isinstance(rows, list | tuple) else [rows]
    return [Input(each, name, columns) for each in several]


@overload
def dedup(
    rows: Files,
    key: Paths | None = None,
    *,
    output: File,
    compress: str | None = None,
    against: Any = None,
    against_key: Paths | None = None,
    dropped: File | None = None,
    near: bool = False,
    similarity: float | None = None,
    no_templates: bool = False,
    **settings: "Unpack[Settings]",
) -> Summary: ...
@overload
def dedup(
    rows: _Table,
    key: Paths | None = None,
    *,
    against: Any = None,
    against_key: Paths | None = None,
    dropped: File | None = None,
    near: bool = False,
    similarity: float | None = None,
    no_templates: bool = False,
    **settings: "Unpack[Settings]",
) -> _Table: ...
@overload
def dedup(
    rows: Iterable[_Row],
    key: Paths | Callable[[_Row], object] | None = None,
    *,
    ignore: Paths = (),
    normalize: Paths = (),
) -> Iterator[_Row]: ...
def dedup(
    rows: Any,
    key: Any = None,
    *,
    output: File | None = None,
    compress: str | None = None,
    against: Any = None,
    against_key: Paths | None = None,
    dropped: File | None = None,
    near: bool = False,
    similarity: float | None = None,
    no_templates: bool = False,
    **settings: Any,
) -> Any:
    """Keeps each key's first row, in order, unless the paths or tables in `against` hold that key.

    `key` is a path, or several; the default is the whole row. Any other iterable than a table or paths with
    `output` gives an iterator, and its `key` may also be a function of the row.

    With `near`, keys are compared by their words, and a row is also dropped if it shares `similarity` (0.8) of its
    5-grams with an earlier kept row. `no_templates` turns off the discount for 5-grams that many rows have.
    """
    if not near and (similarity is not None or no_templates):
        raise TypeError("similarity= and no_templates= need near=True")
    if not isinstance(rows, Iterable) and hasattr(rows, "collect"):
        raise TypeError("collect a lazy frame first")
    is_table = _tables.is_table(rows) and not (callable(key) and not hasattr(rows, "__arrow_c_stream__"))
    if not (is_table or _is_file(rows) or output is not None):
        passed = {"compress": compress, "against": against, "against_key": against_key, "dropped": dropped}
        names = {name for name, value in passed.items() if value is not None} | settings.keys()
        names |= {"near"} if near else set()
        for name in names - {"ignore", "normalize"}:
            raise TypeError(f"{name}= is not for an iterable of rows; pass a table, or paths with output=")
        if isinstance(rows, dict) and any(map(_tables.is_table, rows.values())):
            raise TypeError("this holds several tables; pass one of them")
        made = native_key(None if callable(key) else key, settings.get("ignore", ()), settings.get("normalize", ()))
        return _firsts(rows, key if callable(key) else None, _native.Seen(made))
    if callable(key):
        raise TypeError("the key of a table or a file is a path, such as the name of a column, not a function")
    key, against_key, given = key_paths(key), key_paths(against_key), cast(Settings, settings)
    # The list of dropped rows tells of conflicts, which lie outside the key.
    own, other = (None if dropped else key_columns(given, paths) for paths in (key, against_key or key))
    job, source = native_job(key, given), Input(rows, "rows", own)
    others = [each.source for each in inputs(against, "against", other if source.table is not None else None)]
    to = source.destination("output", output, compress)
    rule = (similarity, no_templates) if near else None
    return source.result(*job.dedup(source.source, (others, against_key or []), dropped, to, rule))


def _firsts(rows: Iterable[_Row], key: Callable[[_Row], object] | None, seen: Any) -> Iterator[_Row]:
    is_first = seen.insert
    yield from filter(is_first if key is None else lambda row: is_first(key(row)), rows)
    seen.finish()


def split(
    rows: Any,
    key: Paths | None = None,
    *,
    ratios: Ratios,
    salt: str = DEFAULT_SALT,
    out_dir: File | None = None,
    compress: str | None = None,
    **settings: "Unpack[Settings]",
) -> dict[str, Any]:
    """Deals rows into piles by their keys. A table gives a table for each pile's name; paths need `out_dir`."""
    key = key_paths(key)
    job, source = native_job(key, settings), Input(rows, "rows", key_columns(settings, key))
    splitter = native_splitter(tuple(ratios.items()), salt)
    summary, masks = job.split(source.source, splitter, source.destination("out_dir", out_dir, compress))
    if source.table is None:
        return dict(json.loads(summary))
    return {name: _tables.rows_of(source.table, mask) for name, mask in zip(ratios, masks, strict=True)}


def sample_rows(
    rows: Any,
    n: int,
    key: Paths | None = None,
    *,
    per: str | None = None,
    salt: str = DEFAULT_SALT,
    output: File | None = None,
    compress: str | None = None,
    **settings: "Unpack[Settings]",
) -> Any:
    """Every row of `n` keys, or of `n` keys for each value at the path `per`. Paths need `output`.

    The keys do not depend on the order of the rows, and a smaller sample lies inside a larger one.
    """
    if n < 0:
        raise ValueError("n cannot be negative")
    key = key_paths(key)
    job, source = native_job(key, settings), Input(rows, "rows", key_columns(settings, key, per))
    return source.result(*job.sample(source.source, n, per, salt, source.destination("output", output, compress)))


def overlap(
    a: Any, b: Any, key: Paths | None = None, *, against_key: Paths | None = None, **settings: "Unpack[Settings]"
) -> Any:
    """The rows of `a` whose key is in `b`: a table if `a` is one, or else a list of the places of each pair."""
    key, against_key = key_paths(key), key_paths(against_key)
    job, source = native_job(key, settings), Input(a, "a", key_columns(settings, key))
    other = Input(b, "b", key_columns(settings, against_key or key))
    return source.result(*job.overlap(source.source, other.source, against_key or []))


@dataclasses.dataclass(frozen=True, eq=False)
class Changes:
    """What `diff` found. It is true if there is any change.

    `removed` has rows of the old side, and `added` and `changed` rows of the new: as a table if that side is one,
    or else as their entries in `findings`.
    """

    removed: Any
    added: Any
    changed: Any
    findings: list[dict[str, Any]] = dataclasses.field(repr=False)
    summary: Summary

    def __bool__(self) -> bool:
        return bool(self.findings)


def diff(old: Any, new: Any, key: Paths | None = None, **settings: "Unpack[Settings]") -> Changes:
    """The rows that were removed, added and changed, whatever their order. Only rows with a `key` can change."""
    job, before, after = native_job(key, settings), Input(old, "old"), Input(new, "new")
    summary, report, masks = job.diff(before.source, after.source)
    findings = json.loads(report)

    def rows(change: str, side: Input, mask: object) -> Any:
        if side.table is None:
            return [finding for finding in findings if finding["change"] == change]
        return _tables.rows_of(side.table, mask)

    removed, added, changed = map(rows, ("removed", "added", "changed"), (before, after, after), masks)
    return Changes(removed, added, changed, findings, json.loads(summary))
