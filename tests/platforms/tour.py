"""usage: tour.py RESULTS

Uses each part of the package on the files that test_arm_wheel.py lays out, and pickles the results.
"""

import pickle
import platform
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import smalti

RECIPE = smalti.Preprocess(size=32, fit="stretch")
FILES = sorted(Path("photos").iterdir())


def predicted(model, column, **options):
    smalti.predict(model, "photos", "out.parquet", overwrite=True, **options)
    return np.array(pq.read_table("out.parquet")[column].to_pylist())


tiles = smalti.mosaic.TileLibrary("photos")
reader = smalti.open_dataset("photos").batches(4, preprocess=RECIPE, shuffle=True, seed=1)
recipes = [smalti.Preprocess(name) for name in ("imagenet", "clip")]
results = {
    "machine": platform.machine(),
    "package": smalti.__file__,
    "tensors": [recipe(file.read_bytes()) for recipe in recipes for file in FILES],
    "batches": [batch["image"] for batch in reader],
    "mosaic": [
        tiles.generate(FILES[0], across=9, metric=m).render() for m in ("cie76", "ciede2000")
    ],
    "job": predicted("model.onnx", "logits", preprocess=RECIPE),
    "int8": predicted(smalti.load("model.onnx", precision="int8"), "logits", preprocess=RECIPE),
    "checkpoint": predicted("checkpoint", "top_scores", top_k=3),
}
Path(sys.argv[1]).write_bytes(pickle.dumps(results))
