"""Finding test rows inside training rows, on paths and on tables."""

import dataclasses
import json
from typing import TYPE_CHECKING, Any

from canonid import _tables
from canonid._data import Paths, key_paths
from canonid._jobs import File, Input, Settings, Summary, inputs, key_columns, native_job
from canonid._native import data as _native

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclasses.dataclass(frozen=True, eq=False)
class Leaks:
    """What `leaks` found. It is true if any test row has leaked.

    `leaked` has those rows: as a table if the test set is one, or else as their entries in `findings`. `clean` has
    the training rows that hold no leak if the training set is one table, and is otherwise None.
    """

    leaked: Any
    clean: Any
    findings: list[dict[str, Any]] = dataclasses.field(repr=False)
    summary: Summary

    def __bool__(self) -> bool:
        return bool(self.findings)


def checked_ngram(ngram: int | None) -> int | None:
    if ngram is not None and ngram < 1:
        raise ValueError("ngram must be at least 1")
    return ngram


def leaks(
    test: Any,
    train: Any,
    key: Paths | None = None,
    *,
    against_key: Paths | None = None,
    ngram: int | None = None,
    output: File | None = None,
    compress: str | None = None,
    dropped: File | None = None,
    **settings: "Unpack[Settings]",
) -> Leaks:
    """The test rows whose text at `key` stands inside a training row, verbatim or lightly edited.

    Every string of a training row is searched, or those at `against_key`. With `ngram`, any so many shared words in a
    row make a leak. `output` gets the rows of training files that hold none. Paraphrases are not found.
    """
    key, against_key = key_paths(key), key_paths(against_key)
    job, tests = native_job(key, settings), Input(test, "test", key_columns(settings, key))
    parts = inputs(train, "train", key_columns(settings, against_key))
    if not parts:
        raise TypeError("train must be a table, a path or a list of them")
    table = parts[0].table if len(parts) == 1 else None
    is_written = table is not None or (output, compress) != (None, None)
    to = parts[0].destination("output", output, compress) if is_written else None
    sources, paths = [part.source for part in parts], against_key or []
    summary, report, masks = _native.leaks(job, tests.source, sources, paths, checked_ngram(ngram), dropped, to)
    findings = json.loads(report)
    leaked = findings if tests.table is None else _tables.rows_of(tests.table, masks[0])
    return Leaks(leaked, None if table is None else _tables.rows_of(table, masks[1]), findings, json.loads(summary))
