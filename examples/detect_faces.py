"""Finds faces with UltraFace, and prints their boxes in the pixels of each upright photo.

    python examples/detect_faces.py version-RFB-320.onnx photos/

The model is in github.com/Linzaer/Ultra-Light-Fast-Generic-Face-Detector-1MB, under models/onnx.
"""

import argparse
import json
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import smalti
from numpy.typing import NDArray

HEIGHT, WIDTH = 240, 320


def suppress_overlaps(boxes: NDArray[Any], scores: NDArray[Any], threshold: float) -> list[int]:
    """The confident boxes, best first, without those that mostly cover a better one."""
    areas = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    kept: list[int] = []
    for index in np.argsort(-scores)[: np.count_nonzero(scores >= threshold)]:
        starts = np.maximum(boxes[kept, :2], boxes[index, :2])
        ends = np.minimum(boxes[kept, 2:], boxes[index, 2:])
        shared = np.prod((ends - starts).clip(0), axis=1)
        if np.all(shared <= 0.3 * (areas[kept] + areas[index] - shared)):
            kept.append(index)
    return kept


def to_original(box: NDArray[Any], row: dict[str, Any]) -> list[float]:
    """Maps (left, top, right, bottom), as fractions of the model's input, back onto the photo."""
    scale = row["geometry_scale_x"], row["geometry_scale_y"]
    offset = row["geometry_offset_x"], row["geometry_offset_y"]
    corners = (box.reshape(2, 2) * (WIDTH, HEIGHT) - offset) / scale
    inside = corners.clip(0, (row["geometry_width"], row["geometry_height"]))
    return [round(float(value), 1) for value in inside.flat]


def detect(
    model: str, dataset: str, fit: Literal["letterbox", "stretch"], threshold: float
) -> Iterator[dict[str, Any]]:
    """For each photo: the dataset's own columns, `faces`, and `error` if it could not be read."""
    recipe = smalti.Preprocess(size=(HEIGHT, WIDTH), fit=fit, scale=1, mean=127, std=128)
    for batch in smalti.predict_batches(model, dataset, preprocess=recipe, geometry=True):
        all_boxes, all_scores = batch.pop("boxes"), batch.pop("scores")[..., 1]
        columns = {name: values.tolist() for name, values in batch.items()}
        for index, (boxes, scores) in enumerate(zip(all_boxes, all_scores, strict=True)):
            row = {name: values[index] for name, values in columns.items()}
            best = [] if row["error"] else suppress_overlaps(boxes, scores, threshold)
            faces = [{"box": to_original(boxes[i], row), "score": float(scores[i])} for i in best]
            yield {k: v for k, v in row.items() if not k.startswith("geometry_")} | {"faces": faces}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Print the faces in each photo, as JSON Lines.")
    parser.add_argument("model", help="UltraFace's version-RFB-320.onnx")
    parser.add_argument("dataset", help="a folder of images, or Parquet")
    parser.add_argument("--fit", choices=["letterbox", "stretch"], default="letterbox")
    parser.add_argument("--threshold", type=float, default=0.7, help="the least score of a face")
    for result in detect(**vars(parser.parse_args())):
        print(json.dumps(result, default=str))
