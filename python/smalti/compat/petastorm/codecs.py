"""Petastorm's codecs. They name an encoding; the reader and the writer do the work."""

import io
from typing import Any, NoReturn

import numpy as np

from smalti import _fields
from smalti._native import data
from smalti.compat.petastorm.errors import refuse


class DataframeColumnCodec:
    # As smalti.Field names it.
    _codec: str | None = None

    def encode(self, unischema_field: Any, value: Any) -> NoReturn:
        refuse("encoding single values", "use smalti.write_dataset")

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
    """`spark_type` is needed only for a decimal's precision and scale, when writing."""

    def __init__(self, spark_type: Any = None) -> None:
        self._spark_type = spark_type

    def decode(self, unischema_field: Any, value: Any) -> Any:
        return unischema_field.numpy_dtype(value)


class _UnknownCodec(DataframeColumnCodec):
    """A class of the writer's own, which is named in the dataset but never imported."""

    def __init__(self, name: str) -> None:
        self.name = name


def _decoded(field: Any, value: bytes) -> Any:
    return data.decode_cell(_fields.to_json({field.name: field._as_smalti_field()}), bytes(value))
