"""The tables of other libraries: reading one as an Arrow stream, and giving back some of its rows in its own kind.

No library is imported unless the caller has passed one of its tables.
"""

import importlib
import sys
from typing import Any


def _is(value: object, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


def is_table(value: object) -> bool:
    """A single column, which has the same interface, is not one."""
    if _is(value, "datasets", "Dataset"):
        return True
    return hasattr(type(value), "__arrow_c_stream__") and any(
        hasattr(type(value), name) for name in ("columns", "schema")
    )


def stream(table: Any) -> object:
    if _is(table, "datasets", "Dataset"):
        # Unlike its `data`, this has the rows that are left after `select`, `filter` and `shuffle`.
        batches = table.with_format("arrow").iter(batch_size=8192)
        parts = (batch for part in batches for batch in part.to_batches())
        table = importlib.import_module("pyarrow").RecordBatchReader.from_batches(table.data.schema, parts)
    if not hasattr(table, "__arrow_c_stream__"):
        raise TypeError(
            f"expected a table with the Arrow stream interface, not {type(table).__name__}; "
            "collect a lazy frame first, pick one split of a DatasetDict, and use content_ids for Python values"
        )
    return table.__arrow_c_stream__()


def held(table: Any) -> Any:
    """A table whose rows stay as they are. A reader or a query, which may not give them twice, is read into one."""
    kinds = ["datasets.Dataset", "pandas.DataFrame", "polars.DataFrame", "pyarrow.Table", "pyarrow.RecordBatch"]
    if any(_is(table, *kind.split(".")) for kind in kinds) or not hasattr(table, "__arrow_c_stream__"):
        return table
    return importlib.import_module("pyarrow").table(table)


def narrowed(table: Any, columns: list[str] | None) -> Any:
    """A held table with only these columns, if it has them. The others cost nothing then, and may hold anything."""
    names = list(getattr(table, "column_names", None) or table.columns) if is_table(table) else []
    if columns is None or any(names.count(name) != 1 for name in columns):
        return table
    columns = list(dict.fromkeys(columns))
    if _is(table, "datasets", "Dataset"):
        return table.select_columns(columns)
    return (
        table.select(columns)
        if _is(table, "pyarrow", "Table") or _is(table, "pyarrow", "RecordBatch")
        else table[columns]
    )


def rows_of(table: Any, mask: object) -> Any:
    """The rows of a held table for which an Arrow column is true."""
    if _is(table, "polars", "DataFrame"):
        return table.filter(sys.modules["polars"].Series(mask))
    pyarrow = importlib.import_module("pyarrow")
    marks = pyarrow.array(mask)
    if _is(table, "pandas", "DataFrame"):
        return table.take(marks.to_numpy(zero_copy_only=False).nonzero()[0])
    if _is(table, "datasets", "Dataset"):
        return table.select(marks.to_numpy(zero_copy_only=False).nonzero()[0], keep_in_memory=True)
    try:
        return table.filter(marks)
    except pyarrow.ArrowNotImplementedError:
        # PyArrow cannot filter some layouts, such as string views, but it can slice them all.
        runs = importlib.import_module("pyarrow.compute").run_end_encode(marks)
        ends = runs.run_ends.to_pylist()
        slices = [
            table[start:end]
            for start, end, is_kept in zip([0, *ends], ends, runs.values.to_pylist(), strict=False)
            if is_kept
        ]
        if isinstance(table, pyarrow.RecordBatch):
            return pyarrow.concat_batches(slices or [table[:0]])
        return pyarrow.concat_tables(slices or [table[:0]]).combine_chunks()
