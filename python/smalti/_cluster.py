"""A predict job that can be sent to other processes, each of which loads its model once."""

import hashlib
import os
import threading
from collections import OrderedDict
from typing import Any, Unpack

import pyarrow as pa

from smalti._arrays import imported
from smalti._dataset import Dataset, open_dataset
from smalti._model import Model, load
from smalti._native import data
from smalti._paths import Location
from smalti._predict import Options, native_job, native_options
from smalti._preprocess import Preprocess

# A worker may serve several jobs in turn, but must not keep every model that it has met.
_MOST_MODELS = 4
_models: OrderedDict[tuple[Any, ...], Model] = OrderedDict()
_loading = threading.Lock()


class PortableJob:
    """Recipes and labels are read here, so that workers need only the model and the data."""

    def __init__(
        self,
        model: Location | bytes,
        *,
        preprocess: Preprocess | Location | None = None,
        device: str = "cpu",
        **options: Unpack[Options],
    ) -> None:
        if not isinstance(model, str | os.PathLike | bytes):
            raise TypeError(f"expected a model's path or bytes for the workers, but got {model!r}")
        self._model = model if isinstance(model, bytes) else os.path.abspath(model)
        self._digest = hashlib.sha256(model).digest() if isinstance(model, bytes) else None
        self._device = device
        self._recipe = (
            preprocess if isinstance(preprocess, Preprocess | None) else Preprocess(preprocess)
        )
        self._options: Options = options | {"labels": native_options(options).labels or None}

    def _arguments(self, dataset: Dataset, cpus: float) -> tuple[Any, Dataset, Any, Any]:
        """For the native job, on a worker that was granted so many CPUs."""
        granted = max(int(cpus), 1)
        threads = min(self._options.get("threads") or granted, granted)
        options: Options = self._options | {"threads": threads}
        return native_job(self._loaded(threads), dataset, self._recipe, options)

    def _trial(self, dataset: Dataset) -> tuple[Any, Dataset, Any, Any]:
        """The same on the driver, which need have no GPU and keeps no model."""
        return native_job(load(self._model), dataset, self._recipe, self._options)

    def _loaded(self, threads: int) -> Model:
        key: tuple[Any, ...] = (self._digest, threads, self._device)
        if isinstance(self._model, str) and os.path.exists(self._model):
            file = os.stat(self._model)
            key += (self._model, file.st_size, file.st_mtime_ns)
        with _loading:
            if key not in _models:
                _models[key] = load(self._model, threads=threads, device=self._device)
            _models.move_to_end(key)
            if len(_models) > _MOST_MODELS:
                _models.popitem(last=False)
            return _models[key]

    def _apply(self, rows: pa.Table | pa.RecordBatch, cpus: float) -> pa.Table:
        stream = data.PredictStream(*self._arguments(open_dataset(rows), cpus))
        try:
            batches = [imported(stream.no_rows())]
            while capsules := stream.next(max(len(rows), 1)):
                batches.append(imported(capsules))
            return pa.Table.from_batches(batches)
        finally:
            stream.close()
