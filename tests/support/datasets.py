"""Small datasets whose rows can be told apart, and ways to read them."""

import io

import numpy as np
import pyarrow as pa
import smalti
from PIL import Image
from support.jobs import write
from support.pictures import encode


def marked(number, format="PNG"):
    """An image file whose first pixel spells the number."""
    return encode(Image.new("RGB", (3, 2), (number % 256, number // 256, 7)), format)


def number_of(pixels):
    return int(pixels[0, 0, 0]) + 256 * int(pixels[0, 0, 1])


def numbered(path, rows, **options):
    """A Parquet file of `id` and an `image` marked with it."""
    columns = {"id": pa.array(range(rows), pa.int64()), "image": [*map(marked, range(rows))]}
    return smalti.open_dataset(write(path, columns, **options))


def ids(items):
    """Of rows or batches, having checked that any images are those of their rows."""
    found = []
    for item in items:
        numbers = np.atleast_1d(item["id"]).tolist()
        if "image" in item:
            images = item["image"] if np.ndim(item["id"]) else [item["image"]]
            assert [number_of(image) for image in images] == numbers
        found += numbers
    return found


def column(dataset, name, **options):
    return [row[name] for row in dataset.rows(columns=[name], **options)]


def npy(array, save=np.save, **options):
    file = io.BytesIO()
    save(file, array, **options)
    return file.getvalue()


def assert_same_values(actual, expected):
    """Arrays match in type and shape too, and None matches only None."""
    for one, other in zip(actual, expected, strict=True):
        if other is None:
            assert one is None
        else:
            np.testing.assert_array_equal(one, other, strict=True)
