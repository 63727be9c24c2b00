"""Decoding and resizing images, with the same bits as Pillow."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from smalti import _data as _native

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

__all__ = ["Filter", "decode", "resize"]

Filter = Literal["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos", "opencv-linear"]


def decode(data: bytes | bytearray | memoryview, *, exif: bool = True) -> NDArray[np.uint8]:
    """Decodes the bytes of an image file to RGB, of shape (height, width, 3).

    The image is turned upright as its EXIF orientation asks, unless `exif` is false.
    """
    return _native.decode_image(np.frombuffer(data, np.uint8), bool(exif))


def resize(
    array: ArrayLike, *, width: int, height: int, filter: Filter = "bilinear"
) -> NDArray[np.uint8]:
    """Resizes uint8 pixels of shape (height, width) or (height, width, 1 to 4).

    Each channel is resized by itself, so none is treated as alpha.
    """
    return _native.resize_image(array, width, height, filter)
