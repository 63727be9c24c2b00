"""Tiny models and datasets, and the command, for tests of the predict job."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import smalti
from onnx import TensorProto, helper, numpy_helper
from support.pictures import encode, picture, upright

SIDE = 8
CLASSES = 10
RECIPE = json.dumps({"size": SIDE, "fit": "stretch"})
COMMAND = [sys.executable, "-m", "smalti"]


def save_model(path, nodes, input_shape, outputs, weights=None):
    """`outputs` maps each name to a shape, or to a type and a shape."""
    typed = {n: s if isinstance(s, tuple) else (TensorProto.FLOAT, s) for n, s in outputs.items()}
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, input_shape)],
        [helper.make_tensor_value_info(name, *kind) for name, kind in typed.items()],
        [numpy_helper.from_array(value, name) for name, value in (weights or {}).items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return path


def classifier(path, batch="n", seed=0, side=SIDE, channels=4):
    rng = np.random.default_rng(seed)
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["c"], "conv", pads=[1] * 4),
        helper.make_node("Tanh", ["c"], ["t"], "tanh"),
        helper.make_node("GlobalAveragePool", ["t"], ["p"], "pool"),
        helper.make_node("Flatten", ["p"], ["f"], "flatten"),
        helper.make_node("MatMul", ["f", "v"], ["logits"], "head"),
    ]
    weights = {
        "w": rng.normal(0, 0.3, (channels, 3, 3, 3)).astype(np.float32),
        "v": rng.normal(0, 1, (channels, CLASSES)).astype(np.float32),
    }
    return save_model(path, nodes, [batch, 3, side, side], {"logits": [batch, CLASSES]}, weights)


def identity(path):
    shape = ["n", 3, SIDE, SIDE]
    return save_model(path, [helper.make_node("Identity", ["x"], ["y"])], shape, {"y": shape})


def images(count):
    formats = ["PNG", "JPEG", "WEBP"]
    return [encode(picture(20 + i % 7, 16 + i % 5, seed=i), formats[i % 3]) for i in range(count)]


def tensors(files):
    """What RECIPE makes of the files, by Pillow and NumPy."""
    pixels = [upright(file).resize((SIDE, SIDE), resample=2) for file in files]
    return (np.float32(pixels) / np.float32(255)).transpose(0, 3, 1, 2)


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def predicted(model, dataset, **options):
    """All the rows, as one batch of arrays."""
    options = {"preprocess": RECIPE, "batch_size": 1 << 20} | options
    (batch,) = smalti.predict_batches(model, dataset, **options)
    return batch


def run(*arguments, status=0, **options):
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == status, done.stderr
    return done


def report(*arguments):
    return json.loads(run(*arguments, "--json").stdout)
