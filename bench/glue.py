"""What people write without Smalti: pyarrow, Pillow and an inference engine, on a pool."""

import io
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image, ImageOps

from bench.engines import Engine, Infer, Settings
from bench.harness import Array
from bench.workload import OUTPUT

_MEAN = np.array([0.485, 0.456, 0.406], np.float32).reshape(3, 1, 1)
_STD = np.array([0.229, 0.224, 0.225], np.float32).reshape(3, 1, 1)


def open_upright(data: bytes, draft: tuple[int, int] | None = None) -> Image.Image:
    image = Image.open(io.BytesIO(data))
    if draft:
        image.draft("RGB", draft)
    ImageOps.exif_transpose(image, in_place=True)
    return image if image.mode == "RGB" else image.convert("RGB")


def normalise(image: Image.Image) -> Array:
    planes = np.asarray(image).transpose(2, 0, 1).astype(np.float32, order="C")
    planes -= 255 * _MEAN
    planes *= 1 / (255 * _STD)
    return planes


def imagenet(data: bytes) -> Array:
    """torchvision's recipe: the shorter side to 256, then the central 224 square."""
    image = open_upright(data)
    width, height = (256 * side // min(image.size) for side in image.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    return normalise(image.crop((left, top, left + 224, top + 224)))


# The engine of this process, which its threads share.
_infer: Infer


def _load_engine(engine: Engine, settings: Settings) -> None:
    global _infer
    _infer = engine(settings)


def _predict_batch(cells: list[bytes]) -> Array:
    return _infer(np.stack([imagenet(cell) for cell in cells]))


def thread_pool(engine: Engine, settings: Settings) -> Executor:
    _load_engine(engine, settings)
    return ThreadPoolExecutor(settings.callers)


def process_pool(engine: Engine, settings: Settings) -> Executor:
    context = multiprocessing.get_context("spawn")
    arguments = (engine, replace(settings, callers=1))
    return ProcessPoolExecutor(settings.callers, context, _load_engine, arguments)


def predict(pool: Executor, batch: int, dataset: Path, output: Path) -> None:
    """Writes what `smalti.predict` writes. The rows must come to whole batches."""
    kept = []

    def batches() -> Iterator[list[bytes]]:
        for rows in pq.ParquetFile(dataset).iter_batches(batch):
            kept.append(rows.drop_columns("image"))
            images = rows["image"]
            yield (images.field("bytes") if pa.types.is_struct(images.type) else images).to_pylist()

    scores = np.concatenate(list(pool.map(_predict_batch, batches())))
    column = pa.FixedSizeListArray.from_arrays(scores.ravel(), scores.shape[1])
    table = pa.Table.from_batches(kept).append_column(OUTPUT, column)
    pq.write_table(table, output, use_dictionary=False)
