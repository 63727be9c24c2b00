"""What a program holds in memory, as an Arrow table."""

import io
import mmap
import os
import tempfile
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from smalti._engine import InvalidInputError
from smalti._preprocess import pixels_of

_BATCH_BYTES = 16 << 20
_IMAGES = pa.schema([("image", pa.binary())])


def table_in(source: Any) -> pa.Table | pa.RecordBatch | None:
    """For whatever offers an Arrow stream of rows, and for Hugging Face's Dataset."""
    if isinstance(source, pa.Table | pa.RecordBatch):
        return source
    if hasattr(source, "with_format") and hasattr(source, "num_rows"):
        if isinstance(source, dict):
            raise InvalidInputError(f"expected one split, but got several: {', '.join(source)}")
        return source.with_format("arrow")[:].replace_schema_metadata(
            source.features.arrow_schema.metadata
        )
    # A series offers a stream too, of values.
    if hasattr(source, "__arrow_c_stream__") and not hasattr(type(source), "dtype"):
        return pa.RecordBatchReader.from_stream(source).read_all()
    return None


def is_path(item: Any) -> bool:
    if isinstance(item, bytes):
        return b"\0" not in item and b"\n" not in item
    return isinstance(item, str | os.PathLike)


def checked_iterable(source: Any) -> Iterable[Any]:
    """Refuses one image, whose rows would pass for grey images."""
    is_array = isinstance(source, np.ndarray) and source.dtype.kind in "uif"
    shape = list(source.shape) if is_array else []
    if isinstance(source, bytes) or len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4):
        raise InvalidInputError("expected several images, but got one; put it in a list")
    items: Iterable[Any] = source
    return items


def table_of_images(images: Iterable[Any]) -> pa.Table:
    """They go through a temporary file, so that a generator may give more than memory holds."""
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, _IMAGES) as writer:
            cells: list[bytes | None] = []
            size = 0
            for row, image in enumerate(images):
                cells.append(cell := _file_of(image, row))
                if (size := size + len(cell or b"") + 64) >= _BATCH_BYTES:
                    writer.write_batch(pa.record_batch([cells], schema=_IMAGES))
                    cells, size = [], 0
            writer.write_batch(pa.record_batch([cells], schema=_IMAGES))
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return pa.ipc.open_stream(pa.py_buffer(mapped)).read_all()


def _file_of(image: Any, row: int) -> bytes | None:
    if image is None or isinstance(image, bytes | bytearray | memoryview):
        return image if image is None else bytes(image)
    image = pixels_of(image)
    if not hasattr(image, "__array__"):
        raise TypeError(
            "expected the bytes of an image file, an array or a Pillow image, "
            f"but item {row} is {type(image).__name__}"
        )
    np.save(file := io.BytesIO(), np.asarray(image), allow_pickle=False)
    return file.getvalue()
