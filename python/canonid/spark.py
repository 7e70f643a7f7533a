"""ID, split and leak columns for Spark data frames. The executors need `canonid` and PyArrow installed."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import pyarrow
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, DataType, DoubleType, MapType, StringType, StructField, StructType

from canonid import _data
from canonid._data import DEFAULT_SALT, Column, Paths, Ratios, Table
from canonid._jobs import Input, Settings, native_job
from canonid._leaks import checked_ngram
from canonid._native import data as _native

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["with_id", "with_leaks", "with_split"]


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


def with_leaks(
    frame: DataFrame,
    test: Any,
    key: Paths | None = None,
    *,
    against_key: Paths | None = None,
    ngram: int | None = None,
    name: str = "leak",
    **settings: "Unpack[Settings]",
) -> DataFrame:
    """Adds a column that is null unless a test row has leaked into the training row, as `canonid.leaks` finds it.

    It then has the first such row's place as `test`, and `match` and `share`. `test` is paths on the driver, a table or
    a small frame.
    """
    _refuse_taken(frame, name)
    paths, ignore = _data.key_paths(against_key) or [], _data.as_list(settings.get("ignore", ()))
    searched = _data.native_key(paths or None, ignore, ())
    kinds = {
        kind for field in frame.schema.fields if searched.reads(field.name) for kind in _type_names(field.dataType)
    }
    if not kinds & {"StringType", "CharType", "VarcharType"} or "VariantType" in kinds:
        raise TypeError("the columns to look in must have strings, and no variant; cast them, or check against_key=")
    source = Input(test.toArrow() if isinstance(test, DataFrame) else test, "test").source
    packed = _native.TestIndex.pack(native_job(key, settings), source, checked_ngram(ngram))

    def add(batches: Iterable[pyarrow.RecordBatch]) -> Iterator[pyarrow.RecordBatch]:
        # Spark gives each task one core.
        index, job = _test_index(packed), native_job(None, {"ignore": ignore, "threads": 1})
        for batch in batches:
            rows, *columns = index.find(job, Input(batch, "frame").source, paths)
            kinds = [pyarrow.string(), pyarrow.string(), pyarrow.float64()]
            found = pyarrow.StructArray.from_arrays(list(map(pyarrow.array, columns, kinds)), _LEAK.names)
            places = pyarrow.array(map({row: at for at, row in enumerate(rows)}.get, range(len(batch))), "int32")
            yield batch.append_column(name, found.take(places))

    return frame.mapInArrow(add, StructType([*frame.schema.fields, StructField(name, _LEAK)]))


_LEAK = StructType().add("test", StringType()).add("match", StringType()).add("share", DoubleType())


@functools.lru_cache(maxsize=1)
def _test_index(packed: bytes) -> Any:
    """Spark broadcasts a large closure, and reuses its Python workers, so each builds the index once."""
    return _native.TestIndex(packed)


def _refuse_taken(frame: DataFrame, name: str) -> None:
    if name.lower() in (column.lower() for column in frame.columns):
        raise ValueError(f"there is a column {name!r} already; pass another name=")


def _with_column(
    frame: DataFrame, name: str, job: Callable[..., Column], key: Paths | None, ignore: Paths, normalize: Paths
) -> DataFrame:
    _refuse_taken(frame, name)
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
