"""Loads the data module, which links the Arrow inside pyarrow and so must come after it."""

import ctypes
from importlib import util
from pathlib import Path

# Importing pyarrow would do too, but it and NumPy take longer than many a command does.
for _folder in getattr(util.find_spec("pyarrow"), "submodule_search_locations", ()):
    for _library in Path(_folder).glob("libparquet.so.*"):
        ctypes.CDLL(str(_library))

from smalti import _data as data  # noqa: E402

__all__ = ["data"]
