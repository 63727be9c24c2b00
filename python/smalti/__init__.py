"""Smalti runs neural networks over image datasets, from Parquet bytes to predictions."""

from smalti._engine import (
    Error,
    FileError,
    InvalidInputError,
    LimitError,
    UnsupportedError,
    __version__,
)

__all__ = [
    "Error",
    "FileError",
    "InvalidInputError",
    "LimitError",
    "UnsupportedError",
    "__version__",
]
