import enum
import os
from collections.abc import Callable, Sequence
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
        self, arrays: list[NDArray[Any]], seed: int, epoch: int, row: int, /
    ) -> tuple[NDArray[Any], list[tuple[int, int, float, float, float, float]]]: ...

def open_dataset(
    locations: Sequence[_Path], split: str, image_root: _Path, schema: str, /
) -> Dataset: ...
def open_table(batches: list[Any], image_root: _Path, schema: str, /) -> Dataset: ...
def encode_cell(field: str, value: Any, /) -> bytes: ...
def petastorm_metadata(fields: str, row_groups: str, /) -> dict[str, bytes | str]: ...
def decode_cell(field: str, file: bytes, /) -> NDArray[Any]: ...
def pool_size() -> int: ...

class Dataset:
    def __init__(self, other: Dataset, /) -> None: ...
    def __len__(self) -> int: ...
    @property
    def columns(self) -> dict[str, str]: ...
    def _field(self, name: str, /) -> str: ...
    def _filter(self, any_of: list[list[tuple[str, str, Any]]], /) -> Dataset: ...
    def _split(self, fraction: float, seed: int, /) -> tuple[Dataset, Dataset]: ...
    def _shard(self, index: int, count: int, /) -> Dataset: ...
    def _no_rows(self) -> tuple[object, object]: ...
    def _has_files(self) -> bool: ...
    def _fingerprint(self) -> int: ...
    def _window(self) -> int: ...
    def _selected(self) -> list[tuple[int, int]]: ...
    def _row_groups(self) -> list[tuple[int, int]]: ...
    def _unischema(self) -> str: ...
    def _indexes(self) -> str: ...

class Remainder(enum.Enum):
    keep = 0
    drop = 1
    repeat = 2

class Order:
    def __init__(
        self,
        rows: int,
        shuffle: bool,
        seed: int,
        epoch: int,
        window: int,
        shard: tuple[int, ...],
        remainder: Remainder,
        batch: int,
        drop_last: bool,
        worker: tuple[int, ...],
        /,
    ) -> None: ...
    @staticmethod
    def of(rows: Sequence[int], window: int, /) -> Order: ...
    def __len__(self) -> int: ...

class ReadOptions:
    order: Order
    seed: int
    epoch: int
    position: int
    batch_size: int
    skip_bad_rows: bool
    threads: int
    memory_budget: int

class Stream:
    def __init__(
        self,
        dataset: Dataset,
        outputs: Sequence[tuple[str, Preprocess | None]],
        options: ReadOptions,
        /,
    ) -> None: ...
    def next(self) -> tuple[list[int], list[Any], Any, list[str]]: ...
    def close(self) -> None: ...

class WriteOptions:
    overwrite: bool
    row_group_bytes: int
    threads: int

class Writer:
    def __init__(
        self, path: _Path, fields: str, no_rows: Any, options: WriteOptions, /
    ) -> None: ...
    def write(self, plain: Any, cells: list[Any], /) -> None: ...
    def commit(self) -> None: ...
    def close(self) -> None: ...

def pack(dataset: Dataset, path: _Path, options: WriteOptions, /) -> int: ...

class OnError(enum.Enum):
    record = 0
    fail = 1

class PredictOptions:
    image: str
    inputs: dict[str, str]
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
        self, model: Any, dataset: Dataset, recipe: Preprocess | None, options: PredictOptions, /
    ) -> None: ...
    def no_rows(self) -> tuple[object, object]: ...
    def next(self, max_rows: int, /) -> tuple[object, object] | None: ...
    def close(self) -> None: ...

def predict(
    model: Any,
    dataset: Dataset,
    recipe: Preprocess | None,
    options: PredictOptions,
    path: _Path,
    overwrite: bool,
    resume: bool,
    progress: bool,
    poll: Callable[[], None] | None,
    /,
) -> dict[str, Any]: ...
def identify(
    model: Any, dataset: Dataset, recipe: Preprocess | None, options: PredictOptions, /
) -> dict[str, str]: ...
def read_labels(path: _Path, /) -> list[str]: ...

_Pair: TypeAlias = tuple[int, int]
_Manner: TypeAlias = tuple[int, bool]

def read_photo(path: _Path, /) -> NDArray[np.uint8]: ...
def read_mask(path: _Path, /) -> NDArray[np.uint8]: ...
def parse_shape(shape: _Path, /) -> CellShape: ...

class CellShape:
    def __init__(
        self,
        mask: ArrayLike,
        spacing: _Pair | None,
        alternate_spacing: _Pair | None,
        offset: _Pair,
        odd_columns: tuple[bool, bool],
        odd_rows: tuple[bool, bool],
        /,
    ) -> None: ...

class MosaicOptions:
    cell: int | None
    across: int | None
    shape: CellShape
    steps: int
    entropy: float
    detail: float
    repeat_range: int
    repeat_penalty: float
    max_uses: int | None
    use_all: bool
    exhaustive: bool
    def __init__(self, metric: str, scheme: str, omit: ArrayLike | None, /) -> None: ...

class RenderOptions:
    def __init__(
        self,
        width: int | None,
        scale: float | None,
        adjust: float,
        blend: float,
        background: Sequence[int] | None,
        /,
    ) -> None: ...

class Mosaic:
    def cells(self) -> list[tuple[int, int, int, int, str, int, int]]: ...
    def error(self) -> float: ...
    def approximate(self) -> bool: ...
    def placement(self) -> str: ...
    def times(self) -> list[float]: ...
    def render(self, options: RenderOptions, manner: _Manner, /) -> NDArray[np.uint8]: ...
    def save(
        self, path: _Path, options: RenderOptions, quality: int, overwrite: bool, manner: _Manner, /
    ) -> tuple[int, int, str]: ...

class TileLibrary:
    def __init__(
        self,
        source: Dataset,
        size: _Pair | None,
        crop: str,
        image: str,
        originals: Dataset | None,
        device: str,
        manner: _Manner,
        /,
    ) -> None: ...
    def add(
        self, source: Dataset, image: str, originals: Dataset | None, manner: _Manner, /
    ) -> int: ...
    def remove(self, names: Sequence[str], /) -> None: ...
    def size(self) -> int: ...
    def tile_size(self) -> _Pair: ...
    def names(self) -> list[str]: ...
    def skipped(self) -> list[tuple[str, str]]: ...
    def warnings(self, first: int, /) -> list[str]: ...
    def save(self, path: _Path, overwrite: bool, manner: _Manner, /) -> None: ...
    def generate(self, target: ArrayLike, options: MosaicOptions, manner: _Manner, /) -> Mosaic: ...
