import enum
import os
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Path: TypeAlias = str | bytes | os.PathLike[str]

def main(arguments: Sequence[bytes], /) -> int: ...
def decode_image(data: ArrayLike, exif: bool, /) -> NDArray[np.uint8]: ...
def resize_image(
    array: ArrayLike, width: int, height: int, filter: str, /
) -> NDArray[np.uint8]: ...

class Preprocess:
    def __init__(self, recipe: bytes, changes: str, /) -> None: ...
    def to_json(self) -> str: ...
    def _shape(self) -> list[int]: ...
    def _run(
        self, arrays: list[NDArray[Any]], /
    ) -> tuple[NDArray[Any], list[tuple[int, int, float, float, float, float]]]: ...

class Dataset:
    def __init__(self, locations: Sequence[_Path], split: str, /) -> None: ...
    def __len__(self) -> int: ...
    @property
    def columns(self) -> dict[str, str]: ...

class OnError(enum.Enum):
    record = 0
    fail = 1

class PredictOptions:
    image: str
    keep: list[str] | None
    outputs: list[str]
    top_k: int
    softmax: bool
    labels: list[str]
    geometry: bool
    on_error: OnError
    threads: int
    memory_budget: int

class PredictStream:
    def __init__(
        self, model: Any, dataset: Dataset, recipe: Preprocess, options: PredictOptions, /
    ) -> None: ...
    def next(self, max_rows: int, /) -> tuple[object, object] | None: ...
    def close(self) -> None: ...

def predict(
    model: Any,
    dataset: Dataset,
    recipe: Preprocess,
    options: PredictOptions,
    path: _Path,
    overwrite: bool,
    resume: bool,
    progress: bool,
    /,
) -> dict[str, Any]: ...
def read_labels(path: _Path, /) -> list[str]: ...
