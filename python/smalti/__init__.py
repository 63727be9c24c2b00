"""Smalti runs neural networks over image datasets, from Parquet bytes to predictions."""

from smalti._engine import (
    Error,
    FileError,
    InvalidInputError,
    LimitError,
    UnsupportedError,
    __version__,
)
from smalti._paths import get_include, get_library_dir

__all__ = [
    "Error",
    "FileError",
    "InvalidInputError",
    "LimitError",
    "UnsupportedError",
    "__version__",
    "get_include",
    "get_library_dir",
]
