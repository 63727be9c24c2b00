"""The suite that times decoding and preprocessing, on one CPU."""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image

from bench import data, glue
from bench.harness import SMALTI, Array, Contestant, Task, best_of_each, race
from bench.options import Options
from bench.report import Cell, Table

Convert = Callable[[bytes], object]
PILLOW, OPENCV = "Pillow", "OpenCV"


def _smalti_decode() -> Convert:
    import smalti

    return smalti.image.decode


def _pillow_decode() -> Convert:
    def decode(cell: bytes) -> Image.Image:
        image = Image.open(io.BytesIO(cell))
        image.load()
        return image

    return decode


def _opencv_decode() -> Convert:
    import cv2

    return lambda cell: cv2.imdecode(np.frombuffer(cell, np.uint8), cv2.IMREAD_COLOR_RGB)


def _smalti_imagenet() -> Convert:
    import smalti

    return smalti.Preprocess("imagenet")


def _pillow_imagenet() -> Convert:
    return lambda cell: glue.imagenet(cell)[np.newaxis]


def _smalti_shrink(fast: bool) -> Convert:
    import smalti

    return smalti.Preprocess("imagenet", size=(240, 320), fit="stretch", fast_decode=fast)


def _pillow_shrink(fast: bool) -> Convert:
    def shrink(cell: bytes) -> Array:
        # `draft` takes the size as the file stores it, which is on its side.
        image = glue.open_upright(cell, draft=(240, 320) if fast else None)
        return glue.normalise(image.resize((320, 240), Image.Resampling.BILINEAR))[np.newaxis]

    return shrink


_JOBS: dict[str, dict[str, Callable[[], Convert]]] = {
    "decode": {SMALTI: _smalti_decode, PILLOW: _pillow_decode, OPENCV: _opencv_decode},
    "imagenet": {SMALTI: _smalti_imagenet, PILLOW: _pillow_imagenet},
    "320x240": {SMALTI: partial(_smalti_shrink, False), PILLOW: partial(_pillow_shrink, False)},
    "fast_decode": {SMALTI: partial(_smalti_shrink, True), PILLOW: partial(_pillow_shrink, True)},
}
_IMAGES_A_RUN = {"frames": 5, "frames_pillow": 5, "photos": 20, "phone": 2}
_WORKLOADS = [
    f"{kind}/{job}"
    for kind in _IMAGES_A_RUN
    for job in (("320x240", "fast_decode") if kind == "phone" else ("decode", "imagenet"))
]


def _task(make: Callable[[], Convert], cells: list[bytes]) -> Task:
    convert = make()

    def run() -> None:
        for cell in cells:
            convert(cell)

    return Task(run, output=lambda _: np.array([np.asarray(convert(cell)) for cell in cells]))


def preprocess(options: Options) -> Table:
    """decoding and preprocessing, against Pillow and OpenCV"""
    table = Table(
        "Decoding and preprocessing: milliseconds an image on one CPU",
        ["Workload", "File, kB", SMALTI, PILLOW, OPENCV, "Best peer / Smalti"],
    )
    for workload in options.chosen(_WORKLOADS):
        kind, job = workload.split("/")
        cells = data.images(kind, options.size(_IMAGES_A_RUN[kind], 1))
        contestants = [Contestant(name, partial(_task, f, cells)) for name, f in _JOBS[job].items()]
        results = best_of_each(race(contestants, 1, options.pace(5, 0.1)))
        times = {name: result.median * 1e3 / len(cells) for name, result in results.items()}
        ours = times.pop(SMALTI)
        row: list[Cell] = [workload, sum(map(len, cells)) // len(cells) // 1000, ours]
        table.rows.append([*row, times[PILLOW], times.get(OPENCV), min(times.values()) / ours])
    return table
