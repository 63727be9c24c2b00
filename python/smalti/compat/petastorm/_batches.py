"""What `make_batch_reader` makes of a row group."""

import contextlib
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from smalti import _arrays
from smalti.compat.petastorm.predicates import PredicateBase
from smalti.compat.petastorm.unischema import UnischemaField


def to_pandas(table: pa.Table) -> Any:
    """Integers beside nulls become floats, as in Petastorm, unless that would change one."""
    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if (
            pa.types.is_integer(column.type)
            and column.null_count
            and frame[name].abs().max() >= 2**53
        ):
            frame[name] = column.to_pandas(integer_object_nulls=True)
    return frame


def passing(predicate: PredicateBase, table: pa.Table) -> NDArray[np.bool_]:
    """Petastorm gives a predicate a whole DataFrame. One that cannot take that gets each row."""
    with contextlib.suppress(ImportError, TypeError, ValueError):
        mask = predicate.do_include(to_pandas(table))
        if np.shape(mask) == (table.num_rows,):
            return np.asarray(mask, bool)
    columns = [_arrays.to_values(column.chunk(0)) for column in table.columns]
    rows = (dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True))
    return np.array([bool(predicate.do_include(row)) for row in rows])


def from_arrow(field: UnischemaField, column: pa.ChunkedArray) -> NDArray[Any]:
    return _shaped(field, _arrays.to_array(column.chunk(0)))


def from_pandas(field: UnischemaField, series: Any) -> NDArray[Any]:
    values: NDArray[Any] = series.to_numpy(copy=True)
    if field.numpy_dtype is np.str_ and not field.shape:
        values = series.to_numpy(object, na_value=None)
    elif np.dtype(field.numpy_dtype).kind in "iu" and not field.shape and series.hasnans:
        # pandas has made floats or objects of integers, to hold their nulls.
        values = np.ma.MaskedArray(np.zeros(len(series), field.numpy_dtype), True)
        values[series.notna().to_numpy()] = series.dropna().to_numpy()
    return _shaped(field, values)


def _shaped(field: UnischemaField, values: NDArray[Any]) -> NDArray[Any]:
    """A null leaves the type as it is, and rows that differ in length stay an array of arrays."""
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.getdata(values) if values.dtype.kind == "f" else values
    if values.dtype != object or len(values) == 0:
        return values
    if all(isinstance(value, str) for value in values):
        return values.astype(np.str_)
    if not all(isinstance(value, np.ndarray | list) for value in values):
        return values
    if len({np.shape(value) for value in values}) > 1:
        return values
    stacked = np.stack(list(values))
    if len(field.shape) > 1 and None not in field.shape:
        return stacked.reshape(len(values), *field.shape)
    return stacked
