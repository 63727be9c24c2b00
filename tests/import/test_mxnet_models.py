"""Whole models against MXNet itself, through the same C calls."""

import ast
import json

import numpy as np
import pytest
import smalti
from support.symbols import assert_near, params_file, record

from bench import mxnet_peer
from bench.predict_api import run_once, smalti_library

pytestmark = pytest.mark.heavy


def check(mxnet_outputs, checkpoint, implies_shapes=True):
    inputs = {"data": checkpoint.input(batch=2)}
    expected = mxnet_outputs(*checkpoint.contents(), inputs)
    # Otherwise the output hardly depends on the input, and agreement would mean little.
    assert np.abs(expected[0][0] - expected[0][1]).max() > 1e-2 * np.abs(expected[0]).max()

    actual = run_once(smalti_library(), *checkpoint.contents(), inputs)
    model = smalti.load(checkpoint.symbol)
    loaded = model.run(inputs).values()
    for ours, theirs, same, declared in zip(actual, expected, loaded, model.outputs, strict=True):
        assert_near(ours, theirs, 1e-4)
        np.testing.assert_array_equal(same, ours, strict=True)
        if not implies_shapes:
            assert declared.shape is None
            continue
        assert declared.shape[0] == "batch"
        assert all(d in (None, n) for d, n in zip(declared.shape[1:], ours.shape[1:], strict=True))


@pytest.mark.parametrize("name", mxnet_peer.REAL)
def test_real_model(mxnet_outputs, test_data, name):
    check(mxnet_outputs, mxnet_peer.real_model(test_data, name))


@pytest.mark.parametrize("name", mxnet_peer.ZOO)
def test_zoo_architecture(mxnet_outputs, name):
    check(mxnet_outputs, mxnet_peer.zoo_model(name), implies_shapes=name != "crnn")


def test_inner_outputs_follow_the_order_of_their_keys(mxnet_outputs, test_data):
    checkpoint = mxnet_peer.real_model(test_data, "mtcnn_det3")
    arguments = (*checkpoint.contents(), {"data": checkpoint.input()}, ["conv5", "pool1", "prelu2"])
    actual = run_once(smalti_library(), *arguments)
    for ours, theirs in zip(actual, mxnet_outputs(*arguments), strict=True):
        assert_near(ours, theirs)


def seeded_weights(symbol):
    """For a Gluon export, whose variables state their shapes but for the input channels."""
    random, stored, channels = np.random.default_rng(0), {}, {}
    nodes = json.loads(symbol)["nodes"]
    for index, node in enumerate(nodes):
        sources = [entry[0] for entry in node["inputs"]]
        counts = [channels.get(source, 3) for source in sources]
        channels[index] = sum(counts) if node["op"] == "Concat" else next(iter(counts), 3)
        if node["op"] == "Convolution":
            channels[index] = int(node["attrs"]["num_filter"])
        for source in (nodes[i] for i in sources if "__shape__" in nodes[i].get("attrs", {})):
            name = source["name"]
            shape = [size or counts[0] for size in ast.literal_eval(source["attrs"]["__shape__"])]
            value = random.uniform(0.7, 1.3, shape)
            if name.endswith(("weight", "bias", "beta", "running_mean")):
                value = random.normal(0, np.prod(shape[1:] or [100]) ** -0.5, shape)
            stored[("aux:" if "running" in name else "arg:") + name] = value.astype(np.float32)
    return params_file([record(value) for value in stored.values()], list(stored))


def test_yolo_graph_with_its_decoding_and_suppression(mxnet_outputs, test_data):
    symbol = (test_data / "mxnet-models/mobileface/mobilefacedet_v1_mxnet-symbol.json").read_bytes()
    image = np.random.default_rng(0).uniform(0, 2, (2, 96, 128, 3)).astype(np.float32)
    arguments = symbol, seeded_weights(symbol), {"data": image}

    expected = mxnet_outputs(*arguments)
    assert [y.shape for y in expected] == [(2, 100, 1), (2, 100, 1), (2, 100, 4)]
    assert (expected[0] >= 0).sum() > 20
    for ours, theirs in zip(run_once(smalti_library(), *arguments), expected, strict=True):
        assert_near(ours, theirs, 1e-4)
