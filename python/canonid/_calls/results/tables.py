"""Frames, series and time values of pandas, Polars and PyArrow as results."""

import base64
import importlib
import io
from collections.abc import Callable
from typing import Any

_library = importlib.import_module


def take_apart(value: Any) -> tuple[Any, ...] | None:
    package = str(type(value).__module__).partition(".")[0]
    return _READERS[package](_library(package), value) if package in _READERS else None


def _pandas(pandas: Any, value: Any) -> tuple[Any, ...] | None:
    if value is pandas.NA or value is pandas.NaT:
        return ("pandas.missing", value is pandas.NA)
    if isinstance(value, pandas.DataFrame):
        columns = [_cells(pandas, value.iloc[:, at]) for at in range(value.shape[1])]
        return ("pandas.DataFrame", columns, value.columns, value.index, value.attrs)
    if isinstance(value, pandas.Series):
        return ("pandas.Series", _cells(pandas, value), value.name, value.index, value.attrs)
    if isinstance(value, pandas.RangeIndex):
        return ("pandas.RangeIndex", range(value.start, value.stop, value.step), value.name)
    if isinstance(value, pandas.MultiIndex):
        return ("pandas.MultiIndex", list(value.levels), list(value.codes), list(value.names))
    if isinstance(value, pandas.Index):
        step = value.freqstr if isinstance(value, pandas.DatetimeIndex | pandas.TimedeltaIndex) else None
        return ("pandas.Index", _cells(pandas, value), value.name, step)
    if isinstance(value, pandas.Categorical):
        return ("pandas.Categorical", value.codes, value.categories, bool(value.ordered))
    if isinstance(value, pandas.api.extensions.ExtensionArray):
        return _extension_array(pandas, value)
    if isinstance(value, pandas.Timestamp):
        return ("pandas.Timestamp", value.asm8, value.tzinfo, value.fold)
    if isinstance(value, pandas.Timedelta):
        return ("pandas.Timedelta", value.asm8)
    if isinstance(value, pandas.Period):
        return ("pandas.Period", value.ordinal, value.freqstr)
    if isinstance(value, pandas.Interval):
        return ("pandas.Interval", value.left, value.right, value.closed)
    return None


def _cells(pandas: Any, column: Any) -> Any:
    return column.array if isinstance(column.dtype, pandas.api.extensions.ExtensionDtype) else column.to_numpy()


def _extension_array(pandas: Any, array: Any) -> tuple[Any, ...]:
    dtype = array.dtype
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return ("pandas.zoned", array.tz_convert(None).to_numpy(), dtype.tz)
    if isinstance(dtype, pandas.ArrowDtype):
        return ("pandas.arrow", array.__arrow_array__())
    if isinstance(dtype, pandas.StringDtype):
        return ("pandas.strings", array.to_numpy(object, na_value=None).tolist(), dtype.storage, dtype.na_value)
    if pandas.api.types.pandas_dtype(str(dtype)) != dtype:
        raise TypeError(f"it holds a column of {dtype}, whose name does not say what it is; convert it with astype")
    return ("pandas.array", array.tolist(), str(dtype))


def _series(cells: Any, name: Any = None, index: Any = None, attrs: Any = None) -> Any:
    series = _library("pandas").Series(cells, index=index, dtype=cells.dtype, name=name)
    series.attrs = attrs or {}
    return series


def _frame(columns: list[Any], names: Any, index: Any, attrs: Any) -> Any:
    pandas = _library("pandas")
    frame = pandas.DataFrame(dict(enumerate(map(_series, columns))), index=pandas.RangeIndex(len(index)))
    frame.columns, frame.index, frame.attrs = names, index, attrs
    return frame


def _index(cells: Any, name: Any, step: str | None) -> Any:
    index = _library("pandas").Index(cells, dtype=cells.dtype, name=name, tupleize_cols=False)
    return index if step is None else type(index)(index, freq=step)


