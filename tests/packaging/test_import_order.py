"""Smalti shares a process with the libraries that bring their own Arrow, protobuf or codecs."""

import subprocess
import sys

import pytest
from support.jobs import RECIPE, classifier, images, write

USES = {
    "pyarrow": "import pyarrow.parquet as pq; assert len(pq.read_table(dataset)) == 3",
    "onnx": "import onnx; onnx.checker.check_model(model)",
    "onnxruntime": "import onnxruntime; onnxruntime.InferenceSession(model)",
    "torch": "import torch; assert torch.ones(99, 99).mm(torch.ones(99, 1))[0] == 99",
    "tensorflow": "import tensorflow as tf; assert tf.io.decode_png(first).shape[2] == 3",
}
SMALTI = f"""
import smalti
[batch] = smalti.predict_batches(model, dataset, preprocess={RECIPE!r})
assert batch["error"].tolist() == [None] * 3
"""


MARKS = {"torch": [pytest.mark.heavy], "tensorflow": [pytest.mark.heavy, pytest.mark.tensorflow]}


@pytest.mark.parametrize("peer", [pytest.param(peer, marks=MARKS.get(peer, [])) for peer in USES])
@pytest.mark.parametrize("smalti_first", [True, False])
def test_both_work_in_either_order(peer, smalti_first, tmp_path):
    model = classifier(tmp_path / "model.onnx")
    dataset = write(tmp_path / "in.parquet", {"image": images(3)})
    turns = [SMALTI, USES[peer]] if smalti_first else [USES[peer], SMALTI]
    names = f"model, dataset, first = {str(model)!r}, {str(dataset)!r}, {images(1)[0]!r}"
    script = "\n".join([names, *turns, *turns])
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
