"""ID and split columns for Spark data frames. The executors need `canonid` and PyArrow installed."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, DataType, MapType, StringType, StructField, StructType

from canonid import _data
from canonid._data import DEFAULT_SALT, Column, Paths, Ratios, Table

__all__ = ["with_id", "with_split"]


def with_id(
    frame: DataFrame, key: Paths | None = None, *, name: str = "content_id", ignore: Paths = (), normalize: Paths = ()
) -> DataFrame:
    """Adds a column with the content ID of each row's key. The default key is the whole row."""
    return _with_column(frame, name, _data.row_ids, key, ignore, normalize)


def with_split(
    frame: DataFrame,
    key: Paths | None = None,
    *,
    ratios: Ratios,
    salt: str = DEFAULT_SALT,
    name: str = "split",
    ignore: Paths = (),
    normalize: Paths = (),
) -> DataFrame:
    """Adds a column with the name of each row's pile."""
    splits = functools.partial(_data.row_splits, ratios=dict(ratios), salt=salt)
    return _with_column(frame, name, splits, key, ignore, normalize)


def _with_column(
    frame: DataFrame, name: str, job: Callable[..., Column], key: Paths | None, ignore: Paths, normalize: Paths
) -> DataFrame:
    if name.lower() in (column.lower() for column in frame.columns):
        raise ValueError(f"there is a column {name!r} already; pass another name=")
    compute: Callable[[Table], Column] = functools.partial(
        job, key=_data.key_paths(key), ignore=_data.as_list(ignore), normalize=_data.as_list(normalize)
    )
    # Bad arguments are refused here, on the driver, rather than in every task.
    compute(pyarrow.table({}))
    _refuse_unstable_types(frame.schema, _data.native_key(key, ignore, ()))

    def add(batches: Iterable[pyarrow.RecordBatch]) -> Iterator[pyarrow.RecordBatch]:
        for batch in batches:
            column = pyarrow.array(compute(batch))
            yield batch.append_column(pyarrow.field(name, column.type, nullable=False), column)

    return frame.mapInArrow(add, StructType([*frame.schema.fields, StructField(name, StringType(), nullable=False)]))


def _refuse_unstable_types(schema: StructType, key: Any) -> None:
    """Spark hands these over as other values than it writes to Parquet, or cannot hand them over at all."""
    for field in schema.fields:
        for kind in _type_names(field.dataType):
            can_be_carried = kind in ("DayTimeIntervalType", "VariantType")
            if kind.endswith(("IntervalType", "VariantType")) and (key.reads(field.name) or not can_be_carried):
                raise TypeError(
                    f"the column {field.name!r} holds a {kind}, whose ID would differ from that of Spark's own "
                    f"Parquet file; cast it, or {'leave it out of the key' if can_be_carried else 'drop it'}"
                )


def _type_names(kind: DataType) -> Iterator[str]:
    yield type(kind).__name__
    if isinstance(kind, ArrayType):
        yield from _type_names(kind.elementType)
    elif isinstance(kind, MapType):
        yield from (*_type_names(kind.keyType), *_type_names(kind.valueType))
    elif isinstance(kind, StructType):
        for field in kind.fields:
            yield from _type_names(field.dataType)