def _timestamp(instant: Any, zone: Any, fold: int) -> Any:
    timestamp = _library("pandas").Timestamp(instant)
    return timestamp.tz_localize("UTC").tz_convert(zone) if zone else timestamp.replace(fold=fold)


def _strings(cells: list[str | None], storage: str, missing: Any) -> Any:
    pandas = _library("pandas")
    options = {} if missing is pandas.NA else {"na_value": missing}
    return pandas.array(cells, dtype=pandas.StringDtype(storage, **options))


def _polars(polars: Any, value: Any) -> tuple[Any, ...] | None:
    if not isinstance(value, polars.DataFrame | polars.Series):
        return None
    frame = value if isinstance(value, polars.DataFrame) else value.to_frame()
    if polars.Object in frame.dtypes:
        raise TypeError("it holds a Polars column of objects; return them in a list")
    # The bytes depend on the frame's history, until it has been read back once.
    data = polars.read_ipc_stream(frame.rechunk().write_ipc_stream(None).getvalue()).write_ipc_stream(None).getvalue()
    return ("polars", base64.b64encode(data).decode(), frame is not value)


def _from_polars(text: str, is_series: bool) -> Any:
    frame = _library("polars").read_ipc_stream(base64.b64decode(text))
    return frame.to_series() if is_series else frame


def _pyarrow(pyarrow: Any, value: Any) -> tuple[Any, ...] | None:
    kind = next((name for name in _ARROW_KINDS if isinstance(value, getattr(pyarrow, name))), None)
    if kind is None:
        return None
    table = pyarrow.table({"": value} if kind.endswith("Array") else value).combine_chunks()
    for _ in range(2):  # As for Polars.
        with pyarrow.ipc.new_stream(sink := io.BytesIO(), table.schema) as stream:
            stream.write_table(table)
        table = pyarrow.ipc.open_stream(sink.getvalue()).read_all()
    return ("pyarrow", base64.b64encode(sink.getvalue()).decode(), kind)


def _from_pyarrow(text: str, kind: str) -> Any:
    table = _library("pyarrow").ipc.open_stream(base64.b64decode(text)).read_all()
    table.validate(full=True)
    return _ARROW_KINDS[kind](table)


_ARROW_KINDS: dict[str, Callable[[Any], Any]] = {
    "Table": lambda table: table,
    "RecordBatch": lambda table: _library("pyarrow").record_batch(
        [one.combine_chunks() for one in table.columns], schema=table.schema
    ),
    "ChunkedArray": lambda table: table.column(0),
    "Array": lambda table: table.column(0).combine_chunks(),
}
_READERS = {"pandas": _pandas, "polars": _polars, "pyarrow": _pyarrow}
BUILDERS: dict[str, Callable[..., Any]] = {
    "pandas.missing": lambda is_na: _library("pandas").NA if is_na else _library("pandas").NaT,
    "pandas.DataFrame": _frame,
    "pandas.Series": _series,
    "pandas.RangeIndex": lambda steps, name: _library("pandas").RangeIndex(steps, name=name),
    "pandas.MultiIndex": lambda levels, codes, names: _library("pandas").MultiIndex(levels, codes, names=names),
    "pandas.Index": _index,
    "pandas.Categorical": lambda codes, names, ordered: _library("pandas").Categorical.from_codes(
        codes, names, ordered
    ),
    "pandas.zoned": lambda instants, zone: _library("pandas").array(instants).tz_localize("UTC").tz_convert(zone),
    "pandas.arrow": lambda cells: _library("pandas").arrays.ArrowExtensionArray(cells),
    "pandas.strings": _strings,
    "pandas.array": lambda cells, dtype: _library("pandas").array(cells, dtype=dtype),
    "pandas.Timestamp": _timestamp,
    "pandas.Timedelta": lambda span: _library("pandas").Timedelta(span),
    "pandas.Period": lambda ordinal, step: _library("pandas").Period(ordinal=ordinal, freq=step),
    "pandas.Interval": lambda left, right, closed: _library("pandas").Interval(left, right, closed),
    "polars": _from_polars,
    "pyarrow": _from_pyarrow,
}
