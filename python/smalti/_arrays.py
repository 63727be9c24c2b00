"""Arrow columns as NumPy arrays."""

import contextlib
import itertools
import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from smalti._engine import InvalidInputError


@dataclass
class _Exported:
    """A record batch as Arrow's PyCapsule interface offers it."""

    capsules: tuple[object, object]

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        return self.capsules


def imported(capsules: tuple[object, object]) -> pa.RecordBatch:
    return pa.record_batch(_Exported(capsules))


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
    if field.metadata and b"fields" in field.metadata:
        count = field.metadata[b"fields"].count(b",") + 1
        return objects([row if row is None else row.reshape(-1, count) for row in to_array(column)])
    return _flat(column)


def _flat(column: pa.Array) -> NDArray[Any]:
    if _is_number(column.type):
        return _numbers(column, _dtype(column.type))
    if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
        kind = "datetime64" if pa.types.is_timestamp(column.type) else "timedelta64"
        times = _numbers(column, np.dtype(f"{kind}[{column.type.unit}]"))
        return np.ma.filled(times, times.dtype.type("NaT", column.type.unit))
    return objects(column.to_pylist())


def _numbers(column: pa.Array, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Reads Arrow's buffers directly, since its own conversion first imports pandas."""
    if len(column) == 0:
        return np.empty(0, dtype)
    valid, buffer = column.buffers()
    rows = slice(column.offset, column.offset + len(column))

    def bits(of: pa.Buffer) -> NDArray[Any]:
        return np.unpackbits(np.frombuffer(of, np.uint8), bitorder="little")[rows].view(bool)

    values = (
        bits(buffer) if dtype.kind == "b" else np.frombuffer(buffer, dtype, rows.stop)[rows].copy()
    )
    return masked(values, ~bits(valid)) if column.null_count else values


def masked(values: NDArray[Any], are_null: Any) -> NDArray[Any]:
    """Masks whole rows. Beneath the mask, they become NaN or 0."""
    mask = np.zeros(values.shape, bool)
    mask[are_null] = True
    values[mask] = np.nan if values.dtype.kind == "f" else 0
    return np.ma.MaskedArray(values, mask)


def to_array(column: pa.Array) -> NDArray[Any]:
    """A column of a batch. Each list of numbers becomes an array, with as many axes as it has."""
    if pa.types.is_dictionary(column.type):
        return to_array(column.dictionary_decode())
    if not _is_list_of_numbers(column.type):
        return _flat(column)
    if pa.types.is_fixed_size_list(column.type):
        size = column.type.list_size
        items = to_array(column.values.slice(column.offset * size, len(column) * size))
        ends = np.arange(len(column) + 1) * size
    else:
        ends = _flat(column.offsets) if len(column) else np.zeros(1, int)
        items = to_array(column.values.slice(int(ends[0]), int(ends[-1] - ends[0])))
        ends -= ends[0]
    rows = objects([_joined(items[a:b], column.type) for a, b in itertools.pairwise(ends.tolist())])
    if column.null_count:
        rows[_flat(column.is_null())] = None
    return rows


def to_values(column: pa.Array) -> list[Any]:
    """A column's value for each row: NumPy's scalars for numbers and times, and None for a null."""
    array = to_array(column)
    values = list(np.ma.getdata(array) if column.null_count else array)
    if column.null_count:
        for row in np.flatnonzero(_flat(column.is_null())):
            values[row] = None
    return values


def _joined(items: NDArray[Any], kind: pa.DataType) -> NDArray[Any]:
    """One row's items, which are numbers or else arrays, as one array if they are rectangular."""
    if items.dtype != object:
        return items if type(items) is np.ndarray or np.ma.is_masked(items) else np.asarray(items)
    if len(items) == 0:
        shape = [0]
        while not _is_number(kind := kind.value_type):
            shape.append(getattr(kind, "list_size", 0))
        return np.empty(shape, _dtype(kind))
    is_even = all(type(item) is np.ndarray and item.shape == items[0].shape for item in items)
    return np.stack(list(items)) if is_even else items


def _is_list_of_numbers(kind: pa.DataType) -> bool:
    lists = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
    return type(kind) in lists and (
        _is_number(kind.value_type) or _is_list_of_numbers(kind.value_type)
    )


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
    rows = objects([part.reshape(sizes) for part, sizes in zip(parts, shapes, strict=False)])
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


def nanoseconds(name: str, times: Any) -> Any:
    """Times or durations as int64, for libraries whose tensors have no type for them."""
    if np.isnat(times).any():
        raise InvalidInputError(f'column "{name}" has a null, which a tensor cannot hold')
    with contextlib.suppress(OverflowError):
        fine = times.astype(f"{times.dtype.kind}8[ns]")
        if (fine.astype(times.dtype) == times).all():
            return fine.astype(np.int64)
    raise InvalidInputError(
        f'column "{name}" has a time that 64 bits of nanoseconds cannot hold, as they reach from '
        "1678 to 2262; leave out the column, or filter its rows"
    )


def objects(items: list[Any]) -> NDArray[Any]:
    return np.fromiter(items, object, len(items))


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_())


def _dtype(kind: pa.DataType) -> np.dtype[Any]:
    names = {"halffloat": "float16", "float": "float32", "double": "float64"}
    return np.dtype(names.get(str(kind), str(kind)) if _is_number(kind) else object)
