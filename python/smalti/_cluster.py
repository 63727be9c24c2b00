"""A predict job that can be sent to other processes, each of which loads its model once."""

import hashlib
import os
import threading
from collections import OrderedDict
from pathlib import Path
from typing import Any, Unpack

import pyarrow as pa

from smalti import _data as data
from smalti._arrays import imported
from smalti._dataset import Dataset, open_dataset
from smalti._engine import InvalidInputError
from smalti._engine import Model as NativeModel
from smalti._hub import locate
from smalti._model import Model, calibration_text, load
from smalti._paths import Location
from smalti._predict import Options, native_job, native_options, recipe_for
from smalti._preprocess import Preprocess

# A worker may serve several jobs in turn, but must not keep every model that it has met.
_MOST_MODELS = 4
_models: OrderedDict[tuple[Any, ...], Model] = OrderedDict()
_loading = threading.Lock()


def _for_workers(model: Location) -> str:
    """An absolute path, or a name with its commit, which each node can fetch for itself."""
    if (found := locate(model)) is model:
        return os.path.abspath(model)
    return f"{os.fspath(model).partition('@')[0]}@{os.path.basename(found)}"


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
        if options.get("limit") is not None:
            raise InvalidInputError("a cluster's job takes no limit; give it fewer rows instead")
        self._model = model if isinstance(model, bytes) else _for_workers(model)
        self._digest = hashlib.sha256(model).digest() if isinstance(model, bytes) else None
        self._device = device
        calibration, precision = options.pop("calibration", None), options.pop("precision", None)
        self._calibration = calibration and NativeModel.read_calibration(
            calibration_text(calibration)
        )
        if precision not in ((None, "int8", "bfloat16") if calibration else (None, "float32")):
            raise InvalidInputError(
                "so that all workers agree, they run in float32, or in less with calibration=, "
                "which smalti.calibrate gives"
            )
        if isinstance(self._model, str) and not os.path.isfile(self._model) and preprocess:
            preprocess = recipe_for(load(self._model), preprocess)
        self._recipe = (
            preprocess if isinstance(preprocess, Preprocess | None) else Preprocess(preprocess)
        )
        names = native_options(options).labels or None
        self._options: Options = options | (
            {"labels": names} if options.get("classes") is None else {"classes": names}
        )

    def _arguments(self, dataset: Dataset, cpus: float) -> tuple[Any, Dataset, Any, Any]:
        """For the native job, on a worker that was granted so many CPUs."""
        granted = max(int(cpus), 1)
        threads = min(self._options.get("threads") or granted, granted)
        options: Options = self._options | {"threads": threads}
        return native_job(self._loaded(threads), dataset, self._recipe, options)

    def _trial(self, dataset: Dataset) -> tuple[Any, Dataset, Any, Any]:
        """The same on the driver, which need have no GPU and keeps no model."""
        model = load(self._model, calibration=self._calibration)
        return native_job(model, dataset, self._recipe, self._options)

    def _loaded(self, threads: int) -> Model:
        key: tuple[Any, ...] = (
            self._digest or self._model,
            threads,
            self._device,
            self._calibration,
        )
        if isinstance(self._model, str) and (path := Path(self._model)).exists():
            files = [file.stat() for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
            key += tuple((file.st_size, file.st_mtime_ns) for file in files)
        with _loading:
            if key not in _models:
                _models[key] = load(
                    self._model, threads=threads, device=self._device, calibration=self._calibration
                )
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
