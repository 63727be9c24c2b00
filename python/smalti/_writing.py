"""Writing datasets."""

import dataclasses
import datetime
import decimal
import io
import numbers
import re
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from smalti import _data as data
from smalti import _fields
from smalti._dataset import Dataset
from smalti._engine import InvalidInputError
from smalti._fields import Field
from smalti._paths import Location

# Rows are gathered until one of these is reached, and encoded while the next are gathered.
_MOST_ROWS = 4096
_BYTES_FOR_EACH_THREAD = 32 << 20


def write_dataset(
    path: Location,
    rows: Iterable[Mapping[str, Any]] | Dataset,
    *,
    schema: Mapping[str, Field] | None = None,
    overwrite: bool = False,
    row_group_bytes: int | None = None,
    threads: int | None = None,
) -> int:
    """Writes a folder that Smalti, Petastorm and pyarrow can read, and returns its number of rows.

    The folder appears once it is whole, and not at all if a row breaks the schema.

    Args:
        rows: Dicts or named tuples. An image is an array, or the bytes of a file, which are kept as
            they are if they have the field's format. A `Dataset` is rewritten, and needs no schema.
        overwrite: Replace a dataset that Smalti wrote.
        row_group_bytes: By default, 128 MiB.
        threads: The most threads that encode. By default, all.
    """
    options = data.WriteOptions()
    options.overwrite, options.threads = overwrite, threads or 0
    if row_group_bytes is not None:
        options.row_group_bytes = row_group_bytes
    if isinstance(rows, Dataset) != (schema is None):
        raise InvalidInputError("expected rows and their schema, or else a Dataset and no schema")
    if isinstance(rows, Dataset):
        return data.pack(rows, path, options)

    gatherer = _Gatherer(schema or {})
    writer = data.Writer(path, _fields.to_json(gatherer.fields), gatherer.no_rows, options)
    try:
        with ThreadPoolExecutor(1) as background:
            writing: Future[None] = background.submit(lambda: None)
            try:
                for plain, blobs in gatherer.gather(rows, threads or data.pool_size()):
                    writing.result()
                    writing = background.submit(writer.write, plain, blobs)
            finally:
                writing.result()  # Its rows come first, and so does its error.
        writer.commit()
    finally:
        writer.close()
    return gatherer.rows


class _Gatherer:
    """Checks rows, and copies them out, as their maker may reuse its arrays."""

    def __init__(self, schema: Mapping[str, Field]) -> None:
        _fields.to_json(schema)
        self.fields = {
            name: dataclasses.replace(field, codec="ndarray")
            if field.codec in (None, "list") and field.shape != ()
            else field
            for name, field in schema.items()
        }
        self.types = {n: _arrow_type(n, f) for n, f in self.fields.items() if not f._is_blob}
        self.no_rows = self._batch({name: [] for name in self.types}, 0)
        self.rows = 0

    def gather(
        self, rows: Iterable[Any], threads: int
    ) -> Iterator[tuple[pa.RecordBatch, list[Any]]]:
        remaining = iter(rows)
        while True:
            plain: dict[str, list[Any]] = {name: [] for name in self.types}
            blobs: list[Any] = []
            first, size = self.rows, 0
            for row in remaining:
                size += self._add(row, plain, blobs)
                self.rows += 1
                if self.rows - first == _MOST_ROWS or size >= _BYTES_FOR_EACH_THREAD * min(
                    threads, 8
                ):
                    break
            if self.rows == first:
                return
            yield self._batch(plain, self.rows - first), blobs

    def _add(self, row: Any, plain: dict[str, list[Any]], blobs: list[Any]) -> int:
        """Returns about how many bytes the row has."""
        row = row._asdict() if hasattr(row, "_asdict") else row
        if not isinstance(row, Mapping):
            raise InvalidInputError(
                f"row {self.rows}: expected a dict, but got {type(row).__name__}"
            )
        size = 0
        for name in {**self.fields, **row}:
            try:
                if name not in self.fields:
                    raise ValueError("the schema has no such field")
                value = checked_value(self.fields[name], row.get(name), self.types.get(name))
            except (ValueError, TypeError, OverflowError, pa.ArrowException) as error:
                raise InvalidInputError(f'row {self.rows}, field "{name}": {error}') from None
            plain.get(name, blobs).append(value)
            size += len(value) if isinstance(value, bytes | str) else getattr(value, "nbytes", 0)
        return size

    def _batch(self, plain: dict[str, list[Any]], rows: int) -> pa.RecordBatch:
        arrays = [pa.array(plain[name], kind) for name, kind in self.types.items()]
        # Without a column, a batch could not tell its number of rows.
        return pa.record_batch(arrays or [pa.nulls(rows)], names=list(self.types) or [""])


