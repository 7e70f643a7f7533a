"""ID and split columns for Spark data frames. The executors need `canonid` and PyArrow installed."""

import functools
from collections.abc import Callable, Iterable, Iterator

import pyarrow
from pyspark.sql import DataFrame
from pyspark.sql.types import StringType, StructField, StructType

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

    def add(batches: Iterable[pyarrow.RecordBatch]) -> Iterator[pyarrow.RecordBatch]:
        for batch in batches:
            column = pyarrow.array(compute(batch))
            yield batch.append_column(pyarrow.field(name, column.type, nullable=False), column)

    return frame.mapInArrow(add, StructType([*frame.schema.fields, StructField(name, StringType(), nullable=False)]))
