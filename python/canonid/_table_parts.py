"""The plain values that stand for a table, a column or a time value in a digest. docs/tagged-format.md specifies them."""

import sys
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
    numbered = polars.DataFrame({str(at): column for at, column in enumerate(frame.get_columns())})
    rows = polars.Series(row_ids(numbered)).to_list() if frame.width else frame.height
    return {
        "kind": "DataFrame" if is_frame else "Series",
        "names": frame.columns,
        "types": types,
        "rows": digest_of(rows),
    }


def _pyarrow(pyarrow: Any, value: Any) -> dict[str, Any]:
    kind = next(
        name for name in ("Table", "RecordBatch", "ChunkedArray", "Array") if isinstance(value, getattr(pyarrow, name))
    )
    table = pyarrow.table({"": value} if kind.endswith("Array") else value)
    fields = [[field.name, str(field.type), field.nullable, field.metadata or None] for field in table.schema]
    if any("union<" in field[1] for field in fields):
        raise TypeError("it has a union, whose cells do not tell their type; cast that column")
    ordered = (column for column in table.columns if getattr(column.type, "ordered", False))
    orders = [column.combine_chunks().dictionary for column in ordered]
    numbered = pyarrow.table({str(at): column for at, column in enumerate(table.columns)})
    rows = pyarrow.chunked_array(row_ids(numbered)).to_pylist() if table.num_columns else table.num_rows
    return {
        "kind": kind,
        "fields": fields,
        "metadata": table.schema.metadata or None,
        "orders": orders,
        "rows": digest_of(rows),
    }


_READERS = {"pandas": _pandas, "polars": _polars, "pyarrow": _pyarrow}
