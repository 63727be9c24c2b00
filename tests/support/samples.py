"""Rows with every kind of field that can be written."""

import decimal

import numpy as np
from smalti import Field

SCHEMA = {
    "id": Field("int64"),
    "small": Field("uint8"),
    "flag": Field("bool"),
    "score": Field("float32"),
    "note": Field("str", nullable=True),
    "raw": Field("bytes"),
    "price": Field("decimal(6,2)"),
    "time": Field("datetime64"),
    "frame": Field("uint8", (4, 5, 3), codec="png"),
    "depth": Field("uint16", (None, None), codec="png"),
    "photo": Field("uint8", (8, 8, 3), codec="jpeg"),
    "boxes": Field("float32", (None, 4), codec="ndarray"),
    "packed": Field("int16", (2,), codec="compressed_ndarray"),
    "words": Field("str", (None,), codec="ndarray", nullable=True),
}


def sample_rows(count):
    rng = np.random.default_rng(0)
    return [
        {
            "id": np.int64(row),
            "small": np.uint8(255 - row),
            "flag": np.bool_(row % 2),
            "score": np.float32(row / 3),
            "note": None if row % 4 == 1 else f"é{row}",
            "raw": bytes([200, 0, row + 1]),
            "price": decimal.Decimal(row * 25).scaleb(-2),
            "time": np.datetime64(row, "us"),
            "frame": rng.integers(0, 256, (4, 5, 3), np.uint8),
            "depth": rng.integers(0, 1 << 16, (2 + row % 3, 3), np.uint16),
            "photo": np.full((8, 8, 3), [200, row, 30], np.uint8),
            "boxes": rng.random((row % 3, 4), np.float32),
            "packed": np.int16([row, -row]),
            "words": None if row % 5 == 2 else np.array(["a", "é" * row]),
        }
        for row in range(count)
    ]
