"""The plain values that stand for a table, a column or a time value in a digest. See docs/tagged-format.md."""

import re
import sys
from collections.abc import Callable
from typing import Any

from canonid._data import row_ids
from canonid._native import digest_of


def parts(value: Any) -> dict[str, Any]:
    package = type(value).__module__.partition(".")[0]
    return {"library": package, **_READERS[package](sys.modules[package], value)}


def _pandas(pandas: Any, value: Any) -> dict[str, Any]:
    if isinstance(value, pandas.DataFrame):
        columns = [_cells(pandas, value.iloc[:, at]) for at in range(value.shape[1])]
        return {
            "kind": "DataFrame",
            "columns": columns,
            "names": value.columns,
            "index": value.index,
            "attrs": value.attrs,
        }
    if isinstance(value, pandas.Series):
        cells = _cells(pandas, value)
        return {"kind": "Series", "cells": cells, "name": value.name, "index": value.index, "attrs": value.attrs}
    if isinstance(value, pandas.Index):
        levels = [_cells(pandas, value.get_level_values(level)) for level in range(value.nlevels)]
        kind = "MultiIndex" if isinstance(value, pandas.MultiIndex) else "Index"
        return {"kind": kind, "levels": levels, "names": list(value.names), "step": getattr(value, "freqstr", None)}
    if isinstance(value, pandas.Categorical):
        codes = value.codes.astype("int64")
        return {"kind": "Categorical", "codes": codes, "categories": value.categories, "ordered": bool(value.ordered)}
    if isinstance(value, pandas.Timestamp):
        return {"kind": "Timestamp", "time": value.asm8, "zone": value.tzinfo, "fold": value.fold}
    if isinstance(value, pandas.Timedelta):
        return {"kind": "Timedelta", "time": value.asm8}
    if isinstance(value, pandas.Period):
        return {"kind": "Period", "ordinal": value.ordinal, "step": value.freqstr}
    if isinstance(value, pandas.Interval):
        return {"kind": "Interval", "left": value.left, "right": value.right, "closed": value.closed}
    return {"kind": "NA" if value is pandas.NA else "NaT"}


def _cells(pandas: Any, column: Any) -> Any:
    dtype, numpy = column.dtype, sys.modules["numpy"]
    if isinstance(dtype, numpy.dtype):
        cells = column.to_numpy()
        # Arithmetic gives NaNs of either sign.
        return numpy.where(numpy.isnan(cells), dtype.type("nan"), cells) if dtype.kind == "f" else cells
    if type(dtype).__module__.partition(".")[0] != "pandas":
        raise TypeError(f"the type {dtype} is not one of pandas' own; convert the column with astype")
    if isinstance(dtype, pandas.CategoricalDtype):
        return column.array
    if isinstance(dtype, pandas.ArrowDtype):
        return column.array.__arrow_array__()
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return {"type": "zoned", "cells": column.array.tz_convert(None).to_numpy(), "zone": dtype.tz}
    if isinstance(dtype, pandas.SparseDtype):
        return {"type": str(dtype), "cells": _cells(pandas, pandas.Series(column.to_numpy(), dtype=dtype.subtype))}
    return {"type": str(dtype), "cells": column.array.to_numpy(object, na_value=None).tolist()}


def _polars(polars: Any, value: Any) -> dict[str, Any]:
    is_frame = isinstance(value, polars.DataFrame)
    frame = value if is_frame else value.to_frame()
    types = [str(dtype) for dtype in frame.dtypes]
    if any("Object" in name for name in types):
        raise TypeError("it has a column of objects; pass them in a list")
    columns = [_column(one.to_frame("cell"), str(one.dtype), one.to_list) for one in frame.get_columns()]
    kind = "DataFrame" if is_frame else "Series"
    return {"kind": kind, "names": frame.columns, "types": types, "length": frame.height, "columns": columns}


def _pyarrow(pyarrow: Any, value: Any) -> dict[str, Any]:
    kind = next(name for name in _ARROW_KINDS if isinstance(value, getattr(pyarrow, name)))
    table = pyarrow.table({"": value} if kind.endswith("Array") else value)
    fields = [[field.name, str(field.type), field.nullable, field.metadata or None] for field in table.schema]
    if any("union<" in str(kind) for kind in table.schema.types):
        raise TypeError("it has a union, whose cells do not tell their type; cast that column")
    return {
        "kind": kind,
        "fields": fields,
        "metadata": table.schema.metadata or None,
        "orders": [one.combine_chunks().dictionary for one in table.columns if getattr(one.type, "ordered", False)],
        "length": table.num_rows,
        "columns": [_column(pyarrow.table({"cell": one}), str(one.type), one.to_pylist) for one in table.columns],
    }


def _column(table: Any, kind: str, cells: Callable[[], list[Any]]) -> Any:
    """The digest of the IDs of a one-column table's rows. A column with a NaN or an infinity has none."""
    try:
        return digest_of(list(row_ids(table)))
    except ValueError:
        if re.search(r"\bns\b", kind):
            raise TypeError(
                "it has a column with both NaN and nanoseconds, which Python's values would round"
            ) from None
        return cells()


_ARROW_KINDS = ("Table", "RecordBatch", "ChunkedArray", "Array")
_READERS = {"pandas": _pandas, "polars": _polars, "pyarrow": _pyarrow}
