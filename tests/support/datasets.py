"""Small datasets whose rows can be told apart, and ways to read them."""

import io
import tarfile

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


def put(folder, names):
    """Files whose rows are numbered in the order given: an image, or a table or tar with one."""
    for number, name in enumerate(names):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if "parquet" in name:
            write(path, {"id": [number], "image": [marked(number)]})
        elif ".tar" in name:
            archive(path, {f"{number}.png": marked(number)})
        else:
            path.write_bytes(b"text" if name.endswith((".txt", ".md")) else marked(number))
    return folder


def archive(path, members):
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def numbers(dataset):
    """Those that its images are marked with."""
    name = next(name for name in ("image", "png") if name in dataset.columns)
    return [number_of(image) for image in column(dataset, name)]


def ids(items):
    """Of rows or batches, having checked that any images are those of their rows."""
    found = []
    for item in items:
        own = np.atleast_1d(item["id"]).tolist()
        if "image" in item:
            images = item["image"] if np.ndim(item["id"]) else [item["image"]]
            assert [number_of(image) for image in images] == own
        found += own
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
