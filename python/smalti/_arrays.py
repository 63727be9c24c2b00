"""Arrow columns as NumPy arrays."""

import json
import math
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from smalti._engine import InvalidInputError


def to_arrays(table: pa.Table) -> dict[str, NDArray[Any]]:
    """Each column as a new array. Numbers keep their type, and are masked where they are null."""
    try:
        return {field.name: _column(table, field) for field in table.schema}
    except (UnicodeDecodeError, OverflowError) as error:
        raise InvalidInputError(f"a kept column has no form in Python: {error}") from error


def _column(table: pa.Table, field: pa.Field) -> NDArray[Any]:
    column = table[field.name].combine_chunks()
    if field.metadata and b"shape" in field.metadata:
        return _tensors(table, field, column)
    if _is_number(column.type):
        dtype = _dtype(column.type)
        return _with_nulls(np.array(column.drop_null(), dtype), column, dtype)
    if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
        return np.array(column)
    return _objects(column.to_pylist())


def _tensors(table: pa.Table, field: pa.Field, lists: pa.Array) -> NDArray[Any]:
    """Flat lists in their shapes: one array if that is fixed, and else an array of arrays."""
    shape = json.loads(field.metadata[b"shape"])
    dtype = _dtype(lists.type.value_type)
    lengths = np.array(lists.value_lengths().drop_null())
    values = np.array(lists.flatten(), dtype)
    if shape is not None and -1 not in shape and (lengths == math.prod(shape)).all():
        return _with_nulls(values.reshape(len(lengths), *shape), lists, dtype)

    if shape is None or shape.count(-1) > 1:
        shapes = table[f"{field.name}_shape"].drop_null().to_pylist()
    else:
        # A model may declare sizes that it does not keep to.
        shapes = [shape if -1 in shape and 0 not in shape else [-1]] * len(lengths)
    parts = np.split(values, np.cumsum(lengths))
    rows = _objects([part.reshape(sizes) for part, sizes in zip(parts, shapes, strict=False)])
    return _with_nulls(rows, lists, np.dtype(object))


def _with_nulls(present: NDArray[Any], column: pa.Array, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Spreads the rows that are not null over their places in the column."""
    if column.null_count == 0:
        return present
    filler = {"O": None, "f": np.nan}.get(dtype.kind, 0)
    rows = np.full((len(column), *present.shape[1:]), filler, dtype)
    valid = np.array(column.is_valid())
    rows[valid] = present
    if dtype.kind == "O":
        return rows
    mask = np.ones(rows.shape, bool)
    mask[valid] = False
    return np.ma.MaskedArray(rows, mask)


def _objects(items: list[Any]) -> NDArray[Any]:
    return np.fromiter(items, object, len(items))


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_())


def _dtype(kind: pa.DataType) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.array(pa.nulls(0, kind)).dtype
    return dtype
