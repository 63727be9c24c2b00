"""The benchmark's images and datasets, made from a fixed seed out of scikit-image's photos."""

import io
import json
from collections.abc import Callable
from importlib import resources
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import ExifTags, Image

from bench.paths import cached

_SOURCES = ["astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg"]


def scene(seed: int, width: int, height: int, noise: float) -> Image.Image:
    """A random crop of a photo. Enlarging smooths it, so sensor noise restores some entropy."""
    random = np.random.default_rng(seed)
    source = resources.files("skimage") / "data" / _SOURCES[seed % len(_SOURCES)]
    photo = Image.open(io.BytesIO(source.read_bytes())).convert("RGB")
    zoom = min(photo.width / width, photo.height / height) * random.uniform(0.7, 1)
    left = random.uniform(0, photo.width - width * zoom)
    top = random.uniform(0, photo.height - height * zoom)
    box = (left, top, left + width * zoom, top + height * zoom)
    pixels = np.asarray(photo.resize((width, height), Image.Resampling.BICUBIC, box))
    grain = noise * random.standard_normal((height, width, 1), dtype=np.float32)
    return Image.fromarray((pixels + grain).round().clip(0, 255).astype(np.uint8))


def _save(image: Image.Image, kind: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def _frame(seed: int) -> Image.Image:
    return scene(seed, 1280, 1080, noise=0.3)


def _frame_from_opencv(seed: int) -> bytes:
    import cv2

    return bytes(cv2.imencode(".png", np.asarray(_frame(seed))[..., ::-1])[1])


def _phone_photo(seed: int) -> bytes:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # The phone was held upright.
    return _save(scene(seed, 4032, 3024, noise=3), "JPEG", quality=92, exif=exif)


# How to make an image of each kind, and how many differ before they repeat.
_KINDS: dict[str, tuple[Callable[[int], bytes], int]] = {
    "frames": (_frame_from_opencv, 30),
    "frames_pillow": (lambda seed: _save(_frame(seed), "PNG"), 5),
    "photos": (lambda seed: _save(scene(seed, 500, 375, noise=3), "JPEG", quality=90), 100),
    "phone": (_phone_photo, 2),
}


def _image_file(kind: str, seed: int) -> Path:
    return cached(f"images/{kind}/{seed}", lambda path: path.write_bytes(_KINDS[kind][0](seed)))


def images(kind: str, count: int, first: int = 0) -> list[bytes]:
    seeds = range(first, first + count)
    return [_image_file(kind, seed % _KINDS[kind][1]).read_bytes() for seed in seeds]


def _rows_within(size: int, cells: list[bytes]) -> int:
    return size * len(cells) // sum(map(len, cells))


def _write_frames(path: Path, cells: list[bytes]) -> None:
    """Petastorm's columns: a PNG and a JSON string. Its pickled schema would add no work."""
    notes = [json.dumps({"camera": "front", "time": row / 30}) for row in range(len(cells))]
    table = pa.table({"id": range(len(cells)), "image": cells, "metadata": notes})
    pq.write_table(table, path, _rows_within(128 << 20, cells), use_dictionary=False)


def _write_photos(path: Path, cells: list[bytes]) -> None:
    """Hugging Face's layout: a struct of bytes and path, stored plain and uncompressed."""
    structs = [{"bytes": cell, "path": f"{row}.jpg"} for row, cell in enumerate(cells)]
    features = json.dumps({"info": {"features": {"image": {"_type": "Image"}}}})
    table = pa.table(
        {"id": range(len(cells)), "image": structs}, metadata={"huggingface": features}
    )
    rows = _rows_within(100_000_000, cells)
    pq.write_table(
        table, path, rows, use_dictionary=False, compression="none", write_page_index=True
    )


def dataset(kind: str, rows: int, first: int = 0) -> Path:
    """A Parquet file with the columns `id` and `image`, at least."""
    write = _write_photos if kind == "photos" else _write_frames
    name = f"datasets/{kind}-{first}-{rows}.parquet"
    return cached(name, lambda path: write(path, images(kind, rows, first)))


def repeated(file: Path, times: int) -> Path:
    """A folder that holds the file so many times, by hard links."""

    def link(folder: Path) -> None:
        folder.mkdir()
        for index in range(times):
            (folder / f"part-{index:03}.parquet").hardlink_to(file)

    return cached(f"datasets/{file.stem}-x{times}", link)