def _arrow_type(name: str, field: Field) -> pa.DataType:
    if field._is_number:
        return pa.from_numpy_dtype(np.dtype(field.dtype))
    if digits := re.fullmatch(r"decimal\((\d+),(\d+)\)", field.dtype):
        if 1 <= int(digits[1]) <= 38 and int(digits[2]) <= int(digits[1]):
            return pa.decimal128(int(digits[1]), int(digits[2]))
    elif field.dtype != "object":
        return pa.string() if field.dtype == "str" else pa.timestamp("us")
    raise InvalidInputError(f'field "{name}": the type {field.dtype} cannot be written')


def checked_value(field: Field, value: Any, kind: pa.DataType | None) -> Any:
    if value is None:
        if not field.nullable:
            raise ValueError("it is None or missing, but the field is not nullable")
        return None
    if kind is not None:
        return _scalar(field, value, kind)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if field.dtype == "bytes" and not field.shape and isinstance(value, str):
        return value.encode()
    if field.codec is None:
        raise TypeError(f"expected bytes, but got {type(value).__name__}")
    if np.ma.is_masked(value):
        raise ValueError("a masked array cannot be stored")
    array = np.asarray(value).copy()
    if not hasattr(value, "__array__") and not hasattr(value, "__array_interface__"):
        # Lists have no type of their own, so they may take the field's if that loses nothing.
        kinds = array.dtype.kind + np.dtype(field.dtype).kind
        if array.size == 0 or (field._is_number and kinds in ("ii", "iu", "uu", "if", "ff")):
            array = _cast(array, np.dtype(field.dtype))
    if array.dtype.kind in "biuf":
        return array
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def _cast(found: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Fractions are rounded to the nearest that the type has. Nothing else may change."""
    with np.errstate(over="ignore", invalid="ignore"):
        cast = found.astype(dtype)
        if found.dtype.kind == "f":
            changed = np.isinf(cast) & ~np.isinf(found)
        else:
            changed = (cast.astype(found.dtype) != found) | ((cast < 0) != (found < 0))
    if changed.any():
        raise ValueError(
            f"{found[changed].flat[0]} is out of the range of {dtype}, or not exact there"
        )
    return cast


def _scalar(field: Field, value: Any, kind: pa.DataType) -> Any:
    if getattr(value, "ndim", None) == 0 and field._is_number:
        value = value.item()
    if field.dtype == "bool" and isinstance(value, bool):
        return value
    if "int" in field.dtype and isinstance(value, numbers.Integral):
        limits = np.iinfo(field.dtype)
        if not limits.min <= int(value) <= limits.max:
            raise ValueError(f"{value} is out of the range of {field.dtype}")
        return int(value)
    if "float" in field.dtype and isinstance(value, numbers.Real):
        found = np.int64(int(value)) if isinstance(value, numbers.Integral) else float(value)
        return _cast(np.array(found), np.dtype(field.dtype))[()]
    if field.dtype == "str" and isinstance(value, str):
        value.encode()  # A lone surrogate has no UTF-8.
        return value
    if field.dtype.startswith("decimal") and isinstance(value, decimal.Decimal | int):
        return pa.scalar(value, kind).as_py()
    if field.dtype == "datetime64" and isinstance(value, np.datetime64 | datetime.date):
        if isinstance(value, datetime.datetime) and value.tzinfo is not None:
            raise ValueError(
                f"{value} has a time zone, which the field does not keep; convert it, as with "
                "astimezone(UTC).replace(tzinfo=None)"
            )
        exact = np.datetime64(getattr(value, "asm8", value))  # pandas keeps nanoseconds there
        if (stored := exact.astype("datetime64[us]")) != exact:
            raise ValueError(f"{value} cannot be stored in microseconds")
        return stored
    raise TypeError(f"expected {field.dtype}, but got {type(value).__name__}")
