"""Petastorm's codecs. Readers use them only to name an encoding."""

import io
from typing import Any

import numpy as np

from smalti import _data as data
from smalti import _fields, _writing
from smalti._engine import InvalidInputError
from smalti.compat.petastorm.errors import refuse

# By the name of Spark's type.
_PYTHON_TYPES: dict[str, type] = {
    **dict.fromkeys(["byte", "short", "integer", "long"], int),
    **dict.fromkeys(["float", "double"], float),
    "boolean": bool,
    "string": str,
}


class _NoScalarError(InvalidInputError, TypeError):
    """Petastorm raises a TypeError for the value, and a ValueError for the field's shape."""


class DataframeColumnCodec:
    # As smalti.Field names it.
    _codec: str | None = None

    def encode(self, unischema_field: Any, value: Any) -> Any:
        if self._codec is None:
            refuse(f"encoding with {type(self).__name__}", "use one of the usual codecs")
        field = unischema_field._replace(codec=self)._as_smalti_field()
        try:
            checked = _writing.checked_value(field, value, None)
            return bytearray(data.encode_blob(_fields.to_json({"": field}), checked))
        except (ValueError, TypeError) as error:
            raise InvalidInputError(f'field "{unischema_field.name}": {error}') from None

    def spark_dtype(self) -> Any:
        from pyspark.sql.types import BinaryType

        return BinaryType()

    def decode(self, unischema_field: Any, value: bytes) -> Any:
        refuse(f"decoding with {type(self).__name__}", "make_reader decodes the usual codecs")

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class CompressedImageCodec(DataframeColumnCodec):
    def __init__(self, image_codec: str = "png", quality: int = 80) -> None:
        self.image_codec = image_codec
        self._codec = image_codec
        self._quality = quality

    def decode(self, unischema_field: Any, value: bytes) -> Any:
        return _decoded(unischema_field._replace(codec=self), value)

    def __repr__(self) -> str:
        return f"CompressedImageCodec({self.image_codec!r}, {self._quality})"


class NdarrayCodec(DataframeColumnCodec):
    _codec = "ndarray"

    def decode(self, unischema_field: Any, value: bytes) -> Any:
        return np.load(io.BytesIO(value), allow_pickle=False)


class CompressedNdarrayCodec(DataframeColumnCodec):
    _codec = "compressed_ndarray"

    def decode(self, unischema_field: Any, value: bytes) -> Any:
        return np.load(io.BytesIO(value), allow_pickle=False)["arr"]


class ScalarCodec(DataframeColumnCodec):
    """`spark_type` is needed only for a decimal. Otherwise it follows from the field's type."""

    def __init__(self, spark_type: Any = None) -> None:
        self._spark_type = spark_type

    def encode(self, unischema_field: Any, value: Any) -> Any:
        """As the plain Python value that Spark takes."""
        if np.ndim(value) != 0 or unischema_field.shape:
            raise _NoScalarError(f'field "{unischema_field.name}": expected a single value')
        if isinstance(value, np.datetime64):
            value = value.astype("datetime64[us]")
        value = value.item() if isinstance(value, np.generic | np.ndarray) else value
        kind = unischema_field._replace(codec=self)._spark_type().typeName()
        if kind == "string" and isinstance(value, bytes):
            return value.decode()
        if kind == "string" and not isinstance(value, str):
            raise InvalidInputError(
                f'field "{unischema_field.name}": expected a string, but got {value!r}'
            )
        if kind == "binary" and isinstance(value, str):
            return value.encode()
        return _PYTHON_TYPES[kind](value) if kind in _PYTHON_TYPES else value

    def spark_dtype(self) -> Any:
        return self._spark_type

    def decode(self, unischema_field: Any, value: Any) -> Any:
        return unischema_field.numpy_dtype(value)


class _UnknownCodec(DataframeColumnCodec):
    """A class of the writer's own, which is named in the dataset but never imported."""

    def __init__(self, name: str) -> None:
        self.name = name


def _decoded(field: Any, value: bytes) -> Any:
    return data.decode_blob(_fields.to_json({field.name: field._as_smalti_field()}), bytes(value))
