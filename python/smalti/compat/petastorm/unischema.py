"""Petastorm's schemas."""

import collections
import decimal
import functools
import re
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from smalti import _arrays
from smalti._fields import Field
from smalti.compat.petastorm.codecs import ScalarCodec

# For a scalar whose codec names none. An unsigned number takes the next type that holds it.
_SPARK_TYPES = {
    "bool": "BooleanType",
    "int8": "ByteType",
    **dict.fromkeys(["uint8", "int16"], "ShortType"),
    **dict.fromkeys(["uint16", "int32"], "IntegerType"),
    **dict.fromkeys(["uint32", "int64"], "LongType"),
    **dict.fromkeys(["float16", "float32"], "FloatType"),
    "float64": "DoubleType",
    "str": "StringType",
    "bytes": "BinaryType",
    "datetime64": "TimestampNTZType",
}


class UnischemaField(NamedTuple):
    name: str
    numpy_dtype: Any
    shape: Any
    codec: Any = None
    nullable: bool = False

    def _key(self) -> tuple[Any, ...]:
        return self.name, self.numpy_dtype, self.shape, self.nullable

    def __eq__(self, other: object) -> bool:
        """Codecs do not count."""
        return isinstance(other, UnischemaField) and self._key() == other._key()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.name)

    def _spark_type(self) -> Any:
        from pyspark.sql import types

        if self.codec is not None and (named := self.codec.spark_dtype()) is not None:
            return named
        name = _SPARK_TYPES.get(self._as_smalti_field().dtype)
        if self.shape or name is None:
            raise ValueError(f"field {self.name} needs a codec that names its type in Spark")
        return getattr(types, name)()

    def _as_smalti_field(self) -> Field:
        dtype = self.numpy_dtype
        if dtype is decimal.Decimal:
            spark_type = getattr(self.codec, "_spark_type", None)
            precision = getattr(spark_type, "precision", 38)
            dtype = f"decimal({precision},{getattr(spark_type, 'scale', 18)})"
        return Field(
            dtype,
            [size or None for size in self.shape],
            codec=getattr(self.codec, "_codec", None),
            nullable=self.nullable,
            quality=getattr(self.codec, "_quality", 90),
        )


class Unischema:
    """Fields by name, which are also its attributes."""

    def __init__(self, name: str, fields: Iterable[UnischemaField]) -> None:
        self._name = name
        self._fields = collections.OrderedDict((field.name, field) for field in fields)

    @property
    def fields(self) -> collections.OrderedDict[str, UnischemaField]:
        return self._fields

    def __getattr__(self, name: str) -> UnischemaField:
        fields: dict[str, UnischemaField] = vars(self).get("_fields", {})
        if name not in fields:
            raise AttributeError(f"the schema has no field {name!r}")
        return fields[name]

    def __str__(self) -> str:
        lines = "".join(f"  {field!r},\n" for field in self._fields.values())
        return f"Unischema({self._name}, [\n{lines}])"

    def create_schema_view(self, fields: Iterable[UnischemaField | str]) -> "Unischema":
        """The given fields in their order, then those that the regular expressions match."""
        given = list(fields)
        if not all(isinstance(field, UnischemaField | str) for field in given):
            raise ValueError("expected UnischemaFields or regular expressions")
        names = [field.name for field in given if not isinstance(field, str)]
        if unknown := [name for name in names if name not in self._fields]:
            raise ValueError(f"field {', '.join(unknown)} does not belong to the schema {self}")
        matches = match_unischema_fields(self, [one for one in given if isinstance(one, str)])
        return Unischema(f"{self._name}_view", [*(self._fields[name] for name in names), *matches])

    def make_namedtuple(self, **values: Any) -> Any:
        return self._get_namedtuple()(**values)

    def make_namedtuple_tf(self, *values: Any, **named: Any) -> Any:
        return self._get_namedtuple()(*values, **named)

    def _get_namedtuple(self) -> Any:
        return _row_class(self._name, tuple(self._fields))

    def as_smalti_schema(self) -> dict[str, Field]:
        """For `smalti.write_dataset`."""
        return {name: field._as_smalti_field() for name, field in self._fields.items()}

    def as_spark_schema(self) -> Any:
        from pyspark.sql.types import StructField, StructType

        fields = self._fields.values()
        return StructType([StructField(f.name, f._spark_type(), f.nullable) for f in fields])

    @classmethod
    def from_arrow_schema(
        cls, parquet_dataset: Any, omit_unsupported_fields: bool = True
    ) -> "Unischema":
        """Of a pyarrow dataset or schema, with no codecs."""
        fields = []
        for column in getattr(parquet_dataset, "schema", parquet_dataset):
            kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
            is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
            dtype = _numpy_type(kind.value_type if is_list else kind)
            if dtype is None or not column.name.isidentifier() or column.name.startswith("_"):
                if not omit_unsupported_fields:
                    raise ValueError(f"the column {column.name!r} of {kind} has no NumPy form")
                warnings.warn(f"ignoring the column {column.name!r} of {kind}", stacklevel=2)
                continue
            shape = (None,) if is_list else ()
            fields.append(UnischemaField(column.name, dtype, shape, None, column.nullable))
        return cls("inferred_schema", fields)


def _numpy_type(kind: pa.DataType) -> Any:
    types = pa.types
    if _arrays._is_number(kind):
        return _arrays._dtype(kind).type
    for tests, numpy_type in [
        ((types.is_string, types.is_large_string), np.str_),
        ((types.is_binary, types.is_large_binary, types.is_fixed_size_binary), np.bytes_),
        ((types.is_timestamp, types.is_date), np.datetime64),
        ((types.is_decimal,), decimal.Decimal),
    ]:
        if any(test(kind) for test in tests):
            return numpy_type
    return None


@functools.cache
def _row_class(name: str, fields: tuple[str, ...]) -> Any:
    """One class for equal schemas, as tf.data joins only datasets of the same structure."""
    return collections.namedtuple(re.sub(r"\W|^(?=\d)", "_", f"{name}_view"), fields)


def match_unischema_fields(schema: Unischema, field_regex: Iterable[str]) -> list[UnischemaField]:
    """The fields whose whole names match any of the expressions, in the schema's order."""
    patterns = list(field_regex or [])
    return [f for f in schema.fields.values() if any(re.fullmatch(p, f.name) for p in patterns)]


def insert_explicit_nulls(unischema: Unischema, row_dict: dict[str, Any]) -> None:
    for name, field in unischema.fields.items():
        if name not in row_dict and not field.nullable:
            raise ValueError(f"field {name} is missing from the row, but is not nullable")
        row_dict.setdefault(name, None)


def dict_to_spark_row(unischema: Unischema, row_dict: dict[str, Any]) -> Any:
    """A Row of encoded values, in the schema's order."""
    from pyspark import Row

    row = dict(row_dict)
    insert_explicit_nulls(unischema, row)
    if unknown := [name for name in row if name not in unischema.fields]:
        raise ValueError(f"the schema has no field {', '.join(map(str, unknown))}")
    encoded = []
    for name, field in unischema.fields.items():
        if row[name] is None and not field.nullable:
            raise ValueError(f"field {name} is None, but is not nullable")
        codec = field.codec or ScalarCodec()
        encoded.append(None if row[name] is None else codec.encode(field, row[name]))
    return Row(*unischema.fields)(*encoded)
