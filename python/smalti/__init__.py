"""Smalti runs neural networks over image datasets, from Parquet bytes to predictions."""

import importlib
from typing import TYPE_CHECKING

from smalti._engine import (
    Error,
    FileError,
    InvalidInputError,
    LimitError,
    UnsupportedError,
    __version__,
)
from smalti._paths import get_include, get_library_dir

# Each is imported on first use, so that a model alone needs no pyarrow, and the command no NumPy.
_LAZY_MODULES = {
    "Card": "_model",
    "Dataset": "_dataset",
    "Field": "_fields",
    "Geometry": "_preprocess",
    "Model": "_model",
    "PredictSummary": "_predict",
    "Predictor": "_predict",
    "Preprocess": "_preprocess",
    "Profile": "_model",
    "Reader": "_reading",
    "ValueInfo": "_model",
    "calibrate": "_predict",
    "duplicates": "_results",
    "image": "image",
    "index_copy": "_index_copy",
    "index_copy_backward": "_index_copy",
    "load": "_model",
    "mosaic": "mosaic",
    "open_dataset": "_dataset",
    "predict": "_predict",
    "predict_batches": "_predict",
    "report": "_results",
    "search": "_results",
    "write_dataset": "_writing",
}

if TYPE_CHECKING:
    from smalti import image, mosaic
    from smalti._dataset import Dataset, open_dataset
    from smalti._fields import Field
    from smalti._index_copy import index_copy, index_copy_backward
    from smalti._model import Card, Model, Profile, ValueInfo, load
    from smalti._predict import Predictor, PredictSummary, calibrate, predict, predict_batches
    from smalti._preprocess import Geometry, Preprocess
    from smalti._reading import Reader
    from smalti._results import duplicates, report, search
    from smalti._writing import write_dataset
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module 'smalti' has no attribute {name!r}")
        module = importlib.import_module(f"smalti.{_LAZY_MODULES[name]}")
        globals()[name] = module if name == _LAZY_MODULES[name] else getattr(module, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Card",
    "Dataset",
    "Error",
    "Field",
    "FileError",
    "Geometry",
    "InvalidInputError",
    "LimitError",
    "Model",
    "PredictSummary",
    "Predictor",
    "Preprocess",
    "Profile",
    "Reader",
    "UnsupportedError",
    "ValueInfo",
    "__version__",
    "calibrate",
    "duplicates",
    "get_include",
    "get_library_dir",
    "image",
    "index_copy",
    "index_copy_backward",
    "load",
    "mosaic",
    "open_dataset",
    "predict",
    "predict_batches",
    "report",
    "search",
    "write_dataset",
]
