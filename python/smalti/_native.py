"""Loads the data module, which links the Arrow inside pyarrow and so must come after it."""

import pyarrow  # noqa: F401

from smalti import _data as data

__all__ = ["data"]
