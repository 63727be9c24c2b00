"""Real models from Hugging Face give ONNX Runtime's answers, at two shapes each."""

import numpy as np
import onnx
import onnxruntime
import pytest
import smalti
from support.graphs import assert_close
from support.hub import needs_hub

from bench.pretrained import PRETRAINED, optimised_file, pretrained_file

pytestmark = pytest.mark.heavy


def check(name, path):
    model, session = smalti.load(path), onnxruntime.InferenceSession(path)
    for feeds in map(PRETRAINED[name].inputs, (0, 1)):
        feeds = {value.name: feeds[value.name].astype(value.dtype) for value in model.inputs}
        assert_close(model.run(feeds), session.run(None, feeds), PRETRAINED[name].tolerance)


@pytest.mark.parametrize("name", PRETRAINED)
def test_model_matches_onnx_runtime(name):
    with needs_hub():
        path = pretrained_file(name)
    check(name, path)


def test_a_model_after_onnx_runtimes_optimiser_matches_it():
    with needs_hub():
        path = optimised_file("minilm")
    assert "Attention" in {node.op_type for node in onnx.load(path).graph.node}
    check("minilm", path)


def test_a_sentence_has_the_same_bits_in_any_batch_of_its_length():
    with needs_hub():
        model = smalti.load(pretrained_file("minilm"))
    feeds = PRETRAINED["minilm"].inputs(0)
    [together] = model.run(feeds).values()
    [alone] = model.run({name: x[2:3] for name, x in feeds.items()}).values()
    np.testing.assert_array_equal(alone, together[2:3])
